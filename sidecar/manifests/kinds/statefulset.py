"""StatefulSet: the pod with ordinal n is `<name>-<n>.<serviceName>`."""

import re

from sidecar.manifests import evidence
from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, NotGated, Reason, wrong_value
from sidecar.manifests.kinds.roster import checked_size, name_of, span, subdomain_for
from sidecar.manifests.read.group import Group, ReplicaRole, Restarts, Workload
from sidecar.manifests.read.pod import PodTemplate, has_accelerator

# Its pods carry a label of the name, a dash and a hash of up to 10 characters.
_MAX_NAME = 52
_SERVER = re.compile(
    r"postgres(ql)?|mysql|mariadb|mongo(db)?|redis|valkey|etcd|zookeeper|kafka|cassandra|scylla(db)?"
    r"|cockroach(db)?|minio|elasticsearch|opensearch|rabbitmq|nats|consul|vault|memcached|clickhouse"
    r"|nginx|httpd|prometheus|qdrant|milvus|weaviate|spilo|timescaledb|influxdb"
)
_ROLLOUT = "if it runs without Muster now, delete its pods together, or each waits out the deadline"


def read(workload: Workload, choices: Choices) -> list[Group]:
    spec = workload.spec
    pod = PodTemplate(spec["template"])
    if not spec["replicas"].number(1):
        raise NotGated(spec["replicas"], Reason.NOT_A_GROUP, "it has no pods")
    name, _ = name_of(workload)
    size = checked_size(spec["replicas"].number(1), spec["replicas"])
    first = spec["ordinals"]["start"].number(0)
    ordinals = span(first, size) if first else "{rank}"
    policy = spec["podManagementPolicy"]
    problem = "start-up is ordered: pod 1 is created only once pod 0 is Ready, which waits for it"
    order = [wrong_value(policy, problem, "Parallel")] if size > 1 and _in_order(spec) else []
    if workload.exists and (order or not spec["serviceName"].text()):
        where = policy if order else spec["serviceName"]
        problem = "a gate needs this changed, and Kubernetes forbids that once the object exists"
        order = [Finding(where, problem, "inject its manifest, and recreate it", Reason.ORDERED)]
    rolls = spec["updateStrategy"]["type"].text() != "OnDelete" and size > 1
    group = Group(
        workload,
        [ReplicaRole(pod, size, "Always", "" if first else "$(POD_INDEX)")],
        size=size,
        peers=f"{name}-{ordinals}.{subdomain_for(workload, spec['serviceName'])}",
        subdomain=spec["serviceName"],
        # In a rolling update, the first new pod would wait for peers that have no sidecar yet.
        may_stay_short=workload.exists and pod.server is None,
        findings=name_findings(workload, name),
        gated_findings=order,
        advice=[_ROLLOUT] if rolls else [],
        restart_findings=lambda restarts: never_ends(workload, restarts),
    )
    # Even given alone, it is more likely to be the database beside a job than a job.
    is_meant = evidence.request_for(workload) or pod.server or has_accelerator(pod.trainer)
    if not is_meant and _is_a_service(spec, pod) and not evidence.of(group):
        problem = (
            "it looks like a database or server, whose pods must be able to start independently"
        )
        raise NotGated(workload.manifest, Reason.NOT_A_GROUP, problem, evidence.HOW_TO_ASK)
    return [group]


def never_ends(workload: Workload, restarts: Restarts) -> list[Finding]:
    problem = "this kind cannot fail, so after a fatal exit code its containers keep exiting"
    fix = "to run it again then, delete the group's pods together"
    warning = Finding(workload.manifest, problem, fix, fatal=False)
    return [warning] if restarts.fatal_exit_codes else []


def name_findings(workload: Workload, name: str) -> list[Finding]:
    if len(name) <= _MAX_NAME:
        return []
    problem = (
        f"the StatefulSet name {name!r} has {len(name)} characters, "
        f"and above {_MAX_NAME} Kubernetes cannot create its pods"
    )
    return [Finding(workload.manifest["metadata"]["name"], problem, "shorten the name")]


def _is_a_service(spec: Field, pod: PodTemplate) -> bool:
    relies_on_order = pod.trainer["readinessProbe"] or spec["volumeClaimTemplates"]
    image = pod.trainer["image"].text().lower().rpartition("/")[2]
    words = re.split("[-_.@]", image.partition(":")[0])
    return any(map(_SERVER.fullmatch, words)) or (_in_order(spec) and bool(relies_on_order))


def _in_order(spec: Field) -> bool:
    return spec["podManagementPolicy"].text() != "Parallel"
