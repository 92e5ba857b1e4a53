"""Kubeflow's (Cluster)TrainingRuntime: a JobSet template that each TrainJob names and sizes."""

from dataclasses import replace
from functools import partial

from sidecar.manifests.choices import Choices, is_set
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, NotGated, Reason
from sidecar.manifests.kinds import job, jobset, mpijob
from sidecar.manifests.kinds.roster import checked_size
from sidecar.manifests.read.group import Group, ReplicaRole, Workload, names_a_queue
from sidecar.manifests.read.pod import SIDECAR, PodTemplate, own_command

_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
# A TrainJob may ask for more nodes than the runtime names, so resources allow for this many.
_ASSUMED_SIZE = 256
# Trainer adds this volume to the launcher's pod, with each TrainJob's own hosts.
_HOSTFILE_MOUNT = {"name": "mpi-hostfile", "mountPath": "/etc/mpi", "readOnly": True}


def read(workload: Workload, choices: Choices) -> list[Group]:
    workload.manifest["metadata"]["name"].required()
    policy, spec = workload.spec["mlPolicy"], workload.spec["template"]["spec"]
    jobset.refuse_own_barrier(spec, choices)
    if policy["flux"]:
        raise NotGated(policy["flux"], Reason.UNSUPPORTED, "Flux waits for its own brokers")
    if not policy["torch"] and not policy["mpi"]:
        problem = "each TrainJob sets its own size, and only torch and MPI runtimes tell a sidecar"
        raise NotGated(policy, Reason.UNKNOWN_SIZE, problem)
    users = workload.neighbours.users_of(workload.label)
    sizes = [
        each["numNodes"].number(1) for each in (policy, *(u["spec"]["trainer"] for u in users))
    ]
    size = checked_size(max(*sizes, _ASSUMED_SIZE), policy["numNodes"])
    if policy["mpi"]:
        group = _mpi(workload, users, size, choices)
    else:
        group = _torch(workload, users, size, max(*sizes, 1), choices)
    group = replace(
        group,
        overridable=True,
        is_queued=any(map(names_a_queue, users)),
        operator_service=jobset.subdomain(spec, ""),
        findings=[*group.findings, *jobset.name_findings(workload, spec, True)],
        gated_findings=list(jobset.not_ready_findings(spec)),
    )
    return [group]


def _torch(
    workload: Workload, users: list[Field], size: int, nodes: int, choices: Choices
) -> Group:
    """`nodes` is the most that the input asks for, and `size` allows for larger TrainJobs."""
    policy, spec = workload.spec["mlPolicy"], workload.spec["template"]["spec"]
    trainer = _trainer_job(spec["replicatedJobs"].required())
    job.require_indexed(trainer["template"]["spec"], default_mode="Indexed")
    pod = _pod(trainer)
    peers = f"$(JOB_NAME)-{{rank}}.{jobset.subdomain(spec, '$(JOBSET_NAME)')}"
    role = ReplicaRole(pod, 1, jobset.restart_policy(pod), "$(JOB_INDEX)", resources=_asked(users))
    cannot_wrap = _replaced_command(pod, users)
    replaced = "a TrainJob that sets trainer.command is not watched or restarted; set only args"
    if choices.get("gate") == "exec" or is_set(choices, "check", "agree"):
        replaced = "a TrainJob that sets trainer.command drops the exec gate; set only args"
    return Group(
        workload,
        [role],
        size=size,
        peers=peers,
        roster={"MUSTER_PEERS": peers},  # sized by PET_NNODES
        run_id=jobset.RUN_ID,
        examples={"JOB_NAME": "trainjob-node-0", "JOBSET_NAME": "trainjob"},
        title="each TrainJob's pods",
        declared_by="it is a torch runtime",
        findings=_env_injection(policy["torch"], trainer["name"].text()),
        advice=[replaced] if own_command(pod.trainer) and not cannot_wrap else [],
        restart_findings=partial(jobset.restart_findings, spec, [trainer], nodes=nodes),
        retries=jobset.retries(spec, [trainer]),
        cannot_wrap=cannot_wrap,
    )


def _replaced_command(pod: PodTemplate, users: list[Field]) -> Finding | None:
    for command in filter(None, (user["spec"]["trainer"]["command"] for user in users)):
        fix = "move it into the runtime, and keep only args here"
        return Finding(command, "it replaces the runtime's command", fix, Reason.CANNOT_WRAP)
    if own_command(pod.trainer)[:2] == ["tune", "run"]:
        problem = "Trainer writes torchtune's command itself"
        return Finding(pod.trainer["command"], problem, "", Reason.CANNOT_WRAP)
    return None


def _mpi(workload: Workload, users: list[Field], size: int, choices: Choices) -> Group:
    spec = workload.spec["template"]["spec"]
    jobs = spec["replicatedJobs"].required()
    launcher, node = jobs.named("launcher"), jobs.named("node")
    if not launcher or not node:
        raise NotGated(jobs, Reason.NOT_A_GROUP, "it has no launcher with nodes to wait for")
    pod = _pod(launcher)
    in_order = spec["startupPolicy"]["startupPolicyOrder"].text() == "InOrder"
    if node["dependsOn"].named("launcher") or (in_order and launcher.path < node.path):
        raise NotGated(node, Reason.ORDERED, "the nodes are created only after the launcher starts")
    resources = _asked(users) if launcher == _trainer_job(jobs) else None
    policy = jobset.restart_policy(pod)
    group = Group(
        workload,
        [ReplicaRole(pod, 1, policy, "", jobset.HOSTNAME, resources=resources)],
        size=size,
        peers="",
        roster={"MUSTER_PEERS_FILE": "/etc/mpi/hostfile"},
        sidecar_mounts=[_HOSTFILE_MOUNT],
        declared_by="it is an MPI runtime",
        retries=jobset.retries(spec, [launcher]),
    )
    return mpijob.launcher_group(group, _pod(node), choices)


def _pod(replicated_job: Field) -> PodTemplate:
    return PodTemplate(replicated_job["template"]["spec"]["template"], "node")


def _asked(users: list[Field]) -> Field | None:
    """The resources that the TrainJobs in the input give their pods, if they agree."""
    asked = [each["spec"]["trainer"]["resourcesPerNode"] for each in users]
    return asked[0] if asked and all(e and e.value == asked[0].value for e in asked) else None


def _trainer_job(replicated_jobs: Field) -> Field:
    for each in replicated_jobs:
        if each["template"]["metadata"]["labels"][_STEP_LABEL].text() == "trainer":
            return each
    if node := replicated_jobs.named("node"):
        return node
    fix = f"label its trainer's template {_STEP_LABEL}: trainer"
    raise NotGated(replicated_jobs, Reason.UNSUPPORTED, "none of these is the trainer", fix)


def _env_injection(torch: Field, job_name: str) -> list[Finding]:
    targets = torch["envInjection"]["targets"]
    target = next((each for each in targets if each["jobName"].text() == job_name), None)
    if target and SIDECAR in target["containerNames"].texts():
        return []

    def add() -> None:
        (target or targets.append({"jobName": job_name}))["containerNames"].append(SIDECAR)

    problem = "the sidecar is not listed, so it cannot learn a TrainJob's size"
    done = "added the sidecar, to learn each TrainJob's size (needs Trainer 2.3)"
    return [Finding(targets, problem, "inject it", repair=add, repaired=done, is_routine=True)]
