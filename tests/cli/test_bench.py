"""The benchmark runs, counts what arrives and judges it rightly. Speed itself is not asserted."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]


def bench(*arguments):
    command = [sys.executable, ROOT / "bench/bench.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def measure(folder, *arguments):
    run = bench("--smoke", "--out", folder, *arguments)
    assert run.returncode == 0, run.stdout + run.stderr
    return json.loads((folder / "results.json").read_text())["rows"], run.stdout


def assert_delivered_right_pixels(figures):
    assert figures["fps"] > 0
    assert figures["verified"] > 0
    assert figures["wrong"] == 0


def test_without_a_gpu_it_measures_host_mode_and_says_so(tmp_path):
    rows, output = measure(tmp_path, "--host", "--only", "floors,single,host-small,streams,decode")

    assert "No GPU, so host mode only" in output
    assert list(rows["single"]) == ["ours host"]
    for figures in (rows["single"]["ours host"], rows["host-small"]["ours lossless"]):
        assert_delivered_right_pixels(figures)
    for figures in (rows["single"]["ours host"], rows["floors"]["bare socket"]):
        assert 0 < figures["handoff_p50_us"] <= figures["handoff_p99_us"]
    assert rows["streams"]["ours host, 4"]["consumer_fds"] >= 4
    assert all("skipped" in figures for figures in rows["decode"].values())
    assert "ours host" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_one_harness_drives_our_elements_and_stocks(tmp_path):
    rows, output = measure(tmp_path, "--simulated", "--only", "floors,single,copy")

    assert "The simulated driver" in output
    assert rows["floors"]["bare processes"]["wrong_ends"] == 0
    for mode in ("mmap", "legacy"):
        assert_delivered_right_pixels(rows["single"][f"ours {mode}"])
        assert_delivered_right_pixels(rows["copy"][f"ours {mode}"])
        assert f"transport=(string){mode}" in rows["single"][f"ours {mode}"]["source_stats"]
    stock = [figures for name, figures in rows["single"].items() if name.startswith("stock")]
    assert len(stock) == 3
    assert any(figures.get("verified") for figures in stock)
    assert not any("source_stats" in figures for figures in stock)


def test_the_python_rows_check_their_tensors(tmp_path):
    rows, _ = measure(tmp_path, "--host", "--only", "python")

    assert_delivered_right_pixels(rows["python"]["ours host"])
    batch = rows["python"]["ours host, batch"]
    assert (batch["verified"], batch["wrong"]) == (48, 0)
    assert min(batch["batch_us"], batch["bounded_batch_us"], batch["copy_us"]) > 0


def test_wrong_pixels_fail_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDAIPC_SIM_MAP_ZEROS", "1")

    run = bench("--smoke", "--simulated", "--only", "floors", "--out", tmp_path)

    assert run.returncode == 1
    assert "Wrong pixels: floors: bare processes" in run.stdout


def test_a_failing_measurement_is_reported_and_the_next_one_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDAIPC_SIM_NO_LEGACY", "1")

    run = bench("--smoke", "--simulated", "--only", "floors,lossless", "--out", tmp_path)

    assert run.returncode == 1
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert "cuIpcGetMemHandle" in rows["floors"]["bare processes"]["error"]
    assert_delivered_right_pixels(rows["lossless"]["ours mmap"])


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
    machine = dict.fromkeys(("gpu", "cpu", "cores", "kernel", "gstreamer"), "any")
    results = {
        "command": "./run bench",
        "machine": machine | {"simulated": False},
        "scale": {"several": 8, **{size: [2, 2] for size in ("frame", "small", "large")}},
        "rows": {
            "single": {
                "ours mmap": ours,
                "stock legacy import": {"fps": 3000, "handoff_p99_us": 900},
                "stock mmap copy": {"fps": 2000, "handoff_p99_us": 500},
            }
        },
    }
    (tmp_path / "in.json").write_text(json.dumps(results))
    page = Path(shutil.copy(ROOT / "docs/performance.md", tmp_path))

    run = bench("--render", tmp_path / "in.json", "--page", page)

    assert run.returncode == 0, run.stderr
    assert line in page.read_text()
    assert "## Method" in page.read_text()
