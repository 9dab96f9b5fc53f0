"""The rows for a model's input.

picture_worker.py is their producer. transform_worker.py and opencv_worker.py are their consumers.
"""

from __future__ import annotations

import contextlib
import importlib.util
import math
import time
from collections.abc import Iterator

from lab import HOST, Lab, Size
from link import closing_workers
from workers import START_TIMEOUT, Failure, Json, Unavailable, Worker

WORK_TIMEOUT = 20.0  # Seconds, which allow for a library's first call.
CAMERA_RATE = 30
FEW_FRAMES = 8
OTHER_FORMATS = ("P010_10LE", "I420", "YUY2", "RGB")


def letterbox(lab: Lab) -> None:
    lab.measure(lab.ours[0].name, _transform, lab, "letterbox", "NV12", lab.scale.frame)


def antialias(lab: Lab) -> None:
    lab.measure(lab.ours[0].name, _transform, lab, "antialias", "NV12", lab.scale.frame)


def formats(lab: Lab) -> None:
    """1080p to 640 is exactly a third, where a filter has one tap, so another size comes first."""
    cases = [("letterbox", "NV12", lab.scale.model.uneven)]
    for job in ("letterbox", "antialias"):
        cases += [(job, pixels, lab.scale.frame) for pixels in OTHER_FORMATS]
    for job, pixels, size in cases:
        lab.measure(f"{lab.ours[0].name}, {pixels} {job}", _transform, lab, job, pixels, size)


def crops(lab: Lab) -> None:
    count, side = lab.scale.model.crops, lab.scale.model.crop_side

    def measure(figures: Json) -> None:
        figures["work"] = f"{count} crops of {side}x{side} from {FEW_FRAMES} NV12 frames"
        reader = _torch_worker(lab)
        with _store(lab, reader, lab.ours[0].mode, "NV12", lab.scale.frame, FEW_FRAMES):
            figures |= reader.ask("check_crops", START_TIMEOUT, count=count, side=side)
            _time_calls(figures, lab, reader, "torchvision")
            if lab.testbed.gpu:
                figures["gpu_us"] = reader.ask("time_gpu", WORK_TIMEOUT)["us"]

    lab.measure(lab.ours[0].name, measure)


def model_view(lab: Lab) -> None:
    def measure(figures: Json) -> None:
        reader = _torch_worker(lab)
        with _store(lab, reader, lab.ours[0].mode, "RGB", lab.scale.frame, FEW_FRAMES):
            figures |= reader.ask("check_model_view", WORK_TIMEOUT, side=lab.scale.model.view_side)
            _require_right(figures)
            figures["call_us"] = _call_us(lab, reader, "ours")

    lab.measure(lab.ours[0].name, measure)


def live_batcher(lab: Lab) -> None:
    model, effort = lab.scale.model, lab.effort

    def measure(figures: Json, whose: str) -> None:
        reader, producer = _torch_worker(lab), _worker(lab, "picture_worker.py")
        addresses = [lab.testbed.new_path("socket") for _ in range(model.cameras)]

        def stream(seconds: float) -> tuple[int, Json, Json]:
            rounds = math.ceil(seconds * CAMERA_RATE)
            reader.send("time_live", expected=rounds * model.cameras)
            sent = producer.ask("stream", seconds + WORK_TIMEOUT, rate=CAMERA_RATE, rounds=rounds)
            return rounds * model.cameras, sent, reader.receive(time.monotonic() + WORK_TIMEOUT)

        with closing_workers([producer, reader]):
            mode = lab.ours[0].mode
            producer.ask("cameras", WORK_TIMEOUT, addresses=addresses, mode=mode, size=model.camera)
            reader.ask("subscribe", WORK_TIMEOUT, whose=whose, addresses=addresses, side=model.side)
            producer.ask("show_pictures", WORK_TIMEOUT)
            figures |= reader.ask("check_live", WORK_TIMEOUT, expected=model.cameras)
            _require_right(figures)
            stream(effort.latency_seconds)  # Pools grow to their working size.
            published, sent, got = stream(effort.latency_seconds * effort.repeats)
        if not got["received"]:
            raise Failure("no frame arrived")
        figures |= {
            "pushed_fps": published / model.cameras / sent["seconds"],
            "late_ms": sent["late_ms"],
            "published": published,
            "dropped": published - got["received"],
            "batches": got["batches"],
            "cpu_us": got["cpu_s"] * 1e6 / got["received"],
            "cpu_cores": got["cpu_s"] / sent["seconds"],
        }

    lab.measure(lab.ours[0].name, measure, "ours")
    lab.measure("wait() and PyTorch", measure, "peer")


