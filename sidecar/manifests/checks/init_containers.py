"""The user's init containers run before the pod counts, so one that waits for a peer deadlocks."""

import re
from collections.abc import Iterator

from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import call_in, is_init

_PEER_VARIABLES = (
    r"LWS_LEADER_ADDRESS|MASTER_ADDR|COORDINATOR|(LEADER|HEAD|MASTER)_(HOST|ADDR|IP|SERVICE)"
    r"|VC_\w+_HOSTS|/etc/volcano|TPU_WORKER_HOSTNAMES|jobset\.sigs\.k8s\.io/coordinator"
    r"|wait-?(for-)?(leader|master|head|worker|peer|coordinator)"
)
_CONNECTS = re.compile(
    r"\b(nc|ncat|netcat|curl|wget|telnet|ssh|socat|redis-cli|kubectl|dockerize|wait-for-it|wait4x)\b"
    r"|/dev/tcp|create_connection|\.connect|urlopen|requests\.get"
    r"|health.?check|health_probe|ray status"
)
_LOOKS_UP = re.compile(r"\b(getent|nslookup|dig|ping|gethostbyname|getaddrinfo)\b")
_WAITS = re.compile(r"\b(until|while)\b|wait")
_WATCHES_PODS = re.compile(
    r"kubectl\b.{0,99}\b(wait|rollout|get)\b.{0,99}\b(pods?|endpoints|statefulsets?|sts)\b"
)
_WATCHES_A_FILE = re.compile(r"\b(until|while)\s+!?\s*(\[+|test)\s+(!\s+)?-[defs]\s")


def check(group: Group) -> Iterator[Finding]:
    if group.is_launcher or group.size == 1:
        return  # its peers are not held
    for pod in group.pods:
        for container in filter(is_init, pod.own_containers):
            runs_beside = container["restartPolicy"].text() == "Always"
            if (runs_beside and not container["startupProbe"]) or call_in(container):
                continue
            parts = [container["name"].text(), container["image"].text()]
            parts.append(" ".join(container["startupProbe"]["exec"]["command"].texts()))
            parts.append(group.neighbours.instructions(pod, container))
            text = "\n".join(parts)
            if _waits_for_a_peer(group, text):
                problem = "it seems to wait for a peer, which the gate would hold until it ends"
                fix = "remove it, and use muster/leader-first with muster/master-port"
                yield Finding(container, problem, fix, Reason.WAITS_FOR_PEER)


def _waits_for_a_peer(group: Group, text: str) -> bool:
    if _WATCHES_PODS.search(text) or (_WATCHES_A_FILE.search(text) and len(group.roles) > 1):
        return True
    # Names are published while pods are held, so a loop that only looks one up ends.
    if not _CONNECTS.search(text) and (_LOOKS_UP.search(text) or not _WAITS.search(text)):
        return False
    services = [s for r in group.roles for s in group.neighbours.services_selecting(r.labels)]
    names = {service["metadata"]["name"].text() for service in services}
    names |= {group.operator_service, group.service_name}
    # As a host: in a URL, or followed by a port or a cluster domain. Not as in /data/train.tar.
    own = "|".join(re.escape(name) for name in names if name)
    hosts = [
        rf"://({own})[.:/]",
        rf"(?<![\w-])({own})(\.[\w$(){{}}.-]{{1,200}})?(\.svc|[: /][0-9$])",
    ]
    pods = rf"(?<![\w-]){re.escape(group.workload.label)}-([a-z0-9-]{{1,63}}-)?[0-9$]"
    patterns = [_PEER_VARIABLES, pods, *(hosts if own else [])]
    return bool(re.search("|".join(patterns), text, re.IGNORECASE))
