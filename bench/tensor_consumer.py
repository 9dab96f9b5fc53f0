"""The process that takes what tensor_producer.py publishes, and exports each as DLPack."""

from __future__ import annotations

import time

from package_worker import PackageWorker
from python_worker import Json, serve


class Consumer(PackageWorker):
    def open(self, addresses: list[str], **_producers_options: object) -> Json:
        self._streams = [self._cudaipc.Subscriber(each, delivery="lossless") for each in addresses]
        return {}

    def run(self, stream: int) -> Json:
        frames = self._streams[stream]
        first, start = frames.get().index, time.monotonic()
        for frame in frames:
            frame.__dlpack__()
            if frame.pts is not None:
                break
        return {"fps": (frame.index - first) / (time.monotonic() - start)}


if __name__ == "__main__":
    serve(Consumer())
