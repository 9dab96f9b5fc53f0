"""The process that times Video, BatchDecoder and serve()."""

from __future__ import annotations

import contextlib
import functools
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy

from video_clips import GOP
from video_timing import WARM_UP_SHARE, Fetch, Read, Receiver, VideoWorker, run, tally
from video_work import Work
from workers import Json

SERVE_BUDGET = 35 << 30
CHECK_STEP = 7  # It shares no factor with the GOP, so every place in one is checked.


class Worker(VideoWorker):
    """Every result becomes a tensor, as the peers' results do."""

    library = "cudaipc"

    def time_serve(self, device: str, work: Json) -> Json:
        """From the call until the store gives its last frame."""
        file = Work.from_json(work)
        receiver = Receiver(file, 0, self._wait, check=True)
        with self._using(device):
            for count in (file.frames // WARM_UP_SHARE, file.frames):
                start = time.perf_counter()
                with self._module.serve(
                    file.paths[0], device=device, max_frames=count, memory_budget=SERVE_BUDGET
                ) as store:
                    self._array(store[count - 1])
                    self._wait()
                    took = time.perf_counter() - start
                    for index in range(0, count, CHECK_STEP):
                        receiver.take(0, [index], [self._array(store[index])])
        return {"fps": file.frames / took} | tally(receiver)

    def measure_index(self, work: Json) -> Json:
        """Opens the last file. The first is short, and only loads the code that this needs."""
        files = Work.from_json(work)
        receiver = Receiver(files, 0, self._wait, check=True)
        with self._using("cpu"):
            with self._open(files.paths[0]) as video:
                len(video)
            Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
            before, start = _peak_mib(), time.perf_counter()
            with self._open(files.paths[1]) as video:
                length = len(video)
                figures = {"ms": (time.perf_counter() - start) * 1e3, "mib": _peak_mib() - before}
                if length != len(files.clips[1]):
                    raise RuntimeError(f"it has {len(files.clips[1])} frames, not {length}")
                for index in (length // 2 + GOP // 2, length - 1):
                    receiver.take(1, [index], [self._array(video[index])])
        return figures | tally(receiver)

    @contextlib.contextmanager
    def _reader(self, work: Work, **how: Any) -> Iterator[Read]:
        with contextlib.ExitStack() as opened:
            videos = [opened.enter_context(self._open(path)) for path in work.paths]
            if self._device != "cpu" and videos[0].decoder != "nvdec":
                raise RuntimeError(f"the decoder is {videos[0].decoder}, not NVDEC")
            if work.order == "all":
                yield functools.partial(self._iterate, videos)
            elif len(videos) == 1:
                yield functools.partial(self._index, videos[0])
            else:
                decoder = opened.enter_context(self._module.BatchDecoder(device=self._device))
                yield functools.partial(self._submit, decoder)

    @contextlib.contextmanager
    def _opener(self, **how: Any) -> Iterator[Fetch]:
        def fetch(path: str, index: int) -> Any:
            with self._open(path) as video:
                return self._array(video[index])

        yield fetch

    def _iterate(self, videos: list[Any], work: Work, receiver: Receiver) -> None:
        for index, *frames in zip(range(work.frames // len(videos)), *videos, strict=False):
            for file, frame in enumerate(frames):
                receiver.take(file, [index], [self._array(frame)])
            if receiver.out_of_time:
                return

    def _index(self, video: Any, work: Work, receiver: Receiver) -> None:
        for (indices,) in work.calls:
            if len(indices) == 1:
                receiver.take(0, indices, [self._array(video[indices[0]])])
            else:
                receiver.take(0, indices, self._array(video.batch(indices)))
            if receiver.out_of_time:
                return

    def _submit(self, decoder: Any, work: Work, receiver: Receiver) -> None:
        paths, submitted = work.paths, work.calls[: work.in_flight]
        for call in submitted:
            decoder.submit(paths, call)
        for call in submitted:
            batch = self._array(decoder.get())
            if len(submitted) < len(work.calls) and not receiver.out_of_time:
                submitted.append(work.calls[len(submitted)])
                decoder.submit(paths, submitted[-1])
            for file, indices in enumerate(call):
                receiver.take(file, indices, batch[file])

    def _open(self, path: str) -> Any:
        return self._module.Video(path, device=self._device)

    def _array(self, result: Any) -> Any:
        return (numpy if self._device == "cpu" else self._torch).from_dlpack(result)


def _peak_mib() -> float:
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(peak) / 1024


if __name__ == "__main__":
    run(Worker())
