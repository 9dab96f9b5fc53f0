"""From frames to a model's input, in one pass."""

from __future__ import annotations

import functools
import numbers
import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from . import _native, _options, _streams
from ._array import DTYPES, HOST
from ._batch import Batch
from ._errors import InvalidArgument
from ._frame import Frame

_FITS = ("stretch", "letterbox", "crop")
_LAYOUTS = ("CHW", "HWC")
_FILTERS = ("bilinear", "bicubic", "nearest")
_FORMATS = ("RGB", "BGR", "GRAY")
_OUTPUT_DTYPES = DTYPES[:4]


class Transform:
    """Turns frames of any sizes and formats into one tensor, on their own device.

    Each frame is converted to RGB, cropped, rotated clockwise, flipped left to right, resized and
    normalised. `width` and `height` default to the source's. Float samples are 0 to 1 and then
    (x - mean) / std, and uint8 samples are 0 to 255. `mean`, `std` and `pad` take one number, or
    one for each output channel; `pad` is from 0 to 255, before normalising.

    Without `antialias` it resizes as OpenCV and torch.nn.functional.interpolate do, and with it as
    Pillow does. Frames in host memory use up to `threads` threads, by default one for each CPU.

    Its caller owns it, and any thread may call it. It is pickled as its options, and works after a
    fork. It keeps the memory of released batches for later ones, until close().
    """

    def __init__(
        self,
        *,
        width: int | None = None,
        height: int | None = None,
        fit: Literal["stretch", "letterbox", "crop"] = "stretch",
        format: Literal["RGB", "BGR", "GRAY"] = "RGB",
        layout: Literal["CHW", "HWC"] = "CHW",
        dtype: Any = "float32",
        mean: float | Sequence[float] = 0,
        std: float | Sequence[float] = 1,
        filter: Literal["bilinear", "bicubic", "nearest"] = "bilinear",
        antialias: bool = False,
        pad: float | Sequence[float] = 114,
        rotate: int = 0,
        flip: bool = False,
        threads: int | None = None,
    ) -> None:
        _options.choice("format", format, _FORMATS)
        channels = 1 if format == "GRAY" else 3
        self._options: dict[str, Any] = {
            "width": width,
            "height": height,
            "fit": fit,
            "format": format,
            "layout": layout,
            "dtype": _dtype_name(dtype),
            "mean": _for_each_channel("mean", mean, channels),
            "std": _for_each_channel("std", std, channels),
            "filter": filter,
            "antialias": bool(antialias),
            "pad": _for_each_channel("pad", pad, channels),
            "rotate": _options.integer("rotate", rotate, -360, 360),
            "flip": bool(flip),
            "threads": threads,
        }
        self._pid = os.getpid()
        self._handle = self._open()

    def __call__(
        self,
        frames: Frame | Iterable[Frame],
        *,
        crops: Any = None,
        rotate: int | Sequence[int] = 0,
        flip: bool | Sequence[bool] = False,
        stream: Any = None,
    ) -> Batch:
        """A batch with a row for each frame, or else for each of `crops`.

        A crop is (position in `frames`, x0, y0, x1, y1), in that frame's pixels, and is clipped to
        the frame. `rotate` and `flip` take one value or one for each row, and come on top of the
        transform's own.

        On a GPU it queues one kernel on `stream`, by default PyTorch's or CuPy's current one, and
        does not wait. The frames may be dropped at once.
        """
        sources = [frames] if isinstance(frames, Frame) else list(frames)
        natives = [frame._native for frame in sources if isinstance(frame, Frame)]
        if len(natives) != len(sources):
            raise _not_a_frame(sources)
        device = sources[0]._device if sources else HOST
        if device == HOST:
            handle = _streams.NONE
        else:
            handle = _streams.current(device) if stream is None else _streams.from_object(stream)

        boxes = None if crops is None else _as_list(crops)
        rows = len(sources if boxes is None else boxes)
        turns, flips = _for_each_row("rotate", rotate, rows), _for_each_row("flip", flip, rows)
        return Batch(self._current().run(natives, boxes, turns, flips, (0, 0), handle))

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def close(self) -> None:
        """Frees its memory. Its batches stay valid, and readers that were given it go on."""
        self._handle.close()

    def __enter__(self) -> Transform:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Transform, **self._options), ()

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"cudaipc.Transform({options})"

    def _fill(self, frame: Frame, address: int, size: int) -> None:
        """Makes one picture in the caller's memory, on the current stream."""
        stream = _streams.NONE if frame._device == HOST else _streams.current(frame._device)
        self._current().run([frame._native], None, [], [], (address, size), stream)

    def _picture_bytes(self) -> int:
        """0 if that depends on the source."""
        given = self._options
        samples = (given["width"] or 0) * (given["height"] or 0)
        sample_bytes = {"float32": 4, "uint8": 1}.get(given["dtype"], 2)
        return int(samples * (1 if given["format"] == "GRAY" else 3) * sample_bytes)

    def _current(self) -> _native.Transform:
        """The native transform, which a forked child makes anew."""
        if self._pid != os.getpid() and not self.closed:
            self._handle = self._open()
            self._pid = os.getpid()
        return self._handle

    def _open(self) -> _native.Transform:
        given = self._options

        def optional(name: str) -> int:
            return 0 if given[name] is None else _options.integer(name, given[name], 1)

        def for_rgb(name: str) -> list[float]:
            return list(given[name] * 3)[:3]

        return _native.open_transform(
            (optional("width"), optional("height")),
            _options.choice("fit", given["fit"], _FITS),
            given["format"],
            _options.choice("layout", given["layout"], _LAYOUTS),
            _options.choice("dtype", given["dtype"], _OUTPUT_DTYPES),
            (for_rgb("mean"), for_rgb("std"), for_rgb("pad")),
            _options.choice("filter", given["filter"], _FILTERS),
            given["antialias"],
            given["rotate"],
            given["flip"],
            optional("threads"),
        )


