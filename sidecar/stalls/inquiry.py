"""When the leader asks for a look, and when it has heard enough. Hearing one rank costs the same at
any size.

It asks when some rank has waited for long, or when every running rank is quiet. A wait is a stall
if nothing suggests that it will end, and a quiet group always is. A rank that does not answer
prevents a stall, unless a cut link explains its silence. Progress ends a finding for good.

Evidence of a failure that may be an echo is held for a few seconds, while the true culprit ends or
shows itself in a look.

If the leader has finished, the lowest rank that has not takes its place. It can find a stall only
in a group so small that it watches every rank.
"""

from dataclasses import replace

from sidecar.messages.pod_options import PodOptions
from sidecar.messages.stalls import (
    MOST_STACKS,
    Activity,
    Look,
    LookRequest,
    Origin,
    Stacks,
    Stall,
    StallCause,
    Waiting,
    WaitingKind,
    Watch,
    Worker,
)
from sidecar.messages.states import FailureCause
from sidecar.messages.wire import Evidence, History
from sidecar.stalls import naming
from sidecar.stalls.slowness import Slowness
from sidecar.stalls.wording import Wording, fewest, stack_groups
from sidecar.text import plain, ranks_in, shared_node

_FOR_ANSWERS, _LAST_REVIEW, _FRESH = 4.0, 600.0, 2.0
# A rank that times out may end the wait a moment before it fails.
_KEPT_FOR = {Origin.TIMEOUT: 5.0, Origin.LOST: 5.0, Origin.BARE: 2.0}
_ALONE = "each pod trains alone (was its launcher told of the other pods?)"
_NO_WATCH = Watch()
_NO_ANSWER = Look(0, (Worker(Activity.UNKNOWN, "no watcher answered"),))

Timed = tuple[Evidence, float]  # The time is on this pod's clock.


