"""gRPC, which JAX, Ray and TensorFlow use, calls its peers through any proxy that is set."""

import ipaddress

from sidecar.messages.wire import Flaw
from sidecar.probes.checks.facts import Place, TrainerFacts
from sidecar.text import plain

# These are all that gRPC reads, and it ignores NO_PROXY. Other libraries read both spellings.
_READ_BY_GRPC = ("grpc_proxy", "https_proxy", "http_proxy")


async def check(trainer: TrainerFacts, place: Place) -> Flaw | None:
    for proxy in trainer.proxies:
        lists = (
            ("no_grpc_proxy", "no_proxy") if proxy in _READ_BY_GRPC else ("no_proxy", "NO_PROXY")
        )
        name = next((each for each in lists if each in trainer.no_proxy), "no_proxy")
        entries = trainer.no_proxy.get(name, "").replace(",", " ").split()
        if not all(_is_exempt(address, entries) for address in place.peer_addresses):
            what = f"{plain(proxy, 20)} also covers the peers' addresses"
            return Flaw("proxy", what, f"add the pods' address range to {name}, or unset the proxy")
    return None


def _is_exempt(address: str, entries: list[str]) -> bool:
    peer = ipaddress.ip_address(address)
    for entry in entries:
        try:
            if entry == "*" or peer in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
        except ValueError:  # a host name
            continue
    return False
