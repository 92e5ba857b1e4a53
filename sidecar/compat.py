"""What the stand-ins for two common wait scripts wait for. They print to stdout, as those do."""

import asyncio
import random
import time
from collections.abc import AsyncIterator

from sidecar.config.pod import Pod
from sidecar.config.requirements import Requirement
from sidecar.probes import requirements
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.dns.resolver import Resolver
from sidecar.roster import check_size, parse_host
from sidecar.text import plain, ranges

_REPEAT_SECONDS, _POLL_SECONDS, _POLLS_FOR_A_SWEEP = 30, 0.25, 20


def say(line: str) -> None:
    print(time.strftime("%H:%M:%S"), line, flush=True)


async def wait(reasons: AsyncIterator[str], first: str, timeout: int | None) -> str:
    """Wait until the reasons end, or return the last one. A timeout of 0 allows one look."""
    shown, shown_at = first, 0.0
    try:
        async with asyncio.timeout(timeout or None):
            async for why in reasons:
                if why != shown or time.monotonic() - shown_at >= _REPEAT_SECONDS:
                    shown, shown_at = why, time.monotonic()
                    say(f"waiting: {why}")
                if timeout == 0:
                    return why
    except TimeoutError:
        return shown
    return ""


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
    resolver, ranks = Resolver(pod), range(len(names))

    async def fault(rank: int) -> str:
        try:
            return "" if await resolver.lookup(names[rank], False) else "no DNS record"
        except DnsFailure as failure:
            return f"DNS failed: {failure}"

    missing = dict(zip(ranks, await asyncio.gather(*map(fault, ranks)), strict=True))
    while missing := {rank: why for rank, why in missing.items() if why}:
        count, first = f"{len(names) - len(missing)}/{len(names)} names resolve", min(missing)
        which = f"rank{'s' * (len(missing) > 1)} {ranges(missing)}"
        yield f"{count}; missing {which} ({names[first]}: {missing[first]})"
        # Every name is needed, so polling one is as prompt as polling all. A random one outlasts
        # half of the others on average, which keeps the sweeps few.
        watched = random.choice(list(missing))
        for _ in range(_POLLS_FOR_A_SWEEP):
            await asyncio.sleep(_POLL_SECONDS)
            if not await fault(watched):
                break
        missing = dict(zip(missing, await asyncio.gather(*map(fault, missing)), strict=True))


async def missing_workers(count: int, path: str, pod: Pod) -> AsyncIterator[str]:
    wanted, resolver = Requirement("dask+file", plain(path), count=count, path=path), Resolver(pod)
    while why := await requirements.check(wanted, resolver):
        yield f"{wanted.label}: {why}"
        await asyncio.sleep(requirements.interval(wanted))
