"""The smallest text edits that make a parsed document mean something else."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any

from sidecar.manifests.yaml import spelling
from sidecar.manifests.yaml.tree import MERGE, Node, merged

_DASH = re.compile(r"^ *-(?=\s)", re.MULTILINE)


def splice(text: str, changes: Iterable[tuple[Node, Any]]) -> str:
    """`text`, which ends in a newline, with each root edited to mean the value beside it."""
    pieces: list[str] = []
    done = 0
    for root, wanted in changes:
        editor = _Editor(text)
        if not editor.edit(root, wanted):
            editor.replace(root.start, root.end, spelling.flow(wanted))
        for start, end, replacement in sorted(editor.edits, key=lambda edit: edit[:2]):
            pieces += text[done:start], replacement
            done = end
    return "".join([*pieces, text[done:]])


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.edits: list[tuple[int, int, str]] = []
        # The value of each anchor after the edits. An alias is kept if it should still have that
        # value.
        self.anchors: dict[str, Any] = {}

    def replace(self, start: int, end: int, replacement: str) -> None:
        self.edits.append((start, end, replacement))

    def edit(self, node: Node, wanted: Any) -> bool:
        """Edit within `node`. False, with no edit made, if the caller must replace it whole."""
        if node.alias:
            return node.alias in self.anchors and self.anchors[node.alias] == wanted
        if node.entries and wanted and isinstance(wanted, dict):
            done = self._edit_mapping(node, wanted)
        elif node.items and wanted and isinstance(wanted, list):
            done = self._edit_sequence(node, wanted)
        else:
            done = node.value == wanted
        if node.anchor and done:
            self.anchors[node.anchor] = wanted
        return done

    def _edit_mapping(self, node: Node, wanted: dict[str, Any]) -> bool:
        written = {key.value: (key, item) for key, item in node.entries}
        merge = written.pop(MERGE, None)
        inherited = self._inherited(merge[1]) if merge else {}
        dropped = [written.pop(name) for name in list(written) if name not in wanted]
        if inherited is None or inherited.keys() - wanted.keys():
            return False
        if any(node.flow or self.text[self._line_start(k) : k.start].strip() for k, _ in dropped):
            return False

        for key, item in dropped:
            self.replace(self._line_start(key), self._line_end(item), "")
        for name, (key, item) in written.items():
            if not self.edit(item, wanted[name]):
                self._replace_value(node, key, item, wanted[name])
        added = {
            name: value
            for name, value in wanted.items()
            if name not in written and (name not in inherited or inherited[name] != value)
        }
        if added and node.flow:
            end = node.entries[-1][1].end
            self.replace(end, end, ", " + spelling.flow(added)[1:-1])
        elif added:
            end = self._line_end(node)
            self.replace(end, end, spelling.block(added, node.entries[0][0].column))
        return True

    def _inherited(self, sources: Node) -> dict[str, Any] | None:
        nodes = sources.items or [sources]
        if any(node.alias and node.alias not in self.anchors for node in nodes):
            return None
        for node in nodes:
            if node.anchor:
                self.anchors[node.anchor] = node.value
        return merged([self.anchors[node.alias] if node.alias else node.value for node in nodes])

    def _replace_value(self, parent: Node, key: Node, item: Node, wanted: Any) -> None:
        spelled = (
            " " + spelling.flow(wanted) if parent.flow else spelling.after_key(wanted, key.column)
        )
        if spelled.startswith("\n") and item.line == key.line and not (item.entries or item.items):
            # A comment after `key: []` stays on the key's line.
            comment = self.text[item.end : self._line_end(item)].rstrip("\n")
            self.replace(key.end, self._line_end(item), f":{comment}{spelled}\n")
        else:
            self.replace(key.end, self._content_end(item), ":" + spelled)

    def _edit_sequence(self, node: Node, wanted: list[Any]) -> bool:
        shares_a_line = self.text[self._line_start(node) : node.start].rstrip().endswith("-")
        if shares_a_line and not node.flow and node.value != wanted:
            return False
        if len(node.items) == len(wanted):
            runs = [("equal", 0, len(wanted), 0, len(wanted))]
        else:
            names = [list(map(_identity, values)) for values in (node.value, wanted)]
            runs = list(SequenceMatcher(None, names[0], names[1], autojunk=False).get_opcodes())
        if node.flow and any(action in ("replace", "delete") for action, *_ in runs):
            return False
        for action, first, stop, new_first, new_stop in runs:
            values = wanted[new_first:new_stop]
            if action != "equal":
                self._replace_items(node, first, stop, values)
                continue
            for index, value in enumerate(values, first):
                if not self.edit(node.items[index], value):
                    self._replace_items(node, index, index + 1, [value])
        return True

    def _replace_items(self, node: Node, first: int, stop: int, values: list[Any]) -> None:
        items = node.items
        if node.flow:
            spelled = spelling.flow(values)[1:-1]
            if stop > first:
                self.replace(items[first].start, items[stop - 1].end, spelled)
            elif first:
                self.replace(items[first - 1].end, items[first - 1].end, ", " + spelled)
            else:
                self.replace(items[0].start, items[0].start, spelled + ", ")
            return
        dash = self._dash(node, 0)
        if stop > first:
            start, end = self._dash(node, first).start(), self._line_end(items[stop - 1])
        else:
            start = end = self._line_end(items[first - 1]) if first else dash.start()
        self.replace(start, end, spelling.block(values, len(dash[0]) - 1) if values else "")

    def _dash(self, node: Node, index: int) -> re.Match[str]:
        """The dash of an item, with its indentation."""
        start = self._line_end(node.items[index - 1]) if index else self._line_start(node)
        for dash in _DASH.finditer(self.text, start):
            if dash.end() > node.start:
                return dash
        raise ValueError("a list item does not start its line")

    def _line_start(self, node: Node) -> int:
        return self.text.rfind("\n", 0, node.start) + 1

    def _line_end(self, node: Node) -> int:
        """Just past the newline that ends `node`. A `|` or `>` scalar includes that newline."""
        return self.text.index("\n", node.end - 1) + 1

    def _content_end(self, node: Node) -> int:
        return node.end - 1 if self.text[node.end - 1] == "\n" else node.end


def _identity(item: Any) -> str:
    """Kubernetes tells list items apart by name."""
    name = item.get("name") if isinstance(item, dict) else None
    return spelling.scalar(name) if isinstance(name, str) else spelling.flow(item)
