"""How an epoch is timed and checked, whichever library loads it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from train_work import FRAMES, Plan
from video_clips import read_stamp, stamp_points
from workers import Json

# Gives a batch of float16 (clips, frames, 3, side, side), and its samples' numbers, for each step.
Epoch = Callable[[range], Iterable[tuple[Any, Any]]]


def epochs_of(make_loader: Callable[..., Any], dataset: Any, plan: Plan, workers: int) -> Epoch:
    """`make_loader` takes a DataLoader's arguments. Its workers are kept from the warm-up."""
    order: list[int] = []
    loader = make_loader(
        dataset, batch_size=plan.batch, sampler=order, num_workers=workers, persistent_workers=True
    )

    def epoch(samples: range) -> Any:
        order[:] = samples
        return loader

    return epoch


def time_epoch(epoch: Epoch, plan: Plan, device: str, seconds: float) -> Json:
    """From the request for the first batch to the last batch, or until `seconds` have passed."""
    for _ in epoch(plan.untimed):
        pass
    row, columns = stamp_points(plan.side, plan.side)
    cells = slice(columns[0], None, columns[1] - columns[0])
    stamps, clips = {}, 0
    wait(device)
    start, cpu_start, read_start = time.perf_counter(), _cpu_seconds(), _bytes_read()
    for batch, samples in epoch(plan.timed):
        shape = (len(samples), FRAMES, 3, plan.side, plan.side)
        if (batch.shape, batch.dtype, str(batch.device)) != (shape, torch.float16, device):
            raise RuntimeError(f"a batch is {batch.dtype} {batch.shape} on {batch.device}")
        stamps[int(samples[0])] = batch[0, :, 0, row, cells] * 255
        clips += len(samples)
        if time.perf_counter() > start + seconds:
            break
    wait(device)
    took, cpu = time.perf_counter() - start, _cpu_seconds() - cpu_start
    return {
        "fps": clips * FRAMES / took,
        "clips_a_second": clips / took,
        "cpu_ms": cpu * 1e3 / clips,
        "read_kib": (_bytes_read() - read_start) / 1024 / clips,
        "stamps": [[n, list(map(read_stamp, levels.tolist()))] for n, levels in stamps.items()],
    }


def wait(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize()


def processes() -> list[Path]:
    """The folders in /proc of this process and of its DataLoader's workers."""
    children = torch.multiprocessing.active_children()
    return [Path(f"/proc/{pid}") for pid in (os.getpid(), *(child.pid for child in children))]


def _cpu_seconds() -> float:
    fields = ((folder / "stat").read_text().rpartition(")")[2].split() for folder in processes())
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def _bytes_read() -> int:
    """From the page cache too, so it is the most that storage could be asked for."""
    return sum(int((folder / "io").read_text().split()[1]) for folder in processes())
