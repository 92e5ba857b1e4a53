"""Wait until every pod of a Job or StatefulSet has a DNS record."""

import asyncio
import random
import time

from sidecar.compat.progress import Progress
from sidecar.config.pod import Pod
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.dns.resolver import Resolver
from sidecar.roster import check_size, parse_host
from sidecar.text import ranges

_POLL_SECONDS = 0.25
_SWEEP_SECONDS = 5.0


def pod_names(count: int, workload: str, namespace: str, pod: Pod) -> list[str]:
    """The script's convention: the Service is the workload's name less `-job`, plus `-service`."""
    check_size(count, "--expected-nodes")
    service = workload.replace("-job", "") + "-service"
    domain = f"{service}.{namespace}.svc.{pod.dns.cluster_domain or 'cluster.local'}"
    return [
        parse_host(f"{workload}-{rank}.{domain}", f"--service-name and --namespace: rank {rank}")
        for rank in range(count)
    ]


async def wait_for_names(names: list[str], pod: Pod, timeout: int, progress: Progress) -> bool:
    """A timeout of 0 leaves time for one look."""
    resolver = Resolver(pod)
    missing = dict(enumerate(names))
    progress.state = f"DNS has not yet answered for all {len(names)} names"
    try:
        async with asyncio.timeout(timeout or None):
            while why := await _sweep(missing, resolver):
                progress.waiting(f"{len(names) - len(missing)}/{len(names)} names resolve; {why}")
                if not timeout:
                    return False
                # Every name is needed, so polling one is as prompt as polling all. A random one
                # outlasts half of the others on average, which keeps the sweeps few.
                await _watch(random.choice(list(missing.values())), resolver)
    except TimeoutError:
        return False
    return True


async def _sweep(missing: dict[int, str], resolver: Resolver) -> str | None:
    """Drop the names that resolve, and describe the rest."""
    faults = await asyncio.gather(*(_fault(name, resolver) for name in missing.values()))
    for rank, fault in zip(list(missing), faults, strict=True):
        if not fault:
            del missing[rank]
    if not missing:
        return None
    first = f"{missing[min(missing)]}: {next(filter(None, faults))}"
    return f"missing rank{'s' * (len(missing) > 1)} {ranges(missing)} ({first})"


async def _watch(name: str, resolver: Resolver) -> None:
    until = time.monotonic() + _SWEEP_SECONDS
    while time.monotonic() < until:
        await asyncio.sleep(_POLL_SECONDS)
        if not await _fault(name, resolver):
            return


async def _fault(name: str, resolver: Resolver) -> str | None:
    try:
        return None if await resolver.lookup(name, both_families=False) else "no DNS record"
    except DnsFailure as failure:
        return f"DNS failed: {failure}"
