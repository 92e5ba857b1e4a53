"""Whether the pods' names are valid, and whether the pods ask a resolver that knows them."""

import re
from collections.abc import Iterator
from contextlib import suppress

from sidecar.errors import ConfigError
from sidecar.manifests.finding import Finding, wrong_value
from sidecar.manifests.read import downward
from sidecar.manifests.read.group import Group
from sidecar.roster import DEFAULT_PORT, parse_peers


def check(group: Group) -> Iterator[Finding]:
    try:
        _check_longest_names(group)
    except ConfigError as error:
        yield Finding(group.workload.manifest["metadata"]["name"], str(error))
    for pod in group.pods:
        spec = pod.spec
        policy = spec["dnsPolicy"].text("ClusterFirst")
        if spec["hostNetwork"].flag() and policy in ("ClusterFirst", "Default"):
            problem = "with hostNetwork the pod asks the node's DNS, which knows no pod names"
            yield wrong_value(spec["dnsPolicy"], problem, "ClusterFirstWithHostNet")
        elif policy == "Default":
            problem = "the pod asks the node's DNS, which knows no pod names"
            yield wrong_value(spec["dnsPolicy"], problem, "ClusterFirst")


def pod_hosts(group: Group) -> list[str]:
    """The names that the workload gives its pods, in rank order. Empty if they are invalid."""
    with suppress(ConfigError):
        return hosts_in(downward.expand(group.peers, group.examples), group.size)
    return []


def hosts_in(peers: str | None, size: int | None, where: str = "pod names") -> list[str]:
    return [each.host for each in parse_peers(peers, size, DEFAULT_PORT, where)] if peers else []


def _check_longest_names(group: Group) -> None:
    """Check the longest names first, so that a large group's other names need not be built."""
    peers = downward.expand(group.peers, group.examples) or ""
    longest = re.sub(r"\{[0-9]+\.\.([0-9]+)\}", r"\1", peers).replace("{rank}", str(group.size - 1))
    try:
        hosts_in(longest, None)
    except ConfigError:
        hosts_in(peers, group.size)
