"""Sending frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

from . import _log, _native, _options, _sources
from ._errors import Closed, Forked, InvalidArgument
from ._frame import Frame, FrameId

_NO_SOURCE = FrameId(0, 0)
_NO_DETAILS = _native.Details(None, None, None, None, None, 0, {}, _NO_SOURCE, None)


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

    With `format`, `width` and `height` the frames are video. With `dtype` and `shape` they are
    tensors, whose first dimension may be smaller in any frame. With none of these they are empty,
    and carry only times and metas.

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
        format: str | None = None,
        width: int | None = None,
        height: int | None = None,
        dtype: Any = None,
        shape: Sequence[int] | None = None,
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
        sizes = () if shape is None else shape
        self.address = address
        self._format = format = _format_name(format, (width, height), dtype, shape)
        self._key = object()  # Marks the frames that acquire() lends.
        self._native = _native.open_publisher(
            _options.address(address),
            _options.text("format", format),
            0 if width is None else _options.integer("width", width, 1),
            0 if height is None else _options.integer("height", height, 1),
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
            None if dtype is None else _dtype_name(dtype),
            [_options.integer("Each size in shape", size, 1) for size in sizes],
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
        source: Frame | FrameId | None = None,
        rows: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Sends a frame, after waiting for `wait_for_clients` and for lossless consumers.

        A frame from acquire() is sent with no copy, once the GPU has written it, and is released.
        Never write to its tensors again. Of a tensor, `rows` sends only so many from the start.

        Anything else is copied, and may be overwritten or freed on return: a DLPack tensor of shape
        (height, width, channels), on any device and with any strides; a list of one such tensor for
        each plane; or another Frame of this format. A stream of tensors takes one of its own type
        and shape, and a stream of empty frames takes None.

        `source` is the frame that this one was made from, even a released one, or its id. A Frame
        also gives the times that are left out. A tensor or a result passes on its own source.

        The other keywords are a Frame's attributes. After a Timeout, nothing has been sent.
        """
        times: tuple[int | None, ...] = (clock_time, pts, dts, duration, offset)
        details = _NO_DETAILS
        if source is not None and isinstance(source, Frame):  # isinstance() of an ABC is slow.
            known = (source.clock_time, source.pts, source.dts, source.duration, source.offset)
            times = tuple(b if a is None else a for a, b in zip(times, known, strict=True))
        if meta or flags or times != (None,) * 5 or source is not None or rows is not None:
            details = _details(times, flags, meta or {}, _id_of(source), rows)
        if isinstance(frame, Frame) and frame._origin is self._key:
            self._native.publish(frame._native, details, timeout)
            frame.release()
            return
        if self._format == "tensor":
            (capsule,), stream = _sources.export([frame])
            self._native.publish_tensor(capsule, stream, details, timeout)
            return
        if self._format == "empty":
            if frame is not None:
                raise InvalidArgument(
                    "The Publisher's frames are empty: publish None, or open it with a format or "
                    "with a dtype and a shape"
                )
            frame = ()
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


def _format_name(format: str | None, size: tuple[Any, Any], dtype: Any, shape: Any) -> str:
    video = [part is not None for part in (format, *size)]
    tensor = [part is not None for part in (dtype, shape)]
    if format is not None and all(video) and not any(tensor):
        return format
    if not any(video) and all(tensor) == any(tensor):
        return "tensor" if all(tensor) else "empty"
    raise TypeError(
        "Give format, width and height for video; dtype and shape for tensors; or none of them for "
        "results"
    )


def _dtype_name(dtype: Any) -> str:
    """Of a name, or of a type of NumPy, PyTorch and their like."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    return _options.text("dtype", name.removeprefix("torch."))


def _id_of(source: Frame | FrameId | None) -> FrameId:
    if source is None:
        return _NO_SOURCE
    if isinstance(source, FrameId):
        stream = _options.integer("source's stream", source.stream, 1, 2**64 - 1)
        return FrameId(stream, _options.integer("source's index", source.index, 0, 2**64 - 2))
    if not isinstance(source, Frame):
        raise TypeError(f"source must be a Frame or a FrameId, not {type(source).__name__}")
    found = source.id if source.width else source.source or source.id
    if found is None:
        raise InvalidArgument(
            "The source is no frame of a stream, so no consumer could tell which it is. Use one "
            "that was received from gst-cudaipc or has been published, or give its pts instead."
        )
    return found


def _details(
    times: tuple[int | None, ...],
    flags: int,
    meta: Mapping[str, Any],
    source: FrameId,
    rows: int | None,
) -> _native.Details:
    names = ("clock_time", "pts", "dts", "duration", "offset")
    clock_time, pts, dts, duration, offset = (
        None if time is None else _options.integer(name, time, 0, 2**64 - 2)
        for name, time in zip(names, times, strict=True)
    )
    flags = _options.integer("flags", flags, 0, 2**32 - 1)
    rows = None if rows is None else _options.integer("rows", rows)
    return _native.Details(clock_time, pts, dts, duration, offset, flags, meta, source, rows)
