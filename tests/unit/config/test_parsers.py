"""Each parser reads back what was written, and meets anything else with one clear line."""

import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.config.discovery.slurm import parse_node_list
from sidecar.config.pod import parse_hosts, parse_resolv_conf
from sidecar.errors import ConfigError
from sidecar.roster import Endpoint, parse_peers

labels = st.builds(str.__add__, st.sampled_from("abz"), st.text("ab09", max_size=5))
names = st.lists(labels, min_size=1, max_size=3).map(".".join)
addresses = st.ip_addresses().map(str)
ports = st.integers(1, 65535)
spans = st.tuples(st.integers(0, 120), st.integers(1, 4))


def outcome(parse, *arguments):
    """What `parse` returns, or None if it refuses in one line that says what to do."""
    try:
        return parse(*arguments)
    except ConfigError as error:
        message = str(error)
    assert message.isprintable()
    assert len(message) < 400
    return None


@given(
    st.lists(st.builds(Endpoint, names | addresses, ports), min_size=1, max_size=5, unique=True),
    st.sampled_from([",", " ", ", ", "\n"]),
)
def test_peers_read_back(roster, separator):
    assert parse_peers(separator.join(map(str, roster)).upper(), None, 1) == tuple(roster)


@given(spans, st.integers(1, 4))
def test_a_peer_range_counts_as_the_shell_does(span, width):
    first, count = span
    text = f"m,w-{{{first:0{width}}..{first + count - 1}}}.s"

    assert [peer.host for peer in parse_peers(text, count + 1, 1)] == [
        "m",
        *(f"w-{number:0{width}}.s" for number in range(first, first + count)),
    ]


@given(
    st.lists(st.sampled_from([*"a1.:,[]{}- ", "{rank}", "{0..2}", "..", "\x1b", "é"])).map("".join),
    st.none() | st.integers(-1, 3),
)
def test_any_peer_text_gives_a_roster_that_reads_back(text, size):
    if roster := outcome(parse_peers, text, size, 7411):
        assert parse_peers(",".join(map(str, roster)), size, 1) == roster


@given(st.lists(st.tuples(labels, st.lists(spans, max_size=3), st.integers(1, 4)), min_size=1))
def test_slurm_lists_read_back(groups):
    words, expected = [], []
    for prefix, its_spans, width in groups:
        parts = [
            f"{first:0{width}}" + (f"-{first + count - 1:0{width}}" if count > 1 else "")
            for first, count in its_spans
        ]
        words.append(f"{prefix}[{','.join(parts)}]" if parts else prefix)
        numbers = [first + step for first, count in its_spans for step in range(count)]
        expected += [f"{prefix}{number:0{width}}" for number in numbers] or [prefix]

    assert parse_node_list(",".join(words), "list") == expected


def test_slurm_brackets_multiply():
    assert parse_node_list("r[1-2]n[9-10]-ib x", "list") == [
        *("r1n9-ib", "r1n10-ib", "r2n9-ib", "r2n10-ib", "x")
    ]


@given(st.text("n019,-[] \n", max_size=14))
def test_any_slurm_text_gives_plain_names(text):
    for host in outcome(parse_node_list, text, "list") or []:
        assert host
        assert not set(host) & set("[], \n")


@pytest.mark.parametrize("text", ["n[1-999999999]", "n" + "[0-99]" * 9, "n[0-9999],m[0-9999]"])
def test_a_huge_slurm_list_is_refused_before_it_is_made(text):
    with pytest.raises(ConfigError, match="16,384"):
        parse_node_list(text, "list")


@given(
    st.lists(addresses, min_size=1, max_size=5),
    st.lists(names, min_size=1, max_size=4),
    st.integers(0, 20),
    st.sampled_from(["\n", "\r\n", "\n# nameserver 192.0.2.1\n", "\n; note\nnameserver junk\n"]),
)
def test_resolv_conf_reads_as_in_glibc(servers, search, ndots, between):
    lines = ["search overridden", *(f"nameserver\t{server}" for server in servers)]
    lines += [f"search {' '.join(search)}", f"options timeout:1 ndots:{ndots}"]

    config = parse_resolv_conf(between.join(lines), "pod", {})

    assert config.servers == tuple(Endpoint(server, 53) for server in servers[:3])
    assert (config.search, config.ndots) == (tuple(search), min(ndots, 15))


WORDS = ["nameserver", "search", "domain", "options", "ndots:", "::1", "10.0.0.1", "%", "#", "."]
word_salad = st.lists(st.sampled_from([*WORDS, " ", " ", "\n"]) | st.text(max_size=2)).map("".join)


@given(word_salad)
def test_any_resolv_conf_gives_usable_settings(text):
    config = parse_resolv_conf(text, "pod", {})

    assert 1 <= len(config.servers) <= 3
    assert all(ipaddress.ip_address(host.partition("%")[0]) for host, _ in config.servers)
    assert all(config.search)
    assert 0 <= config.ndots <= 15


def test_resolver_variables_beat_the_file():
    environ = {"LOCALDOMAIN": "ml.svc.corp.test", "RES_OPTIONS": "ndots:2 use-vc"}

    config = parse_resolv_conf("search other\noptions ndots:5", "pod", environ)

    assert (config.namespace, config.cluster_domain) == ("ml", "corp.test")
    assert (config.ndots, config.tcp_only) == (2, True)


@given(st.lists(st.tuples(addresses, st.lists(names, min_size=1, max_size=3)), max_size=5))
def test_hosts_file_reads_back(lines):
    text = "".join(f"{address}\t{' '.join(row).upper()} # not-a-name\r\n" for address, row in lines)

    hosts = parse_hosts(text)

    assert {(name, address) for name in hosts for address in hosts[name]} == {
        (name, address) for address, row in lines for name in row
    }


@given(word_salad)
def test_any_hosts_file_gives_only_addresses(text):
    for listed in parse_hosts(text).values():
        assert len(set(map(ipaddress.ip_address, listed))) == len(listed)
