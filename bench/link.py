"""A producer joined to its consumers, and the measurements that can be made on them."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import usage
from workers import TIMEOUT, Failure, Json, Worker, ask_all, kill_all

PACE = 240  # frames a second, for every latency
BOXES = 50  # regions of interest on a frame, in the rows for metas
DRAIN_SECONDS = 0.02  # for the last frames to arrive
CLOSE_TIMEOUT = 2.0
WRITING_KERNEL = 500_000  # nanoseconds


@dataclass(frozen=True)
class Effort:
    """How long and how often to measure. It is a plain value."""

    repeats: int
    rate_seconds: float
    latency_seconds: float
    idle_seconds: float
    warm_up_seconds: float = 0.05
    verify: bool = True


@dataclass(frozen=True)
class Sample:
    """One frame's way to one consumer. Times are in microseconds. It is a plain value."""

    push: float
    latency: float
    right: bool


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank."""
    return sorted(values)[max(0, math.ceil(len(values) * percent / 100) - 1)]


def spread(name: str, runs: Sequence[Sequence[float]]) -> Json:
    values = [value for run in runs for value in run]
    if not values:
        raise Failure(f"no frame arrived while measuring {name}")
    return {
        f"{name}_p50_us": percentile(values, 50),
        f"{name}_p99_us": percentile(values, 99),
        f"{name}_samples": len(values),
        f"{name}_p50_us_by_run": [percentile(run, 50) for run in runs if run],
    }


def stamp_of(begun: int) -> int:
    return begun & 0xFFFFFFFF | 1


@contextlib.contextmanager
def closing_workers(workers: Sequence[Worker], *, together: bool = False) -> Iterator[None]:
    """Leaves the workers idle or dead. The first is the producer, and by default closes last."""
    try:
        yield
    except BaseException:
        kill_all(workers)
        raise
    try:
        for group in [workers] if together else [workers[1:], workers[:1]]:
            ask_all(group, "close", CLOSE_TIMEOUT)
    except Failure as failure:
        print(f"    (replacing workers that did not close: {str(failure)[:100]})", flush=True)
        kill_all(workers)


class Link:
    """Measures a producer with its consumers. A row owns it, and calls it on the main thread.

    With `in_order`, the route carries no timestamps but loses nothing.
    """

    def __init__(
        self, producer: Worker, consumers: Sequence[Worker], effort: Effort, in_order: bool = False
    ) -> None:
        self.producer = producer
        self.consumers = consumers
        self._effort = effort
        self._in_order = in_order

    def run(self, reading: str = "nothing", **push: Any) -> tuple[Json, list[Json]]:
        ask_all(self.consumers, "watch", reading=reading, record=push.get("record", False))
        pushed = self.producer.ask("push", push["seconds"] + TIMEOUT, **push)
        time.sleep(DRAIN_SECONDS)
        reports = ask_all(self.consumers, "report")
        deadline = time.monotonic() + TIMEOUT
        while self._in_order and reports[0]["streams"][0]["frames"] < pushed["pushed"]:
            if time.monotonic() > deadline:
                raise Failure("a route that should lose nothing lost frames")
            time.sleep(DRAIN_SECONDS)
            reports = ask_all(self.consumers, "report")
        return pushed, reports

    def warm_up(self, rate: float = PACE, boxes: int = 0) -> None:
        """Until every consumer has frames, and so has made its first imports."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            _, reports = self.run(
                rate=rate, seconds=max(self._effort.warm_up_seconds, 4 / rate), boxes=boxes
            )
            if all(stream["frames"] >= 2 for report in reports for stream in report["streams"]):
                return
            if time.monotonic() > deadline:
                raise Failure("not every consumer got frames")

    def samples(self, reading: str = "nothing", **push: Any) -> tuple[list[Sample], float]:
        """The frames that arrived, and the CPU time of all processes for each frame pushed."""
        pushed, reports = self.run(reading, record=True, **push)
        sent = pushed["streams"][0]
        by_pts = {record[0]: record for record in sent}
        samples = []
        for report in reports:
            for position, (pts, arrived, stamp) in enumerate(report["streams"][0]["records"]):
                if not self._in_order and pts < pushed["start"]:
                    continue  # a straggler from the run before
                if not self._in_order and pts not in by_pts:
                    raise Failure("a frame arrived with a PTS that was never sent")
                begun, push_start, push_end = sent[position] if self._in_order else by_pts[pts]
                right = stamp == stamp_of(begun)
                samples.append(
                    Sample((push_end - push_start) / 1e3, (arrived - begun) / 1e3, right)
                )
        cpu = pushed["cpu"] + sum(report["cpu"] for report in reports)
        return samples, cpu / 1e3 / max(1, pushed["pushed"])

    def rate(self, reading: str = "nothing") -> Json:
        """Frames a second that reach the slowest consumer, with the producer flat out."""
        # Pools grow to their working size.
        self.run(reading, rate=0, seconds=self._effort.warm_up_seconds)
        rates, offered = [], []
        for _ in range(self._effort.repeats):
            pushed, reports = self.run(reading, rate=0, seconds=self._effort.rate_seconds)
            streams = [report["streams"][0] for report in reports]
            end = max(pushed["end"], *(stream["last"] for stream in streams))
            rates.append(
                min(stream["frames"] for stream in streams) * 1e9 / (end - pushed["start"])
            )
            offered.append(pushed["pushed"] * 1e9 / (pushed["end"] - pushed["start"]))
        return {
            "fps": statistics.median(rates),
            "fps_by_run": rates,
            "pushed_fps": statistics.median(offered),
        }

    def handoff(self, share: float = 1) -> Json:
        """From the start of a finished frame's push to the consumer's pad."""
        seconds = self._effort.latency_seconds * share
        runs = [self.samples(rate=PACE, seconds=seconds) for _ in range(self._effort.repeats)]
        return {
            **spread("handoff", [[sample.latency for sample in samples] for samples, _ in runs]),
            **spread("push", [[sample.push for sample in samples] for samples, _ in runs]),
            "cpu_us": statistics.median(cpu for _, cpu in runs),
        }

    def push_alone(self) -> Json:
        """The time in the push call at the handoff's pace, where there is no consumer."""
        pushed, _ = self.run(rate=PACE, seconds=self._effort.latency_seconds, record=True)
        return spread("push", [[(end - start) / 1e3 for _, start, end in pushed["streams"][0]]])

    def write_to_read(self) -> Json:
        """From before the write of a whole frame until the consumer has read both of its ends."""
        self.run("ends", rate=PACE, seconds=0.03, write=True)
        seconds = self._effort.latency_seconds / 2
        runs = [
            self.samples("ends", rate=PACE, seconds=seconds, write=True)[0]
            for _ in range(self._effort.repeats)
        ]
        return {
            **spread("write_read", [[sample.latency for sample in run] for run in runs]),
            **spread("write_push", [[sample.push for sample in run] for run in runs]),
            "wrong_ends": sum(not sample.right for run in runs for sample in run),
        }

    def blocked(self) -> Json:
        """The time in the push call while a kernel still has the frame."""
        push: Json = {"rate": PACE, "write": True, "kernel": WRITING_KERNEL, "record": True}
        self.run(seconds=0.03, **push)  # loads the kernel
        pushed, _ = self.run(seconds=self._effort.latency_seconds / 2, **push)
        return spread("blocked", [[(end - start) / 1e3 for _, start, end in pushed["streams"][0]]])

    def idle(self) -> Json:
        if not self._effort.idle_seconds:
            return {}
        workers = [self.producer, *self.consumers]
        time.sleep(0.1)
        before = usage.switches(workers)
        if not any(count for _, _, count in before.values()):
            return {}  # a sandbox's kernel, which counts none
        time.sleep(self._effort.idle_seconds)
        after = usage.switches(workers)
        threads = usage.wake_ups(before, after, drivers=False)
        return {
            "idle_wake_ups": sum(threads.values()) / self._effort.idle_seconds,
            "idle_threads": threads,
            "idle_driver_threads": usage.wake_ups(before, after, drivers=True),
        }

    def verify(self, rate: float = 1000) -> Json:
        """Checks every byte of every frame that arrives."""
        if not self._effort.verify:
            return {}
        samples: list[Sample] = []
        deadline = time.monotonic() + TIMEOUT
        while len(samples) < 2 * len(self.consumers):
            if time.monotonic() > deadline:
                raise Failure("no frames arrived to be verified")
            samples += self.samples("whole", rate=rate, seconds=0.1, write=True)[0]
        return {"verified": len(samples), "wrong": sum(not sample.right for sample in samples)}

    def stats(self) -> Json:
        """Our elements' own counts, which show any copy or import that should not be there."""
        sink, source = (each.ask("inspect")["stats"] for each in (self.producer, self.consumers[0]))
        return {"sink_stats": sink, "source_stats": source} if sink else {}
