"""The usual ways to choose a clip's frames and its crop.

Each takes `rng`, such as a random.Random or a NumPy Generator. Without one it draws from PyTorch's
generator if PyTorch has been imported, so that torch.manual_seed() and a DataLoader's seeding of
its workers apply, and otherwise from the random module.
"""

from __future__ import annotations

import math
import random
import sys
from typing import Protocol

from . import _options
from ._clip import MOST_FRAMES
from ._errors import InvalidArgument

_CROP_ATTEMPTS = 10


class Rng(Protocol):
    def random(self) -> float: ...


def random_window(
    length: int, frames: int, stride: int = 1, *, rng: Rng | None = None
) -> list[int]:
    """`frames` indices, `stride` apart, at a random place in a video of `length` frames.

    If the video is too short, they start at 0 and its last frame is repeated.
    """
    length, frames = _checked_counts(length, frames)
    stride = _options.integer("stride", stride, 1)
    start = _below(max(length - (frames - 1) * stride, 1), rng)
    return [min(start + step * stride, length - 1) for step in range(frames)]


def uniform_segments(
    length: int, frames: int, *, jitter: bool = False, rng: Rng | None = None
) -> list[int]:
    """An index from each of `frames` equal parts of a video: its middle, or with `jitter` any."""
    length, frames = _checked_counts(length, frames)
    offsets = (_below(length, rng) if jitter else length // 2 for _ in range(frames))
    return [(part * length + offset) // frames for part, offset in enumerate(offsets)]


def random_resized_crop(
    width: int,
    height: int,
    *,
    scale: tuple[float, float] = (0.08, 1.0),
    ratio: tuple[float, float] = (3 / 4, 4 / 3),
    rng: Rng | None = None,
) -> tuple[int, int, int, int]:
    """A box (x0, y0, x1, y1) within a frame, distributed as torchvision's RandomResizedCrop is.

    `scale` bounds its share of the frame's area, and `ratio` its width over its height. If no such
    box turns up, it is the largest centred one within `ratio`.
    """
    width, height = _options.integer("width", width, 1), _options.integer("height", height, 1)
    for name, bounds in (("scale", scale), ("ratio", ratio)):
        if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1] < math.inf:
            raise InvalidArgument(f"{name} must be (least, most), both above 0, not {bounds!r}")
    for _ in range(_CROP_ATTEMPTS):
        area = width * height * (scale[0] + (scale[1] - scale[0]) * _draw(rng))
        shape = ratio[0] * (ratio[1] / ratio[0]) ** _draw(rng)
        wide, tall = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        if 0 < wide <= width and 0 < tall <= height:
            left, top = _below(width - wide + 1, rng), _below(height - tall + 1, rng)
            break
    else:
        wide = max(min(width, round(height * ratio[1])), 1)
        tall = max(min(height, round(width / ratio[0])), 1)
        left, top = (width - wide) // 2, (height - tall) // 2
    return left, top, left + wide, top + tall


def _checked_counts(length: int, frames: int) -> tuple[int, int]:
    return (
        _options.integer("length", length, 1),
        _options.integer("frames", frames, 1, MOST_FRAMES),
    )


def _below(limit: int, rng: Rng | None) -> int:
    return int(_draw(rng) * limit)


def _draw(rng: Rng | None) -> float:
    if rng is None and (torch := sys.modules.get("torch")):
        return float(torch.rand((), dtype=torch.float64, device="cpu"))
    return float((rng or random).random())
