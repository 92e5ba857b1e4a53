"""Through the real command: a bad setting exits 2 with one line, and good ones start."""

import socket
import subprocess

import pytest

from tests.rig.job import MUSTER, eventually

PAIR = "--peers a,b --rank 0"
LONG = "j" * 59  # with "-999", the longest label that DNS allows

BAD = [
    ("--peers a,b --rank 2", "--rank: 2 is out of range"),
    ("--peers a,b --rank -1", "--rank: -1 is out of range"),
    ("--peers a,b --rank one", "--rank: 'one' is not a whole number"),
    ("--peers a,b,A. --rank 0", "listed twice, as ranks 0 and 2"),
    (f"--peers {'a' * 64} --rank 0", "DNS allows 63"),
    (f"--peers {'a.' * 127}a --rank 0", "DNS allows 253"),
    (f"--peers {LONG}-{{rank}}.svc --size 1001 --rank 0", "rank 1000: "),
    ("--peers a-{0..7} --size 16 --rank 0", "names 8 pods, but --size is 16"),
    ("--peers a-{0..16384} --rank 0", "1 to 16,384 pods"),
    ("--peers a-{rank} --size 16385 --rank 0", "1 to 16,384 pods"),
    ("--peers a-{rank} --rank 0", "needs --size"),
    ("", "no peers given"),
    ("--peers ,", "names no pods"),
    ("--peers a,b", "not in the peer list"),
    ("--peers-file /nonexistent/hosts", "/nonexistent/hosts: cannot be read"),
    (f"{PAIR} --peers-file hosts", "give one of them"),
    (f"{PAIR} --listen :70000", "--listen: '70000' is not a port"),
    (f"{PAIR} --needs-waiter", "set --state-dir"),
    (f"{PAIR} --peer-check ping", "use sidecar, dns or tcp:PORT"),
    (f"{PAIR} --leader-first", "set --master-port"),
    (f"{PAIR} --listen :29500", "the sidecar's own port"),
    (f"{PAIR} --require tcp://a:29500", "use --leader-first"),
    (f"{PAIR} --require redis://user:sesame@db", "'redis://***@db'"),
]


def only_line(process):
    assert process.exit_code() == 2, process.log
    [line] = process.log.splitlines()
    return line


@pytest.mark.parametrize(("arguments", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_setting(make_job, arguments, message):
    job = make_job(1)

    assert message in only_line(job.muster("serve", *arguments.split()))
    assert not job.dns.queries


def test_run_launches_nothing_after_a_bad_variable(make_job, tmp_path):
    env = {"MUSTER_PEERS": "a,b", "MUSTER_RANK": "2"}

    process = make_job(1).muster("run", "--", "touch", tmp_path / "ran", env=env)

    assert "out of range" in only_line(process)
    assert not (tmp_path / "ran").exists()


def test_port_in_use(make_job):
    job = make_job(1)

    with socket.create_server((job.address(0), job.port)):
        line = only_line(job.start(0))

    assert str(job.port) in line
    assert "--listen" in line


def test_a_name_that_just_fits_starts(make_job):
    sidecar = make_job(1000).start(999, "--peers", LONG + "-{rank}.svc")

    assert sidecar.up().get("/ready").json["size"] == 1000


def test_service_link_variables_are_not_settings(make_job):
    links = {
        "MUSTER_PORT": "tcp://127.0.0.1:7411",
        "MUSTER_SERVICE_HOST": "127.0.0.1",
        "MUSTER_MASTER_PORT": "tcp://127.0.0.1:80",
    }

    sidecar = make_job(1).start(0, env=links)

    assert sidecar.opens()
    assert sidecar.get("/env?format=json").json["MASTER_PORT"] == "29500"


def test_a_flag_beats_a_variable_which_beats_discovery(make_job, tmp_path):
    job = make_job(3)
    (tmp_path / "hostfile").write_bytes(b"\xef\xbb\xbfJOB-0.svc. slots=8\r\njob-1.svc:8\r\nx\r\n")
    env = {
        "MUSTER_PEERS": "a,b",
        "MUSTER_RANK": "1",
        "TPU_WORKER_HOSTNAMES": "c",
        "TPU_WORKER_ID": "0",
    }
    flags = ["--peers-file", tmp_path / "hostfile", "--listen", f"127.0.0.1:{job.port}"]

    answer = job.sidecar([*MUSTER, "serve", *flags], "127.0.0.1", env).up().get("/peers").json

    assert answer["rank"] == 1
    assert [peer["host"] for peer in answer["peers"]] == ["job-0.svc", "job-1.svc", "x"]


@pytest.mark.parametrize("arguments", ["--peers a,b --rank 2", "--no-such-flag"])
def test_in_a_gated_pod_it_explains_at_once_and_then_stays_for_the_kubelet(make_job, arguments):
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "MUSTER_NEEDS_WAITER": "true"}
    job = make_job(1)

    process = job.muster("serve", "--state-dir", job.state_dir(0), *arguments.split(), env=env)

    eventually(lambda: process.log)
    with pytest.raises(subprocess.TimeoutExpired):
        process.exit_code(timeout=1)
    assert process.exit_code() == 2
