"""The producer of the rows for a model's input: a store of random pictures, or many cameras."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

import cudaipc
from python_worker import Json, serve

BUDGET = 1 << 30  # Bytes for a store.
CHROMA_PERIOD = 600  # Chroma samples.


def random_planes(random: np.random.Generator, pixels: str, width: int, height: int) -> list[Any]:
    """Noise, with a chroma that varies slowly.

    The peers repeat each chroma sample where a Transform interpolates, so they would not agree
    with it on a chroma of noise.
    """
    if pixels == "RGB":
        return [random.integers(0, 256, (height, width, 3), np.uint8)]

    def wave(count: int) -> Any:
        return np.float32(
            40 * np.sin(2 * np.pi * (np.arange(count) / CHROMA_PERIOD + random.random()))
        )

    rows = height if pixels == "YUY2" else height // 2
    y = random.integers(16, 236, (height, width, 1), np.uint8)
    u, v = (
        (128 + wave(rows)[:, None] + wave(width // 2)).astype(np.uint8)[..., None] for _ in "uv"
    )
    if pixels == "I420":
        return [y, u, v]
    uv = np.concatenate([u, v], 2)
    if pixels == "YUY2":
        return [np.concatenate([y, uv.reshape(y.shape)], 2)]
    if pixels == "P010_10LE":
        return [plane.astype(np.uint16) << 8 for plane in (y, uv)]
    return [y, uv]


class Worker:
    """Its methods are the commands. serve() owns it, and calls it on the main thread."""

    def __init__(self) -> None:
        self._publishers: list[cudaipc.Publisher] = []
        self._random = np.random.default_rng(0)
        self._picture = ("", 0, 0)

    def start(self) -> Json:
        return {"missing": ""}

    def store(self, address: str, mode: str, pixels: str, size: list[int], count: int) -> Json:
        self._open([address], mode, pixels, size, history=-1, memory_budget=BUDGET)
        for _ in range(count):
            self.show_pictures()
        self._publishers[0].finish()
        return {}

    def cameras(self, addresses: list[str], mode: str, size: list[int]) -> Json:
        self._open(addresses, mode, "NV12", size, wait_for_clients=1)
        return {}

    def show_pictures(self) -> Json:
        """Publishes one new picture on each address."""
        for publisher in self._publishers:
            publisher.publish(random_planes(self._random, *self._picture))
        return {}

    def stream(self, rate: float, rounds: int) -> Json:
        """Publishes frames as they are acquired, with the cameras' phases spread evenly."""
        interval = 1 / rate / len(self._publishers)
        start, late = time.monotonic(), 0.0
        for turn, publisher in enumerate(self._publishers * rounds):
            early = start + turn * interval - time.monotonic()
            if early > 0:
                time.sleep(early)
            late = max(late, -early)
            publisher.publish(publisher.acquire())
        return {"seconds": time.monotonic() - start + interval, "late_ms": late * 1e3}

    def close(self) -> Json:
        while self._publishers:
            self._publishers.pop().close()
        return {}

    def _open(
        self, addresses: list[str], mode: str, pixels: str, size: list[int], **options: Any
    ) -> None:
        width, height = size
        self._picture = (pixels, width, height)
        # OpenCV's and CV-CUDA's conversions know no other matrix.
        options |= {"ipc_mode": mode, "colorimetry": None if pixels == "RGB" else "bt601"}
        self._publishers = [
            cudaipc.Publisher(address, format=pixels, width=width, height=height, **options)
            for address in addresses
        ]


if __name__ == "__main__":
    serve(Worker())
