"""The process that times torchcodec."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from video_threads import Lane, threaded
from video_timing import Fetch, Read, Receiver, VideoWorker, run
from video_work import Call, Work


class Worker(VideoWorker):
    """It uses the batch methods, and a stream for each decoder."""

    library = "torchcodec.decoders"

    def _reader(self, work: Work, **how: Any) -> contextlib.AbstractContextManager[Read]:
        threads = how.get("ffmpeg_threads", 1)
        lanes = [[self._lane(path, threads) for _ in range(how["ways"])] for path in work.paths]
        return threaded(lanes, self._enter_context)

    @contextlib.contextmanager
    def _opener(self, **how: Any) -> Iterator[Fetch]:
        """Approximate seeking saves a scan of the file. It keeps the GPU's decoders by itself."""
        yield lambda path, index: self._open(path, seek_mode="approximate")[index]

    def _lane(self, path: str, threads: int) -> Lane:
        stream = None if self._device == "cpu" else self._torch.cuda.Stream()

        def on_stream() -> Any:
            return contextlib.nullcontext() if stream is None else self._torch.cuda.stream(stream)

        with on_stream():
            decoder = self._open(path, num_ffmpeg_threads=threads)

        def lane(file: int, calls: list[Call], receiver: Receiver) -> None:
            with on_stream():
                for call in calls:
                    receiver.take(file, call[file], _frames(decoder, call[file]))
                    if receiver.out_of_time:
                        return

        return lane

    def _open(self, path: str, **options: Any) -> Any:
        decoder = self._module.VideoDecoder(
            path, device=self._device, dimension_order="NHWC", **options
        )
        if self._device != "cpu" and decoder.cpu_fallback:
            raise RuntimeError(str(decoder.cpu_fallback))
        return decoder


def _frames(decoder: Any, indices: list[int]) -> Any:
    return [decoder[indices[0]]] if len(indices) == 1 else decoder.get_frames_at(indices).data


if __name__ == "__main__":
    run(Worker())
