"""The input as a whole: its workloads, and for each its options and groups."""

from collections.abc import Sequence
from dataclasses import replace

from sidecar.errors import ConfigError
from sidecar.manifests import evidence, kinds
from sidecar.manifests.choices import Choices, annotated, earlier, opted
from sidecar.manifests.field import Field
from sidecar.manifests.finding import NotGated, Reason
from sidecar.manifests.read.group import Group, Workload, unwrapped
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import pods_in

MAX_WORKLOADS = 2_000
MAX_CONTAINERS = 64

_BUILT_IN = ("", "apps", "batch")


class Survey:
    def __init__(
        self, objects: Sequence[Field], context: Sequence[Field] = (), is_mixed: bool = False
    ) -> None:
        """`context` is read like the rest, but holds no workload.

        `is_mixed` says that nobody picked these objects out, so even a lone one may be no group.
        """
        neighbours = Neighbours()
        own = [each for manifest in objects for each in unwrapped(manifest, neighbours)]
        for each in own + [each for other in context for each in unwrapped(other, neighbours)]:
            neighbours.add(each.manifest, each.wrapper)
        self.workloads = list(filter(kinds.makes_pods, own))
        supported = sum(each.api in kinds.READERS for each in self.workloads)
        self.has_several = is_mixed or supported > 1
        if supported > MAX_WORKLOADS:
            raise ConfigError(
                f"{objects[0].document.source}: holds {supported:,} workloads, and the limit "
                f"is {MAX_WORKLOADS:,}; split it"
            )

    def require_a_candidate(self, source: str) -> None:
        """An input with nothing that could ever be a group is most likely the wrong file."""
        for each in self.workloads:
            if each.api in kinds.READERS or each.api[0] not in _BUILT_IN or each.wrapper:
                return
        if self.workloads:
            raise ConfigError(str(kinds.unsupported(self.workloads[0]).finding))
        raise ConfigError(f"{source}: holds no manifests that make pods; pass a workload")

    def choices(self, workload: Workload, flags: Choices) -> dict[str, str]:
        """An annotation beats a flag, which beats what an earlier run was told."""
        if workload.api not in kinds.READERS:
            return {}
        if any(opted(owner) is False for owner in workload.owners):
            raise NotGated(workload.manifest, Reason.OPTED_OUT, 'it has muster/inject: "false"')
        return {**earlier(pods_in(workload.spec)), **flags, **annotated(workload.owners)}

    def groups(self, workload: Workload, choices: Choices) -> list[Group]:
        """Those that there is evidence for. Raises NotGated if there are none."""
        is_asked = not self.has_several or evidence.request_for(workload)
        try:
            groups = kinds.read_groups(workload, choices)
        except ConfigError as error:
            if is_asked:
                raise
            # One workload that Muster cannot read must not stop all the others.
            problem = f"it cannot be gated ({error})"
            raise NotGated(workload.manifest, Reason.UNSUPPORTED, problem) from None
        for pod in (pod for group in groups for pod in group.pods):
            if len(pod.own_containers) > MAX_CONTAINERS:
                raise pod.spec.error(f"has over {MAX_CONTAINERS} containers, which is the limit")
        if is_asked:
            return groups
        if groups[0].size == 1 and not groups[0].is_launcher and not groups[0].gate:
            raise NotGated(workload.manifest, Reason.NOT_A_GROUP, "one pod has no peers")
        shown = [group for group in groups if group.gate or evidence.of(group)]
        if not shown:
            problem = "nothing shows that its pods must start together"
            raise NotGated(workload.manifest, Reason.NO_EVIDENCE, problem, evidence.HOW_TO_ASK)
        return [replace(group, is_asked=_has_resources_for_muster(group)) for group in shown]


def _has_resources_for_muster(group: Group) -> bool:
    """Then an earlier run was asked for this gate, and a later one must not take them away."""
    servers = filter(None, (pod.server for pod in group.pods))
    requests = [server.container["resources"]["requests"].mapping() for server in servers]
    return any(each and "0" not in each.values() for each in requests)
