"""Sending frames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

from . import _log, _native, _options, _sources
from ._errors import Closed, Forked, InvalidArgument
from ._frame import Frame

_NO_DETAILS = _native.Details(None, None, None, None, None, 0, {})


@dataclass(frozen=True)
class PublisherStats:
    """A Publisher's counters at one moment. It is a plain value."""

    transport: str
    """The one in use: "mmap", "legacy" or "host"."""
    num_clients: int
    published: int
    sent: int
    """This and `dropped` add up all consumers, past ones too."""
    dropped: int
    copied: int
    evicted: int
    history: int
    regions: int
    bytes: int
    frame_age: float | None = field(default=None, compare=False)
    """Seconds since the last frame was published."""


class Publisher:
    """Shares frames with any number of cudaipcsrc elements, Subscribers and FrameStores.

    It listens at once. The options mean what cudaipcsink's properties do. With `expected_frames`, a
    history that cannot fit `memory_budget` is refused here.

    Consumers see the end of the stream only after close(), or a `with` block that ends well. After
    an exception in that block, or with no close() at all, they see a failure.

    `content_id` names the video, so that readers of the history notice a restart with another.

    Its caller owns it, and any thread may use it.
    """

    def __init__(
        self,
        address: _options.Address,
        *,
        format: str,
        width: int,
        height: int,
        framerate: float | Fraction = 0,
        colorimetry: str | None = None,
        ipc_mode: Literal["auto", "mmap", "legacy", "host"] = "auto",
        wait_for_clients: int = 0,
        max_stall_ms: int = 5000,
        history: int = 0,
        memory_budget: int = 0,
        expected_frames: int = 0,
        perms: int = 0o600,
        max_clients: int = 256,
        cuda_device_id: int = -1,
        content_id: str = "",
    ) -> None:
        if not 0 <= framerate <= _options.MAX_INT32:
            raise InvalidArgument(f"framerate must be frames a second, or 0, not {framerate}")
        rate = Fraction(framerate).limit_denominator(100_000)
        self.address = address
        self._format = format
        self._key = object()  # Marks the frames that acquire() lends.
        self._native = _native.open_publisher(
            _options.address(address),
            _options.text("format", format),
            _options.integer("width", width, 1),
            _options.integer("height", height, 1),
            (_options.integer("framerate's numerator", rate.numerator), rate.denominator),
            None if colorimetry is None else _options.text("colorimetry", colorimetry),
            _options.choice("ipc_mode", ipc_mode, _options.IPC_MODES),
            _options.integer("wait_for_clients", wait_for_clients),
            _options.integer("max_clients", max_clients, 1),
            _options.integer("perms", perms, 0, 0o777),
            _options.integer("max_stall_ms", max_stall_ms, -1, _options.MAX_INT64),
            _options.integer("history", history, -1, _options.MAX_INT64),
            _options.integer("memory_budget", memory_budget, 0, _options.MAX_INT64),
            _options.integer("expected_frames", expected_frames, 0, _options.MAX_INT64),
            _options.integer("cuda_device_id", cuda_device_id, -1),
            _options.text("content_id", content_id),
        )

    def acquire(self, timeout: float | None = None) -> Frame:
        """A writable frame of shared memory, with undefined pixels, to fill and then publish().

        It waits only while the memory budget is full.
        """
        return Frame(self._native.acquire(timeout), self._key)

    def publish(
        self,
        frame: Any,
        *,
        pts: int | None = None,
        dts: int | None = None,
        duration: int | None = None,
        clock_time: int | None = None,
        offset: int | None = None,
        flags: int = 0,
        meta: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> None:
        """Sends a frame, after waiting for `wait_for_clients` and for lossless consumers.

        A frame from acquire() is sent with no copy, once the GPU has written it, and is released.
        Never write to its tensors again.

        Anything else is copied, and may be overwritten or freed on return: a DLPack tensor of shape
        (height, width, channels), on any device and with any strides; a list of one such tensor for
        each plane; or another Frame of this format.

        The keywords are a Frame's attributes. After a Timeout, nothing has been sent.
        """
        times = (clock_time, pts, dts, duration, offset)
        details = _NO_DETAILS
        if meta or flags or times != (None,) * 5:
            details = _details(times, flags, meta or {})
        if isinstance(frame, Frame) and frame._origin is self._key:
            self._native.publish(frame._native, details, timeout)
            frame.release()
            return
        if isinstance(frame, Frame):
            if frame.format != self._format:
                raise InvalidArgument(
                    f"The frame is {frame.format}, but the Publisher's format is {self._format}: "
                    "convert it, or publish frame.planes to send its samples as they are"
                )
            frame = frame.planes
        planes = frame if isinstance(frame, (list, tuple)) else (frame,)
        self._native.publish_copy(*_sources.export(planes), details, timeout)

    def finish(self, timeout: float | None = None) -> None:
        """Ends the stream and waits for lossless consumers. The history is served until close().

        From then on publish() raises Closed, also in a thread that was waiting in it.
        """
        self._native.finish(timeout)

    def close(self, failure: str | None = None) -> None:
        """Calls finish() and frees the address.

        Given a `failure`, it waits for nobody, and consumers get ProducerLost with that text.
        """
        if failure is not None:
            text = failure.replace("\0", " ") or "no reason given"
            self._native.close(text.encode(errors="replace"))
            return
        try:
            self.finish()
        except (Closed, Forked) as error:
            _log.swallowed("producer", f"{self.address!r}: Nothing is left to finish.", error)
        except BaseException as error:
            self.close(_describe(error))
            raise
        self._native.close(b"")

    @property
    def closed(self) -> bool:
        return self._native.closed

    @property
    def num_clients(self) -> int:
        return self.stats.num_clients

    @property
    def stats(self) -> PublisherStats:
        mode, *figures = self._native.stats()
        return PublisherStats(_options.IPC_MODES[mode], *figures)

    def __enter__(self) -> Publisher:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(None if error is None else _describe(error))

    def __repr__(self) -> str:
        return f"<cudaipc.Publisher at {self.address!r}>"


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _details(times: tuple[int | None, ...], flags: int, meta: Mapping[str, Any]) -> _native.Details:
    names = ("clock_time", "pts", "dts", "duration", "offset")
    clock_time, pts, dts, duration, offset = (
        None if time is None else _options.integer(name, time, 0, 2**64 - 2)
        for name, time in zip(names, times, strict=True)
    )
    flags = _options.integer("flags", flags, 0, 2**32 - 1)
    return _native.Details(clock_time, pts, dts, duration, offset, flags, meta)
