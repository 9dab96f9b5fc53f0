"""Measures our elements beside GStreamer's own and the floors. See docs/operate/performance.md."""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import os
import platform
import re
import resource
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import chart
import comparison
import rows_model
import rows_python
import rows_results
import rows_scale
import rows_speed
import rows_train
import rows_video
import tables
from lab import Lab, ModelScale, Scale, TrainScale, VideoScale
from link import Effort
from page import render, save
from workers import Failure, Json, Testbed, Unavailable

PAGE = Path(__file__).resolve().parents[1] / "docs/operate/performance.md"
PRODUCT_PARTS = (
    "lib/libcudaipc*.so*",
    "gst/cudaipc/libgstcudaipc.so",
    "python/cudaipc/_native*.so",
)

QUICK_ROWS: dict[str, Callable[[Lab], None]] = {
    "floors": rows_speed.floors,
    "single": rows_speed.single,
    "lossless": rows_speed.lossless,
    "busy-poll": rows_speed.busy_poll,
    "copy": rows_speed.copy,
    "sizes": rows_speed.sizes,
    "several": rows_speed.several,
}
VIDEO_ROWS: dict[str, Callable[[Lab], None]] = {
    "video-long": rows_video.long,
    "video-serve": rows_video.serve,
    "video-cameras": rows_video.cameras,
    "video-random": rows_video.at_random,
    "video-one-call": rows_video.one_call,
    "video-stride": rows_video.strided,
    "video-open": rows_video.opening,
}
VIDEO_CPU_ROWS: dict[str, Callable[[Lab], None]] = {
    "video-cpu-h264": functools.partial(rows_video.on_cpu, "h264", False),
    "video-cpu-h264-batch": functools.partial(rows_video.on_cpu, "h264", True),
    "video-cpu-hevc": functools.partial(rows_video.on_cpu, "hevc", False),
    "video-cpu-hevc-batch": functools.partial(rows_video.on_cpu, "hevc", True),
    "video-growth": rows_video.growth,
}
TRAIN_ROWS: dict[str, Callable[[Lab], None]] = {
    "video-loader": rows_train.loader,
    "video-step": rows_train.step,
}
GROUPS = {"video": VIDEO_ROWS, "video-cpu": VIDEO_CPU_ROWS, "train": TRAIN_ROWS}
# The slowest to set up come last, so that a time limit costs the fewest figures.
ROWS = QUICK_ROWS | {
    "host-small": rows_speed.host_small,
    "host-route": rows_speed.host_route,
    "metas": rows_speed.metas,
    "python-metas": rows_python.python_metas,
    "wait": rows_python.wait,
    "python": rows_python.python,
    "tensors": rows_results.tensors,
    "drawing": rows_results.drawing,
    "letterbox": rows_model.letterbox,
    "antialias": rows_model.antialias,
    "crops": rows_model.crops,
    "model-view": rows_model.model_view,
    "live-batcher": rows_model.live_batcher,
    "one-core": rows_model.one_core,
    "one-core-uneven": rows_model.one_core_uneven,
    "formats": rows_model.formats,
    "decode": rows_scale.decode,
    "busy-gpu": rows_scale.busy_gpu,
    "consumers": rows_scale.consumers,
    "streams": rows_scale.streams,
    "crowd": rows_scale.crowd,
    **VIDEO_ROWS,
    **TRAIN_ROWS,
    **VIDEO_CPU_ROWS,
    "video-loader-growth": rows_train.growth,
}
CHOICES = ", ".join([*ROWS, *GROUPS])

# With --released, these rows have targets of their own, and each build runs them once.
IMPROVED_ROWS = ("metas", "python-metas", "wait", "model-view")
# With --released, these run only if --only names them: one pair of their runs takes seconds.
SLOW_ROWS = ("decode", "consumers", "crowd")

FULL = Effort(repeats=3, rate_seconds=0.3, latency_seconds=0.6, idle_seconds=1)
QUICK = Effort(repeats=2, rate_seconds=0.3, latency_seconds=0.6, idle_seconds=0.5)
SMOKE = Effort(repeats=1, rate_seconds=0.05, latency_seconds=0.1, idle_seconds=0.05)
SMOKE_SCALE = Scale(
    frame=(320, 240),
    small=(64, 64),
    large=(640, 480),
    several=2,
    crowd=3,
    streams=(4,),
    cameras=(2, 4),
    model=ModelScale(
        batch=3,
        uneven=(200, 120),
        side=96,
        antialias_side=32,
        crops=12,
        crop_side=16,
        view_side=128,
        cameras=3,
        camera=(160, 120),
        needs_gpu=False,
    ),
    video=VideoScale(
        long=(320, 240),
        long_frames=240,
        camera=(256, 144),
        camera_frames=120,
        opened_frames=90,
        openings=3,
        cpu_frames=4,
        cpu_batch=2,
        short_seconds=3,
        needs_gpu=False,
    ),
    train=TrainScale(
        size=(320, 240),
        files=36,
        warm_up=4,
        frames=60,
        batch=4,
        side=64,
        model_width=64,
        model_layers=1,
        steps=2,
        few_files=20,
    ),
)


