"""What the readers share: the names, the size and the stages of a workload's roster."""

import re
from collections.abc import Mapping

from sidecar.manifests.field import Field
from sidecar.manifests.read.group import OPT_OUT, Workload
from sidecar.roster import MAX_SIZE
from sidecar.text import plain

_MOST_PARTS = 256


def name_of(workload: Workload, variable: str = "") -> tuple[str, str]:
    """The name as a roster spells it, and an example; they differ where it is generated."""
    metadata = workload.manifest["metadata"]
    if workload.is_scheduled:  # a CronJob names each Job after the minute that it is due
        return f"$({variable})", dns_name(metadata["name"].required()) + "-00000000"
    if variable and not metadata["name"] and metadata["generateName"]:
        return f"$({variable})", dns_name(metadata["generateName"].required())[:58] + "xxxxx"
    name = dns_name(metadata["name"].required())
    return name, name


def dns_name(name: Field) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name.text()):
        raise name.error(
            f"{plain(name.text(), 80)!r} cannot be part of a host name; "
            "use lower-case letters, digits and '-'"
        )
    return name.text()


def subdomain_for(workload: Workload, subdomain: Field) -> str:
    return dns_name(subdomain) if subdomain.text() else workload.default_subdomain


def checked_size(size: int, where: Field) -> int:
    if not 1 <= size <= MAX_SIZE:
        raise where.error(
            f"makes {size:,} pods, and a group has 1 to {MAX_SIZE:,}; change it, or {OPT_OUT}"
        )
    return size


def span(first: int, count: int) -> str:
    return str(first) if count == 1 else f"{{{first}..{first + count - 1}}}"


def stages(needs: Mapping[str, Mapping[str, str]], where: Field) -> list[list[str]]:
    """Splits the parts of a workload, so that no roster spans a dependency.

    `needs` has, for each part, the parts that it waits for and the state that each must reach.

    Parts share a stage only if they wait for the same things and the same things wait for them.
    Two such parts cannot depend on each other, however indirectly, unless there is a cycle.
    """
    if len(needs) > _MOST_PARTS:
        raise where.error(f"has {len(needs):,} parts, and Muster reads at most {_MOST_PARTS}")
    found: dict[object, list[str]] = {}
    for name, own in needs.items():
        awaited_by = frozenset((other, its[name]) for other, its in needs.items() if name in its)
        found.setdefault((frozenset(own.items()), awaited_by), []).append(name)
    return list(found.values())
