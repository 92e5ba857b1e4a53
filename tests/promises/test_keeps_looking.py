"""Promise 8: after release, peers, names and requirements are still watched."""

import re
import signal

from tests.rig.job import eventually


def test_a_lost_peer_shows_and_so_does_its_return(make_job):
    job = make_job(3)
    pods = job.start_all()
    assert all(pod.opens() for pod in pods)

    pods[2].kill()

    pods[1].sees(2, "refused")
    eventually(lambda: re.search(r"(?m)^muster_whole\S* 0", pods[1].get("/metrics").text))
    job.start(2)
    assert pods[1].get("/ready?live=true&wait=20").status == 200


def test_a_silent_death_a_deleted_record_and_a_lost_requirement_all_show(make_job, tmp_path):
    job, data = make_job(4), tmp_path / "data"
    data.touch()
    pods = [job.start(0, "--require", data.as_uri()), *map(job.start, (1, 2, 3))]
    assert all(pod.opens() for pod in pods)

    data.unlink()
    pods[1].signal(signal.SIGSTOP)
    job.unpublish(2)

    def reasons():
        return [peer["reason"] for peer in pods[3].get("/peers").json["peers"]]

    eventually(lambda: reasons() == ["blocked", "unreachable", "no_dns_record", None], 60)
    data.touch()
    pods[1].signal(signal.SIGCONT)
    job.publish(2)
    assert pods[3].get("/ready?live=true&wait=40", 50).status == 200
