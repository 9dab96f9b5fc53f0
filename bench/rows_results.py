"""The rows for tensor streams and for drawing results."""

from __future__ import annotations

import statistics
import time

from lab import Contender, Lab
from link import BOXES, closing_workers
from workers import START_TIMEOUT, Json, Unavailable, ask_all


def tensors(lab: Lab) -> None:
    """Between two Python processes, beside RGB frames of as many bytes. Their runs alternate."""

    def measure(figures: Json, contender: Contender) -> None:
        producer = lab.testbed.python_worker("tensor_producer.py")
        consumer = lab.testbed.python_worker("tensor_consumer.py")
        addresses = [lab.testbed.new_path("socket") for _ in range(2)]
        rates: list[list[float]] = [[], []]
        with closing_workers([producer, consumer]):
            options = {"addresses": addresses, "mode": contender.mode, "size": lab.scale.frame}
            ask_all([producer, consumer], "open", START_TIMEOUT, **options)
            for _ in range(1 + 2 * lab.effort.repeats):  # The first run warms up.
                for stream, found in enumerate(rates):
                    consumer.send("run", stream=stream)
                    producer.ask(
                        "run", START_TIMEOUT, stream=stream, seconds=lab.effort.rate_seconds
                    )
                    found.append(consumer.receive(time.monotonic() + START_TIMEOUT)["fps"])
        figures["frames_fps"], figures["fps"] = (statistics.median(each[1:]) for each in rates)

    for contender in lab.ours:
        lab.measure(contender.name, measure, contender)


def drawing(lab: Lab) -> None:
    """Labelled boxes on an NV12 frame, beside one copy of that frame."""

    def measure(figures: Json) -> None:
        if not lab.testbed.gpu:
            raise Unavailable("the target for drawing is for a GPU")
        figures |= lab.testbed.program_worker("bench/bench-draw").ask(
            "draw",
            START_TIMEOUT,
            times_gpu=not lab.testbed.simulated,
            size=lab.scale.frame,
            boxes=BOXES,
            seconds=lab.effort.rate_seconds,
        )

    lab.measure("ours GPU", measure)
