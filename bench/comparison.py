"""Today's build beside a released one: paired runs, and a verdict that allows for their noise.

Each measurement is made many times, briefly, on one build and at once on the other, in alternating
order. So whatever drifts on the machine affects both alike. Every run has new pipelines and
threads, because where the scheduler puts a thread changes its speed for as long as it lives.
"""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from lab import Lab, Scale
from link import Effort
from workers import Json, Testbed

TOLERANCE = 1.10
CONFIDENCE = 0.9
MAX_PAIRS = 60
EFFORT = Effort(
    repeats=1, rate_seconds=0.06, latency_seconds=0.2, idle_seconds=0, warm_up_seconds=0.02
)

TITLES = {
    "fps": "frames/s",
    "handoff_p50_us": "handoff p50, us",
    "handoff_p99_us": "handoff p99, us",
    "cpu_us": "CPU a frame, us",
    "cpu_s": "CPU, s",
    "write_read_p50_us": "write to read p50, us",
    "blocked_p50_us": "push blocked, us",
    "small_p50_us": "handoff p50, {small}, us",
    "large_p50_us": "handoff p50, {large}, us",
    "batch_us": "batch, us",
    "bounded_batch_us": "bounded batch, us",
}
# The figures that are compared in each row. All but "fps" are costs.
FIGURES = {
    "single": (
        "fps",
        "handoff_p50_us",
        "handoff_p99_us",
        "cpu_us",
        "write_read_p50_us",
        "blocked_p50_us",
    ),
    "lossless": ("fps",),
    "busy-poll": ("handoff_p50_us",),
    "copy": ("fps",),
    "sizes": ("small_p50_us", "large_p50_us"),
    "several": ("fps", "handoff_p50_us", "cpu_us"),
    "host-small": ("fps",),
    "python": ("fps", "batch_us", "bounded_batch_us"),
    "decode": ("fps", "cpu_s"),
    "busy-gpu": ("fps", "handoff_p50_us"),
    "consumers": ("cpu_us",),
    "streams": ("cpu_us",),
    "crowd": ("cpu_us",),
}


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Where the true median lies with CONFIDENCE, by the sign test, which outliers cannot sway.

    Fewer than five values give no interval.
    """
    count, outside, ways = len(values), 0, 1
    while 2 * ways / 2**count <= 1 - CONFIDENCE:
        outside += 1
        ways += math.comb(count, outside)
    ordered = sorted(values)
    return (ordered[outside - 1], ordered[-outside]) if outside else None


@dataclass(frozen=True)
class Change:
    """One figure on both builds. Each ratio is of one pair of runs; above 1, ours is worse.

    It is a plain value.
    """

    row: str
    name: str
    title: str
    ours: float
    released: float
    ratios: Sequence[float]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def interval(self) -> tuple[float, float] | None:
        return median_interval(self.ratios)

    @property
    def decided(self) -> bool:
        return self.interval is not None and not self.interval[0] <= TOLERANCE < self.interval[1]

    @property
    def outcome(self) -> str:
        outcome = "met" if self.ratio <= TOLERANCE else "MISSED"
        return outcome if self.decided else f"unsure, {outcome}"


def _changes_of(row: str, name: str, builds: Json) -> Iterator[Change]:
    for key in FIGURES[row]:
        runs = (builds[build].get(key, []) for build in ("ours", "released"))
        if pairs := list(zip(*runs, strict=False)):
            ratios = [_ratio(old, new) if key == "fps" else _ratio(new, old) for new, old in pairs]
            ours, released = map(statistics.median, zip(*pairs, strict=True))
            yield Change(row, name, TITLES[key], ours, released, ratios)


def _ratio(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else math.inf


def changes(comparison: Json) -> Iterator[Change]:
    for row, contenders in comparison.items():
        for name, builds in contenders.items():
            yield from _changes_of(row, name, builds)


class _DeferringLab(Lab):
    """A Lab that notes our measurements as the rows ask for them, so that run() can repeat them.

    run() owns it, and calls it on the main thread.
    """

    def __init__(self, testbed: Testbed, effort: Effort, scale: Scale) -> None:
        super().__init__(testbed, effort, scale, math.inf, self._keep)
        self.measurements: dict[tuple[str, str], tuple[Callable[..., None], Sequence[object]]] = {}
        self._figures: Json = {}

    def measure(self, name: str, action: Callable[..., None], *arguments: object) -> None:
        if name.startswith("ours"):
            self.measurements[self.row, name] = (action, arguments)

    def run(self, row: str, name: str) -> Json:
        action, arguments = self.measurements[row, name]
        super().measure(name, action, *arguments)
        return self._figures

    def _keep(self, _row: str, _name: str, figures: Json) -> None:
        self._figures = figures


def _add_run(total: Json, row: str, figures: Json) -> None:
    for key, value in figures.items():
        if key in FIGURES[row]:
            total.setdefault(key, []).append(value)
        elif key in ("verified", "wrong", "wrong_ends", "seconds"):
            total[key] = total.get(key, 0) + value
        elif key in ("error", "skipped"):
            total[key] = value


def _needs_more(row: str, name: str, builds: Json) -> bool:
    if any(figures.keys() & {"error", "skipped"} for figures in builds.values()):
        return False
    return not all(change.decided for change in _changes_of(row, name, builds))


def run(
    sites: Mapping[str, Testbed],
    rows: Mapping[str, Callable[[Lab], None]],
    effort: Effort,
    scale: Scale,
    deadline: float,
    max_pairs: int,
    on_round: Callable[[Json, str], None],
) -> None:
    """Repeats each measurement until all its verdicts are sure, or until the time is up.

    `on_round` gets all figures so far, and a line of progress.
    """
    labs = {build: _DeferringLab(testbed, effort, scale) for build, testbed in sites.items()}
    for lab in labs.values():
        for lab.row, note_measurements in rows.items():
            note_measurements(lab)
    comparison: Json = {row: {} for row in rows}
    pending = list(labs["ours"].measurements)
    for turn in range(max_pairs):
        for row, name in pending:
            builds = comparison[row].setdefault(name, {build: {} for build in labs})
            if time.monotonic() < deadline:
                for build in sorted(labs, reverse=turn % 2 == 1):
                    _add_run(builds[build], row, labs[build].run(row, name))
            elif turn == 0:
                builds["ours"]["skipped"] = "the time limit was reached"
        pending = [
            (row, name) for row, name in pending if _needs_more(row, name, comparison[row][name])
        ]
        on_round(comparison, f"round {turn + 1}: {len(pending)} measurements are not yet sure")
        if not pending or time.monotonic() >= deadline:
            return
        for lab in labs.values():
            lab.effort = replace(effort, verify=False)  # The first round has checked the pixels.
