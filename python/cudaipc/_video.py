"""Any frame of a video file."""

from __future__ import annotations

import bisect
import functools
import operator
import os
import warnings
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex, overload

from . import _native
from ._array import device_name
from ._batch import Batch
from ._errors import Closed, DamagedFileWarning, NoSuchFrame, StreamChanged
from ._frame import Frame
from ._transform import Transform, native_of
from ._video_options import Path, check_options, encode_path

# Timestamps are rounded to nanoseconds, so without this, 2 / 30 would fall just before frame 2.
_ROUNDING_SECONDS = 0.5e-9


class _Info(NamedTuple):
    length: int
    width: int
    height: int
    fps: float
    duration: float
    track: int
    rotation: int
    mirrored: bool
    container: str
    codec: str
    warning: str
    version: int


class Video:
    """A video file, or a folder of JPEG or PNG pictures, whose frames are decoded when asked for.

    Making one reads the file's index, and does not start CUDA. Its frames and batches are writable
    and complete, and outlive it.

    `format` is a pixel format, or "native" for the decoder's own. Only those of Frame.convert() are
    turned upright, and can be batched without a transform. `device` is "cpu" or such as "cuda:0",
    and by default the first GPU if there is one. `track` is a stream's index in the file.
    `colorimetry`, such as "bt709", replaces what the file states. `read_ahead` bounds the bytes of
    frames that each iterator decodes ahead.

    A video that is pickled, or inherited through fork(), opens its file again when it is first
    read. It raises StreamChanged if the file has changed. A forked child can use a GPU only if its
    parent had not started CUDA.

    Its caller owns it, and any thread may use it.
    """

    def __init__(
        self,
        path: Path,
        *,
        format: str = "RGB",
        device: Any = None,
        track: int | None = None,
        upright: bool = True,
        colorimetry: str | None = None,
        read_ahead: int | None = None,
    ) -> None:
        encoded = encode_path(path)
        self.path = os.fspath(path)
        self._options = check_options(format, device, track, upright, colorimetry, read_ahead)
        # A worker may have another working directory. abspath() would resolve ".." past a link.
        self._absolute = encoded if os.path.isabs(encoded) else os.path.join(os.getcwdb(), encoded)
        native = _native.open_video(encoded, self._options)
        self._info = _Info(*native.describe())
        self._start(native)
        if self._info.warning:
            warnings.warn(self._info.warning, DamagedFileWarning, stacklevel=2)

    @property
    def width(self) -> int:
        """This and `height` are those of frame 0, as it is given."""
        return self._info.width

    @property
    def height(self) -> int:
        return self._info.height

    @property
    def fps(self) -> float:
        """Frames a second; the mean, where it varies."""
        return self._info.fps

    @property
    def duration(self) -> float:
        """Seconds from the start of the first frame to the end of the last."""
        return self._info.duration

    @functools.cached_property
    def timestamps(self) -> tuple[float, ...]:
        """When each frame starts, in seconds. They start at 0, and rise strictly."""
        return self._current().timestamps()

    @property
    def rotation(self) -> int:
        """The stored picture is upright when turned clockwise by these degrees."""
        return self._info.rotation

    @property
    def mirrored(self) -> bool:
        """Whether it must then be flipped left to right."""
        return self._info.mirrored

    @property
    def codec(self) -> str:
        """This and `container` are FFmpeg's names."""
        return self._info.codec

    @property
    def container(self) -> str:
        return self._info.container

    @property
    def track(self) -> int:
        """The stream's index in the file."""
        return self._info.track

    @property
    def decoder(self) -> str:
        """Either "nvdec" or "cpu", and the log says why. Asking starts CUDA."""
        return self._current().decoder()[0]

    @property
    def device(self) -> str:
        """Where the frames lie: "cpu", or such as "cuda:0". Asking starts CUDA."""
        return device_name(self._current().decoder()[1])

    def at(self, seconds: SupportsFloat) -> Frame:
        """The frame that is showing at that time, from 0 to just before `duration`."""
        if not hasattr(seconds, "__float__"):
            raise TypeError(f"at() takes a number of seconds, not {type(seconds).__name__}")
        time, starts = float(seconds), self.timestamps
        if not (0 <= time < self.duration or time == starts[-1]):
            raise NoSuchFrame(
                f"{self._name} has no frame at {time} s: it lasts from 0 to {self.duration} s"
            )
        return self[bisect.bisect_right(starts, time + _ROUNDING_SECONDS) - 1]

    def batch(self, indices: Iterable[SupportsIndex], transform: Transform | None = None) -> Batch:
        """A row for each index, in any order and with repeats.

        It is (F, H, W, C) without a `transform`. Frames of several sizes need one that has a size.
        """
        prepare = None if transform is None else native_of(transform)
        return Batch(self._current().batch(self._numbers(indices), prepare))

    def frames(self, indices: Iterable[SupportsIndex]) -> Iterator[Frame]:
        """The frames at those indices, in any order and with repeats, decoded ahead.

        After a FrameFailed, the iterator goes on with the next index.
        """
        native = self._current()
        span = indices if isinstance(indices, range) and indices.step == 1 else None
        if span and span.start >= 0 and span.stop <= len(self):
            reader = native.read_span(span.start, len(span))
        else:
            reader = native.read(self._numbers(indices))
        self._readers[id(reader)] = reader
        if self._closed:  # Another thread's close() may have missed this reader.
            reader.close()
        return map(Frame, reader)

    @property
    def closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        """Frames and batches stay valid. Its iterators, and a waiting call, raise Closed."""
        self._closed = True
        if self._native is None or self._pid != os.getpid():
            return
        self._native.close()
        # Unlike iteration, valuerefs() is safe while another thread starts a reader.
        for reference in self._readers.valuerefs():
            if (reader := reference()) is not None:
                reader.close()

    def __len__(self) -> int:
        return self._info.length

    @overload
    def __getitem__(self, index: SupportsIndex) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> Batch: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Frame | Batch:
        """A frame, or for a slice a batch. A negative index counts from the end."""
        if isinstance(index, slice):
            return self.batch(range(len(self))[index])
        return Frame(self._current().get(self._number(index)))

    def __iter__(self) -> Iterator[Frame]:
        return self.frames(range(len(self)))

    def __reversed__(self) -> Iterator[Frame]:
        return self.frames(range(len(self))[::-1])

    def __enter__(self) -> Video:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        local = ("_native", "_pid", "_closed", "_readers", "timestamps")
        return {name: value for name, value in vars(self).copy().items() if name not in local}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start(None)

    def __repr__(self) -> str:
        size = f"{self.width}x{self.height}"
        return f"<cudaipc.Video of {self._name}: {len(self)} frames, {size} {self.codec}>"

    @property
    def _name(self) -> str:
        return repr(os.fsdecode(self.path))

    def _start(self, native: _native.Video | None) -> None:
        self._native = native
        self._pid = os.getpid()
        self._closed = False
        self._readers: weakref.WeakValueDictionary[int, _native.VideoReader]
        self._readers = weakref.WeakValueDictionary()

    def _current(self) -> _native.Video:
        """The native video, which each process opens for itself."""
        if self._closed:
            raise Closed("The Video is closed")
        # The process is read first, because another thread sets it last.
        if self._pid == os.getpid() and self._native is not None:
            return self._native
        native = _native.open_video(self._absolute, self._options)
        found = _Info(*native.describe())
        if (found.version, found.length) != (self._info.version, len(self)):
            raise StreamChanged(
                f"{self._name} has changed since this Video was made, so its frames may be others "
                "now. Make a new Video of it."
            )
        self._native = native
        self._pid = os.getpid()
        return native

    def _number(self, index: SupportsIndex) -> int:
        try:
            number = operator.index(index)
        except TypeError:
            raise TypeError(
                f"A frame's index must be an integer, not {type(index).__name__}. For several "
                "frames use a slice or batch(), and for a time use at()."
            ) from None
        length = self._info.length
        if not -length <= number < length:
            raise NoSuchFrame(
                f"{self._name} has no frame {number}: its frames are 0 to {length - 1}"
            )
        return number % length

    def _numbers(self, indices: Any) -> list[int]:
        values = indices.tolist() if hasattr(indices, "tolist") else indices
        if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
            raise TypeError(f"indices must be a list, a range or an array, not {indices!r}")
        if isinstance(values, range) and values:
            # A range may be far too long to become a list.
            self._number(values[0])
            self._number(values[-1])
        numbers = list(values)
        kinds = set(map(type, numbers))
        if bool in kinds:
            raise TypeError("indices must be integers, not a mask: use its nonzero()")
        if kinds == {int} and min(numbers) >= 0 and max(numbers) < len(self):
            return numbers
        return list(map(self._number, numbers))
