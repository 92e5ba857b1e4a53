"""The waiter's flags. A deadline is the default only where reaching it costs the job nothing."""

from sidecar.config.options import INJECT_OPTIONS
from sidecar.manifests.choices import Choices, seconds
from sidecar.manifests.read import downward
from sidecar.manifests.read.group import Group

DEFAULT_TIMEOUT = 600
# A sound job may sit all of this out, with its GPUs idle.
SHORT_TIMEOUT = 300
# Under --restarts, running pods can wait for good, which no queue notices. Kueue's own 30 minutes
# for pods that never start still come first.
QUEUED_TIMEOUT = 3600


def waiter_flags(group: Group, choices: Choices, default_action: str) -> list[str]:
    given = {**_earlier(group), **choices}
    timeout, action = seconds(given.get("timeout", "")), given.get("on-timeout")
    if group.may_stay_short:
        action = action or "start"
    if timeout is None:
        if action:
            timeout = SHORT_TIMEOUT if group.may_stay_short else DEFAULT_TIMEOUT
        elif _failing_frees_the_pod(group):
            timeout = DEFAULT_TIMEOUT
            action = "start" if default_action == "start" else None
        elif _fails(group) and group.setting("restarts", choices) is not None:
            timeout = QUEUED_TIMEOUT
        else:
            timeout = 0
    elif timeout == DEFAULT_TIMEOUT and not _failing_frees_the_pod(group):
        action = action or "fail"  # spelled out, so that a second run sees that it was chosen
    flags = ["--timeout", f"{timeout:f}".rstrip("0").rstrip(".")]
    flags += ["--on-timeout", action] if action else []
    for option in INJECT_OPTIONS:
        value = given.get(option.name)
        if (
            option.injected == "waiter"
            and value
            and option.flag not in ("--timeout", "--on-timeout")
        ):
            for each in value.splitlines() if option.repeats else [value]:
                flags += [option.flag, downward.literal(each)]
    return flags


def described(flags: list[str]) -> str:
    if flags[1] == "0":
        return "no deadline"
    action = "starts anyway" if flags[2:4] == ["--on-timeout", "start"] else "fails"
    return f"{action} after {flags[1]} s"


def _failing_frees_the_pod(group: Group) -> bool:
    """Anywhere else the waiter restarts, which spends retries; and a queue has its own deadline."""
    is_queued = group.is_queued or group.workload.is_queued
    return not is_queued and _fails(group)


def _fails(group: Group) -> bool:
    return all(role.restart_policy == "Never" for role in group.roles)


def _earlier(group: Group) -> dict[str, str]:
    """What the waiter that is already in the manifest was told."""
    waiter = next(filter(None, (pod.waiter for pod in group.pods)), None)
    found = {
        option.name: "\n".join(values if option.repeats else values[-1:]).replace("$$", "$")
        for option in INJECT_OPTIONS
        if waiter and option.injected == "waiter" and (values := waiter.values(option.flag))
    }
    # The first release gave every pod this deadline.
    if found.get("timeout") == str(DEFAULT_TIMEOUT) and "on-timeout" not in found:
        del found["timeout"]
    return found
