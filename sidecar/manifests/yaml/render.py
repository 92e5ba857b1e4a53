"""New YAML text for plain data."""

from sidecar.manifests.yaml import scalars

_WIDTH = 100


def flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalars.write(k)}: {flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    return scalars.write(value)


def block(value: object, column: int = 0) -> str:
    """Whole lines, indented to `column`."""
    margin = " " * column
    if isinstance(value, dict) and value:
        return "".join(
            f"{margin}{scalars.write(key)}:{after_key(item, column)}\n"
            for key, item in value.items()
        )
    if isinstance(value, list) and value:
        return "".join(f"{margin}- {block(item, column + 2).lstrip(' ')}" for item in value)
    return f"{margin}{flow(value)}\n"


def after_key(value: object, column: int) -> str:
    """What follows the colon of a key that stands at `column`."""
    if not value or not isinstance(value, dict | list) or _is_short_list(value, column):
        return " " + flow(value)
    return "\n" + block(value, column + 2).removesuffix("\n")


def _is_short_list(value: object, column: int) -> bool:
    return (
        isinstance(value, list)
        and not any(isinstance(item, dict | list) for item in value)
        and column + len(flow(value)) < _WIDTH - 10
    )
