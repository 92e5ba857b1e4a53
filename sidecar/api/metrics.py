"""Prometheus metrics, read from the state at each scrape.

Every series carries `group` and `rank`, so that queries can tell jobs apart and find the leader
whatever the scrape config adds: one workload may hold several groups, and pod labels cannot say so.
Labels that describe another pod start with `peer`, and so cannot clash with a target's own.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from sidecar import __version__
from sidecar.config.settings import Settings
from sidecar.core.causes import Cause, Reason
from sidecar.core.member import Member
from sidecar.roster import DEFAULT_PORT
from sidecar.runtime.sidecar import Sidecar
from sidecar.text import plain
from sidecar.watch.timings import BOUNDS, Timings

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
NAMED_BY_LEADER, NAMED_BY_MEMBER = 32, 8

Labels = dict[str, str]
Series = Iterable[tuple[Labels, float]]


def render(sidecar: Sidecar) -> bytes:
    return generate_latest(_Collector(sidecar))


class _Collector(Collector):
    def __init__(self, sidecar: Sidecar) -> None:
        self._sidecar, self._now = sidecar, sidecar.now()
        self._seen = sidecar.view.snapshot(self._now)
        self._progress = self._seen.progress
        self._own = {"group": _group(sidecar.settings), "rank": str(sidecar.settings.rank)}

    def collect(self) -> Iterator[Metric]:
        yield from self._of_the_group()
        yield from self._of_attempts()
        yield from self._of_this_pod()
        yield from self._timings("dns_query", "DNS queries", self._sidecar.machine.lookups)
        yield from self._timings("connect", "attempts to reach a peer", self._sidecar.connects)

    def _of_the_group(self) -> Iterator[Metric]:
        barrier, progress, gauge = self._sidecar.barrier, self._progress, self._gauge
        yield gauge("whole", "1 while every rank is ready.", self._seen.whole)
        yield gauge("pods_expected", "The size of the group.", barrier.size)
        yield gauge("pods_present", "Ranks that are ready.", progress.present)
        yield gauge("pods_absent", "Ranks that are not ready, by reason.", self._absent())
        yield gauge("pods_lost", "Ranks gone since release without a goodbye.", progress.lost)
        yield gauge("pods_finished", "Ranks whose command exited with 0.", progress.finished)
        yield gauge("pods_gone", "Ranks shut down unfinished, and not replaced.", progress.gone)
        yield gauge(
            "pods_not_listening", "Ranks that lack an --expect-port.", progress.not_listening
        )
        yield gauge("view_age_seconds", "Since the leader said all this.", round(self._seen.age, 3))
        checks = Counter(warning.check for warning in progress.warnings[:4])
        warned = [({"check": check}, count) for check, count in checks.items()]
        yield gauge("warnings", "What preflight has found, by check.", warned)
        yield gauge("problem_seconds", "How long each cause has lasted.", self._problems())
        yield gauge(
            "peer_absent_seconds", "How long a rank has not been ready; capped.", self._at_fault()
        )
        yield gauge(
            "last_arrival_lag_seconds",
            "How long the last rank arrived after the one before it.",
            self._last_arrival(),
        )

    def _of_attempts(self) -> Iterator[Metric]:
        pod = self._sidecar.barrier
        history, leads = pod.history, pod.rank == 0
        yield self._gauge("attempt", "How often the group has restarted.", history.attempt)
        yield self._counter("failures", "Rounds that ended in a failure.", history.failure_count)
        # Without --restarts the attempt stays 0, so failures are told apart by their number.
        first = history.failure_count - len(history.failures)
        culprits = [
            ({"attempt": str(number), "peer": str(failure.rank), "peer_node": failure.node}, 1)
            for number, failure in enumerate(history.failures if leads else (), first)
        ]
        yield self._gauge("failure_info", "Who failed first, the last ten times.", culprits)
        recovery: Series = (
            [({}, round(history.recovery, 3))] if leads and history.recovery is not None else []
        )
        yield self._gauge(
            "recovery_seconds", "From the last failure to the next release.", recovery
        )

    def _of_this_pod(self) -> Iterator[Metric]:
        sidecar, gauge = self._sidecar, self._gauge
        barrier = sidecar.barrier
        yield gauge("build_info", "The version of Muster.", [({"version": __version__}, 1)])
        yield gauge("released", "1 once this pod is released.", barrier.released)
        yield gauge(
            "waited_seconds",
            "From the sidecar's start until now, or until its release.",
            round(barrier.waited(self._now), 3),
        )
        yield gauge(
            "leaderless",
            "1 while this pod lacks the leader, and knows only its neighbours.",
            self._seen.leaderless,
        )
        met = {label: label not in barrier.unmet for label in barrier.role.requirements}
        yield gauge(
            "requirement_met",
            "1 while a requirement of this pod is met.",
            [({"requirement": label}, is_met) for label, is_met in met.items()],
        )
        yield self._counter(
            "peer_losses", "Times that a watched peer vanished after release.", barrier.losses
        )
        yield self._counter(
            "stalls", "Times that the sidecar ran over a second late.", sidecar.machine.stalls.count
        )

    def _absent(self) -> Series:
        counts = {reason.value: 0 for reason in Reason}
        for reason, count in self._progress.absent.items():
            # A leader of a later release may know more reasons. It cannot add series here.
            counts[reason if reason in counts else Reason.UNKNOWN] += count
        return [({"reason": reason}, count) for reason, count in counts.items()]

    def _problems(self) -> Series:
        now = self._seen.clock
        newest_first = sorted(self._progress.findings, key=lambda finding: -finding.since)
        oldest = {finding.cause: finding.since for finding in newest_first}
        return [({"cause": cause.value}, _span(since, now)) for cause, since in oldest.items()]

    def _at_fault(self) -> Series:
        """A member leaves this to the leader while it can. Reasons take turns, so that one pod
        that refuses is named among a thousand that are not scheduled.
        """
        barrier, view = self._sidecar.barrier, self._sidecar.view
        if isinstance(barrier, Member) and not self._seen.leaderless:
            return []
        standings = view.roll().standings
        turns: Counter[Reason] = Counter()
        queue = []
        for rank, standing in enumerate(standings):
            if standing.cause and standing.cause not in (Cause.UNKNOWN, Cause.FINISHED):
                reason = standing.cause.reason
                turns[reason] += 1
                queue.append((turns[reason], rank, reason.value))
        return [
            (
                self._peer(rank, standings[rank].node) | {"reason": reason},
                _span(standings[rank].since, self._now),
            )
            for _, rank, reason in sorted(queue)[
                : NAMED_BY_MEMBER if barrier.rank else NAMED_BY_LEADER
            ]
        ]

    def _last_arrival(self) -> Series:
        last = self._progress.last_arrival
        if last is None or last.rank >= self._sidecar.barrier.size:
            return []
        return [(self._peer(last.rank, last.node), last.lag)]

    def _peer(self, rank: int, node: str) -> Labels:
        host = self._sidecar.settings.roster[rank].host
        return {"peer": str(rank), "peer_host": host, "peer_node": node}

    def _timings(self, name: str, what: str, timings: Timings) -> Iterator[Metric]:
        family = Metric(f"muster_{name}_duration_seconds", f"How long {what} took.", "histogram")
        for bound, count in zip((*BOUNDS, "+Inf"), accumulate(timings.counts), strict=True):
            family.add_sample(f"{family.name}_bucket", self._own | {"le": str(bound)}, count)
        family.add_sample(f"{family.name}_count", self._own, sum(timings.counts))
        family.add_sample(f"{family.name}_sum", self._own, timings.seconds)
        yield family
        yield self._counter(f"{name}_failures", f"Failed {what}.", timings.failures)

    def _gauge(self, name: str, text: str, value: float | Series) -> Metric:
        family = Metric(f"muster_{name}", text, "gauge")
        for labels, number in value if isinstance(value, Iterable) else [({}, value)]:
            family.add_sample(family.name, self._own | labels, number)
        return family

    def _counter(self, name: str, text: str, value: int) -> Metric:
        family = Metric(f"muster_{name}", text, "counter")
        family.add_sample(f"{family.name}_total", self._own, value)
        return family


def _group(settings: Settings) -> str:
    """The leader's name, which is what every pod of a group agrees on."""
    if settings.solo:
        return plain(settings.pod.hostname, 253)
    leader = settings.roster[0]
    return leader.host if leader.port == DEFAULT_PORT else str(leader)


def _span(start: float, end: float) -> float:
    return round(max(0.0, end - start), 3)
