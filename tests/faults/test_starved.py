"""A sidecar that is short of CPU finds its peers all the same, and still gives up on the silent."""

import asyncio
import signal
import socket
import time

import pytest
import uvloop

from sidecar.messages.observation import Symptom, identify
from sidecar.messages.states import Cause
from sidecar.probes import peer, peer_transport
from sidecar.roster import Endpoint, parse_peers

PATIENCE = 0.005


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(peer_transport, "_CONNECT_PATIENCE", PATIENCE)


def ask_while_starved(address, port, patience=PATIENCE):
    """Every turn of the loop takes longer than a connection may."""
    ours = identify(parse_peers("job-{rank}.svc", 2, port), 1, "", "ml")
    probe = peer.PeerProbe(ours, 0, Endpoint("job-0.svc", port))

    def hog():
        time.sleep(2 * PATIENCE)
        asyncio.get_running_loop().call_soon(hog)

    async def ask():
        hog()
        try:
            return await probe.ask(address, "", patience)
        finally:
            probe.hang_up()

    return uvloop.run(ask())


def test_a_peer_that_answers_is_heard(make_job):
    job = make_job(2)
    leader = job.start(0).up()

    seen = ask_while_starved(leader.host, job.port)

    assert (seen.cause, seen.detail) == (None, "")
    assert seen.answer.report.identity.rank == 0


def test_a_connection_that_is_never_made_times_out():
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        address = server.getsockname()
        with socket.create_connection(address):  # fills the queue, so later packets are dropped
            seen = ask_while_starved(*address, patience=30)

    assert (seen.cause, seen.detail) == (Cause.UNREACHABLE, Symptom.TIMED_OUT)


def test_an_answer_that_never_comes_times_out():
    with socket.create_server(("127.0.0.1", 0)) as server:
        seen = ask_while_starved(*server.getsockname())

    assert (seen.cause, seen.detail) == (Cause.NOT_MUSTER, Symptom.SILENT)


def test_a_command_that_finished_before_its_sidecar_could_read_is_no_failure(make_job):
    job = make_job(1)
    state = ["--state-dir", job.state_dir(0)]
    sidecar = job.start(0, *state)
    assert sidecar.opens()
    sidecar.signal(signal.SIGSTOP)

    wrapper = job.muster("wait", *state, "--after-init", "--no-launch-env", "--", "true")
    assert wrapper.exit_code() == 0
    sidecar.signal(signal.SIGCONT)

    assert sidecar.says("finished")
    assert sidecar.get("/peers").json["failures"] == []
