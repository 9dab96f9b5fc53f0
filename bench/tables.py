"""Results as text: for the terminal, and as Markdown for docs/operate/performance.md."""

from __future__ import annotations

import statistics
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from comparison import CONFIDENCE, TOLERANCE, Change, changes
from targets import Verdict, fill_in, size_text, verdicts
from workers import Json

Rows = list[list[str]]

COMPARISON = f"Beside the released build (target: at most {TOLERANCE - 1:.0%} worse)"

SPEED = {
    "fps": "frames/s",
    "pushed_fps": "pushed/s",
    "handoff_p50_us": "handoff p50",
    "handoff_p99_us": "p99",
    "push_p50_us": "in push",
    "cpu_us": "CPU",
    "write_read_p50_us": "write-read p50",
    "write_read_p99_us": "p99",
    "write_push_p50_us": "in push",
}
COSTS = {
    "delivered_fps": "frames/s each",
    "cpu_us": "CPU us a frame",
    "cpu_cores": "cores",
    "producer_threads": "threads P",
    "consumer_threads": "C",
    "producer_fds": "fds P",
    "consumer_fds": "C",
    "producer_host_mib": "host MiB P",
    "consumer_host_mib": "C",
    "gpu_mib": "GPU MiB",
}
PYTHON_METAS = {
    "publish_none_us": "publish none",
    "publish_us": "publish boxes",
    "read_none_us": "read none",
    "read_us": "read boxes",
}
JOB = {"frames": "frames each", "fps": "frames/s each", "cpu_s": "CPU s", "gpu_mib": "GPU MiB"}
TRANSFORM = {
    "gpu_us": "GPU",
    "copy_us": "copy",
    "over_copy": "GPU/copy",
    "cvcuda_gpu_us": "CV-CUDA GPU",
    "call_us": "call",
    "peer_us": "PyTorch call",
    "cvcuda_us": "CV-CUDA call",
}
LIVE = {
    "pushed_fps": "frames/s each",
    "late_ms": "producer late, ms",
    "published": "frames",
    "dropped": "dropped",
    "batches": "batches",
    "cpu_us": "CPU us a frame",
    "cpu_cores": "cores",
}


@dataclass(frozen=True)
class Detail:
    """One table of further figures. It is a plain value."""

    title: str
    rows: tuple[str, ...]
    columns: dict[str, str]


DETAILS = (
    Detail("One consumer (times in us)", ("floors", "single", "host-route"), SPEED),
    Detail("One consumer with busy-poll (times in us)", ("busy-poll",), SPEED),
    Detail("{several} consumers (times in us)", ("several",), SPEED),
    Detail("Beside a consumer that keeps the GPU busy (times in us)", ("busy-gpu",), SPEED),
    Detail(
        "Consumers of one 30 fps stream (P: producer, C: all consumers)",
        ("consumers", "crowd"),
        COSTS,
    ),
    Detail("Streams at 30 fps between two processes", ("streams",), COSTS),
    Detail("One H.264 stream for {several} workers", ("decode",), JOB),
    Detail(
        "Handoff with {boxes} boxes that each have a label and a score (times in us)",
        ("metas",),
        {"none_p50_us": "none p50", "boxes_p50_us": "boxes p50", "boxes_p99_us": "p99"},
    ),
    Detail("The same boxes from Python (times in us)", ("python-metas",), PYTHON_METAS),
    Detail(
        "CPU time a frame in a loop around wait() (us)",
        ("wait",),
        {"few_cpu_us": "{few} cameras", "many_cpu_us": "{many} cameras"},
    ),
    Detail(
        "Tensors and frames of one size, between Python processes",
        ("tensors",),
        {"fps": "tensors/s", "frames_fps": "frames/s"},
    ),
    Detail(
        "Drawing {boxes} labelled boxes (times in us)",
        ("drawing",),
        {"gpu_us": "GPU", "copy_us": "copy", "call_us": "call", "copy_call_us": "copy's call"},
    ),
    Detail(
        "A Transform of {model[batch]} frames to float16 (times in us)",
        ("letterbox", "antialias", "formats", "crops"),
        TRANSFORM,
    ),
    Detail(
        "The letterbox on one CPU core (times in us)",
        ("one-core", "one-core-uneven"),
        {"call_us": "ours", "peer_us": "OpenCV"},
    ),
    Detail("ModelView of RGB at size {model[view_side]}", ("model-view",), {"call_us": "us"}),
    Detail("{model[cameras]} cameras to a letterboxed batch", ("live-batcher",), LIVE),
    Detail(
        "Video files to RGB",
        (
            "video-long",
            "video-serve",
            "video-cameras",
            "video-random",
            "video-one-call",
            "video-stride",
            "video-open",
        ),
        {"fps": "frames/s", "decoded_fps": "decoded/s", "decoders": "decoders", "open_ms": "ms"},
    ),
    Detail(
        "Random frames on the CPU",
        ("video-cpu-h264", "video-cpu-h264-batch", "video-cpu-hevc", "video-cpu-hevc-batch"),
        {"fps": "frames/s"},
    ),
    Detail(
        "Opening a short and a long file",
        ("video-growth",),
        {"short_ms": "short, ms", "long_ms": "long", "short_mib": "short, MiB", "long_mib": "long"},
    ),
    Detail(
        "Batches of randomly cropped clips from many files",
        ("video-loader", "video-step"),
        {
            "clips_a_second": "clips/s",
            "cpu_ms": "CPU ms a clip",
            "read_kib": "KiB read a clip",
            "alone_ms": "step alone, ms",
            "step_ms": "with the loader",
        },
    ),
)

