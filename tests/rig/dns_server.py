"""A DNS server on loopback that answers as CoreDNS does, and can cache, stall, drop and lie."""

import asyncio
import contextlib
import random
import socket
import struct
import threading
import time

import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdatatype

ZONE = "cluster.local"
SEARCH = f"ml.svc.{ZONE} svc.{ZONE} {ZONE}"
_MISTREATMENTS = {
    "refuse": dns.rcode.REFUSED,
    "deny": dns.rcode.NXDOMAIN,
    "fail": dns.rcode.SERVFAIL,
}


class DnsServer:
    """Change any attribute while it runs. Names are full, without the trailing dot."""

    def __init__(self, host="127.0.0.1", port=0, seed=0):
        self.records = {f"kubernetes.default.svc.{ZONE}": ["127.0.0.1"]}  # [] is an empty answer
        self.cache_seconds = 0  # answers and misses alike, per name and type
        self.unknown_types = "answer"  # or "refuse", "drop", "deny", "fail"
        self.unknown_types_below = ""  # only for names with this ending
        self.rcodes = {}  # name suffix -> the rcode to answer with
        self.soa = True
        self.loss = 0.0  # share of queries dropped
        self.lies = 0.0  # share answered with NXDOMAIN, SERVFAIL or a wrong address
        self.stalls = 0.0  # share answered `stall_seconds` late
        self.stall_seconds = 5.0
        self.queries = []  # (name, type, "udp" or "tcp")
        self._cache = {}
        self._random = random.Random(seed)
        self._udp, self._tcp = _bind(host, port)
        self.host, self.port = self._udp.getsockname()[:2]
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def address(self):
        """As a `nameserver` line gives it."""
        return f"[{self.host}]:{self.port}"

    def resolv_conf(self, search=SEARCH, ndots=5):
        return f"nameserver {self.address}\nsearch {search}\noptions ndots:{ndots}\n"

    def plain_lookup(self, name):
        """What an ordinary client would be told now, cached misses included."""
        with socket.socket(self._udp.family, socket.SOCK_DGRAM) as sock:
            sock.settimeout(5)
            sock.sendto(dns.message.make_query(name, "A").to_wire(), (self.host, self.port))
            reply = dns.message.from_wire(sock.recv(4096))
        return [str(record) for rrset in reply.answer for record in rrset]

    def close(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self):
        self._loop.add_reader(self._udp, self._on_datagram)
        server = await asyncio.start_server(self._on_stream, sock=self._tcp)
        await self._stop.wait()
        server.close()
        self._loop.remove_reader(self._udp)
        self._udp.close()

    def _on_datagram(self):
        with contextlib.suppress(BlockingIOError):
            for _ in range(64):
                self._answer_datagram(*self._udp.recvfrom(4096, socket.MSG_DONTWAIT))

    def _answer_datagram(self, wire, sender):
        reply = self._reply(wire, "udp")
        if reply is None:
            return
        if self._random.random() < self.stalls:
            self._loop.call_later(self.stall_seconds, self._udp.sendto, reply, sender)
        else:
            self._udp.sendto(reply, sender)

    async def _on_stream(self, reader, writer):
        try:
            length = int.from_bytes(await reader.readexactly(2))
            if reply := self._reply(await reader.readexactly(length), "tcp"):
                writer.write(len(reply).to_bytes(2) + reply)
                await writer.drain()
        except (OSError, EOFError):
            pass
        finally:
            writer.close()

    def _reply(self, wire, transport):
        """By hand: through dnspython, this server would be the bottleneck of a large group."""
        labels, at = [], 12
        while length := wire[at]:
            labels.append(wire[at + 1 : at + 1 + length])
            at += 1 + length
        name, question = b".".join(labels).decode().lower(), wire[12 : at + 5]
        kind = int.from_bytes(question[-4:-2])
        self.queries.append((name, kind, transport))
        unknown = kind >= 65280 and name.endswith(self.unknown_types_below)
        if self._random.random() < self.loss or (unknown and self.unknown_types == "drop"):
            return None
        rcode, addresses = self._cached(name, kind)
        if unknown and self.unknown_types != "answer":
            rcode = _MISTREATMENTS[self.unknown_types]
        if self._random.random() < self.lies:
            wrong = ["127.254.254.254"] if kind == dns.rdatatype.A else []
            rcode, addresses = self._random.choice(
                [(dns.rcode.NXDOMAIN, []), (dns.rcode.SERVFAIL, []), (dns.rcode.NOERROR, wrong)]
            )
        family = socket.AF_INET6 if kind == dns.rdatatype.AAAA else socket.AF_INET
        answers = [_record(b"\xc0\x0c", kind, socket.inet_pton(family, a)) for a in addresses]
        authority = [_SOA] if not addresses and self.soa and name.endswith(ZONE) else []
        flags = dns.flags.QR | dns.flags.RD | dns.flags.RA | rcode
        if transport == "udp" and 12 + len(question) + sum(map(len, answers)) > 512:
            answers, flags = [], flags | dns.flags.TC
        header = wire[:2] + struct.pack("!5H", flags, 1, len(answers), len(authority), 0)
        return b"".join([header, question, *answers, *authority])

    def _cached(self, name, kind):
        expires, answer = self._cache.get((name, kind), (0, None))
        if time.monotonic() >= expires or not self.cache_seconds:
            answer = self._answer(name, kind)
            if self.cache_seconds:
                self._cache[name, kind] = (time.monotonic() + self.cache_seconds, answer)
        return answer

    def _answer(self, name, kind):
        for suffix, rcode in list(self.rcodes.items()):
            if name.endswith(suffix):
                return rcode, []
        addresses = [] if name == ZONE else self.records.get(name)
        if addresses is None:
            return dns.rcode.NXDOMAIN, []
        kinds = {False: dns.rdatatype.A, True: dns.rdatatype.AAAA}
        return dns.rcode.NOERROR, [a for a in addresses if kinds[":" in a] == kind]


def _record(name, kind, data):
    return name + struct.pack("!HHIH", kind, 1, 30, len(data)) + data


_APEX = dns.name.from_text(ZONE).to_wire()
_SOA = _record(_APEX, dns.rdatatype.SOA, _APEX * 2 + struct.pack("!5I", 1, 1, 1, 1, 30))


def _bind(host, port):
    """A UDP and a TCP socket on one port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for _ in range(50):
        tcp = socket.create_server((host, port), family=family)
        udp = socket.socket(family, socket.SOCK_DGRAM)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        try:
            udp.bind((host, tcp.getsockname()[1]))
        except OSError:
            tcp.close()
            udp.close()
        else:
            return udp, tcp
    raise OSError(f"no port on {host} is free for both UDP and TCP")
