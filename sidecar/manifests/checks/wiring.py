"""How the sidecar and its waiter are fitted into the pod."""

from collections.abc import Iterator

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason, wrong_value
from sidecar.manifests.read.call import SIDECAR, WAITER, Call, call_in
from sidecar.manifests.read.group import OPT_OUT, Group
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import PodTemplate, has_our_name, is_init, is_wrapped


def check(group: Group, pod: PodTemplate, server: Call) -> Iterator[Finding]:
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


def check_definition(neighbours: Neighbours, group: Group) -> Iterator[Finding]:
    """An older operator's CRD drops `restartPolicy`, which is what makes a container a sidecar."""
    manifest = group.workload.manifest
    (api, kind), version = group.workload.api, manifest["apiVersion"].text().rpartition("/")[2]
    for definition in neighbours.all("CustomResourceDefinition", ""):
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