def row_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in ROWS and name not in GROUPS:
            raise argparse.ArgumentTypeError(f"no row is called {name!r}: use {CHOICES}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="only the elements' targets, with fewer repeats")
    add("--only", type=row_names, metavar="ROWS", help=f"some of: {CHOICES}; with commas")
    add("--smoke", action="store_true", help="tiny frames and runs, to check the benchmark itself")
    add("--no-peers", action="store_true", help="leave other libraries out of the video rows")
    add(
        "--clips",
        type=Path,
        metavar="FOLDER",
        help="where the video rows keep what they encode (default: bench-clips beside the build)",
    )
    add(
        "--make-clips",
        action="store_true",
        help="measure nothing, but encode those clips, for a machine that has no ffmpeg",
    )
    add(
        "--released",
        type=Path,
        metavar="FOLDER",
        help="compare with the release that is built in FOLDER, in place of stock",
    )
    add(
        "--time-limit",
        type=float,
        default=900,
        metavar="SECONDS",
        help="start nothing after this long (default: %(default)s)",
    )
    add(
        "--out",
        type=Path,
        default=Path("bench-results"),
        metavar="FOLDER",
        help="for results.json and chart.svg (default: %(default)s)",
    )
    add(
        "--render",
        type=Path,
        nargs="+",
        metavar="JSON",
        help="measure nothing, but put these results into the page; later files replace rows",
    )
    add(
        "--page",
        type=Path,
        default=PAGE,
        help="the page for --render (default: docs/operate/performance.md)",
    )
    driver = parser.add_mutually_exclusive_group().add_argument
    driver("--host", action="store_true", help="measure host mode even if there is a GPU")
    driver("--simulated", action="store_true", help="use the tests' simulated CUDA driver")
    return parser.parse_args()


def describe_machine(testbed: Testbed) -> Json:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "gpu": testbed.gpu,
        "simulated": testbed.simulated,
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "kernel": platform.release(),
        "gstreamer": testbed.gstreamer,
    }


def progress(figures: Json) -> str:
    for key in ("error", "skipped"):
        if key in figures:
            return f"{key}: {tables.printable(figures[key])[:600]}"
    if "missing" in figures and None in (figures.get("fps", 0), figures.get("open_ms", 0)):
        return f"not measured: {tables.printable(figures['missing'])}"
    shown = ["fps", "delivered_fps", "handoff_p50_us", "write_read_p50_us", "growth"]
    shown += ["batch_us", "bounded_batch_us", "kernel", "none_p50_us", "boxes_p50_us"]
    shown += ["publish_us", "read_us", "few_cpu_us", "many_cpu_us"]
    shown += ["gpu_us", "copy_us", "call_us", "peer_us", "cvcuda_gpu_us", "dropped", "cpu_cores"]
    shown += ["decoded_fps", "decoders", "open_ms", "short_ms", "long_ms", "short_mib", "long_mib"]
    shown += ["clips_a_second", "cpu_ms", "read_kib", "alone_ms", "step_ms", "few_mib", "many_mib"]
    return ", ".join(f"{key} {tables.number(figures[key])}" for key in shown if key in figures)


def build_folder() -> Path:
    if "CUDAIPC_BUILD" not in os.environ:
        raise Failure("CUDAIPC_BUILD is not set: start the benchmark with ./run bench")
    return Path(os.environ["CUDAIPC_BUILD"])


def clips_folder(arguments: argparse.Namespace) -> Path:
    """Every build uses the same clips."""
    return Path(arguments.clips or build_folder().with_name("bench-clips"))


