"""A twin run: the same job with and without Muster, side by side through the same event."""

import contextlib
import math
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.cluster.namespace import until
from tests.cluster.twins.manifests import manifests
from tests.cluster.twins.nodes import ordinary_node
from tests.cluster.twins.recorder import Recorder
from tests.cluster.workloads import injected

RECOVERY_PATIENCE = 300  # A bare Job may wait out a collective's timeout, and then its back-off.
_DNS_CACHE_SECONDS = 30


@dataclass(frozen=True)
class Outcome:
    seconds: float | None  # from the event until every rank ran again, or the job had ended
    has_ended: bool  # its Job failed, and it freed every node that is alive
    after_new_pod: float | None  # the same, from the start of the last new pod
    new_pods: int
    needed_help: bool  # a pod had to be deleted by force
    saved: bool  # the trainer that the event hit completed a checkpoint

    def __str__(self):
        if self.seconds is None:
            return "neither ran again nor ended"
        what = "ended" if self.has_ended else "ran again"
        parts = [f"{what} after {self.seconds:.1f} s" if self.seconds else "ran on"]
        if self.after_new_pod is not None:
            parts.append(f"{self.new_pods} new pods, the last {self.after_new_pod:.1f} s before")
        parts += ["saved"] * self.saved + ["a pod was deleted by force"] * self.needed_help
        return "; ".join(parts)


class Twin:
    """One of the jobs."""

    def __init__(self, run, kind, has_muster):
        self.run, self.kind, self.has_muster = run, kind, has_muster
        self.name = f"{kind}-{'with' if has_muster else 'bare'}"
        self.victim = None  # the pod that the event hit
        self.needed_help = False

    @property
    def pods(self):
        return [pod for pod in self.run.recorder.pods if pod.group == self.name]

    @property
    def has_leader(self):
        return any("podIP" in pod.body["status"] for pod in self.pods_of(0))

    @property
    def is_replaced(self):
        return self.pods_of(self.victim.rank)[-1] is not self.victim

    @property
    def has_saved(self):
        """A trainer that starts later in the victim's pod has none of the work that was at risk."""
        later = [time for time in self.victim.times("started") if time > self.run.event_time]
        end = min(later, default=math.inf)
        return any(self.run.event_time < time < end for time in self.victim.times("saved"))

    def pods_of(self, rank):
        return [pod for pod in self.pods if pod.rank == rank]

    def ran_at(self, since):
        """When the last rank took its first step after `since`. None if some rank has not.

        Deleted pods do not count. One that was cut off can run again until its kubelet hears.
        """
        steps = [(t, p.rank) for p in self.pods if not p.is_deleted for t in p.times("running")]
        firsts = [
            min((time for time, whose in steps if whose == rank and time > since), default=0)
            for rank in range(self.run.size)
        ]
        return max(firsts) if all(firsts) else None

    def ended_at(self):
        """When its last pod on a live node ended. None unless its Job is failing."""
        ends = [pod.ended for pod in self.pods if pod.node and pod.node != self.run.spare_node]
        if all(ends) and "FailureTarget" in self.run.namespace.job_conditions(self.name):
            return max(ends)
        return None

    def settled_at(self):
        return self.ran_at(self.run.event_time) or self.ended_at()

    def tell(self, pod, order):
        command = ["exec", pod.name, "-c", "trainer", "--", "touch", f"/dev/shm/{order}"]
        self.run.namespace.attempt(*command)  # the container may end before `exec` does

    def starts_while_saving(self):
        """When trainers started between the event and the end of the victim's checkpoint."""
        saved = max(self.victim.times("saved"), default=0)
        starts = [time for pod in self.pods for time in pod.times("started")]
        return [time for time in starts if self.run.event_time < time < saved]

    def outcome(self):
        since = self.run.event_time
        ran_at = self.ran_at(since)
        starts = [pod.started for pod in self.pods if since < (pod.started or 0) < (ran_at or 0)]
        was_stopped = any(
            time > since
            for pod in self.pods
            for word in ("started", "saving", "crashed", "leaking", "lost-a-peer")
            for time in pod.times(word)
        )
        is_intact = not was_stopped and not any(pod.is_deleted for pod in self.pods)
        settled_at = self.settled_at()
        # An order to crash takes a moment to arrive, which is no part of the recovery.
        crashes = self.victim.times("crashed") + self.victim.times("leaking")
        hit_at = min((time for time in crashes if time > since), default=since)
        return Outcome(
            seconds=0.0 if is_intact else settled_at and settled_at - hit_at,
            has_ended=bool(settled_at and not ran_at),
            after_new_pod=ran_at - max(starts) if starts else None,
            new_pods=len(starts),
            needed_help=self.needed_help,
            saved=self.has_saved,
        )


