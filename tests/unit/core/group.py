"""A whole group of cores, wired together in memory."""

import itertools
from dataclasses import replace

from sidecar.core.barrier import Barrier, Latch, Observation, Role
from sidecar.core.causes import Cause
from sidecar.core.diagnosis import Surroundings
from sidecar.core.identity import identify
from sidecar.core.messages import Answer
from sidecar.core.neighbours import watched_by
from sidecar.core.view import View
from sidecar.roster import parse_peers


class Pod:
    def __init__(self, group, rank, latch, node="", lacks_cluster_dns=False, **role):
        self.group, self.rank, self.started = group, rank, group.time
        self.options = {"node": node, "lacks_cluster_dns": lacks_cluster_dns, **role}
        identity = identify(group.roster, rank, "", "")
        watched = watched_by(rank, group.size)
        self.barrier = Barrier(Role(identity, watched, lambda: 29500, node, **role), latch)
        self.view = View(self.barrier, Surroundings(group.roster, lacks_cluster_dns))

    @property
    def now(self):
        return self.group.time - self.started

    @property
    def incarnation(self):
        return self.barrier.latch.incarnation

    @property
    def summary(self):
        return self.view.summary(self.now)

    def answer(self, asker):
        barrier = self.barrier
        report = barrier.report() if 0 in (self.rank, asker.rank) else barrier.brief_report()
        if self.rank == 0:
            report = replace(report, progress=self.view.progress)
        admitted = barrier.admitted(asker.rank)
        return Answer(report, age=self.now, admitted=admitted, launch=barrier.latch.launch)

    def observe(self, rank, seen):
        self.barrier.observe(rank, seen, self.now)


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
            self.pods[rank] = Pod(self, rank, Latch(f"{next(self._incarnations):x}"), **options)

    def restart(self, rank):
        old = self.pods[rank]
        self.pods[rank] = Pod(self, rank, old.barrier.latch, **old.options)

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
            for rank, pod in self.pods.items():
                for target in pod.barrier.peers:
                    pod.observe(target, self.look(rank, target))
        self.time += then_wait

    def opened(self):
        return sorted(rank for rank, pod in self.pods.items() if pod.barrier.opened)


def address(rank):
    return f"10.0.{rank // 250}.{rank % 250}"
