"""The benchmark's Python consumer. It takes commands as bench-worker does."""

from __future__ import annotations

import importlib
import importlib.util
import json
import logging
import logging.handlers
import os
import random
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
BUFFER_SIZE = 3  # the elements' default, for the Subscriber and the queue alike
FIRST_FRAME_TIMEOUT = 1.0  # seconds


def feed_queue(queue: Any, orders: Any, device: str) -> None:
    """Puts finished tensors, as the other producer pushes finished frames."""
    torch = importlib.import_module("torch")
    torch.zeros(1, device=device)
    try:
        while True:
            (width, height), seconds = orders.recv()
            ring = [
                torch.empty(height, width, 3, dtype=torch.uint8, device=device) for _ in range(8)
            ]
            end, count = time.monotonic() + seconds, 0
            while time.monotonic() < end:
                queue.put(ring[count % len(ring)])
                count += 1
            queue.put(None)
    except EOFError:
        os._exit(0)  # The worker is gone, and nobody will empty the queue.


class Worker:
    """Its methods are the commands. serve() owns it, and calls it on the main thread."""

    def __init__(self) -> None:
        self._gpu = False
        self._has_torch = importlib.util.find_spec("torch") is not None
        self._arrays: Any = None  # PyTorch, or in host mode NumPy if there is no PyTorch
        self._cudaipc: Any = None
        self._subscriber: Any = None

    def start(self, gpu: bool) -> Json:
        self._gpu = gpu
        try:
            self._cudaipc = importlib.import_module("cudaipc")
            self._arrays = importlib.import_module("torch" if gpu or self._has_torch else "numpy")
        except ImportError as error:
            return {"missing": str(error)}
        if gpu and not self._arrays.cuda.is_available():
            return {"missing": "this PyTorch has no CUDA"}
        if gpu:
            self._arrays.zeros(1, device="cuda")
        return {"missing": ""}

    def subscribe(self, address: str) -> Json:
        self._subscriber = self._cudaipc.Subscriber(
            address, delivery="lossless", buffer_size=BUFFER_SIZE
        )
        return {}

    def consume(self, quiet: float, check: bool) -> Json:
        """Turns frames into tensors until none has come for `quiet` seconds."""
        get, from_dlpack = self._subscriber.get, self._arrays.from_dlpack
        frames, last, stamps = 0, 0, []
        try:
            while True:
                tensor = from_dlpack(get(timeout=quiet if frames else FIRST_FRAME_TIMEOUT))
                if check:
                    stamps.append(self._stamp(tensor))
                del tensor
                frames, last = frames + 1, time.monotonic_ns()
        except TimeoutError:
            return {"frames": frames, "last": last, "stamps": stamps}

    def queue(self, size: list[int], seconds: float, repeats: int) -> Json:
        if not self._has_torch:
            return {"rates": []}
        context = importlib.import_module("torch.multiprocessing").get_context("spawn")
        queue = context.Queue(BUFFER_SIZE)
        theirs, orders = context.Pipe(duplex=False)
        device = "cuda" if self._gpu else "cpu"
        feeder = context.Process(target=feed_queue, args=(queue, theirs, device), daemon=True)
        feeder.start()
        try:
            rates = []
            for _ in range(1 + repeats):  # the first run warms up
                orders.send((size, seconds))
                queue.get(timeout=30)
                start, count = time.monotonic(), 0
                while queue.get(timeout=5) is not None:
                    count += 1
                rates.append(count / (time.monotonic() - start))
            return {"rates": rates[1:]}
        finally:
            feeder.kill()

    def batch(
        self, addresses: list[str], stamps: list[list[int]], frames: int, seconds: float
    ) -> Json:
        chooser = random.Random(0)
        choices = [
            [chooser.sample(range(len(known)), frames) for known in stamps] for _ in range(16)
        ]
        warnings = logging.handlers.BufferingHandler(capacity=100)
        logging.getLogger("cudaipc").addHandler(warnings)
        with self._cudaipc.BatchReader(addresses) as reader:

            def gather(turn: int) -> Any:
                reader.submit(choices[turn % len(choices)])
                return self._arrays.from_dlpack(reader.get())

            batch_us = self._median_us(gather, seconds)
            source = gather(0)
            right = [
                self._stamp(source[stream, place]) == stamps[stream][index]
                for stream, indices in enumerate(choices[0])
                for place, index in enumerate(indices)
            ]
            destination = self._arrays.empty_like(source)

            def copy(_turn: int) -> None:
                destination[...] = source

            copy_us = self._median_us(copy, seconds)
        logging.getLogger("cudaipc").removeHandler(warnings)
        fell_back = any("kernels" in record.getMessage() for record in warnings.buffer)
        return {
            "kernel": int(self._gpu and not fell_back),
            "batch_us": batch_us,
            "copy_us": copy_us,
            "verified": len(right),
            "wrong": right.count(False),
        }

    def close(self) -> Json:
        if self._subscriber is not None:
            self._subscriber.close()
            self._subscriber = None
        return {}

    def _median_us(self, action: Callable[[int], object], seconds: float) -> float:
        """Each turn lasts until the GPU has finished."""
        times: list[float] = []
        end = time.monotonic() + seconds
        while len(times) < 9 or time.monotonic() < end:
            start = time.perf_counter()
            result = action(len(times))
            if self._gpu:
                self._arrays.cuda.synchronize()
            times.append((time.perf_counter() - start) * 1e6)
            del result
        return statistics.median(times)

    def _stamp(self, frame: Any) -> int:
        """The word that fills the frame, or 0."""
        words = (frame.cpu().numpy() if self._has_torch else frame).reshape(-1).view("uint32")
        return int(words[0]) if (words == words[0]).all() else 0


def serve(worker: object) -> None:
    """Answers each line of JSON by calling the worker's method that it names."""
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = getattr(worker, request.pop("command"))(**request)
        except Exception:
            reply = {"error": traceback.format_exc(limit=-2)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve(Worker())
