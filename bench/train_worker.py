"""The process that times ClipLoader."""

from __future__ import annotations

import functools
import itertools
import os
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch

import cudaipc
from cudaipc.torch import ClipLoader
from train_timing import Epoch, epochs_of, processes, time_epoch, wait
from train_work import FRAMES, Plan, window
from video_timing import run
from workers import Json

PATCH = 16
HEAD_WIDTH = 64
CLASSES = 400
WARM_STEPS = 3
GROWTH_BATCH = 64
GROWTH_SIDE = 32
GROWTH_LOOKS = 20
GROWTH_STARTS = 3


class Clips:
    """It opens each file for its length and size, as a data set that knows only paths must."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __getitem__(self, sample: int) -> tuple[cudaipc.Clip, int]:
        video = cudaipc.Video(self._plan.paths[sample])
        crop = self._plan.crop(sample, video.width, video.height)
        return cudaipc.Clip(video.path, window(sample, len(video)), crop=crop), sample


class FirstFrames:
    """Every file is indexed, by a worker and by the loader, and costs little to decode."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, sample: int) -> cudaipc.Clip:
        return cudaipc.Clip(cudaipc.Video(self._paths[sample]).path, [0])


class Worker:
    """Its methods are the commands. serve() owns it, and calls it on the main thread."""

    def start(self) -> Json:
        return {"missing": ""}

    def time_loader(self, device: str, plan: Json, seconds: float) -> Json:
        return time_epoch(_epochs(device, Plan(**plan)), Plan(**plan), device, seconds)

    def time_step(self, device: str, plan: Json, width: int, layers: int, steps: int) -> Json:
        """The loop ends before the epoch does, so that decoding goes on beside every step."""
        files = Plan(**plan)
        step = _training_step(device, width, layers)
        shape = (files.batch, FRAMES, 3, files.side, files.side)
        ready_made = torch.rand(shape, dtype=torch.float16, device=device)
        epoch = _epochs(device, files)
        for _ in epoch(files.untimed):
            pass
        return {
            "alone_ms": _step_ms(step, itertools.repeat(ready_made), steps),
            "step_ms": _step_ms(step, (clips for clips, _ in epoch(files.timed)), steps),
        }

    def measure_growth(self, folder: str, count: int) -> Json:
        """The most that this process and its `count` workers hold during a whole epoch."""
        paths = [entry.path for entry in os.scandir(folder)]
        make_loader = functools.partial(
            ClipLoader,
            FirstFrames(paths),
            cudaipc.Transform(width=GROWTH_SIDE, height=GROWTH_SIDE),
            device="cpu",
            batch_size=GROWTH_BATCH,
            shuffle=True,
            num_workers=count,
            persistent_workers=True,
        )
        figures = {"ms": min(_start_ms(make_loader) for _ in range(GROWTH_STARTS))}
        loader, clips = make_loader(), 0
        for number, batch in enumerate(loader, 1):
            clips += len(batch)
            if (len(loader) - number) % max(len(loader) // GROWTH_LOOKS, 1) == 0:
                figures |= {key: max(now, figures.get(key, 0)) for key, now in _held().items()}
        if clips != len(paths):
            raise RuntimeError(f"{clips} of {len(paths)} clips came")
        return figures


def _epochs(device: str, plan: Plan) -> Epoch:
    if device != "cpu" and cudaipc.Video(plan.paths[-1], device=device).decoder != "nvdec":
        raise RuntimeError("the decoder is not NVDEC")
    transform = cudaipc.Transform(width=plan.side, height=plan.side, dtype="float16")
    make_loader = functools.partial(ClipLoader, transform=transform, device=device)
    return epochs_of(make_loader, Clips(plan), plan, plan.workers)


def _training_step(device: str, width: int, layers: int) -> Callable[[Any], None]:
    """Of a vision transformer over all patches of a clip. It waits for its loss, as most do."""
    nn, dtype = torch.nn, torch.float32 if device == "cpu" else torch.bfloat16
    where = {"device": device, "dtype": dtype}
    embed, head = nn.Linear(3 * PATCH * PATCH, width, **where), nn.Linear(width, CLASSES, **where)
    shape = (width, width // HEAD_WIDTH, 4 * width)
    options = {"dropout": 0, "batch_first": True, "norm_first": True} | where
    body = nn.Sequential(*(nn.TransformerEncoderLayer(*shape, **options) for _ in range(layers)))
    optimizer = torch.optim.SGD(nn.ModuleList([embed, body, head]).parameters(), lr=1e-5)

    def step(clips: Any) -> None:
        patches = nn.functional.pixel_unshuffle(clips.to(dtype), PATCH)
        tokens = patches.permute(0, 1, 3, 4, 2).flatten(1, 3)
        scores = head(body(embed(tokens)).mean(1))
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(scores, torch.arange(len(clips), device=device))
        loss.backward()
        optimizer.step()
        wait(device)

    return step


def _step_ms(step: Callable[[Any], None], batches: Iterable[Any], steps: int) -> float:
    ends = []
    for clips in itertools.islice(batches, WARM_STEPS + steps):
        step(clips)
        ends.append(time.perf_counter())
    return (ends[WARM_STEPS + steps - 1] - ends[WARM_STEPS - 1]) * 1e3 / steps


def _start_ms(make_loader: Callable[[], Any]) -> float:
    """Until the first batch. Ending the workers is not timed."""
    start = time.perf_counter()
    batches = iter(make_loader())
    next(batches)
    return (time.perf_counter() - start) * 1e3


def _held() -> dict[str, float]:
    """Memory that forked workers share is counted once."""
    folders = processes()
    memory = "".join((folder / "smaps_rollup").read_text() for folder in folders)
    return {
        "mib": sum(map(int, re.findall(r"^Pss:\s*(\d+)", memory, re.MULTILINE))) / 1024,
        "threads": sum(len(os.listdir(folder / "task")) for folder in folders),
        "fds": sum(len(os.listdir(folder / "fd")) for folder in folders),
    }


if __name__ == "__main__":
    run(Worker())
