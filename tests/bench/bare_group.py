"""A gathering's I/O on bare uvloop, unparsed: `bare_group.py leader|members SIZE PORT DNS_PORT`.

For each member the leader makes two DNS queries, and a connection with one answered poll and one
held. It takes a connection with three polls: one answered at once, one with every address when all
are found, and one held. It then prints the CPU seconds that this took.
"""

import asyncio
import socket
import sys
import time

import uvloop

from sidecar.probes.dns.wire import DnsQuestion
from tests.rig.crowd import allow_many_files
from tests.rig.dns_server import ZONE
from tests.rig.job import Job

POLL = b"GET /v1/report?%b HTTP/1.1\r\nhost: job-0.svc\r\n\r\n" % (b"x" * 70)


def answer(length):
    return b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b}" % (length + 1, b"x" * length)


class Poller(asyncio.Protocol):
    """Polls again after each answer."""

    def __init__(self, heard=None):
        self.heard = heard

    def connection_made(self, transport):
        self.transport = transport
        transport.write(POLL)

    def data_received(self, data):
        if data.endswith(b"}"):
            self.transport.write(POLL)
            if self.heard:
                self.heard.set_result(None)


class Answerer(asyncio.Protocol):
    """Answers the first poll, and holds the rest."""

    def __init__(self, held=lambda _: None):
        self.held, self.polls = held, 0

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, _):
        self.polls += 1
        if self.polls == 1:
            self.transport.write(answer(500))
        elif self.polls == 2:
            self.held(self.transport)


async def leader(size, port, dns_port):
    loop, slots, held = asyncio.get_running_loop(), asyncio.Semaphore(64), asyncio.Queue()
    questions = {
        rank: [DnsQuestion(f"job-{rank}.svc.ml.svc.{ZONE}.", kind).wire for kind in (65280, 1)]
        for rank in range(1, size)
    }
    release = answer(500 + sum(len(Job.address(rank)) + 1 for rank in range(size)))

    async def find(rank):
        for question in questions[rank]:
            async with slots:
                with socket.socket(type=socket.SOCK_DGRAM) as sock:
                    sock.setblocking(False)
                    sock.connect(("127.0.0.1", dns_port))
                    sock.send(question)
                    await loop.sock_recv(sock, 4096)
        heard = loop.create_future()
        await loop.create_connection(lambda: Poller(heard), Job.address(rank), port)
        await heard

    began = time.process_time()
    await loop.create_server(lambda: Answerer(held.put_nowait), Job.address(0), port, backlog=size)
    await asyncio.gather(*map(find, questions))
    for _ in questions:
        (await held.get()).write(release)
    await asyncio.sleep(0.5)  # for the last polls
    print("cpu", time.process_time() - began, flush=True)


async def members(size, port, _):
    """Each calls the leader once the leader has called it."""
    loop, called = asyncio.get_running_loop(), asyncio.Queue()
    for rank in range(1, size):
        await loop.create_server(lambda: Answerer(called.put_nowait), Job.address(rank), port)
    print("listening", flush=True)
    for _ in range(1, size):
        await called.get()
        await loop.create_connection(Poller, Job.address(0), port)
    await asyncio.sleep(600)


if __name__ == "__main__":
    allow_many_files()
    uvloop.run({"leader": leader, "members": members}[sys.argv[1]](*map(int, sys.argv[2:])))
