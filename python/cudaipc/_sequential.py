"""Decodes ahead for code that can only ask for one index at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from ._errors import Forked, FrameFailed
from ._frame import Frame
from ._video import Video

# Each run of frames is longer than the last, so that little is decoded in vain for a caller who
# wants only a few neighbours, and a long pass seldom has to start again.
_FIRST_RUN = 16
_GROWTH = 4
# A caller with a cache of its own, or with results for some frames, passes over a few.
_MOST_SKIPPED = 16


class _Run(NamedTuple):
    frames: Iterator[Frame]
    left: range  # The indices that `frames` has yet to give.
    length: int


class SequentialReader:
    """Gives video[index], and decodes ahead while the indices go up or down one by one.

    Its caller owns it, and any thread may use it.
    """

    def __init__(self, video: Video) -> None:
        self._video = video
        self._last: int | None = None
        # A caller takes the run out while using it. So no lock is needed, which fork() could
        # inherit, and an exception drops a run whose position is in doubt.
        self._idle: list[_Run] = []

    def __getitem__(self, index: int) -> Frame:
        number = self._video._number(index)
        last, self._last = self._last, number
        run = self._run_for(number, last)
        if run is not None:
            # The failure may be that of a skipped frame, so the frame is then asked for alone.
            with contextlib.suppress(FrameFailed, Forked):
                used = run.left.index(number) + 1
                for _ in range(used):
                    frame = next(run.frames)
                self._idle[:] = [_Run(run.frames, run.left[used:], run.length)]
                return frame
        return self._video[number]

    def close(self) -> None:
        """Frees the frames that were decoded ahead."""
        self._idle.clear()

    def _run_for(self, number: int, last: int | None) -> _Run | None:
        try:
            run = self._idle.pop()
        except IndexError:
            run = None
        if run is not None and number in run.left[: _MOST_SKIPPED + 1]:
            return run
        if last is None or abs(number - last) != 1:
            return None
        step = number - last
        goes_on = run is not None and run.left.step == step
        length = run.length * _GROWTH if run is not None and goes_on else _FIRST_RUN
        indices = range(len(self._video))[number::step][:length]
        return _Run(self._video.frames(indices), indices, length)
