"""Splits the parts of a workload into stages, so that no roster spans a dependency."""

from collections.abc import Mapping

from sidecar.manifests.field import Field

MAX_PARTS = 256


def stages(needs: Mapping[str, Mapping[str, str]], where: Field) -> list[list[str]]:
    """`needs` has, for each part, the parts that it waits for and the state that each must reach.

    Parts share a stage only if they wait for the same things and the same things wait for them.
    Two such parts cannot depend on each other, however indirectly, unless there is a cycle.
    """
    if len(needs) > MAX_PARTS:
        raise where.error(f"has {len(needs):,} parts, and Muster reads at most {MAX_PARTS}")
    found: dict[object, list[str]] = {}
    for name, own in needs.items():
        awaited_by = frozenset((other, its[name]) for other, its in needs.items() if name in its)
        found.setdefault((frozenset(own.items()), awaited_by), []).append(name)
    return list(found.values())
