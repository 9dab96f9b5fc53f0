"""The process that times a Transform of host frames on one core, beside OpenCV."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import cudaipc
from model_input import PAD, compare, letterbox_area
from python_worker import Json, serve

LEAST_CALLS = 3


class Worker:
    """Its methods are the commands. serve() owns it, and calls it on the main thread."""

    def __init__(self) -> None:
        self._frames: list[cudaipc.Frame] = []
        self._work: dict[str, Callable[[], Any]] = {}

    def start(self) -> Json:
        return {"missing": ""}

    def open(self, address: str) -> Json:
        with cudaipc.FrameStore(address) as store:
            self._frames = list(store)
        return {}

    def check_transform(self, side: int) -> Json:
        frames = self._frames
        transform = cudaipc.Transform(
            width=side, height=side, fit="letterbox", dtype="float16", threads=1
        )
        self._work["ours"] = lambda: np.from_dlpack(transform(frames))
        try:
            cv2 = importlib.import_module("cv2")
        except ImportError as error:
            return {"missing": str(error)}
        cv2.setNumThreads(1)
        width, height = frames[0].width, frames[0].height
        left, top, columns, rows = letterbox_area(width, height, side)
        margins = (top, side - top - rows, left, side - left - columns)
        # OpenCV wants both planes in one array. That copy is not timed.
        pictures = [
            np.concatenate([np.asarray(plane).reshape(-1, width) for plane in frame.planes])
            for frame in frames
        ]
        batch = np.empty((len(frames), 3, side, side), np.float32)

        def peer() -> Any:
            # Keeping each blob instead would be slower, since its pages are new each time.
            for row, nv12 in enumerate(pictures):
                small = cv2.resize(cv2.cvtColor(nv12, cv2.COLOR_YUV2RGB_NV12), (columns, rows))
                boxed = cv2.copyMakeBorder(small, *margins, cv2.BORDER_CONSTANT, value=(PAD,) * 3)
                batch[row] = cv2.dnn.blobFromImage(boxed, 1 / 255)[0]
            return batch

        self._work["peer"] = peer
        return compare(self._work["ours"](), peer())

    def time_call(self, whose: str, seconds: float) -> Json:
        """The mean CPU time of the whole process, so that a second thread would gain nothing."""
        self._work[whose]()
        calls, start = 0, time.process_time()
        while calls < LEAST_CALLS or time.process_time() < start + seconds:
            self._work[whose]()
            calls += 1
        return {"us": (time.process_time() - start) * 1e6 / calls}

    def close(self) -> Json:
        self._frames, self._work = [], {}
        return {}


if __name__ == "__main__":
    serve(Worker())
