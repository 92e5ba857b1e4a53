"""The command line of `muster wait`."""

import argparse
import os
import re
import signal
import sys
import time
from typing import List, NoReturn, Optional, Tuple

from sidecar.wait_client.disk import Directory
from sidecar.wait_client.environment import become, inherited
from sidecar.wait_client.front import hold_closed_descriptors, kills_own_group
from sidecar.wait_client.lifecycle import TIMED_OUT
from sidecar.wait_client.link import Link
from sidecar.wait_client.liveness import command_is_held
from sidecar.wait_client.output import Summaries, say
from sidecar.wait_client.request import DEFAULT_URL, Json, Poller, parse_url
from sidecar.wait_client.supervisor import DEFAULT_TIMEOUT, Job, Supervisor

_DESCRIPTION = """Wait until this pod's Muster sidecar releases it, then exit 0 or run CMD.

CMD gets the launch environment (MASTER_ADDR, NODE_RANK and so on), except what is already set.
Exit codes: 0 released, 124 the deadline passed, 125 the group gave up on another rank's failure,
2 bad usage, 126 or 127 CMD cannot be run.
"""


def _parse_timeout(text: str) -> float:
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
        ("--url", "U", None, f"the sidecar; default: the state directory's, or {DEFAULT_URL}"),
        ("--state-dir", "D", home, "the pod's shared volume; needed with --needs-waiter"),
        ("--timeout", "S", DEFAULT_TIMEOUT, f"seconds; default {DEFAULT_TIMEOUT}; 0 is no limit"),
        ("--on-timeout", "fail|start", "fail", "exit 124 (the default), or start anyway"),
    ]:
        variable = "MUSTER_" + flag[2:].replace("-", "_").upper()
        value = os.environ.get(variable) or default
        parser.add_argument(flag, metavar=metavar, default=value, help=f"{text} [{variable}]")
    for flag, text in [
        ("--live", "also wait until the group is whole now"),
        ("--supervise", "stay CMD's parent and watch it; after a crash, wait for the whole group"),
        ("--after-init", "an init container has waited already: watch CMD, and start it at once"),
        ("--no-launch-env", "do not give CMD the launch environment"),
        ("--probe", "as a liveness probe: exit 0 while the trainer is held, or else run CMD"),
    ]:
        parser.add_argument(flag, action="store_true", help=text)
    parser.add_argument(
        "--answer-probe",
        metavar="PORT[/PATH]",
        action="append",
        default=[],
        help="while CMD is held, pass its TCP or HTTP liveness probe; repeats",
    )
    split = argv.index("--") if "--" in argv else len(argv)
    options, strays = parser.parse_known_args(argv[:split])
    if strays:
        parser.error(f"{strays[0]!r} is not an option; a command goes after --")
    if options.on_timeout not in ("fail", "start"):
        parser.error(f"--on-timeout: {options.on_timeout[:40]!r} is not fail or start")
    for port in [probe.partition("/")[0] for probe in options.answer_probe]:
        if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 65536:
            parser.error(f"--answer-probe: {port[:40]!r} is not a port; give one like 8080/healthz")
    try:
        flag = "--timeout"
        options.timeout = _parse_timeout(options.timeout)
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
    directory = Directory(options.state_dir)
    if options.probe:
        return become(command, inherited({})) if command and not command_is_held(directory) else 0
    if os.getpid() == 1 and kills_own_group(command):
        options.supervise = False  # Under --restarts, the sidecar asks for it all the same.
        if options.after_init and options.no_launch_env:
            say("the command is not watched, because its `kill 0` would then end it")
            become(command, inherited({}))
    job = Job(command, *(getattr(options, name) for name in Job._fields[1:]))
    return _wait(job, directory, options.url)


def _wait(job: Job, directory: Directory, url: Optional[str]) -> int:
    since, summaries = time.monotonic(), Summaries()
    deadline = since + min(job.timeout or float("inf"), job.patience)
    link, poller, trouble = Link(directory), Poller(url, directory, summaries), ""
    launch: Optional[Json] = None
    while not link.connect():
        if directory.trouble != trouble:
            trouble = directory.trouble
            say(trouble)
        began = time.monotonic()
        if launch is None and began >= deadline:
            if job.on_timeout == "fail" and job.patience == float("inf"):
                summaries.give_up(job.timeout)
                return TIMED_OUT
            summaries.go_on(min(job.timeout or job.patience, job.patience))
            launch = {}
        if launch is not None:
            return become(job.command, inherited(launch)) if job.command else 0
        launch = poller.attempt(deadline, job.live, bool(job.command) and not job.no_launch_env)
        if launch is None:
            time.sleep(max(0.0, min(began + 0.05, deadline) - time.monotonic()))
    try:
        return Supervisor(job, link, summaries, since, None).run()
    finally:
        # Unlock before the link closes, or the sidecar would take the lock for another waiter's.
        directory.unlock()
