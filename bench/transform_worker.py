"""The process that times Transform, ModelView and LiveBatcher, and their peers that use PyTorch.

Each check_ command sets up our work and the peer's, and compares their pixels. The time_ commands
then time what was checked.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import random
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

import cudaipc
import cudaipc.torch
import torch_peer
import torch_timing
from model_input import PAD, compare, letterbox_area
from python_worker import FIRST_FRAME_TIMEOUT, Json, serve

LiveBatch = tuple[torch.Tensor, Sequence[Any]]

MAX_WAIT_MS = 20
CHECK_TIMEOUT = 5.0  # Seconds for a batch, while the cameras are still connecting.
JOBS: dict[str, tuple[Json, Callable[..., torch.Tensor]]] = {
    "letterbox": ({"fit": "letterbox"}, torch_peer.letterbox),
    "antialias": ({"filter": "bicubic", "antialias": True}, torch_peer.antialias),
}


class Worker:
    """Its methods are the commands. serve() owns it, and calls it on the main thread."""

    def __init__(self) -> None:
        self._gpu = False
        self._opened = contextlib.ExitStack()
        self._store: Any = None
        self._frames: list[Any] = []
        self._work: dict[str, Callable[[], Any]] = {}
        self._next_batch: Callable[[float], LiveBatch]  # subscribe() sets it.

    def start(self, gpu: bool) -> Json:
        self._gpu = gpu
        if gpu and not torch.cuda.is_available():
            return {"missing": "this PyTorch has no CUDA"}
        if gpu:
            torch.zeros(1, device="cuda")
        return {"missing": ""}

    def open(self, address: str) -> Json:
        self._store = self._opened.enter_context(cudaipc.FrameStore(address))
        self._frames = list(self._store)
        return {}

    def check_transform(self, job: str, side: int) -> Json:
        options, peer = JOBS[job]
        transform, frames = self._transform(side, **options), self._frames
        self._work["ours"] = lambda: torch.from_dlpack(transform(frames))
        self._work["peer"] = lambda: peer(frames, side).half()
        return compare(self._work["ours"](), peer(frames, side))

    def check_crops(self, count: int, side: int) -> Json:
        transform, frames = self._transform(side), self._frames
        crops = _random_crops(frames, count, side)
        self._work["ours"] = lambda: torch.from_dlpack(transform(frames, crops=crops))
        try:
            roi_align = importlib.import_module("torchvision.ops").roi_align
        except ImportError as error:
            return {"missing": str(error)}
        boxes = torch.tensor(crops, dtype=torch.float32, device=frames[0].device)

        def peer() -> torch.Tensor:
            return roi_align(torch_peer.to_rgb(frames), boxes, side, sampling_ratio=1, aligned=True)

        self._work["peer"] = lambda: peer().half()
        return compare(self._work["ours"](), peer())

    def check_model_view(self, side: int) -> Json:
        """It uses only what every release has."""
        view = cudaipc.torch.ModelView(self._store, side, cache_size=0)
        indices = itertools.cycle(range(len(self._frames)))
        self._work["ours"] = lambda: view[next(indices)]
        mean, std = (
            torch.tensor(values, device=self._frames[0].device)[:, None, None]
            for values in (cudaipc.torch.IMAGENET_MEAN, cudaipc.torch.IMAGENET_STD)
        )
        found = (self._work["ours"]() * std + mean for _ in self._frames)
        return compare(found, torch_peer.as_pillow(self._frames, side))

    def time_call(self, whose: str, seconds: float) -> Json:
        return {"us": torch_timing.call_us(self._work[whose], self._gpu, seconds)}

    def time_gpu(self) -> Json:
        return {"us": torch_timing.gpu_us(self._work["ours"])}

    def time_copy(self, side: int) -> Json:
        """A copy that moves as many bytes as the frames and a float16 batch of this side have."""
        planes = [torch.from_dlpack(plane) for plane in self._frames[0].planes]
        each = sum(plane.numel() * plane.element_size() for plane in planes) + 3 * side * side * 2
        return {"us": torch_timing.copy_us(len(self._frames) * each)}

    def time_cvcuda(self, side: int, seconds: float) -> Json:
        """The frames are already in one tensor. The fused operator gives float32 and no padding."""
        try:
            cvcuda = importlib.import_module("cvcuda")
        except ImportError as error:
            return {"missing": str(error)}
        count, width, height = len(self._frames), self._frames[0].width, self._frames[0].height
        left, top, columns, rows = letterbox_area(width, height, side)
        planes = torch_peer.stacked_planes(self._frames)
        nv12 = torch.cat([plane.reshape(count, -1, width, 1) for plane in planes], 1)
        rgb = nv12.new_empty((count, height, width, 3))
        result = nv12.new_zeros((count, 3, rows, columns), dtype=torch.float32)
        source, converted = (cvcuda.as_tensor(each, "NHWC") for each in (nv12, rgb))
        output = cvcuda.as_tensor(result, "NCHW")
        own_stream = torch.cuda.Stream()
        stream = cvcuda.as_stream(own_stream)

        def work() -> None:
            code, linear = cvcuda.ColorConversion.YUV2RGB_NV12, cvcuda.Interp.LINEAR
            cvcuda.cvtcolor_into(converted, source, code, stream=stream)
            cvcuda.resize_crop_convert_reformat_into(
                output, converted, (columns, rows), linear, (0, 0), scale=1 / 255, stream=stream
            )

        torch.cuda.synchronize()
        work()
        torch.cuda.synchronize()
        ours = self._work["ours"]()[:, :, top : top + rows, left : left + columns]
        if (verdict := compare(ours, result))["differing"]:
            return {"missing": f"its pixels differ by {verdict['error_levels']:.1f} levels"}
        with torch.cuda.stream(own_stream):
            figures = {"cvcuda_us": torch_timing.call_us(work, True, seconds)}
            with contextlib.suppress(torch_timing.Waits):
                figures["cvcuda_gpu_us"] = torch_timing.gpu_us(work)
        return figures

    def subscribe(self, whose: str, addresses: list[str], side: int) -> Json:
        """Sets up a source of batches, each with its frames; a row with no new frame has None."""
        if whose == "ours":
            transform = self._transform(side, fit="letterbox")
            batcher = cudaipc.LiveBatcher(addresses, transform=transform, max_wait_ms=MAX_WAIT_MS)
            self._opened.enter_context(batcher)
            self._next_batch = lambda timeout: _from_batcher(batcher, timeout)
        else:
            cameras = [self._opened.enter_context(cudaipc.Subscriber(each)) for each in addresses]
            self._next_batch = lambda timeout: _from_subscribers(cameras, side, timeout)
        return {}

    def check_live(self, expected: int) -> Json:
        found: list[torch.Tensor] = []
        wanted: list[torch.Tensor] = []
        while len(found) < expected:
            batch, frames = self._next_batch(CHECK_TIMEOUT)
            for picture, frame in zip(batch, frames, strict=True):
                if frame is not None:
                    found.append(picture.clone())
                    wanted.append(torch_peer.letterbox([frame], batch.shape[-1])[0])
        return compare(found, wanted)

    def time_live(self, expected: int) -> Json:
        """Takes batches until all frames have come, or no more do."""
        received = batches = 0
        start = time.process_time()
        with contextlib.suppress(TimeoutError):
            while received < expected:
                frames = self._next_batch(FIRST_FRAME_TIMEOUT)[1]
                received += sum(frame is not None for frame in frames)
                batches += 1
                del frames
        return {"received": received, "batches": batches, "cpu_s": time.process_time() - start}

    def close(self) -> Json:
        self._store, self._frames, self._work = None, [], {}
        self._opened.close()
        return {}

    def _transform(self, side: int, **options: Any) -> Any:
        transform = cudaipc.Transform(width=side, height=side, dtype="float16", **options)
        return self._opened.enter_context(transform)


def _random_crops(frames: list[Any], count: int, side: int) -> list[tuple[float, ...]]:
    """No crop is enlarged, for roi_align would then read beyond its edges."""
    chooser = random.Random(0)
    crops: list[tuple[float, ...]] = []
    for row in range(count):
        place = row % len(frames)
        width, height = (chooser.uniform(side, 3 * side) for _ in range(2))
        x = chooser.uniform(0, frames[place].width - width)
        y = chooser.uniform(0, frames[place].height - height)
        crops.append((place, x, y, x + width, y + height))
    return crops


def _from_batcher(batcher: Any, timeout: float) -> LiveBatch:
    batch = batcher.get(timeout)
    return torch.from_dlpack(batch), batch.frames


def _from_subscribers(cameras: list[Any], side: int, timeout: float) -> LiveBatch:
    """A LiveBatcher's work, by wait() and PyTorch operations."""
    pending = {camera: row for row, camera in enumerate(cameras)}
    arrived = {}
    ready = cudaipc.wait(pending, timeout)
    if not ready:
        raise TimeoutError("no camera has a new frame")
    end = time.monotonic() + MAX_WAIT_MS / 1e3
    while ready:
        for camera in ready:
            arrived[pending.pop(camera)] = camera.get(0)
        left = end - time.monotonic()
        ready = cudaipc.wait(pending, left) if pending and left > 0 else []
    pictures = torch_peer.letterbox(list(arrived.values()), side).half()
    batch = pictures.new_full((len(cameras), 3, side, side), PAD / 255)
    # A plain upload of the rows would spin until the GPU had finished, and so cost CPU time.
    batch[torch.tensor(list(arrived)).to(batch.device, non_blocking=True)] = pictures
    return batch, [arrived.get(row) for row in range(len(cameras))]


if __name__ == "__main__":
    serve(Worker())
