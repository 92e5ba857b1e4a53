"""Many sidecars in one process: the real code on real sockets, sharing only an event loop."""

import asyncio
import contextlib
import resource
import threading

import uvloop

from sidecar.cli import startup
from sidecar.cli.running import running
from sidecar.config.pod import read_pod
from sidecar.config.settings import Settings
from sidecar.roster import Endpoint, parse_peers
from sidecar.runtime.sidecar import Sidecar


def allow_many_files():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = 65_536 if hard == resource.RLIM_INFINITY else hard
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


class Crowd:
    """Pods of a `Job`, on a thread of this process."""

    def __init__(self, job):
        allow_many_files()
        self.sidecars = {}
        self._job, self._pod = job, read_pod(job.env)
        self._roster = parse_peers("job-{rank}.svc", job.size, job.port)
        self._stacks = []
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start(self, ranks):
        for rank in ranks:
            self._job.publish(rank)
            self.call(self._start(rank))

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _start(self, rank):
        listen = Endpoint(self._job.address(rank), self._job.port)
        settings = Settings(self._roster, rank, listen, self._pod)
        sidecar = self.sidecars[rank] = Sidecar(settings)
        self._stacks.append(stack := contextlib.AsyncExitStack())
        await stack.enter_async_context(running(sidecar, startup.listen(settings), 4096))

    async def _close(self):
        await asyncio.gather(*(stack.aclose() for stack in self._stacks))