class TwinRun:
    """It is also the scheduler of its pods, so that it can put one rank on the node that fails."""

    def __init__(self, namespace, kinds, size=2, variants=(False, True)):
        self.namespace, self.size = namespace, size
        self.twins = [Twin(self, kind, has_muster) for kind in kinds for has_muster in variants]
        self.event_time = 0.0
        self.spare_node = None
        self._ordinary_node = ordinary_node(namespace)
        self._victim_rank = 0
        self._ranks_with_room = range(0)
        self.recorder = Recorder(namespace.name, self._schedule)

    def start(self, event, options, spare_node=None):
        """The pod that the event will hit runs on `spare_node`, if there is one."""
        self._victim_rank = 0 if event.hits_leader else self.size - 1
        self.spare_node = spare_node
        objects = []
        for twin in self.twins:
            plain = manifests(
                twin.kind, twin.name, self.size, event.collective_timeout, event.backoff_limit
            )
            objects += injected(plain, *options) if twin.has_muster else plain
        # The leaders go first, or a bare job would wait 30 s for a cached DNS miss to expire.
        self.make_room(range(1))
        self.namespace.apply(*objects)
        until(lambda: all(twin.has_leader for twin in self.twins), "the leaders")
        self.make_room(range(self.size))
        until(lambda: all(twin.ran_at(0) for twin in self.twins), "every job to run")

    def grow_old(self):
        """Wait until the DNS cache has forgotten the start, as it has for a real job."""
        began = max(twin.ran_at(0) for twin in self.twins)
        time.sleep(max(0, began + _DNS_CACHE_SECONDS + 1 - time.time()))

    def begin_event(self):
        for twin in self.twins:
            twin.victim = twin.pods_of(self._victim_rank)[-1]
        self.event_time = time.time()

    def tell_victims(self, order):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda t: t.tell(t.pods_of(self._victim_rank)[-1], order), self.twins))

    def evict_victims(self):
        for twin in self.twins:
            self.recorder.post(
                twin.victim, "eviction", {"apiVersion": "policy/v1", "kind": "Eviction"}
            )

    def make_room(self, ranks):
        """New pods of any other rank stay Pending."""
        self._ranks_with_room = ranks
        for pod in self.recorder.pods:
            self._schedule(pod)

    def await_recovery(self):
        """Returns in the end even if a job does not recover, because that is an outcome too."""
        deadline = time.monotonic() + RECOVERY_PATIENCE
        while time.monotonic() < deadline:
            if all(twin.settled_at() for twin in self.twins):
                return
            time.sleep(0.2)

    def outcomes(self):
        """By kind and whether it has Muster."""
        return {(twin.kind, twin.has_muster): twin.outcome() for twin in self.twins}

    def close(self):
        kinds = ",".join({twin.kind for twin in self.twins})
        self.recorder.close()
        self.namespace.kubectl("delete", kinds, "--all", "--wait=false")

    def _schedule(self, pod):
        if pod.node or pod.is_deleted or pod.rank not in self._ranks_with_room:
            return
        is_victim = pod.rank == self._victim_rank
        node = (is_victim and not self.event_time and self.spare_node) or self._ordinary_node
        with contextlib.suppress(urllib.error.URLError):  # it may be bound or gone already
            self.recorder.post(pod, "binding", {"target": {"kind": "Node", "name": node}})
