"""Groups in known states, and ways to read them."""

import http.client
import signal
import subprocess
import time
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from tests.rig.job import MUSTER, eventually


def stuck(job):
    """Of five ranks, 0 and 1 are ready, 2 lacks a file, 3 refuses and 4 has no DNS record."""
    pods = [start_on_node(job, 0).up()]
    pods[0].sees(4, "no_dns_record")  # so this is the oldest problem
    job.publish(3)
    pods.append(start_on_node(job, 1))
    pods.append(start_on_node(job, 2, "--require", f"file://{job.directory}/data"))
    expected = [None, None, "blocked", "refused", "no_dns_record"]
    for pod in pods:
        pod.up()
    for pod in pods:
        eventually(lambda pod=pod: "rank 2 waits on" in str(pod.get("/peers").json["problems"]))
        pod.says("2/5 present")
        for rank, reason in enumerate(expected):
            pod.sees(rank, reason)
        # Until ranks 1 and 2 have found each other, their link is a fourth problem.
        eventually(lambda pod=pod: len(pod.get("/peers").json["problems"]) == 3)
    return pods


def unstick(job, pods):
    """Rank 4 comes last."""
    (job.directory / "data").touch()
    pods.append(start_on_node(job, 3).up())
    pods[0].says("4/5 present")
    pods.append(start_on_node(job, 4))
    assert all(pod.opens() for pod in pods)
    for pod in pods:
        pod.says("5/5 present; released; rank 4")


def stall(pod):
    pod.signal(signal.SIGSTOP)
    time.sleep(2)
    pod.signal(signal.SIGCONT)


def start_on_node(job, rank, *args):
    return job.start(rank, *args, env={"MUSTER_NODE_NAME": f"gpu-{rank}"})


def large(job, missing):
    """One pod that finds all but the `missing` ranks in its hosts file."""
    found = [rank for rank in range(job.size) if rank not in missing]
    (job.directory / "hosts").write_text("".join(f"{job.address(r)} job-{r}.svc\n" for r in found))
    pod = job.start(0, "--peer-check", "dns").up()
    pod.says(f"{len(found)}/{job.size} present", 60)
    for rank in missing:
        pod.sees(rank, "no_dns_record")
    return pod


def status(job, *args, env=None, prefix=()):
    command, env = [*prefix, *MUSTER, "status", *args], job.env | (env or {})
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def probe(pod, source="127.0.0.1"):
    """The status and text that a kubelet at `source` gets."""
    with closing(http.client.HTTPConnection(pod.host, pod.port, 30, (source, 0))) as connection:
        connection.request("GET", "/v1/events", headers={"User-Agent": "kube-probe/1.34"})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def targets(job):
    return [f"{job.address(rank)}:{job.port}" for rank in range(job.size)]


def samples(text):
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def metric(pod, name, *labels):
    """The value of `name`; or with `labels`, its series as {their values: value}."""
    found = {
        tuple(each.labels[label] for label in labels): each.value
        for each in samples(pod.get("/metrics").text)
        if each.name == name
    }
    if not labels:
        return found[()]
    return {key if len(key) > 1 else key[0]: value for key, value in found.items()}
