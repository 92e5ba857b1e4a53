"""`muster run`."""

import socket
import sys
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import click

from sidecar.cli import startup
from sidecar.cli.options import group_options, option, settings_from
from sidecar.config.values import parse_deadline
from sidecar.errors import ConfigError
from sidecar.wait_client.disk import Directory
from sidecar.wait_client.front import Front
from sidecar.wait_client.link import Link
from sidecar.wait_client.output import Summaries
from sidecar.wait_client.supervisor import DEFAULT_TIMEOUT, Job, Supervisor

_LONGEST_LOAD = 30.0


@click.command(context_settings={"allow_interspersed_args": False})
@group_options
@option(
    "--timeout",
    metavar="S",
    default=DEFAULT_TIMEOUT,
    help=f"Seconds to wait for release. Default: {DEFAULT_TIMEOUT}; 0 waits for ever.",
)
@option(
    "--on-timeout",
    type=click.Choice(["fail", "start"]),
    default="fail",
    help="At the deadline, exit 124 (the default) or start anyway.",
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]")
def run(
    command: tuple[str, ...], timeout: str, on_timeout: str, log_format: str, **given: Any
) -> None:
    """Serve and wait in one process, then exit 0 or run CMD.

    CMD gets the launch environment and this process's signals, and its exit code is returned.
    Exits 124 if the deadline passes first.
    """
    seconds = parse_deadline(timeout, "--timeout")
    settings = replace(settings_from(given), needs_waiter=False)  # we are the waiter
    if settings.leader_first and not command and settings.rank == 0 and settings.size > 1:
        raise ConfigError(
            "--leader-first: the leader must stay until its trainer listens; "
            "give the trainer's command after --, or use `muster serve`"
        )
    if settings.command_option and not command:
        raise ConfigError(f"{settings.command_option} needs a command; give it after --")
    if not command:  # With no command, the trainer is whatever runs after this process exits.
        settings = replace(settings, may_finish=True)
    job = Job(list(command), seconds, on_timeout, supervise=True)
    exit_code, waiter = _start_supervisor(job, settings.state_dir)
    prepared = startup.prepare(settings, log_format)
    with startup.loading():
        from sidecar.cli import running
    startup.finish(running.run(settings, prepared, exit_code, waiter))


def _start_supervisor(job: Job, state_dir: str | None) -> tuple[Future[int], socket.socket]:
    """Fork the supervisor now, while this process is small, has no threads and still has its
    original limits. Returns its exit code to come, and the line to it.
    """
    ours, theirs = socket.socketpair()
    front = Front()
    if not front.cleaner:
        ours.close()
        link, since = Link(Directory(state_dir), theirs), time.monotonic() + _LONGEST_LOAD
        sys.exit(Supervisor(job, link, Summaries(quiet=True), since, front).run())
    theirs.close()
    ended: Future[int] = Future()
    threading.Thread(target=lambda: ended.set_result(front.relay()), daemon=True).start()
    return ended, ours
