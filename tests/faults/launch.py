"""One launch of a small group of real processes, under the faults that its seed gives.

Something holds the group back until a random moment. Faults land before, at and after it. Then
all is healed, or one member dies for good. With `partitions`, packets between pods are dropped too.
"""

import contextlib
import heapq
import http.client
import itertools
import json
import random
import signal
import subprocess
import time

PATIENCE = 90
FIRST_GID = 5000  # each rank runs under a group id of its own, for the firewall to tell them apart


class Pod:
    """One rank's current pod. Its sidecar may be restarted."""

    def __init__(self, rank, generation):
        self.rank, self.generation = rank, generation
        self.sidecar = None
        self.seen_open = False


class Launch:
    def __init__(self, seed, job, partitions):
        self.chance, self.job, self.partitions = random.Random(seed), job, partitions
        self.pods = {}
        self.state_dirs = []
        self.held = True
        self.holdout = self.chance.randrange(job.size)
        self.holds_by = self.chance.choice(["absence", "requirement", "stale record"])
        self._agenda, self._order = [], itertools.count()
        self._began = time.monotonic()
        self._cuts = []

    def run(self):
        chance, lift = self.chance, self.chance.uniform(2, 4)
        for rank in range(self.job.size):
            if (rank, self.holds_by) != (self.holdout, "absence"):
                self.after(chance.uniform(0, 1.5), self.arrive, rank)
        self.after(lift, self.lift)
        faults = [self.restart, self.replace, self.freeze] * 2
        faults += [self.dns_loss, self.dns_outage, self.dns_staleness, self.partition]
        for _ in range(chance.randint(1, 4)):
            moment = chance.choice([chance.uniform(0.5, lift), lift + chance.uniform(0, 1.5)])
            self.after(moment, chance.choice(faults), self.victim())
        self.work_through(until=lambda: not self.held)
        self.work_through(until=self.first_opening, patience=3)
        at_release = chance.choice(faults), self.victim()
        self.after(0, *at_release)
        self.work_through(until=lambda: not self._agenda)
        self.finish()

    def finish(self):
        """Everyone must open; or, if a member is gone for good, everyone who was counted."""
        expected = set(self.pods)
        if self.job.size > 2 and self.chance.random() < 0.3:
            self.note("dies for good", self.job.size - 1)
            self.pods.pop(self.job.size - 1).sidecar.kill()
            admitted = self.state(self.pods[0]).get("admitted", [])
            expected = {
                r for r, p in self.pods.items() if self.state(p).get("incarnation") in admitted
            }
        self.work_through(until=lambda: all(self.pods[rank].seen_open for rank in expected))
        stranded = {r: self.pods[r].sidecar.summary for r in expected if not self.pods[r].seen_open}
        assert not stranded, f"stranded: {stranded}"
        assert not any("warning: rank" in process.log for process in self.job.processes), (
            "a warning"
        )
        assert not any("Traceback" in process.log for process in self.job.processes), "a traceback"

    def work_through(self, until, patience=PATIENCE):
        deadline = time.monotonic() + patience
        checked = 0
        while not until() and time.monotonic() < deadline:
            while self._agenda and self._agenda[0][0] <= time.monotonic():
                _, _, action, args = heapq.heappop(self._agenda)
                self.note(action.__name__, *args)
                action(*args)
            if time.monotonic() - checked > 0.2:
                self.check()
                checked = time.monotonic()
            time.sleep(0.003)

    def check(self):
        if self.held:
            assert not self.first_opening(), "released early"
        for pod in self.pods.values():
            if pod.sidecar:
                assert pod.sidecar.running, f"rank {pod.rank} crashed"
                with contextlib.suppress(OSError, http.client.HTTPException):
                    is_open = pod.sidecar.get("/ready", timeout=0.1).status == 200
                    if pod.seen_open:
                        assert is_open, f"rank {pod.rank} closed again"
                    assert not (is_open and self.held), "released early"
                    pod.seen_open = is_open

    def first_opening(self):
        """By the stored states, which even a frozen or dead pod has left behind."""
        return any(read_state(directory).get("launch") for directory in self.state_dirs)

    def state(self, pod):
        return read_state(self.job.state_dir(pod.rank, pod.generation))

    def victim(self):
        return self.chance.choice([0, self.chance.randrange(self.job.size)])

    def after(self, seconds, action, *args):
        heapq.heappush(self._agenda, (time.monotonic() + seconds, next(self._order), action, args))

    def note(self, *words):
        print(f"{time.monotonic() - self._began:6.2f}", *words, flush=True)

    def arrive(self, rank, generation=0):
        pod = self.pods[rank] = Pod(rank, generation)
        self.state_dirs.append(self.job.state_dir(rank, generation))
        self.start_sidecar(rank)
        self.publish(pod.rank)

    def publish(self, rank):
        stale = self.held and (rank, self.holds_by) == (self.holdout, "stale record")
        self.job.publish(rank, self.job.address(rank, 100 if stale else self.pods[rank].generation))

    def start_sidecar(self, rank):
        job, pod = self.job, self.pods[rank]
        if pod.sidecar is None:
            options = ["--state-dir", job.state_dir(rank, pod.generation)]
            if (rank, self.holds_by) == (self.holdout, "requirement"):
                options += ["--require", (job.directory / "go").as_uri()]
            wrapper = ["setpriv", "--keep-groups", "--regid", FIRST_GID + rank] * self.partitions
            host = job.address(rank, pod.generation)
            pod.sidecar = job.start(rank, *options, host=host, publish=False, wrapper=wrapper)

    def lift(self):
        self.check()
        self.held = False
        (self.job.directory / "go").touch()
        (self.publish if self.holdout in self.pods else self.arrive)(self.holdout)

    def restart(self, rank):
        if (pod := self.pods.get(rank)) and pod.sidecar:
            pod.sidecar.kill()
            pod.sidecar = None
            self.after(self.chance.uniform(0, 1), self.start_sidecar, rank)

    def replace(self, rank):
        if pod := self.pods.get(rank):
            if pod.sidecar:
                pod.sidecar.kill()
            self.arrive(rank, pod.generation + 1)

    def freeze(self, rank):
        if (pod := self.pods.get(rank)) and (sidecar := pod.sidecar):
            sidecar.signal(signal.SIGSTOP)

            def thaw():
                sidecar.signal(signal.SIGCONT)

            self.after(self._how_long(), thaw)

    def dns_loss(self, _):
        self._spoil_dns(loss=0.3, lies=0.1)

    def dns_outage(self, _):
        self._spoil_dns(loss=1.0)

    def dns_staleness(self, _):
        self._spoil_dns(cache_seconds=30)

    def partition(self, rank):
        other = (rank + self.chance.randrange(1, self.job.size)) % self.job.size
        cuts = [(rank, other), (other, rank)][: self.chance.randint(1, 2)]

        def heal():
            for cut in cuts:
                self._cuts.remove(cut)
            self._set_firewall()

        self._cuts += cuts
        self._set_firewall()
        self.after(self._how_long(), heal)

    def _set_firewall(self):
        rules = "".join(
            f"meta skgid {FIRST_GID + source} ip daddr & 255.0.255.255 == 127.0.0.{target + 1} "
            f"tcp dport {self.job.port} drop;"
            for source, target in self._cuts
        )
        table = (
            f"table ip faults {{ chain out {{ type filter hook output priority 0; {rules} }}; }}"
        )
        if self.partitions:
            script = f"add table ip faults\ndelete table ip faults\n{table}\n"
            subprocess.run(["nft", "-f", "-"], input=script, text=True, check=True)

    def _spoil_dns(self, **faults):
        def dns_recovers():
            vars(self.job.dns).update(dict.fromkeys(faults, 0))

        vars(self.job.dns).update(faults)
        self.after(self._how_long(), dns_recovers)

    def _how_long(self):
        """Now and then, longer than any timeout before release."""
        return 11 if self.chance.random() < 0.1 else self.chance.uniform(0.1, 3)


def read_state(directory):
    with contextlib.suppress(FileNotFoundError):
        return json.loads((directory / "state.json").read_text())["state"]
    return {}
