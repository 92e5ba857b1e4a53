"""How the sidecar and its waiter are fitted into the pod."""

import math
import re
from collections.abc import Iterator

from sidecar.manifests.choices import seconds
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason, wrong_value
from sidecar.manifests.read.group import OPT_OUT, Group
from sidecar.manifests.read.pod import (
    SIDECAR,
    WAIT,
    WAITER,
    Call,
    PodTemplate,
    asks_ready,
    call_in,
    has_our_name,
    is_init,
    is_wrapped,
)

_SECONDS_TO_START = 10
_SECONDS_TO_WAIT = 600


def check(group: Group, pod: PodTemplate, server: Call) -> Iterator[Finding]:
    yield from _check_probes(pod, server)
    yield from _check_ports(pod, server)
    if server.subcommand == "serve":
        yield from _check_order(group, pod, server)
    needing = [name for name in ("restarts", "check", "agree") if name in server.options({})]
    calls = filter(None, map(call_in, pod.spec["containers"]))
    if needing and all(call.subcommand == "serve" for call in calls):
        problem = f"--{needing[0]} needs the waiter to wrap the trainer's command"
        yield Finding(pod.trainer["command"], problem, "run `muster inject` again")
    if server.is_switched_on("needs-waiter") and not pod.waiter:
        problem = "the pod counts only while `muster wait` runs, and no container here runs it"
        yield Finding(server.container, problem, "add the waiter, or drop MUSTER_NEEDS_WAITER")


def check_group(group: Group) -> Iterator[Finding]:
    """Whether the sidecars of all the group's templates can work together."""
    given = [pod.server.options({}) if pod.server else None for pod in group.pods]
    budgets = [each["restarts"].value if each and "restarts" in each else "" for each in given]
    fix = "run `muster inject` again"
    for pod, options, budget in zip(group.pods, given, budgets, strict=True):
        if options is None and not any("peer-check" in each for each in given if each):
            problem = "these pods have no sidecar, so the others would never count them"
            yield Finding(pod.spec, problem, fix)
        elif options and given[0] and budget != budgets[0]:
            problem = "its --restarts is not the leader's, and a group has one budget"
            yield Finding(pod.spec, problem, fix)


def check_other_setups(group: Group) -> Iterator[Finding]:
    """What `inject` would overwrite."""
    for container in (each for pod in group.pods for each in pod.containers):
        name, call = container["name"].required().text(), call_in(container)
        is_ours = is_init(container) and has_our_name(container)
        if call and not is_ours and not is_wrapped(container):
            problem = f"already runs `muster {call.subcommand}`"
            yield Finding(container, problem, f"remove that, or {OPT_OUT}", Reason.CONFLICT)
        is_taken = not is_ours or (name in (SIDECAR, WAITER) and container["command"] and not call)
        if has_our_name(container) and is_taken:
            problem = f"Muster needs the name {name!r}"
            yield Finding(container["name"], problem, "rename this container", Reason.CONFLICT)


def _check_order(group: Group, pod: PodTemplate, server: Call) -> Iterator[Finding]:
    sidecar, waiter = server.container, pod.waiter and pod.waiter.container
    if is_init(sidecar) and sidecar["restartPolicy"].text() != "Always":
        problem = "the sidecar is an ordinary init container, so the pod waits for it to end"
        yield wrong_value(sidecar["restartPolicy"], problem, "Always")
    if waiter and is_init(waiter) and pod.containers.index(waiter) < pod.containers.index(sidecar):
        problem = "the waiter must end before the sidecar that it waits on can start"
        yield Finding(waiter, problem, "put the sidecar first in initContainers")
    elif not is_init(sidecar) and group.workload.api[1] in ("Job", "JobSet"):
        problem = "the sidecar never exits, so as a regular container it keeps the Job from ending"
        yield Finding(sidecar, problem, "move it to initContainers, with restartPolicy: Always")


