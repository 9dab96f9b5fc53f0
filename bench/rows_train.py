"""The rows that train from many video files: ClipLoader, the bare NVDEC floor and the peers."""

from __future__ import annotations

import importlib.util
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import video_clips
from lab import GROWTH, Lab, TrainScale
from rows_video import TINY, ask_checked, choose_device, measure_titled, our_name, time_floor
from train_work import FRAMES, Plan, window
from video_clips import GOP, Clip
from video_work import Work
from workers import Failure, Json, Unavailable, Worker, kill_all

ORIGINALS = 31  # It shares no factor with the batch, so every one of them is checked.
WORKERS = 4
GPU_PEER_SECONDS = 3.0
# An epoch is not meant to end early here: the batches that workers had begun would not count.
EPOCH_SECONDS = 15.0
STEP_TIMEOUT = 30.0
GROWTH_SECONDS_A_FILE = 0.01
MOST_LINKS = 1000
CPU_PEERS = ("OpenCV", "torchcodec")
GPU_PEERS = (
    ("PyNvVideoCodec", "SimpleDecoder"),
    ("PyNvVideoCodec", "MultiVideoDecoder"),
    ("torchcodec", "NVDEC"),
)


def make_seeds(folder: Path, scale: TrainScale) -> list[Path]:
    return [video_clips.seed(folder, "h264", size) for size in (scale.size, TINY)]


def loader(lab: Lab) -> None:
    scale = lab.scale.train

    def floor(figures: Json) -> None:
        choose_device(lab)
        if not lab.testbed.gpu:
            raise Unavailable("the floor needs a GPU")
        worker = lab.testbed.program_worker("bench/bench-nvdec")
        engines = ask_checked(worker, "count_engines", codec="h264")["engines"]
        clips = _files(lab)[: scale.files]
        call = [window(sample, len(clip)) for sample, clip in enumerate(clips)]
        work = Work(clips, scale.size, [call], "random")
        figures |= time_floor(lab, worker, "h264", work, engines)
        figures["clips_a_second"] = figures["fps"] / FRAMES

    def ours(figures: Json) -> None:
        choose_device(lab)
        figures |= _time_loader(lab, _worker(lab, "train_worker.py"), EPOCH_SECONDS)

    def peer(figures: Json, name: str, api: str) -> None:
        choose_device(lab)
        _files(lab)
        seconds = EPOCH_SECONDS if api == "workers" else GPU_PEER_SECONDS
        try:
            worker = _worker(lab, "train_peers_worker.py")
            figures |= _time_loader(lab, worker, seconds, peer=name, api=api, length=scale.frames)
        except Failure as failure:
            # Its failure is not ours. The end of a traceback says the most.
            figures |= {"fps": None, "missing": str(failure)[-500:]}

    measure_titled(lab, "floor", floor)
    measure_titled(lab, our_name(lab), ours)
    for name in CPU_PEERS if lab.peers else ():
        measure_titled(lab, f"peer {name}, in workers", peer, name, "workers")
    for name, api in GPU_PEERS if lab.peers and our_name(lab) == "ours nvdec" else ():
        measure_titled(lab, f"peer {name}, {api}", peer, name, api)


def step(lab: Lab) -> None:
    scale = lab.scale.train

    def measure(figures: Json) -> None:
        arguments = {"device": choose_device(lab), "plan": _plan(lab), "steps": scale.steps}
        arguments |= {"width": scale.model_width, "layers": scale.model_layers}
        worker = _worker(lab, "train_worker.py")
        figures |= ask_checked(worker, "time_step", STEP_TIMEOUT, **arguments)

    measure_titled(lab, our_name(lab), measure)


def growth(lab: Lab) -> None:
    """Each count has a fresh process. The files are links, but a cache knows only paths."""
    few = lab.scale.train.few_files

    def measure(figures: Json) -> None:
        seed = video_clips.seed(lab.clips, "h264", TINY)
        kill_all([_worker(lab, "train_worker.py")])
        for name, count in (("few", few), ("many", few * GROWTH)):
            folder = Path(lab.testbed.new_path("files"))
            folder.mkdir()
            for number in range(count):
                path = folder / f"{number}.mp4"
                if number % MOST_LINKS == 0:
                    original = video_clips.lengthen(seed, path, 3 * GOP).path
                else:
                    os.link(original, path)
            worker = _worker(lab, "train_worker.py")
            seconds = count * GROWTH_SECONDS_A_FILE
            held = ask_checked(worker, "measure_growth", seconds, folder=str(folder), count=WORKERS)
            kill_all([worker])
            figures |= {f"{name}_{key}": value for key, value in held.items()}

    measure_titled(lab, "ours cpu", measure)


def _time_loader(lab: Lab, worker: Worker, seconds: float, **how: object) -> Json:
    """Wrong frames have no speed."""
    arguments = {"device": choose_device(lab), "plan": _plan(lab), "seconds": seconds} | how
    figures, clips = ask_checked(worker, "time_loader", seconds, **arguments), _files(lab)
    verdicts = [
        clips[sample].stamp(index) == stamp
        for sample, stamps in figures.pop("stamps")
        for index, stamp in zip(window(sample, len(clips[sample])), stamps, strict=True)
    ]
    if not all(verdicts):
        raise Failure(f"{verdicts.count(False)} of {len(verdicts)} frames were not those asked for")
    return figures | {"numbered": len(verdicts)}


def _worker(lab: Lab, script: str) -> Worker:
    for module in ("cudaipc", "numpy", "torch"):
        if importlib.util.find_spec(module) is None:
            raise Unavailable(f"the Python package {module} is not installed")
    return lab.testbed.python_worker(script)


def _plan(lab: Lab) -> Json:
    scale = lab.scale.train
    paths = [clip.path for clip in _files(lab)]
    return asdict(Plan(paths, scale.warm_up, scale.batch, scale.side, WORKERS))


def _files(lab: Lab) -> list[Clip]:
    """Copies of a few, which are written unless they are there. The warm-up has the last."""
    scale = lab.scale.train
    seed = video_clips.seed(lab.clips, "h264", scale.size)
    clips: list[Clip] = []
    for number in range(scale.files + scale.warm_up):
        path = lab.testbed.folder / f"train{number}.mp4"
        if number < ORIGINALS:
            clips.append(video_clips.lengthen(seed, path, scale.frames))
            continue
        original = clips[number % ORIGINALS]
        if not path.exists():
            shutil.copyfile(original.path, path)
        clips.append(Clip(str(path), original.gops))
    return clips
