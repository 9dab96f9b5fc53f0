"""The process that times other ways to load the same clips. They share PyTorch's slow start."""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import torch

from train_timing import Epoch, epochs_of, time_epoch
from train_work import FRAMES, STRIDE, Plan, window
from video_timing import run
from workers import Json

BATCHES_AHEAD = 3
MODULES = {"OpenCV": "cv2", "torchcodec": "torchcodec.decoders", "PyNvVideoCodec": "PyNvVideoCodec"}

Load = Callable[[int], Any]  # From a sample's number to its (frames, 3, side, side).


class Worker:
    """Its methods are the commands. serve() owns it, and calls it on the main thread."""

    def start(self) -> Json:
        return {"missing": ""}

    def time_loader(
        self, device: str, plan: Json, seconds: float, peer: str, api: str, length: int
    ) -> Json:
        """Only MultiVideoDecoder is told the files' `length`, because it cannot be asked."""
        files = Plan(**plan)
        with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as opened:
            library = importlib.import_module(MODULES[peer])
            if api == "workers":
                read = _opencv_clip if peer == "OpenCV" else _torchcodec_clip
                epoch = _in_workers(functools.partial(read, library, files), files, device)
            elif api == "MultiVideoDecoder":
                epoch = opened.enter_context(_multi_video(library, files, device, length))
            else:
                read_on_gpu = (
                    _simple_decoder_clip if api == "SimpleDecoder" else _torchcodec_gpu_clip
                )
                load = functools.partial(read_on_gpu, library, files, threading.local())
                epoch = opened.enter_context(_on_threads(load, files, device))
            return time_epoch(epoch, files, device, seconds)


class Samples:
    """A data set of decoded clips. Each worker has its own copy."""

    def __init__(self, load: Load) -> None:
        self._load = load

    def __getitem__(self, sample: int) -> tuple[Any, int]:
        return self._load(sample), sample


def _in_workers(load: Load, plan: Plan, device: str) -> Epoch:
    """A worker for each core. The clips travel as bytes, and become floats on the device."""
    make_loader = functools.partial(torch.utils.data.DataLoader, pin_memory=device != "cpu")
    epoch = epochs_of(make_loader, Samples(load), plan, len(os.sched_getaffinity(0)))
    return lambda samples: (
        (clips.to(device, non_blocking=True).half() / 255, numbers)
        for clips, numbers in epoch(samples)
    )


def _opencv_clip(cv2: Any, plan: Plan, sample: int) -> Any:
    cv2.setNumThreads(1)
    capture = cv2.VideoCapture(plan.paths[sample], cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    capture.set(
        cv2.CAP_PROP_POS_FRAMES, window(sample, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))[0]
    )
    frames = []
    for place in range(FRAMES):
        for _ in range(STRIDE - 1 if place else 0):
            capture.grab()
        _, picture = capture.read()
        left, top, right, bottom = plan.crop(sample, picture.shape[1], picture.shape[0])
        small = cv2.resize(picture[top:bottom, left:right], (plan.side, plan.side))
        frames.append(cv2.cvtColor(small, cv2.COLOR_BGR2RGB))
    return torch.from_numpy(numpy.stack(frames)).permute(0, 3, 1, 2)


def _torchcodec_clip(decoders: Any, plan: Plan, sample: int) -> Any:
    decoder = decoders.VideoDecoder(plan.paths[sample], seek_mode="approximate")
    return _resized(decoder.get_frames_at(window(sample, len(decoder))).data, plan, sample)


def _torchcodec_gpu_clip(decoders: Any, plan: Plan, _: Any, sample: int) -> Any:
    decoder = decoders.VideoDecoder(plan.paths[sample], seek_mode="approximate", device="cuda")
    frames = decoder.get_frames_at(window(sample, len(decoder))).data
    if decoder.cpu_fallback:
        raise RuntimeError(str(decoder.cpu_fallback))
    return _resized(frames, plan, sample)


