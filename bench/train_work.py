"""Which frames and crops the training rows ask for. Ours, the peers and the floor get the same."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass

FRAMES = 8
STRIDE = 4
SPAN = (FRAMES - 1) * STRIDE + 1


@dataclass(frozen=True)
class Plan:
    """A data set, whose sample n is of file n. It is a plain value."""

    paths: list[str]
    warm_up: int  # The last so many files are not timed, so that the others are new to a reader.
    batch: int
    side: int
    workers: int

    @property
    def timed(self) -> range:
        return range(len(self.paths) - self.warm_up)

    @property
    def untimed(self) -> range:
        return range(len(self.paths) - self.warm_up, len(self.paths))

    def crop(self, sample: int, width: int, height: int) -> tuple[int, int, int, int]:
        """The first clip of a batch is whole, so that its frames' numbers can be read."""
        if sample % self.batch == 0:
            return 0, 0, width, height
        chance = random.Random(f"crop {sample}")
        area, shape = chance.uniform(0.15, 0.7) * height * height, chance.uniform(3 / 4, 4 / 3)
        wide, tall = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        left, top = chance.randint(0, width - wide), chance.randint(0, height - tall)
        return left, top, left + wide, top + tall


def window(sample: int, length: int) -> list[int]:
    start = random.Random(f"window {sample}").randint(0, length - SPAN)
    return list(range(start, start + SPAN, STRIDE))
