"""Names some frames of a video file."""

from __future__ import annotations

import itertools
import math
import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, SupportsFloat, SupportsIndex

from ._errors import InvalidArgument, NoSuchFrame
from ._video_options import Path, encode_path

MOST_FRAMES = 65535  # kTransformRows
_NANOSECONDS = 10**9


@dataclass(frozen=True, init=False)
class Clip:
    """Frames of a file, which a ClipLoader turns into a tensor. Making one does not read the file.

    Give either `frames`, which are indices from 0, or `times`, which are seconds as in Video.at().
    They may come in any order and with repeats. `crop` is (x0, y0, x1, y1) in the upright frame,
    and is clipped to it. `flip` swaps left and right.

    It is a plain value, which can be pickled, compared and hashed.
    """

    path: str
    frames: tuple[int, ...] | None
    times: tuple[float, ...] | None
    crop: tuple[float, ...] | None
    flip: bool

    def __init__(
        self,
        path: Path,
        frames: Iterable[SupportsIndex] | None = None,
        *,
        times: Iterable[SupportsFloat] | None = None,
        crop: Iterable[SupportsFloat] | None = None,
        flip: bool = False,
    ) -> None:
        name = os.fsdecode(encode_path(path))
        if (frames is None) == (times is None):
            raise InvalidArgument(f"A Clip of {name!r} needs either frames or times")
        vars(self).update(
            path=name,
            frames=None if frames is None else _checked_frames(name, frames),
            times=None if times is None else _checked_times(name, times),
            crop=None if crop is None else _checked_crop(name, crop),
            flip=bool(flip),
        )

    def __len__(self) -> int:
        return len(self.frames or self.times or ())

    def _as_native(self) -> tuple[bytes, tuple[int, ...], bool, tuple[float, ...] | None, bool]:
        frames = self.frames or tuple(round(time * _NANOSECONDS) for time in self.times or ())
        return os.fsencode(self.path), frames, self.frames is None, self.crop, self.flip


def require_one_length(clips: Sequence[Clip]) -> None:
    first = clips[0]
    for clip in clips:
        if len(clip) != len(first):
            raise InvalidArgument(
                f"The clips of a batch need one length, but that of {first.path!r} has "
                f"{len(first)} frames and that of {clip.path!r} has {len(clip)}. Repeat a frame."
            )


def _listed(name: str, given: Any) -> list[Any]:
    values = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise TypeError(f"A Clip's {name} must be a list, a range or an array, not {given!r}")
    # A range may be far too long to become a list.
    values = list(itertools.islice(values, MOST_FRAMES + 1))
    if not 1 <= len(values) <= MOST_FRAMES:
        raise InvalidArgument(f"A Clip's {name} must have from 1 to {MOST_FRAMES} numbers")
    return values


def _numbers(name: str, given: Any) -> tuple[float, ...]:
    values = _listed(name, given)
    if not all(hasattr(value, "__float__") for value in values):
        raise TypeError(f"A Clip's {name} must be numbers, not {values[:8]!r}")
    return tuple(map(float, values))


def _checked_frames(path: str, given: Any) -> tuple[int, ...]:
    values = _listed("frames", given)
    if any(type(value) is bool or not hasattr(value, "__index__") for value in values):
        raise TypeError(
            f"A Clip's frames must be integers, not {values[:8]!r}. For seconds, use times=."
        )
    frames = tuple(map(operator.index, values))
    for index in (min(frames), max(frames)):
        if not 0 <= index < 2**64:
            raise NoSuchFrame(f"{path!r} has no frame {index}: a Clip's frames count from 0")
    return frames


def _checked_times(path: str, given: Any) -> tuple[float, ...]:
    times = _numbers("times", given)
    for time in times:
        if not 0 <= time * _NANOSECONDS < 2**63:
            raise NoSuchFrame(f"{path!r} has no frame at {time} s: a Clip's times count from 0")
    return times


def _checked_crop(path: str, given: Any) -> tuple[float, ...]:
    crop = _numbers("crop", given)
    is_box = len(crop) == 4 and all(map(math.isfinite, crop))
    if not (is_box and crop[0] < crop[2] and crop[1] < crop[3]):
        raise InvalidArgument(
            f"The crop of {path!r} must be x0, y0, x1 and y1, with x0 below x1 and y0 below y1, "
            f"not {crop[:8]}"
        )
    return crop
