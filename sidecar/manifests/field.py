"""A place in a manifest: reads it with a type check, writes it, and names it in errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sidecar.errors import ConfigError
from sidecar.manifests.yaml.tree import Node
from sidecar.text import plain

Manifest = dict[str, Any]

_TYPE_NAMES = {
    dict: "a mapping",
    list: "a list",
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


@dataclass(eq=False)
class Document:
    source: str
    number: int
    data: Any
    syntax: Node | None = None


# Never changed, but not frozen: that would double what it costs to make one.
@dataclass(slots=True, unsafe_hash=True)
class Field:
    document: Document
    path: tuple[str | int, ...] = ()
    # How much of `path` leads to the Kubernetes object, which may be an item of a List.
    object_depth: int = 0

    def __getitem__(self, step: str | int) -> "Field":
        return Field(self.document, (*self.path, step), self.object_depth)

    def __iter__(self) -> Iterator["Field"]:
        return map(self.__getitem__, range(len(self._typed(list, []))))

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def parent(self) -> "Field":
        return Field(self.document, self.path[:-1], self.object_depth)

    @property
    def value(self) -> Any:
        """None if the field, or anything above it, is absent."""
        value = self.document.data
        depth = 0
        for step in self.path:
            if type(value) is dict and type(step) is str:
                value = value.get(step)
            elif type(value) is list and type(step) is int:
                value = value[step] if step < len(value) else None
            elif value is None:
                break
            else:
                above = Field(self.document, self.path[:depth], self.object_depth)
                raise above._wrong_type(dict if isinstance(step, str) else list)
            depth += 1  # noqa: SIM113 (this loop is a third of what `inject` costs)
        return value

    def text(self, default: str = "") -> str:
        return str(self._typed(str, default) or default)

    def flag(self, default: bool = False) -> bool:
        return bool(self._typed(bool, default))

    def number(self, default: int) -> int:
        number: int = self._typed(int, default)
        if not 0 <= number < 2**32:
            raise self.error("must be from 0 to 4,294,967,295")
        return number

    def mapping(self) -> dict[str, Any]:
        mapping: dict[str, Any] = self._typed(dict, {})
        return mapping

    def texts(self) -> list[str]:
        items = enumerate(self._typed(list, []))
        return [item if type(item) is str else self[index].text() for index, item in items]

    def required(self) -> "Field":
        if self.value in (None, "", [], {}):
            raise self.error("is missing; add it")
        return self

    def named(self, name: str) -> "Field | None":
        """The item of this list that has that name."""
        for index, item in enumerate(self._typed(list, [])):
            own = item.get("name") if type(item) is dict else None
            if (own if type(own) is str else self[index]["name"].text()) == name:
                return self[index]
        return None

    def set(self, value: Any) -> None:
        if not self.parent:
            self.parent.set({})
        self.parent.mapping()[str(self.path[-1])] = value

    def append(self, value: Any) -> "Field":
        self.set([*self._typed(list, []), value])
        return self[len(self.value) - 1]

    def remove(self) -> None:
        if self:
            del self.parent.value[self.path[-1]]

    def remove_named(self, name: str) -> None:
        """Takes the list too, if that was its last item."""
        if item := self.named(name):
            item.remove()
            if not self.value:
                self.remove()

    def is_within(self, other: "Field") -> bool:
        return self.document is other.document and self.path[: len(other.path)] == other.path

    def as_object(self) -> "Field":
        return Field(self.document, self.path, len(self.path))

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.place}: {problem}")

    @property
    def place(self) -> str:
        """`job.yaml:12: Job/train: spec.parallelism`"""
        steps = self.path[self.object_depth :]
        return ": ".join(filter(None, (self._file_and_line(), self._object_name(), _dotted(steps))))

    def _file_and_line(self) -> str:
        node = self.document.syntax
        if node is None:
            return self.document.source
        line = node.line
        for step in self.path:
            if (child := node.child(step)) is None:
                break
            line = next((key.line for key, item in node.entries if item is child), child.line)
            node = child
        return f"{self.document.source}:{line}"

    def _object_name(self) -> str:
        steps = self.path[: self.object_depth]
        match Field(self.document, steps).value:
            case {"kind": str(kind), "metadata": {"name": str(name)} | {"generateName": str(name)}}:
                return plain(f"{kind}/{name}", 100)
        return f"document {self.document.number} {_dotted(steps)}".rstrip()

    def _typed(self, kind: type, default: Any) -> Any:
        value = self.value
        if value is None:
            return default
        if type(value) is not kind:
            raise self._wrong_type(kind)
        return value

    def _wrong_type(self, kind: type) -> ConfigError:
        value = self.value
        hint = "; put it in quotes" if kind is str and isinstance(value, int | float) else ""
        return self.error(f"must be {_TYPE_NAMES[kind]}, not {_TYPE_NAMES[type(value)]}{hint}")


def root_of(manifest: Manifest) -> Field:
    """For an object that came from no file."""
    return Field(Document("", 1, manifest))


def _dotted(steps: tuple[str | int, ...]) -> str:
    spelled = (f"[{step}]" if isinstance(step, int) else f".{plain(step, 80)}" for step in steps)
    return "".join(spelled).removeprefix(".")