def measure(testbed: Testbed, released: Testbed | None, arguments: argparse.Namespace) -> Json:
    start = time.monotonic()
    testbed.pool("ours", 2)
    effort = SMOKE if arguments.smoke else QUICK if arguments.quick else FULL
    scale = SMOKE_SCALE if arguments.smoke else Scale()
    flags = ("quick", "smoke", "host", "simulated", "no-peers")
    options = [f"--{name}" for name in flags if getattr(arguments, name.replace("-", "_"))]
    options += ["--only", ",".join(arguments.only)] if arguments.only else []
    options += ["--released", "FOLDER"] if released else []
    results: Json = {
        "command": shlex.join(["./run", "bench", *options]),
        "machine": describe_machine(testbed),
        "effort": asdict(effort),
        "scale": asdict(scale),
        "rows": {},
    }
    print(tables.heading(results), flush=True)

    def keep(row: str, name: str, figures: Json) -> None:
        results["rows"].setdefault(row, {})[name] = figures
        results["seconds"] = time.monotonic() - start
        save(results, arguments.out / "results.json")
        print(f"{results['seconds']:4.0f} s  {row}: {name}: {progress(figures)}", flush=True)

    lab = Lab(testbed, effort, scale, start + arguments.time_limit, keep)
    lab.clips, lab.peers = clips_folder(arguments), not arguments.no_peers
    try:
        names = arguments.only or list(QUICK_ROWS if arguments.quick else ROWS)
        rows = [row for name in names for row in GROUPS.get(name, [name])]
        if released:
            rows = [row for row in rows if arguments.only or row not in SLOW_ROWS]
            compare(lab, released, rows, results, arguments)
        else:
            for lab.row in rows:
                ROWS[lab.row](lab)
    except KeyboardInterrupt:
        results["interrupted"] = True
    return results


def compare(
    lab: Lab, released: Testbed, rows: list[str], results: Json, arguments: argparse.Namespace
) -> None:
    """Runs the rows on today's build and on the released one, and adds to `results`."""

    def keep_released(row: str, name: str, figures: Json) -> None:
        lab.on_figures(row, name.replace("ours", "released"), figures)

    def keep_round(figures: Json, text: str) -> None:
        results["comparison"] = figures
        save(results, arguments.out / "results.json")
        print(text, flush=True)

    released.pool("ours", 2)
    released_lab = Lab(released, lab.effort, lab.scale, lab.deadline, keep_released)
    for row in rows:
        if row in IMPROVED_ROWS:
            for each in (lab, released_lab):
                each.row = row
                ROWS[row](each)
        elif arguments.only and row not in comparison.FIGURES:
            lab.row = row  # It has nothing to compare with the release, but it was asked for.
            ROWS[row](lab)
    comparison.run(
        {"ours": lab.testbed, "released": released},
        {row: ROWS[row] for row in rows if row in comparison.FIGURES},
        SMOKE if arguments.smoke else comparison.EFFORT,
        replace(lab.scale, streams=lab.scale.streams[:1]),
        lab.deadline,
        2 if arguments.smoke else comparison.MAX_PAIRS,
        keep_round,
    )


def run(arguments: argparse.Namespace) -> bool:
    """Measures, prints the tables, and returns whether the run succeeded."""
    build = build_folder()
    for part in PRODUCT_PARTS if arguments.released else ():
        if not any(arguments.released.glob(part)):
            raise Failure(
                f"{arguments.released} has no {part}: give --released a Meson build folder,"
                " or the build/ folder of a bundle"
            )
    arguments.out.mkdir(parents=True, exist_ok=True)
    _, most_fds = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_fds, most_fds))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Not under TMPDIR, which may be too long for a socket's path.
    with (
        tempfile.TemporaryDirectory(prefix="cudaipc-bench-", dir="/tmp") as folder,
        contextlib.ExitStack() as sites,
    ):

        def open_testbed(product: Path, name: str) -> Testbed:
            testbed = Testbed(
                build,
                product,
                Path(folder, name),
                host=arguments.host,
                simulated=arguments.simulated,
            )
            return sites.enter_context(contextlib.closing(testbed))

        released = open_testbed(arguments.released, "released") if arguments.released else None
        results = measure(open_testbed(build, "ours"), released, arguments)
    (arguments.out / "chart.svg").write_text(chart.as_svg(results))
    print(f"\n{tables.for_terminal(results)}\n\nThe figures and the chart are in {arguments.out}.")
    return tables.succeeded(results)


def main() -> None:
    arguments = parse_arguments()
    try:
        if arguments.render:
            render(arguments.render, arguments.page)
        elif arguments.make_clips:
            scale, folder = SMOKE_SCALE if arguments.smoke else Scale(), clips_folder(arguments)
            print(*rows_video.make_seeds(folder, scale.video), sep="\n")
            print(*rows_train.make_seeds(folder, scale.train), sep="\n")
        elif not run(arguments):
            sys.exit(1)
    except (Failure, Unavailable, OSError, json.JSONDecodeError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
