"""Whether a manifest shows that its pods work together. Without that, they are not gated.

An Indexed Job alone shows nothing, since a parameter sweep is one too. Only whole words count.
"""

import math
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sidecar.manifests.choices import AUDIT, SWITCH
from sidecar.manifests.read.group import Group, Workload
from sidecar.manifests.read.pod import PodTemplate
from sidecar.manifests.read.quantity import amount

HOW_TO_ASK = 'to gate it, annotate it with muster/inject: "true"'

Kind = Literal["asked", "kind", "coordinator", "peer", "variable", "launcher"]


class GroupEvidence(NamedTuple):
    kind: Kind
    text: str


_LAUNCHER = re.compile(
    r"(?:^|[;&|(\n]|\s-[a-z]{0,3}c|\s--|\b(?:exec|then|else|do|time|run)|=\S{0,200})"
    r"[ \t]{0,40}(?<![\w=-])(?:/[\w./-]{0,200}/)?"
    r"(torchrun|deepspeed|horovodrun|mpirun|mpiexec|accelerate launch)(?![\w./=-])"
    r"|\b(torch\.distributed\.(?:run|launch)|jax\.distributed\.initialize)\b"
)
# A setting that only matters across nodes, as a variable or a flag, and its value if that is given.
_RENDEZVOUS = re.compile(
    r"(?<![\w-])((?:PET_|JAX_|MEGASCALE_)?(?:MASTER_ADDR|RDZV_ENDPOINT|COORDINATOR_ADDRESS|NNODES)"
    r"|TF_CONFIG|TPU_WORKER_HOSTNAMES|DMLC_PS_ROOT_URI|VC_\w{1,63}_HOSTS|/etc/volcano/[\w-]{1,63}\.host"
    r"|--(?:nnodes|num.machines|master.addr|rdzv.endpoint|dist.init.addr|main.process.ip"
    r"|coordinator.address|hostfile))(?![\w-])(?:[= ][\"']?([\w.:\[\]-]{1,253}))?"
)
_NODE_COUNT = re.compile(r"(?i)(PET_|--)?(nnodes|num.machines)")
_THIS_NODE = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0|\[?::1\]?)(:[0-9]*)?|1|1:1")
_LOCAL_WORKERS = re.compile(r"(?<![\w-])--(nproc.per.node|num.gpus|num.processes)\b")


def request_for(workload: Workload) -> str:
    """The workload's own label or annotation that asks for a gate, if it has one."""
    for owner in workload.owners:
        for place in ("annotations", "labels"):
            for key, value in owner["metadata"][place].mapping().items():
                if key.startswith("muster/") and not (key == SWITCH and value in (AUDIT, "false")):
                    return key[:80]
    return ""


def of(group: Group) -> GroupEvidence | None:
    if group.declared_by:
        return GroupEvidence("kind", group.declared_by)
    if group.has_coordinator:
        return GroupEvidence("coordinator", "it has a coordinator")
    if all(map(is_part_of_a_tpu_slice, group.pods)):
        return GroupEvidence("variable", "its TPU slice spans hosts, which GKE lists for each pod")
    text = "\n".join(
        group.neighbours.instructions(pod, container)
        for pod in group.pods
        for container in pod.own_containers
    )
    settings = [(found[1], found[2] or "") for found in _RENDEZVOUS.finditer(text)]
    if len(group.roles) == 1 and 0 < max(_node_counts(settings), default=0) < group.size:
        return None  # each pod, or each of its Jobs, trains by itself
    if peer := _peer_name(group, text):
        return GroupEvidence("peer", f"it names the peer {peer}")
    if re.search(r"(?<![\w-])--standalone\b", text):
        return None
    # Once one setting says "this node", those whose value is a variable may well repeat it.
    is_local = any(_THIS_NODE.fullmatch(value) for _, value in settings)
    remote = [
        n for n, value in settings if not (_THIS_NODE.fullmatch(value) if value else is_local)
    ]
    launcher = _LAUNCHER.search(text)
    if launcher and (remote or not (settings or _LOCAL_WORKERS.search(text))):
        return GroupEvidence("launcher", f"it runs {launcher[1] or launcher[2]}")
    return GroupEvidence("variable", f"it uses {remote[0]}") if remote else None


def or_request(group: Group) -> GroupEvidence:
    """Why a group is gated, given that it is."""
    key = request_for(group.workload)
    asked = "it has Muster already" if group.gate else "it was given alone"
    return of(group) or GroupEvidence("asked", f"it has {key}" if key else asked)


def starts_ranks_over_ssh(script: str) -> bool:
    launchers = {found[1] for found in _LAUNCHER.finditer(script)}
    has_hosts = "deepspeed" in launchers and "--hostfile" in script and "--no_ssh" not in script
    return has_hosts or not launchers.isdisjoint(("mpirun", "mpiexec", "horovodrun"))


def is_part_of_a_tpu_slice(pod: PodTemplate) -> bool:
    of_slice = pod.template["metadata"]["annotations"]["cloud.google.com/gke-tpu-slice-topology"]
    topology = str(
        (of_slice or pod.spec["nodeSelector"]["cloud.google.com/gke-tpu-topology"]).value
    )
    if not re.fullmatch(r"[0-9]{1,4}(x[0-9]{1,4}){1,2}", topology):
        return False
    chips = sum(amount(each["resources"]["limits"]["google.com/tpu"]) for each in pod.trainers)
    return 0 < chips < math.prod(map(int, topology.split("x")))


def _node_counts(settings: list[tuple[str, str]]) -> Iterator[int]:
    for name, value in settings:
        if _NODE_COUNT.fullmatch(name) and re.fullmatch(r"([0-9]+:)?[0-9]{1,9}", value):
            yield int(value.rpartition(":")[2])


def _peer_name(group: Group, text: str) -> str:
    """A numbered host under the pods' own subdomain. A database's pods have such names too."""
    subdomain = group.service_name
    if not subdomain or group.workload.api[1] == "StatefulSet":
        return ""
    number = r"(?:[0-9]{1,9}|\$?[{(]?[\w.$]{1,63}[})]|\$\w{1,63}|%[ds])"
    found = re.search(rf"-{number}\.{re.escape(subdomain)}(?![\w-])|-0-0\.\$[{{(]?\w+[}})]?", text)
    start = found and re.search(r"[\w${}()-]*$", text[max(found.start() - 63, 0) : found.start()])
    return start[0] + found[0] if found and start else ""
