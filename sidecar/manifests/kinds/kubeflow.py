"""PyTorchJob, TFJob, JAXJob, XGBoostJob and PaddleJob, which share one operator.

Each pod has a Service of its own name, which lists it only while it is Ready. A second Service
could not name the pods sooner: that needs a `hostname` for each, and they share a template.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, NotGated, Reason, raised_limit, wrong_value
from sidecar.manifests.kinds.roster import checked_size, name_of, span
from sidecar.manifests.read.group import Group, ReplicaRole, Restarts, Workload
from sidecar.manifests.read.pod import PodTemplate


class _Kind(NamedTuple):
    replica_specs: str
    container: str
    restart_policy: str
    types: tuple[str, ...]  # in rank order
    bystanders: tuple[str, ...] = ()


_LABEL = "training.kubeflow.org"
KINDS = {
    "PyTorchJob": _Kind("pytorchReplicaSpecs", "pytorch", "OnFailure", ("Master", "Worker")),
    "TFJob": _Kind(
        "tfReplicaSpecs", "tensorflow", "Never", ("Chief", "Master", "Worker", "PS"), ("Evaluator",)
    ),
    "JAXJob": _Kind("jaxReplicaSpecs", "jax", "Never", ("Worker",)),
    "XGBoostJob": _Kind("xgbReplicaSpecs", "xgboost", "Never", ("Master", "Worker")),
    "PaddleJob": _Kind("paddleReplicaSpecs", "paddle", "OnFailure", ("Master", "Worker")),
}


def read(workload: Workload, choices: Choices) -> list[Group]:
    kind, spec = KINDS[workload.api[1]], workload.spec
    replica_specs = spec[kind.replica_specs].required()
    name, example = name_of(workload, "REPLICA_JOB")
    # The operator takes a replica type in any case.
    replicas = {key.lower(): replica_specs[key] for key in replica_specs.mapping()}
    for key, replica in replicas.items():
        if key not in map(str.lower, kind.types + kind.bystanders):
            raise replica.error(f"is not a replica type; use {' or '.join(kind.types)}")
    roles: list[ReplicaRole] = []
    entries = []
    for key in map(str.lower, kind.types):
        if key in replicas and (count := replicas[key]["replicas"].number(1)):
            # Behind a master, a worker's rank is its index plus one, which no label holds.
            rank = "" if roles else "$(REPLICA_INDEX)"
            pod = PodTemplate(replicas[key]["template"], kind.container)
            policy = restart_policy(replicas[key], kind.restart_policy)
            labels = {f"{_LABEL}/job-name": name, f"{_LABEL}/replica-type": key}
            roles.append(ReplicaRole(pod, count, policy, rank, controller_labels=labels))
            entries.append(f"{name}-{key}-{span(0, count)}")
    size = sum(role.count for role in roles)
    if size < 2 and not any(role.pod.server for role in roles):
        raise NotGated(replica_specs, Reason.NOT_A_GROUP, "one pod has no peers")
    policies = (replicas[key] for key in map(str.lower, kind.types) if key in replicas)
    ends = any(each["restartPolicy"].text(kind.restart_policy) == "Never" for each in policies)
    group = Group(
        workload,
        roles,
        size=checked_size(size, replica_specs),
        peers=",".join(entries),
        examples={"REPLICA_JOB": example},
        named_only_when_ready=True,
        declared_by=f"its kind is {workload.api[1]}",
        may_stay_short=bool(_changing_size(spec, size)),
        restart_findings=partial(_restart_findings, spec, roles),
        cannot_restart=_changing_size(spec, size) or _lasting_rendezvous(spec),
        is_left_waiting=ends and spec["runPolicy"]["cleanPodPolicy"].text("None") == "None",
    )
    return [group]


def restart_policy(replica: Field, default: str) -> str:
    policy = replica["restartPolicy"].text(default)
    return "Never" if policy == "ExitCode" else policy


def may_run_short(spec: Field, size: int) -> bool:
    """Whether a gang scheduler is told that fewer pods will do."""
    return spec["runPolicy"]["schedulingPolicy"]["minAvailable"].number(size) < size


def _changing_size(spec: Field, size: int) -> Finding | None:
    elastic, gang = spec["elasticPolicy"], spec["runPolicy"]["schedulingPolicy"]["minAvailable"]
    least, most = elastic["minReplicas"], elastic["maxReplicas"]
    problem = "this lets the job run with fewer pods, and a restart needs every rank"
    if least and most and least.number(0) != most.number(0):
        return Finding(elastic, problem, "make minReplicas and maxReplicas equal")
    if spec["enableDynamicWorker"].flag():
        return Finding(spec["enableDynamicWorker"], problem, "remove it")
    return Finding(gang, problem, f"set it to {size}") if may_run_short(spec, size) else None


def _lasting_rendezvous(spec: Field) -> Finding | None:
    backend = spec["elasticPolicy"]["rdzvBackend"]
    problem = "a torchrun that fails closes its rendezvous, which in etcd outlives the attempt"
    return Finding(backend, problem, "use c10d") if backend.text().startswith("etcd") else None


def _restart_findings(
    spec: Field, roles: list[ReplicaRole], restarts: Restarts
) -> Iterator[Finding]:
    """The operator counts only container restarts against `backoffLimit`, and never new pods."""
    elastic, run_policy = spec["elasticPolicy"], spec["runPolicy"]
    if elastic["maxRestarts"].number(0):
        problem = "torchrun uses up these restarts before Muster sees a failure"
        yield Finding(elastic["maxRestarts"], problem, "set it to 0", fatal=False)
    limit, size = run_policy["backoffLimit"], restarts.group_size
    in_place = any(role.restart_policy != "Never" for role in roles)
    if in_place and limit.number(0):
        yield from raised_limit(limit, 0, (limit.number(0) if restarts.is_new else 1) * size)
    elif in_place and not limit and restarts.fatal_exit_codes:
        problem = "without it, a job that has failed for good would restart for ever"
        yield wrong_value(limit, problem, 6 * size)
        if not run_policy["cleanPodPolicy"]:
            problem = "without it, the pods of a failed job keep restarting"
            yield wrong_value(run_policy["cleanPodPolicy"], problem, "Running")