def one_core(lab: Lab) -> None:
    _one_core(lab, lab.scale.frame)


def one_core_uneven(lab: Lab) -> None:
    _one_core(lab, lab.scale.model.uneven)


def _one_core(lab: Lab, size: Size) -> None:
    def measure(figures: Json) -> None:
        figures["work"] = _describe("NV12", size, lab.scale.model.side, "letterbox")
        reader = _worker(lab, "opencv_worker.py")
        with _store(lab, reader, HOST.mode, "NV12", size, lab.scale.model.batch):
            figures |= reader.ask("check_transform", START_TIMEOUT, side=lab.scale.model.side)
            _time_calls(figures, lab, reader, "OpenCV")

    lab.measure(HOST.name, measure)


def _transform(figures: Json, lab: Lab, job: str, pixels: str, size: Size) -> None:
    model = lab.scale.model
    side = model.side if job == "letterbox" else model.antialias_side
    figures["work"] = _describe(pixels, size, side, job)
    reader = _torch_worker(lab)
    with _store(lab, reader, lab.ours[0].mode, pixels, size, model.batch):
        figures |= reader.ask("check_transform", WORK_TIMEOUT, job=job, side=side)
        _time_calls(figures, lab, reader, "PyTorch")
        if not lab.testbed.gpu:
            return
        figures["copy_us"] = reader.ask("time_copy", WORK_TIMEOUT, side=side)["us"]
        figures["gpu_us"] = reader.ask("time_gpu", WORK_TIMEOUT)["us"]
        figures["over_copy"] = figures["gpu_us"] / figures["copy_us"]
        if job == "antialias":
            figures["letterbox_copy_us"] = reader.ask("time_copy", WORK_TIMEOUT, side=model.side)[
                "us"
            ]
        elif pixels == "NV12":
            _time_cvcuda(figures, lab, reader)


def _time_cvcuda(figures: Json, lab: Lab, reader: Worker) -> None:
    """Its failure is not ours."""
    try:
        figures |= reader.ask(
            "time_cvcuda", WORK_TIMEOUT, side=lab.scale.model.side, seconds=lab.effort.rate_seconds
        )
    except Failure as failure:
        figures["missing"] = str(failure)
    if "missing" in figures:
        figures["missing"] = f"CV-CUDA: {figures['missing']}"
    figures.setdefault("cvcuda_us", None)
    figures.setdefault("cvcuda_gpu_us", None)


def _time_calls(figures: Json, lab: Lab, reader: Worker, peer: str) -> None:
    _require_right(figures)
    figures["call_us"] = _call_us(lab, reader, "ours")
    if "missing" in figures:
        figures["missing"] = f"{peer}, so our pixels were not checked: {figures['missing']}"
        figures["peer_us"] = None
    else:
        figures["peer_us"] = _call_us(lab, reader, "peer")


def _call_us(lab: Lab, reader: Worker, whose: str) -> float:
    seconds = lab.effort.rate_seconds
    return float(reader.ask("time_call", START_TIMEOUT, whose=whose, seconds=seconds)["us"])


def _require_right(figures: Json) -> None:
    """Wrong pixels are not timed."""
    if figures.get("differing"):
        raise Failure(f"a picture differs from the peer's by {figures['error_levels']:.1f} levels")


def _describe(pixels: str, size: Size, side: int, job: str) -> str:
    return f"{size[0]}x{size[1]} {pixels} to {side}, {job}"


def _worker(lab: Lab, script: str, needs: str = "numpy", **options: object) -> Worker:
    for module in ("cudaipc", needs):
        if importlib.util.find_spec(module) is None:
            raise Unavailable(f"the Python package {module} is not installed")
    return lab.testbed.python_worker(script, **options)


def _torch_worker(lab: Lab) -> Worker:
    if lab.testbed.simulated:
        raise Unavailable("PyTorch cannot use the simulated driver")
    if lab.scale.model.needs_gpu and not lab.testbed.gpu:
        raise Unavailable("these sizes need a GPU")
    return _worker(lab, "transform_worker.py", "torch", gpu=bool(lab.testbed.gpu))


@contextlib.contextmanager
def _store(
    lab: Lab, reader: Worker, mode: str, pixels: str, size: Size, count: int
) -> Iterator[None]:
    """`reader` holds the frames of a store in another process."""
    producer, address = _worker(lab, "picture_worker.py"), lab.testbed.new_path("socket")
    with closing_workers([producer, reader]):
        producer.ask(
            "store", WORK_TIMEOUT, address=address, mode=mode, pixels=pixels, size=size, count=count
        )
        reader.ask("open", WORK_TIMEOUT, address=address)
        yield
