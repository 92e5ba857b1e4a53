"""DNS messages as bytes. Replies matter for their code and their addresses, so only those are
read: parsing whole replies took a third of a sidecar's time during a start.
"""

import secrets
import socket
import struct
from functools import lru_cache

import dns.exception
import dns.flags
import dns.name
import dns.rcode
import dns.rdataclass
import dns.rdatatype

_HEADER = struct.Struct("!2s5H")  # id, flags, and how many records each section has
_RECORD = struct.Struct("!HHIH")  # after its name: type, class, time to live, and length
_IS_REPLY, _TRUNCATED = int(dns.flags.QR), int(dns.flags.TC)
_RCODES = [dns.rcode.Rcode.make(code) for code in range(16)]
_FAMILIES: dict[int, int] = {dns.rdatatype.A: socket.AF_INET, dns.rdatatype.AAAA: socket.AF_INET6}


class DnsQuestion:
    def __init__(self, name: str, kind: int) -> None:
        self.id, self.kind = secrets.token_bytes(2), kind
        self.body = _encode(name) + struct.pack("!HH", kind, dns.rdataclass.IN)
        self.wire = _HEADER.pack(self.id, dns.flags.RD, 1, 0, 0, 0) + self.body


class DnsReply:
    """Raises FormError if `wire` is no reply to `question`."""

    def __init__(self, question: DnsQuestion, wire: bytes) -> None:
        if len(wire) < _HEADER.size:
            raise dns.exception.FormError
        its_id, flags, questions, answers, _, _ = _HEADER.unpack_from(wire)
        self.rcode = _RCODES[flags & 0xF]
        self.truncated = bool(flags & _TRUNCATED)
        self._wire = wire
        echoed = wire[_HEADER.size :].lower().startswith(question.body.lower())
        # A server that turns a question down may leave it out.
        turned_down = not questions and self.rcode not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN)
        if its_id != question.id or not flags & _IS_REPLY or not (echoed or turned_down):
            raise dns.exception.FormError
        readable = answers and questions == 1 and not self.truncated
        self.addresses = _addresses(question, wire, answers) if readable else []

    def zone(self) -> str | None:
        """The name of the zone that a denial comes from."""
        from dns.message import from_wire  # slow to load, and the last pod to start needs none

        try:
            authority = from_wire(self._wire, ignore_trailing=True).authority
        except dns.exception.DNSException:
            return None
        return next((str(r.name) for r in authority[:1] if r.rdtype == dns.rdatatype.SOA), None)


def _addresses(question: DnsQuestion, wire: bytes, records: int) -> list[str]:
    """Those of the kind asked for. The server follows CNAMEs, and lists their targets."""
    found, at = [], len(question.wire)
    try:
        for _ in range(records):
            while 0 < wire[at] < 0xC0:  # a name ends in an empty label, or in a pointer
                at += 1 + wire[at]
            at += 2 if wire[at] else 1
            kind, its_class, _, length = _RECORD.unpack_from(wire, at)
            at += _RECORD.size + length
            if kind == question.kind and kind in _FAMILIES and its_class == dns.rdataclass.IN:
                found.append(socket.inet_ntop(_FAMILIES[kind], wire[at - length : at]))
    except (IndexError, ValueError, struct.error):
        raise dns.exception.FormError from None
    if at > len(wire):
        raise dns.exception.FormError
    return list(dict.fromkeys(found))


@lru_cache(maxsize=4096)
def _encode(name: str) -> bytes:
    return dns.name.from_text(name).to_wire() or b""
