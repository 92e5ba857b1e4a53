"""DNS messages as bytes. Most replies matter only for their code, so their records stay unparsed:
parsing every reply took a third of a sidecar's time during a start.
"""

import secrets
import struct
from functools import lru_cache

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdataclass
import dns.rrset

_HEADER = struct.Struct("!2s5H")  # id, flags, and how many records each section has


class Question:
    def __init__(self, name: str, kind: int) -> None:
        self.id = secrets.token_bytes(2)
        self.body = _encode(name) + struct.pack("!HH", kind, dns.rdataclass.IN)
        self.wire = _HEADER.pack(self.id, dns.flags.RD, 1, 0, 0, 0) + self.body


class Reply:
    """Raises FormError if `wire` is no reply to `question`."""

    def __init__(self, question: Question, wire: bytes) -> None:
        if len(wire) < _HEADER.size:
            raise dns.exception.FormError
        its_id, flags, questions, answers, _, _ = _HEADER.unpack_from(wire)
        self.rcode = dns.rcode.Rcode.make(flags & 0xF)
        self.truncated = bool(flags & int(dns.flags.TC))
        self._wire = wire
        echoed = wire[_HEADER.size :].lower().startswith(question.body.lower())
        # A server that turns a question down may leave it out.
        turned_down = not questions and self.rcode not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN)
        if its_id != question.id or not flags & int(dns.flags.QR) or not (echoed or turned_down):
            raise dns.exception.FormError
        self.answer = self._parse().answer if answers and not self.truncated else []

    def authority(self) -> list[dns.rrset.RRset]:
        try:
            return self._parse().authority
        except dns.exception.DNSException:
            return []

    def _parse(self) -> dns.message.Message:
        return dns.message.from_wire(self._wire, ignore_trailing=True)


@lru_cache(maxsize=4096)
def _encode(name: str) -> bytes:
    return dns.name.from_text(name).to_wire() or b""
