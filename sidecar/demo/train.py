"""The demo's trainer. The ranks take their steps together, by way of files beside this one.

It ends when its standard input does, so that no pod outlives the demo.
"""

import itertools
import os
import select
import sys
import time
from pathlib import Path


def next_order() -> bytes:
    if not select.select([0], [], [], 0.1)[0]:
        return b""
    return os.read(0, 100) or sys.exit()


def read_batch() -> None:
    order = next_order()
    if order == b"crash":
        raise ValueError("a bad batch")
    if order == b"hang":
        os.read(0, 1)
        sys.exit()


def all_reduce(step: int) -> None:
    arrivals = Path(__file__).with_name(f"step-{os.environ['MUSTER_ATTEMPT']}-{step}")
    with arrivals.open("a") as file:
        file.write("x")
    ended = select.poll()
    ended.register(0, select.POLLHUP)
    while arrivals.stat().st_size < int(os.environ["NNODES"]) and not ended.poll(0):
        time.sleep(0.05)


if __name__ == "__main__":
    for step in itertools.count():
        read_batch()
        all_reduce(step)
        print("step", step)
