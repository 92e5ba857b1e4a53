"""Checks for `--require`. Each kind is one function, which raises Unmet or returns."""

import asyncio
from importlib import import_module

from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.text import plain

PATIENCE = 5.0

# For each scheme: its module, which is loaded only if needed, its function, and the seconds between
# checks. Dask's count walks every task that it holds.
_KINDS = {
    "dns": ("basic", "dns", 0.5),
    "tcp": ("basic", "tcp", 0.5),
    "file": ("basic", "file", 0.25),
    "http": ("http", "http", 1.0),
    "https": ("http", "http", 1.0),
    "dask": ("dask", "by_address", 1.0),
    "dask+file": ("dask", "by_file", 1.0),
}


class Unmet(Exception):
    """Why a requirement is not met yet. Every pod sees it, so it must hold no credentials."""


async def check(requirement: Requirement, resolver: Resolver) -> str | None:
    """None if the requirement is met; else why not, in a few words that hold no credentials."""
    module, function, _ = _KINDS[requirement.kind]
    try:
        look = getattr(import_module(f"{__name__}.{module}"), function)
        async with asyncio.timeout(PATIENCE):
            await look(requirement, resolver)
    except Unmet as why:
        return plain(str(why), 120)
    except TimeoutError:
        return "timed out"
    except Exception as error:
        # A stranger's reply must not end the loop that polls, and the message may quote the URL.
        return f"the check failed with {type(error).__name__}"
    return None


def interval(requirement: Requirement) -> float:
    """Seconds between checks while the requirement is unmet."""
    return _KINDS[requirement.kind][2]
