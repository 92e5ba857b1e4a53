"""The waiter's flags. The chart's `muster.waiterFlags` follows the same rule for the deadline:

1. At the deadline the trainer starts anyway, if failing would spend retries or nobody asked.
2. The pod fails where that ends the job, or where restarts or a condition was asked for.
3. It is 10 minutes, or 40 where a pod would fail while a controller or a queue may still act.
"""

from sidecar.manifests.choices import Choices, earlier, has_condition, seconds
from sidecar.manifests.read.group import Group, ReplicaRole

DEFAULT_TIMEOUT = 600
# A group that may never be whole can wait all of this out, with its GPUs idle.
SHORT_TIMEOUT = 300
# Kubernetes takes up to 6 minutes to evict from a dead node, and a Job up to 10 to replace a pod.
# Kueue gives pods 30 minutes to be ready.
LONG_TIMEOUT = 2400

Deadline = tuple[float, str | None]
_USUAL = ((DEFAULT_TIMEOUT, None), (LONG_TIMEOUT, None))


def waiter_flags(group: Group, choices: Choices, default_action: str) -> list[str]:
    given = {**_earlier(group), **choices}
    timeout, action = seconds(given.get("timeout", "")), given.get("on-timeout")
    prefers_start = group.may_stay_short or default_action == "start"
    if timeout is None:
        timeout, action = _default(group, choices, action, default_action)
    elif not action and prefers_start and not _must_not_start(choices):
        action = "start"
    elif not action and (has_condition(choices) or _looks_usual(group, choices, timeout)):
        action = "fail"
    flags = ["--timeout", f"{timeout:f}".rstrip("0").rstrip(".")]
    return flags + (["--on-timeout", action] if action else [])


def described(flags: list[str]) -> str:
    if flags[1] == "0":
        return "no deadline"
    action = "starts anyway" if flags[2:4] == ["--on-timeout", "start"] else "fails"
    return f"{action} after {flags[1]} s"


def _default(
    group: Group, choices: Choices, action: str | None = None, usual: str = "fail"
) -> Deadline:
    is_queued = group.is_queued or group.workload.is_queued
    ends_the_job = not (is_queued or group.retries or any(map(_restarts_in_place, group.roles)))
    may_fail = ends_the_job and usual == "fail" and group.is_asked and not group.may_stay_short
    if not action and not may_fail and not _must_not_start(choices):
        action = "start"
    # Only where this is spelled out does a waiter that cannot run keep the trainer from starting.
    action = action or ("fail" if has_condition(choices) else None)
    if ("restarts" in choices and not group.is_left_waiting) or (is_queued and action != "start"):
        return LONG_TIMEOUT, action
    return SHORT_TIMEOUT if group.may_stay_short and action == "start" else DEFAULT_TIMEOUT, action


def _looks_usual(group: Group, choices: Choices, timeout: float) -> bool:
    """Whether a second run would take this chosen time for a default, and change it."""
    return (timeout, None) in _USUAL and _default(group, choices) != (timeout, None)


def _must_not_start(choices: Choices) -> bool:
    """Whether the user asked for something that starting anyway would skip."""
    return has_condition(choices) or "restarts" in choices


def _restarts_in_place(role: ReplicaRole) -> bool:
    trainer = role.pod.trainer
    policy = trainer["restartPolicy"].text(role.restart_policy)
    return policy != "Never" or bool(trainer["restartPolicyRules"].value)


def _earlier(group: Group) -> dict[str, str]:
    """What the waiter that is already in the manifest was told, unless that is only a default."""
    waiter = next(filter(None, (pod.waiter for pod in group.pods)), None)
    names = ("timeout", "on-timeout")
    found = {name: value for name in names if waiter for value in waiter.values(f"--{name}")}
    told = (seconds(found.get("timeout", "")), found.get("on-timeout"))
    return {} if told in (*_USUAL, _default(group, earlier(group.pods))) else found
