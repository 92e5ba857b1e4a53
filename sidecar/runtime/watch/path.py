"""The checks of a link between two sidecars: full-size packets, and ports besides their own."""

import asyncio
from collections.abc import Awaitable, Callable

from sidecar.core.participant import Participant
from sidecar.messages.observation import Observation, Symptom
from sidecar.messages.states import Cause
from sidecar.neighbours import tests_ports
from sidecar.runtime.driver import Driver
from sidecar.runtime.intervals import PACKET_PATIENCE, jitter

_JUMBO = 9216
_AROUND_THE_PADDING = 170  # roughly: the IP and TCP headers, and the rest of the request
_CONFIRMATIONS = 2
_FAILURES_TO_WARN = 2

# Takes an address, and perhaps the size of the padding and the patience.
Ask = Callable[..., Awaitable[Observation]]


class FullPackets:
    """The first question is padded to fill a jumbo frame, so a sound path costs no extra request.

    The peer watches us too, which tests the other direction.
    """

    _largest = 0  # The most padding that gets through, once that has been measured.

    async def ask(self, ask: Ask, address: str) -> Observation:
        large = await ask(address, _JUMBO)
        if large.answer:
            self._largest = 0
        if large.cause is not Cause.NOT_MUSTER:
            return large
        small = await ask(address)
        # A proxy may just refuse long requests.
        if not small.answer or large.detail is not Symptom.SILENT:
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


def wants_port_tried(pod: Participant, rank: int) -> bool:
    peer = pod.peers[rank]
    is_offered = peer.report is not None and peer.report.spare_port >= 1024
    is_wanted = pod.options.preflight and tests_ports(pod.rank, rank)
    return is_wanted and is_offered and not peer.port_is_open


async def try_spare_port(driver: Driver, rank: int, ask: Ask) -> None:
    """Whether a port that the peer's kernel chose can be reached, as NCCL's and gloo's must be.

    The peer closes that port at its release. A closed port still answers with a refusal, so silence
    shows a filter either way. A refusal shows one only while the peer says that it listens.
    """
    peer, failures = driver.participant.peers[rank], 0
    port, address = peer.report.spare_port if peer.report else 0, peer.address
    while True:
        began = driver.now()
        try:
            await driver.machine.dial(address, port)
        except OSError as error:
            answer = (await ask(address)).answer
            still_listens = answer is not None and answer.report.spare_port == port
            if answer is None or driver.machine.lagged_within(driver.now() - began):
                failures = 0  # The whole pod is unreachable, or we were late ourselves.
            elif still_listens or not isinstance(error, ConnectionRefusedError):
                failures += 1
            else:
                return _tell(driver, rank, is_open=peer.port_is_open is not False)
            if failures >= _FAILURES_TO_WARN:
                _tell(driver, rank, is_open=False)
            if answer and not still_listens and failures != 1:
                return None
            await asyncio.sleep(jitter(0.2 if failures < _FAILURES_TO_WARN else 5.0))
        else:
            return _tell(driver, rank, is_open=True)


def _tell(driver: Driver, rank: int, is_open: bool) -> None:
    driver.participant.port_tried(rank, is_open, driver.now())
    driver.settle()
