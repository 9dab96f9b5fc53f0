"""The rows behind the table of targets."""

from __future__ import annotations

from dataclasses import replace

from lab import GPU_MEMORY, HOST, Contender, Lab, Size, caps
from link import BOXES, PACE, Link, closing_workers, spread
from workers import Failure, Json, Unavailable


def _reading(contender: Contender) -> str:
    return "finish" if contender.io_mode == "copy" else "nothing"


def floors(lab: Lab) -> None:
    def bare(figures: Json, frame_bytes: int) -> None:
        producer, consumer = workers = lab.testbed.pool("ours", 2)
        address = lab.testbed.new_path("socket")
        with closing_workers(workers):
            producer.ask("open", listen=address, frame_bytes=frame_bytes)
            consumer.ask("open", connect=address)
            link = Link(producer, [consumer], lab.effort)
            link.warm_up()
            figures |= link.write_to_read() if frame_bytes else link.handoff()

    def bare_push(figures: Json) -> None:
        workers = lab.testbed.pool("ours", 1)
        with closing_workers(workers):
            frames = caps(HOST.memory, lab.scale.small)
            workers[0].ask("open", pipelines=["fakesink sync=false async=false"], caps=frames)
            figures |= Link(workers[0], [], lab.effort).push_alone()

    lab.measure("bare socket", bare, 0)
    lab.measure("push into fakesink", bare_push)
    if lab.testbed.gpu:
        width, height = lab.scale.frame
        lab.measure("bare processes", bare, width * height * 3 // 2)


def single(lab: Lab) -> None:
    def measure(figures: Json, contender: Contender) -> None:
        with lab.link(contender) as link:
            figures |= link.rate(_reading(contender))
            figures |= link.handoff(share=2)  # its p99 needs the samples
            figures |= link.idle()
            figures |= link.write_to_read()
            if lab.testbed.gpu:
                figures |= link.blocked()
            figures |= link.verify() | link.stats()

    for contender in (*lab.ours, *lab.stock):
        lab.measure(contender.name, measure, contender)


def _rate(figures: Json, lab: Lab, contender: Contender, consumers: int, options: str) -> None:
    with lab.link(contender, consumers=consumers, options=options) as link:
        figures |= link.rate(_reading(contender))
        figures |= link.verify() | link.stats()


def lossless(lab: Lab) -> None:
    for contender in lab.ours:
        lab.measure(contender.name, _rate, lab, contender, 1, "delivery=lossless")


def several(lab: Lab) -> None:
    def measure(figures: Json, contender: Contender) -> None:
        with lab.link(contender, consumers=lab.scale.several) as link:
            figures |= link.rate(_reading(contender))
            figures |= link.handoff(share=0.5)
            figures |= link.verify() | link.stats()

    for contender in (*lab.ours, *lab.stock):
        lab.measure(contender.name, measure, contender)


def copy(lab: Lab) -> None:
    """Stock's figures for this row are those of its copying modes in `single`."""
    for contender in lab.ours:
        lab.measure(contender.name, _rate, lab, replace(contender, io_mode="copy"), 1, "")


def busy_poll(lab: Lab) -> None:
    def measure(figures: Json, contender: Contender) -> None:
        with lab.link(contender, options="busy-poll=true") as link:
            figures |= link.handoff(share=0.5)
            figures |= link.verify()

    for contender in lab.ours:
        lab.measure(contender.name, measure, contender)


def sizes(lab: Lab) -> None:
    def measure(figures: Json, contender: Contender) -> None:
        sizes: dict[str, Size] = {"small": lab.scale.small, "large": lab.scale.large}
        figures |= {"verified": 0, "wrong": 0}
        for name, size in sizes.items():
            with lab.link(contender, size=size) as link:
                figures[f"{name}_p50_us"] = link.handoff(share=0.5)["handoff_p50_us"]
                for key, count in link.verify(rate=30).items():
                    figures[key] += count
        figures["growth"] = figures["large_p50_us"] / figures["small_p50_us"]

    for contender in (*lab.ours, *lab.stock[:1]):
        lab.measure(contender.name, measure, contender)


def metas(lab: Lab) -> None:
    """The handoff with boxes and with none, by turns. Metas cost the same in every mode."""

    def measure(figures: Json, contender: Contender) -> None:
        runs: dict[int, list[list[float]]] = {0: [], BOXES: []}
        seconds = lab.effort.latency_seconds / 4
        with lab.link(contender) as link:
            for _ in range(2 * lab.effort.repeats):
                for boxes, latencies in runs.items():
                    samples, _ = link.samples(rate=PACE, seconds=seconds, boxes=boxes)
                    latencies.append([sample.latency for sample in samples])
            link.warm_up(boxes=BOXES)
            if (arrived := link.consumers[0].ask("inspect")["boxes"]) != BOXES:
                raise Failure(f"{arrived} of a frame's {BOXES} boxes arrived intact")
        figures |= spread("none", runs[0]) | spread("boxes", runs[BOXES])

    lab.measure(lab.ours[0].name, measure, lab.ours[0])


def host_route(lab: Lab) -> None:
    def measure(figures: Json) -> None:
        if not lab.testbed.gpu:
            raise Unavailable("there is no GPU")
        producer, consumer = workers = lab.testbed.pool("stock", 2)
        address = lab.testbed.new_path("socket")
        width, height = lab.scale.frame
        on_host = caps("video/x-raw", lab.scale.frame)
        # cudadownload writes straight into the shared area, and shmsink hangs once that pool has
        # filled it. buffer-time keeps the producer from running so far ahead.
        sink = (
            f"shmsink socket-path={address} shm-size={min(2**30, 1000 * width * height)}"
            " buffer-time=1000000 sync=false async=false"
        )
        with closing_workers(workers, together=True):
            lab.testbed.load(workers, "shm")
            producer.ask(
                "open",
                pipelines=[f"cudadownload ! {on_host} ! {sink}"],
                caps=caps(GPU_MEMORY, lab.scale.frame),
            )
            source = f"shmsrc socket-path={address} is-live=true ! {on_host} ! cudaupload"
            consumer.ask("open", pipelines=[source], caps=GPU_MEMORY)
            link = Link(producer, [consumer], lab.effort, in_order=True)
            link.warm_up()
            figures |= link.rate("finish")
            figures |= link.handoff(share=0.5)
            figures |= link.write_to_read()
            figures |= link.verify()

    lab.measure("through host memory", measure)


def host_small(lab: Lab) -> None:
    def host(figures: Json, delivery: str) -> None:
        options = f"buffer-size=32 delivery={delivery}"
        with lab.link(HOST, size=lab.scale.small, options=options) as link:
            figures |= link.rate()
            figures |= link.verify()

    def queue(figures: Json) -> None:
        (worker,) = lab.testbed.pool("ours", 1)
        pipeline = "queue max-size-buffers=32 max-size-bytes=0 max-size-time=0"
        with closing_workers([worker]):
            worker.ask("open", pipelines=[pipeline], caps=caps(HOST.memory, lab.scale.small))
            figures |= Link(worker, [worker], lab.effort).rate()

    for delivery in ("latest", "lossless"):
        lab.measure(f"ours {delivery}", host, delivery)
    lab.measure("queue", queue)
