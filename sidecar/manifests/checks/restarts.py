"""Whether the workload agrees with `--restarts`. Each kind's own policy is in its own file.

A lost pod must be replaced, giving up must end the job, and nothing else may retry: a second layer
would multiply the budget.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from sidecar.config.command import parse_exit_codes, parse_restarts
from sidecar.errors import ConfigError
from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, wrong_value
from sidecar.manifests.read.group import Group, Restarts
from sidecar.manifests.read.pod import Pod

_RETRY_LIMIT = "workload.codeflare.dev.appwrapper/retryLimit"
_MULTIPLIES = "torchrun would restart its own workers too, which multiplies --restarts"
_TORCHRUN = r"torchrun|torch\.distributed\.(?:run|launch)|accelerate[ \0]launch"
# In words joined by NUL. What follows the script's name is the script's own.
_MAX_RESTARTS = re.compile(
    rf"(?:{_TORCHRUN})(?:(?!\.py\b|{_TORCHRUN}).)*?"
    r"--max[-_]restarts[= \0][\"']?([^\s\0\"';&|\\]+)",
    re.DOTALL,
)


def check(group: Group, choices: Choices) -> Iterator[Finding]:
    budget = group.setting("restarts", choices)
    if budget is None:
        return
    if group.is_launcher or not group.restart_findings:
        problem = "--restarts cannot stop MPI ranks, which run under sshd and have no sidecar"
        yield Finding(group.workload.manifest, problem, "drop it, and let the launcher be retried")
        return
    if "restarts" not in choices:
        yield from _check_same_budget(group)
    count, fatal = 0, frozenset[int]()
    with suppress(ConfigError):  # the check of the settings reports it
        count = parse_restarts(budget or None) or 0
        fatal = parse_exit_codes(group.setting("fatal-exit-codes", choices) or "")
    yield from group.restart_findings(Restarts(count, fatal, group.size))
    for pod in group.pods:
        yield from _check_pod(pod)
    yield from _check_wrapper(group.workload.wrapper)


def _check_same_budget(group: Group) -> Iterator[Finding]:
    servers = list(filter(None, (pod.server for pod in group.pods)))
    given = [server.options({}).get("restarts") for server in servers]
    budgets = [each.value if each else "" for each in given]
    for server, budget in zip(servers, budgets, strict=True):
        if budget != budgets[0]:
            problem = "its --restarts is not the leader's, and a group has one budget"
            yield Finding(server.container, problem, "set muster/restarts, and run `muster inject`")


def _check_pod(pod: Pod) -> Iterator[Finding]:
    trainer, *others = pod.trainers
    for other in others:
        problem = "--restarts supervises one command in a pod, and this is a second trainer"
        yield Finding(other, problem, "give it a pod of its own, or drop --restarts")
    if trainer["livenessProbe"]:
        problem = "it also runs between attempts, and would end a container that is only waiting"
        fix = "let it outlast the wait for a replacement, or remove it"
        yield Finding(trainer["livenessProbe"], problem, fix, fatal=False)
    variable = trainer["env"].named("PET_MAX_RESTARTS")
    if variable and variable["valueFrom"]:
        yield Finding(variable, f"unless it is 0, {_MULTIPLIES}", "remove it", fatal=False)
    elif variable and variable["value"].text("0") != "0":
        yield wrong_value(variable["value"], _MULTIPLIES, "0")
    yield from _check_command(trainer)


def _check_command(trainer: Field) -> Iterator[Finding]:
    words = [*trainer["command"], *trainer["args"]]
    text = "\0".join(word.text() for word in words)
    # The last first, so that a repair moves nothing that is still to be repaired.
    for found in reversed(list(_MAX_RESTARTS.finditer(text))):
        word = words[text.count("\0", 0, found.start(1))]
        start = found.start(1) - text.rfind("\0", 0, found.start(1)) - 1
        if not found[1].isdecimal():
            problem = f"unless --max-restarts is 0, {_MULTIPLIES}"
            yield Finding(word, problem, "remove that flag", fatal=False)
        elif found[1].strip("0"):
            yield _zeroed(word, start, start + len(found[1]))


def _zeroed(word: Field, start: int, end: int) -> Finding:
    def repair() -> None:
        word.parent.value[word.path[-1]] = f"{word.text()[:start]}0{word.text()[end:]}"

    fix = "set --max-restarts to 0"
    return Finding(word, _MULTIPLIES, fix, repair=repair, repaired=fix)


def _check_wrapper(wrapper: Field | None) -> Iterator[Finding]:
    """Not repaired: the limit covers the wrapper's other components too."""
    if wrapper and (limit := wrapper["metadata"]["annotations"][_RETRY_LIMIT]).value != "0":
        problem = "the AppWrapper runs a failed workload again, with a new budget of --restarts"
        yield Finding(limit, problem, 'set it to "0"', fatal=False)
