"""Frames and their planes."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _dataloader, _metas, _native, _options, _streams
from ._array import Array, dtype_name


class FrameId(NamedTuple):
    """Names a frame among those of all streams on the machine. It is a plain value."""

    stream: int
    """New for each run of a producer."""
    index: int  # type: ignore[assignment]


class Frame(Array):
    """One picture, tensor or result.

    It stays as it is for as long as this object, or any tensor made from it, lives.

    Unless `writable` is true, never write to such a tensor: PyTorch and CuPy will not stop you, and
    the write ruins this process's CUDA context or crashes it. Use copy().

    Times are nanoseconds, or None where the producer set none.

    A FrameStore's frame is pickled as a reference, so a DataLoader worker can return it. Loading it
    reads the frame from the producer again, which must still keep it.

    Whoever received it owns it, and one thread at a time may use it.
    """

    __slots__ = ("__weakref__", "_device", "_meta", "_native", "_origin")

    def __init__(self, native: _native.Frame, origin: Any = None) -> None:
        self._native = native
        self._device = native.device
        self._origin = origin  # A store's source, or the key of the Publisher that lent it.
        self._meta: dict[str, Any] | None = None

    @property
    def index(self) -> int:
        """Counts the producer's frames from 0, so a gap shows a loss. -1 until it is published."""
        index = self._native.index
        return -1 if index is None else index

    @property
    def id(self) -> FrameId | None:
        """None for a frame of a file or of a stock sink, and for one that is not yet published."""
        stream = self._native.stream
        return FrameId(stream, self.index) if stream else None

    @property
    def source(self) -> FrameId | None:
        """The id of the frame that this one was made from, if its producer named one."""
        source = FrameId(*self._native.source)
        return source if source.stream else None

    @property
    def pts(self) -> int | None:
        """The producer's presentation timestamp."""
        return self._native.pts

    @property
    def dts(self) -> int | None:
        return self._native.dts

    @property
    def duration(self) -> int | None:
        return self._native.duration

    @property
    def clock_time(self) -> int | None:
        """When the frame is due, on the clock of time.monotonic_ns()."""
        return self._native.clock_time

    @property
    def offset(self) -> int | None:
        """The producer's buffer offset, which is usually its own frame number."""
        return self._native.offset

    @property
    def flags(self) -> int:
        """GstBufferFlags and GstVideoBufferFlags."""
        return self._native.flags

    @property
    def discont(self) -> bool:
        """Whether this is a producer's first frame here, or frames were lost before it."""
        return self._native.discont

    @property
    def format(self) -> str:
        """GStreamer's name for the pixel format, such as "NV12"; or "tensor", or "empty"."""
        return self._native.format

    @property
    def width(self) -> int:
        return self._native.width

    @property
    def height(self) -> int:
        return self._native.height

    @property
    def colorimetry(self) -> str | None:
        """Such as "bt709"; None if the producer stated none."""
        return self._native.colorimetry or None

    @property
    def caps(self) -> str:
        """All that the producer says of the stream, as GStreamer's text."""
        return self._native.caps

    @property
    def copied(self) -> bool:
        """Whether the pixels lie in this process's own memory, as they do beyond `max_held`."""
        return self._native.copied

    @property
    def writable(self) -> bool:
        return self._native.writable

    @property
    def meta(self) -> dict[str, Any]:
        """Each meta's fields by its name; a list of them for a name that recurs, or often does."""
        if self._meta is None:
            self._meta = _metas.unwrap_single(self._native.metas())
        return self._meta

    def metas_named(self, name: str) -> list[Any]:
        """The metas of that name, as a list even if there is one or none."""
        found = self.meta.get(name, [])
        return found if isinstance(found, list) else [found]

    @property
    def planes(self) -> tuple[Plane, ...]:
        return tuple(Plane(self, i, *layout) for i, layout in enumerate(self._native.planes()))

    @property
    def shape(self) -> tuple[int, ...]:
        """A tensor's own, or (height, width, channels) for a pixel format with one plane."""
        tensor = self._native.tensor
        return tensor[1] if tensor else self._only_plane().shape

    @property
    def dtype(self) -> str:
        """A tensor's own, or that of every plane's samples: "uint8", "uint16" or "uint32"."""
        if tensor := self._native.tensor:
            return tensor[0]
        return (self.planes or [self._only_plane()])[0].dtype

    def copy(self) -> Frame:
        """A writable copy on the same device, with no padding. It does not count as held."""
        return Frame(self._native.copy(False))

    def download(self) -> Frame:
        """A writable copy in host memory, with no padding."""
        return Frame(self._native.copy(True))

    def convert(self, format: str) -> Frame:
        """As copy(), in RGB, BGR, RGBA, BGRA, RGBx, BGRx, RGBP or BGRP. Alpha is opaque."""
        return Frame(self._native.convert(_options.text("format", format)))

    def release(self, stream: Any = None) -> None:
        """Lets go of the pixels now, as dropping this object would. Its tensors stay valid.

        The memory is reused once the last tensor has gone, and the work has finished on each stream
        that was current in a from_dlpack(). Name in `stream` one more that uses the frame; for as
        long as a tensor lives, this may be called again to name another.
        """
        self._native.release(*self._release_streams(stream))

    def __enter__(self) -> Frame:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        contents = f"{self.width}x{self.height} {self.format}" if self.width else self.format
        if self._native.tensor:
            contents = f"{self.dtype} {self.shape}"
        return f"<cudaipc.Frame {self.index}: {contents} on {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if hasattr(self._origin, "reduce_frame"):
            return tuple(self._origin.reduce_frame(self.index))
        return _dataloader.refuse_to_pickle(
            "A Frame cannot be pickled unless it is a FrameStore's own: open a Subscriber in each "
            "process, or send a copy of the pixels"
        )

    def _only_plane(self) -> Plane:
        if self._native.plane_count == 0:
            raise BufferError("The frame is empty, so it is not an array: use frame.meta")
        if self._native.plane_count != 1:
            raise BufferError(
                f"A {self.format} frame has {self._native.plane_count} planes, so it is not one "
                "array: use frame.convert('RGB'), or each of frame.planes"
            )
        return self.planes[0]

    def _is_writable(self) -> bool:
        return self._native.writable

    def _is_unprotected(self) -> bool:
        return self._native.unprotected

    def _writers(self) -> list[int]:
        return self._native.writers()

    def _address(self, stream: int, lasting_stream: int) -> int:
        self._require_one_array()
        return self._native.address(0, lasting_stream)

    def _export(self, stream: int, lasting_stream: int, versioned: bool) -> Any:
        if not self._native.is_one_array:  # This spares each frame a call.
            self._require_one_array()
        return self._native.export(0, lasting_stream, versioned, False)

    def _export_copy(self, to_host: bool, stream: int | None, versioned: bool) -> Any:
        self._require_one_array()
        return self._export_copy_of(0, to_host, stream, versioned)

    def _export_copy_of(
        self, plane: int, to_host: bool, stream: int | None, versioned: bool
    ) -> Any:
        copy = self.download() if to_host else self.copy()
        lasting_stream = copy._lasting(_streams.from_dlpack(stream))
        return copy._native.export(plane, lasting_stream, versioned, True)

    def _require_one_array(self) -> None:
        if not self._native.is_one_array:
            self._only_plane()


