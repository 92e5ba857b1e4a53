"""`dask://` and `dask+file://`: a Dask scheduler's HTTP server counts enough workers."""

import json
from dataclasses import replace

from sidecar.config.requirements import Requirement
from sidecar.errors import ConfigError
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import Unmet
from sidecar.probes.requirements.basic import at_any_address, off_loop
from sidecar.probes.requirements.http import fetch
from sidecar.roster import Endpoint, parse_endpoint, parse_port

_MOST_BYTES = 1 << 20
_IDENTITY_BYTES = 4096  # the id comes first; the rest describes every worker


async def by_address(requirement: Requirement, resolver: Resolver) -> None:
    await at_any_address(
        requirement.host, resolver, lambda address: _count_workers(requirement, address)
    )


async def _count_workers(requirement: Requirement, address: str) -> None:
    target = f"{requirement.path}/json/counts.json"
    try:
        body = await fetch(requirement, address, target, _MOST_BYTES)
    except Unmet as why:
        if str(why) == "HTTP 404":
            raise Unmet("HTTP 404; a --dashboard-prefix needs dask://host:port/prefix") from None
        raise
    try:
        workers = json.loads(body)["workers"]
    except (ValueError, LookupError, TypeError, RecursionError):
        workers = None
    if type(workers) is not int:
        raise Unmet("the reply is not a Dask scheduler's")
    if workers < requirement.count:
        raise Unmet(f"{workers} of {requirement.count} workers")


async def by_file(requirement: Requirement, resolver: Resolver) -> None:
    """The file is written once, not atomically, and outlives a scheduler that was killed."""
    scheduler_id, server = _parse(await off_loop(_read, requirement.path))
    scheduler = replace(requirement, kind="dask", host=server.host, port=server.port, path="")

    async def attempt(address: str) -> None:
        await _count_workers(scheduler, address)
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
