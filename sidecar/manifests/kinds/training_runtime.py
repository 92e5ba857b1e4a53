"""Kubeflow's (Cluster)TrainingRuntime: a JobSet template that each TrainJob names and sizes."""

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Repair
from sidecar.manifests.group import OPT_OUT, Group, Role, checked_size
from sidecar.manifests.kinds import job, jobset
from sidecar.manifests.pod import SIDECAR

_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
# A TrainJob may ask for more nodes than the runtime names, so resources allow for this many.
_ASSUMED_SIZE = 256


def read(workload: Field) -> Group:
    workload["metadata"]["name"].required()
    policy, spec = workload["spec"]["mlPolicy"], workload["spec"]["template"]["spec"]
    for launcher in ("mpi", "flux"):
        if policy[launcher]:
            raise policy[launcher].error(f"a runtime with a launcher is not supported; {OPT_OUT}")
    trainer = _trainer_job(spec["replicatedJobs"].required())
    template = trainer["template"]["spec"]["template"]
    size = checked_size(policy["numNodes"].number(1), policy["numNodes"])

    # Only the torch policy can tell a sidecar the TrainJob's size, and only from Trainer 2.3.
    sidecar = template["spec"]["initContainers"].named(SIDECAR)
    is_fixed = not policy["torch"] or bool(sidecar and sidecar["env"].named("MUSTER_SIZE"))
    peers = f"$(JOB_NAME)-{{rank}}.{jobset.subdomain(spec, '$(JOBSET_NAME)')}"
    return Group(
        workload,
        roles=[Role(template, leads=True, rank="$(JOB_INDEX)")],
        size=size if is_fixed else max(size, _ASSUMED_SIZE),
        size_field=policy["numNodes"],
        peers=peers if is_fixed else "",
        run_id=jobset.RUN_ID,
        examples={"JOB_NAME": "trainjob-node-0", "JOBSET_NAME": "trainjob"},
        trainer_name="node",
        overridable=True,
        findings=[
            *jobset.hostname_findings(spec),
            *job.index_findings(trainer["template"]["spec"], default_mode="Indexed"),
        ],
        gated_findings=list(jobset.not_ready_findings(spec)),
        additions=[] if is_fixed else _env_injection(policy["torch"], trainer["name"].text()),
    )


def _trainer_job(replicated_jobs: Field) -> Field:
    for each in replicated_jobs:
        if each["template"]["metadata"]["labels"][_STEP_LABEL].text() == "trainer":
            return each
    if node := replicated_jobs.named("node"):
        return node
    raise replicated_jobs.error(f"has no trainer; label its template {_STEP_LABEL}: trainer")


def _env_injection(torch: Field, job_name: str) -> list[tuple[Field, Repair]]:
    targets = torch["envInjection"]["targets"]
    target = next((each for each in targets if each["jobName"].text() == job_name), None)
    if target and SIDECAR in target["containerNames"].texts():
        return []

    def add() -> None:
        (target or targets.append({"jobName": job_name}))["containerNames"].append(SIDECAR)

    told = "added the sidecar, so that it learns each TrainJob's size (needs Trainer 2.3 or later)"
    return [(targets, Repair(told, add))]
