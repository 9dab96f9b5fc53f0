"""The rows for Python. python_worker.py and python_calls_worker.py are its processes."""

from __future__ import annotations

import statistics
import time

from lab import HOST, Contender, Lab, caps
from link import BOXES, DRAIN_SECONDS, closing_workers, stamp_of
from workers import START_TIMEOUT, TIMEOUT, Failure, Json, Unavailable, Worker

STREAMS, FRAMES, HISTORY = 6, 4, 8
BUDGET = 128 << 20  # Bytes for each store.
WAIT_RATE = 800  # Frames a second from all cameras together.


def python(lab: Lab) -> None:
    def consumer() -> Worker:
        if lab.testbed.simulated:
            raise Unavailable("PyTorch cannot use the simulated driver")
        return lab.testbed.python_worker("python_worker.py", gpu=bool(lab.testbed.gpu))

    def tensors(figures: Json, contender: Contender) -> None:
        (producer,), reader = lab.testbed.pool("ours", 1), consumer()
        address = lab.testbed.new_path("socket")
        seconds = lab.effort.rate_seconds
        with closing_workers([producer, reader]):
            frame = caps(contender.memory, lab.scale.frame, "RGB")
            producer.ask("open", pipelines=[contender.sink(address, "async=false")], caps=frame)
            reader.ask("subscribe", address=address)

            def run(check: bool, **push: object) -> tuple[Json, Json]:
                reader.send("consume", quiet=5 * DRAIN_SECONDS, check=check)
                pushed = producer.ask("push", **push)  # type: ignore[arg-type]
                return pushed, reader.receive(time.monotonic() + TIMEOUT)

            deadline = time.monotonic() + TIMEOUT
            while not run(False, rate=0, seconds=lab.effort.warm_up_seconds)[1]["frames"]:
                if time.monotonic() > deadline:
                    raise Failure("the Python consumer got no frames")
            rates = []
            for _ in range(lab.effort.repeats):
                pushed, got = run(False, rate=0, seconds=seconds)
                rates.append(
                    got["frames"] * 1e9 / (max(got["last"], pushed["end"]) - pushed["start"])
                )
            figures |= {"fps": statistics.median(rates), "fps_by_run": rates}
            if not lab.effort.verify:
                return
            pushed, got = run(True, rate=100, seconds=0.1, write=True, record=True)
            expected = [stamp_of(begun) for begun, _, _ in pushed["streams"][0]]
            figures["verified"] = len(expected)
            figures["wrong"] = len(expected) - sum(
                a == b for a, b in zip(expected, got["stamps"], strict=False)
            )

    def queue(figures: Json) -> None:
        reader = consumer()
        with closing_workers([reader]):
            rates = reader.ask(
                "queue",
                START_TIMEOUT,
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
        (producer,), reader = lab.testbed.pool("ours", 1), consumer()
        addresses = [lab.testbed.new_path("socket") for _ in range(STREAMS)]
        options = f"async=false {history} linger=true"
        with closing_workers([producer, reader]):
            producer.ask(
                "open",
                pipelines=[contender.sink(address, options) for address in addresses],
                caps=caps(contender.memory, lab.scale.frame, "RGB"),
            )
            pushed = producer.ask(
                "push", rate=0, seconds=TIMEOUT, frames=HISTORY, write=True, record=True, end=True
            )
            stamps = [[stamp_of(begun) for begun, _, _ in stream] for stream in pushed["streams"]]
            return reader.ask(
                "batch",
                2 * TIMEOUT,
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


def python_metas(lab: Lab) -> None:
    """What boxes add to publish() and to reading a frame. Metas cost the same in every mode."""

    def measure(figures: Json) -> None:
        worker = lab.testbed.python_worker("python_calls_worker.py")
        with closing_workers([worker]):
            figures |= worker.ask(
                "metas",
                address=lab.testbed.new_path("socket"),
                count=BOXES,
                seconds=lab.effort.rate_seconds * lab.effort.repeats,
            )
        for call in ("publish", "read"):
            figures[f"{call}_own_us"] = figures[f"{call}_us"] - figures[f"{call}_none_us"]

    lab.measure(HOST.name, measure)


def wait(lab: Lab) -> None:
    """The total frame rate is the same for few and many cameras, so only their number differs."""

    def cpu_us(cameras: int) -> float:
        (producer,) = lab.testbed.pool("ours", 1)
        reader = lab.testbed.python_worker("python_calls_worker.py")
        addresses = [lab.testbed.new_path("socket") for _ in range(cameras)]
        with closing_workers([producer, reader]):
            producer.ask(
                "open",
                pipelines=[HOST.sink(address, "async=false") for address in addresses],
                caps=caps(HOST.memory, lab.scale.small),
            )
            reader.ask("subscribe", addresses=addresses)

            def run(seconds: float) -> Json:
                reader.send("wait", quiet=5 * DRAIN_SECONDS)
                producer.ask("push", rate=WAIT_RATE / cameras, seconds=seconds)
                return reader.receive(time.monotonic() + TIMEOUT)

            deadline = time.monotonic() + TIMEOUT
            while run(2 * cameras / WAIT_RATE)["cameras"] < cameras:
                if time.monotonic() > deadline:
                    raise Failure("not every camera's frames arrived")
            runs = [run(lab.effort.rate_seconds) for _ in range(lab.effort.repeats)]
        if not all(each["frames"] for each in runs):
            raise Failure("no frame arrived while measuring wait()")
        return float(statistics.median(each["cpu"] / 1e3 / each["frames"] for each in runs))

    def measure(figures: Json) -> None:
        figures["few_cpu_us"], figures["many_cpu_us"] = map(cpu_us, lab.scale.cameras)

    lab.measure(HOST.name, measure)
