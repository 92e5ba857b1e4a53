"""What a supervisor's watcher would report of one run of a made-up command."""

from dataclasses import replace

from sidecar.stalls.processes import Error, Frame, Process, Watched
from sidecar.wait_client.lifecycle import Event


def worker_in(*frames):
    return Process(1, "worker", states="SSS", stacks=(tuple(Frame(*each) for each in frames),))


READING = worker_in(("read_batch", "train.py", 12), ("<module>", "train.py", 40))
IN_ALL_REDUCE = worker_in(("all_reduce", "distributed_c10d.py", 2810), ("<module>", "train.py", 44))
STOPPED = Process(1, "worker", states="TTT")


class Watcher:
    def __init__(self, waiter):
        self._waiter, self._clock = waiter, waiter.clock
        self.paused_at = None  # None while the command makes progress.
        self._workers = (IN_ALL_REDUCE,)
        self._asked = self._answered = 0

    @property
    def is_quiet(self):
        stall_after = self._waiter.pod.role.stall_after
        if self.paused_at is None or stall_after is None:
            return False
        return self._clock.now >= self.paused_at + stall_after

    def pause(self, *workers):
        """From now on it makes no progress, and its workers are at these places."""
        self._workers = tuple(replace(each, pid=pid) for pid, each in enumerate(workers, 1))
        if self.paused_at is None:
            self.paused_at = self._clock.now
            self._wake((self._waiter.pod.role.stall_after or 0) + 0.01)

    def resume(self):
        self.paused_at = None
        self._wake(0)

    def raise_error(self, kind, message):
        at = self._clock.now - self._waiter.pod.born
        error = Error("raised", kind, at, (Frame("step", "train.py", 20),), (f"{kind} {message}",))
        self._workers = (replace(READING, error=error),)

    def report(self):
        waiter = self._waiter
        if waiter.state.status is not None:
            return Watched(processes=self._workers)
        order = waiter.state.order
        question = order.question if order.after_failure or self.is_quiet else 0
        if question != self._asked:
            self._asked, self._answered = question, 0
            self._clock.after(0.8, self._answer, question)
        return Watched(
            is_watched=waiter.pod.role.stall_after is not None,
            quiet_since=self.paused_at - waiter.pod.born if self.is_quiet else None,
            question=self._answered,
            processes=self._workers if self._answered else (),
        )

    def _answer(self, question):
        if question == self._asked:
            self._answered = question
            self._wake(0)

    def _wake(self, seconds):
        self._clock.after(seconds, self._waiter.handle, Event.TICK)
