"""Twin runs of `inject` with no option: the trainer cannot tell that Muster is there."""

import json
import re
import time

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import fail_apart, injected, job_of, unscheduled
from tests.unit.manifests.command import pod_spec, sidecar_of, trainer_of

pytestmark = pytest.mark.cluster

# It describes what it was given, prints awkward output, and ends in a different way on each rank.
DESCRIBE = r"""
import ctypes, json, os, resource, sys, threading

status = dict(line.split(":\t", 1) for line in open("/proc/self/status"))
given = {name: status[name] for name in ("SigBlk", "SigIgn", "Umask", "Uid", "Gid", "CapEff")}
given |= {
    "environment": dict(os.environ),
    # The hook keeps its own channel from 512 up, where no program expects a number to be free.
    "descriptors": sorted(name for name in os.listdir("/proc/self/fd") if int(name) < 512),
    "terminals": [os.isatty(number) for number in range(3)],
    "foreground": os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp(),
    "buffering": [sys.stdout.line_buffering, sys.stdout.write_through],
    "files": resource.getrlimit(resource.RLIMIT_NOFILE),
    "threads": threading.active_count(),
    "directory": os.getcwd(),
}
print(json.dumps(given), flush=True)
sys.stdout.buffer.write(b"x" * 200_000 + b"\n50%\r100%\n\xff\x00 and no newline")
sys.stdout.flush()
rank = int(os.environ["JOB_COMPLETION_INDEX"])
if rank:
    open("/dev/termination-log", "w").write("the trainer's own message")
if rank == 2:
    ctypes.string_at(0)
sys.exit(7 * rank)
"""
# A server that answers its probe, says which signals it gets, and saves when it is told to stop.
SERVE = """
import http.server, signal, sys, time

def save(*_):
    time.sleep(3)
    open("/dev/termination-log", "w").write("saved")
    sys.exit(0)

signal.signal(signal.SIGTERM, save)
for each in (signal.SIGUSR1, signal.SIGHUP, signal.SIGINT):
    signal.signal(each, lambda number, _: print("got", number, flush=True))
http.server.SimpleHTTPRequestHandler.log_message = lambda *_: None
server = http.server.HTTPServer(("", 8000), http.server.SimpleHTTPRequestHandler)
server.handle_error = lambda *_: None  # A probe may hang up before its answer.
print("serving", flush=True)
server.serve_forever()
"""


def python_job(size, script, **pod_fields):
    job = fail_apart(job_of(size, **pod_fields))
    trainer_of(job)["command"] = ["python3", "-c", script]
    return job


def start_twins(bare, namespace, job):
    objects = injected(job)
    assert trainer_of(objects)["command"] != trainer_of(job)["command"]
    bare.apply(job)
    namespace.apply(*objects)


def ending(namespace, pod):
    def ended():
        return namespace.statuses(pod).get("trainer", {"state": {}})["state"].get("terminated")

    return until(ended, f"the trainer of {pod} to end")


def story(namespace, pod):
    ended = ending(namespace, pod)
    given, _, output = namespace.output(pod).partition("\n")
    given = json.loads(given)
    variables = given.pop("environment")
    # The hook's directory is the one thing on PYTHONPATH that is ours.
    paths = [path for path in variables.pop("PYTHONPATH").split(":") if "muster" not in path]
    variables = {name: value for name, value in variables.items() if not name.startswith("MUSTER_")}
    if given["terminals"] == [False] * 3:  # That job fails, and Muster says who was first.
        output = re.sub(r"muster: .*failed first.*\n", "", output)
    return given, variables, paths, output, ended["exitCode"], ended.get("message")


@pytest.mark.parametrize("terminal", [False, True], ids=["pipes", "a terminal"])
def test_the_trainer_gets_the_same_surroundings_and_ends_the_same_way(bare, namespace, terminal):
    size = 1 if terminal else 3
    job = python_job(size, DESCRIBE)
    variables = {"PYTHONPATH": "/app", "LC_CTYPE": "C", "EMPTY": "", "ODD": "a b\n$x é"}
    trainer_of(job)["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    trainer_of(job).update(tty=terminal, stdin=terminal, workingDir="/usr")

    start_twins(bare, namespace, job)

    without, ours = ([story(each, pod) for pod in each.pods(size)] for each in (bare, namespace))
    for pair in zip(ours, without, strict=True):
        for with_muster, plain in zip(*pair, strict=True):
            assert with_muster == plain
    assert [code for *_, code, _ in ours] == [0, 7, 139][:size]
    assert ours[0][0]["terminals"] == [terminal] * 3


@pytest.mark.parametrize(
    ("probe", "late"),
    [
        pytest.param({}, 65, marks=pytest.mark.long),
        ({"initialDelaySeconds": 25, "periodSeconds": 2, "timeoutSeconds": 10}, 35),
    ],
    ids=["a default probe", "a quick probe"],
)
def test_probes_signals_and_the_checkpoint_work_as_they_did(bare, namespace, probe, late):
    job = python_job(2, SERVE, **unscheduled())
    check = {"httpGet": {"path": "/", "port": 8000}}
    trainer_of(job).update(livenessProbe=check | probe, readinessProbe=check | {"periodSeconds": 1})
    start_twins(bare, namespace, job)
    twins = {each: each.pods(2) for each in (bare, namespace)}
    for each, (first, _) in twins.items():
        each.schedule(first)
    namespace.await_present(twins[namespace][0], 1)
    time.sleep(late)
    for each, (_, last) in twins.items():
        each.schedule(last)

    for each, (first, _) in twins.items():
        each.kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=120s")
        for number in (10, 1, 2):
            each.kubectl("exec", first, "-c", "trainer", "--", "sh", "-c", f"kill -{number} 1")
            until(lambda e=each, p=first, n=number: f"got {n}\n" in e.output(p), "the signal")
        assert each.output(first) == "serving\ngot 10\ngot 1\ngot 2\n"
        assert "Killing" not in each.kubectl("get", "events")

        # The kubelet stops a pod whose deadline has passed as it stops a deleted one.
        each.kubectl("patch", "pod", first, "--patch", '{"spec": {"activeDeadlineSeconds": 1}}')

        ended = ending(each, first)
        assert (ended["exitCode"], ended["message"]) == (0, "saved")


def test_the_trainer_starts_by_the_deadline_though_its_sidecar_is_down(namespace):
    objects = injected(job_of(2, then="exit 0"), "--timeout", "8", "--on-timeout", "start")
    sidecar_of(objects)["env"].append({"name": "MUSTER_REQUIRE", "value": "typo"})
    assert pod_spec(objects)["containers"][0]["command"][0] != "sh"

    namespace.apply(*objects)

    namespace.await_job("train", "Complete")
    for pod in namespace.pods(2):
        assert namespace.has_started(pod)
        assert "starting anyway" in namespace.output(pod, "muster-wait")
