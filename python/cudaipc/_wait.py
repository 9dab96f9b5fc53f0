"""Waiting for any of many Subscribers."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
import os
import select
import threading
import time
from collections.abc import Iterable

from ._errors import Error, InvalidArgument
from ._subscriber import Subscriber

# Another thread's close() may wake nobody, so no sleep is longer than this.
_LONGEST_SLEEP_SECONDS = 0.5

_key_of = operator.attrgetter("_key")
_found_of = operator.attrgetter("_found")


class _Poller:
    """An epoll set that lasts from one wait() to the next, so that idle subscribers cost no call.

    Each thread that calls wait() owns one. It knows subscribers only by their keys, because a
    reference would keep a dropped one connected.
    """

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._keys: list[object] | None = None  # None unless all of them are in the set.
        self._positions: dict[object, int] = {}
        self._key_by_fd: dict[int, object] = {}

    def watch(self, subscribers: list[Subscriber]) -> None:
        keys = list(map(_key_of, subscribers))
        if keys == self._keys:
            return
        self._keys, is_complete = None, True
        self._positions = dict(zip(keys, itertools.count()))
        for fd in [fd for fd, key in self._key_by_fd.items() if key not in self._positions]:
            self._remove(fd)
        for key in self._positions.keys() - self._key_by_fd.values():
            subscriber = subscribers[self._positions[key]]
            try:
                self._add(subscriber.fileno(), key)
            except (Error, OSError):
                # It is closed or inherited, which makes it ready.
                if not subscriber._is_ready():
                    raise
                is_complete = False
        self._keys = keys if is_complete else None

    def readable(self, seconds: float) -> list[int]:
        """The positions of the watched subscribers that may have something."""
        events = self._epoll.poll(seconds, max(len(self._key_by_fd), 1))
        return [self._positions[self._key_by_fd[fd]] for fd, _ in events if fd in self._key_by_fd]

    def _add(self, fd: int, key: object) -> None:
        with contextlib.suppress(FileExistsError):
            self._epoll.register(fd, select.EPOLLIN)
        self._key_by_fd[fd] = key  # A closed subscriber may have had this number.

    def _remove(self, fd: int) -> None:
        del self._key_by_fd[fd]
        with contextlib.suppress(OSError):  # Closing an fd has already removed it.
            self._epoll.unregister(fd)


_this_thread = threading.local()
# A child would share its parent's epoll set.
os.register_at_fork(after_in_child=lambda: vars(_this_thread).clear())


def wait(subscribers: Iterable[Subscriber], timeout: float | None = None) -> list[Subscriber]:
    """Waits until any has something, and returns those that have; none after `timeout` seconds.

    The next get() of each returns a frame at once, or raises what ended its stream. So take one
    that has ended out of `subscribers`, or it is returned again and again. Where threads share a
    Subscriber, another may take the frame first: call get(timeout=0), and expect Timeout.
    """
    if timeout is not None and not timeout >= 0:
        raise InvalidArgument("timeout must be 0 or more seconds, or None for no limit")
    end = math.inf if timeout is None else time.monotonic() + timeout
    watched = list(subscribers)
    if not watched and timeout is None:
        raise InvalidArgument("wait() would never return: give it a Subscriber or a timeout")
    poller: _Poller | None = getattr(_this_thread, "poller", None)
    if poller is None:
        poller = _this_thread.poller = _Poller()
    poller.watch(watched)
    while True:
        found = list(itertools.compress(itertools.count(), map(_found_of, watched)))
        left = max(end - time.monotonic(), 0)
        found += poller.readable(0 if found else min(left, _LONGEST_SLEEP_SECONDS))
        candidates = dict.fromkeys(map(watched.__getitem__, sorted(found)))
        ready = [each for each in candidates if each._is_ready()]
        if ready or left == 0:
            return ready
