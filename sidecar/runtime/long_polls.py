"""Requests that wait for news, without a task or a poll of their own."""

import asyncio
from collections.abc import Hashable
from typing import Protocol


class Caller(Protocol):
    """A connection. It resolves `hold` with False if it is lost."""

    hold: asyncio.Future[bool] | None
    lost: bool


class LongPolls:
    def __init__(self, most: int) -> None:
        """`most` strangers are held at a time. The others are answered at once."""
        self._most = most
        self._strangers: dict[Hashable, asyncio.Future[bool]] = {}
        self._by_rank: dict[Hashable, asyncio.Future[bool]] = {}

    @property
    def full(self) -> bool:
        return len(self._strangers) >= self._most

    async def hold(self, caller: Caller, seconds: float, rank: int | None = None) -> bool:
        """Wait for `wake`, at most `seconds`. False if the caller hung up.

        A caller with a `rank` is held however many strangers there are, in place of its last hold.
        """
        if caller.lost:
            return False
        if rank is None and self.full:
            return True
        loop = asyncio.get_running_loop()
        future: asyncio.Future[bool] = loop.create_future()
        caller.hold = future
        table, key = (self._strangers, future) if rank is None else (self._by_rank, rank)
        if key in table:
            _answer(table[key])
        table[key] = future
        timer = loop.call_later(seconds, _answer, future)
        try:
            return await future
        finally:
            timer.cancel()
            caller.hold = None
            if table.get(key) is future:
                del table[key]

    def wake(self) -> None:
        for table in (self._by_rank, self._strangers):
            for future in table.values():
                _answer(future)


def _answer(future: asyncio.Future[bool]) -> None:
    if not future.done():
        future.set_result(True)
