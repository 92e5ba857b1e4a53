"""How the sidecar and its waiter are fitted into the pod."""

from collections.abc import Iterator

from sidecar.manifests import sizing
from sidecar.manifests.finding import Finding, wrong_value
from sidecar.manifests.group import Group
from sidecar.manifests.options import is_switched_on, listen_port, read_option
from sidecar.manifests.pod import SIDECAR, Call, Pod, is_init


def check(group: Group, pod: Pod, server: Call) -> Iterator[Finding]:
    yield from _check_ports(pod, server)
    if server.subcommand == "serve":
        yield from _check_order(group, pod, server)
        yield from _check_resources(server)
    if pod.waiter and is_init(pod.waiter.container):
        yield from _check_resources(pod.waiter)
    if is_switched_on(server, "needs-waiter") and not pod.waiter:
        problem = "the pod counts only while `muster wait` runs, and no container here runs it"
        yield Finding(server.container, problem, "add the waiter, or drop MUSTER_NEEDS_WAITER")


def check_absent(pods: list[Pod], pod: Pod) -> Iterator[Finding]:
    """`pod` has no sidecar, though another template of the group has."""
    servers = filter(None, (each.server for each in pods))
    if not any(read_option(server, "peer-check", {}) for server in servers):
        problem = "these pods have no sidecar, so the others would never count them"
        yield Finding(pod.spec, problem, "run `muster inject` again")


def _check_order(group: Group, pod: Pod, server: Call) -> Iterator[Finding]:
    sidecar, waiter = server.container, pod.waiter and pod.waiter.container
    if is_init(sidecar) and sidecar["restartPolicy"].text() != "Always":
        problem = "the sidecar is an ordinary init container, so the pod waits for it to end"
        yield wrong_value(sidecar["restartPolicy"], problem, "Always")
    if waiter and is_init(waiter) and pod.containers.index(waiter) < pod.containers.index(sidecar):
        problem = "the waiter must end before the sidecar that it waits on can start"
        yield Finding(waiter, problem, "put the sidecar first in initContainers")
    elif not is_init(sidecar) and group.workload["kind"].text() in ("Job", "JobSet"):
        problem = "the sidecar never exits, so as a regular container it keeps the Job from ending"
        yield Finding(sidecar, problem, "move it to initContainers, with restartPolicy: Always")


def _check_ports(pod: Pod, server: Call) -> Iterator[Finding]:
    own = listen_port(server)
    others = (each for each in pod.containers if each != server.container)
    for port in (port for container in others for port in container["ports"]):
        if port["containerPort"].number(0) == own and port["protocol"].text("TCP") == "TCP":
            fix = "use another, or set MUSTER_LISTEN on the sidecar"
            yield Finding(port, f"the sidecar listens on port {own} too", fix)
        elif port["name"].text() == SIDECAR:
            yield Finding(port["name"], "the sidecar's port has this name", "rename this one")
    listen = read_option(server, "listen", {})
    host = (listen.value or "") if listen else ""
    if listen and host.startswith(("127.", "localhost", "[::1]")):
        problem = "on loopback, neither peers nor the kubelet's probes can reach the sidecar"
        yield Finding(listen.where, problem, f"listen on :{own}")


def _check_resources(call: Call) -> Iterator[Finding]:
    resources = call.container["resources"]
    for name in ("cpu", "memory"):
        request, limit = resources["requests"][name], resources["limits"][name]
        # A limit alone also sets the request.
        if request and sizing.amount(request) != sizing.amount(limit):
            yield Finding(
                request,
                "it differs from the limit, so the pod loses Guaranteed QoS and any CPU pinning",
                "make them equal",
                fatal=False,
            )