def _simple_decoder_clip(nvc: Any, plan: Plan, own: Any, sample: int) -> Any:
    """Each thread reconfigures its one decoder, as NVIDIA's manual advises."""
    if hasattr(own, "decoder"):
        own.decoder.reconfigure_decoder(plan.paths[sample])
    else:
        rgb = nvc.OutputColorType.RGB
        own.decoder = nvc.SimpleDecoder(plan.paths[sample], output_color_type=rgb)
    frames = own.decoder.get_batch_frames_by_index(window(sample, len(own.decoder)))
    return _resized(_stacked(frames), plan, sample)


@contextlib.contextmanager
def _multi_video(nvc: Any, plan: Plan, device: str, length: int) -> Iterator[Epoch]:
    """A decoder for each clip of a batch."""
    torch.zeros(1, device=device)
    decoder = nvc.MultiVideoDecoder(
        plan.batch,
        buffer_size=4 * FRAMES,
        batch_chunk=FRAMES,
        output_color_type=nvc.OutputColorType.RGB,
    )

    def epoch(samples: range) -> Iterator[tuple[Any, range]]:
        for numbers in _batches(samples, plan):
            paths = [plan.paths[sample] for sample in numbers]
            decoder.configure(paths, [window(sample, length) for sample in numbers])
            parts: list[list[Any]] = [[] for _ in numbers]
            while sum(len(part) for each in parts for part in each) < len(numbers) * FRAMES:
                decoded = decoder.get_batch_frames(FRAMES)
                if not any(decoded):
                    raise RuntimeError("it ended before it gave every frame")
                for sample, each, frames in zip(numbers, parts, decoded, strict=False):
                    if len(frames):
                        each.append(_resized(_stacked(frames), plan, sample))
                torch.cuda.current_stream().synchronize()  # It writes over the frames next.
            yield torch.stack([torch.cat(each) for each in parts]) / 255, numbers

    try:
        yield epoch
    finally:
        decoder.end()


@contextlib.contextmanager
def _on_threads(load: Load, plan: Plan, device: str) -> Iterator[Epoch]:
    """A thread and a stream for each clip of a batch."""

    def prepare_thread() -> None:
        torch.zeros(1, device=device)
        torch.cuda.set_stream(torch.cuda.Stream())

    def load_and_wait(sample: int) -> Any:
        clip = load(sample)
        torch.cuda.current_stream().synchronize()
        return clip

    def epoch(samples: range) -> Iterator[tuple[Any, range]]:
        batches = _batches(samples, plan)
        ahead: collections.deque[Iterator[Any]] = collections.deque()
        for place, numbers in enumerate(batches):
            for coming in batches[place + len(ahead) : place + 1 + BATCHES_AHEAD]:
                ahead.append(pool.map(load_and_wait, coming))
            clips = list(ahead.popleft())
            batch = torch.stack(clips) / 255
            torch.cuda.current_stream().synchronize()  # The clips' memory is other streams'.
            yield batch, numbers

    with ThreadPoolExecutor(plan.batch, initializer=prepare_thread) as pool:
        yield epoch


def _batches(samples: range, plan: Plan) -> list[range]:
    return [samples[start : start + plan.batch] for start in range(0, len(samples), plan.batch)]


def _stacked(frames: list[Any]) -> Any:
    return torch.stack([torch.from_dlpack(frame) for frame in frames]).permute(0, 3, 1, 2)


def _resized(frames: Any, plan: Plan, sample: int) -> Any:
    """Only the CPU can resize bytes."""
    left, top, right, bottom = plan.crop(sample, frames.shape[3], frames.shape[2])
    cropped = frames[:, :, top:bottom, left:right]
    return torch.nn.functional.interpolate(
        cropped.half() if cropped.is_cuda else cropped, (plan.side, plan.side), mode="bilinear"
    )


if __name__ == "__main__":
    run(Worker())
