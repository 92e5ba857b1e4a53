"""Whether a port that the peer's kernel chose can be reached, as NCCL's and gloo's must be.

The peer closes that port at its release. A closed port still answers with a refusal, so silence
shows a filter either way; a refusal shows one only while the peer says that it listens.
"""

import asyncio

from sidecar.core.participant import Participant
from sidecar.neighbours import tests_ports
from sidecar.runtime.driver import Driver
from sidecar.runtime.watch.path import Ask

_FAILURES_TO_WARN = 2


def wants_port_tried(pod: Participant, rank: int) -> bool:
    peer = pod.peers[rank]
    is_offered = peer.report is not None and peer.report.spare_port >= 1024
    return (
        pod.options.preflight
        and is_offered
        and not peer.port_is_open
        and tests_ports(pod.rank, rank)
    )


async def try_spare_port(driver: Driver, rank: int, ask: Ask) -> None:
    peer, failures = driver.participant.peers[rank], 0
    port, address = peer.report.spare_port if peer.report else 0, peer.address
    while True:
        began = driver.outside.now()
        try:
            await driver.outside.dial(address, port)
        except OSError as error:
            answer = (await ask(address)).answer
            still_listens = answer is not None and answer.report.spare_port == port
            if answer is None or driver.outside.lagged_within(driver.outside.now() - began):
                failures = 0  # The whole pod is unreachable, or we were late ourselves.
            elif still_listens or not isinstance(error, ConnectionRefusedError):
                failures += 1
            else:
                return _tell(driver, rank, is_open=peer.port_is_open is not False)
            if failures >= _FAILURES_TO_WARN:
                _tell(driver, rank, is_open=False)
            if answer and not still_listens and failures != 1:
                return None
            await asyncio.sleep(driver.intervals.port_retry(failures))
        else:
            return _tell(driver, rank, is_open=True)


def _tell(driver: Driver, rank: int, is_open: bool) -> None:
    driver.participant.port_tried(rank, is_open, driver.outside.now())
    driver.settle()
