"""What the kinds share, and the kinds that need no HTTP: `dns://`, `tcp://` and `file://`."""

import asyncio
import os
import random
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from sidecar.config.requirements import Requirement
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import Unmet
from sidecar.probes.tcp import connect, explain

_MOST_TRIED = 3
_PATIENCE = 4.5
Result = TypeVar("Result")

_PAUSES = (0.001, 0.004, 0.015, 0.03, *[0.05] * 60)
_latest: dict[tuple[object, ...], Future[Any]] = {}


async def dns(requirement: Requirement, resolver: Resolver) -> None:
    addresses = set(await _resolve(requirement.host, resolver))
    # A dual-stack pod has an address in each family, and is still one pod.
    ipv6 = sum(":" in address for address in addresses)
    found = max(ipv6, len(addresses) - ipv6)
    if found < requirement.count:
        raise Unmet(f"{found} of {requirement.count} addresses")


async def tcp(requirement: Requirement, resolver: Resolver) -> None:
    await at_any_address(requirement.host, resolver, lambda at: connect(at, requirement.port))


async def file(requirement: Requirement, resolver: Resolver) -> None:
    await off_loop(os.stat, requirement.path)


async def _resolve(host: str, resolver: Resolver) -> list[str]:
    try:
        addresses = await resolver.lookup(host)
    except DnsFailure as failure:
        raise Unmet(f"DNS failed: {failure}") from None
    if not addresses:
        raise Unmet("no DNS record")
    return addresses


async def at_any_address(
    host: str, resolver: Resolver, attempt: Callable[[str], Awaitable[object]]
) -> None:
    """Try a few addresses in turn, as the trainer would. A silent one gets its share of time."""
    addresses = await _resolve(host, resolver)
    if len(addresses) > _MOST_TRIED:
        addresses = random.sample(addresses, _MOST_TRIED)
    answers, failures = [], []
    for address in addresses:
        try:
            async with asyncio.timeout(_PATIENCE / len(addresses)):
                await attempt(address)
                return
        except Unmet as why:
            answers.append(str(why))
        except OSError as error:
            failures.append(explain(error))
    raise Unmet((answers or failures)[0])


async def off_loop(function: Callable[..., Result], *args: str) -> Result:
    """For a filesystem, which may hang. The loop's own executor would fill up with stuck calls.

    A call that is still stuck is waited for again, so one path costs one thread at most.
    """
    call: Future[Result] | None = _latest.get((function, args))
    if call is None or call.done():
        call = Future()
        try:
            threading.Thread(target=_run, args=(call, function, args), daemon=True).start()
        except RuntimeError:
            raise Unmet("the pod has no room for another thread") from None
        _latest[function, args] = call
    # Polled, because callbacks would pile up on a call that never ends.
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        if call.done():
            return call.result()
    raise Unmet("the filesystem does not answer")


def _run(call: Future[Result], function: Callable[..., Result], args: tuple[str, ...]) -> None:
    try:
        call.set_result(function(*args))
    except OSError as error:
        call.set_exception(Unmet(str(error.strerror).lower()))
    except Exception as error:
        call.set_exception(error)
