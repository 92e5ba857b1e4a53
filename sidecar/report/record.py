"""The record of a run, which outlives its pods in the log: how it ended, and what it lost."""

from dataclasses import asdict, dataclass

from sidecar.messages.facts import GOODBYE, Facts
from sidecar.messages.states import Phase
from sidecar.report import history_text
from sidecar.report.overview import FirstFailure, first_failures
from sidecar.report.view import Snapshot
from sidecar.text import duration

_SAME_ENDING = 30.0  # A rank that left this recently has logged the same end of the run.
_ENDINGS = {
    "finished": "the run finished",
    "failed": "the run failed",
    "stopped": "this pod was shut down",
    "ended": "this pod ended, with an exit code that Muster did not see,",
    "not_started": "this pod ended without a release",
}
_LOSSES = {"start": "waiting to start", "restart": "in restarts", "stall": "in stalls"}


@dataclass(slots=True)
class Record:
    group: str
    size: int
    began: int  # With `group`, this tells one run from another.
    outcome: str
    seconds: float
    lost_seconds: dict[str, float]
    failure_count: int
    failures: list[FirstFailure]


def lost_seconds(seen: Snapshot) -> dict[str, float]:
    pod, stall = seen.pod, seen.group.stall
    lost = pod.lost(seen.wall - pod.options.epoch, seen.clock - stall.since if stall else 0.0)
    return {cause: round(seconds, 3) for cause, seconds in asdict(lost).items()}


def losses(lost: dict[str, float]) -> str:
    """Like `40s waiting to start and 3m in stalls`. It is empty if no cause has cost a second."""
    parts = [f"{duration(seconds)} {_LOSSES[c]}" for c, seconds in lost.items() if seconds >= 1]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def is_ours_to_log(pod: Facts, now: float) -> bool:
    """The leader logs it. So does the lowest member, if no rank before it can tell this end."""
    history = pod.history
    for rank, peer in pod.peers.items():
        has_just_left = peer.said_goodbye and now - peer.onsets.of(GOODBYE) < _SAME_ENDING
        missed_the_failure = history.has_failed and history.has_finished(rank)
        will_tell = has_just_left or (peer.answers and not peer.said_goodbye)
        if rank < pod.rank and (pod.options.bare_peers or (will_tell and not missed_the_failure)):
            return False
    return True


def record(seen: Snapshot, group: str) -> Record:
    pod, history = seen.pod, seen.pod.history
    began = history.run_began or pod.options.epoch
    seconds, failures = round(seen.wall - began, 3), first_failures(seen)
    outcome, lost = _outcome(pod), lost_seconds(seen)
    return Record(
        group, pod.size, int(began), outcome, seconds, lost, history.failure_count, failures
    )


def sentence(kept: Record, seen: Snapshot) -> str:
    is_ahead = kept.outcome == "finished" and seen.finished < kept.size
    ending = f"rank {seen.pod.rank} finished" if is_ahead else _ENDINGS[kept.outcome]
    lost = losses(kept.lost_seconds) or "less than a second"
    text = f"{ending} after {duration(kept.seconds)}; the group lost {lost}"
    if kept.failures:
        count = kept.failure_count
        text += f"; {count} failures, the last: " if count > 1 else "; 1 failure: "
        text += kept.failures[-1].what + history_text.repeat(seen.pod.history)
    return text


def _outcome(pod: Facts) -> str:
    history = pod.history
    if history.given_up or (history_text.crash(history) and not pod.supervised):
        return "failed"
    if pod.phase is Phase.FINISHED:
        return "finished"
    if not (history.round or pod.state.started_anyway):
        return "not_started"
    return "stopped" if pod.cut_short else "ended"
