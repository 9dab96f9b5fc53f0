"""The rows that read video files: ours, the bare NVDEC floor and the peers."""

from __future__ import annotations

import importlib.util
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import nvdec_plan
import video_clips
import video_work
from lab import GROWTH, Lab, Size, VideoScale
from video_clips import GOP, RATE, Clip
from video_work import Work
from workers import Failure, Json, Unavailable, Worker, kill_all

Variant = tuple[str, str, Json]  # A peer, what sets this use of it apart, and its worker's options.
# Measures a row with a worker and its options. The worker starts only once the row is known to run.
Ask = Callable[[Callable[[], Worker], Json], Json]

WORK_TIMEOUT = 20.0  # Seconds, beyond those that a pass may take.
GPU_PASS_SECONDS = 2.0
# No pass on the CPU is meant to end early: it has so few frames that each one counts.
CPU_PASS_SECONDS = 60.0
IN_FLIGHT = 8
CAMERAS = 6
STRIDED_CAMERAS = 5
CHECKED_JOBS = 28
CONTAINERS = ("mp4", "mkv", "ts")
TINY = (160, 96)


def make_seeds(folder: Path, scale: VideoScale) -> list[Path]:
    kinds = (("h264", scale.long), ("hevc", scale.camera))
    return [video_clips.seed(folder, codec, size) for codec, size in kinds]


def long(lab: Lab) -> None:
    _on_gpu(lab, "h264", lambda clips, size: video_work.in_order(clips, size, IN_FLIGHT))


def serve(lab: Lab) -> None:
    def measure(figures: Json) -> None:
        device = choose_device(lab)
        work = video_work.in_order(_clips(lab, "h264"), lab.scale.video.long, 1)
        figures |= ask_checked(_ours(lab), "time_serve", device=device, work=work.as_json())

    measure_titled(lab, our_name(lab), measure)


def cameras(lab: Lab) -> None:
    _on_gpu(lab, "hevc", lambda clips, size: video_work.in_order(clips, size, IN_FLIGHT))


def at_random(lab: Lab) -> None:
    _on_gpu(lab, "hevc", lambda clips, size: video_work.at_random(clips, size, IN_FLIGHT))


def one_call(lab: Lab) -> None:
    """Six frames cannot keep every engine busy, so this row has no floor."""

    def work() -> Work:
        return video_work.at_random(_clips(lab, "hevc"), lab.scale.video.camera, 1).first(GOP)

    def ask(worker: Callable[[], Worker], how: Json) -> Json:
        return _time_calls(choose_device(lab), work(), worker(), how)

    apis = ("SimpleDecoder", "MultiVideoDecoder")
    peers: list[Variant] = [("PyNvVideoCodec", api, {"api": api, "ways": 1}) for api in apis]
    _time_ours(lab, our_name(lab), ask)
    _time_peers(lab, ask, "fps", [*peers, ("torchcodec", "", {"ways": 1})])


def strided(lab: Lab) -> None:
    _on_gpu(
        lab,
        "hevc",
        lambda clips, size: video_work.strided(clips[:STRIDED_CAMERAS], size, IN_FLIGHT),
    )


def opening(lab: Lab) -> None:
    """Each file is written afresh, since a cache may know a link for the file that it is."""
    scale = lab.scale.video

    def ask(worker: Callable[[], Worker], how: Json) -> Json:
        device, seed = choose_device(lab), _seed(lab, "h264")
        clips = [_clip(lab, seed, f"new{n}", scale.opened_frames) for n in range(scale.openings)]
        middle = scale.opened_frames // 2 // GOP * GOP + GOP // 2
        work = Work(clips, scale.long, [[[middle]] * len(clips)], "random")
        return ask_checked(worker(), "time_opening", device=device, work=work.as_json(), how=how)

    _time_ours(lab, our_name(lab), ask)
    _time_peers(lab, ask, "open_ms", [("PyNvVideoCodec", "", {}), ("torchcodec", "", {})])


