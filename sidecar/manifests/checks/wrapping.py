"""Whether the gate can hold this kind of pod, and the exec gate wrap its trainers."""

from collections.abc import Iterator

from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.read import image
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import Gate, PodTemplate, asks_ready, is_wrapped, own_command

_NAMELESS = "this kind's pods have DNS names only while Ready"


def check(group: Group, gate: Gate, is_chosen: bool) -> Iterator[Finding]:
    must_be_ready = group.named_only_when_ready
    for pod in group.pods:
        if _is_windows(pod):
            yield Finding(pod.spec, "the sidecar does not run on Windows", "", Reason.UNSUPPORTED)
        if gate == "exec":
            yield from _check_commands(pod, is_chosen, must_be_ready)
            if must_be_ready:
                yield from _check_becomes_ready(pod)
            if group.is_awaited and not pod.trainer["readinessProbe"]:
                problem = "under the exec gate it is Ready while held, so what depends on it starts"
                fix = "give it a readinessProbe, or use --gate init"
                yield Finding(pod.trainer, problem, fix, Reason.ORDERED)
        elif gate != "none" and must_be_ready:
            problem = f"the {gate} gate would deadlock: it keeps the pod from being Ready"
            yield Finding(
                pod.spec["initContainers"], f"{problem}, and {_NAMELESS}", "use --gate exec"
            )


def _check_commands(pod: PodTemplate, is_chosen: bool, is_only_gate: bool) -> Iterator[Finding]:
    if (
        (waiter := pod.waiter)
        and waiter.container in pod.trainers
        and not is_wrapped(waiter.container)
    ):
        return  # it runs Muster itself
    only = ", the only one for this kind," if is_only_gate else ""
    for trainer in pod.trainers:
        if not own_command(trainer):
            yield Finding(
                trainer["command"],
                f"is missing, and the exec gate{only} wraps it",
                "copy the image's ENTRYPOINT into it",
                Reason.INVALID if is_chosen else Reason.CANNOT_WRAP,
            )
        elif not is_chosen and (doubt := image.lacks_python(trainer)):
            problem = f"the exec gate{only} needs python3, and {doubt}"
            fix = "if it has python3, annotate the workload with muster/gate: exec"
            yield Finding(trainer["image"], problem, fix, Reason.CANNOT_WRAP)


def _check_becomes_ready(pod: PodTemplate) -> Iterator[Finding]:
    # A probe on another container may well depend on the trainer too.
    probes = [
        c[kind] for c in pod.spec["containers"] for kind in ("startupProbe", "readinessProbe")
    ]
    if (server := pod.server) and asks_ready(server.container["readinessProbe"]):
        probes.append(server.container["readinessProbe"])
    for probe in filter(None, probes):
        problem = f"this probe may fail while the pod is held, and {_NAMELESS}"
        yield Finding(probe, problem, "remove it", Reason.NO_NAMES)


def _is_windows(pod: PodTemplate) -> bool:
    return "windows" in (
        pod.spec["os"]["name"].text(),
        pod.spec["nodeSelector"]["kubernetes.io/os"].text(),
    )