class Plane(Array):
    """One plane of a Frame, such as the Y or the UV of NV12.

    It keeps its Frame alive, and is used by the thread that uses that.
    """

    __slots__ = ("_device", "_frame", "_number", "dtype", "shape", "stride")

    def __init__(
        self, frame: Frame, number: int, shape: tuple[int, int, int], sample_bytes: int, stride: int
    ) -> None:
        self._frame = frame
        self._device = frame._device
        self._number = number
        self.shape = shape
        """(rows, columns, channels)"""
        self.dtype = dtype_name(sample_bytes)
        self.stride = stride
        """Bytes from one row to the next."""

    def __repr__(self) -> str:
        return f"<cudaipc.Plane {self._number}: {self.dtype} {self.shape} on {self.device}>"

    def _is_writable(self) -> bool:
        return self._frame.writable

    def _is_unprotected(self) -> bool:
        return self._frame._is_unprotected()

    def _writers(self) -> list[int]:
        return self._frame._writers()

    def _address(self, stream: int, lasting_stream: int) -> int:
        return self._frame._native.address(self._number, lasting_stream)

    def _export(self, stream: int, lasting_stream: int, versioned: bool) -> Any:
        return self._frame._native.export(self._number, lasting_stream, versioned, False)

    def _export_copy(self, to_host: bool, stream: int | None, versioned: bool) -> Any:
        return self._frame._export_copy_of(self._number, to_host, stream, versioned)
