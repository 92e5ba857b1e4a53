"""Each pod in a network namespace. They meet at a bridge in one more, beside the DNS server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.api.scenes import status
from tests.rig.dns_server import SEARCH
from tests.rig.job import MUSTER, eventually

SIZE, DNS = 4, "10.78.0.53"
SERVE_DNS = f"""
import json, sys, time
from tests.rig.dns_server import DnsServer
DnsServer("{DNS}", 53).records.update(json.loads(sys.argv[1]))
print("serving", flush=True)
time.sleep(600)
"""


def address(rank):
    return f"10.78.0.{rank + 1}"


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


class Network:
    def __init__(self, job):
        self.job = job
        self.names = {
            place: f"muster-drop-{os.getpid()}-{place}" for place in ["hub", *range(SIZE)]
        }

    def wire(self):
        for name in self.names.values():
            ip(f"netns add {name}")
            ip(f"-n {name} link set lo up")
        hub = self.names["hub"]
        ip(f"-n {hub} link add switch up type bridge")
        ip(f"-n {hub} address add {DNS}/24 dev switch")
        for rank in range(SIZE):
            pod = self.names[rank]
            ip(f"-n {hub} link add pod{rank} type veth peer name eth0 netns {pod}")
            ip(f"-n {hub} link set pod{rank} master switch up")
            ip(f"-n {pod} address add {address(rank)}/24 dev eth0")
            ip(f"-n {pod} link set eth0 up")
        (self.job.directory / "resolv.conf").write_text(
            f"nameserver {DNS}\nsearch {SEARCH}\noptions ndots:5\n"
        )

    def serve_dns(self, ranks=range(SIZE)):
        records = json.dumps({self.job.name(rank): [address(rank)] for rank in ranks})
        line = [*self.inside("hub"), sys.executable, "-c", SERVE_DNS, records]
        server = self.job.run(line, {"PYTHONPATH": str(Path(__file__).parents[2])})
        eventually(lambda: "serving" in server.log, 60)

    def drop(self, place, packets, verdict="drop"):
        """As they arrive, so that the sender is told nothing."""
        chain = f"chain input {{ type filter hook input priority 0; {packets} {verdict}; }}"
        subprocess.run(
            [*self.inside(place), "nft", f"table ip firewall {{ {chain}; }}"], check=True
        )

    def allow(self, place):
        subprocess.run([*self.inside(place), "nft", "delete table ip firewall"], check=True)

    def start(self, *ranks, command="serve", options=(), env=None, wrapper=()):
        for rank in ranks:
            group = ["--peers", "job-{rank}.svc", "--size", SIZE, "--rank", rank]
            self.job.run([*self.inside(rank), *wrapper, *MUSTER, command, *group, *options], env)

    def shows(self, rank, check):
        """Wait for `muster status` in that pod to pass `check`, and return what it gave."""
        seen = [None]

        def look():
            seen[0] = json.loads(
                status(self.job, "--json", prefix=self.inside(rank)).stdout or "null"
            )
            return seen[0] and check(seen[0])

        try:
            eventually(look, 45)
        except AssertionError:
            raise AssertionError(f"rank {rank} still shows {seen[0]}") from None
        return seen[0]

    def says(self, rank, text):
        return self.shows(rank, lambda group: text in group["summary"])

    def close(self):
        self.job.close()
        for name in self.names.values():
            subprocess.run(["ip", "netns", "delete", name], check=False)

    def inside(self, place):
        return ["ip", "netns", "exec", self.names[place]]


@pytest.fixture
def network(make_job):
    network = Network(make_job(SIZE))
    try:
        network.wire()
        yield network
    finally:
        network.close()
