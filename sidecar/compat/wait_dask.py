"""Wait until the scheduler that wrote a scheduler file has enough workers."""

import asyncio

from sidecar.compat.progress import Progress
from sidecar.config.pod import Pod
from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import check, interval
from sidecar.text import plain


async def wait_for_workers(
    count: int, path: str, pod: Pod, timeout: int, progress: Progress
) -> bool:
    """A timeout of 0 waits for ever."""
    requirement = Requirement("dask+file", plain(path), count=count, path=path)
    resolver = Resolver(pod)
    try:
        async with asyncio.timeout(timeout or None):
            while why := await check(requirement, resolver):
                progress.waiting(f"{requirement.label}: {why}")
                await asyncio.sleep(interval(requirement))
    except TimeoutError:
        return False
    return True
