"""The rows for Python consumers. python_worker.py is the consumer."""

from __future__ import annotations

import statistics
import sys
import time
from pathlib import Path

from lab import Contender, Lab, caps
from link import SETTLE, borrowed, stamp_of
from workers import PATIENCE, START_PATIENCE, Failure, Json, Unavailable, Worker, dismiss

STREAMS, FRAMES, HISTORY = 6, 4, 8
BUDGET = 128 << 20  # Bytes for each store.


def python(lab: Lab) -> None:
    started: list[Worker] = []

    def consumer() -> Worker:
        if lab.site.simulated:
            raise Unavailable("PyTorch cannot use the simulated driver")
        if not (started and started[-1].alive):
            script = Path(__file__).with_name("python_worker.py")
            started.append(lab.site.spawn([sys.executable, str(script)]))
            missing = started[-1].ask("start", START_PATIENCE, gpu=bool(lab.site.gpu))["missing"]
            if missing:
                dismiss(started[-1:])
                raise Unavailable(missing)
        return started[-1]

    def tensors(figures: Json, contender: Contender) -> None:
        (producer,), reader = lab.site.crew("ours", 1), consumer()
        address = lab.site.new_path("socket")
        seconds = lab.effort.rate_seconds
        with borrowed([producer, reader]):
            frame = caps(contender.memory, lab.scale.frame, "RGB")
            producer.ask("open", pipelines=[contender.sink(address, "async=false")], caps=frame)
            reader.ask("subscribe", address=address)

            def run(check: bool, **push: object) -> tuple[Json, Json]:
                reader.send("consume", quiet=5 * SETTLE, check=check)
                pushed = producer.ask("push", **push)  # type: ignore[arg-type]
                return pushed, reader.receive(time.monotonic() + PATIENCE)

            deadline = time.monotonic() + PATIENCE
            while not run(False, rate=0, seconds=0.05)[1]["frames"]:
                if time.monotonic() > deadline:
                    raise Failure("the Python consumer got no frames")
            rates = []
            for _ in range(lab.effort.repeats):
                pushed, got = run(False, rate=0, seconds=seconds)
                rates.append(
                    got["frames"] * 1e9 / (max(got["last"], pushed["end"]) - pushed["start"])
                )
            figures |= {"fps": statistics.median(rates), "fps_by_run": rates}
            pushed, got = run(True, rate=100, seconds=0.1, write=True, record=True)
            expected = [stamp_of(begun) for begun, _, _ in pushed["streams"][0]]
            figures["verified"] = len(expected)
            figures["wrong"] = len(expected) - sum(
                a == b for a, b in zip(expected, got["stamps"], strict=False)
            )

    def queue(figures: Json) -> None:
        reader = consumer()
        with borrowed([reader]):
            rates = reader.ask(
                "queue",
                START_PATIENCE,
                size=lab.scale.frame,
                seconds=lab.effort.rate_seconds,
                repeats=lab.effort.repeats,
            )["rates"]
        if not rates:
            raise Unavailable("PyTorch is not installed")
        figures |= {"fps": statistics.median(rates), "fps_by_run": rates}

    def batch(figures: Json, contender: Contender) -> None:
        """From decode-once stores, and from bounded histories, which lend each frame on request."""
        figures |= batch_from(contender, f"history=-1 memory-budget={BUDGET}")
        bounded = batch_from(contender, f"history={HISTORY}")
        figures["bounded_batch_us"] = bounded["batch_us"]
        for count in ("verified", "wrong"):
            figures[count] += bounded[count]

    def batch_from(contender: Contender, history: str) -> Json:
        (producer,), reader = lab.site.crew("ours", 1), consumer()
        addresses = [lab.site.new_path("socket") for _ in range(STREAMS)]
        options = f"async=false {history} linger=true"
        with borrowed([producer, reader]):
            producer.ask(
                "open",
                pipelines=[contender.sink(address, options) for address in addresses],
                caps=caps(contender.memory, lab.scale.frame, "RGB"),
            )
            pushed = producer.ask(
                "push", rate=0, seconds=PATIENCE, frames=HISTORY, write=True, record=True, end=True
            )
            stamps = [[stamp_of(begun) for begun, _, _ in stream] for stream in pushed["streams"]]
            return reader.ask(
                "batch",
                2 * PATIENCE,
                addresses=addresses,
                stamps=stamps,
                frames=FRAMES,
                seconds=lab.effort.rate_seconds,
            )

    for contender in lab.ours:
        lab.measure(contender.name, tensors, contender)
    for contender in lab.ours:
        lab.measure(f"{contender.name}, batch", batch, contender)
    lab.measure("torch queue", queue)
    dismiss(started)
