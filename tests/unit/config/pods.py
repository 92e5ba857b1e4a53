"""Settings as a pod with a given name, hosts file and environment would make them."""

import pytest

from sidecar.config.from_options import Options, make_settings
from sidecar.config.pod import Pod, parse_hosts, parse_resolv_conf
from sidecar.errors import ConfigError

DOMAIN = "ml.svc.cluster.local"


def pod(hostname="some-node", subdomain="", hosts=""):
    """With a subdomain, the hosts file is the one that the kubelet writes."""
    if subdomain:
        hosts += f"\n10.0.0.9\t{hostname}.{subdomain}.{DOMAIN}\t{hostname}\n"
    resolv_conf = f"search {DOMAIN} svc.cluster.local cluster.local\noptions ndots:5\n"
    return Pod(
        hostname,
        parse_hosts("127.0.0.1 localhost\n" + hosts),
        parse_resolv_conf(resolv_conf, hostname, {}),
        in_kubernetes=True,
    )


def settings(me=None, env=None, **options):
    return make_settings(Options(**options), me or pod(), env or {})


def hosts_of(made):
    return [peer.host for peer in made.roster]


def refusal(me=None, env=None, **options):
    with pytest.raises(ConfigError) as caught:
        settings(me, env, **options)
    return str(caught.value)
