"""YAML text as a tree whose nodes know their value and where they stand in the text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from sidecar.manifests.yaml import spelling

MAX_DEPTH = 100
# What the aliases of one input may stand for, in all.
MAX_ALIASED = 200_000
# The API server takes no request that is larger.
LONGEST_TEXT = 3 << 20
MERGE = "<<"


class YamlError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


@dataclass(slots=True)
class Node:
    start: int
    end: int
    line: int
    column: int
    value: Any = None
    anchor: str | None = None
    alias: str | None = None
    flow: bool = False
    items: Sequence["Node"] = ()
    entries: Sequence[tuple["Node", "Node"]] = ()
    # Both count through aliases, which can make a small file stand for a huge one.
    weight: int = 1
    height: int = 0

    def child(self, step: str | int) -> "Node | None":
        if isinstance(step, int):
            return self.items[step] if step < len(self.items) else None
        return next((item for key, item in reversed(self.entries) if key.value == step), None)


def parse(text: str) -> Iterator[Node]:
    """The root of each document."""
    try:
        # Kubernetes reads YAML with a port of libyaml, so this parser accepts what that does.
        stream = iter(yaml.parse(text, yaml.CBaseLoader))
        builder = _Builder(stream)
        for event in stream:
            if isinstance(event, yaml.DocumentStartEvent):
                yield builder.document()
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise YamlError(error.problem_mark.line + 1, problem) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise YamlError(line, "found a control character") from None
    except UnicodeError:  # the parser lets a tag spell out bytes that are not text
        raise YamlError(1, "a tag is not UTF-8 text") from None


def merged(sources: Any) -> dict[str, Any]:
    """What `<<: sources` brings into a mapping; the first source wins."""
    inherited: dict[str, Any] = {}
    for source in reversed(sources if isinstance(sources, list) else [sources]):
        inherited |= source
    return inherited


class _Builder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self._stream = stream
        self._anchors: dict[str, Node] = {}
        self._aliased = 0

    def document(self) -> Node:
        self._anchors = {}
        return self.node(next(self._stream), depth=0)

    def node(self, event: Any, depth: int, is_key: bool = False) -> Node:
        mark = event.start_mark
        node = Node(mark.index, event.end_mark.index, mark.line + 1, mark.column)
        if isinstance(event, yaml.AliasEvent):
            self._follow(node, event.anchor)
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > LONGEST_TEXT:
                problem = f"one value is over {LONGEST_TEXT >> 20} MiB, more than a cluster stores"
                raise YamlError(node.line, problem)
            is_text = is_key or event.style or str(event.tag).endswith("str")
            node.value = str(event.value) if is_text else spelling.read_plain(event.value)
            node.weight += len(event.value) // 64  # long text is written out for each alias too
        elif depth < MAX_DEPTH:
            self._fill(node, event, depth)
        else:
            node.height = 1
        if depth + node.height > MAX_DEPTH:
            raise YamlError(node.line, f"it is nested too deeply, past {MAX_DEPTH} levels")
        if event.anchor and not node.alias:
            node.anchor = event.anchor
            self._anchors[event.anchor] = node
        return node

    def _follow(self, node: Node, anchor: str) -> None:
        if anchor not in self._anchors:
            raise YamlError(node.line, f"*{anchor} has no complete &{anchor} above it")
        target = self._anchors[anchor]
        node.alias, node.value = anchor, target.value
        node.weight, node.height = target.weight, target.height
        self._aliased += target.weight
        if self._aliased > MAX_ALIASED:
            problem = f"it expands too far: aliases may stand for {MAX_ALIASED:,} values in all"
            raise YamlError(node.line, problem)

    def _fill(self, node: Node, start: Any, depth: int) -> None:
        is_mapping = isinstance(start, yaml.MappingStartEvent)
        children: list[Node] = []
        while not isinstance(event := next(self._stream), yaml.CollectionEndEvent):
            is_key = is_mapping and len(children) % 2 == 0
            child = self.node(event, depth + 1, is_key)
            if is_key and not isinstance(child.value, str):
                raise YamlError(child.line, "a key is not text (is this an unrendered template?)")
            if is_mapping and not is_key and child.start == child.end:
                # The parser places a missing value anywhere up to the next token.
                child.start = child.end = children[-1].end + 1
                child.line = children[-1].line
            children.append(child)
        node.flow = bool(start.flow_style)
        # A block's own end mark lies past any comments that follow it.
        node.end = event.end_mark.index if node.flow else children[-1].end
        node.weight += sum(child.weight for child in children)
        node.height = 1 + max((child.height for child in children), default=0)
        if is_mapping:
            node.entries = list(zip(children[::2], children[1::2], strict=True))
            node.value = _mapping(node)
        else:
            node.items = children
            node.value = [child.value for child in children]


def _mapping(node: Node) -> dict[str, Any]:
    own = {key.value: item.value for key, item in node.entries}
    sources = own.pop(MERGE, [])
    if not all(isinstance(s, dict) for s in (sources if isinstance(sources, list) else [sources])):
        raise YamlError(node.line, f"{MERGE} merges something that is not a mapping")
    return merged(sources) | own
