"""One sidecar: the core, and the tasks that feed it."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any

from sidecar.config.requirements import Requirement
from sidecar.config.settings import Settings
from sidecar.core.barrier import Barrier, Observation, Role
from sidecar.core.causes import Cause
from sidecar.core.diagnosis import Surroundings
from sidecar.core.identity import identify
from sidecar.core.neighbours import watched_by
from sidecar.core.view import View
from sidecar.probes import network, requirements
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.dns.resolver import Resolver
from sidecar.roster import is_address
from sidecar.runtime.long_polls import Caller, LongPolls
from sidecar.runtime.peer_list import PeerList
from sidecar.runtime.publisher import Publisher, Question
from sidecar.runtime.state_dir import StateDir, new_latch
from sidecar.runtime.summary_log import SummaryLog
from sidecar.watch.bare_peer import watch_bare_peer
from sidecar.watch.intervals import Budget, Intervals
from sidecar.watch.peer import Watcher
from sidecar.watch.stalls import StallDetector
from sidecar.watch.timings import Timings

log = logging.getLogger("muster")

MOST_WAITERS = 256
_REQUIREMENT_AUDIT = 15.0


class Sidecar:
    def __init__(
        self, settings: Settings, resume: bool = True, intervals: Intervals | None = None
    ) -> None:
        """Without `resume`, a latch in the state directory is ignored."""
        self.settings = settings
        self._started = time.monotonic()
        pod, role = settings.pod, _role(settings)
        self.state_dir = None
        if settings.state_dir:
            self.state_dir = StateDir(settings.state_dir, role.identity, pod, _url(settings))
        stored = self.state_dir.load() if self.state_dir and resume else None
        if stored and stored.launch and not (pod.uid or settings.run_id):
            log.warning(
                "open already, by %s; if this is a new run, empty that directory or set --run-id",
                settings.state_dir,
            )
        self.barrier = Barrier(role, stored or new_latch())
        if self.state_dir and self.barrier.latch is not stored:
            self.state_dir.store(self.barrier.latch)
        lacks_cluster_dns = pod.in_kubernetes and not pod.dns.cluster_domain
        self.view = View(self.barrier, Surroundings(settings.roster, lacks_cluster_dns))
        self.intervals = intervals or Intervals(settings.rank, settings.size)
        self.stalls = StallDetector()
        self.lookups, self.connects = Timings(), Timings()
        self.resolver = Resolver(pod, self.lookups.record)
        self.hurry = Budget(rate=max(20, len(role.watched) / 10), burst=4 * len(role.watched) + 32)
        self.publisher = Publisher(self.barrier, self.view, self.intervals, self.now)
        self.peer_list = PeerList(self.barrier, self.view, settings.roster[0], self.intervals)
        self.waiters = LongPolls(MOST_WAITERS)
        self.opened = asyncio.Event()
        self.failed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._summary_log = SummaryLog(self.barrier, self.view, self.now)
        self._watchers: dict[int, Watcher] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._hints: set[tuple[int, bool]] = set()  # (neighbour, found by the leader)
        self._stored, self._revision = self.barrier.latch, -1
        self._gates = (False, False)

    def now(self) -> float:
        return time.monotonic() - self._started

    def start(self) -> None:
        settings, role = self.settings, self.barrier.role
        spotlight = asyncio.Lock()
        for rank in role.watched:
            peer = settings.roster[rank]
            if role.bare_peers:
                connect = settings.peer_check == "tcp"
                self._spawn(watch_bare_peer(self, rank, peer, connect, spotlight))
            else:
                self._watchers[rank] = Watcher(self, rank, peer)
                self._spawn(self._watchers[rank].run())
        for requirement in settings.requirements:
            self._spawn(self._check(requirement))
        if self.state_dir:
            self._spawn(self._mind_state_dir(self.state_dir))
        if role.leader_first and settings.rank == 0:
            self._spawn(self._await_master())
        self._spawn(self._check_own_name())
        self._spawn(self.stalls.beat())
        self._spawn(self._summary_log.keep())
        self._settle()

    def say_goodbye(self) -> None:
        self._summary_log.tell_release()
        self.barrier.leave(self.now())
        self._settle()
        self.waiters.wake()

    async def leave(self) -> None:
        """Say goodbye; and as the leader, stay a little until those admitted have opened."""
        self.say_goodbye()
        deadline = self.now() + self.intervals.linger()
        await asyncio.sleep(0.05)  # for the goodbye to go out
        while self.barrier.stragglers() and self.now() < deadline:
            await asyncio.sleep(0.05)

    async def close(self) -> None:
        self.publisher.close()
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.5)

    def observe(self, rank: int, seen: Observation) -> None:
        self.barrier.observe(rank, seen, self.now())
        self._settle()
        if rank == 0 and (answer := seen.answer):
            hints = {(n, True) for n in answer.nearby} | {(n, False) for n in answer.expected}
            for neighbour, _ in hints - self._hints:
                if neighbour in self._watchers:
                    self._watchers[neighbour].hint()
            self._hints = hints

    async def report(self, question: Question, caller: Caller) -> bytes:
        """Answer another sidecar's poll, when there is news."""
        watcher = None if question.rank is None else self._watchers.get(question.rank)
        if watcher:
            watcher.knock(question.incarnation, question.wait)
        answered = await self.publisher.hold(question, caller)
        if watcher and question.wait:
            watcher.call_ended(answered)
        return self.publisher.answer(question)

    def check_waiter(self) -> None:
        if self.state_dir and self.settings.needs_waiter and not self.barrier.opened:
            self.barrier.waiter(self.state_dir.has_waiter(), self.now())
            self._settle()

    def _settle(self) -> None:
        """Act on whatever the core has decided: store it first, then tell it."""
        barrier = self.barrier
        if barrier.revision == self._revision:
            return
        self._revision = barrier.revision
        if barrier.latch is not self._stored:
            self._stored = barrier.latch
            if self.state_dir:
                self.state_dir.store(barrier.latch)
        self.publisher.changed()
        if (gates := (barrier.opened, barrier.whole)) != self._gates:
            self._gates = gates
            self.waiters.wake()
            if barrier.opened:
                self.opened.set()

    async def _check(self, requirement: Requirement) -> None:
        failures = 0
        while True:
            why_not = await requirements.check(requirement, self.resolver)
            failures = failures + 1 if why_not else 0
            # Once it has been met, one failed check is not news.
            if not why_not or failures > 1 or requirement.label in self.barrier.unmet:
                self.barrier.requirement(requirement.label, why_not, self.now())
                self._settle()
            if why_not:
                await asyncio.sleep(self.intervals.requirement(requirements.interval(requirement)))
            else:
                await self.opened.wait()
                await asyncio.sleep(self.intervals.requirement(_REQUIREMENT_AUDIT))

    async def _mind_state_dir(self, state_dir: StateDir) -> None:
        while not state_dir.says_leaving():
            self.check_waiter()
            await asyncio.sleep(0.5 if self.barrier.opened else 0.1)
        log.info("this pod is shutting down, and no longer counts")
        self.say_goodbye()

    async def _await_master(self) -> None:
        await self.opened.wait()
        while self.barrier.holds_members and (launch := self.barrier.latch.launch):
            if network.listens(launch.master_port):
                self.barrier.master_listens(self.now())
                self._settle()
            await asyncio.sleep(0.05)

    async def _check_own_name(self) -> None:
        """When no peer has a record, whether we have one tells a late pod from a wrong Service."""
        name, peers = self.settings.roster[self.settings.rank].host, self.barrier.peers
        pause = 1.0
        while peers and not is_address(name) and not self.barrier.opened:
            await asyncio.sleep(pause)
            causes = {peer.cause for peer in peers.values()}
            if causes - {Cause.UNKNOWN} == {Cause.MISSING}:
                pause = min(pause * 1.5, 30 + self.settings.size / 50)
                try:
                    found = bool(await self.resolver.lookup_in_dns(name))
                except DnsFailure:
                    continue
                self.view.learn_self_in_dns(found)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        """A task that died would hang the job in silence; a sidecar that exits is restarted."""
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self.failed.done():
            self.failed.set_exception(error)


def _role(settings: Settings) -> Role:
    rank, size, port = settings.rank, settings.size, settings.master_port
    if settings.solo:
        watched = []
    elif settings.peer_check == "sidecar":
        watched = watched_by(rank, size)
    else:  # our own port opens only after we do
        watched = [peer for peer in range(size) if peer != rank or settings.peer_check == "dns"]
    return Role(
        identity=identify(settings.roster, rank, settings.run_id, settings.pod.dns.namespace),
        watched=watched,
        pick_master_port=lambda: port or network.spare_port(),
        node=settings.pod.node,
        bare_peers=settings.peer_check != "sidecar",
        leader_first=settings.leader_first,
        needs_waiter=settings.needs_waiter,
        requirements=[requirement.label for requirement in settings.requirements],
    )


def _url(settings: Settings) -> str:
    """Where a waiter in this pod finds us."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.listen.host)
    return f"http://{settings.listen._replace(host=host or settings.listen.host)}"
