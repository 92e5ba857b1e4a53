"""Runs the core, and stores and publishes what it decides. The loops in `watch/` feed it.

It touches the world only through `Machine`, so the simulator runs this very code.
"""

import asyncio
import random
from collections.abc import Coroutine
from typing import Any

from sidecar.core.decider import Alone, Decider
from sidecar.core.exchange import Channel, Exchange
from sidecar.core.leader import Leader
from sidecar.core.member import Member
from sidecar.core.participant import Participant
from sidecar.messages.observation import Observation
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.states import Phase
from sidecar.messages.status import GroupStatus
from sidecar.messages.stored import PodState
from sidecar.report.hints import Surroundings
from sidecar.report.view import View
from sidecar.runtime.intervals import LOCAL_POLL, Intervals, RateLimit
from sidecar.runtime.long_polls import LongPolls
from sidecar.runtime.machine import Machine, Timings

GOODBYE_POLL, HOOK_TO_SIGTERM = 0.005, 5.0
SIGTERM_TO_SIGTERM = 0.25  # Between two containers that are stopped together.


class Driver:
    def __init__(
        self,
        options: PodOptions,
        state: PodState,
        around: Surroundings,
        machine: Machine,
        resumed_at: float,
    ) -> None:
        kind = Alone if options.bare_peers else Member if options.identity.rank else Leader
        self.participant: Participant = kind(options, state, resumed_at)
        self.machine, self.now = machine, machine.now
        self.view = View(self.participant.facts, around)
        self.intervals = Intervals(self.participant.rank, self.participant.size)
        self.connects = Timings()
        watched = len(options.watched)
        # This limits the looks that callers can cause, for all peers together.
        self.eager_limit = RateLimit(max(20, watched / 10), 4 * watched + 32, self.now)
        self.exchange = Exchange(self.participant, self._status(), f"{random.getrandbits(24):06x}")
        self._loop = asyncio.get_running_loop()
        self.failed: asyncio.Future[None] = self._loop.create_future()
        self.polls = {c: LongPolls(watched + 64) for c in (self.exchange.full, self.exchange.brief)}
        self._tasks: set[asyncio.Task[None]] = set()
        self._revision = -1
        self._coalescing: asyncio.TimerHandle | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_due: float | None = None
        self._awaiting_master: asyncio.Task[None] | None = None

    def say_goodbye(self) -> None:
        self.participant.leave(self.now())
        self.settle()

    async def hook_ran(self) -> None:
        """The pod's preStop hook has marked it as leaving."""
        await self._await_waiters_word(HOOK_TO_SIGTERM)
        self.say_goodbye()

    async def leave(self) -> None:
        """Say goodbye, and stay until that has been heard and the command has ended.

        Under --restarts a goodbye stops the job, so a sidecar that goes alone says none.
        """
        pod = self.participant
        if not await self._await_waiters_word(SIGTERM_TO_SIGTERM):
            return
        self.say_goodbye()
        while pod.supervised and (waiter := pod.supervision.waiter) and waiter.terminated:
            await asyncio.sleep(GOODBYE_POLL)  # The next attempt waits for as long as we answer.
        deadline = self.now() + self.intervals.linger()
        while not self.exchange.may_exit() and self.now() < deadline:
            await asyncio.sleep(GOODBYE_POLL + pod.size / 20_000)

    async def _await_waiters_word(self, patience: float) -> bool:
        """Returns whether no attempt is left running here.

        A hook and SIGTERM also come when only the sidecar restarts. If the whole pod is going, its
        supervisor gets SIGTERM too, and says so.
        """
        pod, deadline = self.participant, self.now() + patience
        while pod.supervised and pod.phase is Phase.RELEASED:
            if self.now() >= deadline:
                return False
            await asyncio.sleep(LOCAL_POLL)
        return True

    async def close(self) -> None:
        for pending in (self._coalescing, self._alarm, *self._tasks):
            if pending:
                pending.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.5)

    def observe(self, rank: int, seen: Observation) -> None:
        self.participant.observe(rank, seen, self.now())
        self.settle()

    def settle(self) -> None:
        """Act on whatever the core has decided: store it first, then tell it."""
        pod = self.participant
        if pod.revision == self._revision:
            return
        if isinstance(pod, Decider) and pod.wants_port:
            pod.give_port(self.machine.free_port(), self.now())
        self._revision = pod.revision
        self._store()
        if self.exchange.has_urgent_news:
            self._wake(self.exchange.publish_urgent(self._status()))
        if self._coalescing is None:
            is_aftermath = self.exchange.release_is_unsaid
            delay = self.intervals.after_release() if is_aftermath else self.intervals.coalesce()
            awaited = len(pod.peers.awaited) if pod.rank == 0 and not pod.released else 0
            self._coalescing = self._loop.call_later(delay, self._publish, awaited)
        self._set_alarm(pod.due)
        awaiting = self._awaiting_master
        if isinstance(pod, Leader) and pod.holds_members and (not awaiting or awaiting.done()):
            self._awaiting_master = self.spawn(self._await_master(pod))
        self._tell_waiters()

    def wake_core(self) -> None:
        self._set_alarm(None)
        self.participant.changed(self.now())
        self.settle()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _store(self) -> None:
        """Keep the state for a restart, where there is a place for it."""

    def _tell_waiters(self) -> None:
        """Let whatever waits in this pod see the change."""

    def _publish(self, awaited: int = 0) -> None:
        """Delay progress updates while ranks arrive quickly, because the release will replace them.

        Each update costs the leader a request from every member.
        """
        if 0 < 3 * len(self.participant.peers.awaited) < 2 * awaited:
            self._coalescing = self._loop.call_later(self.intervals.coalesce(), self._publish)
        else:
            self._coalescing = None
            self._wake(self.exchange.publish(self._status()))

    def _status(self) -> GroupStatus | None:
        return self.view.own_status if self.participant.rank == 0 else None

    def _wake(self, channels: list[Channel]) -> None:
        for channel in channels:
            self.polls[channel].wake()

    def _set_alarm(self, due: float | None) -> None:
        if due == self._alarm_due:
            return
        if self._alarm:
            self._alarm.cancel()
        self._alarm_due = due
        if due is not None:
            self._alarm = self._loop.call_later(max(0, due - self.now()) + 0.001, self.wake_core)

    async def _await_master(self, leader: Leader) -> None:
        while leader.holds_members and (launch := leader.state.launch):
            if self.machine.listens(launch.master_port):
                leader.master_listens(self.now())
                self.settle()
            else:
                await asyncio.sleep(LOCAL_POLL)

    def _finished(self, task: asyncio.Task[None]) -> None:
        """Exit if a task dies.

        The kubelet restarts the sidecar, whereas a dead task would silently hang the job.
        """
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self.failed.done():
            self.failed.set_exception(error)
