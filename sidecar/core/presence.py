"""Whether one peer is there: which of its addresses to follow, and what to make of each look.

A peer counts from when it answers as itself at an address that DNS gives, for as long as it goes on
answering there. Meanwhile its name is looked up again. Three bad lookups in a row cast doubt on it;
one or two change nothing. A call that claims its rank proves nothing, but makes us look sooner.

A DNS cache keeps an address for up to 30 s after it was asked for. If the pod is replaced in that
time, the new pods and their trainers are given the old address. So after the release we ask only
whether the name exists, until there is a sign that it has moved: another pod calls as that rank,
the name disappears, or another pod answers at the address.
"""

from dataclasses import replace

from sidecar.messages.observation import Observation, Symptom
from sidecar.messages.states import Cause
from sidecar.messages.wire import Answer, Report

BAD_LOOKUPS_TO_DOUBT = 3
_MOST_ADDRESSES = 4
_CALL_COUNTS_FOR = 15.0  # For this long after another pod's call, the name may move to that pod.
# A new pod can call before the kubelet, which looks once a second, has published its address.
_RECORD_LAG = 1.25
_ASK_ANYWAY_AFTER = 600.0  # The address is asked for in the end, in case a new pod cannot call us.
_NO_SIDECAR_ANSWERS = (Cause.REFUSED, Cause.UNREACHABLE, Cause.NOT_MUSTER, Cause.MTU)


def is_timeout(seen: Observation) -> bool:
    """Such a look proves nothing if this process was running late at the time."""
    is_late = seen.detail is Symptom.SILENT or seen.detail is Symptom.TIMED_OUT
    return is_late or seen.cause in (Cause.DNS_FAILURE, Cause.MTU)


def skew(answer: Answer, asked: float, answered: float) -> int:
    """The smallest clock difference that fits the answer, so that a delay does not count."""
    if not answer.clock:
        return 0
    ahead, behind = answer.clock - answered, asked + answer.held - answer.clock
    return int(ahead) if ahead > 0 else -int(max(behind, 0))


