"""Receiving live streams."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any, Literal

from . import _async, _log, _native, _options, _streams
from ._errors import Closed, EndOfStream, Error, Timeout
from ._frame import Frame


@dataclasses.dataclass(frozen=True)
class SubscriberStats:
    """A Subscriber's counters at one moment. It is a plain value."""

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
    frame_age: float | None = dataclasses.field(default=None, compare=False)
    """Seconds since the last frame was received."""


def stats_from(fields: tuple[Any, ...]) -> SubscriberStats:
    mode, connected, *figures = fields
    transport = _options.IPC_MODES[mode]
    return SubscriberStats(None if transport == "auto" else transport, bool(connected), *figures)


class Subscriber:
    """The frames of a cudaipcsink or a Publisher. Iteration, async too, ends with the stream.

    It connects in the background, so making one never blocks. The options mean what cudaipcsrc's
    properties do. `buffer_size` is 1 for "latest" and 3 for "lossless" unless it is given. Frames
    that are held beyond `max_held` are copies.

    `connection_timeout` is in seconds. 0 and None mean no limit, unlike in the C API, where 0 means
    no wait. After `stall_timeout` seconds with no frame, a frozen producer raises ProducerLost, and
    one that is only quiet is logged as a warning.

    Its caller owns it, and any thread may use it. Each frame goes to one thread.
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
        stall_timeout: float | None = None,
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
            _options.stall_timeout_ms(stall_timeout),
        )
        self._waiters = _async.Waiters()
        # What wait() has found for the next get().
        self._found: collections.deque[_native.Frame | Error] = collections.deque()
        self._key = object()  # Stands for this object in wait(), without keeping it alive.
        self._wants_only_newest = delivery == "latest" and buffer_size in (None, 1)
        self._superseded = 0

    def get(self, timeout: float | None = None) -> Frame:
        """The next frame, waiting at most `timeout` seconds.

        Raises Timeout, or from the stream's end on: EndOfStream, ProducerLost, Evicted, Refused or
        NoProducer.
        """
        if self._found and (found := self._take_found()) is not None:
            if isinstance(found, Error):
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
        stats = stats_from(self._native.stats())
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
        self._native.close()
        self._found = collections.deque([Closed()])  # wait() finds it ready from now on.
        self._waiters.wake_all()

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

    def __aiter__(self) -> Subscriber:
        return self

    async def __anext__(self) -> Frame:
        return await self._waiters.next(self.get, self._native.fileno)

    async def __aenter__(self) -> Subscriber:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cudaipc.Subscriber of {self.address!r}>"

    def _take_found(self) -> _native.Frame | Error | None:
        found = self._found  # close() may replace it meanwhile.
        self._native.stats()  # Raises Closed, or Forked.
        try:
            return found.popleft()
        except IndexError:  # Another thread was faster.
            return None

    def _newest(self, found: _native.Frame) -> _native.Frame:
        """The frame that wait() took may have grown old since, out of the producer's reach."""
        try:
            newer = self._native.get(0)
        except Error as error:
            _log.swallowed("consumer", f"{self.address!r}: A frame goes before the error.", error)
            return found
        if newer is None:
            return found
        found.release(_streams.NONE, _streams.NONE)
        self._superseded += 1
        newer.mark_discont()
        return newer

    def _is_ready(self) -> bool:
        """Takes what the next get() will give, if it has come."""
        found = self._found  # close() may replace it meanwhile.
        if not found:
            try:
                if (native := self._native.get(0)) is not None:
                    found.append(native)
            except Error as error:
                found.append(error)
        return bool(found)
