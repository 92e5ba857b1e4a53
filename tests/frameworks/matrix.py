"""Who is named for each fault in each framework: `python -m tests.frameworks.matrix`.

By default every framework gets every fault, with gloo as it is and made to behave like NCCL, while
the number of pods and workers rotates. A launch has one stuck worker, which is mended, and then one
fault that lasts. Half of the launches have `--restarts 0`. Every run is printed, and is "placed" if
the finding also says what happened and where.
"""

import argparse
import itertools
import signal
import traceback
from collections import Counter
from typing import NamedTuple

from tests.frameworks.faults import LASTING, STALL_AFTER, STUCK, suffer
from tests.frameworks.recipes import FRAMEWORKS
from tests.frameworks.training import prepared

SHAPES = [(2, 1), (3, 1), (2, 2), (3, 2)]  # pods, and workers in each
MODES = {"gloo": False, "like-nccl": True}


class Launch(NamedTuple):
    number: int
    framework: str
    mode: str
    shape: tuple[int, int]
    faults: list[str]


def plan(has_every_shape):
    launches = []
    for mode, like_nccl in MODES.items():
        for row, last in enumerate(LASTING + ["watchdog"] * like_nccl):
            for column, (name, framework) in enumerate(FRAMEWORKS.items()):
                # JAX has no loader, and its collectives always return at once.
                if not framework.is_torch and (like_nccl or "loader" in last):
                    continue
                # Of two workers that disagree, neither is the odd one.
                shapes = SHAPES[1:] if last == "mismatch" else SHAPES
                turn = row + column + like_nccl
                for shape in shapes if has_every_shape else [shapes[turn % len(shapes)]]:
                    stuck = STUCK[(row + len(launches) * has_every_shape) % 2 * framework.is_torch]
                    launches.append(Launch(len(launches), name, mode, shape, [stuck, last]))
    return launches


def run(launch):
    """Yields each fault with its worker and its result."""
    (pods, workers), like_nccl = launch.shape, MODES[launch.mode]
    options = ["--stall-after", STALL_AFTER] + ["--restarts", 0] * (launch.number // 3 % 2)
    with prepared(launch.framework, pods, workers, like_nccl="yes" * like_nccl) as training:
        training.start(*options)
        for turn, fault in enumerate(launch.faults):
            worker = (launch.number * 5 // 4 + turn) % (pods * workers)
            yield fault, worker, suffer(training, fault, worker, like_nccl)


def show(launch, fault, worker, result):
    shape = "{} pods of {}".format(*launch.shape)
    cell = [launch.number, launch.framework, launch.mode, shape, fault, f"worker {worker}"]
    print(*cell, result.verdict, "placed" * result.has_words, f"{result.seconds:.1f}s", sep=" | ")
    is_good = result.verdict == "true" and result.has_words
    print(*(f"    {line}" for line in result.lines[-1 if is_good else 0 :]), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="make bench-frameworks ARGS=")
    parser.add_argument("--every-shape", action="store_true", help="four times as many launches")
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--launches", nargs="+", type=int, help="by their printed numbers")
    wanted = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the pods are stopped
    tallies = {key: Counter() for key in itertools.product(wanted.modes, wanted.frameworks)}
    for launch in plan(wanted.every_shape):
        tally = tallies.get((launch.mode, launch.framework))
        if tally is None or launch.number not in (wanted.launches or [launch.number]):
            continue
        try:
            for fault, worker, result in run(launch):
                tally.update(["runs", result.verdict, *["placed"] * result.has_words])
                show(launch, fault, worker, result)
        except AssertionError:
            tally.update(["broken launches"])
            print(launch, "BROKE", traceback.format_exc(), flush=True)
    columns = ["runs", "true", "innocent", "nobody", "placed", "broken launches"]
    print("\n| Collectives | Framework |", " | ".join(columns), "|\n" + "|---" * 8 + "|")
    for key, tally in tallies.items():
        if tally:
            print("|", " | ".join(map(str, [*key, *(tally[column] for column in columns)])), "|")


if __name__ == "__main__":
    main()
