"""The process that times the Python package's own calls. It needs no GPU and no array library."""

from __future__ import annotations

import contextlib
import statistics
import time
from typing import Any

from package_worker import PackageWorker
from python_worker import FIRST_FRAME_TIMEOUT, Json, serve

ROI = "GstVideoRegionOfInterestMeta"
BURST = 8  # Frames that are published before any is read, so that no read waits for its frame.
ARRIVAL_SECONDS = 0.002


class Worker(PackageWorker):
    def metas(self, address: str, count: int, seconds: float) -> Json:
        """The median times to publish and to read a frame, with `count` boxes and with none."""
        boxes = [
            {"x": i, "y": i, "width": 16, "height": 16, "type": "person"}
            | {"params": [{"score": 1 / (i + 3)}]}
            for i in range(count)
        ]
        times: dict[str, list[int]] = {}
        with (
            self._cudaipc.Publisher(
                address, format="RGB", width=128, height=128, ipc_mode="host", wait_for_clients=1
            ) as publisher,
            self._cudaipc.Subscriber(address, delivery="lossless", buffer_size=BURST) as subscriber,
        ):
            end = time.monotonic() + seconds
            while not times or time.monotonic() < end:
                for suffix, sent in (("_none_us", []), ("_us", boxes)):
                    publishing = [_time_publish(publisher, sent) for _ in range(BURST)]
                    time.sleep(ARRIVAL_SECONDS)
                    reading = [_time_read(subscriber, sent) for _ in range(BURST)]
                    times.setdefault(f"publish{suffix}", []).extend(publishing)
                    times.setdefault(f"read{suffix}", []).extend(reading)
        return {key: statistics.median(values) / 1e3 for key, values in times.items()}

    def subscribe(self, addresses: list[str]) -> Json:
        self._streams = [self._cudaipc.Subscriber(address) for address in addresses]
        return {}

    def wait(self, quiet: float) -> Json:
        """Takes frames through wait() until none has come for `quiet` seconds."""
        wait, subscribers = self._cudaipc.wait, self._streams
        frames, seen = 0, set()
        start = time.process_time_ns()
        while ready := wait(subscribers, quiet if frames else FIRST_FRAME_TIMEOUT):
            for subscriber in ready:
                with contextlib.suppress(TimeoutError):
                    subscriber.get(0)
                    frames += 1
            seen.update(ready)
        return {"frames": frames, "cameras": len(seen), "cpu": time.process_time_ns() - start}


def _time_publish(publisher: Any, boxes: list[Json]) -> int:
    frame, meta = publisher.acquire(), {ROI: boxes} if boxes else None
    start = time.perf_counter_ns()
    publisher.publish(frame, meta=meta)
    return time.perf_counter_ns() - start


def _time_read(subscriber: Any, expected: list[Json]) -> int:
    """From get() until every box's label and score has been looked at."""
    start = time.perf_counter_ns()
    frame = subscriber.get(FIRST_FRAME_TIMEOUT)
    found = _labels_and_scores(frame.metas_named(ROI))
    elapsed = time.perf_counter_ns() - start
    if found != _labels_and_scores(expected):
        raise ValueError(f"other boxes arrived than were published: {found[:2]}")
    return elapsed


def _labels_and_scores(boxes: list[Json]) -> list[tuple[str, float]]:
    return [(box["type"], box["params"][0]["score"]) for box in boxes]


if __name__ == "__main__":
    serve(Worker())
