"""A workload, and what every kind of workload comes down to: pods that should start together."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.neighbours import Neighbours, api_of, namespace_of
from sidecar.manifests.read.pod import Gate, PodTemplate, templates_in

_APP_WRAPPER = ("workload.codeflare.dev", "AppWrapper")
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
OPT_OUT = 'annotate it with muster/inject: "false"'
# How a supervised container exits when another rank failed, and when its pod is deleted.
PEER_FAILED, DELETED = 125, 143


@dataclass(frozen=True)
class Workload:
    """An object that makes pods. It may be inside an AppWrapper or a CronJob."""

    manifest: Field
    _input: Neighbours
    wrapper: Field | None = None

    @property
    def is_scheduled(self) -> bool:
        return api_of(self.manifest) == ("batch", "CronJob")

    @property
    def api(self) -> tuple[str, str]:
        """The API group and kind of what makes the pods."""
        return ("batch", "Job") if self.is_scheduled else api_of(self.manifest)

    @property
    def spec(self) -> Field:
        spec = self.manifest["spec"]
        return spec["jobTemplate"]["spec"] if self.is_scheduled else spec

    @property
    def owners(self) -> list[Field]:
        """Where its annotations may be, outermost first."""
        inner = [self.spec.parent] if self.is_scheduled else []
        return [*([self.wrapper] if self.wrapper else []), self.manifest, *inner]

    @property
    def namespace(self) -> str:
        return namespace_of(self.manifest, self.wrapper)

    @property
    def neighbours(self) -> Neighbours:
        return replace(self._input, namespace=self.namespace)

    @property
    def label(self) -> str:
        metadata = self.manifest["metadata"]
        return (metadata["name"].text() or metadata["generateName"].text())[:63].rstrip("-.")

    @property
    def default_subdomain(self) -> str:
        """The prefix keeps a new Service from replacing one that is named after the workload."""
        return f"muster-{self.label}"[:63].rstrip("-")

    @property
    def is_queued(self) -> bool:
        """An AppWrapper, like Kueue, has its own deadline for pods to start."""
        return bool(self.wrapper) or any(map(names_a_queue, self.owners + templates_in(self.spec)))

    @property
    def exists(self) -> bool:
        """Whether it was read back from a cluster. At admission it has no resourceVersion yet."""
        return bool(self.manifest["metadata"]["resourceVersion"])


def unwrapped(manifest: Field, neighbours: Neighbours) -> Iterator[Workload]:
    """The object, or those that it wraps. Not all of them need make pods."""
    if api_of(manifest) != _APP_WRAPPER:
        yield Workload(manifest, neighbours)
        return
    for component in manifest["spec"]["components"]:
        yield Workload(component["template"].required().as_object(), neighbours, manifest)


def names_a_queue(owner: Field) -> bool:
    return bool(owner["metadata"]["labels"][_QUEUE_LABEL])


class Restarts(NamedTuple):
    """What a group was told by `--restarts` and `--fatal-exit-codes`."""

    fatal_exit_codes: frozenset[int]  # those that should end the workload too
    group_size: int
    earlier_exit_codes: frozenset[int]  # the fatal ones that the manifest already has
    is_new: bool  # whether the pods do not have --restarts yet, so the limits are the user's own


@dataclass(frozen=True)
class ReplicaRole:
    """One pod template. Text here and in Group may use the variables of `downward`."""

    pod: PodTemplate
    count: int
    restart_policy: str
    rank: str = ""
    # Where no label holds the rank, the sidecar looks this name up in the roster.
    hostname: str = "$(POD_NAME)"
    # What the controller puts on every pod of this template.
    controller_labels: Mapping[str, str] = field(default_factory=dict)
    # What takes the place of the trainer's resources when the pod is made.
    resources: Field | None = None
    # The field that requires whole CPUs in every container, if one does.
    whole_cpus: Field | None = None

    @property
    def labels(self) -> dict[str, Any]:
        return {**self.pod.template["metadata"]["labels"].mapping(), **self.controller_labels}


@dataclass(frozen=True)
class Group:
    workload: Workload
    roles: list[ReplicaRole]  # The leader's is first.
    size: int
    # The pods' names. Empty where a hostfile has them.
    peers: str
    # The sidecar's variables that tell it the roster, if not `peers` and `size` as they stand.
    # The size is then read at run time, and `size` serves only to choose resources.
    roster: Mapping[str, str] | None = None
    run_id: str = ""
    # Options that this kind needs, by name. The user's choices win.
    options: Mapping[str, str] = field(default_factory=dict)
    sidecar_mounts: Sequence[dict[str, Any]] = ()
    # The longest value that each variable in `peers` can take.
    examples: Mapping[str, str] = field(default_factory=dict)
    # Where the user names the headless Service; None if an operator makes it.
    subdomain: Field | None = None
    # The Service that an operator makes, unless one of that name exists.
    operator_service: str = ""
    # What `inject` calls these pods, if not "N pods".
    title: str = ""
    # Whether only a launcher is held, until workers that have no sidecar answer.
    is_launcher: bool = False
    named_only_when_ready: bool = False
    # Whether other pods are created once these are Ready.
    is_awaited: bool = False
    # Whether another object can replace the trainer's image and command.
    overridable: bool = False
    # Whether the roster may never be whole though the job is sound.
    may_stay_short: bool = False
    is_queued: bool = False
    # What in the workload's kind says that these pods work together, such as "it is an MPIJob".
    declared_by: str = ""
    has_coordinator: bool = False
    # Whether someone wanted this very workload gated. If not, its gate must not cost it anything.
    is_asked: bool = True
    # Whether the controller tries again after a pod has failed.
    retries: bool = False
    # Why the trainer cannot be wrapped, where that is so of the kind and not of one container.
    cannot_wrap: Finding | None = None
    # Why the group cannot have `--restarts`, where that is so of its kind or its settings.
    cannot_restart: Finding | None = None
    # Whether a lost pod ends the job, yet the other pods are left running.
    is_left_waiting: bool = False
    findings: list[Finding] = field(default_factory=list)
    # Faults that matter only once a gate keeps pods from being Ready.
    gated_findings: list[Finding] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    # Where the workload's own policy does not agree with `--restarts`.
    restart_findings: Callable[[Restarts], Iterable[Finding]] = lambda _: ()

    @property
    def neighbours(self) -> Neighbours:
        return self.workload.neighbours

    @property
    def service_name(self) -> str:
        """Of the headless Service that gives the pods their names."""
        return self.operator_service if self.subdomain is None else self.subdomain.text()

    @property
    def pods(self) -> list[PodTemplate]:
        return [role.pod for role in self.roles]

    @property
    def gate(self) -> Gate | None:
        """The gate that the manifest already has."""
        gates: list[Gate] = [gate for pod in self.pods if (gate := pod.gate)]
        return max(gates, key=lambda each: each != "none", default=None)
