"""A hostfile gives the hosts of its clean form, or a message that names the line."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.config.hostfile import parse_hostfile
from sidecar.errors import ConfigError
from tests.unit.config.pods import hosts_of, pod, refusal, settings

HOSTS = ["job-0.job", "job-1.job", "10.0.0.3"]
SLOTS = ["", ":8", " slots=8", "\tslots=8 max_slots=16", " slots = 8", " 8", ":8 ifhn=eth0"]


@st.composite
def saved_files(draw):
    lines = []
    for host in HOSTS:
        lines += draw(st.lists(st.sampled_from(["", " \t", "# nœud: a b", "#old"]), max_size=2))
        lines.append(
            draw(st.sampled_from(["", "  ", "\t", "mpiuser@"]))
            + draw(st.sampled_from([host, host.upper(), host + "."]))
            + draw(st.sampled_from(SLOTS))
            + draw(st.sampled_from(["", " ", "\xa0", " # rack 2"]))
        )
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text = ending.join(lines) + ending * draw(st.integers(0, 2))
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))


@given(saved_files())
def test_reads_as_the_clean_file(content):
    assert parse_hostfile(content, "hosts") == HOSTS


def test_ipv6_groups_are_not_slots():
    assert parse_hostfile(b"fd00::8\n[FD00::9]:8\n", "hosts") == ["fd00::8", "fd00::9"]


def test_a_comment_may_be_in_any_encoding():
    assert parse_hostfile("# nœud\na\n".encode("cp1252"), "hosts") == ["a"]


@pytest.mark.parametrize(
    "line", ["b c", "b,c", "b:eight", "b slots=", "http://b", "A.", "10.0.0.256", "b" * 64, "\0"]
)
def test_a_bad_line_is_named(line):
    with pytest.raises(ConfigError, match=r"^hosts, line 3: "):
        parse_hostfile(f"# pods\r\na\r\n{line}\r\n".encode(), "hosts")


@given(st.binary(max_size=40) | st.text("ab1:.@=[]# \n\r", max_size=20).map(str.encode))
def test_any_bytes_give_hosts_or_one_line(content):
    try:
        hosts = parse_hostfile(content, "hosts")
    except ConfigError as error:
        hosts, message = None, str(error)

    if hosts:
        assert parse_hostfile("\n".join(hosts).encode(), "hosts") == hosts
    else:
        assert message.isprintable()


def test_slots_are_not_ports(tmp_path):
    (tmp_path / "hostfile").write_text("job-0.job:8\njob-1.job:8\n")

    made = settings(pod("job-1", "job"), peers_file=str(tmp_path / "hostfile"))

    assert (hosts_of(made), made.rank) == (HOSTS[:2], 1)
    assert {peer.port for peer in made.roster} == {7411}


@pytest.mark.parametrize(
    ("path", "cause"),
    [("/dev/null", "names no pods"), ("/dev/zero", "over 8 MiB"), ("/", "directory")],
)
def test_what_is_no_hostfile(path, cause):
    assert cause in refusal(peers_file=path)