def _check_ports(pod: PodTemplate, server: Call) -> Iterator[Finding]:
    own = server.port
    others = (each for each in pod.containers if each != server.container)
    for port in (port for container in others for port in container["ports"]):
        if port["containerPort"].number(0) == own and port["protocol"].text("TCP") == "TCP":
            fix = "use another, or move the sidecar with muster/listen"
            yield Finding(port, f"the sidecar listens on port {own} too", fix, Reason.CONFLICT)
        elif port["name"].text() == SIDECAR:
            problem = "the sidecar's port has this name"
            yield Finding(port["name"], problem, "rename this one", Reason.CONFLICT)
    listen = server.options({}).get("listen")
    host = (listen.value or "") if listen else ""
    if listen and host.startswith(("127.", "localhost", "[::1]")):
        problem = "on loopback, neither peers nor the kubelet's probes can reach the sidecar"
        yield Finding(listen.where, problem, f"listen on :{own}")


def check_definition(group: Group) -> Iterator[Finding]:
    """An older operator's CRD drops `restartPolicy`, which is what makes a container a sidecar."""
    manifest = group.workload.manifest
    (api, kind), version = group.workload.api, manifest["apiVersion"].text().rpartition("/")[2]
    for definition in group.neighbours.all("CustomResourceDefinition"):
        spec = definition["spec"]
        served = spec["versions"].named(version)
        if not served or (spec["group"].text(), spec["names"]["kind"].text()) != (api, kind):
            continue
        path = (*group.pods[0].template.path[len(manifest.path) :], "spec", "initContainers", 0)
        if _drops(served["schema"]["openAPIV3Schema"], (*path, "restartPolicy")):
            problem = f"this version of the {kind} CRD does not allow native sidecars"
            yield Finding(manifest, problem, "upgrade its operator", Reason.UNSUPPORTED)


def _drops(schema: Field, path: tuple[str | int, ...]) -> bool:
    for step in path if schema else ():
        if isinstance(step, int):
            inner = schema["items"]
        else:
            inner = schema["properties"][step] or schema["additionalProperties"]
        if not isinstance(inner.value, dict):
            return not inner.value and not schema["x-kubernetes-preserve-unknown-fields"].flag()
        schema = inner
    return False


def _check_probes(pod: PodTemplate, server: Call) -> Iterator[Finding]:
    """Probes that would end a container while it waits."""
    if server.subcommand == "serve":
        yield from _check_sidecar(server.container)
    is_held = pod.gate == "exec" or "restarts" in server.options({})
    for waiter in filter(None, map(call_in, pod.spec["containers"] if is_held else ())):
        if waiter.subcommand != "serve":
            yield from _check_held_trainer(waiter, is_held_first=pod.gate == "exec")


def _check_sidecar(sidecar: Field) -> Iterator[Finding]:
    startup = sidecar["startupProbe"]
    needed = _SECONDS_TO_WAIT if asks_ready(startup) else _SECONDS_TO_START
    if startup and _budget(startup) < needed:
        problem = f"it may fail for {_budget(startup)} s, and the kubelet then restarts the sidecar"
        yield Finding(startup, problem, f"raise failureThreshold to allow at least {needed} s")
    if asks_ready(sidecar["livenessProbe"]) and not asks_ready(startup):
        problem = "/ready fails until the release, so the kubelet restarts the sidecar as it waits"
        yield Finding(sidecar["livenessProbe"], problem, "probe /healthz")


def _check_held_trainer(waiter: Call, is_held_first: bool) -> Iterator[Finding]:
    trainer, given = waiter.container, seconds(next(reversed(waiter.values("--timeout")), ""))
    timeout = _SECONDS_TO_WAIT if given is None else given or math.inf
    # Liveness is not probed until start-up has passed.
    probe = (is_held_first and trainer["startupProbe"]) or trainer["livenessProbe"]
    is_answered = waiter.values("--answer-probe") or WAIT in probe["exec"]["command"].texts()
    if probe and not is_answered and _budget(probe) < timeout:
        wait = "without limit" if math.isinf(timeout) else f"up to {timeout:g} s"
        problem = f"it may fail for {_budget(probe)} s, but Muster may hold the command {wait}"
        yield Finding(probe, problem, "raise its failureThreshold", fatal=False)


def _budget(probe: Field) -> int:
    """Seconds until a probe that keeps failing ends its container."""
    held = re.search(r"[?&]wait=([0-9]{1,6})", probe["httpGet"]["path"].text())
    held_for = min(int(held[1]), probe["timeoutSeconds"].number(1)) if held else 0
    period = max(probe["periodSeconds"].number(0) or 10, held_for)
    failures = probe["failureThreshold"].number(0) or 3
    return probe["initialDelaySeconds"].number(0) + period * failures
