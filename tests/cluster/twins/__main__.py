"""Print the outcomes of twin runs on the cluster that `kubectl` points at."""

import argparse
import sys
from pathlib import Path

from tests.cluster.namespace import Namespace
from tests.cluster.twins.events import EVENTS, play
from tests.cluster.twins.manifests import RANK_LABELS
from tests.cluster.twins.nodes import COMMAND, SPARE_NODES
from tests.cluster.twins.run import TwinRun
from tests.cluster.workloads import IMAGE

VARIANTS = {"both": (False, True), "bare": (False,), "muster": (True,)}


def main():
    parser = argparse.ArgumentParser(prog="make bench-twins ARGS=...", description=__doc__)
    parser.add_argument("--events", nargs="+", choices=EVENTS, default=list(EVENTS))
    parser.add_argument(
        "--kinds", nargs="+", choices=RANK_LABELS,
        help="jobset and leaderworkerset need their operators",
    )  # fmt: skip
    parser.add_argument("--only", choices=VARIANTS, default="both")
    parser.add_argument("--pods", type=int, default=2)
    parser.add_argument("--inject", default="", metavar="OPTIONS", help="more for `muster inject`")
    parser.add_argument("--logs", type=Path, metavar="DIRECTORY", help="keep the pods' logs there")
    options = parser.parse_args()
    if not IMAGE:
        sys.exit("set MUSTER_TEST_IMAGE to a Muster image that kubectl's cluster can run")
    for name in options.events:
        if EVENTS[name].needs_node and not (COMMAND and SPARE_NODES):
            print(f"{name}: skipped; see tests/cluster/twins/nodes.py for what it needs")
        else:
            report(name, options)


def report(name, options):
    namespace = Namespace()
    kinds = options.kinds or EVENTS[name].kinds
    run = TwinRun(namespace, kinds, options.pods, VARIANTS[options.only])
    try:
        outcomes = play(run, EVENTS[name], *options.inject.split())
        for (kind, has_muster), outcome in outcomes.items():
            print(f"{name:22}{kind:16}{'Muster' if has_muster else 'bare':8}{outcome}", flush=True)
    finally:
        if options.logs:
            options.logs.mkdir(parents=True, exist_ok=True)
            text = f"the event began at {run.event_time}\n{run.recorder.describe()}"
            (options.logs / f"{name}.log").write_text(text + namespace.attempt("get", "events"))
        run.close()
        namespace.close()


if __name__ == "__main__":
    main()
