import contextlib
from ipaddress import ip_address

import dns.exception
import dns.message
import dns.rrset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.probes.dns.wire import DnsQuestion, DnsReply

names = st.from_regex(r"([a-z0-9_-]{1,20}\.){1,6}", fullmatch=True)


def genuine(question):
    reply = dns.message.make_response(dns.message.from_wire(question.wire))
    reply.answer.append(dns.rrset.from_text(reply.question[0].name, 5, "IN", "A", "10.0.0.1"))
    return reply.to_wire()


@given(names, st.integers(1, 65534))
def test_a_question_reads_back_as_it_was_asked(name, kind):
    (asked,) = dns.message.from_wire(DnsQuestion(name, kind).wire).question

    assert (str(asked.name), asked.rdtype) == (name, kind)


def test_a_reply_to_another_question_is_refused():
    ours, other = DnsQuestion("a.example.", 1), DnsQuestion("b.example.", 1)
    assert DnsReply(ours, genuine(ours)).addresses == ["10.0.0.1"]

    for wire in (ours.id + genuine(other)[2:], ours.wire):
        with pytest.raises(dns.exception.FormError):
            DnsReply(ours, wire)


@given(names, names, st.lists(st.ip_addresses(), max_size=5, unique=True), st.sampled_from([4, 6]))
def test_addresses_are_read_as_dnspython_wrote_them(name, target, addresses, version):
    question = DnsQuestion(name, {4: 1, 6: 28}[version])
    reply = dns.message.make_response(dns.message.from_wire(question.wire))
    reply.answer.append(dns.rrset.from_text(name, 5, "IN", "CNAME", target))
    for address in addresses:
        kind = {4: "A", 6: "AAAA"}[address.version]
        reply.answer.append(dns.rrset.from_text(target, 5, "IN", kind, str(address)))

    found = DnsReply(question, reply.to_wire()).addresses

    assert list(map(ip_address, found)) == [each for each in addresses if each.version == version]


@given(st.integers(0, 43), st.binary(max_size=6), st.booleans())
def test_a_damaged_reply_is_read_or_refused(at, noise, cut):
    question = DnsQuestion("a.example.", 1)
    wire = genuine(question)
    damaged = wire[:at] + noise + (b"" if cut else wire[at + len(noise) :])

    with contextlib.suppress(dns.exception.DNSException):
        reply = DnsReply(question, damaged)

        assert damaged[:2] == question.id
        assert reply.zone() is None or reply.zone().endswith(".")
