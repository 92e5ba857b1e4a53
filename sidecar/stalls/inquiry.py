"""When the leader asks for a look, and when it has heard enough.

A stall stands for as long as every running rank says that it is quiet. A rank that says nothing is
unknown, and prevents the finding. The one exception is a trainer's connection that has been dead
for --stall-after: a rank on the far side of that could not answer, so it is not waited for.

Evidence of a failure that may be an echo is held for a few seconds, while the true culprit ends or
shows itself in a look. Hearing one rank costs the same at any size.

If the leader has finished, the lowest rank that has not takes its place. It can find a stall only
in a group so small that it watches every rank.
"""

from dataclasses import replace

from sidecar.messages.role import Role
from sidecar.messages.stalls import (
    Activity,
    Look,
    LookRequest,
    Origin,
    Stall,
    StallCause,
    Watch,
    Worker,
)
from sidecar.messages.wire import Evidence, History
from sidecar.stalls import naming
from sidecar.text import plain, ranks_in

_FOR_ANSWERS, _FOR_THE_CULPRIT = 2.0, 4.0
_FIRST_REVIEW, _LAST_REVIEW = 30.0, 3600.0
# A rank that times out prints an error, which ends the stall just before its failure is heard.
# NCCL may then take a minute to abort.
_KEPT_FOR = {Origin.TIMEOUT: 120.0, Origin.DOUBTFUL: 120.0, Origin.LOST: 5.0, Origin.BARE: 5.0}

Timed = tuple[Evidence, float]  # The time is on this pod's clock.


