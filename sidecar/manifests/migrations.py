"""What earlier releases left in a manifest that taking Muster out does not undo.

Everything else is upgraded by the one rule in `patch/install.py`.
"""

from collections.abc import Iterator

from sidecar.manifests.choices import earlier, is_set
from sidecar.manifests.field import Field
from sidecar.manifests.read.group import Workload
from sidecar.manifests.read.pod import SIDECAR, WAIT, PodTemplate, pods_in

_EVICTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
_CLIENT = "/run/muster/muster-wait.py"
_LOST = ([128, 137, 143, 255], [128, 143, 255])


def upgrade(workload: Workload) -> Iterator[str]:
    """Edits the workload, and says what that changes for the job."""
    for pod in pods_in(workload.spec):
        if not pod.is_injected:
            continue
        # Only the sidecar of 0.1 reports a wait this early. Its first build needs nothing more.
        probe = (pod.spec["initContainers"].named(SIDECAR) or pod.spec)["livenessProbe"]
        is_0_1 = bool(probe["exec"]) and probe["initialDelaySeconds"].value == 5
        was_wrapped, options = respell_wrapper(pod), earlier([pod])
        if is_0_1:
            _forget_deadline(pod, workload.is_queued)
        if was_wrapped and is_set(options, "restarts", "diagnose", "stall-after"):
            pod.trainer["command"].value.insert(1, "--after-init")  # the exec gate was no choice
        if was_wrapped and "restarts" in options:
            owner = pod.template.parent  # a Job's spec, or one of Kubeflow's replicas
            if _undo_0_1(owner, workload.spec["runPolicy"]) if is_0_1 else _undo_0_2(owner):
                yield f"{owner.place}: took out the retry policy that an earlier release set"


def respell_wrapper(pod: PodTemplate) -> bool:
    """The client used to run on the image's Python, at times behind a shell that looked for it."""
    found = False
    for container in pod.spec["containers"]:
        words = container["command"].texts()
        if _CLIENT in words[1:2] + words[5:6] and "--" in words:
            container["command"].set([WAIT, *words[words.index(_CLIENT) + 1 :]])
            found = True
    return found


def _forget_deadline(pod: PodTemplate, is_queued: bool) -> None:
    """By default 0.1 waited for ever, or for an hour, wherever a failed pod would be retried."""
    policy = (pod.template.parent["restartPolicy"] or pod.spec["restartPolicy"]).text()
    waiter = pod.waiter
    if waiter and not waiter.values("--on-timeout") and (is_queued or policy != "Never"):
        for words in (waiter.container["command"], waiter.container["args"]):
            if waiter.values("--timeout") in (["0"], ["3600"]) and "--timeout" in words.texts():
                words.value[words.value.index("--timeout") + 1] = "600"
                return


def _undo_0_1(owner: Field, run_policy: Field) -> bool:
    """Kubeflow's kinds got ExitCode, under which a killed pod is recreated without limit."""
    if owner["restartPolicy"].value != "ExitCode":
        return _remove_final_rules(owner)
    owner["restartPolicy"].set("OnFailure")
    if not run_policy["backoffLimit"]:  # or a job that has given up would never end
        size = sum(owner.parent[key]["replicas"].number(1) for key in owner.parent.mapping())
        run_policy["backoffLimit"].set(6 * size)
        run_policy["cleanPodPolicy"].set(run_policy["cleanPodPolicy"].text("Running"))
    return True


def _undo_0_2(job: Field) -> bool:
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
    return was_zero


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
