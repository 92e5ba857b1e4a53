"""Healthy jobs with Muster and without: `python -m tests.frameworks.twins`.

Muster watches with no `--stall-after`, so each quiet phase outlasts its 60 seconds. The jobs mostly
sleep, so they overlap. The twin without Muster passes through the phases without their pauses.
"""

import argparse
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.frameworks.recipes import FRAMEWORKS
from tests.frameworks.training import PATIENCE, prepared

PHASES = ["imports", "compilation", "evaluation", "checkpoint", "silent steps", "exit"]
QUIET, STEPS = 70, 14


class Outcome(NamedTuple):
    exit_codes: list[int]
    stdout: list[bytes]
    stderr: list[list[str]]


class Watched(NamedTuple):
    outcome: Outcome
    alarms: list[str]  # each summary that came with a stall or a failure
    waits: list[str]  # who was said to wait for whom, which is no alarm


def bare(framework, workers=1):
    with prepared(framework, 2, workers, steps=STEPS, phases=",".join(PHASES)) as training:
        return _outcome(training.start_bare())


def watched(framework, workers=1, phases=PHASES):
    settings = {"steps": STEPS, "phases": ",".join(phases), "quiet": QUIET}
    alarms, waits = {}, {}
    with prepared(framework, 2, workers, **settings) as training:
        training.start("--diagnose")
        end = time.monotonic() + PATIENCE + QUIET * len(phases)
        while any(command.running for command in training.commands):
            assert time.monotonic() < end, "the job has not ended"
            time.sleep(1)
            for group in map(training.group, range(2)):
                step = max(training.steps())
                if group["stall"] or group["failures"]:
                    alarms.setdefault(step, f"step {step}: {group['summary']}")
                elif group["waiting"]:
                    waits.setdefault(step, f"step {step}: {group['summary']}")
        return Watched(_outcome(training), list(alarms.values()), list(waits.values()))


def _outcome(training):
    """Logs hold times, ports and process ids, and so they differ even between two bare runs.

    DeepSpeed logs to stdout, and those lines are left out. In stderr, numbers are masked.
    """
    codes, directory = training.exit_codes(), str(training.directory)
    stdout = [re.sub(rb"(?m)^\[\d{4}-\d\d-\d\d .*\n", b"", training.stdout(pod)) for pod in (0, 1)]
    stderr = [
        sorted(
            re.sub(r"\d+", "0", line.replace(directory, ""))
            for line in command.log.splitlines()
            if not line.startswith("muster: ")
        )
        for command in training.commands
    ]
    return Outcome(codes, stdout, stderr)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.frameworks.twins")
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=PHASES)
    parser.add_argument("--workers", type=int, default=1, help="in each of the two pods")
    wanted = parser.parse_args()
    have_passed = True
    with ThreadPoolExecutor(len(FRAMEWORKS)) as threads:
        runs = {}
        for name in wanted.frameworks:
            runs[name] = threads.submit(watched, name, wanted.workers, wanted.phases)
            time.sleep(8)  # Their imports would otherwise all come at once.
        twins = {name: bare(name, wanted.workers) for name in runs}
        for name, run in runs.items():
            (ours, alarms, waits), theirs = run.result(), twins[name]
            is_same = ours == theirs and ours.exit_codes == [0, 0]
            have_passed &= is_same and not alarms
            print(f"{name}: {len(alarms)} alarms; the output is {'not ' * (not is_same)}the same")
            lines = [f"ALARM at {line}" for line in alarms] + waits + [ours, theirs] * (not is_same)
            print(*(f"    {line}" for line in lines), sep="\n", flush=True)
    sys.exit(not have_passed)


if __name__ == "__main__":
    main()
