import pytest
import uvloop

from sidecar.config.pod import Pod, parse_resolv_conf
from sidecar.config.requirements import parse_requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import check
from tests.unit.requirements.servers import WebServer


@pytest.fixture
def why(dns):
    """`why(url)` checks once, on the sidecar's event loop: None if met, else why not."""
    pod = Pod(dns=parse_resolv_conf(dns.resolv_conf(), "pod", {}))
    return lambda url: uvloop.run(check(parse_requirement(url), Resolver(pod)))


@pytest.fixture
def web():
    with WebServer() as server:
        yield server
