"""Frames of several video files, decoded into one tensor."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Iterable
from typing import Any

from . import _frame_ids, _native
from ._batch import Batch
from ._errors import DamagedFileWarning, InvalidArgument
from ._transform import Transform, native_of
from ._video_options import Path, check_options, encode_path


class BatchDecoder:
    """Decodes F frames from each of V files into one batch, in the background.

    A batch is (V, F, H, W, C), for which the frames must have one size. With a `transform`, its
    pictures take the place of (H, W, C), and `format` is unused. The other options are Video's.

    Its caller owns it, and any thread may use it. Each process needs its own.
    """

    def __init__(
        self,
        transform: Transform | None = None,
        format: str = "RGB",
        *,
        device: Any = None,
        track: int | None = None,
        upright: bool = True,
        colorimetry: str | None = None,
    ) -> None:
        self._native = _native.open_batch_decoder(
            check_options(format, device, track, upright, colorimetry),
            None if transform is None else native_of(transform),
        )

    def submit(self, paths: Iterable[Path], frame_ids: Any) -> None:
        """Starts to decode a batch, and returns at once. Several may be on their way.

        `frame_ids` has a row of frame indices for each path: lists, ranges, or an array. They count
        from 0, and may come in any order and with repeats. Each call may name other files.
        """
        if isinstance(paths, (str, bytes, os.PathLike)):
            raise TypeError("submit() takes a list of paths, not one path")
        encoded = list(map(encode_path, paths))
        if not encoded:
            raise InvalidArgument("submit() needs at least one path")
        start = functools.partial(self._native.submit, encoded)
        _frame_ids.submit(start, frame_ids, encoded, "file")

    def get(self, timeout: float | None = None) -> Batch:
        """The oldest batch that was submitted. After a Timeout it is still to come.

        Any other error names its file, and ends only this batch.
        """
        try:
            return Batch(self._native.get(timeout))
        finally:
            while warning := self._native.take_warning():
                warnings.warn(warning, DamagedFileWarning, stacklevel=2)

    @property
    def closed(self) -> bool:
        return self._native.closed

    def close(self) -> None:
        """Drops the batches that were not taken. The others stay valid."""
        self._native.close()

    def __enter__(self) -> BatchDecoder:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A BatchDecoder cannot be pickled: make one in the process that uses it")

    def __repr__(self) -> str:
        return "<cudaipc.BatchDecoder>"
