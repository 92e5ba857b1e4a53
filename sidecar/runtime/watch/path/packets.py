"""Whether full-size packets reach a peer. It watches us too, which tests the other direction.

The first question is padded to fill a jumbo frame, so a sound path costs no extra request.
"""

from sidecar.messages.causes import Cause
from sidecar.messages.observation import Observation, Symptom
from sidecar.runtime.intervals import PACKET_PATIENCE
from sidecar.runtime.watch.path import Ask

_JUMBO = 9216
_AROUND_THE_PADDING = 170  # roughly: the IP and TCP headers, and the rest of the request
_CONFIRMATIONS = 2


class FullPackets:
    _largest = 0  # The most padding that gets through, once that has been measured.

    async def ask(self, ask: Ask, address: str) -> Observation:
        large = await ask(address, _JUMBO)
        if large.answer:
            self._largest = 0
        if large.cause is not Cause.NOT_MUSTER:
            return large
        small = await ask(address)
        if (
            not small.answer or large.detail is not Symptom.SILENT
        ):  # a proxy may just refuse long requests
            return small
        # A sidecar that is starting or overloaded is silent too, but also for small requests.
        for _ in range(_CONFIRMATIONS):
            large = await ask(address, _JUMBO, 2 * PACKET_PATIENCE)
            if large.detail is not Symptom.SILENT:
                return large
            if not (await ask(address, 0, PACKET_PATIENCE)).answer:
                return large
        self._largest = self._largest or await _measure(ask, address)
        about = round((self._largest + _AROUND_THE_PADDING) / 50) * 50
        return Observation(Cause.MTU, address, f"packets over about {about:,} bytes vanish")


async def _measure(ask: Ask, address: str) -> int:
    passes, vanishes = 1, _JUMBO
    while vanishes - passes > 20:
        middle = (passes + vanishes) // 2
        if (await ask(address, middle, PACKET_PATIENCE)).answer:
            passes = middle
        else:
            vanishes = middle
    return passes
