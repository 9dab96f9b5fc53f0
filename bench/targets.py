"""The targets, and whether a set of results meets them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from lab import GROWTH, ModelScale
from link import BOXES
from workers import Json


@dataclass(frozen=True)
class Figure:
    """Where a figure is in the results: the best of the contenders whose names match.

    With no prefix, it is that of the contender that is judged. It is a plain value.
    """

    row: str
    key: str
    prefix: str | None = "stock"
    suffix: str = ""

    def best(self, results: Json, highest: bool, judged: str) -> float | None:
        found = [
            figures[self.key]
            for name, figures in results["rows"].get(self.row, {}).items()
            if (name == judged if self.prefix is None else name.startswith(self.prefix))
            and name.endswith(self.suffix)
            and figures.get(self.key) is not None
        ]
        return (max if highest else min)(found, default=None)

    def missing_peers(self, results: Json) -> list[str]:
        """The libraries that gave no figure, in any of the ways that they were used."""
        measured: dict[str, bool] = {}
        for name, figures in results["rows"].get(self.row, {}).items():
            if self.prefix == "peer" and name.startswith("peer ") and name.endswith(self.suffix):
                peer = name.removeprefix("peer ").partition(",")[0]
                measured[peer] = measured.get(peer, False) or figures.get(self.key) is not None
        return [peer for peer, has_figure in measured.items() if not has_figure]


@dataclass(frozen=True)
class Target:
    """Our figure, divided by the `base` if there is one, must reach or stay under `limit`.

    It is a plain value.
    """

    title: str
    row: str
    key: str
    limit: float
    wording: str
    stock: Figure | None = None
    base: Figure | None = None
    at_least: bool = False
    # The target is waived if the base, times the limit, is beyond this figure.
    ceiling: Figure | None = None


def _faster(title: str, row: str, stock: Figure, times: int) -> Target:
    return Target(title, row, "fps", times, f">= {times}x stock", stock, stock, at_least=True)


def _shorter(title: str, row: str, key: str, times: int, stock_row: str = "single") -> Target:
    stock = Figure(stock_row, key)
    return Target(title, row, key, 1 / times, f"<= 1/{times} of stock", stock, stock)


def _alone(title: str, row: str, key: str, limit: float, wording: str) -> Target:
    return Target(title, row, key, limit, wording, Figure(row, key))


def _near_floor(title: str, key: str, limit: float, floor: str) -> Target:
    base = Figure("floors", key, floor)
    return Target(title, "single", key, limit, f"<= {limit}x {floor}", Figure("single", key), base)


def _faster_than_released(title: str, key: str) -> Target:
    base = Figure("python-metas", key, "released")
    return Target(title, "python-metas", key, 1 / 10, "<= 1/10 of released", base=base)


def _near_copy(title: str, row: str, copy: str, limit: float, wording: str) -> Target:
    return Target(title, row, "gpu_us", limit, wording, base=Figure(row, copy, "ours"))


def _faster_than_peer(title: str, row: str, times: float, peer: str) -> Target:
    base = Figure(row, "peer_us", "ours")
    return Target(title, row, "call_us", 1 / times, f"<= 1/{times} of {peer}", base=base)


def _video_rate(title: str, row: str, share: float, beside: str = "") -> tuple[Target, Target]:
    """`beside` is the row that has the floor and the peers, if it is another."""
    floor, peer = (Figure(beside or row, "fps", prefix) for prefix in ("floor", "peer"))
    near_floor = Target(title, row, "fps", share, f">= {share}x floor", base=floor, at_least=True)
    return near_floor, replace(
        near_floor, limit=1.5, wording=">= 1.5x fastest peer", base=peer, ceiling=floor
    )


def _cpu_rate(title: str, row: str) -> Target:
    peer = Figure(row, "fps", "peer")
    return Target(title, row, "fps", 1, ">= torchcodec", base=peer, at_least=True)


def _linear(title: str, unit: str) -> Target:
    base = Figure("video-growth", f"short_{unit}", prefix=None)
    wording = f"<= {GROWTH}x with 1/{GROWTH} of the frames"
    return Target(title, "video-growth", f"long_{unit}", GROWTH, wording, base=base)


def _loader_growth(title: str, unit: str) -> Target:
    row, wording = "video-loader-growth", f"<= 1.5x with 1/{GROWTH} of the files"
    base = Figure(row, f"few_{unit}", prefix=None)
    return Target(
        f"ClipLoader of many files, {title}", row, f"many_{unit}", 1.5, wording, base=base
    )


TARGETS = (
    _faster("frames/s, 1 consumer, latest", "single", Figure("single", "fps"), 30),
    _faster("frames/s, 1 consumer, lossless", "lossless", Figure("single", "fps"), 30),
    _faster("frames/s to each of {several} consumers", "several", Figure("several", "fps"), 30),
    _near_floor("handoff p50, us", "handoff_p50_us", 1.5, "bare socket"),
    _shorter("handoff p99, us", "single", "handoff_p99_us", 4),
    _shorter("handoff p50, busy-poll, us", "busy-poll", "handoff_p50_us", 30),
    _shorter("handoff p50, {several} consumers, us", "several", "handoff_p50_us", 5, "several"),
    _shorter("CPU a frame, both sides, us", "single", "cpu_us", 5),
    _near_floor("write to verified read p50, us", "write_read_p50_us", 1.15, "bare processes"),
    _alone("handoff p50, {large} over {small}", "sizes", "growth", 1.2, "<= 1.2"),
    _faster("frames/s, io-mode=copy", "copy", Figure("single", "fps", suffix="copy"), 5),
    _alone("push blocked by a 0.5 ms kernel, us", "single", "blocked_p50_us", 30, "<= 30"),
    _alone("idle wake-ups/s", "single", "idle_wake_ups", 0, "none"),
    Target(
        "frames/s, host mode, {small}",
        "host-small",
        "fps",
        1 / 3,
        ">= 1/3 of a queue",
        base=Figure("host-small", "fps", "queue"),
        at_least=True,
    ),
    Target(
        "Python tensors/s",
        "python",
        "fps",
        10,
        ">= 10x torch queue",
        base=Figure("python", "fps", "torch queue"),
        at_least=True,
    ),
    Target(
        "6 x 4 batch of RGB, us",
        "python",
        "batch_us",
        1.5,
        "<= 1.5x one copy",
        base=Figure("python", "copy_us", "ours"),
    ),
    Target(
        "handoff p50 with {boxes} boxes, us",
        "metas",
        "boxes_p50_us",
        2,
        "<= 2x with none",
        base=Figure("metas", "none_p50_us", "ours"),
    ),
    _faster_than_released("Python publishes {boxes} boxes, us", "publish_us"),
    _faster_than_released("Python publishes {boxes} boxes, less none, us", "publish_own_us"),
    _faster_than_released("Python reads {boxes} boxes, us", "read_us"),
    _faster_than_released("Python reads {boxes} boxes, less none, us", "read_own_us"),
    Target(
        "wait(), CPU a frame, {many} cameras, us",
        "wait",
        "many_cpu_us",
        1.5,
        "<= 1.5x with {few}",
        base=Figure("wait", "few_cpu_us", "ours"),
    ),
    Target(
        "tensors/s between Python processes",
        "tensors",
        "fps",
        0.9,
        ">= 0.9x frames",
        base=Figure("tensors", "frames_fps", prefix=None),
        at_least=True,
    ),
    _near_copy("drawing {boxes} boxes, GPU us", "drawing", "copy_us", 2, "<= 2x a copy"),
    Target(
        "drawing {boxes} boxes, whole call, us",
        "drawing",
        "call_us",
        2,
        "<= 2x a copy",
        base=Figure("drawing", "copy_call_us", "ours"),
    ),
    _near_copy(
        "letterbox of {model[batch]}, GPU us", "letterbox", "copy_us", 1.5, "<= 1.5x a copy"
    ),
    _faster_than_peer("letterbox of {model[batch]}, whole call, us", "letterbox", 40, "PyTorch"),
    _near_copy(
        "antialias of {model[batch]}, GPU us",
        "antialias",
        "letterbox_copy_us",
        3,
        "<= 3x the letterbox's copy",
    ),
    _faster_than_peer("{model[crops]} crops, whole call, us", "crops", 10, "roi_align"),
    Target(
        "ModelView at {model[view_side]}, us",
        "model-view",
        "call_us",
        1 / 8,
        "<= 1/8 of released",
        base=Figure("model-view", "call_us", "released"),
    ),
    Target("LiveBatcher of {model[cameras]}, frames dropped", "live-batcher", "dropped", 0, "none"),
    Target(
        "LiveBatcher of {model[cameras]}, CPU a frame, us",
        "live-batcher",
        "cpu_us",
        1 / 5,
        "<= 1/5 of wait() and PyTorch",
        base=Figure("live-batcher", "cpu_us", "wait()"),
    ),
    _faster_than_peer("letterbox of {model[batch]} on one core, us", "one-core", 1.5, "OpenCV"),
    *_video_rate("one H.264 file in order, frames/s", "video-long", 0.9),
    *_video_rate("serve() of it, frames/s", "video-serve", 0.9, beside="video-long"),
    *_video_rate("6 HEVC files in order, frames/s", "video-cameras", 0.9),
    *_video_rate("a random frame of each, frames/s", "video-random", 0.85),
    *_video_rate("5 x 4 at stride 7, frames/s", "video-stride", 0.85),
    Target(
        "opening and a middle frame, ms",
        "video-open",
        "open_ms",
        1,
        "<= fastest peer",
        base=Figure("video-open", "open_ms", "peer"),
    ),
    _cpu_rate("random H.264 frames/s, singly", "video-cpu-h264"),
    _cpu_rate("random H.264 frames/s, in batches", "video-cpu-h264-batch"),
    _cpu_rate("random HEVC frames/s, singly", "video-cpu-hevc"),
    _cpu_rate("random HEVC frames/s, in batches", "video-cpu-hevc-batch"),
    _linear("opening a long file, ms", "ms"),
    _linear("opening a long file, MiB", "mib"),
    *_video_rate("ClipLoader, frames/s", "video-loader", 0.8),
    Target(
        "ClipLoader, CPU ms a clip",
        "video-loader",
        "cpu_ms",
        1 / 5,
        "<= 1/5 of a CPU peer",
        base=Figure("video-loader", "cpu_ms", "peer", suffix="in workers"),
    ),
    Target(
        "training step with ClipLoader, ms",
        "video-step",
        "step_ms",
        1.2,
        "<= 1.2x on ready tensors",
        base=Figure("video-step", "alone_ms", prefix=None),
    ),
    _loader_growth("start, ms", "ms"),
    _loader_growth("MiB", "mib"),
    _loader_growth("threads", "threads"),
    _loader_growth("fds", "fds"),
)


@dataclass(frozen=True)
class Verdict:
    """A target with the figures that decide it. It is a plain value."""

    target: Target
    title: str
    mode: str
    ours: float | None
    stock: float | None
    base: float | None
    ceiling: float | None
    missing_peers: list[str]

    @property
    def ratio(self) -> float | None:
        return self.ours / self.base if self.ours is not None and self.base else None

    @property
    def outcome(self) -> str:
        if self.ours is None:
            return "FAILED"
        value = self.ratio if self.target.base else self.ours
        if value is None:
            return "not measured"
        met = value >= self.target.limit if self.target.at_least else value <= self.target.limit
        if met and self.missing_peers:
            return f"{' and '.join(self.missing_peers)} not measured"
        if not met and self.base and self.ceiling and self.base * self.target.limit >= self.ceiling:
            return "waived: peer near floor"
        return "met" if met else "MISSED"


def size_text(size: list[int]) -> str:
    return f"{size[0]}x{size[1]}"


def fill_in(text: str, results: Json) -> str:
    """Puts the run's sizes and counts into a title."""
    scale = results["scale"]
    few, many = scale.get("cameras", ("few", "many"))  # The results of 1.0.0 lack this.
    sizes: Json = {name: size_text(scale[name]) for name in ("small", "large")}
    sizes["model"] = scale.get("model", asdict(ModelScale()))
    return text.format(several=scale["several"], boxes=BOXES, few=few, many=many, **sizes)


def verdicts(results: Json) -> Iterator[Verdict]:
    """One for each target and each of our modes that was measured, or that failed."""
    for target in TARGETS:
        title = fill_in(target.title, results)
        missing = target.base.missing_peers(results) if target.base else []
        for name, figures in results["rows"].get(target.row, {}).items():
            belongs = name.startswith("ours") and name.endswith("batch") == (
                target.key == "batch_us"
            )
            if belongs and (target.key in figures or "error" in figures):
                mode = name.removeprefix("ours ").removesuffix(", batch")
                stock, base, ceiling = (
                    figure.best(results, target.at_least, name) if figure else None
                    for figure in (target.stock, target.base, target.ceiling)
                )
                ours = figures.get(target.key)
                yield Verdict(target, title, mode, ours, stock, base, ceiling, missing)
