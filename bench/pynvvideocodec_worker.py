"""The process that times PyNvVideoCodec."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from video_clips import GOP
from video_threads import Lane, threaded
from video_timing import Fetch, Read, Receiver, VideoWorker, run
from video_work import Call, Work

# These are the sizes in NVIDIA's sample of MultiVideoDecoder.
CHUNK = 16
BUFFER_SIZE = 4 * CHUNK


class Worker(VideoWorker):
    """Each of its decoders gives RGB in device memory, and its tensors are not copied."""

    library = "PyNvVideoCodec"

    @contextlib.contextmanager
    def _reader(self, work: Work, **how: Any) -> Iterator[Read]:
        ways = how["ways"]
        with contextlib.ExitStack() as opened:

            def lane(path: str) -> Lane:
                if how["api"] == "SimpleDecoder":
                    return self._simple_lane(path)
                return opened.enter_context(self._threaded_lane(path))

            if how["api"] == "MultiVideoDecoder":
                yield opened.enter_context(self._multi_video(len(work.clips), ways))
            else:
                lanes = [[lane(path) for _ in range(ways)] for path in work.paths]
                yield opened.enter_context(threaded(lanes, self._enter_context))

    @contextlib.contextmanager
    def _opener(self, **how: Any) -> Iterator[Fetch]:
        """One decoder is reconfigured for each file, as in NVIDIA's own benchmark."""
        decoder: Any = None

        def fetch(path: str, index: int) -> Any:
            nonlocal decoder
            if decoder is None:
                decoder = self._module.SimpleDecoder(path, **self._rgb())
            else:
                decoder.reconfigure_decoder(path)
            return self._torch.from_dlpack(decoder[index])

        yield fetch

    def _simple_lane(self, path: str) -> Lane:
        decoder = self._module.SimpleDecoder(path, **self._rgb())

        def lane(file: int, calls: list[Call], receiver: Receiver) -> None:
            for call in calls:
                frames = decoder.get_batch_frames_by_index(call[file])
                receiver.take(file, call[file], self._tensors(frames))
                if receiver.out_of_time:
                    return

        return lane

    @contextlib.contextmanager
    def _threaded_lane(self, path: str) -> Iterator[Lane]:
        """It only reads in order, a GOP for a call."""
        decoder = self._module.ThreadedDecoder(path, 2 * GOP, **self._rgb())

        def lane(file: int, calls: list[Call], receiver: Receiver) -> None:
            decoder.reconfigure_decoder(path, calls[0][file][0])
            for call in calls:
                frames = decoder.get_batch_frames(len(call[file]))
                receiver.take(file, call[file], self._tensors(frames))
                if receiver.out_of_time:
                    return

        try:
            yield lane
        finally:
            decoder.end()

    @contextlib.contextmanager
    def _multi_video(self, files: int, ways: int) -> Iterator[Read]:
        """Each file is given `ways` times, so that every engine has work."""
        decoder = self._module.MultiVideoDecoder(
            files * ways, buffer_size=BUFFER_SIZE, batch_chunk=CHUNK, **self._rgb()
        )

        def decode(paths: list[str], parts: list[list[Call]], receiver: Receiver) -> None:
            wanted = [
                [index for call in part for index in call[file]]
                for part in parts
                for file in range(files)
            ]
            decoder.configure(paths * len(parts), wanted)
            while any(wanted):
                batches = decoder.get_batch_frames(CHUNK)
                if not any(batches):
                    raise RuntimeError("it ended before it gave every frame")
                for slot, frames in enumerate(batches):
                    if count := len(frames):
                        receiver.take(slot % files, wanted[slot][:count], self._tensors(frames))
                        wanted[slot] = wanted[slot][count:]

        def read(work: Work, receiver: Receiver) -> None:
            if work.order != "random":
                decode(work.paths, work.parts(ways), receiver)
                return
            # It sorts the indices of a file, so each random call needs decoders of its own.
            for start in range(0, len(work.calls), ways):
                decode(work.paths, [[call] for call in work.calls[start : start + ways]], receiver)
                if receiver.out_of_time:
                    return

        try:
            yield read
        finally:
            decoder.end()

    def _rgb(self) -> dict[str, Any]:
        return {"output_color_type": self._module.OutputColorType.RGB}

    def _tensors(self, frames: list[Any]) -> list[Any]:
        return [self._torch.from_dlpack(frame) for frame in frames]


if __name__ == "__main__":
    run(Worker())
