"""The difference between two JSON values, as RFC 6902 operations."""

from collections.abc import Iterator
from typing import Any


def operations(before: Any, after: Any, path: str = "") -> Iterator[dict[str, Any]]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            inner = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in after:
                yield {"op": "remove", "path": inner}
            elif key not in before:
                yield {"op": "add", "path": inner, "value": after[key]}
            else:
                yield from operations(before[key], after[key], inner)
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (was, now) in enumerate(zip(before, after, strict=True)):
            yield from operations(was, now, f"{path}/{index}")
    else:
        yield {"op": "replace", "path": path, "value": after}
