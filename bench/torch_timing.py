"""How long PyTorch's current stream, and its caller, take over a piece of work."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch

ROUNDS = 7
# The calls in a round, and the clock cycles of the kernel that they are queued behind.
QUEUES = ((8, 10_000_000), (8, 100_000_000), (2, 100_000_000))


class Waits(Exception):
    """The work could not be queued ahead of the GPU."""


def call_us(work: Callable[[], object], gpu: bool, seconds: float) -> float:
    """The median time from the call until the GPU has finished. The first call warms up."""
    times: list[float] = []
    end = time.monotonic() + seconds
    while len(times) <= ROUNDS or time.monotonic() < end:
        start = time.perf_counter()
        result = work()
        if gpu:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6)
        del result
    return statistics.median(times[1:])


def gpu_us(work: Callable[[], object]) -> float:
    """The median time on the GPU, of calls that were all queued before the first could start."""
    for calls, cycles in QUEUES:
        _, *rounds = (_queued_us(work, calls, cycles) for _ in range(1 + ROUNDS))
        times = [each for each in rounds if each is not None]
        if len(times) > ROUNDS / 2:
            return statistics.median(times)
    raise Waits("the call waits for the GPU, so its GPU time cannot be told from the host's")


def copy_us(moved: int) -> float:
    """The GPU time of a device copy that reads and writes `moved` bytes in all."""
    source = torch.randint(0, 256, (moved // 512, 256), dtype=torch.uint8, device="cuda")
    destination = torch.empty_like(source)
    return gpu_us(lambda: destination.copy_(source))


def _queued_us(work: Callable[[], object], calls: int, cycles: int) -> float | None:
    """None if the GPU caught up with the host."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(cycles)
    start.record()
    for _ in range(calls):
        work()
    end.record()
    caught_up = start.query()
    torch.cuda.synchronize()
    return None if caught_up else float(start.elapsed_time(end)) * 1e3 / calls
