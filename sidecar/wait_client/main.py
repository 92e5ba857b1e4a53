"""The command line of `muster wait`."""

import argparse
import os
import re
import signal
import sys
import time
from typing import List, NoReturn, Optional, Tuple

from sidecar.wait_client.disk import Directory
from sidecar.wait_client.environment import become
from sidecar.wait_client.front import hold_closed_descriptors
from sidecar.wait_client.lifecycle import TIMED_OUT
from sidecar.wait_client.link import Link
from sidecar.wait_client.output import Summaries, say
from sidecar.wait_client.polling import CannotSupervise, Poller
from sidecar.wait_client.request import DEFAULT_URL, Json, parse_url
from sidecar.wait_client.supervisor import NEEDS_A_COMMAND, Job, Supervisor

DEFAULT_TIMEOUT = "600"

_DESCRIPTION = """Wait until this pod's Muster sidecar releases it, then exit 0 or run CMD.

CMD gets the launch environment (MASTER_ADDR, NODE_RANK and so on), except what is already set.
Exit codes: 0 released, 124 the deadline passed, 125 the group gave up on another rank's failure,
2 bad usage, 126 or 127 CMD cannot be run.
"""


def parse_timeout(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", text.strip()):
        raise ValueError(f"{text[:40]!r} is not a number of seconds; give one, or 0 for no limit")
    return float(text)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(message + "; see --help")
        sys.exit(2)


def _parse(argv: List[str], home: Optional[str]) -> Tuple[argparse.Namespace, List[str]]:
    parser = _Parser(
        prog="muster wait",
        usage="%(prog)s [OPTIONS] [-- CMD...]",
        description=_DESCRIPTION,
        allow_abbrev=False,
    )
    for flag, metavar, default, text in [
        (
            "--url",
            "U",
            None,
            f"the sidecar; default: as the state directory says, or {DEFAULT_URL}",
        ),
        ("--state-dir", "D", home, "the pod's shared volume; needed with --needs-waiter"),
        ("--timeout", "S", DEFAULT_TIMEOUT, "seconds; default 600; 0 waits for ever"),
        ("--on-timeout", "fail|start", "fail", "exit 124 (the default), or start anyway"),
    ]:
        variable = "MUSTER_" + flag[2:].replace("-", "_").upper()
        value = os.environ.get(variable) or default
        parser.add_argument(flag, metavar=metavar, default=value, help=f"{text} [{variable}]")
    parser.add_argument(
        "--live", action="store_true", help="also wait until the group is whole now"
    )
    parser.add_argument(
        "--supervise",
        action="store_true",
        help="stay CMD's parent and report its end; after a crash, wait until the group is whole",
    )
    parser.add_argument(
        "--explain", action="store_true", help="look once; if a waiter is held, say why and exit 1"
    )
    split = argv.index("--") if "--" in argv else len(argv)
    options, strays = parser.parse_known_args(argv[:split])
    if strays:
        parser.error(f"{strays[0]!r} is not an option; a command goes after --")
    if options.on_timeout not in ("fail", "start"):
        parser.error(f"--on-timeout: {options.on_timeout[:40]!r} is not fail or start")
    try:
        flag = "--timeout"
        options.timeout = parse_timeout(options.timeout)
        flag = "--url"
        parse_url(options.url or DEFAULT_URL)
    except ValueError as error:
        parser.error(f"{flag}: {error}")
    return options, argv[split + 1 :]


def main(argv: List[str], home: Optional[str] = None) -> int:
    for number in (signal.SIGTERM, signal.SIGINT):  # as PID 1 we would ignore them
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    hold_closed_descriptors()
    options, command = _parse(argv, home)
    directory, summaries = Directory(options.state_dir), Summaries()
    poller = Poller(options.url, directory, summaries)
    if options.explain:
        return poller.explain()
    job = Job(command, options.timeout, options.on_timeout, options.supervise, options.live)
    try:
        return _wait(job, directory, poller, summaries)
    except CannotSupervise:
        say(NEEDS_A_COMMAND)
        return 2


def _wait(job: Job, directory: Directory, poller: Poller, summaries: Summaries) -> int:
    since = time.monotonic()
    deadline = since + (job.timeout or float("inf"))
    link, trouble = Link(directory), ""
    launch: Optional[Json] = None
    while not link.connect():
        if directory.trouble != trouble:
            trouble = directory.trouble
            say(trouble)
        began = time.monotonic()
        if launch is None and began >= deadline:
            if job.on_timeout == "fail":
                summaries.give_up(job.timeout)
                return TIMED_OUT
            summaries.go_on(job.timeout)
            launch = {}
        if launch is not None:
            return become(job.command, launch) if job.command else 0
        launch = poller.attempt(deadline, job.live, with_env=bool(job.command))
        if launch is None:
            time.sleep(max(0.0, min(began + 0.05, deadline) - time.monotonic()))
    try:
        return Supervisor(job, link, summaries, since, None).run()
    finally:
        # Unlock before the link closes, or the sidecar would think that another waiter holds the
        # lock.
        directory.unlock()
