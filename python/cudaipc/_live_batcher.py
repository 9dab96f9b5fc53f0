"""Live cameras, gathered into a model's input."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable
from typing import Any, Literal

from . import _async, _native, _options
from ._batch import Batch
from ._errors import EndOfStream, InvalidArgument
from ._frame import Frame
from ._subscriber import SubscriberStats, stats_from
from ._transform import Transform, native_of


class LiveBatch(Batch):
    """A Batch with a row for each camera. A row that is not valid is all padding."""

    __slots__ = ("_frames", "_native_frames", "addresses", "valid")

    def __init__(
        self,
        native: _native.Batch,
        addresses: tuple[_options.Address, ...],
        frames: list[_native.Frame | None],
    ) -> None:
        super().__init__(native)
        self.addresses = addresses
        self.valid = tuple([frame is not None for frame in frames])
        """Whether each row's camera had a new frame."""
        self._native_frames = frames
        self._frames: tuple[Frame | None, ...] | None = None

    @property
    def frames(self) -> tuple[Frame | None, ...]:
        """Each row's frame, with its times and metas; None for a row that is not valid."""
        if self._frames is None:
            self._frames = tuple(
                [None if frame is None else Frame(frame) for frame in self._native_frames]
            )
        return self._frames

    def release(self, stream: Any = None) -> None:
        """As Batch.release(). It lets go of `frames` too, which are None from then on."""
        super().release(stream)
        self._native_frames, self._frames = [None] * len(self.valid), None


class LiveBatcher:
    """Makes the newest frames of many live streams into batches, with a row for each address.

    A batch comes when every connected camera has a new frame, or `max_wait_ms` after the first did.
    A camera that has been silent for a second and has missed a batch is not waited for until its
    next frame. With `align_ms`, the frames of a batch have their clock_time within that span.

    A camera may be offline, come back or change its size and format, and a failure of one is only
    logged. Iteration ends when every stream has ended, which needs another `reconnect` than the
    default. The other options mean what a Subscriber's do.

    Its caller owns it, and any thread may use it. Each batch goes to one thread.
    """

    def __init__(
        self,
        addresses: Iterable[_options.Address],
        *,
        transform: Transform,
        max_wait_ms: float = 20,
        align_ms: float | None = None,
        delivery: Literal["latest", "lossless"] = "latest",
        buffer_size: int | None = None,
        max_held: int = 8,
        max_rate: float = 0,
        reconnect: Literal["never", "on-error", "always"] = "always",
        connection_timeout: float | None = 5,
        cuda_device_id: int = -1,
        stall_timeout: float | None = None,
    ) -> None:
        if isinstance(addresses, (str, bytes, os.PathLike)):
            raise TypeError("LiveBatcher takes a list of addresses, not one address")
        if align_ms is not None and align_ms < 0:
            raise InvalidArgument(f"align_ms must be 0 or more, or None, not {align_ms}")
        self._native = _native.open_live_batcher(
            native_of(transform),
            float(max_wait_ms),
            -1.0 if align_ms is None else float(align_ms),
            _options.choice("delivery", delivery, _options.DELIVERIES),
            _options.choice("reconnect", reconnect, _options.RECONNECTS),
            0 if buffer_size is None else _options.integer("buffer_size", buffer_size, 1),
            _options.integer("max_held", max_held),
            float(max_rate),
            _options.connection_timeout_ms(connection_timeout),
            _options.integer("cuda_device_id", cuda_device_id, -1),
            _options.stall_timeout_ms(stall_timeout),
        )
        self._waiters = _async.Waiters()
        # A signal handler may change the cameras while its thread holds this.
        self._lock = threading.RLock()
        self._pid = os.getpid()
        # Each address as the caller gave it. A change replaces it, so that readers need no lock.
        self._given: dict[bytes, _options.Address] = {}
        try:
            for address in addresses:
                self.add(address)
        except BaseException:
            self.close()
            raise

    @property
    def _changing(self) -> contextlib.AbstractContextManager[object]:
        # A forked child may find the lock taken for ever, and must get as far as the Forked error.
        return self._lock if os.getpid() == self._pid else contextlib.nullcontext()

    @property
    def addresses(self) -> tuple[_options.Address, ...]:
        """Those of the next batch's rows. Each batch has its own."""
        return tuple(self._given.values())

    def add(self, address: _options.Address) -> None:
        """Gives later batches one more row, at their end."""
        key = _options.address(address)
        with self._changing:
            self._native.add(key)
            self._given = self._given | {key: address}

    def remove(self, address: _options.Address) -> None:
        key = _options.address(address)
        with self._changing:
            self._native.remove(key)
            self._given = {each: given for each, given in self._given.items() if each != key}

    def get(self, timeout: float | None = None) -> LiveBatch:
        """The next batch, waiting at most `timeout` seconds.

        Raises Timeout, or once every stream has ended, EndOfStream or the first one's failure.
        """
        before = self._given
        native, keys, frames = self._native.get(timeout)
        with self._changing:
            given = before if before is self._given else before | self._given
        if keys == list(given):
            return LiveBatch(native, tuple(given.values()), frames)
        return LiveBatch(native, tuple(given.get(key) or os.fsdecode(key) for key in keys), frames)

    @property
    def stats(self) -> dict[_options.Address, SubscriberStats]:
        """Each camera's, by its address. A frame that no batch took counts as dropped."""
        with self._changing:
            return {
                given: stats_from(self._native.stats(key)) for key, given in self._given.items()
            }

    @property
    def closed(self) -> bool:
        return self._native.closed

    def close(self) -> None:
        """Leaves the streams. Batches stay valid; a waiting get() raises Closed."""
        self._native.close()
        self._waiters.wake_all()

    def __iter__(self) -> LiveBatcher:
        return self

    def __next__(self) -> LiveBatch:
        try:
            return self.get()
        except EndOfStream:
            raise StopIteration from None

    def __enter__(self) -> LiveBatcher:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __aiter__(self) -> LiveBatcher:
        return self

    async def __anext__(self) -> LiveBatch:
        return await self._waiters.next(self.get, self._native.fileno)

    async def __aenter__(self) -> LiveBatcher:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cudaipc.LiveBatcher of {len(self._given)} cameras>"
