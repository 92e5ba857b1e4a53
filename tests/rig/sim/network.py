"""DNS and the wires between pods. Messages are objects, and can be late, reordered or lost."""

import asyncio

from sidecar.core.exchange import Question
from sidecar.messages.observation import Observation, Symptom, verified
from sidecar.messages.states import Cause
from sidecar.probes.dns.client import DnsFailure


class Network:
    def __init__(self, clock, chance):
        self.clock, self.chance = clock, chance
        self.pods = {}  # by address
        self.records = {}  # name -> addresses
        self.stale = {}  # name -> what a cache still gives, most of the time
        self.dns_is_down = False
        self.cuts = []  # (from rank, to rank)
        self.loss = 0.0
        self.slowest = 0.002
        self.lookups = self.requests = 0

    def delay(self):
        return self.chance.random() ** 3 * self.slowest + 0.0002

    def is_lost(self, source, target):
        if self.cuts and (source.rank, target.rank) in self.cuts:
            return True
        return self.loss and self.chance.random() < self.loss

    async def look_up(self, name, known=""):
        self.lookups += 1
        if self.dns_is_down:
            await asyncio.sleep(4)
            raise DnsFailure("no answer from 10.96.0.10")
        await asyncio.sleep(self.delay())
        if known:
            return [known] if self.records.get(name) else []
        is_stale = name in self.stale and self.chance.random() < 0.8
        addresses = list(self.stale[name] if is_stale else self.records.get(name, ()))
        self.chance.shuffle(addresses)
        return addresses


class Request:
    """One question and its answer. To the one who answers, it is the caller."""

    __slots__ = ("address", "asker", "hold", "lost", "network", "reply", "server")

    def __init__(self, network, asker, server, address):
        self.network, self.asker, self.server, self.address = network, asker, server, address
        self.reply = asker.loop.create_future()
        self.hold, self.lost = None, False

    def arrive(self, question):
        self.server.driver.spawn(self._answer(question))

    def deliver(self, seen):
        if not self.reply.done():
            self.reply.set_result(seen)

    def hang_up(self):
        self.lost = True
        if self.hold and not self.hold.done():
            self.hold.set_result(False)

    def reset(self):
        seen = Observation(Cause.NOT_MUSTER, self.address, Symptom.CLOSED)
        self.asker.loop.call_later(self.network.delay(), self.deliver, seen)

    async def _answer(self, question):
        answer = await self.server.peers.answer(question, self)
        self.server.serving.pop(self, None)
        if not self.network.is_lost(self.asker.pod, self.server.pod):
            seen = Observation(None, self.address, answer=answer)
            self.asker.loop.call_later(self.network.delay(), self.deliver, seen)


class Asker:
    def __init__(self, network, sidecar, rank):
        self._network, self._sidecar, self._rank = network, sidecar, rank

    async def ask(self, address, query, patience, padding=0):
        network, sidecar = self._network, self._sidecar
        network.requests += 1
        target = network.pods.get(address)
        if target is None or (sidecar.pod.rank, target.rank) in network.cuts:
            await asyncio.sleep(2)
            return Observation(Cause.UNREACHABLE, address, Symptom.TIMED_OUT)
        if target.sidecar is None:
            await asyncio.sleep(network.delay())
            return Observation(Cause.REFUSED, address)
        request = Request(network, sidecar, target.sidecar, address)
        request.server.serving[request] = sidecar.asking[request] = True
        if not network.is_lost(sidecar.pod, target):
            request.server.loop.call_later(network.delay(), request.arrive, parse(query))
        silence = Observation(Cause.NOT_MUSTER, address, Symptom.SILENT)
        timer, seen = sidecar.loop.call_later(patience, request.deliver, silence), silence
        try:
            seen = await request.reply
        finally:
            timer.cancel()
            sidecar.asking.pop(request, None)
            if seen is silence:
                request.server.loop.call_soon(request.hang_up)
        identity = sidecar.driver.participant.options.identity
        return verified(identity, self._rank, address, seen.answer) if seen.answer else seen

    def hang_up(self):
        pass


def parse(query):
    given = dict(pair.split("=") for pair in query.split("&"))
    text = [given.get(name, "") for name in ("incarnation", "since", "launch")]
    return Question(int(given["rank"]), *text, float(given.get("wait", 0)))
