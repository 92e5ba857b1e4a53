"""The loops that watch this pod's peers, and the peers' own calls, which make them look sooner."""

import asyncio

from sidecar.core.exchange import Question
from sidecar.messages.wire import Answer
from sidecar.roster import Roster
from sidecar.runtime.driver import Driver
from sidecar.runtime.long_polls import Caller
from sidecar.runtime.watch.bare_peer import watch_bare_peer
from sidecar.runtime.watch.peer import Watcher


class Peers:
    def __init__(self, driver: Driver, roster: Roster) -> None:
        self._driver, self._roster = driver, roster
        self._watchers: dict[int, Watcher] = {}
        self._hints: set[tuple[int, bool]] = set()  # (neighbour, found by the leader)

    def start(self, connect_to_bare_peers: bool = False) -> None:
        driver, spotlight = self._driver, asyncio.Lock()
        for rank in driver.participant.options.watched:
            peer = self._roster[rank]
            if driver.participant.options.bare_peers:
                driver.spawn(watch_bare_peer(driver, rank, peer, connect_to_bare_peers, spotlight))
            else:
                on_answer = None if rank else self._take_hints
                self._watchers[rank] = Watcher(driver, rank, peer.host, on_answer)
                driver.spawn(self._watchers[rank].run())
        driver.wake_core()

    async def answer(self, question: Question, caller: Caller) -> Answer:
        """Answer another sidecar's poll, when there is news."""
        driver = self._driver
        watcher = None if question.rank is None else self._watchers.get(question.rank)
        if watcher:
            watcher.call_began(question.incarnation, question.wait)
        asked, answered = driver.now(), True
        if channel := driver.exchange.ask(question):
            rank = driver.exchange.verified_rank(question)
            answered = await driver.polls[channel].hold(caller, question.wait, rank)
        if watcher and question.wait:
            watcher.call_ended(question.incarnation, answered)
        now = driver.now()
        return driver.exchange.answer(question, now, driver.machine.wall_clock(), now - asked)

    def _take_hints(self, leaders: Answer) -> None:
        hints = {(n, True) for n in leaders.nearby} | {(n, False) for n in leaders.expected}
        for neighbour, _ in hints - self._hints:
            if neighbour in self._watchers:
                self._watchers[neighbour].hint()
        self._hints = hints
