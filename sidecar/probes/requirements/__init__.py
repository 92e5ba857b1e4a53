"""Checks for `--require`. Each kind is a module with one function, which raises Unmet or returns:

async def check(requirement: Requirement, resolver: Resolver) -> None
"""

import asyncio
from importlib import import_module

from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.text import plain

PATIENCE = 5.0

# Scheme -> its module, and the seconds between checks. Dask's count walks every task it holds.
_KINDS = {
    "dns": ("dns", 0.5),
    "tcp": ("tcp", 0.5),
    "http": ("http", 1.0),
    "https": ("http", 1.0),
    "file": ("file", 0.25),
    "dask": ("dask", 1.0),
    "dask+file": ("dask_file", 1.0),
}


class Unmet(Exception):
    """Why a requirement is not met yet. Every pod sees it, so it must hold no credentials."""


async def check(requirement: Requirement, resolver: Resolver) -> str | None:
    """None if the requirement is met; else why not, in a few words that hold no credentials."""
    try:
        kind = import_module(f"{__name__}.{_KINDS[requirement.kind][0]}")
        async with asyncio.timeout(PATIENCE):
            await kind.check(requirement, resolver)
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
    return _KINDS[requirement.kind][1]
