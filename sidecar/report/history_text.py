"""What has happened to the group, in words: its last failure, replacement or arrival."""

from sidecar.messages.facts import Facts
from sidecar.messages.stalls import Origin
from sidecar.messages.states import Cause, FailureCause
from sidecar.messages.status import GroupStatus
from sidecar.messages.wire import Failure, History, Replacement
from sidecar.report.summary import Sentence
from sidecar.text import duration, name, plain, precise, who

_NTH = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


def failure(failed: Failure) -> str:
    culprit = name([failed.rank], node=failed.node)
    how = plain(failed.how)
    if failed.cause is FailureCause.EXCEPTION and failed.exit_code and "exit " not in how:
        how += f", exit {failed.exit_code}"
    after = f"({how}) after {duration(failed.ran)}"
    if failed.named:
        text = f"{culprit} {'failed first' if failed.origin.is_firm else 'was the cause'} {after}"
    elif failed.origin is Origin.BLIND:
        text = f"{culprit}, which may not be the cause, exited first {after}"
    elif failed.exit_code is None:
        text = f"the group failed {after}"
    else:
        text = f"{culprit} failed while waiting for another rank {after}; the cause was not seen"
    if failed.ties:
        text += f", in a near tie with {who(failed.ties)}"
    if failed.silent:
        text += f", though {who(failed.silent)} had gone silent before"
    return text


def crash(history: History) -> Failure | None:
    """The failure that has ended the current attempt, unless it was an eviction."""
    last = history.failures[-1] if history.has_failed else None
    return last if last and last.cause is not FailureCause.EVICTION else None


def points_at_node(failed: Failure) -> bool:
    """An eviction does not, nor a failure in which another rank may have been first."""
    is_doubtful = failed.ties or failed.silent or failed.cause is FailureCause.EVICTION
    return bool(failed.node) and failed.named and not is_doubtful


def repeat(history: History) -> str:
    """What to add if the last failure is not the first to begin on its node."""
    last, nodes = history.failures[-1], [f.node for f in history.failures if points_at_node(f)]
    count = nodes.count(last.node) if points_at_node(last) else 0
    if count < 2:
        return ""
    is_partial = history.failure_count > len(history.failures)
    which = f"{count} of the last ten failures" if is_partial else f"the {_NTH[count - 2]} failure"
    advice = "if the program is not at fault, cordon that node and delete the pod"
    return f"; {which} on node {plain(last.node, 63)} ({advice})"


def attempt(history: History, restarts: int, giving_up: str) -> str:
    """The same on every pod. Empty until something has failed."""
    if not history.failures:
        return ""
    if history.given_up:
        outcome = f"gave up: {history.given_up}"
    elif giving_up:
        outcome = f"giving up: {giving_up}"
    else:
        is_pending = history.has_failed
        is_free = history.disrupted if is_pending else history.began_for_free
        used = f"{history.restarts_used + (is_pending and not is_free)} of {restarts}"
        outcome = "restarting" if is_pending else "restarted"
        outcome += f" without spending a restart ({used} used)" if is_free else f", {used}"
    return f"{failure(history.failures[-1])}; {outcome}"


def replacement(new: Replacement, ago: str = "") -> Sentence:
    pod = name([new.rank], node=new.node)
    if new.after_finishing:
        advice = " (give each step its own --run-id)"
        return Sentence(f"{pod} finished and started again", ago, advice)
    return Sentence(f"{pod} joined as a replacement", ago, ", among pods that were running")


def latest_event(pod: Facts, status: GroupStatus, wall: float) -> Sentence | None:
    """What the summary says of the group's past."""
    history, restarts = pod.history, pod.options.restarts
    own = [e for e in pod.state.evidence if e.rank == pod.rank and e.round == history.round]
    if own and not history.has_failed:
        return Sentence(f"this pod's command failed ({plain(own[0].how)})")
    # The advice is long, and must not push a present problem out of the line.
    has_room = all(p.cause is Cause.STOPPING or not p.hint for p in status.findings)
    advice = repeat(history) if history.failures and has_room else ""
    if restarts is not None and history.failures:
        return Sentence(attempt(history, restarts, pod.giving_up), "", advice)
    new, failed = history.replacement, history.failures[-1] if history.failures else None
    if failed and not (new and new.when > failed.when):
        again = ", and started again (--restarts would restart every rank together)"
        ago = f", {duration(wall - failed.when)} ago"
        return Sentence(failure(failed), ago, advice if history.has_failed else again)
    if new:
        return replacement(new, f" {duration(wall - new.when)} ago")
    last = status.last_arrival
    if last and status.whole and not (status.findings or status.stall or status.waiting):
        lag = precise(last.lag) if last.lag >= 0.05 else "less than 0.1s"
        return Sentence(f"{name([last.rank], node=last.node)} arrived last, by {lag}")
    return None


def budget(pod: Facts) -> str:
    """Which attempt this is, and how many restarts it has cost. Empty without --restarts."""
    history, restarts = pod.history, pod.options.restarts
    if restarts is None:
        return ""
    number = f"Attempt {history.attempt}{' failed' * history.has_failed}"
    used = history.restarts_used
    return f"{number}; {used} of {restarts} restart{'s' * (restarts != 1)} used"