def native_of(transform: Transform) -> _native.Transform:
    """For a reader's `transform` argument."""
    if not isinstance(transform, Transform):
        raise TypeError(f"transform must be a cudaipc.Transform, not {type(transform).__name__}")
    return transform._current()


def _dtype_name(dtype: Any) -> str:
    """Takes PyTorch's and NumPy's types too."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _as_list(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _for_each_channel(name: str, given: Any, channels: int) -> tuple[float, ...]:
    values = given.tolist() if hasattr(given, "tolist") else given
    values = list(values) if isinstance(values, Iterable) else [values]
    if not all(isinstance(value, numbers.Real) for value in values):
        raise TypeError(f"{name} must be a number, or one for each channel, not {given!r}")
    if len(values) not in (1, channels):
        raise InvalidArgument(
            f"{name} must be one number, or one for each of {channels} channels, not {len(values)}"
        )
    return tuple(map(float, values))


def _for_each_row(name: str, given: Any, rows: int) -> list[int]:
    """An empty list stands for all zeros."""
    if given is False or (type(given) is int and given == 0):
        return []
    values = given.tolist() if hasattr(given, "tolist") else given
    values = list(values) if isinstance(values, Iterable) else [values] * rows
    if len(values) != rows:
        raise InvalidArgument(
            f"{name} must be one value, or one for each of the {rows} rows, not {len(values)}"
        )
    if name == "flip":
        return [1 if value else 0 for value in values]
    return [
        _options.integer(f"Row {row}: {name}", value, -360, 360) for row, value in enumerate(values)
    ]


def _not_a_frame(sources: list[Any]) -> TypeError:
    place, found = next(each for each in enumerate(sources) if not isinstance(each[1], Frame))
    return TypeError(f"frames[{place}] must be a cudaipc.Frame, not {type(found).__name__}")
