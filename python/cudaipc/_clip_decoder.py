"""Decodes Clips for ClipLoader and for cudaipc.ray, which treat bad files alike."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Sequence
from typing import Any

from . import _errors, _options
from ._batch import Batch
from ._batch_decoder import BatchDecoder
from ._clip import Clip, require_one_length
from ._log import package_logger
from ._transform import Transform

# What opening a Video or making a Clip raises for one file.
FILE_ERRORS = (
    _errors.AccessDenied,
    _errors.BadFile,
    _errors.FrameFailed,
    _errors.NoSuchFile,
    _errors.NoSuchFrame,
    _errors.StreamChanged,
)


def skips(on_error: str) -> bool:
    return bool(_options.choice("on_error", on_error, ("raise", "skip")))


def log_skipped(what: str, error: Exception) -> None:
    package_logger.warning("%s is skipped: %s", what, error)


class ClipDecoder:
    """Gives a batch for each list of Clips, in the order in which they were submitted.

    Its options are BatchDecoder's. Its caller owns it, and one thread at a time may use it.
    """

    def __init__(self, transform: Transform | None, **options: Any) -> None:
        self._native = BatchDecoder(transform, **options)._native
        self._counts: collections.deque[int] = collections.deque()

    def submit(self, clips: Sequence[Clip]) -> None:
        require_one_length(clips)
        self._native.submit_clips([clip._as_native() for clip in clips])
        self._counts.append(len(clips))

    def take(self) -> tuple[Batch, dict[int, Exception]]:
        """The oldest batch, and the error of each of its rows that is all zeros."""
        batch, failed = self._native.get_clips(self._counts.popleft())
        return Batch(batch), {row: _errors.for_status(status)(text) for row, status, text in failed}

    def warn_of_damaged_files(self, stacklevel: int = 1) -> None:
        while warning := self._native.take_warning():
            warnings.warn(warning, _errors.DamagedFileWarning, stacklevel=stacklevel + 1)

    def close(self) -> None:
        self._native.close()
