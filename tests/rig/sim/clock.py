"""One virtual clock, and on it an event loop for each process, which can be frozen or killed."""

import asyncio
import heapq
import itertools


class Clock:
    def __init__(self):
        self.now = 0.0
        self.errors = []
        self._queue, self._order = [], itertools.count()

    def at(self, when, call):
        heapq.heappush(self._queue, (when, when, next(self._order), call))
        return call

    def after(self, seconds, action, *args):
        return self.at(self.now + seconds, Call(None, action, args, None))

    def run(self, seconds, until=None):
        """Whether `until` came true. It is asked four times a virtual second."""
        end = self.now + seconds
        while self.now < end:
            if until and until():
                return True
            self._run_to(min(end, self.now + 0.25) if until else end)
        return bool(until and until())

    def _run_to(self, end):
        queue, running = self._queue, None
        try:
            for _ in range(5_000_000):
                if not queue or queue[0][0] > end:
                    self.now = end
                    return
                self.now, due, order, call = heapq.heappop(queue)
                loop = call.loop
                if call.action is None or (loop and loop.dead):
                    continue
                if loop and loop.thaws > self.now:
                    heapq.heappush(queue, (loop.thaws, due, order, call))  # keeping its turn
                    continue
                if loop is not running:
                    asyncio._set_running_loop(running := loop)
                if call.context is None:
                    call.action(*call.args)
                else:
                    call.context.run(call.action, *call.args)
            raise AssertionError("something spins without letting time pass")
        finally:
            asyncio._set_running_loop(None)


class Call:
    __slots__ = ("action", "args", "context", "loop")

    def __init__(self, loop, action, args, context):
        self.loop, self.action, self.args, self.context = loop, action, args, context

    def cancel(self):
        self.action = self.args = None


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, clock):
        self._clock = clock
        self.dead, self.thaws = False, -1.0

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *args, context=None):
        return self._clock.at(self._clock.now, Call(self, callback, args, context))

    def call_later(self, delay, callback, *args, context=None):
        return self._clock.at(self._clock.now + max(delay, 0), Call(self, callback, args, context))

    def call_at(self, when, callback, *args, context=None):
        return self.call_later(when - self._clock.now, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        return asyncio.Task(coro, loop=self, **options)

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        if not self.dead and "exception" in context:
            self._clock.errors.append(context["exception"])
