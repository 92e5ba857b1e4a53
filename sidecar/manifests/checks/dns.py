"""Whether the pods' names are valid, and whether the pods ask a resolver that knows them."""

from collections.abc import Iterator

from sidecar.errors import ConfigError
from sidecar.manifests import downward
from sidecar.manifests.finding import Finding, wrong_value
from sidecar.manifests.group import Group
from sidecar.roster import DEFAULT_PORT, parse_peers


def check(group: Group) -> Iterator[Finding]:
    try:
        pod_hosts(group)
    except ConfigError as error:
        problem, _, fix = str(error).partition("; ")
        yield Finding(group.workload["metadata"]["name"], problem, fix)
    for role in group.roles:
        spec = role.template["spec"]
        policy = spec["dnsPolicy"].text("ClusterFirst")
        if spec["hostNetwork"].flag() and policy in ("ClusterFirst", "Default"):
            problem = "with hostNetwork the pod asks the node's DNS, which knows no pod names"
            yield wrong_value(spec["dnsPolicy"], problem, "ClusterFirstWithHostNet")
        elif policy == "Default":
            problem = "the pod asks the node's DNS, which knows no pod names"
            yield wrong_value(spec["dnsPolicy"], problem, "ClusterFirst")


def pod_hosts(group: Group) -> list[str]:
    """The names that the workload gives its pods, in rank order."""
    peers = downward.expand(group.peers, group.examples)
    if not peers:
        return []
    return [peer.host for peer in parse_peers(peers, group.size, DEFAULT_PORT, "pod names")]
