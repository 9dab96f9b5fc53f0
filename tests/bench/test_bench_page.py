"""The performance page judges figures rightly."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench_runs import ROOT, bench

PAGE = ROOT / "docs/operate/performance.md"


def render(folder, **results):
    machine = dict.fromkeys(("gpu", "cpu", "cores", "kernel", "gstreamer"), "any")
    sizes = {size: [2, 2] for size in ("frame", "small", "large")}
    results = {
        "command": "./run bench",
        "machine": machine | {"simulated": False},
        "scale": {"several": 8, "cameras": [8, 80], **sizes},
        "rows": {},
    } | results
    (folder / "in.json").write_text(json.dumps(results))
    page = Path(shutil.copy(PAGE, folder))

    run = bench("--render", folder / "in.json", "--page", page)

    assert run.returncode == 0, run.stderr
    assert "## Method" in page.read_text()
    return page.read_text()


@pytest.mark.parametrize(
    ("ours", "line"),
    [
        ({"fps": 90000}, "| 90,000 | 3,000 | stock | 30x | >= 30x stock | met |"),
        ({"fps": 60000}, "| 60,000 | 3,000 | stock | 20x | >= 30x stock | MISSED |"),
        ({"handoff_p99_us": 100}, "| 100 | 500 | stock | 1/5.0 | <= 1/4 of stock | met |"),
        ({"handoff_p99_us": 200}, "| 200 | 500 | stock | 1/2.5 | <= 1/4 of stock | MISSED |"),
        ({"error": "it hung"}, "| - | 3,000 | stock | - | >= 30x stock | FAILED |"),
    ],
)
def test_the_page_judges_a_figure_against_stocks_best_mode(tmp_path, ours, line):
    single = {
        "ours mmap": ours,
        "stock legacy import": {"fps": 3000, "handoff_p99_us": 900},
        "stock mmap copy": {"fps": 2000, "handoff_p99_us": 500},
    }

    assert line in render(tmp_path, rows={"single": single})


def test_the_page_judges_metas_and_wait(tmp_path):
    rows = {
        "metas": {"ours mmap": {"none_p50_us": 100, "boxes_p50_us": 250}},
        "python-metas": {"ours host": {"read_us": 100}, "released host": {"read_us": 3000}},
        "wait": {"ours host": {"few_cpu_us": 50, "many_cpu_us": 60}},
    }

    page = render(tmp_path, rows=rows)

    assert "| 250 | - | 100 | 2.50x | <= 2x with none | MISSED |" in page
    assert "| 100 | - | 3,000 | 1/30.0 | <= 1/10 of released | met |" in page
    assert "80 cameras, us | host | 60 | - | 50 | 1.20x | <= 1.5x with 8 | met |" in page


def test_the_page_judges_a_models_input(tmp_path):
    letterbox = {"gpu_us": 60, "copy_us": 50, "call_us": 200, "peer_us": 6000, "cvcuda_us": None}
    rows = {
        "letterbox": {"ours mmap": letterbox},
        "antialias": {"ours mmap": {"gpu_us": 120, "copy_us": 30, "letterbox_copy_us": 50}},
        "model-view": {"ours mmap": {"call_us": 50}, "released mmap": {"call_us": 500}},
        "live-batcher": {
            "ours mmap": {"dropped": 1, "cpu_us": 10},
            "wait() and PyTorch": {"dropped": 0, "cpu_us": 100},
        },
    }

    page = render(tmp_path, rows=rows)

    assert "| 60 | - | 50 | 1.20x | <= 1.5x a copy | met |" in page
    assert "| 200 | - | 6,000 | 1/30.0 | <= 1/40 of PyTorch | MISSED |" in page
    assert "| 120 | - | 50 | 2.40x | <= 3x the letterbox's copy | met |" in page
    assert "| 50 | - | 500 | 1/10.0 | <= 1/8 of released | met |" in page
    assert "| none | MISSED |" in page
    assert "| 10 | - | 100 | 1/10.0 | <= 1/5 of wait() and PyTorch | met |" in page
    assert "| 60 | 50 | 200 | 6,000 | not measured |" in page


def test_a_comparison_is_sure_only_where_noise_cannot_have_decided_it(tmp_path):
    ours = {
        "fps": [80, 81, 79, 80, 80],
        "handoff_p50_us": [101, 99, 500, 102, 100, 103, 98, 104],
        "handoff_p99_us": [90, 130, 100, 140, 105],
        "cpu_us": [150, 150],
    }
    released = {key: [100] * len(runs) for key, runs in ours.items()}

    page = render(
        tmp_path, comparison={"single": {"ours mmap": {"ours": ours, "released": released}}}
    )

    assert "| 80 | 100 | 5 | +25.0% | +23% to +27% | MISSED |" in page
    assert "| 2 | +50.0% | - | unsure, MISSED |" in page
    assert "Of 4 figures, 2 met the target" in page and "decided 2 of" in page
    script = "import json, sys, tables; print(tables.for_terminal(json.load(open(sys.argv[1]))))"
    command = [sys.executable, "-c", script, tmp_path / "in.json"]
    printed = " ".join(subprocess.check_output(command, cwd=ROOT / "bench", text=True).split())
    assert "8 +1.5% -1% to +4% met" in printed
    assert "5 +5.0% -10% to +40% unsure, met" in printed


def test_the_page_shows_legacy_mode_only_where_its_result_differs(tmp_path):
    single = {
        "ours mmap": {"fps": 90000, "handoff_p99_us": 100},
        "ours legacy": {"fps": 80000, "handoff_p99_us": 400},
        "stock mmap copy": {"fps": 2000, "handoff_p99_us": 500},
    }

    page = render(tmp_path, rows={"single": single})

    assert "| handoff p99, us | legacy | 400 |" in page
    assert "| mmap | 90,000 |" in page and "| legacy | 80,000 |" not in page


@pytest.mark.parametrize(
    ("peers", "ending"),
    [
        ({"A, slow": 100, "A, fast": 500, "B": 200}, "| 500 | 1.84x | {} | met |"),
        ({"A": 650}, "| 650 | 1.42x | {} | MISSED |"),
        ({"A": 700}, "| 700 | 1.31x | {} | waived: peer near floor |"),
        ({"A, one": 500, "A, two": None}, "| 500 | 1.84x | {} | met |"),
        ({"A": 500, "B, one": None}, "| 500 | 1.84x | {} | B not measured |"),
        ({"A": None}, "| - | - | {} | not measured |"),
    ],
)
def test_the_page_judges_a_video_row_against_the_floor_and_the_fastest_peer(
    tmp_path, peers, ending
):
    row = {"floor": {"fps": 1000}, "ours nvdec": {"fps": 920}}
    row |= {f"peer {name}": {"fps": fps} for name, fps in peers.items()}

    page = render(tmp_path, rows={"video-long": row, "video-serve": {"ours nvdec": {"fps": 880}}})

    assert "| 920 | 1,000 | 0.92x | >= 0.9x floor | met |" in page
    assert "| 880 | 1,000 | 0.88x | >= 0.9x floor | MISSED |" in page
    assert f"| 920 {ending.format('>= 1.5x fastest peer')}" in page


def test_the_page_judges_each_containers_growth_and_keeps_its_other_figures(tmp_path):
    growth = {
        "ours mp4": {"short_ms": 10, "long_ms": 150},
        "ours ts": {"short_ms": 100, "long_ms": 900},
    }

    page = render(tmp_path, rows={"video-growth": growth})

    assert "| mp4 | 150 | 10 | 15x | <= 10x with 1/10 of the frames | MISSED |" in page
    assert "| ts | 900 | 100 | 9x | <= 10x with 1/10 of the frames | met |" in page
    assert page.startswith(PAGE.read_text().partition("<!-- video figures -->")[0])
