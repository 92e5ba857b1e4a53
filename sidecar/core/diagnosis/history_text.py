"""What has happened to the group, in words: its last failure, replacement or arrival."""

from sidecar.core import history as rules
from sidecar.core.diagnosis.wording import name
from sidecar.core.messages import Failure, History
from sidecar.core.participant import Participant
from sidecar.core.progress import Progress
from sidecar.text import duration, who


def failure(failed: Failure) -> str:
    culprit = name([failed.rank], "", failed.node)
    text = f"{culprit} failed first ({failed.how}) after {duration(failed.ran)}"
    if failed.ties:
        text += f", in a near tie with {who(failed.ties)}"
    if failed.silent:
        text += f", though {who(failed.silent)} had gone silent before"
    return text


def attempt(history: History, restarts: int) -> str:
    """The same on every pod. Empty until something has failed."""
    if not history.failures:
        return ""
    if history.given_up:
        outcome = f"gave up: {history.given_up}"
    elif reason := rules.reason_to_give_up(history, restarts):
        outcome = f"giving up: {reason}"
    elif rules.has_failed(history):
        outcome = f"restarting, {history.attempt + 1} of {restarts}"
    else:
        outcome = f"restarted, {history.attempt} of {restarts}"
    return f"{failure(history.failures[-1])}; {outcome}"


def tell(pod: Participant, progress: Progress, wall: float) -> str:
    history, restarts = pod.history, pod.role.restarts
    own = [e for e in pod.state.evidence if e.rank == pod.rank and e.round == history.round]
    if own and not rules.has_failed(history):
        return f"this pod's command failed ({own[0].how})"
    if restarts is not None and history.failures:
        return attempt(history, restarts)
    new, failed = history.replacement, history.failures[-1] if history.failures else None
    if failed and not (new and new.when > failed.when):
        text = f"{failure(failed)}, {duration(wall - failed.when)} ago"
        if rules.has_failed(history):
            return text
        return f"{text}, and started again (--restarts would restart every rank together)"
    if new:
        pods, ago = name([new.rank], "", new.node), duration(wall - new.when)
        if new.after_finishing:
            return f"{pods} finished and started again {ago} ago (give each step its own --run-id)"
        return f"{pods} joined as a replacement {ago} ago, among pods that were running"
    last = progress.last_arrival
    if last and progress.whole and not progress.findings:
        lag = f"{last.lag:.1f}s" if last.lag < 120 else duration(last.lag)
        return f"{name([last.rank], '', last.node)} arrived last, by {lag}"
    return ""
