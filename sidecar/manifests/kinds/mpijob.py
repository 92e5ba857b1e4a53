"""MPIJob, and other kinds' MPI jobs: the launcher alone is held, until its workers answer.

Workers have names only once Ready, and the launcher may be created after that, so a gate on the
workers would deadlock. All that they run is sshd.
"""

import re
from dataclasses import replace

from sidecar.manifests.choices import Choices
from sidecar.manifests.finding import NotGated, Reason
from sidecar.manifests.kinds import kubeflow
from sidecar.manifests.kinds.roster import checked_size, name_of, span
from sidecar.manifests.read.group import Group, ReplicaRole, Workload
from sidecar.manifests.read.pod import PodTemplate, port_of, words_of

_SSHD_PORT = re.compile(r"sshd\b[^;&|\n]{0,200}?(?:\s-[A-Za-z]*p\s*|Port[= ])([0-9]{1,5})\b")
_CONFIGURED_PORT = re.compile(r"\bPort ([0-9]{1,5})\b[^\n]{0,200}sshd_config")
_CLIENT_PORT = re.compile(r"(?:rsh_args|ssh_args|\bssh\b)[^;&|\n]{0,80}?-p ?([0-9]{1,5})\b")


def read(workload: Workload, choices: Choices) -> list[Group]:
    """Worker i is `<name>-worker-<i>.<name>`."""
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
        [ReplicaRole(launcher, 1, policy, "", f"{name}-launcher", labels)],
        size=size,
        peers=f"{name}-worker-{span(0, size)}.{name}",
        examples={"REPLICA_JOB": example},
        declared_by="its kind is MPIJob",
        retries=spec["runPolicy"]["backoffLimit"].number(6) > 0,  # the launcher is a Job
        may_stay_short=is_elastic or kubeflow.may_run_short(spec, size),
    )
    return [launcher_group(group, PodTemplate(replica_specs["Worker"]["template"]), choices)]


def launcher_group(group: Group, worker: PodTemplate, choices: Choices) -> Group:
    """`group` has the launcher as its only role, and the workers as its roster."""
    # A wrong guess at the port would keep a sound job waiting until its deadline.
    port = choices.get("ssh-port") or _stated_port(group.pods[0], worker)
    sign = f"answer on port {port}" if port else "have names"
    advice = "sshd's port is not in the manifest; to wait for sshd, set muster/ssh-port"
    return replace(
        group,
        options={"peer-check": f"tcp:{port}" if port else "dns"},
        title=f"the launcher, until its workers {sign}",
        is_launcher=True,
        advice=[] if port else [advice],
    )


def _stated_port(launcher: PodTemplate, worker: PodTemplate) -> int:
    container = worker.trainer
    script = " ".join(words_of(container))
    if found := _SSHD_PORT.search(script) or _CONFIGURED_PORT.search(script):
        return int(found[1])
    for port in container["ports"]:
        if "ssh" in port["name"].text():
            return port["containerPort"].number(0)
    for probe in ("readinessProbe", "startupProbe"):
        if number := port_of(container, container[probe]["tcpSocket"]["port"]):
            return number
    env = (f"{each['name'].text()} {each['value'].text()}" for each in launcher.trainer["env"])
    found = _CLIENT_PORT.search("\n".join([" ".join(words_of(launcher.trainer)), *env]))
    return int(found[1]) if found else 0