class Presence:
    def __init__(self) -> None:
        self.following = False
        self.bad_lookups = 0
        self._verified: Observation | None = None  # The latest answer that it gave as itself.
        self._heard = 0.0
        self._doubt: Observation | None = None  # What DNS says instead, after enough bad lookups.
        self._caller = ""  # The incarnation that called last.
        self._calling_until = 0.0
        self._twin_until = 0.0
        self._has_moved = False  # The last look suggests that the name has left the address.
        self._may_move_until = self._record_due = 0.0
        self._address_asked = 0.0

    @property
    def address(self) -> str:
        """Where it was last verified."""
        return self._verified.address if self._verified else ""

    @property
    def expects_another(self) -> bool:
        """Whether the last caller was not the pod that we verified."""
        return self._caller not in ("", self._incarnation)

    @property
    def is_leaving(self) -> bool:
        return bool(self._report and self._report.leaving)

    def call_began(self, incarnation: str, held_for: float, now: float) -> tuple[bool, bool]:
        """A caller claims this rank. Returns whether to look sooner, and whether it is new."""
        is_followed = self.following and incarnation == self._incarnation
        if incarnation != self._incarnation:
            if now >= self._may_move_until:
                self._record_due = now + _RECORD_LAG
            self._may_move_until = now + held_for + _CALL_COUNTS_FOR
        if held_for:
            self._calling_until = now + held_for + 1
            if self.following and not is_followed:
                self._twin_until = self._calling_until
        if is_followed and not self.bad_lookups:
            return False, False
        is_news, self._caller = incarnation != self._caller, incarnation
        return True, is_news

    def call_ended(self, incarnation: str, answered: bool, now: float) -> None:
        """A caller that was answered is expected back in a moment."""
        self._calling_until = now + 1 if answered else 0.0
        if incarnation != self._incarnation:
            self._twin_until = min(self._twin_until, self._calling_until)

    def pause_before_lookup(self, now: float) -> float:
        """If the name still has the old address, an early answer would hide the new one."""
        return max(0.0, self._record_due - now) if self.address and not self._has_moved else 0.0

    def known_address(self, now: float) -> str:
        """The address that the name can be assumed to have. Empty if DNS must be asked for it."""
        is_overdue = now - max(self._heard, self._address_asked) > _ASK_ANYWAY_AFTER
        return "" if self._has_moved or now < self._may_move_until or is_overdue else self.address

    def looked(
        self, addresses: list[str], looks: list[Observation], assumed: bool, now: float
    ) -> None:
        """The name has `addresses`, or is `assumed` to, and `looks` are what was found there."""
        if not assumed:
            self._address_asked = now
        self._has_moved = self.address not in addresses or any(
            seen.cause not in _NO_SIDECAR_ANSWERS and not self.is_same_pod(seen) for seen in looks
        )

    def candidates(self, addresses: list[str]) -> list[str]:
        """Those of a name's addresses that are worth asking, the likeliest first."""
        if self.following and self.address in addresses and not self.is_leaving:
            return []
        others = [address for address in addresses if address != self.address]
        if self.following or len(others) == len(addresses):
            return others[:_MOST_ADDRESSES]
        replaced = self.is_leaving or self.expects_another
        others = others[: _MOST_ADDRESSES - 1]
        return [*others, self.address] if replaced else [self.address, *others]

    @staticmethod
    def is_enough(seen: Observation) -> bool:
        """Whether to look no further. A leaving pod may have a replacement at another address."""
        return seen.answer is not None and not seen.answer.report.leaving

    @staticmethod
    def best(looks: list[Observation]) -> Observation:
        """The best of looks at several addresses. DNS shuffles those, so order must not matter.

        A pod whose command still runs comes first, because the next attempt must wait for it.
        """

        def order(seen: Observation) -> tuple[bool, bool, bool, bool, str]:
            is_busy = seen.answer is not None and seen.answer.report.busy
            is_enough, is_ipv6 = Presence.is_enough(seen), ":" in seen.address
            return not is_busy, not is_enough, not seen.answer, is_ipv6, seen.address

        return min(looks, key=order)

    def is_same_pod(self, seen: Observation) -> bool:
        return seen.answer is not None and seen.answer.report.incarnation == self._incarnation

    def confirm(self) -> None:
        """Record that DNS leads to the pod that we follow, or are about to follow."""
        self.bad_lookups, self._doubt, self._has_moved = 0, None, False

    def follow(self, seen: Observation, now: float) -> None:
        if not self.is_same_pod(seen):
            self._twin_until = 0.0
            if seen.answer and self._caller == seen.answer.report.incarnation:
                self._may_move_until = 0.0
        self._verified, self._heard, self.following = seen, now, True

    def polled(self, seen: Observation, now: float) -> Observation:
        """What a poll of the followed pod means. Without an answer, that pod is lost."""
        if self.is_same_pod(seen):
            self._verified, self._heard = seen, now
            return seen
        if not self.expects_another:
            self._calling_until = 0.0  # This pod was the caller, and it has gone.
        if seen.answer:  # Another pod has the address. It counts only once DNS leads to it.
            return Observation(Cause.UNREACHABLE, seen.address, Symptom.CLOSED)
        if seen.detail is Symptom.CLOSED or seen.detail is Symptom.SILENT:
            # A sidecar answered there a moment ago.
            return replace(seen, cause=Cause.UNREACHABLE)
        return seen

    def audited(self, addresses: list[str], other: Observation | None) -> bool:
        """DNS gave `addresses`, and `other` was found at one. Returns whether to follow it."""
        is_listed = self.address in addresses
        if other and self._gives_way_to(other, is_listed):
            self.confirm()
            return True
        if is_listed or other is None:
            self.confirm()
            return False
        self.bad_lookups += 1
        if other.answer:
            other = Observation(Cause.STALE_ADDRESS, other.address, "another pod is there")
        self._doubt = other if self.bad_lookups >= BAD_LOOKUPS_TO_DOUBT else None
        return False

    def current(self, now: float) -> Observation:
        """The latest observation of the pod that we follow, or else what DNS says against it."""
        assert self._verified is not None
        seen, twin = self._verified, now < self._twin_until and not self.is_leaving
        if self._doubt:
            seen = self.absent(replace(self._doubt, answer=seen.answer), now)
        if twin or self._heard != now:
            seen = replace(seen, twin=twin, heard=self._heard)
        return seen

    def absent(self, seen: Observation, now: float) -> Observation:
        if seen.detail is Symptom.SILENT and seen.address == self.address:  # The sidecar has hung.
            seen = replace(seen, cause=Cause.UNREACHABLE)
        return replace(seen, calling=True) if now < self._calling_until else seen

    @property
    def _report(self) -> Report | None:
        return self._verified.answer.report if self._verified and self._verified.answer else None

    @property
    def _incarnation(self) -> str:
        return report.incarnation if (report := self._report) else ""

    def _gives_way_to(self, other: Observation, is_listed: bool) -> bool:
        if other.answer is None or self._report is None:
            return False
        if self.is_same_pod(other):
            return not is_listed
        if self._report.busy:  # The next attempt must wait until its processes have ended.
            return False
        return not other.answer.report.leaving or (self.is_leaving and not is_listed)
