"""What the injector changed in a workload's spec, kept in an annotation on it.

The record names places, and the stored object holds what is in them. So an update can be given
exactly the gate that is running, whichever image, defaults or version of the injector made it.
"""

import hashlib
import json
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from sidecar.manifests.field import Field, Manifest, root_of
from sidecar.manifests.patch.install import uninstall
from sidecar.manifests.read.pod import pods_in

ANNOTATION = "injector.muster/record"

# A key, an index, or `=NAME` for the item of that name, which other edits may move.
Step = str | int


class Change(BaseModel):
    at: list[Step]
    was: Any = None
    now: str = ""  # a digest; empty for an item that was added to a list


class Record(BaseModel):
    kind: str  # a controller may copy its annotations to a child
    basis: str  # a digest of what the gate was made for
    made: str  # a digest of the gated spec, which tells two records apart
    changes: list[Change]

    @classmethod
    def between(cls, bare: Manifest, gated: Manifest, basis: str) -> Self:
        changes = list(_changes(bare["spec"], gated["spec"], []))
        return cls(kind=gated["kind"], basis=basis, made=digest(gated["spec"]), changes=changes)

    @classmethod
    def on(cls, manifest: Manifest) -> Self | None:
        try:
            record = cls.model_validate_json(_annotation(manifest).text())
        except ValidationError:
            return None
        return record if record.kind == manifest.get("kind") else None

    def write(self, manifest: Manifest) -> None:
        _annotation(manifest).set(self.model_dump_json(exclude_defaults=True))

    def undo(self, manifest: Manifest) -> Manifest:
        """A copy as its author wrote it, with any edits that they have made since."""
        bare = deepcopy(manifest)
        _annotation(bare).remove()
        for change in self.changes:
            if (place := _find(bare, change.at)) is None:
                continue
            if not change.now:
                place.parent.remove_named(_name(change))
            elif digest(place.value) == change.now:
                _put(place, change.was)
        # What is left if a wrapped command was edited, or an earlier revision brought back.
        for pod in pods_in(root_of(bare)["spec"]):
            uninstall(pod)
        return bare

    def carry(self, stored: Manifest, manifest: Manifest) -> Manifest:
        """A copy of `manifest` that has the gate of `stored`."""
        kept = deepcopy(manifest)
        items = []
        for change in self.changes:
            source = _find(stored, change.at)
            if source is not None and not change.now:
                if (target := _find(kept, change.at[:-1])) is not None:
                    own = target.named(_name(change))
                    items.append((int(source.path[-1]), target, (own or source).value))
                    target.remove_named(_name(change))
            elif source is not None:
                place = _find(kept, change.at)
                if place is not None and place.value == change.was:
                    _put(place, source.value)
        # A merge may have moved them, and the order of init containers is part of the template.
        for index, target, item in sorted(items, key=lambda each: each[0]):
            others = target.value or []
            target.set([*others[:index], item, *others[index:]])
        self.write(kept)
        return kept


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _annotation(manifest: Manifest) -> Field:
    return root_of(manifest)["metadata"]["annotations"][ANNOTATION]


def _changes(before: Any, after: Any, at: list[Step]) -> Iterator[Change]:
    if before == after:
        return
    if isinstance(after, dict) and isinstance(before, dict | None):
        was = before or {}
        for key in was | after:
            yield from _changes(was.get(key), after.get(key), [*at, key])
    elif (named := _by_name(after)) and (earlier := _by_name(before or [])) is not None:
        for name, item in named.items():
            if name in earlier:
                yield from _changes(earlier[name], item, [*at, f"={name}"])
            else:
                yield Change(at=[*at, f"={name}"])
    elif _are_objects(before) and _are_objects(after) and len(before) == len(after):
        for index, item in enumerate(after):
            yield from _changes(before[index], item, [*at, index])
    else:
        yield Change(at=at, was=before, now=digest(after))


def _are_objects(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(each, dict) for each in items)


def _by_name(items: Any) -> dict[str, Any] | None:
    """None unless each item has a name. One volume may be mounted twice: the first stands."""
    if not _are_objects(items) or not all(isinstance(each.get("name"), str) for each in items):
        return None
    return {each["name"]: each for each in reversed(items)}


def _name(change: Change) -> str:
    return str(change.at[-1]).removeprefix("=")


def _find(manifest: Manifest, at: list[Step]) -> Field | None:
    """The place at this path, or None if a list item on the way has gone.

    A missing key gives an empty place.
    """
    place = root_of(manifest)["spec"]
    for step in at:
        is_name = isinstance(step, str) and step.startswith("=")
        found = place.named(str(step)[1:]) if is_name else place[step]
        # If the user removed a template, it must not come back with only Muster's parts in it.
        if found is None or (not found and (isinstance(step, int) or _holds_pods(step))):
            return None
        place = found
    return place


def _holds_pods(key: str) -> bool:
    return key.lower().endswith("template")


def _put(place: Field, value: Any) -> None:
    if value is None:
        place.remove()
    else:
        place.set(deepcopy(value))