# The manual's page leaves out the further figures of these rows. The terminal shows them.
NOT_ON_PAGE = frozenset(
    (
        "busy-poll",
        "several",
        "busy-gpu",
        "metas",
        "python-metas",
        "wait",
        "formats",
        "one-core",
        "one-core-uneven",
        "model-view",
        "live-batcher",
        "video-growth",
    )
)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if abs(value) >= 100 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.{1 if abs(value) >= 10 else 2}f}"


def _cell(figures: Json, key: str) -> str:
    """A figure of None is that of a peer which is missing."""
    return "not measured" if figures.get(key, 0) is None else number(figures.get(key))


def printable(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _entries(results: Json) -> Iterator[tuple[str, Json]]:
    for row, contenders in results["rows"].items():
        for name, figures in contenders.items():
            yield f"{row}: {name}", figures
    for row, contenders in results.get("comparison", {}).items():
        for name, builds in contenders.items():
            for build, figures in builds.items():
                yield f"{row}: {name.replace('ours', build)}", figures


def succeeded(results: Json) -> bool:
    """False if anything but stock failed or gave a wrong pixel. A missed target is no failure."""
    return "interrupted" not in results and not any(
        "error" in figures or wrong_frames(figures)
        for label, figures in _entries(results)
        if ": stock" not in label
    )


def wrong_frames(figures: Json) -> int:
    return int(figures.get("wrong", 0) + figures.get("wrong_ends", 0))


def heading(results: Json) -> str:
    return f"{_machine(results)} Frames are {size_text(results['scale']['frame'])} NV12."


def _machine(results: Json) -> str:
    machine = results["machine"]
    if machine["simulated"]:
        gpu = "The simulated driver, whose figures say nothing about a GPU"
    else:
        gpu = machine["gpu"] or "No GPU, so host mode only"
    return (
        f"{gpu}; {machine['cores']} cores of {machine['cpu']}; Linux {machine['kernel']};"
        f" {machine['gstreamer']}."
    )


def _page_verdicts(results: Json) -> list[Verdict]:
    """Legacy mode is left out where it has the same outcome as mmap."""
    found = list(verdicts(results))
    in_mmap = {(each.title, each.outcome) for each in found if each.mode == "mmap"}
    return [
        each for each in found if each.mode != "legacy" or (each.title, each.outcome) not in in_mmap
    ]


def _target_rows(results: Json, shown: Iterable[Verdict]) -> Rows:
    rows = [["measure", "mode", "ours", "stock", "baseline", "ratio", "target", "result"]]
    for each in shown:
        if each.ratio is None:
            ratio = "-"
        elif each.target.limit < 1 and not each.target.at_least and 0 < each.ratio < 1:
            ratio = f"1/{1 / each.ratio:.1f}"
        else:
            ratio = f"{number(each.ratio)}x"
        is_stock = each.target.base and each.target.base == each.target.stock
        base = "stock" if is_stock else number(each.base)
        figures = [number(each.ours), number(each.stock), base, ratio]
        wording = fill_in(each.target.wording, results)
        rows.append([each.title, each.mode, *figures, wording, each.outcome])
    return rows


def _comparison_rows(results: Json, shown: Iterable[Change]) -> Rows:
    interval = f"{CONFIDENCE:.0%} interval"
    rows = [["measure", "mode", "ours", "released", "pairs", "worse by", interval, "result"]]
    for each in shown:
        bounds = each.interval
        rows.append(
            [
                f"{each.row}: {fill_in(each.title, results)}",
                each.name.removeprefix("ours "),
                number(each.ours),
                number(each.released),
                str(len(each.ratios)),
                f"{each.ratio - 1:+.1%}",
                f"{bounds[0] - 1:+.0%} to {bounds[1] - 1:+.0%}" if bounds else "-",
                each.outcome,
            ]
        )
    return rows


def _tables(results: Json, without: Container[str] = ()) -> Iterator[tuple[str, Rows]]:
    for detail in DETAILS:
        entries = [
            (name, figures)
            for row in detail.rows
            if row not in without
            for name, figures in results["rows"].get(row, {}).items()
            if figures.keys() & detail.columns.keys() or "error" in figures
        ]
        keys = [key for key in detail.columns if any(key in figures for _, figures in entries)]
        if keys:
            rows = [["route", *(fill_in(detail.columns[key], results) for key in keys)]]
            for name, found in entries:
                rows.append([found.get("work", name), *(_cell(found, key) for key in keys)])
            yield fill_in(detail.title, results), rows


def _notes(results: Json) -> Iterator[str]:
    skipped: dict[str, list[str]] = {}
    verified = wrong = compared = differing = numbered = 0
    for label, figures in _entries(results):
        if "error" in figures:
            yield f"Failed: {label}: {printable(figures['error'])[:250]}"
        if "skipped" in figures:
            skipped.setdefault(figures["skipped"], []).append(label.partition(":")[0])
        if "missing" in figures:
            yield f"Not measured: {label}: {printable(figures['missing'])[:600]}"
        if wrong_frames(figures):
            yield f"Wrong pixels: {label}: {wrong_frames(figures)} frames"
        if ": ours" in label:
            verified += figures.get("verified", 0)
            wrong += figures.get("wrong", 0)
            numbered += figures.get("numbered", 0)
            compared += figures.get("compared", 0)
            differing += figures.get("differing", 0)
            if figures.get("idle_threads") or figures.get("idle_driver_threads"):
                own, drivers = (
                    ", ".join(f"{name} {count}" for name, count in figures[key].items()) or "none"
                    for key in ("idle_threads", "idle_driver_threads")
                )
                yield (
                    f"Wake-ups in {results['effort']['idle_seconds']} s idle, {label}:"
                    f" {printable(own)}; in the CUDA driver's threads: {printable(drivers)}"
                )
    for reason, rows in skipped.items():
        yield f"Skipped in {', '.join(dict.fromkeys(rows))}: {printable(reason)}"
    if verified or not numbered:
        yield f"{verified:,} of our frames were checked byte for byte, and {wrong} were wrong"
    if numbered:
        yield f"{numbered:,} of our decoded frames showed the number that was asked for"
    if compared:
        yield f"{compared:,} of our pictures were compared with a peer's, and {differing} differed"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def _markdown_table(rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(rows[0]) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))


