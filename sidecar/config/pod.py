"""What a pod knows about itself without asking anyone: its names, its DNS set-up, its identity."""

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sidecar.errors import ConfigError
from sidecar.roster import Endpoint, is_address, parse_endpoint, same_host
from sidecar.text import plain
from sidecar.wait_client.kernel import read_text

_MAX_SERVERS = 3  # glibc ignores the rest, so the trainer would never ask them


@dataclass(frozen=True)
class DnsConfig:
    """resolv.conf, as glibc reads it."""

    servers: tuple[Endpoint, ...] = (Endpoint("127.0.0.1", 53),)
    search: tuple[str, ...] = ()
    ndots: int = 1
    tcp_only: bool = False

    @property
    def namespace(self) -> str:
        return self._cluster()[0]

    @property
    def cluster_domain(self) -> str:
        """Empty where the pod does not use cluster DNS."""
        return self._cluster()[1]

    def _cluster(self) -> tuple[str, str]:
        # The kubelet starts the search list with <namespace>.svc.<cluster domain>.
        for suffix in self.search:
            if found := re.fullmatch(r"([^.]+)\.svc\.(.+)", suffix):
                return found[1], found[2]
        return "", ""


@dataclass(frozen=True)
class Pod:
    hostname: str = ""
    hosts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # name -> addresses
    dns: DnsConfig = DnsConfig()
    uid: str = ""
    node: str = ""
    boot_id: str = ""
    in_kubernetes: bool = False

    @property
    def names(self) -> list[str]:
        """The hostname, then its other forms in the hosts file."""
        others = [name for name in self.hosts if same_host(name, self.hostname)]
        return list(dict.fromkeys([self.hostname, *others]))

    @property
    def cluster_name(self) -> str:
        """`<hostname>.<subdomain>.<namespace>.svc.<domain>`, which the kubelet puts in the hosts
        file. Empty for a pod with no subdomain, and under hostNetwork.
        """
        return next((name for name in self.names if name.split(".")[3:4] == ["svc"]), "")


def read_pod(environ: Mapping[str, str]) -> Pod:
    hostname = socket.gethostname().lower()
    # Under hostNetwork the hostname is the node's, so a manifest passes the pod's.
    named = environ.get("MUSTER_HOSTNAME", "").strip().lower().removesuffix(".")
    resolv_conf = _system_file(environ, "MUSTER_RESOLV_CONF", "/etc/resolv.conf")
    return Pod(
        hostname=named or hostname,
        hosts=parse_hosts(_system_file(environ, "MUSTER_ETC_HOSTS", "/etc/hosts")),
        dns=parse_resolv_conf(resolv_conf, hostname, environ),
        uid=environ.get("MUSTER_POD_UID") or _uid_from_mounts(),
        node=plain(environ.get("MUSTER_NODE_NAME", ""), 253),
        boot_id=read_text("/proc/sys/kernel/random/boot_id").strip(),
        in_kubernetes="KUBERNETES_SERVICE_HOST" in environ,
    )


def parse_hosts(text: str) -> dict[str, tuple[str, ...]]:
    hosts: dict[str, tuple[str, ...]] = {}
    for line in text.lower().splitlines():
        words = line.partition("#")[0].split()
        if words and is_address(words[0]):
            for name in words[1:]:
                if words[0] not in hosts.get(name, ()):
                    hosts[name] = (*hosts.get(name, ()), words[0])
    return hosts


def parse_resolv_conf(text: str, hostname: str, environ: Mapping[str, str]) -> DnsConfig:
    """Lines that make no sense are skipped, as glibc skips them. A server may carry a port."""
    servers: list[Endpoint] = []
    search = [hostname.partition(".")[2]]
    options: list[str] = []
    for line in text.splitlines():
        match re.split("[#;]", line)[0].split():
            case ["nameserver", server, *_]:
                servers += _name_server(server)
            case ["search", *suffixes] if suffixes:
                search = suffixes
            case ["domain", suffix, *_]:
                search = [suffix]
            case ["options", *words]:
                options += words
    if "LOCALDOMAIN" in environ:
        search = environ["LOCALDOMAIN"].split()
    options += environ.get("RES_OPTIONS", "").split()
    ndots = [int(o[6:]) for o in options if re.fullmatch(r"ndots:[0-9]{1,9}", o)]
    return DnsConfig(
        servers=tuple(servers[:_MAX_SERVERS]) or DnsConfig.servers,
        search=tuple(filter(None, (suffix.lower().strip(".") for suffix in search))),
        ndots=min(ndots[-1], 15) if ndots else 1,
        tcp_only="use-vc" in options,
    )


def _name_server(text: str) -> list[Endpoint]:
    address, percent, zone = text.partition("%")  # a link-local server names its interface
    try:
        host, port = parse_endpoint(address, 53, "nameserver")
    except ConfigError:
        return []
    return [Endpoint(host + percent + zone, port)] if is_address(host) else []


def _uid_from_mounts() -> str:
    """The kubelet mounts /etc/hosts from a directory named after the pod's UID."""
    found = re.search(
        r"/([0-9a-f-]{32,36})/etc-hosts /etc/hosts ", read_text("/proc/self/mountinfo")
    )
    return found[1] if found else ""


def _system_file(environ: Mapping[str, str], variable: str, default: str) -> str:
    path = environ.get(variable)
    if not path:
        return read_text(default)
    try:
        return Path(path).read_text(errors="replace")
    except OSError as error:
        raise ConfigError(
            f"{variable}: cannot read {path!r} ({error.strerror}); unset it to use {default}"
        ) from None
