"""The warnings of preflight that a manifest already shows. None keeps a job from being gated."""

import re
from collections.abc import Iterator

from sidecar.manifests.checks import network
from sidecar.manifests.checks.dns import pod_hosts
from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding
from sidecar.manifests.read import image, quantity
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import PodTemplate, covering_mount, is_init
from sidecar.roster import same_host

# TPUs are left out, because their collectives use no shared memory.
_GPU = re.compile(r"gpu|nvidia\.com/mig|gaudi")
# EFA is left out, because its node images lift the limit on locked memory.
_RDMA = re.compile(r"rdma|infiniband|roce|mlnx|mellanox")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def check(neighbours: Neighbours, group: Group, choices: Choices) -> Iterator[Finding]:
    if group.size == 1 or group.is_launcher or group.setting("preflight", choices) == "off":
        return
    for pod in group.pods:
        for trainer in pod.trainers:
            yield from _shared_memory(pod, trainer)
            yield from _memlock(trainer)
        if not group.overridable:
            yield from _node_count(group, pod.trainer)
            yield from _master_address(neighbours, group, pod)
    yield from _master_port(group.pods[0], group.setting("master-port", choices))
    yield from network.check_other_ports(neighbours, group)


def _shared_memory(pod: PodTemplate, trainer: Field) -> Iterator[Finding]:
    if not _asks_for(trainer, _GPU) or pod.spec["hostIPC"].flag() or image.is_server(trainer):
        return
    if not (mount := covering_mount(trainer, "/dev/shm")):
        problem = "/dev/shm is 64 MiB by default, which NCCL and data loaders outgrow"
        fix = "mount an emptyDir with medium: Memory there"
        yield Finding(trainer["volumeMounts"], problem, fix, fatal=False)
    elif volume := pod.spec["volumes"].named(mount["name"].text()):
        limit = volume["emptyDir"]["sizeLimit"]
        if 0 < (quantity.parse(str(limit.value)) or 0) <= 64 * quantity.MI:
            problem = f"/dev/shm is {limit.value}, which NCCL and data loaders outgrow"
            yield Finding(limit, problem, "raise it", fatal=False)


def _memlock(trainer: Field) -> Iterator[Finding]:
    context = trainer["securityContext"]
    added = {name.upper().removeprefix("CAP_") for name in context["capabilities"]["add"].texts()}
    may_lock = added & {"IPC_LOCK", "SYS_RESOURCE", "ALL"} or context["privileged"].flag()
    if _asks_for(trainer, _RDMA) and not may_lock:
        problem = "RDMA pins its buffers, which fails unless the node lifts the memlock limit"
        yield Finding(context["capabilities"], problem, "add IPC_LOCK", fatal=False)


def _node_count(group: Group, trainer: Field) -> Iterator[Finding]:
    where, value = _literal(trainer, "NNODES")
    if not (found := re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", value)):
        return
    # A group of several roles or Jobs, such as a driver and its workers, may count only a part.
    is_part = int(found[1]) < group.size and (len(group.roles) > 1 or group.peers.count("..") > 1)
    if not int(found[1]) <= group.size <= int(found[2] or found[1]) and not is_part:
        problem = f"the number of nodes is {value} in a group of {group.size}"
        yield Finding(where, problem, "correct it", fatal=False)


def _master_address(neighbours: Neighbours, group: Group, pod: PodTemplate) -> Iterator[Finding]:
    where, value = _literal(pod.trainer, "MASTER_ADDR")
    has_followers = pod != group.pods[0] or group.roles[0].count > 1
    if value in _LOOPBACK and has_followers:
        problem = f"the master's address is {value}, where the other ranks find only themselves"
        yield Finding(where, problem, "name rank 0", fatal=False)
    # Only what is meant as one of these pods' names can be judged.
    is_ours = re.fullmatch(
        rf"{re.escape(group.workload.label)}-([\w-]+-)?[0-9]+(\.[\w.-]+)?", value
    )
    if not is_ours or "$(" in group.peers or pod.spec["hostAliases"] or pod.spec["dnsConfig"]:
        return
    labels, hosts = value.split("."), pod_hosts(group)
    # A title means that the group is only some of the workload's pods.
    if neighbours.named("Service", group.workload.namespace, labels[0]) or group.title or not hosts:
        return
    if group.subdomain is not None and not group.subdomain.text():
        return  # the pods have no names yet, which is a fault of its own
    is_full = len(labels) > hosts[0].count(".")
    if not (is_full and any(same_host(value, host) for host in hosts)):
        problem = f"the master's address {value!r} is not a name of these pods"
        yield Finding(where, problem, f"rank 0 is {hosts[0]!r}", fatal=False)


def _master_port(leader: PodTemplate, chosen: str | None) -> Iterator[Finding]:
    port = _literal(leader.trainer, "MASTER_PORT")[1] or chosen or "29500"
    for other in leader.own_containers:
        runs_beside = not is_init(other) or other["restartPolicy"].text() == "Always"
        for each in other["ports"] if runs_beside and other != leader.trainer else ():
            if str(each["containerPort"].value) == port and each["protocol"].text("TCP") == "TCP":
                problem = f"{port} is the master port, which rank 0's trainer must open"
                yield Finding(each, problem, "move one of them", fatal=False)


def _asks_for(container: Field, kind: re.Pattern[str]) -> bool:
    amounts = (
        container["resources"]["requests"].mapping() | container["resources"]["limits"].mapping()
    )
    return any(kind.search(name) and str(amount) != "0" for name, amount in amounts.items())


def _literal(trainer: Field, variable: str) -> tuple[Field, str]:
    """What torchrun would go by: its flag, else a variable. Empty unless it is spelled out."""
    flag = variable.lower().replace("_", "[-_]")
    for key in ("args", "command"):
        text = " ".join(trainer[key].texts())
        if given := set(re.findall(rf"--{flag}[= ][\"']?([^\s\"';\\]+)", text)):
            # If it has several values, they are probably in different branches of a script.
            value = given.pop()
            return trainer[key], "" if given or "$" in value else value
    entry = trainer["env"].named(f"PET_{variable}") or trainer["env"].named(variable)
    value = str(entry["value"].value or "") if entry else ""
    return entry or trainer, "" if "$" in value else value
