"""The process that publishes frames and tensors in place, as fast as they are taken."""

from __future__ import annotations

import time

from package_worker import PackageWorker
from python_worker import Json, serve


class Producer(PackageWorker):
    def open(self, addresses: list[str], mode: str, size: list[int]) -> Json:
        width, height = size
        kinds: list[Json] = [
            {"format": "RGB", "width": width, "height": height},
            {"dtype": "float16", "shape": (height, width * 3 // 2)},
        ]
        self._streams = [
            self._cudaipc.Publisher(address, ipc_mode=mode, wait_for_clients=1, **kind)
            for address, kind in zip(addresses, kinds, strict=True)
        ]
        return {}

    def run(self, stream: int, seconds: float) -> Json:
        """Only the last frame has a pts."""
        out, end = self._streams[stream], time.monotonic() + seconds
        while time.monotonic() < end:
            out.publish(out.acquire())
        out.publish(out.acquire())
        out.publish(out.acquire(), pts=0)
        return {}


if __name__ == "__main__":
    serve(Producer())
