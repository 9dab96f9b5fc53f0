"""How every worker that reads video files is checked and timed, whichever library it uses."""

from __future__ import annotations

import contextlib
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from python_worker import serve
from video_clips import read_stamp, stamp_points
from video_work import Work
from workers import Json

WARM_UP_SHARE = 4  # The warm-up makes the first quarter of the calls.
WARM_OPENINGS = 2
SETTLE_SECONDS = 0.05  # What the warm-up decoded ahead must not run into the timing.


class Receiver:
    """Takes what a reader delivers. One pass owns it, and the reader's threads may all call it."""

    def __init__(self, work: Work, seconds: float, wait: Callable[[], None], check: bool) -> None:
        self._work = work
        self._wait = wait
        self._checks_all = check
        self._deadline = time.perf_counter() + seconds
        self._counts: list[int] = []
        self._verdicts: list[bool] = []
        self._last: tuple[int, Sequence[int], Any] | None = None

    @property
    def out_of_time(self) -> bool:
        return time.perf_counter() > self._deadline

    @property
    def frames(self) -> int:
        return sum(self._counts)

    def take(self, file: int, indices: Sequence[int], pictures: Any) -> None:
        """`pictures` has an array of (height, width, 3) for each index."""
        if len(pictures) != len(indices):
            raise RuntimeError(f"{len(pictures)} frames came in place of {len(indices)}")
        self._counts.append(len(indices))
        if self._checks_all:
            self._check(file, indices, pictures)
        else:
            self._last = (file, indices, pictures)

    def verdicts(self) -> list[bool]:
        """A timed pass keeps only its last pictures, since some readers write over earlier ones."""
        if self._last:
            self._check(*self._last)
            self._last = None
        return self._verdicts

    def _check(self, file: int, indices: Sequence[int], pictures: Any) -> None:
        width, height = self._work.size
        row, columns = stamp_points(width, height)
        cells = slice(columns[0], None, columns[1] - columns[0])
        self._wait()
        for index, picture in zip(indices, pictures, strict=True):
            self._verdicts.append(
                tuple(picture.shape) == (height, width, 3)
                and read_stamp(picture[row, cells, 0].tolist())
                == self._work.clips[file].stamp(index)
            )


Read = Callable[[Work, Receiver], None]
Fetch = Callable[[str, int], Any]


class VideoWorker:
    """Its public methods are the commands. serve() owns it, and calls it on the main thread."""

    library = ""  # The module that a subclass measures.

    def __init__(self) -> None:
        self._module: Any = None
        self._torch: Any = None
        self._missing = ""
        self._device = "cpu"

    def start(self) -> Json:
        """A worker whose library is missing stays, so that no row pays for another attempt."""
        try:
            with contextlib.redirect_stdout(sys.stderr):
                self._module = importlib.import_module(self.library)
        except Exception as error:
            self._missing = f"{self.library} could not be imported: {str(error)[:250]}"
        return {"missing": ""}

    def time_calls(self, device: str, work: Json, seconds: float, how: Json) -> Json:
        """A pass ends early after `seconds`."""
        timed = Work.from_json(work)
        with self._using(device), self._reader(timed, **how) as read:
            warm_up = Receiver(timed, seconds / 2, self._wait, check=True)
            read(timed.first(len(timed.calls) // WARM_UP_SHARE), warm_up)
            time.sleep(SETTLE_SECONDS)
            receiver = Receiver(timed, seconds, self._wait, check=False)
            took = self._time(read, timed, receiver)
            if receiver.frames != timed.frames and not receiver.out_of_time:
                raise RuntimeError(f"{receiver.frames} of {timed.frames} frames came")
            return {"fps": receiver.frames / took} | tally(warm_up, receiver)

    def time_opening(self, device: str, work: Json, how: Json) -> Json:
        """Each file is new to this process, and gives the frame of the work's one call."""
        files = Work.from_json(work)
        receiver = Receiver(files, 0, self._wait, check=True)
        times = []
        with self._using(device), self._opener(**how) as fetch:
            for file, (path, (index,)) in enumerate(zip(files.paths, files.calls[0], strict=True)):
                start = time.perf_counter()
                picture = fetch(path, index)
                self._wait()
                times.append(time.perf_counter() - start)
                receiver.take(file, [index], [picture])
        return {"open_ms": statistics.median(times[WARM_OPENINGS:]) * 1e3} | tally(receiver)

    def _reader(self, work: Work, **how: Any) -> contextlib.AbstractContextManager[Read]:
        """Opens the work's files, which is not timed."""
        raise NotImplementedError

    def _opener(self, **how: Any) -> contextlib.AbstractContextManager[Fetch]:
        raise NotImplementedError

    @contextlib.contextmanager
    def _using(self, device: str) -> Iterator[None]:
        if self._missing:
            raise ImportError(self._missing)
        self._device = device
        if device != "cpu":
            self._torch = importlib.import_module("torch")
            self._enter_context()
        with contextlib.redirect_stdout(sys.stderr):
            yield

    def _enter_context(self) -> None:
        """Makes PyTorch's CUDA context the calling thread's."""
        if self._device != "cpu":
            self._torch.zeros(1, device=self._device)

    def _wait(self) -> None:
        if self._device != "cpu":
            self._torch.cuda.synchronize()

    def _time(self, action: Callable[..., None], *arguments: Any) -> float:
        self._wait()
        start = time.perf_counter()
        action(*arguments)
        self._wait()
        return time.perf_counter() - start


def tally(*receivers: Receiver) -> Json:
    verdicts = [verdict for receiver in receivers for verdict in receiver.verdicts()]
    return {"numbered": len(verdicts), "wrong": verdicts.count(False)}


def run(worker: object) -> None:
    """The libraries print from C++, which must not get among the replies."""
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    serve(worker)
