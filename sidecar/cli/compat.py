"""`muster compat wait-dns` and `muster compat wait-dask`."""

import asyncio
import os
import signal
import sys
import time
from typing import NoReturn

import click

from sidecar.compat import missing_names, missing_workers, pod_names, say, wait
from sidecar.config.pod import read_pod
from sidecar.errors import ConfigError
from sidecar.roster import parse_number

_FROM_ZERO = click.IntRange(0, 10**9)


@click.group()
def compat() -> None:
    """Drop-in replacements for two common wait scripts."""
    # A container's first process ignores any signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))


@compat.command("wait-dns")
@click.option("--expected-nodes", type=int, required=True, metavar="N", help="How many pods.")
@click.option("--service-name", required=True, metavar="NAME", help="The Job or StatefulSet.")
@click.option("--namespace", required=True, metavar="NS", help="Its namespace.")
@click.option("--timeout", type=_FROM_ZERO, default=600, metavar="S", help="Default: 600.")
@click.option(
    "--sync-delay",
    type=_FROM_ZERO,
    default=30,
    metavar="S",
    help="Seconds to sleep once every name resolves. Default: 30.",
)
def wait_dns(
    expected_nodes: int, service_name: str, namespace: str, timeout: int, sync_delay: int
) -> None:
    """Wait until every pod has a DNS record, then sleep.

    Pod i is NAME-i.BASE-service.NS.svc.<cluster domain>, where BASE is NAME without '-job'.
    Exits 0, or 1 at the timeout.

    A record does not show that its pod is up. For a true barrier, with no sleep:

    \b
        muster run --peers 'NAME-{rank}.BASE-service' --size N -- torchrun train.py
    """
    pod = read_pod(os.environ)
    names = pod_names(expected_nodes, service_name, namespace, pod)
    index = _variable("JOB_COMPLETION_INDEX", 0)
    say(f"pod {index} needs DNS records for {names[0]} to {names[-1]}")
    first = f"DNS has not yet answered for all {len(names)} names"
    if why := asyncio.run(wait(missing_names(names, pod), first, timeout)):
        _time_out(timeout, why)
    say(f"{len(names)}/{len(names)} names resolve; starting in {sync_delay}s")
    time.sleep(sync_delay)


@compat.command("wait-dask")
@click.option(
    "--num-expected-workers",
    type=_FROM_ZERO,
    metavar="N",
    help="Default: NUM_WORKERS, or else 16.",
)
@click.option(
    "--scheduler-file-path", required=True, metavar="FILE", help="The file the scheduler writes."
)
@click.option(
    "--communication-type",
    metavar="TYPE",
    expose_value=False,
    help="Accepted and unused: workers are counted over HTTP, whatever they speak.",
)
@click.option(
    "--timeout-after",
    type=_FROM_ZERO,
    default=0,
    metavar="S",
    help="Default: 0, which waits for ever.",
)
def wait_dask(
    num_expected_workers: int | None, scheduler_file_path: str, timeout_after: int
) -> None:
    """Wait until a Dask scheduler has enough workers.

    Exits 0, or 1 at the timeout. To start a command as soon as they are there:

    \b
        muster run --peers none --require 'dask+file:///FILE?workers=N' -- python job.py
    """
    count = _variable("NUM_WORKERS", 16) if num_expected_workers is None else num_expected_workers
    if not scheduler_file_path:
        raise ConfigError("--scheduler-file-path: is empty; give the scheduler's --scheduler-file")
    say(f"needs {count} Dask workers")
    reasons = missing_workers(count, scheduler_file_path, read_pod(os.environ))
    if why := asyncio.run(wait(reasons, "no answer yet", timeout_after or None)):
        _time_out(timeout_after, why)
    say(f"the scheduler has at least {count} workers")


def _variable(name: str, default: int) -> int:
    number = parse_number(os.environ.get(name) or str(default), name)
    if number < 0:
        raise ConfigError(f"{name}: {number} is negative; give a number from 0 up")
    return number


def _time_out(seconds: int, why: str) -> NoReturn:
    say(f"timed out after {seconds}s: {why}")
    sys.exit(1)
