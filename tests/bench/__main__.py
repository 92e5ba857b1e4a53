import argparse
import os
import platform
import re
import signal
from pathlib import Path

from tests.bench import injector, large, leader_cost, one_process, restarts, starts
from tests.rig.crowd import allow_many_files

PARTS = {
    "launch": starts.launch_to_release,
    "release": starts.up_to_release,
    "dns": starts.dns_queries,
    "preflight": starts.cost_of_preflight,
    "restart": restarts.crash_to_start,
    "restart-1024": lambda: restarts.leaders_cost(1024),
    "restart-torch": restarts.real_torch,
    "stall-1024": lambda: restarts.leaders_cost_of_a_stall(1024),
    "culprits": restarts.culprits,
    "late-record": starts.late_record,
    "cold-start": one_process.cold_start,
    "throughput": one_process.throughput,
    "flood": one_process.flood,
    "injector": injector.reviews,
    "fan-out": large.fan_out,
    "100": lambda: large.growth(100),
    "1024": lambda: large.growth(1024),
    "4096": lambda: large.growth(4096),
    "cost-1024": lambda: leader_cost.for_each_pod(1024, runs=3),
    "cost-4096": lambda: leader_cost.for_each_pod(4096, runs=3),
    "late-1024": lambda: large.late_leader(1024),
    "late-2048": lambda: large.late_leader(2048),
    "late-4096": lambda: large.late_leader(4096),
}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("parts", nargs="*", help=f"any of: {' '.join(PARTS)}; default: all")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}; choose from: {' '.join(PARTS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the pods are stopped
    allow_many_files()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = model[1] if model else platform.machine()
    print(f"{os.cpu_count()} cores, {machine}, Python {platform.python_version()}\n")
    print("| Measure | Muster | Beside | Target | Met |\n|---|---|---|---|---|", flush=True)
    for part in parts:
        for measure, ours, beside, target, met in PARTS[part]():
            verdict = {True: "yes", False: "**no**", None: ""}[met]
            print(f"| {measure} | {ours} | {beside} | {target} | {verdict} |", flush=True)


main()
