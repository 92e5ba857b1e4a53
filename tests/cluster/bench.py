"""How long the gates take on the cluster that `kubectl` points at, beside a `getent` loop.

The variants take turns, so that a slow minute costs them alike, and every run is counted.
"""

import argparse
import statistics
import sys
import time

from tests.cluster import supervised
from tests.cluster.namespace import Namespace
from tests.cluster.workloads import IMAGE, RESTRICTED, TRAINER_IMAGE, injected, workload
from tests.unit.manifests import operators
from tests.unit.manifests.command import pod_spec

GUARANTEED = {"limits": {"cpu": "250m", "memory": "64Mi"}}
VARIANTS = {
    "loop": [],
    "init": ["--gate", "init"],
    "init-no-pull": ["--gate", "init", "--pre-pull", "false"],
    "exec": ["--gate", "exec"],
    "probe": ["--gate", "probe"],
    "init-guaranteed": ["--gate", "init"],
}


def manifests(variant, name, size):
    """Each run has its own name, so that none finds another's answers in a DNS cache."""
    leader = f"{name}-0.muster-{name}"
    job = workload("job", leader) | {"metadata": {"name": name}}
    job["spec"] |= {"completions": size, "parallelism": size}
    if variant.endswith("guaranteed"):
        pod_spec(job)["containers"][0]["resources"] = GUARANTEED
    job, service = injected(job, *VARIANTS[variant])
    if variant == "loop":
        loop = ["sh", "-c", f"until getent hosts {leader}; do sleep 1; done"]
        pod_spec(job)["initContainers"] = [
            {"name": "wait", "image": TRAINER_IMAGE, "command": loop, "securityContext": RESTRICTED}
        ]
    return job, service


def together(namespace, job, service):
    began = time.time()
    namespace.apply(service, job)
    namespace.await_job(job["metadata"]["name"], "Complete")
    return began, namespace.start_times(namespace.pods(job["spec"]["completions"]))


def late_leader(namespace, job, service):
    leader, *rest = pods = operators.job(job)
    namespace.apply(service, *rest)
    time.sleep(5)
    began = time.time()
    namespace.apply(leader)
    # A wait on the server, so that polling takes no processor time from the pods.
    namespace.kubectl(
        "wait", "pods", "--all", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s"
    )
    return began, namespace.start_times([pod["metadata"]["name"] for pod in pods])


def restarts(size):
    """Three crashes, 30 s apart: too old for Muster's back-off, but not for the kubelet's."""
    namespace = Namespace()
    try:
        job = supervised.manifest("job", size)
        namespace.apply(*injected(job, "--restarts", "3"))
        pods = namespace.pods(size)
        supervised.start_times(namespace, pods, 0)
        print("crash  rank  to the last rank's new start (target: 0.5 s)")
        for attempt, pause in enumerate((12, 27, 27), 1):
            time.sleep(pause)
            rank = attempt % size
            supervised.crash(namespace, pods[rank])
            time.sleep(3)  # so that reading the logs takes no processor time from the restart
            last = max(supervised.start_times(namespace, pods, attempt))
            print(
                f"{attempt:5} {rank:5}  {last - supervised.crash_time(namespace, pods[rank]):.3f} s"
            )
    finally:
        namespace.close()


def main():
    parser = argparse.ArgumentParser(prog="make bench-cluster ARGS=...", description=__doc__)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS)[:4])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--pods", type=int, default=2)
    parser.add_argument("--late-leader", action="store_true", help="create it 5 s after the rest")
    parser.add_argument("--restarts", action="store_true", help="time restarts instead of starts")
    options = parser.parse_args()
    if not IMAGE:
        sys.exit("set MUSTER_TEST_IMAGE to a Muster image that kubectl's cluster can run")
    if options.restarts:
        restarts(options.pods)
        return
    scenario = late_leader if options.late_leader else together
    results = {variant: [] for variant in options.variants}
    namespace = Namespace()
    try:
        for run in range(options.runs):
            for variant, found in results.items():
                objects = manifests(variant, f"{variant}-r{run}", options.pods)
                began, starts = scenario(namespace, *objects)
                found.append((max(starts) - began, max(starts) - min(starts)))
                namespace.clear()
    finally:
        namespace.close()

    first = statistics.median(last for last, _ in results[options.variants[0]])
    print(f"{'':16} last start  ratio  spread  every run")
    for variant, found in results.items():
        last, spread = map(statistics.median, zip(*found, strict=True))
        runs = " ".join(f"{each:.2f}" for each, _ in found)
        print(f"{variant:16} {last:8.2f} s {last / first:6.2f} {spread:5.3f} s  {runs}")


if __name__ == "__main__":
    main()