class Inquiry:
    def __init__(self, options: PodOptions) -> None:
        self._options = options
        self._rank, self._size = options.identity.rank, options.identity.size
        self._patience = options.stall_after or 60.0
        self._history = History()  # As it was last given.
        self.question: LookRequest | None = None
        self.stall: Stall | None = None
        self.waiting: Waiting | None = None
        self.stacks: Stacks | None = None
        self.stall_count = 0
        self.due: float | None = None
        self._nodes: dict[int, str] = {}
        self._quiet: dict[int, float] = {}  # Since when, on this pod's clock.
        self._waiting: dict[int, float] = {}
        self._cut: set[int] = set()
        self._alone: set[int] = set()
        self._unwatched: set[int] = set()  # These answer, but cannot see any progress.
        self._slowness = Slowness(self._patience)
        self._looks: dict[int, Look] = {}
        self._held: dict[int, Timed] = {}
        self._number, self._asked_at, self._wants_stacks = 0, float("-inf"), False
        self._found: Wording | None = None
        # The last finding that named a rank and the last that did not: if a stall, and until when.
        self._last: dict[bool, tuple[Wording, bool, float]] = {}
        self._last_since = float("-inf")
        self._next_ask: float | None = None
        self._review_after, self._to_judge = self._patience, 0  # How many answers that takes.
        self._has_moved = self._has_grown = self._was_quiet = False

    def hear(
        self, rank: int, node: str, watch: Watch | None, started: float, answers: bool
    ) -> None:
        """`started` is that pod's time 0 on our clock."""
        self._nodes[rank], watch = node, watch if watch and answers else _NO_WATCH
        before = self._waiting.get(rank)
        reported = (self._quiet, watch.quiet_since), (self._waiting, watch.waiting_since)
        for times, since in reported:
            times.pop(rank, None)
            if since is not None:
                times[rank] = started + since
        self._has_moved |= before is not None and abs(self._waiting.get(rank, -9) - before) > 1
        self._has_grown |= before is None and rank in self._waiting
        marks = watch.cut, watch.is_alone, answers and not watch.is_watched
        for ranks, is_in in zip((self._cut, self._alone, self._unwatched), marks, strict=True):
            (ranks.add if is_in else ranks.discard)(rank)
        self._slowness.hear(rank, watch.waits)
        if watch.look and self.question and watch.look.question == self.question.number:
            self._looks[rank] = watch.look
        elif not answers:
            self._looks.pop(rank, None)

    def request_stacks(self, now: float) -> float:
        """The answer is the first `stacks` of this time or later. Anyone may ask, at any rate."""
        if not self.question and now > self._asked_at + _FRESH + self._size / 100:
            self._ask(now)
        self._wants_stacks = not self.stacks or self.stacks.at < self._asked_at
        return self._asked_at

    def holds(self, history: History, evidence: Evidence, at: float, now: float) -> bool:
        """Whether to wait before naming anyone for this."""
        self._follow(history)
        if evidence.round != history.round or history.has_failed or evidence.origin is Origin.OWN:
            return False
        if evidence.origin is Origin.BARE and not self._kept(evidence.origin, at, False):
            return False
        if not self._held:
            self._ask(now)
        self._held.setdefault(evidence.rank, (evidence, at))
        return True

    def rest(self) -> None:
        """Another pod judges."""
        self._forget()
        self._held, self.question, self.due = {}, None, None

    def step(self, history: History, is_leaving: bool, now: float) -> list[Timed]:
        """The evidence that is now to be recorded."""
        self._follow(history)
        if self._found:
            self._last[bool(self._found.found.ranks)] = self._found, bool(self.stall), now
        recorded, is_late = [], now >= self._deadline
        if self._wants_stacks and (is_late or len(self._looks) >= self._running):
            self._gather_stacks()
        if history.has_failed:  # One of those that are held may have a fatal exit code.
            recorded, self._held = list(self._held.values()), {}
            self._forget()
        elif self._held:
            recorded = self._explain_failure(is_leaving or is_late)
        elif history.lowest_running == self._rank:
            recorded = self._review(is_late, now)
        else:
            self._forget()
        if not (self._held or self._to_judge or self._wants_stacks):
            self.question = None
        times = [self._deadline if self.question else None, self._next_ask, self._slowness.due]
        self.due = min((time for time in times if time is not None and time > now), default=None)
        return recorded

    @property
    def _deadline(self) -> float:
        return self._asked_at + _FOR_ANSWERS + self._size / 200

    @property
    def _running(self) -> int:
        return self._size - int(self._history.goodbyes.finished, 16).bit_count()

    @property
    def _is_quiet(self) -> bool:
        if self._rank not in self._quiet:
            return False
        return len(self._quiet) >= self._running or bool(self._cut and not self._unwatched)

    def _follow(self, history: History) -> None:
        if self._history.round != history.round:
            self.rest()
            self._last = {}
        self._history = history

    def _forget(self) -> None:
        self.stall = self.waiting = self._found = self._next_ask = None
        self._to_judge, self._review_after, self._was_quiet = 0, self._patience, False

    def _ask(self, now: float, compare: bool = False) -> None:
        # The number comes from the clock, so that no answer from before a restart can match it.
        self._number = max(self._number, int(now * 10)) + 1
        self.question = LookRequest(1 + self._number % (1 << 20), compare)
        self._looks, self._asked_at = {}, now

    def _gather_stacks(self) -> None:
        finished = set(ranks_in(self._history.goodbyes.finished))
        looks = {r: self._looks.get(r, _NO_ANSWER) for r in range(self._size) if r not in finished}
        groups = stack_groups(looks)
        shown, self._wants_stacks = fewest(groups, MOST_STACKS), False
        self.stacks = Stacks(self._asked_at, shown, len(groups) - len(shown))

    def _review(self, is_late: bool, now: float) -> list[Timed]:
        is_quiet = self._is_quiet
        is_lasting = self._found and self._found.found.is_lasting and self._waiting
        if self._has_moved or (self._was_quiet and not is_quiet and not is_lasting):
            self._forget()
        is_news = self._has_grown or (is_quiet and not self._was_quiet)
        self._has_moved, self._has_grown, self._was_quiet = False, False, is_quiet
        if not (self._waiting or is_quiet):
            before = self.waiting
            self._forget()
            self.waiting = self._while_running(before, now)
            return []
        if is_news or self._next_ask is None:
            # Pods notice a wait at different moments, so the last are given time to say so.
            is_everyone = is_quiet or len(self._waiting) >= self._running - 1
            soon = now if is_everyone else now + min(5.0, self._patience / 8)
            soon = max(soon, self._asked_at + self._size / 100)
            self._next_ask = min(soon, self._next_ask or soon)
        if now >= self._next_ask:
            self._ask(now)
            self._next_ask, self._to_judge = self._deadline + self._review_after, 1
            self._review_after = min(2 * self._review_after, max(_LAST_REVIEW, self._patience))
            return []
        is_complete = len(self._looks) >= self._running
        if not self._to_judge or not (is_complete or (is_late and self._to_judge == 1)):
            return []
        self._to_judge = 0 if is_complete else self._running
        return self._judge(is_complete, now)

    def _while_running(self, before: Waiting | None, now: float) -> Waiting | None:
        if self._size == 1 or len(self._alone) < self._size:
            return self._slowness.find(self._running, self._nodes, now)
        is_known = before and before.kind is WaitingKind.ALONE
        return before if is_known else Waiting(WaitingKind.ALONE, now, _ALONE)

    def _judge(self, is_complete: bool, now: float) -> list[Timed]:
        looks, words = self._looks, self._find(self._looks, False)
        found, pending = words.found, [each for look in looks.values() for each in look.pending]
        is_unnamed = found.cause is StallCause.UNKNOWN and not all(each.call for each in pending)
        if is_complete and is_unnamed and self.question and not self.question.compare:
            self._ask(now, compare=True)  # Only now is it worth a call into CUDA.
            self._to_judge = 1
            return []
        self._found = words
        self.waiting = words.waiting(max(self._waiting.values(), default=now), self._waiting)
        is_quiet = self._is_quiet and all(rank in self._quiet for rank in looks)
        is_stuck = self.waiting and found.is_lasting and all(x.is_frozen for x in looks.values())
        if not ((is_quiet or is_stuck) and (is_complete or found.cause is StallCause.CUT_LINK)):
            self.stall = None
            return []
        since = max((self._waiting if self.waiting else self._quiet).values())
        self.stall_count += not self.stall and abs(self._last_since - since) > 1
        missing = "no change to the progress file" if self._options.progress_file else "no output"
        self.stall = words.stall(since, "no progress" if self.waiting else missing)
        self._last_since = since
        is_failure = self._options.restarts_on_stall
        return [(self._inferred(words, "stalled: "), now)] if is_failure else []

    def _explain_failure(self, is_late: bool) -> list[Timed]:
        if not is_late and len(self._held) < self._running:
            return []
        held = sorted(self._held.values(), key=lambda timed: timed[1])
        culprit, self._held = self._culprit(held), {}
        self._forget()
        return [culprit, *held]

    def _culprit(self, held: list[Timed]) -> Timed:
        first, at = held[0]
        doubtful = [timed for timed in held if not timed[0].origin.is_echo]
        # Doubtful errors on most ranks are echoes too, like the aborts of NCCL's watchdog.
        is_widespread = len(doubtful) > max(1, self._running // 2)
        looks = dict(self._looks)
        for each, _ in held:
            activity = Activity.ECHOED if each.origin.is_echo or is_widespread else Activity.UNKNOWN
            looks[each.rank] = Look(0, (Worker(activity),))
        has_timed_out = is_widespread or any(each.origin is Origin.TIMEOUT for each, _ in held)
        words = self._find(looks, has_timed_out)
        if words.found.cause is StallCause.RAISED:
            return self._inferred(words, ""), at
        kept = self._kept(first.origin, at, has_timed_out)
        if kept and (kept.found.ranks or kept.found.is_lasting):
            return self._inferred(kept, "stalled: "), at
        # Ranks that run on after another has failed are neither behind nor blocked for good.
        is_passing = words.found.cause in (StallCause.BEHIND, StallCause.BLOCKED)
        if words.found.ranks and (has_timed_out or not is_passing):
            return self._inferred(words, ""), at
        if not doubtful:
            return replace(first, origin=Origin.NOBODY), at
        first, at = min(doubtful, key=lambda timed: timed[0].cause is not FailureCause.STALL)
        is_unsure = is_widespread or kept or len(looks) < self._running
        is_blind = is_unsure or first.origin is Origin.BLIND
        return replace(first, origin=Origin.BLIND if is_blind else Origin.OWN), at

    def _kept(self, origin: Origin, at: float, has_timed_out: bool) -> Wording | None:
        """The finding that stood when a rank failed. A mere wait explains only a timeout."""
        current = [(self._found, bool(self.stall), at)] if self._found else []
        stood = [
            words
            for words, is_stall, until in [*current, *self._last.values()]
            if (is_stall or has_timed_out) and at - until < _KEPT_FOR.get(origin, 0.5)
        ]
        return max(stood, key=lambda words: bool(words.found.ranks), default=None)

    def _find(self, looks: dict[int, Look], has_timed_out: bool) -> Wording:
        finished = ranks_in(self._history.goodbyes.finished)
        found = naming.find(looks, finished, self._size, has_timed_out)
        return Wording(found, dict(looks), self._nodes)

    def _inferred(self, words: Wording, heading: str) -> Evidence:
        found, is_one = words.found, len(words.found.ranks) == 1
        return Evidence(
            self._history.round,
            min(found.ranks, default=0),
            shared_node(found.ranks, self._nodes) if is_one else "",
            plain(heading + words.as_cause(), 260),
            0.0,
            origin=Origin.INFERRED if is_one else Origin.NOBODY,
            cause=found.odd[0][1].cause if found.odd else FailureCause.STALL,
        )
