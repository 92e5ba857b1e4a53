"""Whether the pods' names are valid, and whether the pods ask a resolver that knows them."""

import re
from collections.abc import Iterator

from sidecar.errors import ConfigError
from sidecar.manifests.finding import Finding, refused, wrong_value
from sidecar.manifests.read import downward
from sidecar.manifests.read.group import Group
from sidecar.roster import DEFAULT_PORT, parse_peers


def check(group: Group) -> Iterator[Finding]:
    try:
        _check_longest_names(group)
    except ConfigError as error:
        yield refused(group.workload.manifest["metadata"]["name"], error)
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
    try:
        return _hosts(group)
    except ConfigError:
        return []


def _hosts(group: Group) -> list[str]:
    peers = downward.expand(group.peers, group.examples)
    if not peers:
        return []
    return [peer.host for peer in parse_peers(peers, group.size, DEFAULT_PORT, "pod names")]


def _check_longest_names(group: Group) -> None:
    """Check the longest names first, so that a large group's other names need not be built."""
    peers = (downward.expand(group.peers, group.examples) or "").replace(
        "{rank}", str(group.size - 1)
    )
    try:
        if peers:
            parse_peers(re.sub(r"\{[0-9]+\.\.([0-9]+)\}", r"\1", peers), None, DEFAULT_PORT)
    except ConfigError:
        _hosts(group)
