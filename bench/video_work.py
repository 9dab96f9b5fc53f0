"""Which frames each video row asks for. Ours, the peers and the floor are given the same."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from video_clips import GOP, Clip
from workers import Json

Call = list[list[int]]  # The indices that one call wants from each file.

STRIDE = 7
STRIDED_FRAMES = 4


@dataclass(frozen=True)
class Work:
    """A sequence of calls. It is a plain value."""

    clips: list[Clip]
    size: Sequence[int]
    calls: list[Call]
    order: str  # "all", "advancing" or "random"
    in_flight: int = 1

    @property
    def paths(self) -> list[str]:
        return [clip.path for clip in self.clips]

    @property
    def frames(self) -> int:
        return sum(len(indices) for call in self.calls for indices in call)

    def first(self, calls: int) -> Work:
        return replace(self, calls=self.calls[: max(1, calls)])

    def parts(self, count: int) -> list[list[Call]]:
        """The calls in consecutive runs, one for each decoder of a file. None is empty."""
        total = len(self.calls)
        runs = (self.calls[total * n // count : total * (n + 1) // count] for n in range(count))
        return [run for run in runs if run]

    def as_json(self) -> Json:
        return vars(self) | {"clips": [asdict(clip) for clip in self.clips]}

    @staticmethod
    def from_json(fields: Json) -> Work:
        clips: Json = {"clips": [Clip(**clip) for clip in fields["clips"]]}
        return Work(**fields | clips)


def in_order(clips: list[Clip], size: Sequence[int], in_flight: int) -> Work:
    starts = range(0, len(clips[0]), GOP)
    calls = [[list(range(start, start + GOP))] * len(clips) for start in starts]
    return Work(clips, size, calls, "all", in_flight)


def strided(clips: list[Clip], size: Sequence[int], in_flight: int) -> Work:
    span = STRIDE * STRIDED_FRAMES
    starts = range(0, len(clips[0]) - span + 1, span)
    calls = [[list(range(start, start + span, STRIDE))] * len(clips) for start in starts]
    return Work(clips, size, calls, "advancing", in_flight)


def at_random(clips: list[Clip], size: Sequence[int], in_flight: int, frames: int = 1) -> Work:
    """No GOP is wanted twice, so that no frame is had cheaply from the work done for another.

    Every place in a GOP is wanted equally often, so that a short run costs what a long one does.
    """
    chance, count = random.Random(0), len(clips[0].gops)

    def indices() -> list[int]:
        places = [place for _ in range(0, count, GOP) for place in chance.sample(range(GOP), GOP)]
        return [gop * GOP + places[n] for n, gop in enumerate(chance.sample(range(count), count))]

    files = [indices() for _ in clips]
    starts = range(0, count - frames + 1, frames)
    calls = [[each[start : start + frames] for each in files] for start in starts]
    return Work(clips, size, calls, "random", in_flight)
