"""MPIJob: the launcher alone is held, until `<name>-worker-<i>.<name>` answer.

Workers have names only once Ready, and the launcher may be created after that, so a gate on the
workers would deadlock. All that they run is sshd.
"""

from sidecar.manifests.choices import Choices
from sidecar.manifests.finding import NotGated, Reason
from sidecar.manifests.kinds import kubeflow, sshd
from sidecar.manifests.read.call import words_of
from sidecar.manifests.read.group import Group, ReplicaRole, checked_size, name_of, span
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import PodTemplate
from sidecar.manifests.read.workload import Workload


def read(workload: Workload, neighbours: Neighbours, choices: Choices) -> list[Group]:
    version = workload.manifest["apiVersion"]
    if not version.text().startswith("kubeflow.org/v2"):
        problem = "before v2beta1 the operator waits for the workers itself, and uses no ssh"
        raise NotGated(version, Reason.UNSUPPORTED, problem)
    spec, replica_specs = workload.spec, workload.spec["mpiReplicaSpecs"].required()
    name, example = name_of(workload, "REPLICA_JOB")
    workers = replica_specs["Worker"]["replicas"]
    if not workers.number(0):
        raise NotGated(workers, Reason.NOT_A_GROUP, "the launcher has no workers to wait for")
    size = checked_size(workers.number(0), workers)
    launcher = PodTemplate(replica_specs["Launcher"].required()["template"])
    policy = kubeflow.restart_policy(replica_specs["Launcher"], "OnFailure")
    labels = {"training.kubeflow.org/job-name": name, "training.kubeflow.org/job-role": "launcher"}
    is_elastic = "discover_hosts" in " ".join(words_of(launcher.trainer))
    group = Group(
        workload,
        [ReplicaRole(launcher, 1, True, policy, "", f"{name}-launcher", labels)],
        size=size,
        peers=f"{name}-worker-{span(0, size)}.{name}",
        examples={"REPLICA_JOB": example},
        declared_by="its kind is MPIJob",
        retries=spec["runPolicy"]["backoffLimit"].number(6) > 0,  # the launcher is a Job
        may_stay_short=is_elastic or kubeflow.may_run_short(spec, size),
    )
    return [sshd.launcher_group(group, PodTemplate(replica_specs["Worker"]["template"]), choices)]
