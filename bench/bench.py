"""Measures our elements beside GStreamer's own and the floors. See docs/operate/performance.md."""

from __future__ import annotations

import argparse
import contextlib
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
import rows_scale
import rows_speed
import tables
from lab import Lab, ModelScale, Scale
from link import Effort
from workers import Failure, Json, Testbed, Unavailable

PAGE = Path(__file__).resolve().parents[1] / "docs/operate/performance.md"
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)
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
# The slowest to set up come last, so that a time limit costs the fewest figures.
ROWS = QUICK_ROWS | {
    "host-small": rows_speed.host_small,
    "host-route": rows_speed.host_route,
    "metas": rows_speed.metas,
    "python-metas": rows_python.python_metas,
    "wait": rows_python.wait,
    "python": rows_python.python,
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
}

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
)


def row_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in ROWS:
            raise argparse.ArgumentTypeError(f"no row is called {name!r}: use {', '.join(ROWS)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="only the elements' targets, with fewer repeats")
    add("--only", type=row_names, metavar="ROWS", help=f"some of: {', '.join(ROWS)}; with commas")
    add("--smoke", action="store_true", help="tiny frames and runs, to check the benchmark itself")
    add(
        "--released",
        type=Path,
        metavar="FOLDER",
        help="compare with the release that is built in FOLDER, in place of stock",
    )
    add(
        "--time-limit",
        type=float,
        default=230,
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


def save(results: Json, path: Path) -> None:
    """Whole or not at all, since the run may be cut short at any moment."""
    draft = path.with_suffix(".part")
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 3))
    draft.write_text(json.dumps(rounded, indent=1) + "\n")
    draft.replace(path)


def progress(figures: Json) -> str:
    for key in ("error", "skipped"):
        if key in figures:
            return f"{key}: {tables.printable(figures[key])[:600]}"
    shown = ["fps", "delivered_fps", "handoff_p50_us", "write_read_p50_us", "growth"]
    shown += ["batch_us", "bounded_batch_us", "kernel", "none_p50_us", "boxes_p50_us"]
    shown += ["publish_us", "read_us", "few_cpu_us", "many_cpu_us"]
    shown += ["gpu_us", "copy_us", "call_us", "peer_us", "cvcuda_gpu_us", "dropped", "cpu_cores"]
    return ", ".join(f"{key} {tables.number(figures[key])}" for key in shown if key in figures)


def measure(testbed: Testbed, released: Testbed | None, arguments: argparse.Namespace) -> Json:
    start = time.monotonic()
    testbed.pool("ours", 2)
    effort = SMOKE if arguments.smoke else QUICK if arguments.quick else FULL
    scale = SMOKE_SCALE if arguments.smoke else Scale()
    options = [
        f"--{name}" for name in ("quick", "smoke", "host", "simulated") if getattr(arguments, name)
    ]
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
    try:
        rows = arguments.only or list(QUICK_ROWS if arguments.quick else ROWS)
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


def render(files: list[Path], page: Path) -> None:
    results, *later = (json.loads(file.read_text()) for file in files)
    for more in later:
        if (more["machine"], more["scale"]) != (results["machine"], results["scale"]):
            raise Failure("these results come from different machines or sizes: render one of them")
        results["rows"] |= more["rows"]
        results["comparison"] = results.get("comparison", {}) | more.get("comparison", {})
        results["command"] += f"; {more['command']}"
    picture = page.with_suffix(".svg")
    figures = tables.as_markdown(results, picture.name)
    text, count = FIGURES.subn(lambda _: f"\n{figures}\n\n", page.read_text())
    if not count:
        raise Failure(f"{page} lacks the lines <!-- figures --> and <!-- end of figures -->")
    picture.write_text(chart.as_svg(results))
    save(results, page.with_suffix(".json"))
    page.write_text(text)


def run(arguments: argparse.Namespace) -> bool:
    """Measures, prints the tables, and returns whether the run succeeded."""
    if "CUDAIPC_BUILD" not in os.environ:
        raise Failure("CUDAIPC_BUILD is not set: start the benchmark with ./run bench")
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
        build = Path(os.environ["CUDAIPC_BUILD"])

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
        elif not run(arguments):
            sys.exit(1)
    except (Failure, Unavailable, OSError, json.JSONDecodeError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
