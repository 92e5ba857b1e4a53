"""Whether the workload agrees with `--restarts`. Each kind's own policy is in its own file.

Muster restarts in place, below that policy. It may loosen the policy, so that a group which gives
up costs no more retries than one crash did. It makes it stricter only for fatal exit codes, and
where the peers of a lost pod would wait for nothing.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from sidecar.config.options import OPTIONS
from sidecar.errors import ConfigError
from sidecar.manifests.choices import Choices, earlier
from sidecar.manifests.evidence import starts_ranks_over_ssh
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, wrong_value
from sidecar.manifests.read.group import DELETED, PEER_FAILED, Group, Restarts
from sidecar.manifests.read.pod import matches_exit_code

_TERMINAL_CODES = "workload.codeflare.dev.appwrapper/terminalExitCodes"
_TORCHRUN = re.compile(
    r"\b(torchrun|torch\.distributed\.(run|launch)|accelerate launch|tune run)\b"
)
_OWN_RESTARTS = re.compile(r"(--max[-_]restarts[= ]|PET_MAX_RESTARTS=)[\"']?0*[1-9$]")
_SSHD = re.compile(r"\bsshd\b|\bssh (re)?start\b")
_FOLLOWS = {"action": "Restart", "exitCodes": {"operator": "In", "values": [PEER_FAILED]}}


def obstacle(group: Group) -> Finding | None:
    """Why the group cannot be restarted in place."""
    for pod in group.pods:
        if others := pod.trainers[1:]:
            problem = "Muster restarts one command in a pod, and this is a second trainer"
            return Finding(others[0], problem, "give it a pod of its own")
    text = "\n".join(group.neighbours.instructions(pod) for pod in group.pods)
    if starts_ranks_over_ssh(text) and _SSHD.search(text):
        problem = "its ranks are started over ssh, so only retrying the launcher restarts them"
        return Finding(group.workload.manifest, problem)
    return group.cannot_restart


def check(group: Group, choices: Choices) -> Iterator[Finding]:
    if "restarts" not in choices:
        return
    had, fatal = earlier(group.pods), _fatal_codes(choices)
    # To end on an exit code, such a pod must be set to Never. Its other container would then keep
    # it from ever failing or being restarted.
    for role in group.roles if fatal and not group.named_only_when_ready else ():
        containers = role.pod.spec["containers"]
        if role.restart_policy == "OnFailure" and len(containers.value) > 1:
            problem = "with several containers, a fatal exit code cannot end the job"
            yield Finding(containers, problem, "make the others native sidecars", fatal=False)
            fatal = frozenset()
    is_new = "restarts" not in had
    yield from group.restart_findings(Restarts(fatal, group.size, _fatal_codes(had), is_new))
    is_blind = bool(fatal) and choices.get("diagnose") == "false"
    for pod in group.pods:
        script = group.neighbours.instructions(pod)
        yield from _check_own_policy(pod.trainer, bool(fatal))
        yield from _check_command(pod.trainer, script, is_blind)
    wrapper = group.workload.wrapper
    if fatal and wrapper and not (codes := wrapper["metadata"]["annotations"][_TERMINAL_CODES]):
        problem = "the AppWrapper would run the workload again after a fatal exit code"
        yield Finding(codes, problem, "list those codes here too", fatal=False)


def _fatal_codes(choices: Choices) -> frozenset[int]:
    with suppress(ConfigError):  # the check of the settings reports it
        codes = OPTIONS["fatal-exit-codes"].read(choices.get("fatal-exit-codes"))
        return frozenset(codes) - {DELETED}
    return frozenset()


def _check_own_policy(trainer: Field, has_fatal_codes: bool) -> Iterator[Finding]:
    """A container's own restart policy and rules come before its pod's."""
    rules = trainer["restartPolicyRules"]
    follows = any(matches_exit_code(rule["exitCodes"], PEER_FAILED) for rule in rules)
    if has_fatal_codes and trainer["restartPolicy"].text("Never") != "Never":
        problem = "the kubelet restarts this container, so a fatal exit code cannot fail its pod"
        yield Finding(trainer["restartPolicy"], problem, "remove it", fatal=False)
    elif rules.value and not follows:
        problem = "when the group gives up and these restart one rank, the others would fail"
        done = "now also restarts a rank that exits 125 because another failed"
        yield wrong_value(rules, problem, [*rules.value, _FOLLOWS], done)


def _check_command(trainer: Field, script: str, needs_exit_code: bool) -> Iterator[Finding]:
    where = trainer["args"] or trainer["command"]
    if _TORCHRUN.search(script) and _OWN_RESTARTS.search(script):
        problem = "torchrun uses up its own restarts before Muster sees a failure"
        yield Finding(where, problem, "set --max-restarts to 0", fatal=False)
    if _TORCHRUN.search(script) and needs_exit_code:
        problem = "torchrun exits 1 whatever its worker's code, so --fatal-exit-codes misses it"
        yield Finding(where, problem, "drop --no-diagnose", fatal=False)
