"""The rows that show how costs grow, and the real job."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import usage
from lab import GPU_MEMORY, Contender, Lab
from link import DRAIN_SECONDS, Link, closing_workers
from workers import TIMEOUT, Failure, Json, Unavailable, Worker, ask_all, kill_all

CAMERA_RATE = 30
CLIP = Path(__file__).resolve().parents[1] / "tests/support/data/clip-1080p.mp4"
CLIP_LOOPS = 5
MIB = 2**20


def _gpu_mib(worker: Worker) -> float:
    return float(worker.ask("inspect")["gpu_bytes"] / MIB)


def _growth(workers: Sequence[Worker]) -> Callable[[], Json]:
    """Gives the threads and fds of the first worker and of the rest, and their added memory."""
    groups = {"producer": workers[:1], "consumer": workers[1:]}
    before = {side: usage.resources(group) for side, group in groups.items()}
    gpu_before = _gpu_mib(workers[0])

    def taken() -> Json:
        figures = {"gpu_mib": _gpu_mib(workers[0]) - gpu_before}
        for side, group in groups.items():
            for key, amount in usage.resources(group).items():
                figures[f"{side}_{key}"] = amount
            figures[f"{side}_host_mib"] -= before[side]["host_mib"]
        return figures

    return taken


def _cameras(figures: Json, lab: Lab, contender: Contender, consumers: int, streams: int) -> None:
    taken = _growth(lab.testbed.pool(contender.pool, 1 + consumers))
    with lab.link(contender, consumers=consumers, streams=streams, rate=CAMERA_RATE) as link:
        pushed, reports = link.run(rate=CAMERA_RATE, seconds=lab.effort.latency_seconds)
        arrived = sum(stream["frames"] for report in reports for stream in report["streams"])
        cpu = pushed["cpu"] + sum(report["cpu"] for report in reports)
        figures |= {
            "delivered_fps": arrived
            * 1e9
            / (pushed["end"] - pushed["start"])
            / consumers
            / streams,
            "cpu_us": cpu / 1e3 / max(1, arrived),
            "cpu_cores": cpu / (pushed["end"] - pushed["start"]),
            **taken(),
        }
        if streams == 1:
            figures |= link.verify(rate=CAMERA_RATE)


def consumers(lab: Lab) -> None:
    for count in (1, lab.scale.several):
        for contender in (*lab.ours, *lab.stock[:1]):
            lab.measure(f"{contender.name}, {count}", _cameras, lab, contender, count, 1)


def crowd(lab: Lab) -> None:
    count = lab.scale.crowd
    new_workers: list[Worker] = []

    def contexts(figures: Json) -> None:
        veterans = lab.testbed.pool("ours", 1 + lab.scale.several)
        gpu_before = _gpu_mib(veterans[0])
        new_workers.extend(lab.testbed.pool("ours", 1 + count)[len(veterans) :])
        figures["gpu_mib"] = (_gpu_mib(veterans[0]) - gpu_before) / len(new_workers)
        for key, amount in usage.resources(new_workers).items():
            figures[f"consumer_{key}"] = amount / len(new_workers)

    lab.measure("one idle process", contexts)
    for contender in lab.ours:
        lab.measure(f"{contender.name}, {count}", _cameras, lab, contender, count, 1)
    kill_all(new_workers)


def streams(lab: Lab) -> None:
    for count in lab.scale.streams:
        for contender in (*lab.ours, *lab.stock[:1]):
            lab.measure(f"{contender.name}, {count}", _cameras, lab, contender, 1, count)


def busy_gpu(lab: Lab) -> None:
    """The figures without the busy consumer are those of `single`."""

    def measure(figures: Json, contender: Contender) -> None:
        if not lab.testbed.gpu:
            raise Unavailable("there is no GPU")
        with lab.link(contender, consumers=2) as link:
            bystander, hog = link.consumers
            hog.ask("watch", reading="kernel")
            beside = Link(link.producer, [bystander], lab.effort)
            beside.warm_up()
            figures |= beside.handoff(share=0.5)
            figures |= beside.write_to_read()
            figures |= beside.rate()
            figures["busy_frames"] = hog.ask("report")["streams"][0]["frames"]

    for contender in (*lab.ours, *lab.stock[:1]):
        lab.measure(contender.name, measure, contender)


def _peak_until_end(decoders: Sequence[Worker], onlooker: Worker) -> float:
    """The most GPU memory in use, in MiB, until every decoder has ended."""
    deadline = time.monotonic() + TIMEOUT
    peak = _gpu_mib(onlooker)
    while not all(report["ended"] for report in ask_all(decoders, "report")):
        if time.monotonic() > deadline:
            raise Failure("the clip did not end in time")
        peak = max(peak, _gpu_mib(onlooker))
        time.sleep(2 * DRAIN_SECONDS)
    return peak


def _decoder(lab: Lab) -> str:
    """A pipeline that decodes the clip several times over, so that start-up does not dominate."""
    (worker,) = lab.testbed.pool("stock", 1)
    if not lab.testbed.has_nvdec:
        raise Unavailable("there is no NVDEC")
    stream = lab.testbed.folder / "clip.h264"
    if not stream.exists():
        clip = lab.testbed.folder / "clip.mp4"  # a path that needs no quoting
        clip.write_bytes(CLIP.read_bytes())
        with closing_workers([worker]):
            lab.testbed.load([worker], "isomp4", "videoparsersbad")
            unpack = (
                f"filesrc location={clip} ! qtdemux ! h264parse"
                f" ! video/x-h264,stream-format=byte-stream ! filesink location={stream}"
            )
            worker.ask("open", pipelines=[unpack], caps="ANY")
            _peak_until_end([worker], worker)
        stream.write_bytes(stream.read_bytes() * CLIP_LOOPS)
    return f"filesrc location={stream} ! h264parse ! nvh264dec ! {GPU_MEMORY}"


def _job_figures(reports: Sequence[Json], cpu: float, gpu_mib: float) -> Json:
    tallies = [report["streams"][0] for report in reports]
    frames = min(tally["frames"] for tally in tallies)
    if frames < 2:
        raise Failure(f"a worker got {frames} frames")
    rates = ((each["frames"] - 1) * 1e9 / (each["last"] - each["first"]) for each in tallies)
    return {"frames": frames, "fps": min(rates), "cpu_s": cpu / 1e9, "gpu_mib": gpu_mib}


def decode(lab: Lab) -> None:
    count = lab.scale.several

    def shared(figures: Json, contender: Contender) -> None:
        decoder = _decoder(lab)
        producer, *readers = workers = lab.testbed.pool(contender.pool, 1 + count)
        ours = contender.pool == "ours"
        address = lab.testbed.new_path("socket")
        sink = contender.sink(address, f"wait-for-clients={count}" if ours else "")
        source = contender.source(address, "delivery=lossless" if ours else "")
        with closing_workers(workers, together=not ours):
            lab.testbed.load([producer], "nvcodec", "videoparsersbad")
            gpu_before = _gpu_mib(producer)
            ask_all(workers, "watch", reading="nothing")
            producer.ask("open", pipelines=[f"{decoder} ! {sink}"], caps="ANY", paused=True)
            ask_all(readers, "open", pipelines=[source], caps=GPU_MEMORY)
            time.sleep(0.3)  # a stock sink cannot wait for its consumers
            producer.ask("play")
            gpu_mib = _peak_until_end([producer], producer) - gpu_before
            time.sleep(DRAIN_SECONDS)
            reports = ask_all(workers, "report")
            figures |= _job_figures(reports[1:], sum(each["cpu"] for each in reports), gpu_mib)

    def separate(figures: Json) -> None:
        decoder = _decoder(lab)
        onlooker, *readers = workers = lab.testbed.pool("stock", 1 + count)
        with closing_workers(workers):
            lab.testbed.load(readers, "videoparsersbad")
            gpu_before = _gpu_mib(onlooker)
            ask_all(readers, "watch", reading="nothing")
            ask_all(readers, "open", pipelines=[f"{decoder} ! identity"], caps=GPU_MEMORY)
            gpu_mib = _peak_until_end(readers, onlooker) - gpu_before
            reports = ask_all(readers, "report")
            figures |= _job_figures(reports, sum(each["cpu"] for each in reports), gpu_mib)

    for contender in (*lab.ours, *lab.stock[:1]):
        lab.measure(contender.name, shared, contender)
    lab.measure("each decodes", separate)
