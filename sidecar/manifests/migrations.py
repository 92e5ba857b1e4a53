"""What earlier releases left in a manifest that taking Muster out does not undo.

Everything else is upgraded by the one rule in `patch/install.py`. No other file knows of releases.
"""

from collections.abc import Iterator

from sidecar.manifests.field import Field
from sidecar.manifests.read.call import SIDECAR
from sidecar.manifests.read.pod import PodTemplate, pods_in
from sidecar.manifests.read.workload import Workload

_EVICTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
_LOST = ([128, 137, 143, 255], [128, 143, 255])


def upgrade(workload: Workload) -> Iterator[str]:
    """Edits the workload, and says what that changes for the job."""
    pods = [pod for pod in pods_in(workload.spec) if pod.is_injected]
    for pod in pods:
        pod.spec["initContainers"].remove_named("muster-copy")  # 0.1 copied the client with it
    for pod in filter(_is_from_0_1, pods):
        _forget_deadline(pod, workload.is_queued)
        if pod.server and "restarts" in pod.server.options({}):
            for place in _loosen_policies(workload, pod):
                yield f"{place.place}: took out the retry policy that version 0.1 set"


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


def _loosen_policies(workload: Workload, pod: PodTemplate) -> Iterator[Field]:
    """Under --restarts, it made giving up end every kind of job."""
    owner, spec = pod.template.parent, workload.spec
    if _remove_final_rules(owner):
        yield owner["podFailurePolicy"]
    if owner["restartPolicy"].value == "ExitCode":  # Kubeflow's replicas
        owner["restartPolicy"].set("OnFailure")
        if not spec["runPolicy"]["backoffLimit"]:  # or the job would never end
            size = sum(each.get("replicas", 1) for each in owner.parent.mapping().values())
            spec["runPolicy"]["backoffLimit"].set(6 * size)
            spec["runPolicy"]["cleanPodPolicy"].set(
                spec["runPolicy"]["cleanPodPolicy"].text("Running")
            )
        yield owner["restartPolicy"]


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
