"""`muster compat`: stand-ins for two common wait scripts. They print to stdout, as those do."""

import asyncio
import os
import random
import signal
import sys
import time
from collections.abc import AsyncIterator, Collection

import click

from sidecar.config.pod import Pod, read_pod
from sidecar.config.requirements import Requirement
from sidecar.errors import ConfigError
from sidecar.probes import requirements
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.dns.resolver import Resolver
from sidecar.roster import check_size, parse_host, parse_number
from sidecar.text import plain, who

_FROM_ZERO = click.IntRange(0, 10**9)
_REPEAT_SECONDS, _POLL_SECONDS, _POLLS_FOR_A_SWEEP = 30, 0.25, 20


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
    asyncio.run(wait(missing_names(names, pod), first, timeout))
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
    asyncio.run(wait(reasons, "no answer yet", timeout_after or None))
    say(f"the scheduler has at least {count} workers")


def _variable(name: str, default: int) -> int:
    number = parse_number(os.environ.get(name) or str(default), name)
    if number < 0:
        raise ConfigError(f"{name}: {number} is negative; give a number from 0 up")
    return number


def say(line: str) -> None:
    print(time.strftime("%H:%M:%S"), line, flush=True)


async def wait(reasons: AsyncIterator[str], first: str, timeout: int | None) -> None:
    """Wait until the reasons end, or exit with the last one. A timeout of 0 allows one look."""
    shown, shown_at = first, 0.0
    try:
        async with asyncio.timeout(timeout or None):
            async for why in reasons:
                if why != shown or time.monotonic() - shown_at >= _REPEAT_SECONDS:
                    shown, shown_at = why, time.monotonic()
                    say(f"waiting: {why}")
                if timeout == 0:
                    raise TimeoutError
    except TimeoutError:
        say(f"timed out after {timeout}s: {shown}")
        sys.exit(1)


def pod_names(count: int, workload: str, namespace: str, pod: Pod) -> list[str]:
    """The script's convention: the Service is the workload's name less `-job`, plus `-service`."""
    check_size(count, "--expected-nodes")
    service = workload.replace("-job", "") + "-service"
    domain = f"{service}.{namespace}.svc.{pod.dns.cluster_domain or 'cluster.local'}"
    return [
        parse_host(f"{workload}-{rank}.{domain}", f"--service-name and --namespace: rank {rank}")
        for rank in range(count)
    ]


async def missing_names(names: list[str], pod: Pod) -> AsyncIterator[str]:
    resolver = Resolver(pod)

    async def fault(rank: int) -> str:
        try:
            return "" if await resolver.lookup(names[rank], False) else "no DNS record"
        except DnsFailure as failure:
            return f"DNS failed: {failure}"

    async def sweep(ranks: Collection[int]) -> dict[int, str]:
        faults = await asyncio.gather(*map(fault, ranks))
        return {rank: why for rank, why in zip(ranks, faults, strict=True) if why}

    missing = dict.fromkeys(range(len(names)), "")
    while missing := await sweep(missing):
        count, first = f"{len(names) - len(missing)}/{len(names)} names resolve", min(missing)
        yield f"{count}; missing {who(missing)} ({names[first]}: {missing[first]})"
        # Every name is needed, so polling one is as prompt as polling all. A random one outlasts
        # half of the others on average, which keeps the sweeps few.
        watched = random.choice(list(missing))
        for _ in range(_POLLS_FOR_A_SWEEP):
            await asyncio.sleep(_POLL_SECONDS)
            if not await fault(watched):
                break


async def missing_workers(count: int, path: str, pod: Pod) -> AsyncIterator[str]:
    wanted, resolver = Requirement("dask+file", plain(path), count=count, path=path), Resolver(pod)
    while why := await requirements.check(wanted, resolver):
        yield f"{wanted.label}: {why}"
        await asyncio.sleep(requirements.interval(wanted))