class Inquiry:
    def __init__(self, role: Role) -> None:
        self._role, self._rank, self._size = role, role.identity.rank, role.identity.size
        self._history = History()  # As it was last given.
        self._nodes: dict[int, str] = {}
        self.question: LookRequest | None = None
        self.stall: Stall | None = None
        self.stall_count = 0
        self.due: float | None = None
        self._quiet: dict[int, float] = {}  # Since when, on this pod's clock.
        self._cut: set[int] = set()
        self._unwatched: set[int] = set()  # These answer, but cannot see any progress.
        self._looks: dict[int, Look] = {}
        self._held: dict[int, Timed] = {}
        self._number, self._asked_at = 0, 0.0
        self._is_answered, self._review_after = False, _FIRST_REVIEW
        self._last: tuple[Stall, float] | None = None  # The latest stall, and when it last stood.

    def hear(
        self, rank: int, node: str, watch: Watch | None, started: float, answers: bool
    ) -> None:
        """`started` is that pod's time 0 on our clock."""
        self._nodes[rank] = node
        self._quiet.pop(rank, None)
        self._looks.pop(rank, None)
        self._cut.discard(rank)
        self._unwatched.discard(rank)
        if not answers:
            return
        if not watch or not watch.is_watched:
            self._unwatched.add(rank)
        if watch and watch.quiet_since is not None:
            self._quiet[rank] = started + watch.quiet_since
            if watch.cut:
                self._cut.add(rank)
        if watch and watch.look and self.question and watch.look.question == self.question.number:
            self._looks[rank] = watch.look

    def holds(self, history: History, evidence: Evidence, at: float, now: float) -> bool:
        """Whether to wait before naming anyone for this."""
        self._follow(history)
        if evidence.round != history.round or history.has_failed:
            return False
        if evidence.origin is Origin.OWN:
            return False
        if evidence.origin is Origin.BARE and not self._stall_before(evidence.origin, at):
            return False
        if not self._held:
            self._ask(now, after_failure=True)
        self._held.setdefault(evidence.rank, (evidence, at))
        return True

    def rest(self) -> None:
        """Another pod judges."""
        self._held, self.stall, self.question, self.due = {}, None, None, None

    def step(self, history: History, is_leaving: bool, now: float) -> list[Timed]:
        """The evidence that is now to be recorded."""
        self.due = None
        self._follow(history)
        if self.stall:
            self._last = self.stall, now
        if history.has_failed:
            held = list(self._held.values())  # One of these may have a fatal exit code.
            self.rest()
            return held
        if self._held:
            return self._explain_failure(is_leaving, now)
        if history.lowest_running != self._rank or not self._seems_stalled():
            self.stall = self.question = None
            return []
        return self._find_stall(now)

    @property
    def _running(self) -> int:
        return self._size - int(self._history.goodbyes.finished, 16).bit_count()

    def _follow(self, history: History) -> None:
        if self._history.round != history.round:
            self._held, self._last = {}, None
            self.stall = self.question = None
        self._history = history

    def _seems_stalled(self) -> bool:
        if self._rank not in self._quiet:
            return False
        return len(self._quiet) >= self._running or bool(self._cut and not self._unwatched)

    def _ask(self, now: float, after_failure: bool) -> None:
        # The number comes from the clock, so that no answer from before a restart can match it.
        self._number = max(self._number, int(now * 10)) + 1
        self.question = LookRequest(1 + self._number % (1 << 20), after_failure)
        self._looks, self._asked_at, self._is_answered = {}, now, False

    def _find_stall(self, now: float) -> list[Timed]:
        role = self._role
        if not self.question:
            self._review_after = max(_FIRST_REVIEW, role.stall_after or 0)
            self._ask(now, after_failure=False)
        elif self._is_answered and now >= self._asked_at + self._review_after:
            self._review_after = min(2 * self._review_after, _LAST_REVIEW)
            self._ask(now, after_failure=False)  # The ranks may have moved without any progress.
        if self._is_answered:
            self.due = self._asked_at + self._review_after
            if any(rank not in self._quiet for rank in self._looks if self._cut):
                self.stall = self.question = None
            return []
        if not self._has_enough_answers(now):
            return []
        since = max(self._quiet.values())
        missing = "no change to the progress file" if role.has_progress_file else "no output"
        is_new = not self._last or abs(self._last[0].since - since) > 1
        self.stall = replace(self._find(self._looks, True), since=since, missing=missing)
        self.stall_count += is_new
        self._is_answered, self._last = True, (self.stall, now)
        self.due = self._asked_at + self._review_after
        return [(self._inferred(self.stall, "stalled"), now)] if role.restarts_on_stall else []

    def _has_enough_answers(self, now: float) -> bool:
        if len(self._looks) < self._running:
            self.due = self._asked_at + _FOR_ANSWERS + self._size / 200
            if not self._cut or now < self.due:
                self.due = self.due if self._cut else None
                return False
            self.due = None
        if any(rank not in self._quiet for rank in self._looks):
            return False
        return len(self._looks) >= self._running or any(look.cut for look in self._looks.values())

    def _explain_failure(self, is_leaving: bool, now: float) -> list[Timed]:
        self.due = self._asked_at + _FOR_THE_CULPRIT + self._size / 200
        if now < self.due and len(self._held) < self._running and not is_leaving:
            return []
        held = sorted(self._held.values(), key=lambda timed: timed[1])
        culprit = self._culprit(held)
        self.rest()
        return [culprit, *held]

    def _culprit(self, held: list[Timed]) -> Timed:
        first, at = held[0]
        looks = self._looks | {
            each.rank: Look(0, (Worker(Activity.ECHOED),))
            for each, _ in held
            if each.origin.is_echo
        }
        origins = [each.origin for each, _ in held]
        doubtful = [timed for timed in held if not timed[0].origin.is_echo]
        # Doubtful errors on most ranks are echoes too, like the aborts of NCCL's watchdog.
        is_widespread = len(doubtful) > max(1, self._running // 2)
        for each, _ in doubtful:
            activity = Activity.ECHOED if is_widespread else Activity.UNKNOWN
            looks[each.rank] = Look(0, (Worker(activity),))
        found = self._find(looks, Origin.TIMEOUT in origins or is_widespread)
        if found.cause is StallCause.RAISED:
            return self._inferred(found, ""), at
        kept = next(filter(None, (self._stall_before(each.origin, at) for each, _ in held)), None)
        if kept and kept.cause is not StallCause.UNKNOWN:
            return self._inferred(kept, "stalled"), at
        if found.cause is not StallCause.UNKNOWN:
            return self._inferred(found, ""), at
        if doubtful and not (is_widespread and kept):
            return replace(doubtful[0][0], origin=Origin.OWN), doubtful[0][1]
        return replace(first, origin=Origin.NOBODY), at

    def _stall_before(self, origin: Origin, at: float) -> Stall | None:
        if self.stall or not self._last:
            return self.stall
        return self._last[0] if at - self._last[1] < _KEPT_FOR.get(origin, 0.0) else None

    def _find(self, looks: dict[int, Look], by_stacks: bool) -> Stall:
        finished = ranks_in(self._history.goodbyes.finished)
        return naming.find(looks, finished, self._size, self._nodes, by_stacks)

    def _inferred(self, found: Stall, heading: str) -> Evidence:
        is_one_rank = len(found.ranks) == 1
        how = f"it {found.detail}" if is_one_rank else found.what
        return Evidence(
            self._history.round,
            min(found.ranks, default=0),
            found.node if is_one_rank else "",
            plain(f"{heading}: {how}" if heading else how, 260),
            0.0,
            origin=Origin.INFERRED if is_one_rank else Origin.NOBODY,
        )
