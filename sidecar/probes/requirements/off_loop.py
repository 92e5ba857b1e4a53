"""Calls that touch a filesystem, and so may hang for as long as its server is away.

The event loop's own executor would not do: it is joined at exit, and fills up with stuck calls.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from sidecar.probes.requirements import Unmet

Result = TypeVar("Result")

_PAUSES = (0.001, 0.004, 0.015, 0.03, *[0.05] * 60)
_latest: dict[tuple[object, ...], Future[Any]] = {}


async def off_loop(function: Callable[..., Result], *args: str) -> Result:
    """A call that is still stuck is waited for again, so one path costs one thread at most."""
    call: Future[Result] | None = _latest.get((function, args))
    if call is None or call.done():
        call = Future()
        try:
            threading.Thread(target=_run, args=(call, function, args), daemon=True).start()
        except RuntimeError:
            raise Unmet("the pod has no room for another thread") from None
        _latest[function, args] = call
    # Polled, because callbacks would pile up on a call that never ends.
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        if call.done():
            return call.result()
    raise Unmet("the filesystem does not answer")


def _run(call: Future[Result], function: Callable[..., Result], args: tuple[str, ...]) -> None:
    try:
        call.set_result(function(*args))
    except Exception as error:
        call.set_exception(error)
