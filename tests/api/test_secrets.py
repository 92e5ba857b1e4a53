"""What a check or a requirement is given stays in its own pod."""

from tests.api.scenes import metric, probe
from tests.rig.job import eventually, free_port
from tests.rig.supervised import Supervised

SECRET = "s3cr3t"
ROUTES = ["/ready", "/peers", "/metrics", "/env", "/v1/report", "/v1/report?rank=1", "/v1/ranks"]


def test_no_route_of_any_pod_and_no_other_log_has_a_secret(make_job):
    job, closed = make_job(3), f"127.0.0.1:{free_port()}"
    pods = Supervised(job)
    pods.env = {"MUSTER_EXPLAIN_AFTER": "0"}
    pods.start(0, "--agree", f"echo {SECRET}-a")
    pods.start(1, "--agree", f"echo {SECRET}-b", "--check", f"TOKEN={SECRET} ls /{SECRET}")
    urls = [
        f"http://{SECRET}:{SECRET}@{closed}/hook/{SECRET}?{SECRET}={SECRET}#{SECRET}",
        f"https://{closed}/{SECRET}",
        f"dask://{closed}/{SECRET}?workers=2",
    ]
    pods.start(2, *(word for url in urls for word in ("--require", url)))
    leader = pods.sidecars[0].up()
    eventually(lambda: "[exit 2]" in (leader.peer(1)["detail"] or ""))
    eventually(lambda: "connection refused" in (leader.peer(2)["detail"] or ""))

    sidecars = pods.sidecars.values()
    answers = [pod.get(route).text for pod in sidecars for route in ROUTES]
    answers += [probe(pod)[1] for pod in sidecars]

    assert [text for text in answers if SECRET in text] == []
    assert SECRET not in leader.log.replace(f"{SECRET}-a", "")
    assert "ls" in leader.peer(1)["detail"]
    assert all(
        closed in label
        for label in metric(pods.sidecars[2], "muster_requirement_met", "requirement")
    )
    assert SECRET in pods.waiters[1].log
