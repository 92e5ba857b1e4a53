"""A whole group of cores, wired together in memory, with each look in the test's hands."""

import itertools

from sidecar.core.exchange import Exchange, Question
from sidecar.core.leader import Leader
from sidecar.core.member import Member
from sidecar.messages.observation import Observation, identify
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.states import Cause
from sidecar.messages.stored import PodState
from sidecar.neighbours import watched_by
from sidecar.report.hints import Surroundings
from sidecar.report.view import View
from sidecar.roster import parse_peers


class Pod:
    def __init__(self, group, rank, state, started, lacks_cluster_dns=False, **options):
        self.group, self.rank, self.started, self.options = group, rank, started, options
        identity = identify(group.roster, rank, "", "")
        role = PodOptions(identity, watched_by(rank, group.size), 29500, epoch=started, **options)
        self.participant = (Member if rank else Leader)(role, state, self.now)
        self.view = View(self.participant.facts, Surroundings(group.roster, lacks_cluster_dns))
        self.participant.changed(self.now)
        self._exchange, self._published = Exchange(self.participant, None, ""), -1

    @property
    def now(self):
        return self.group.time - self.started

    @property
    def summary(self):
        return self.view.snapshot(self.now).summary

    def answer(self, asker):
        if self._published != self.participant.revision:
            self._published = self.participant.revision
            self._exchange.publish(None if self.rank else self.view.own_status)
        question = Question(asker.rank, asker.participant.state.incarnation, "", "", 0)
        return self._exchange.answer(question, self.now, 0, 0)


class Group:
    def __init__(self, size):
        self.size, self.time = size, 0.0
        self.roster = parse_peers("job-{rank}.svc", size, 7411)
        self.pods = {}
        self.absent = {}  # rank -> what a look at it finds while it is not there
        self.cuts = {}  # (watcher, target) -> what that one look finds
        self._incarnations = itertools.count(1)

    def arrive(self, *ranks, **options):
        for rank in ranks:
            state = PodState(f"{next(self._incarnations):x}")
            self.pods[rank] = Pod(self, rank, state, self.time, **options)

    def restart(self, rank):
        old = self.pods[rank]
        self.pods[rank] = Pod(self, rank, old.participant.state, old.started, **old.options)

    def look(self, watcher, target):
        if (watcher, target) in self.cuts:
            return self.cuts[watcher, target]
        if target not in self.pods:
            return self.absent.get(target, Observation(Cause.MISSING))
        answer = self.pods[target].answer(self.pods[watcher])
        return Observation(None, address(target), answer=answer)

    def settle(self, then_wait=0):
        """Everyone looks at everyone they watch, often enough for any news to get round."""
        for _ in range(4):
            self._look_round()
        if then_wait:
            self.time += then_wait
            self._look_round()

    def opened(self):
        return sorted(rank for rank, pod in self.pods.items() if pod.participant.released)

    def _look_round(self):
        for rank, pod in self.pods.items():
            for target in pod.participant.peers:
                pod.participant.observe(target, self.look(rank, target), pod.now)


def address(rank):
    return f"10.0.{rank // 250}.{rank % 250}"
