"""`python -m tests.promises.simulated start|restart|hard|stall [LAUNCHES [FIRST-SEED]]`."""

import gc
import sys
import warnings
from collections import Counter

from tests.promises.simulated import hard, restart, stall, start
from tests.rig.strict import forbid_impossible_events


def main(kind, launches="100000", first="0"):
    launch = {"start": start, "restart": restart, "hard": hard, "stall": stall}[kind].launch
    reached, violations = Counter(), 0
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # those of killed processes
    forbid_impossible_events()
    gc.freeze()
    gc.set_threshold(20_000)
    for seed in range(int(first), int(first) + int(launches)):
        try:
            reached += launch(seed)
        except Exception as violation:
            violations += 1
            print(f"seed {seed}: {violation!r:.1500}".replace("\\n", "\n"), flush=True)
    print(f"{kind}: {int(launches):,} launches, {violations} violations")
    for case, count in reached.most_common():
        print(f"{count:9,}  {case}")
    sys.exit(bool(violations))


main(*sys.argv[1:])