def on_cpu(codec: str, batched: bool, lab: Lab) -> None:
    """All use libavcodec and come close, so they take turns, and each counts at its best."""
    passes: dict[str, list[Json]] = {}
    scale, cores = lab.scale.video, len(os.sched_getaffinity(0))
    frames = scale.cpu_batch if batched else 1

    def ask(worker: Callable[[], Worker], how: Json) -> Json:
        work = video_work.at_random(_clips(lab, codec, 1), _size(lab, codec), 1, frames)
        found = passes.setdefault(str(how), [])
        found.append(_time_calls("cpu", work.first(scale.cpu_frames // frames), worker(), how))
        return max(found, key=lambda figures: figures["fps"])

    peers: list[Variant] = [
        ("torchcodec", f"num_ffmpeg_threads={threads}", {"ways": 1, "ffmpeg_threads": threads})
        for threads in (0, cores)
    ]
    if batched:
        peers.append(("torchcodec", "a decoder for each core", {"ways": cores}))
    for _ in range(lab.effort.repeats):
        _time_ours(lab, "ours cpu", ask)
        _time_peers(lab, ask, "fps", peers)


def growth(lab: Lab) -> None:
    short = lab.scale.video.short_seconds * RATE

    def open_afresh(clips: list[Clip]) -> Json:
        worker = _ours(lab)
        try:
            return ask_checked(
                worker, "measure_index", work=Work(clips, TINY, [], "random").as_json()
            )
        finally:
            kill_all([worker])

    def measure(figures: Json, container: str) -> None:
        seed = video_clips.seed(lab.clips, "h264", TINY)
        first, *clips = (
            video_clips.remux(_clip(lab, seed, f"tiny{frames}", frames), container)
            for frames in (GOP, short, short * GROWTH)
        )
        kill_all([_ours(lab)])  # Memory that earlier rows freed would hide what opening needs.
        for name, clip in zip(("short", "long"), clips, strict=True):
            runs = [open_afresh([first, clip]) for _ in range(lab.effort.repeats)]
            figures |= {f"{name}_{key}": min(run[key] for run in runs) for key in ("ms", "mib")}
            figures["numbered"] = figures.get("numbered", 0) + sum(run["numbered"] for run in runs)

    for container in CONTAINERS:
        measure_titled(lab, f"ours {container}", measure, container)


def _on_gpu(lab: Lab, codec: str, plan: Callable[[list[Clip], Size], Work]) -> None:
    engines, work = 1, None

    def prepare() -> Work:
        nonlocal work
        work = work or plan(_clips(lab, codec), _size(lab, codec))
        return work

    def floor(figures: Json) -> None:
        nonlocal engines
        choose_device(lab)
        if not lab.testbed.gpu:
            raise Unavailable("the floor needs a GPU")
        worker = lab.testbed.program_worker("bench/bench-nvdec")
        engines = ask_checked(worker, "count_engines", codec=codec)["engines"]
        figures |= time_floor(lab, worker, codec, prepare(), engines)

    def ask(worker: Callable[[], Worker], how: Json) -> Json:
        return _time_calls(choose_device(lab), prepare(), worker(), how)

    measure_titled(lab, "floor", floor)
    _time_ours(lab, our_name(lab), ask)
    if work:
        _time_peers(lab, ask, "fps", list(_gpu_variants(work, engines)))


def _gpu_variants(work: Work, engines: int) -> Iterator[Variant]:
    """The peers get about two decoders for each engine, and for that a file is read in parts."""
    files = len(work.clips)
    ways = max(1, round(2 * engines / files))
    apis = ["SimpleDecoder", "MultiVideoDecoder"] + ["ThreadedDecoder"] * (work.order == "all")
    for api in apis:
        yield "PyNvVideoCodec", f"{api}, {files * ways} decoders", {"api": api, "ways": ways}
    for each in sorted({math.ceil(engines / files), ways}):
        yield "torchcodec", f"{files * each} decoders", {"ways": each}


def time_floor(lab: Lab, worker: Worker, codec: str, work: Work, engines: int) -> Json:
    seed = video_clips.seed(lab.clips, codec, (work.size[0], work.size[1]))
    packets = nvdec_plan.packets_of(video_clips.read_seed(seed))
    jobs = [asdict(job) for job in nvdec_plan.jobs_for(work, packets)]
    path = lab.testbed.folder / f"{seed.stem}.packets"
    path.write_bytes(b"".join(packet.data for packet in packets))
    listed = [{"size": len(packet.data), "frame": packet.frame} for packet in packets]
    ask_checked(worker, "open", codec=codec, path=str(path), packets=listed, decoders=2 * engines)

    row, columns = video_clips.stamp_points(*work.size)
    checked = jobs[:CHECKED_JOBS]
    found = ask_checked(worker, "sample", jobs=checked, row=row, columns=columns)["levels"]
    stamps = [[video_clips.read_stamp(levels) for levels in frames] for frames in found]
    if stamps != [job["frames"] for job in checked]:
        raise Failure("the floor gave other frames than were wanted")

    seconds, decoders = min(
        (ask_checked(worker, "time", jobs=jobs, decoders=count)["seconds"], count)
        for count in (engines, 2 * engines)
    )
    return {
        "fps": work.frames / seconds,
        "decoded_fps": sum(len(job["packets"]) for job in jobs) / seconds,
        "decoders": decoders,
    }


def _time_ours(lab: Lab, name: str, ask: Ask) -> None:
    measure_titled(lab, name, lambda figures: figures.update(ask(lambda: _ours(lab), {})))


def _time_peers(lab: Lab, ask: Ask, key: str, variants: list[Variant]) -> None:
    def measure(figures: Json, peer: str, how: Json) -> None:
        try:
            figures |= ask(lambda: lab.testbed.python_worker(f"{peer.lower()}_worker.py"), how)
        except Failure as failure:
            # Its failure is not ours. The end of a traceback says the most.
            figures |= {key: None, "missing": str(failure)[-500:]}

    for peer, detail, how in variants if lab.peers else ():
        measure_titled(lab, f"peer {peer}, {detail}".removesuffix(", "), measure, peer, how)


def measure_titled(lab: Lab, name: str, action: Callable[..., None], *arguments: object) -> None:
    def titled(figures: Json) -> None:
        figures["work"] = f"{lab.row}: {name}"
        action(figures, *arguments)

    lab.measure(name, titled)


def _time_calls(device: str, work: Work, worker: Worker, how: Json) -> Json:
    seconds = CPU_PASS_SECONDS if device == "cpu" else GPU_PASS_SECONDS
    arguments: Json = {"device": device, "work": work.as_json(), "seconds": seconds, "how": how}
    return ask_checked(worker, "time_calls", 2 * seconds, **arguments)


def ask_checked(worker: Worker, command: str, allowance: float = 0, **arguments: object) -> Json:
    """Wrong frames have no speed. A worker that may be stuck is ended, and the next is new."""
    try:
        reply = worker.ask(command, WORK_TIMEOUT + allowance, **arguments)
    except Failure:
        if worker.owes_reply:
            kill_all([worker])
        raise
    if reply.get("wrong"):
        raise Failure(f"{reply['wrong']} of {reply['numbered']} frames were not those asked for")
    return reply


def _has_nvdec(lab: Lab) -> bool:
    return bool(lab.testbed.gpu) and not lab.testbed.simulated


def choose_device(lab: Lab) -> str:
    if not _has_nvdec(lab) and lab.scale.video.needs_gpu:
        raise Unavailable("these sizes need a GPU")
    if _has_nvdec(lab) and importlib.util.find_spec("torch") is None:
        raise Unavailable("the Python package torch is not installed")
    return "cuda:0" if _has_nvdec(lab) else "cpu"


def our_name(lab: Lab) -> str:
    return "ours nvdec" if _has_nvdec(lab) else "ours cpu"


def _ours(lab: Lab) -> Worker:
    for module in ("cudaipc", "numpy"):
        if importlib.util.find_spec(module) is None:
            raise Unavailable(f"the Python package {module} is not installed")
    return lab.testbed.python_worker("video_worker.py")


def _size(lab: Lab, codec: str) -> Size:
    return lab.scale.video.long if codec == "h264" else lab.scale.video.camera


def _seed(lab: Lab, codec: str) -> Path:
    return video_clips.seed(lab.clips, codec, _size(lab, codec))


def _clip(lab: Lab, seed: Path, name: str, frames: int) -> Clip:
    return video_clips.lengthen(seed, lab.testbed.folder / f"{name}.mp4", frames)


def _clips(lab: Lab, codec: str, most: int = CAMERAS) -> list[Clip]:
    """The one long file, or the cameras' files."""
    seed, scale = _seed(lab, codec), lab.scale.video
    if codec == "h264":
        return [_clip(lab, seed, "long", scale.long_frames)]
    return [_clip(lab, seed, f"camera{n}", scale.camera_frames) for n in range(most)]
