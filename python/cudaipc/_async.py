"""Waiting in an asyncio event loop, with no thread."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import TypeVar

from ._errors import EndOfStream, Timeout

_Item = TypeVar("_Item")


class Waiters:
    """The tasks that await one source's next item. The source owns it, and any loop may use it."""

    def __init__(self) -> None:
        self._wakers: set[Callable[[], object]] = set()

    async def next(self, get: Callable[[float], _Item], fileno: Callable[[], int]) -> _Item:
        """Nothing is awaited once an item has been taken, so a cancellation loses none."""
        import asyncio  # It is slow to import, and most programs never get here.

        # A source that always has an item must not keep other tasks from running.
        await asyncio.sleep(0)
        while True:
            try:
                return get(0)
            except EndOfStream:
                raise StopAsyncIteration from None
            except Timeout:
                pass
            loop, ready = asyncio.get_running_loop(), asyncio.Event()
            wake = functools.partial(loop.call_soon_threadsafe, ready.set)
            with contextlib.ExitStack() as cleanup:
                self._wakers.add(wake)
                cleanup.callback(self._wakers.discard, wake)
                # A loop has one reader for each fd, and the source may close its own at any time.
                fd = os.dup(fileno())
                cleanup.callback(os.close, fd)
                loop.add_reader(fd, ready.set)
                cleanup.callback(loop.remove_reader, fd)
                await ready.wait()

    def wake_all(self) -> None:
        """Call it after closing the source."""
        for wake in list(self._wakers):
            with contextlib.suppress(RuntimeError):  # Its loop has been closed.
                wake()
