"""Saves results, and puts them into docs/operate/performance.md."""

from __future__ import annotations

import json
import re
from pathlib import Path

import chart
import tables
from workers import Failure, Json

VIDEO_PREFIX = "video-"


def save(results: Json, path: Path) -> None:
    """Whole or not at all, since the run may be cut short at any moment."""
    draft = path.with_suffix(".part")
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 3))
    draft.write_text(json.dumps(rounded, indent=1) + "\n")
    draft.replace(path)


def render(files: list[Path], page: Path) -> None:
    """The video rows have a section of their own. A section with no results stays as it is."""
    loaded = [json.loads(file.read_text()) for file in files]
    runs = [run for each in loaded for run in each.get("runs", [each])]
    others = [_select(run, video=False) for run in runs]
    others = [run for run in others if run["rows"] or run.get("comparison")]
    videos = _merge_by_machine([_select(run, video=True) for run in runs])
    text, picture = page.read_text(), page.with_suffix(".svg")
    if videos:
        figures = "\n\n".join(map(tables.video_as_markdown, videos))
        text = _replace(page, text, "video figures", figures)
    if others:
        results = _merge(others)
        text = _replace(page, text, "figures", tables.as_markdown(results, picture.name))
        picture.write_text(chart.as_svg(results))
        save(results, page.with_suffix(".json"))
    if videos:
        save({"runs": videos}, page.with_name(f"{page.stem}-video.json"))
    page.write_text(text)


def _select(run: Json, video: bool) -> Json:
    rows = {row: each for row, each in run["rows"].items() if row.startswith(VIDEO_PREFIX) == video}
    if video:
        return run | {"rows": rows, "comparison": {}}
    scale = {name: size for name, size in run["scale"].items() if name not in ("video", "train")}
    return run | {"rows": rows, "scale": scale}


def _merge(runs: list[Json]) -> Json:
    results, *later = runs
    for more in later:
        if (more["machine"], more["scale"]) != (results["machine"], results["scale"]):
            raise Failure("these results come from different machines or sizes: render one of them")
        results["rows"] |= more["rows"]
        results["comparison"] = results.get("comparison", {}) | more.get("comparison", {})
        results["command"] += f"; {more['command']}"
    return results


def _merge_by_machine(runs: list[Json]) -> list[Json]:
    """The rows for a GPU and those for a CPU may come from two machines. A row is shown once."""
    latest = {row: run for run in runs for row in run["rows"]}
    machines: dict[str, list[Json]] = {}
    for run in runs:
        if rows := {row: each for row, each in run["rows"].items() if latest[row] is run}:
            machines.setdefault(json.dumps(run["machine"]), []).append(run | {"rows": rows})
    return [_merge(each) for each in machines.values()]


def _replace(page: Path, text: str, section: str, figures: str) -> str:
    start, end = f"<!-- {section} -->", f"<!-- end of {section} -->"
    text, count = re.subn(
        f"(?<={start}\\n).*(?={end})", lambda _: f"\n{figures}\n\n", text, flags=re.DOTALL
    )
    if not count:
        raise Failure(f"{page} lacks the lines {start} and {end}")
    return text
