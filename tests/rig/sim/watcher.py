"""What a supervisor's watcher would report of one run of a made-up command."""

from dataclasses import replace

from sidecar.messages.waiter import Error, Frame, Process, Watched
from sidecar.wait_client.lifecycle import Event


def worker_in(function, number, call=None, **facts):
    stack = (Frame(function, "train.py", 12), Frame("<module>", "train.py", 40))
    collectives = (("0", number, call),)
    return Process(1, "worker", states="SSS", stack=stack, collectives=collectives, **facts)


READING, EVALUATING = worker_in("read_batch", 7, is_idle=True), worker_in("evaluate", 7)
IN_ALL_REDUCE = worker_in("step", 8, "all_reduce", is_waiting=True)
AT_A_BARRIER = worker_in("step", 8, "barrier", is_waiting=True)
STOPPED = Process(1, "worker", states="TTT")


class Watcher:
    def __init__(self, waiter):
        self._waiter, self._clock = waiter, waiter.clock
        self.paused_at = None  # None while the command makes progress.
        self._worker, self._prints, self._waits = replace(EVALUATING, collectives=()), False, None
        self._asked, self._answered, self._count = 0, 0, 1

    def pause(self, worker, *alike, has_counters=True, prints=False):
        """From now on no counter moves, and its workers are at this place."""
        pod, self._prints, self._count = self._waiter.pod, prints, 1 + len(alike)
        if has_counters:
            self._worker = replace(worker, joined=(pod.rank, 2 * pod.role.identity.size))
        else:
            self._worker = replace(worker, collectives=(), is_waiting=False, is_idle=False)
        if self.paused_at is None:
            self.paused_at = self._clock.now
            self._wake(self._patience + 0.01)

    def resume(self):
        self.paused_at, self._worker = None, replace(EVALUATING, collectives=())
        self._wake(0)

    def run_with_waits(self, percent):
        self._waits = percent
        self._wake(0)

    def raise_error(self, kind, message):
        at = self._clock.now - self._waiter.pod.born
        error = Error("raised", kind, at, Frame("step", "train.py", 20), (f"{kind} {message}",))
        self._worker = replace(READING, error=error)

    def report(self):
        waiter, worker = self._waiter, self._worker
        if waiter.state.status is not None:
            return Watched(processes=(worker,))
        question = waiter.state.order.question
        if question != self._asked:
            self._asked, self._answered = question, 0
            self._clock.after(0.8, self._answer, question)
        paused_for = 0 if self.paused_at is None else self._clock.now - self.paused_at
        since = self.paused_at - waiter.pod.born if paused_for >= self._patience else None
        is_watched = waiter.pod.role.stall_after is not None
        return Watched(
            is_watched=is_watched,
            quiet_since=since if is_watched and not self._prints else None,
            waiting_since=since if worker.is_waiting else None,
            waits=self._waits,
            question=self._answered,
            processes=(worker,) * self._count if self._answered else None,
            is_frozen=bool(self._answered) and paused_for >= self._patience / 2,
        )

    @property
    def _patience(self):
        return self._waiter.pod.role.stall_after or 60

    def _answer(self, question):
        if question == self._asked:
            self._answered = question
            self._wake(0)

    def _wake(self, seconds):
        self._clock.after(seconds, self._waiter.handle, Event.TICK)
