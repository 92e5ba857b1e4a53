"""Prometheus metrics, read from the state at each scrape.

Every series carries `group` and `rank`, so that queries can tell jobs apart and find the leader
whatever the scrape config adds: one workload may hold several groups, and pod labels cannot say so.
Labels that describe another pod start with `peer`, and so cannot clash with a target's own.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from sidecar import __version__
from sidecar.messages.states import AbsenceReason, Cause
from sidecar.messages.status import MOST_CHECKS
from sidecar.messages.wire import Failure
from sidecar.report import record
from sidecar.report.overview import age
from sidecar.runtime.machine import BOUNDS, Timings
from sidecar.runtime.sidecar import Sidecar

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
        self._status = self._seen.group
        self._own = {"group": sidecar.group, "rank": str(sidecar.settings.rank)}

    def collect(self) -> Iterator[Metric]:
        yield from self._of_the_group()
        yield from self._of_attempts()
        yield from self._of_stalls()
        yield from self._of_this_pod()
        yield from self._timings("dns_query", "DNS queries", self._sidecar.machine.lookups)
        yield from self._timings("connect", "attempts to reach a peer", self._sidecar.connects)

    def _of_the_group(self) -> Iterator[Metric]:
        participant, status, gauge = self._sidecar.participant, self._status, self._gauge
        yield gauge("whole", "1 while every rank is ready.", self._seen.whole)
        yield gauge("pods_expected", "The size of the group.", participant.size)
        yield gauge("pods_present", "Ranks that are ready.", status.present)
        absent = [({"reason": each.value}, status.absent.get(each, 0)) for each in AbsenceReason]
        yield gauge("pods_absent", "Ranks that are not ready, by reason.", absent)
        yield gauge("pods_lost", "Released ranks that vanished without notice.", status.lost)
        yield gauge("pods_finished", "Ranks whose command exited with 0.", status.finished)
        yield gauge("pods_gone", "Ranks shut down unfinished, and not replaced.", status.gone)
        yield gauge("pods_not_listening", "Ranks that lack an --expect-port.", status.not_listening)
        yield gauge("view_age_seconds", "Since the leader last spoke.", round(self._seen.age, 3))
        checks = Counter(warning.check for warning in status.warnings)
        checks.update(dict(status.more_by_check))
        warned = [({"check": check}, count) for check, count in checks.most_common(MOST_CHECKS)]
        yield gauge("warnings", "What preflight has found, by check.", warned)
        yield gauge("problem_seconds", "How long each cause has lasted.", self._problems())
        at_fault = self._at_fault()
        yield gauge("peer_absent_seconds", "How long a rank has not been ready; capped.", at_fault)
        yield gauge(
            "last_arrival_lag_seconds",
            "How long the last rank arrived after the one before it.",
            self._last_arrival(),
        )

    def _of_attempts(self) -> Iterator[Metric]:
        pod = self._sidecar.participant
        history, leads = pod.history, pod.rank in (0, pod.history.lowest_running)
        yield self._gauge("attempt", "How often the group has restarted.", history.attempt)
        yield self._counter("failures", "Attempts that ended in a failure.", history.failure_count)
        # Without --restarts the attempt stays 0, so failures are told apart by their number.
        first = history.failure_count - len(history.failures)
        culprits = [
            ({"run": f"{history.run_began:.0f}", "attempt": str(number)} | _labels_of(failure), 1)
            for number, failure in enumerate(history.failures if leads else (), first)
        ]
        yield self._gauge("failure_info", "Who failed first, the last ten times.", culprits)
        most = self._sidecar.most_lost  # A corrected failure may take a moment back.
        for cause, seconds in record.lost_seconds(self._seen).items():
            most[cause] = max(seconds, most.get(cause, 0.0))
        lost = [({"cause": cause}, seconds) for cause, seconds in most.items()]
        yield self._counter("lost_seconds", "Time that the group held its pods idle.", lost)
        took = history.recovery if leads else None
        recovery: Series = [] if took is None else [({}, round(took, 3))]
        yield self._gauge(
            "recovery_seconds", "From the last failure to the next release.", recovery
        )

    def _of_stalls(self) -> Iterator[Metric]:
        stall, clock = self._status.stall, self._seen.clock
        lasted = [({"cause": stall.cause.value}, age(stall.since, clock))] if stall else []
        yield self._gauge("job_stalled_seconds", "Since the last progress, in a stall.", lasted)
        suspects = [(labels, 1) for labels in self._named(stall.ranks if stall else ())]
        yield self._gauge("job_stall_suspect", "The ranks that a stall is blamed on.", suspects)
        yield self._counter("job_stalls", "Stalls that the leader has seen.", self._status.stalls)
        waiting = self._status.waiting
        waits = [({"kind": waiting.kind.value}, age(waiting.since, clock))] if waiting else []
        yield self._gauge("job_waiting_seconds", "How long ranks have waited for others.", waits)
        named = self._named(waiting.ranks if waiting else ())
        awaited = [(labels | kind, seconds) for kind, seconds in waits for labels in named]
        yield self._gauge("job_awaited_seconds", "How long a rank has been waited for.", awaited)

    def _named(self, ranks: Iterable[int]) -> list[Labels]:
        """Only the leader lists them."""
        pod = self._sidecar.participant
        named = [] if pod.rank else sorted({rank for rank in ranks if rank < pod.size})
        table = self._sidecar.view.rank_table().ranks if named else ()
        return [self._peer(rank, table[rank].node) for rank in named[:NAMED_BY_MEMBER]]

    def _of_this_pod(self) -> Iterator[Metric]:
        pod, gauge, counter = self._sidecar.participant, self._gauge, self._counter
        yield gauge("build_info", "The version of Muster.", [({"version": __version__}, 1)])
        held = os.environ.get("MUSTER_ACCELERATORS", "")
        count = float(held) if held.isdecimal() else 0
        yield gauge("accelerators", "How many this pod holds.", count)
        yield gauge("released", "1 once this pod is released.", pod.released)
        waited = round(pod.state.waited(self._now), 3)
        yield gauge(
            "waited_seconds", "From the sidecar's start until now, or until its release.", waited
        )
        yield gauge(
            "leaderless",
            "1 while this pod lacks the leader, and knows only its neighbours.",
            self._seen.leaderless,
        )
        met = [({"requirement": each}, each not in pod.unmet) for each in pod.options.requirements]
        yield gauge("requirement_met", "1 while a requirement of this pod is met.", met)
        yield counter(
            "peer_losses", "Times that a watched peer vanished after release.", pod.peers.losses
        )
        lags = self._sidecar.machine.lag_count
        yield counter("stalls", "Times that the sidecar ran over a second late.", lags)

    def _problems(self) -> Series:
        now = self._seen.clock
        newest_first = sorted(self._status.findings, key=lambda finding: -finding.since)
        oldest = {finding.cause: finding.since for finding in newest_first}
        if stall := self._status.stall:
            oldest[Cause.STALL] = stall.since
        return [({"cause": cause.value}, age(since, now)) for cause, since in oldest.items()]

    def _at_fault(self) -> Series:
        """A series for each of a few absent ranks.

        A member reports them only while the leader is missing. The reasons take turns, so that one
        pod that refuses connections is not hidden by a thousand that are not scheduled.
        """
        participant, view = self._sidecar.participant, self._sidecar.view
        if self._seen.pod.is_member and not self._seen.leaderless:
            return []
        ranks = view.rank_table().ranks
        turns: Counter[AbsenceReason] = Counter()
        queue = []
        for rank, entry in enumerate(ranks):
            if entry.cause and entry.cause not in (Cause.UNKNOWN, Cause.FINISHED):
                reason = entry.cause.reason
                turns[reason] += 1
                queue.append((turns[reason], rank, reason.value, entry))
        most = NAMED_BY_MEMBER if participant.rank else NAMED_BY_LEADER
        return [
            (self._peer(rank, entry.node) | {"reason": reason}, age(entry.since, self._now))
            for _, rank, reason, entry in sorted(queue)[:most]
        ]

    def _last_arrival(self) -> Series:
        last = self._status.last_arrival
        if last is None or last.rank >= self._sidecar.participant.size:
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

    def _gauge(self, name: str, text: str, value: float | Series, kind: str = "gauge") -> Metric:
        family = Metric(f"muster_{name}", text, kind)
        sample = family.name + "_total" * (kind == "counter")
        for labels, number in value if isinstance(value, Iterable) else [({}, value)]:
            family.add_sample(sample, self._own | labels, number)
        return family

    def _counter(self, name: str, text: str, value: float | Series) -> Metric:
        return self._gauge(name, text, value, "counter")


def _labels_of(failure: Failure) -> Labels:
    """A rank that is not named as the cause is left out, so that no query can blame it."""
    peer, node = (str(failure.rank), failure.node) if failure.named else ("", "")
    doubtful = "true" if failure.ties or failure.silent else "false"
    return {"peer": peer, "peer_node": node, "cause": failure.cause.value, "doubtful": doubtful}
