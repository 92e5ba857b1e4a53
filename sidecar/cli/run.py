from dataclasses import replace
from typing import Any

import click

from sidecar.cli.options import group_options, option, settings_from
from sidecar.cli.process import startup
from sidecar.errors import ConfigError
from sidecar.wait_client.main import DEFAULT_TIMEOUT, parse_timeout
from sidecar.wait_client.supervisor import Job


@click.command(context_settings={"allow_interspersed_args": False})
@group_options
@option(
    "--timeout",
    metavar="S",
    default=DEFAULT_TIMEOUT,
    help="Seconds to wait for release. Default: 600; 0 waits for ever.",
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
    try:
        seconds = parse_timeout(timeout)
    except ValueError as error:
        raise ConfigError(f"--timeout: {error}") from None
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
    exit_code, waiter = startup.start_supervisor(
        Job(list(command), seconds, on_timeout, supervise=True),
        str(settings.state_dir or ""),
    )
    prepared = startup.prepare(settings, log_format)
    with startup.loading():
        from sidecar.cli.process import run as process
    startup.finish(process.run(settings, prepared, exit_code, waiter))
