"""One launch of real supervised processes, under the faults and failures that its seed gives.

Each command holds a lock for its attempt, so a later attempt can see one that still lives.
"""

import contextlib
import random
import signal
import subprocess
import time

from tests.rig.supervised import TRAINER, Supervised, is_alive

PATIENCE = 90
WITNESS = """
exec 9>"$0/attempt-$MUSTER_ATTEMPT"; flock --shared 9
before="$0/attempt-$((MUSTER_ATTEMPT - 1))"
flock "$0/one-looker" flock --nonblock "$before" true || touch "$0/overlap"
setsid sleep 600 &
"""


class Launch:
    def __init__(self, seed, job, partitions):
        self.chance, self.job, self.partitions = random.Random(seed), job, partitions
        self.budget = self.chance.choice([1, 2, 3])
        self.pods = Supervised(job, "--restarts", self.budget, script=WITNESS + TRAINER)
        self.culprits = []
        self.spent = 0  # A pod that is lost or deleted spends no restart.

    def run(self):
        chance, pods = self.chance, self.pods.start_all()
        pods.await_attempt(0, PATIENCE)
        faults = [self.restart, self.restart, self.freeze, self.dns_outage, self.partition]
        failures = [self.crash, self.crash, self.kill_supervisor, self.lose_pod, self.delete_pod]
        for _ in range(chance.randint(1, 3)):
            with chance.choice(faults)(self.victim()):
                time.sleep(chance.uniform(0, 1.5))
                if not (fails := chance.random() < 0.7):
                    time.sleep(chance.uniform(0, 1))
                else:
                    self.culprits.append(self.victim())
                    chance.choice(failures)(self.culprits[-1])
                    time.sleep(chance.uniform(0, 0.5))
            if self.spent > self.budget:
                self.check_gave_up()
                return
            if fails:
                pods.await_attempt(len(self.culprits), PATIENCE)
            self.check_running()

    def check_running(self):
        pods, attempt = self.pods, len(self.culprits)
        for sidecar in pods.sidecars.values():
            assert sidecar.up().get(f"/ready?live=true&wait={PATIENCE}", 100).status == 200, (
                "stranded"
            )
            group = sidecar.get("/peers").json
            assert [each["rank"] for each in group["failures"]] == self.culprits, "a wrong culprit"
            assert all("/dev/shm" in each["what"] for each in group["warnings"]), "a false warning"
        assert len(pods.starts()) == (attempt + 1) * self.job.size, "a false restart"
        assert all(is_alive(start.pid) for start in pods.starts(attempt)), (
            "a healthy job was stopped"
        )
        self.check_always()

    def check_gave_up(self):
        pods = self.pods
        codes = [waiter.exit_code(PATIENCE) for waiter in pods.waiters.values()]
        assert codes.count(125) >= self.job.size - 1, f"exit codes {codes}"
        (message,) = {pods.message(rank) for rank in range(self.job.size)}
        assert message.startswith(f"rank {self.culprits[-1]} "), message
        assert len(pods.starts()) == len(self.culprits) * self.job.size, "the budget is overspent"
        self.check_always()

    def check_always(self):
        assert not (self.job.directory / "overlap").exists(), "two attempts overlapped"
        assert not any("Traceback" in process.log for process in self.job.processes), "a traceback"

    def victim(self):
        rank = self.chance.choice([0, self.chance.randrange(self.job.size)])
        print("rank", rank, end=" ")
        return rank

    def crash(self, rank):
        print("crashes")
        self.spent += 1
        self.pods.end(rank, 1)

    def kill_supervisor(self, rank):
        print("loses its supervisor")
        self.spent += 1
        self.pods.waiters[rank].kill()
        self.pods.start_waiter(rank)

    def lose_pod(self, rank):
        print("is lost")
        self.pods.lose(rank)
        self.pods.start(rank)

    def delete_pod(self, rank):
        print("is deleted")
        pods = self.pods
        (pods.state_dir(rank) / "leaving").touch()
        pods.waiters[rank].terminate()
        pods.sidecars[rank].signal(signal.SIGTERM)
        pods.start(rank)

    @contextlib.contextmanager
    def restart(self, rank):
        print("loses its sidecar")
        sidecar = self.pods.sidecars[rank]
        sidecar.signal(self.chance.choice([signal.SIGKILL, signal.SIGTERM]))
        sidecar.exit_code()
        yield
        if self.pods.sidecars[rank] is sidecar:
            self.pods.start_sidecar(rank)

    @contextlib.contextmanager
    def freeze(self, rank):
        print("freezes")
        sidecar = self.pods.sidecars[rank]
        sidecar.signal(signal.SIGSTOP)
        yield
        self._perhaps_linger()
        sidecar.signal(signal.SIGCONT)

    @contextlib.contextmanager
    def dns_outage(self, _):
        print("has no DNS, like the rest")
        self.job.dns.loss = 1.0
        yield
        self._perhaps_linger()
        self.job.dns.loss = 0.0

    @contextlib.contextmanager
    def partition(self, rank):
        print("cannot be reached")
        rule = f"ip daddr & 255.0.255.255 == 127.0.0.{rank + 1} tcp dport {self.job.port} drop"
        self._nft(
            f"table ip faults {{ chain out {{ type filter hook output priority 0; {rule}; }}; }}"
        )
        yield
        self._perhaps_linger()
        self._nft("delete table ip faults")

    def _nft(self, script):
        if self.partitions:
            subprocess.run(["nft", script], check=True)

    def _perhaps_linger(self):
        """Now and then, for longer than a released pod waits for an answer."""
        time.sleep(15 * (self.chance.random() < 0.08))
