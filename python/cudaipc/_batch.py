"""Several pictures in one tensor."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from . import _dataloader, _native
from ._array import DTYPES, Array
from ._errors import InvalidArgument


class Batch(Array):
    """A contiguous, writable tensor of pictures.

    A Transform's has one axis of rows, and a BatchReader's has two: streams and frames. Then come
    the transform's layout, or without one height, width and channels.

    The GPU may still be filling it. Only the stream that is current in a from_dlpack() waits for
    that, as if an operation on that stream had made the tensor.

    Its memory serves another batch only after this object and all tensors made from it have gone.
    Whoever received it owns it, and one thread at a time may use it.
    """

    __slots__ = ("__weakref__", "_device", "_native")

    def __init__(self, native: _native.Batch) -> None:
        self._native = native
        self._device = native.device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._native.shape

    @property
    def dtype(self) -> str:
        return DTYPES[self._native.dtype]

    @property
    def format(self) -> str:
        return self._native.format

    def to_source(self, row: int | tuple[int, int], boxes: Any) -> Any:
        """Maps boxes of (x0, y0, x1, y1) from a row's pixels back to its frame's.

        They are clipped to the frame, or to the row's crop. An array of PyTorch, NumPy or CuPy
        gives a new one of floats, where it lies. Anything else gives a list of lists. A
        BatchReader's row is (stream, frame). It works after release() too.
        """
        transposed, scale, offset, crop = self._native.placement(self._flat(row))

        def mapped(coordinate: Any, clip: Any) -> list[Any]:
            result = []
            for corner in (0, 2):
                for axis in (0, 1):
                    # A mirrored picture has its corners the other way round.
                    taken = (axis ^ transposed) + (corner if scale[axis] > 0 else 2 - corner)
                    at = coordinate(taken) * scale[axis] + offset[axis]
                    result.append(clip(at, crop[axis], crop[axis + 2]))
            return result

        if not hasattr(boxes, "clip"):
            rows = [list(box) for box in boxes]
            _require_four(map(len, rows))
            return [mapped(box.__getitem__, _clip_number) for box in rows]
        _require_four(boxes.shape[-1:] or [0])
        floats = _as_floats(boxes)
        result = floats + 0
        columns = mapped(lambda column: floats[..., column], lambda at, *limits: at.clip(*limits))
        for column, values in enumerate(columns):
            result[..., column] = values
        return result

    def release(self, stream: Any = None) -> None:
        """As Frame.release()."""
        self._native.release(*self._release_streams(stream))

    def __repr__(self) -> str:
        return f"<cudaipc.Batch: {self.dtype} {self.shape} on {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _dataloader.refuse_to_pickle(
            "A Batch cannot be pickled: gather it in the process that uses it"
        )

    def _flat(self, row: int | tuple[int, int]) -> int:
        axes = self.shape[:-3]
        places = row if isinstance(row, tuple) else (row,)
        if len(places) != len(axes) or not all(
            -size <= operator.index(place) < size for place, size in zip(places, axes, strict=True)
        ):
            raise InvalidArgument(f"There is no row {row!r} in a batch whose rows are {axes}")
        flat = 0
        for place, size in zip(places, axes, strict=True):
            flat = flat * size + operator.index(place) % size
        return flat

    def _is_writable(self) -> bool:
        return True

    def _address(self, stream: int, lasting_stream: int) -> int:
        return self._native.address(stream, lasting_stream)

    def _export(self, stream: int, lasting_stream: int, versioned: bool) -> Any:
        return self._native.export(stream, lasting_stream, versioned)

    def _export_copy(self, to_host: bool, stream: int | None, versioned: bool) -> Any:
        raise BufferError("A batch is exported only where it lies: copy the tensor made from it")


def _require_four(lengths: Iterable[int]) -> None:
    for length in lengths:
        if length != 4:
            raise InvalidArgument(f"A box is x0, y0, x1 and y1, not {length} numbers: slice it")


def _clip_number(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)


def _as_floats(boxes: Any) -> Any:
    """Half precision cannot tell the pixels of a large frame apart."""
    if "float64" in str(boxes.dtype):
        return boxes
    return boxes.float() if hasattr(boxes, "float") else boxes.astype("float32")
