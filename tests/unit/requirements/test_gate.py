"""One pod's requirements hold the whole group, and every pod says which."""

import socket

from tests.rig.job import eventually, free_port
from tests.unit.requirements.servers import Listener


def test_every_pod_names_the_unmet_requirement_without_its_credentials(make_job, web):
    job = make_job(3)
    target = "/hidden?token=sesame"
    web.pages[target] = (503, b"sesame")
    url = f"http://me:sesame@127.0.0.1:{web.port}{target}"
    pods = [job.start(0), job.start(1), job.start(2, env={"MUSTER_REQUIRE": url})]

    for pod in pods:
        assert f"waits on http://127.0.0.1:{web.port} [" in pod.up().says("HTTP 503")
        assert pod.stays_shut(0)
    seen = [pod.get(path).text for pod in pods for path in ("/ready", "/peers", "/metrics", "/")]
    web.pages[target] = (200, b"")

    assert all(pod.opens() for pod in pods)
    assert not any("sesame" in text for text in seen + [pod.log for pod in pods])
    assert not any("/hidden" in text for text in [*seen, pods[0].log, pods[1].log])
    assert f"http://***@127.0.0.1:{web.port}/hidden?token=***" in pods[2].log


def test_all_must_be_met_and_each_stays_met_until_release(make_job, dns, tmp_path):
    job, port = make_job(1), free_port()
    urls = f"tcp://127.0.0.1:{port} dns://db file://{tmp_path}/data"
    pod = job.start(0, env={"MUSTER_REQUIRE": urls}).up()
    assert pod.stays_shut()

    with Listener(port=port) as listener:
        eventually(lambda: listener.callers)
    dns.records["db.ml.svc.cluster.local"] = ["127.0.0.1"]
    assert pod.stays_shut()
    (tmp_path / "data").touch()

    assert pod.opens()


def test_a_check_that_hangs_delays_no_other(make_job):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = [f"http://127.0.0.1:{silent.getsockname()[1]}/{number}" for number in range(3)]
        make_job(1).start(0, env={"MUSTER_REQUIRE": " ".join(urls)})
        silent.settimeout(30)

        calls = [silent.accept()[0] for _ in urls]

    targets = {call.recv(4096).split()[1] for call in calls}
    assert targets == {b"/0", b"/1", b"/2"}
    for call in calls:
        with call:
            call.setblocking(False)
            assert is_open(call)


def is_open(connection):
    try:
        return bool(connection.recv(1))
    except BlockingIOError:
        return True
