"""Faults that pass, and that must never by themselves release, stop or strand a pod."""

from collections import Counter

from sidecar.core.exchange import Question
from tests.rig.sim.network import Request

# Most faults need only two or three pods. In a tenth of the groups, neighbours are sampled.
SIZES = [[1], [2], [3], [4], range(5, 9), range(9, 17), [17, 18], range(19, 41)]
WEIGHTS = [2, 34, 38, 12, 3.7, 0.3, 9.7, 0.3]


def any_size(chance):
    return chance.choice(chance.choices(SIZES, WEIGHTS)[0])


class Faults:
    def __init__(self, group):
        self.group, self.clock, self.chance = group, group.clock, group.chance
        self.network = group.network
        self.reached = Counter()  # the hard cases
        self.ends, self.broke_connections = 0.0, False
        self.count = 0
        self.disturbed = {}  # rank -> until when it may not have been able to hear the leader
        self.network.slowest = self.chance.choice([0.002, 0.002, 0.1, 0.8])
        self.reached["messages are late and reordered"] = self.network.slowest > 0.01
        self.reached["neighbours are sampled"] = group.size > 16

    def any(self):
        kinds = [self.restart, self.freeze, self.cut, self.loss, self.dns_outage, self.forge]
        self.count += 1
        self.chance.choice([*kinds, self.restart, self.freeze, self.stale_record])(self.victim())

    def victim(self):
        return self.chance.choice([0, self.chance.randrange(self.group.size)])

    def until(self, seconds, heal, *ranks):
        self.ends = max(self.ends, self.clock.now + seconds)
        self.clock.after(seconds, heal)
        for rank in range(self.group.size) if 0 in ranks else ranks:
            self.disturbed[rank] = max(self.disturbed.get(rank, 0), self.clock.now + seconds)

    def how_long(self):
        return (
            self.chance.uniform(15, 40)
            if self.chance.random() < 0.06
            else self.chance.uniform(0.1, 4)
        )

    def restart(self, rank):
        if (pod := self.group.pods.get(rank)) and pod.sidecar:
            self.reached["a sidecar restarts after its release"] |= pod.released
            pod.stop_sidecar()
            self.until(self.how_long(), pod.start_sidecar, rank)

    def freeze(self, rank):
        if pod := self.group.pods.get(rank):
            pod.freeze(seconds := self.how_long())
            self.until(seconds, lambda: None, rank)

    def cut(self, rank):
        other, self.broke_connections = self.chance.randrange(self.group.size), True
        for cut in [(rank, other), (other, rank)][: self.chance.randint(1, 2)]:
            self.network.cuts.append(cut)
            self.until(self.how_long(), lambda cut=cut: self.network.cuts.remove(cut), rank, other)

    def loss(self, _):
        self.reached["messages are lost"] = self.broke_connections = True
        self._spoil("loss", 0.2, 0.0)

    def dns_outage(self, _):
        self._spoil("dns_is_down", True, False)

    def stale_record(self, rank):
        """A cache holds what DNS says of that rank now."""
        name = self.group.roster[rank].host
        self.network.stale[name] = list(self.network.records.get(name, ()))
        self.until(self.how_long(), lambda: self.network.stale.pop(name, None), rank)

    def forge(self, rank):
        """A stranger calls in some rank's name, with its real incarnation or another."""
        pod, other = self.group.pods.get(rank), self.group.pods.get(self.victim())
        if pod and other and pod.is_up:
            incarnation = self.chance.choice([other.state.incarnation, "dead"])
            request = Request(self.network, pod.sidecar, pod.sidecar, pod.address)
            pod.tell(lambda _: request.arrive(Question(other.rank, incarnation, "", "", 0)))

    def _spoil(self, name, value, healthy):
        setattr(self.network, name, value)
        self.until(self.how_long(), lambda: setattr(self.network, name, healthy), 0)
