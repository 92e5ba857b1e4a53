"""What Muster costs a pod on the cluster that `kubectl` points at.

For starts, the variants take turns, so that a slow minute costs them alike, and every run is
counted. The first variant is the yardstick. `loop` waits with `getent`, and behind a DNS cache it
is slow. `lucky-loop` finds its name at the first try, so no loop can be quicker.
"""

import argparse
import re
import statistics
import sys
import time

from tests.cluster import supervised
from tests.cluster.namespace import Namespace, read
from tests.cluster.workloads import (
    IMAGE,
    RESTRICTED,
    STAY,
    TRAINER_IMAGE,
    headless,
    injected,
    job_of,
)
from tests.unit.manifests import operators
from tests.unit.manifests.command import pod_spec, trainer_of

GUARANTEED = {"limits": {"cpu": "250m", "memory": "256Mi"}}
VARIANTS = {
    "loop": [],
    "lucky-loop": [],
    "default": [],
    "no-diagnose": ["--no-diagnose"],
    "exec": ["--gate", "exec"],
    "probe": ["--gate", "probe"],
    "guaranteed": [],
}
# The resident and proportional sizes of our processes, in KiB. The brackets leave this one out.
MEMORY = """
for each in /proc/[0-9]*; do
  case $(tr '\\0' ' ' <$each/cmdline) in
    */muste[r]*/*) awk '/^[RP]ss:/ {printf "%s ", $2}' $each/smaps_rollup; echo ;;
  esac
done
"""


def manifests(variant, name, size):
    """Each run has its own name, so that none finds another's answers in a DNS cache."""
    job = job_of(size, name)
    if variant == "guaranteed":
        trainer_of(job)["resources"] = GUARANTEED
    if not variant.endswith("loop"):
        return injected(job, *VARIANTS[variant])
    wanted = f"{name}-0.muster-{name}" if variant == "loop" else "kubernetes.default"
    loop = ["sh", "-c", f"until getent hosts {wanted}; do sleep 1; done"]
    wait = {"name": "wait", "image": TRAINER_IMAGE, "command": loop, "securityContext": RESTRICTED}
    pod_spec(job).update(subdomain=f"muster-{name}", initContainers=[wait])
    if variant == "lucky-loop":
        trainer_of(job)["command"][-1] = trainer_of(job)["command"][-1].replace(
            f"{name}-0.muster-{name}", wanted
        )
    return job, headless(f"muster-{name}", {"batch.kubernetes.io/job-name": name})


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


def starts(namespace, options):
    scenario = late_leader if options.late_leader else together
    results = {variant: [] for variant in options.variants}
    for run in range(options.runs):
        for variant, found in results.items():
            objects = manifests(variant, f"{variant}-r{run}", options.pods)
            began, times = scenario(namespace, *objects)
            found.append((max(times) - began, max(times) - min(times)))
            namespace.clear()

    first = statistics.median(last for last, _ in results[options.variants[0]])
    print(f"{'':16} last start  ratio  spread  every run (target: `default` is 1.1 times `loop`)")
    for variant, found in results.items():
        last, spread = map(statistics.median, zip(*found, strict=True))
        runs = " ".join(f"{each:.2f}" for each, _ in found)
        print(f"{variant:16} {last:8.2f} s {last / first:6.2f} {spread:5.3f} s  {runs}")


def idle(namespace, options):
    """What a running job with no option spends on Muster."""
    objects = injected(job_of(options.pods, then=STAY))
    namespace.apply(*objects)
    pods = namespace.pods(options.pods)
    namespace.start_times(pods)
    time.sleep(40)  # for the probe to begin, and the kubelet's figures to catch up
    before = [sidecar_cpu(namespace, pod) for pod in pods]
    time.sleep(options.seconds)
    for rank, (pod, (used, then)) in enumerate(zip(pods, before, strict=True)):
        total, now = sidecar_cpu(namespace, pod)
        millicores = 1000 * (total - used) / (now - then)
        print(f"rank {rank}'s sidecar, with its probe: {millicores:.1f} millicores (target: 5)")

    inside = ["exec", pods[0], "--container", "trainer", "--"]
    volumes = [each["mountPath"] for each in trainer_of(objects)["volumeMounts"]]
    size = namespace.kubectl(*inside, "du", "-sck", *volumes).split()[-2]
    print(f"Muster's volumes, with the runtime: {int(size) / 1024:.1f} MiB (target: 20)")
    rows = [line.split() for line in namespace.kubectl(*inside, "sh", "-c", MEMORY).splitlines()]
    resident, shared_out = (sum(map(int, column)) / 1024 for column in zip(*rows, strict=True))
    print(
        f"Muster's {len(rows)} processes in the trainer's container: {shared_out:.1f} MiB "
        f"(target: 25), or {resident:.1f} MiB if each counts the pages that they share"
    )


def sidecar_cpu(namespace, pod):
    """The seconds that its container has used, and when the kubelet read that."""
    node = namespace.get("pod", pod)["spec"]["nodeName"]
    labels = f'container="muster",namespace="{namespace.name}",pod="{pod}"'
    page = read(f"/api/v1/nodes/{node}/proxy/metrics/resource")
    used, when = re.search(
        rf"container_cpu_usage_seconds_total{{{labels}}} (\S+) (\d+)", page
    ).groups()
    return float(used), int(when) / 1000


def restarts(namespace, options):
    """Three crashes, 30 s apart: too old for Muster's back-off, but not for the kubelet's."""
    namespace.apply(*injected(supervised.manifest("job", options.pods), "--restarts", "3"))
    pods = namespace.pods(options.pods)
    supervised.start_times(namespace, pods, 0)
    print("crash  rank  to the last rank's new start (target: 0.5 s)")
    for attempt, pause in enumerate((12, 27, 27), 1):
        time.sleep(pause)
        rank = attempt % options.pods
        supervised.crash(namespace, pods[rank])
        time.sleep(3)  # so that reading the logs takes no processor time from the restart
        last = max(supervised.start_times(namespace, pods, attempt))
        print(f"{attempt:5} {rank:5}  {last - supervised.crash_time(namespace, pods[rank]):.3f} s")


PARTS = {"starts": starts, "idle": idle, "restarts": restarts}


def main():
    parser = argparse.ArgumentParser(prog="make bench-cluster ARGS=...", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["starts", "idle"])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS)[:5])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--pods", type=int, default=2)
    parser.add_argument("--late-leader", action="store_true", help="create it 5 s after the rest")
    parser.add_argument("--seconds", type=int, default=100, help="how long to watch an idle job")
    options = parser.parse_args()
    if not IMAGE:
        sys.exit("set MUSTER_TEST_IMAGE to a Muster image that kubectl's cluster can run")
    for part in options.parts:
        namespace = Namespace()
        try:
            PARTS[part](namespace, options)
        finally:
            namespace.close()


if __name__ == "__main__":
    main()
