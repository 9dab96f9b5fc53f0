"""Receiving live streams."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import select
import time
from collections.abc import Iterable
from typing import Literal

from . import _native, _options, _streams
from ._errors import Closed, EndOfStream, Error, InvalidArgument, Timeout
from ._frame import Frame


@dataclasses.dataclass(frozen=True)
class SubscriberStats:
    transport: str | None
    """Of the present or the last producer: "mmap", "legacy" or "host"."""
    connected: bool
    received: int
    dropped: int
    skipped: int
    """By `max_rate`."""
    copied: int
    """Because of `max_held`."""
    held: int
    imports: int
    reconnects: int
    regions: int
    bytes: int


class Subscriber:
    """The frames of a cudaipcsink or a Publisher. Iteration ends with the stream.

    It connects in the background, so making one never blocks. The options mean what cudaipcsrc's
    properties do. `buffer_size` is 1 for "latest" and 3 for "lossless" unless it is given. Frames
    that are held beyond `max_held` are copies. `connection_timeout` is in seconds; 0 is for ever.
    """

    def __init__(
        self,
        address: _options.Address,
        *,
        delivery: Literal["latest", "lossless"] = "latest",
        buffer_size: int | None = None,
        max_held: int = 8,
        max_rate: float = 0,
        busy_poll: bool = False,
        reconnect: Literal["never", "on-error", "always"] = "never",
        connection_timeout: float | None = 5,
        cuda_device_id: int = -1,
    ) -> None:
        self.address = address
        self._native = _native.open_subscriber(
            _options.address(address),
            _options.choice("delivery", delivery, _options.DELIVERIES),
            _options.choice("reconnect", reconnect, _options.RECONNECTS),
            0 if buffer_size is None else _options.integer("buffer_size", buffer_size, 1),
            _options.integer("max_held", max_held),
            float(max_rate),
            _options.connection_timeout_ms(connection_timeout),
            bool(busy_poll),
            _options.integer("cuda_device_id", cuda_device_id, -1),
        )
        self._ready: list[_native.Frame | Error] = []  # What wait() has found for the next get().
        self._wants_only_newest = delivery == "latest" and buffer_size in (None, 1)
        self._superseded = 0

    def get(self, timeout: float | None = None) -> Frame:
        """The next frame, waiting at most `timeout` seconds.

        Raises Timeout, or from the stream's end on: EndOfStream, ProducerLost, Evicted, Refused or
        NoProducer.
        """
        if self._ready:
            self._native.stats()  # Refuses a forked child.
            if isinstance(found := self._ready.pop(0), Error):
                try:
                    raise found
                finally:
                    del found  # A cycle through the traceback would keep the caller's frames.
            return Frame(self._newest(found) if self._wants_only_newest else found)
        native = self._native.get(timeout)
        if native is None:
            raise Timeout(f"No frame came from {self.address!r} within {timeout} s")
        return Frame(native)

    def fileno(self) -> int:
        """For select and asyncio. When it is readable, call get(timeout=0), and expect Timeout."""
        return self._native.fileno()

    @property
    def stats(self) -> SubscriberStats:
        mode, connected, *figures = self._native.stats()
        transport = _options.IPC_MODES[mode]
        stats = SubscriberStats(
            None if transport == "auto" else transport, bool(connected), *figures
        )
        return dataclasses.replace(
            stats,
            received=stats.received - self._superseded,
            dropped=stats.dropped + self._superseded,
        )

    @property
    def closed(self) -> bool:
        return self._native.closed

    def close(self) -> None:
        """Leaves the stream. Frames and tensors stay valid; a waiting get() raises Closed."""
        self._ready.clear()
        self._native.close()

    def __iter__(self) -> Subscriber:
        return self

    def __next__(self) -> Frame:
        try:
            return self.get()
        except EndOfStream:
            raise StopIteration from None

    def __enter__(self) -> Subscriber:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cudaipc.Subscriber of {self.address!r}>"

    def _newest(self, found: _native.Frame) -> _native.Frame:
        """The frame that wait() took may have grown old since, out of the producer's reach."""
        with contextlib.suppress(Error):  # It comes again, after this frame.
            if (newer := self._native.get(0)) is not None:
                found.release(_streams.NONE, _streams.NONE)
                self._superseded += 1
                newer.mark_discont()
                return newer
        return found

    def _is_ready(self) -> bool:
        if not self._ready:
            try:
                if (native := self._native.get(0)) is not None:
                    self._ready.append(native)
            except Error as error:
                self._ready.append(error)
        return bool(self._ready)


def wait(subscribers: Iterable[Subscriber], timeout: float | None = None) -> list[Subscriber]:
    """Waits until any has something, and returns those that have; none after `timeout` seconds.

    The next get() of each returns a frame at once, or raises what ended its stream. So take one
    that has ended out of `subscribers`, or it is returned again and again.
    """
    if timeout is not None and not timeout >= 0:
        raise InvalidArgument("timeout must be 0 or more seconds, or None for no limit")
    end = math.inf if timeout is None else time.monotonic() + timeout
    watched = list(dict.fromkeys(subscribers))
    if not watched and timeout is None:
        raise InvalidArgument("wait() would never return: give it a Subscriber or a timeout")
    while True:
        ready = [each for each in watched if each._is_ready()]
        left = end - time.monotonic()
        if ready or left <= 0:
            return ready
        poller = select.poll()
        try:
            for each in watched:
                poller.register(each, select.POLLIN)
        except Closed:  # By another thread, which makes it ready.
            continue
        # Another thread's close() wakes nobody, so look again now and then.
        poller.poll(1000 * min(left, 0.5))
