"""What earlier releases left in a manifest that taking Muster out does not undo.

Everything else is upgraded by the one rule in `patch/install.py`. No other file knows of releases.
"""

from collections.abc import Iterator
from copy import deepcopy

from sidecar.manifests.field import Field
from sidecar.manifests.read.call import SIDECAR
from sidecar.manifests.read.pod import PodTemplate, pods_in
from sidecar.manifests.read.workload import Workload

_EVICTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
_LOST = ([128, 137, 143, 255], [128, 143, 255])


def upgrade(workload: Workload) -> Iterator[str]:
    """Edits the workload, and says what that changes for the job."""
    for pod in [pod for pod in pods_in(workload.spec) if pod.is_injected]:
        pod.spec["initContainers"].remove_named("muster-copy")  # 0.1 copied the client with it
        if is_0_1 := _is_from_0_1(pod):
            _forget_deadline(pod, workload.is_queued)
        owner = pod.template.parent  # a Job's spec, or one of Kubeflow's replicas
        if pod.server and "restarts" in pod.server.options({}):
            before = deepcopy(owner.value)
            if is_0_1:
                _remove_final_rules(owner)
                _stop_recreating(owner, workload.spec["runPolicy"])
            else:
                _restore_limits(owner)
            if owner.value != before:
                yield f"{owner.place}: took out the retry policy that an earlier release set"


def _is_from_0_1(pod: PodTemplate) -> bool:
    """Only its sidecar reports a wait this early. Its first build had no probe and no restarts."""
    probe = (pod.spec["initContainers"].named(SIDECAR) or pod.spec)["livenessProbe"]
    return (
        "--explain" in probe["exec"]["command"].texts() and probe["initialDelaySeconds"].value == 5
    )


def _forget_deadline(pod: PodTemplate, is_queued: bool) -> None:
    """By default it waited for ever, or for an hour, wherever a failed pod would be retried."""
    policy = (pod.template.parent["restartPolicy"] or pod.spec["restartPolicy"]).text()
    waiter = pod.waiter
    if waiter and not waiter.values("--on-timeout") and (is_queued or policy != "Never"):
        for words in (waiter.container["command"], waiter.container["args"]):
            if waiter.values("--timeout") in (["0"], ["3600"]) and "--timeout" in words.texts():
                words.value[words.value.index("--timeout") + 1] = "600"
                return


def _stop_recreating(replica: Field, run_policy: Field) -> None:
    """0.1 set ExitCode, under which Kubeflow recreates a killed pod without limit."""
    if replica["restartPolicy"].value == "ExitCode":
        replica["restartPolicy"].set("OnFailure")
        if not run_policy["backoffLimit"]:  # or a job that has given up would never end
            size = sum(
                replica.parent[key]["replicas"].number(1) for key in replica.parent.mapping()
            )
            run_policy["backoffLimit"].set(6 * size)
            run_policy["cleanPodPolicy"].set(run_policy["cleanPodPolicy"].text("Running"))


def _restore_limits(job: Field) -> None:
    """0.2 gave a Job a limit for each index, and raised a limit of 0 behind the final rules."""
    total, per_index = job["backoffLimit"], job["backoffLimitPerIndex"]
    pods = max((job["completions"] or job["parallelism"]).number(1), 1)
    was_zero = _remove_final_rules(job)
    is_ours = was_zero or per_index.value == max(total.number(0) // pods, 6)
    if total and job["maxFailedIndexes"].value == 0 and is_ours:
        per_index.remove()
        job["maxFailedIndexes"].remove()
    for limit in filter(None, (total, per_index) if was_zero else ()):
        limit.set(0)


def _remove_final_rules(job: Field) -> bool:
    """The two rules that replaced a lost pod, and failed the Job on any other exit code."""
    rules = job["podFailurePolicy"]["rules"]
    for index, rule in enumerate(rules):
        codes = rules[index + 1]["onExitCodes"]
        if rule.value == _EVICTED and codes["values"].value in _LOST:
            del rules.value[index : index + 2]
            if not rules.value:
                job["podFailurePolicy"].remove()
                job["podReplacementPolicy"].remove()
            return True
    return False
