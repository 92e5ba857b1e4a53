"""A file of manifests, YAML or JSON: the objects in it, and its text after they are edited."""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from sidecar.errors import ConfigError
from sidecar.manifests.field import Document, Field
from sidecar.manifests.yaml import spelling, tree
from sidecar.manifests.yaml.splice import splice

MAX_BYTES = 32 << 20
# Each value needs one of these marks, so counting them bounds the work before any is done.
MAX_MARKS = 300_000

_MARKS = ("\n", ",", "[", "{", "- -", "? ")
_SPACE = re.compile(r"\s*")


def read_stream(path: str | None) -> "Stream":
    """Reads the FILE argument of a command, or else its standard input."""
    if path is None and sys.stdin.isatty():
        raise ConfigError("no manifest given; name a file, or pipe one in")
    if path is None or path == "-":
        return Stream(sys.stdin.buffer.read(MAX_BYTES + 1), "stdin")
    try:
        with open(path, "rb") as file:
            return Stream(file.read(MAX_BYTES + 1), path)
    except OSError as error:
        raise ConfigError(
            f"{path}: cannot be read ({error.strerror}); name a YAML or JSON file"
        ) from None


class Stream:
    def __init__(self, content: bytes, source: str) -> None:
        self.source = source
        self._original = _decode(content, source)
        # Not re.sub, which would hold every line at once before the lines have been counted.
        self._text = self._original.replace("\r\n", "\n").replace("\r", "\n")
        if not self._text.endswith("\n"):
            self._text += "\n"
        if sum(map(self._text.count, _MARKS)) > MAX_MARKS:
            raise ConfigError(
                f"{source}: has over {MAX_MARKS:,} lines, commas and opening brackets; split it"
            )
        self._documents = self._read_json() or self._read_yaml()
        self.added: list[dict[str, Any]] = []
        self.objects = [o for document in self._documents for o in _objects(Field(document))]

    def text(self) -> str:
        """The input with its edits, in the format that it came in. Call it once."""
        is_yaml = all(document.syntax for document in self._documents)  # as is a file of comments
        edited = self._write_yaml() if is_yaml else self._write_json()
        if edited == self._text:
            return self._original
        return edited.replace("\n", "\r\n") if "\r\n" in self._original else edited

    def _read_json(self) -> list[Document]:
        """Nothing if the text is not JSON; it may still be flow-style YAML."""
        try:
            values = _json_values(self._text)
        except (ValueError, RecursionError):
            return []
        if _is_too_deep(values):
            raise ConfigError(f"{self.source}: is nested too deeply, past {tree.MAX_DEPTH} levels")
        return [Document(self.source, number, value) for number, value in enumerate(values, 1)]

    def _read_yaml(self) -> list[Document]:
        roots: list[tree.Node] = []
        try:
            for root in tree.parse(self._text):
                roots.append(root)
        except tree.YamlError as error:
            raise ConfigError(
                f"{self.source}:{error.line}: document {len(roots) + 1} "
                f"is not valid YAML or JSON: {error}"
            ) from None
        # Only now is it known that the aliases of the whole input are within the limit.
        return [Document(self.source, n, _unshared(r.value), r) for n, r in enumerate(roots, 1)]

    def _write_json(self) -> str:
        values = [document.data for document in self._documents] + self.added
        if values == _json_values(self._text):
            return self._text
        if len(self._documents) == 1 and self.added:
            # One value in, one value out, so that jq and json.load still read it.
            first = values[0]
            values = [
                first | {"items": first["items"] + values[1:]}
                if _is_list(Field(self._documents[0]))
                else {"apiVersion": "v1", "kind": "List", "items": values}
            ]
        margin = re.search(r"\n([ \t]+)", self._text)
        return "".join(json.dumps(value, indent=margin and margin[1]) + "\n" for value in values)

    def _write_yaml(self) -> str:
        try:
            text = splice(self._text, self._changes())
            # Reading the result back turns a layout that splicing misjudged into an error.
            if text != self._text:
                for root, document in zip(tree.parse(text), self._documents, strict=True):
                    if root.value != document.data:
                        raise ValueError
        except (ValueError, tree.YamlError):
            raise ConfigError(
                f"{self.source}: its YAML layout cannot be edited in place; "
                "pass it through `kubectl create --dry-run=client -o yaml -f -` first"
            ) from None
        return text + "".join("---\n" + spelling.block(each) for each in self.added)

    def _changes(self) -> Iterator[tuple[tree.Node, Any]]:
        """The edited documents. Each syntax tree is dropped after use, to save memory."""
        for document in self._documents:
            root, document.syntax = document.syntax, None
            if root and root.value != document.data:
                yield root, document.data


def _decode(content: bytes, source: str) -> str:
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{source}: is over {MAX_BYTES >> 20} MiB; pass only the manifests")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{source}:{line}: is not UTF-8 text; save it as UTF-8") from None


def _json_values(text: str) -> list[Any]:
    values, position = [], len(text) - len(text.lstrip())
    while position < len(text):
        value, end = json.JSONDecoder().raw_decode(text, position)
        values.append(value)
        space = _SPACE.match(text, end)
        position = space.end() if space else end
    return values


def _is_too_deep(level: list[Any]) -> bool:
    for _ in range(tree.MAX_DEPTH + 1):
        nested = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        level = [item for items in nested for item in items]
    return bool(level)


def _unshared(value: Any) -> Any:
    """A copy in which aliases are separate values, so that editing one leaves the others."""
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    return [_unshared(item) for item in value] if isinstance(value, list) else value


def _objects(root: Field) -> Iterator[Field]:
    if not root:
        return
    if not isinstance(root.value, dict):
        raise root.error("is not a Kubernetes object; expected a mapping with apiVersion and kind")
    root["kind"].required().text()
    if not _is_list(root):
        yield root
    else:
        for item in root["items"]:
            yield from _objects(item.as_object())


def _is_list(root: Field) -> bool:
    return root["kind"].text().endswith("List") and "items" in root.mapping()
