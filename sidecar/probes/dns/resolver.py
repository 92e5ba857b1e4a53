"""From a host name to addresses: the hosts file, then the search list in glibc's order."""

from collections.abc import Callable

import dns.rcode
from dns.rdatatype import AAAA, A

from sidecar.config.pod import Pod
from sidecar.probes.dns.client import PATIENCE, DnsClient, DnsFailure
from sidecar.probes.dns.scout import Scout
from sidecar.roster import is_address

_FULL_WALK_EVERY = 16
_BRIEF = 0.5
_LONGEST_NAME = 254  # with its final dot


class Resolver:
    def __init__(self, pod: Pod, record: Callable[[float, bool], None] = lambda *_: None) -> None:
        self._hosts = pod.hosts
        self._config, self._cluster_domain = pod.dns, pod.dns.cluster_domain
        self._searched = [f".{suffix}." for suffix in pod.dns.search if _fits(f"{suffix}.")]
        self._client = DnsClient(pod.dns, record)
        self._scout = Scout(self._client, pod.dns)
        self._kinds = [A, AAAA]  # the one that last gave an address comes first
        # Peers differ in their first label only, so the suffix that completed one of them (its
        # home) is where to look for the others. A miss then costs one query, not the whole list.
        self._homes: dict[str, str] = {}
        self._misses: dict[str, int] = {}
        self._found: dict[str, str] = {}

    async def lookup(self, host: str, both_families: bool = True) -> list[str]:
        """The addresses of `host`; none if it has no record. Raises DnsFailure if DNS cannot say.

        Without `both_families`, one family's addresses are enough.
        """
        if is_address(host):
            return [host]
        if listed := self._hosts.get(host):
            return list(listed)
        return await self.lookup_in_dns(host, both_families)

    async def still_exists(self, host: str) -> bool | None:
        """Whether a host that `lookup` found still has a record. No cache learns its address.

        None if only `lookup` can tell. Raises DnsFailure if DNS cannot say.
        """
        suffix = self._found.get(host)
        if suffix is None or not self._is_scouted(host + suffix):
            return None
        return await self._scout.exists(host + suffix, PATIENCE)

    async def is_in_cluster_dns(self, host: str) -> bool:
        """Whether a scout finds the name. No cache learns its address. Raises DnsFailure."""
        for name in (host + suffix for suffix in self._suffixes(host)):
            if self._is_scouted(name) and await self._scout.exists(name, PATIENCE):
                return True
        return False

    async def lookup_in_dns(self, host: str, both_families: bool = False) -> list[str]:
        """The same as `lookup`, but it ignores the hosts file."""
        domain = host.partition(".")[2]
        home = self._found.get(host, self._homes.get(domain))
        if home is not None and self._misses.get(host, 0) < _FULL_WALK_EVERY:
            if not await self._worth_asking(host + home, PATIENCE):
                self._misses[host] = self._misses.get(host, 0) + 1
                return []
            # glibc would try earlier suffixes first. For a name that was found before, that has
            # been done.
            if host in self._found or self._suffixes(host)[0] == home:
                if addresses := await self._addresses(host + home, both_families):
                    self._remember(host, home)
                    return addresses
                self._misses[host] = self._misses.get(host, 0) + 1
                return []
        self._misses.pop(host, None)
        return await self._walk(host, home, both_families)

    async def _walk(self, host: str, home: str | None, both_families: bool) -> list[str]:
        failure: DnsFailure | None = None
        suffixes = self._suffixes(host)
        # Where the name should be. A failure elsewhere, say of an upstream that the cluster cannot
        # reach, does not turn "no such pod" into "DNS is broken".
        likely = [home] if home is not None else [s for s in suffixes if self._in_cluster(host + s)]
        pending = set(likely or suffixes)
        is_cut_short = False  # glibc then leaves the search list, but still tries the bare name
        for suffix in suffixes:
            if is_cut_short and suffix != ".":
                continue
            name, first = host + suffix, suffix == suffixes[0]
            # glibc goes on after SERVFAIL, and after any failure of a first try without a suffix.
            optional = first and suffix == "."
            brief = not pending or (optional and suffix not in pending)
            patience = _BRIEF if brief or is_cut_short else PATIENCE
            try:
                if await self._worth_asking(name, patience) and (
                    addresses := await self._addresses(name, both_families, patience)
                ):
                    # A later suffix may be a wildcard, standing in for a pod that is yet to come.
                    if failure is None and (first or self._in_cluster(name)):
                        self._remember(host, suffix)
                    return addresses
            except DnsFailure as error:
                fatal = not (error.servfail or optional)
                if suffix in pending or (pending and fatal):
                    failure = error
                is_cut_short = is_cut_short or fatal
            pending.discard(suffix)
        if failure:
            raise failure
        return []

    def _remember(self, host: str, suffix: str) -> None:
        self._found[host] = suffix
        if domain := host.partition(".")[2]:
            self._homes[domain] = suffix

    def _in_cluster(self, name: str) -> bool:
        return bool(self._cluster_domain) and name.endswith(f".{self._cluster_domain}.")

    def _is_scouted(self, name: str) -> bool:
        """Only the cluster's own DNS server is known to answer a scout's query correctly."""
        return self._in_cluster(name) or name.endswith(".svc.cluster.local.")

    async def _worth_asking(self, name: str, patience: float) -> bool:
        return not self._is_scouted(name) or await self._scout.exists(name, patience) is not False

    def _suffixes(self, host: str) -> list[str]:
        """What to append to `host`, in order, to make the full names that glibc would try."""
        if host.endswith("."):
            return [""]
        if not _fits(f"{host}."):
            return []
        searched = self._searched
        ordered = [".", *searched] if host.count(".") >= self._config.ndots else [*searched, "."]
        return [suffix for suffix in ordered if len(host) + len(suffix) <= _LONGEST_NAME]

    async def _addresses(
        self, name: str, both_families: bool, patience: float = PATIENCE
    ) -> list[str]:
        addresses: list[str] = []
        for kind in list(self._kinds):
            try:
                reply = await self._client.ask(name, kind, patience)
            except DnsFailure:
                if addresses:
                    break
                raise
            if reply.rcode == dns.rcode.NXDOMAIN:
                break
            if reply.addresses and not addresses:
                self._kinds.sort(key=kind.__ne__)
                if self._is_scouted(name):
                    self._scout.host_found()
            addresses += reply.addresses
            if addresses and not both_families:
                break
        return addresses


def _fits(name: str) -> bool:
    labels = name.split(".")[:-1]
    ordinary = name.isascii() and "\\" not in name
    return len(name) <= _LONGEST_NAME and ordinary and all(0 < len(label) < 64 for label in labels)
