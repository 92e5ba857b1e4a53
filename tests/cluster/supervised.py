"""A trainer that says when each attempt starts, and crashes or finishes on request."""

import re

from tests.cluster.namespace import until
from tests.cluster.workloads import headless, workload
from tests.unit.manifests.command import pod_spec, trainer_of

# On SIGTERM it exits 0, as one that saves a checkpoint does.
_SCRIPT = """
trap 'date "+crashed at %s.%N"; exit 7' USR1
trap 'exit 0' USR2 TERM
cut -d' ' -f4 /proc/self/stat >/dev/shm/pid
date "+attempt $MUSTER_ATTEMPT started at %s.%N"
sleep infinity & wait
"""


def manifest(kind, size):
    """A Job, or a StatefulSet with its Service."""
    made = workload(kind)
    made["spec"] |= dict.fromkeys(
        ("completions", "parallelism") if kind == "job" else ("replicas",), size
    )
    pod_spec(made)["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    trainer_of(made)["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
    trainer_of(made)["command"] = ["sh", "-c", _SCRIPT]
    return made if kind == "job" else [made, headless("peers", {"app": "train"})]


def start_times(namespace, pods, attempt):
    def started(pod):
        return re.search(rf"attempt {attempt} started at (\S+)", namespace.output(pod))

    return [float(until(lambda p=p: started(p), f"attempt {attempt} on {p}")[1]) for p in pods]


def crash(namespace, pod):
    _signal(namespace, pod, "USR1")


def finish(namespace, pod):
    _signal(namespace, pod, "USR2")


def crash_time(namespace, pod):
    return float(re.findall(r"crashed at (\S+)", namespace.output(pod))[-1])


def _signal(namespace, pod, name):
    # The container may end before `exec` does.
    namespace.attempt(
        "exec", pod, "-c", "trainer", "--", "sh", "-c", f"kill -{name} $(cat /dev/shm/pid)"
    )
