"""`dask+file:///scheduler.json?workers=N`: the scheduler that wrote the file has N workers.

The file is written once, not atomically, and outlives a scheduler that was killed.
"""

import json
from dataclasses import replace

from sidecar.config.requirements import Requirement
from sidecar.errors import ConfigError
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import Unmet
from sidecar.probes.requirements.addresses import at_any_address
from sidecar.probes.requirements.dask import count_workers
from sidecar.probes.requirements.fetch import fetch
from sidecar.probes.requirements.off_loop import off_loop
from sidecar.roster import Endpoint, parse_endpoint, parse_port

_MOST_BYTES = 1 << 20
_IDENTITY_BYTES = 4096  # the id comes first; the rest describes every worker


async def check(requirement: Requirement, resolver: Resolver) -> None:
    try:
        content = await off_loop(_read, requirement.path)
    except OSError as error:
        raise Unmet(str(error.strerror).lower()) from None
    scheduler_id, server = _parse(content)
    scheduler = replace(requirement, kind="dask", host=server.host, port=server.port, path="")

    async def attempt(address: str) -> None:
        await count_workers(scheduler, address)
        identity = await fetch(scheduler, address, "/json/identity.json", _IDENTITY_BYTES)
        if json.dumps(scheduler_id).encode() not in identity:
            raise Unmet("not the one that wrote the file, which is stale")

    try:
        await at_any_address(server.host, resolver, attempt)
    except Unmet as why:
        raise Unmet(f"scheduler {server}: {why}") from None


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_MOST_BYTES)


def _parse(content: bytes) -> tuple[str, Endpoint]:
    """The scheduler's id, and where its HTTP server listens."""
    try:
        identity = json.loads(content)
    except (ValueError, RecursionError):
        raise Unmet("the file is half-written, or not JSON") from None
    match identity:
        case {"id": str(name), "address": str(address), "services": {"dashboard": int(port)}}:
            try:
                host = parse_endpoint(address.rpartition("://")[2], 0, "").host
                return name, Endpoint(host, parse_port(str(port), ""))
            except ConfigError:
                pass
    raise Unmet("the file names no scheduler with an HTTP port")
