"""One sidecar: the protocol, wired to this machine, its state directory and its waiters."""

import asyncio
import contextlib
import logging
import secrets
import socket
import time
from dataclasses import replace

from sidecar.config.settings import Settings
from sidecar.messages.states import Cause
from sidecar.messages.stored import PodState
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.tcp import SparePort
from sidecar.report import history_text
from sidecar.report.hints import Surroundings
from sidecar.roster import DEFAULT_PORT, is_address
from sidecar.runtime.driver import Driver
from sidecar.runtime.kubelet import Kubelet
from sidecar.runtime.long_polls import LongPolls, Visitors
from sidecar.runtime.machine import Machine
from sidecar.runtime.peer_list import PeerList
from sidecar.runtime.pod_options import options_for
from sidecar.runtime.state_dir import StateDir, StateFile
from sidecar.runtime.summary_log import SummaryLog
from sidecar.runtime.waiters import Waiters
from sidecar.runtime.watch.own_pod import watch_expected_ports, watch_requirement
from sidecar.runtime.watch.peers import Peers
from sidecar.runtime.wire import Encoder
from sidecar.text import plain

log = logging.getLogger("muster")

MOST_WAITERS = 256
_USUAL_SCRAPE = 15.0


class Sidecar(Driver):
    def __init__(
        self,
        settings: Settings,
        state_dir: StateDir | None = None,
        own_waiter: socket.socket | None = None,
    ) -> None:
        """With its `own_waiter`, as under `muster run`, it is a new arrival whatever is stored."""
        self.settings, self.state_dir, self._own_waiter = settings, state_dir, own_waiter
        pod, began = settings.pod, time.monotonic()
        options = options_for(settings, is_muster_run=bool(own_waiter))
        self._file = state_dir and StateFile(state_dir, options.identity, pod, _url(settings))
        stored = self._file.load() if self._file and not own_waiter else None
        if stored and stored.launch and not (pod.uid or settings.run_id):
            log.warning(
                "%s says that the gate is open already; for a new run, empty it or set --run-id",
                settings.state_dir,
            )
        state = stored or PodState(secrets.token_hex(8))
        born = began if state.born is None else min(state.born, began)
        machine = Machine(settings, options.identity, born)
        options = replace(options, epoch=time.time() - machine.now())
        self._spare_port: SparePort | None = None
        if options.preflight and settings.size > 1 and not (options.bare_peers or state.launch):
            with contextlib.suppress(OSError):
                host = settings.listen.host
                self._spare_port = SparePort(host if is_address(host) else "")
                options = replace(options, spare_port=self._spare_port.number)
        lacks_cluster_dns = pod.in_kubernetes and not pod.dns.cluster_domain
        around = Surroundings(settings.roster, lacks_cluster_dns)
        super().__init__(options, replace(state, born=born), around, machine, began - born)
        self.peers = Peers(self, settings.roster)
        self.encoder = Encoder(self.view)
        self.peer_list = PeerList(self)
        self.held_requests = LongPolls(MOST_WAITERS)
        self.waiters = Waiters(self, settings, self.check_lock, own_waiter)
        self.released = asyncio.Event()  # It is set at the first release, and never cleared.
        self.group = _group(settings)
        self._log = SummaryLog(self, self.group)
        self.most_lost: dict[str, float] = {}  # What the metrics have said, by cause.
        self.visitors = Visitors(self.now)
        self.kubelet = Kubelet(self, self.visitors)
        if state_dir and settings.diagnose:
            state_dir.write_hook()
        self._gates: object = None

    @property
    def holds_a_waiter(self) -> bool:
        pod = self.participant
        is_there = self.waiters.any_held or (pod.supervision.locked and not pod.supervision.waiter)
        return is_there and not pod.released and not pod.state.started_anyway

    def start(self) -> None:
        settings = self.settings
        self.peers.start(connect_to_bare_peers=settings.peer_check == "tcp")
        for wanted in settings.requirements:
            self.spawn(watch_requirement(self, wanted, self.released))
        if settings.expected_ports:
            self.spawn(watch_expected_ports(self))
        if self._own_waiter:
            self.spawn(self.waiters.serve(self._own_waiter))
        if self.state_dir:
            self.spawn(self._mind_state_dir(self.state_dir))
            if self.state_dir.socket:
                self.spawn(self.waiters.accept(self.state_dir.socket))
        self.spawn(self._check_own_name())
        self.spawn(self.machine.notice_lag())
        self.spawn(self._log.keep())

    def say_goodbye(self) -> None:
        self._log.tell_news()
        super().say_goodbye()

    async def leave(self) -> None:
        await super().leave()
        if self.participant.leaving:
            self._log.tell_record()
            await self.visitors.see_off()

    async def close(self) -> None:
        await super().close()
        if self._spare_port:
            self._spare_port.close()
        if self._file:
            self._file.store(self.participant.state, urgent=True)

    def scraped_by(self, address: str) -> None:
        """The leader stays for one more scrape after a crash, or no query would ever count it."""
        pod, who = self.participant, ("scraper", address)
        scraped = history_text.crash(pod.history)

        def is_owed() -> bool:
            is_news = history_text.crash(pod.history) not in (None, scraped)
            return is_news and pod.rank == pod.history.lowest_running

        self.visitors.expect(who, self.visitors.since(who, _USUAL_SCRAPE) + 1, is_owed)

    def check_lock(self) -> None:
        pod = self.participant
        if not self.state_dir or self._own_waiter or not pod.supervision.needs_lock(pod.state):
            return
        if (locked := self.state_dir.has_waiter()) is not None:
            pod.lock_seen(locked, self.now())
            self.settle()

    def _store(self) -> None:
        if self._file:
            self._file.store(self.participant.state)

    def _tell_waiters(self) -> None:
        pod = self.participant
        if pod.state.launch:
            if self._spare_port:
                self._spare_port.close()
            self.released.set()
        if (gates := (pod.phase, pod.whole, pod.leaving)) != self._gates:
            self._gates = gates
            self.held_requests.wake()
        self.waiters.tell()
        self._log.tell_failure()
        self.kubelet.update()

    async def _mind_state_dir(self, state_dir: StateDir) -> None:
        while True:
            if self.participant.left_at is None and state_dir.says_leaving():
                await self.hook_ran()
                log.info("this pod is shutting down, and no longer counts")
            self.check_lock()
            if self._file:
                self._file.store(self.participant.state, urgent=True)
            await asyncio.sleep(0.5 if self.participant.released else 0.1)

    async def _check_own_name(self) -> None:
        """If no peer has a DNS record, look up our own.

        That tells late pods from a wrong Service.
        """
        if self.settings.outside:
            return
        name, peers = self.settings.roster[self.settings.rank].host, self.participant.peers
        pause = 1.0
        while peers and not is_address(name) and not self.released.is_set():
            await asyncio.sleep(pause)
            causes = {peer.cause for peer in peers.values()}
            if causes - {Cause.UNKNOWN} == {Cause.MISSING}:
                pause = self.intervals.own_name(pause)
                with contextlib.suppress(DnsFailure):
                    found = await self.machine.resolver.lookup_in_dns(name)
                    self.view.learn_self_in_dns(bool(found))


def _group(settings: Settings) -> str:
    """The leader's name, which is what every pod of a group agrees on."""
    if settings.solo:
        return plain(settings.pod.hostname, 253)
    leader = settings.roster[0]
    return leader.host if leader.port == DEFAULT_PORT else str(leader)


def _url(settings: Settings) -> str:
    """Where a waiter in this pod finds us."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.listen.host)
    return f"http://{settings.listen._replace(host=host or settings.listen.host)}"