def for_terminal(results: Json) -> str:
    """The targets come last, where they stay on the screen."""
    parts = [f"{title}\n{_aligned(rows)}" for title, rows in _tables(results)]
    if compared := list(changes(results.get("comparison", {}))):
        parts.append(f"{COMPARISON}\n{_aligned(_comparison_rows(results, compared))}")
    targets = _aligned(_target_rows(results, verdicts(results)))
    return "\n\n".join([*parts, "\n".join(_notes(results)), heading(results), targets])


def _markdown_comparison(results: Json) -> list[str]:
    """A summary, and the figures that missed."""
    compared = list(changes(results.get("comparison", {})))
    if not compared:
        return []
    missed = [each for each in compared if each.ratio > TOLERANCE]
    middle = statistics.median(each.ratio for each in compared)
    worst = max(each.ratio for each in compared)
    summary = (
        f"Of {len(compared)} figures, {len(compared) - len(missed)} met the target. The median is"
        f" worse by {middle - 1:+.1%}, and the worst by {worst - 1:+.1%}. Noise may have decided"
        f" {sum(not each.decided for each in compared)} of the results."
    )
    table = [_markdown_table(_comparison_rows(results, missed))] if missed else []
    return [f"### {COMPARISON}", summary, *table]


def as_markdown(results: Json, chart: str) -> str:
    parts = [
        f"{heading(results)} Measured with `{results['command']}`.",
        f"![Frame rates, latencies and CPU time beside stock's]({chart})",
        "### Targets",
        "`legacy` mode is shown only where its result differs from `mmap`'s.",
        _markdown_table(_target_rows(results, _page_verdicts(results))),
    ]
    for title, rows in _tables(results, NOT_ON_PAGE):
        parts += [f"### {title}", _markdown_table(rows)]
    parts += [*_markdown_comparison(results), "### Notes", _markdown_notes(results)]
    return "\n\n".join(parts)


def video_as_markdown(results: Json) -> str:
    """Stock takes no part in the video rows, so its column is left out."""
    targets = _target_rows(results, _page_verdicts(results))
    stock = targets[0].index("stock")
    parts = [
        f"{_machine(results)} Measured with `{results['command']}`.",
        _markdown_table([row[:stock] + row[stock + 1 :] for row in targets]),
    ]
    for title, rows in _tables(results, NOT_ON_PAGE):
        parts += [f"{title}:", _markdown_table(rows)]
    return "\n\n".join([*parts, _markdown_notes(results)])


def _markdown_notes(results: Json) -> str:
    return "\n".join(f"- {note}." for note in _notes(results))
