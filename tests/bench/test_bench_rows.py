"""The benchmark runs and counts what arrives. Speed itself is not asserted."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench_runs import bench, measure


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


def test_tensors_and_drawing_are_measured_beside_frames_and_a_copy(tmp_path):
    rows, output = measure(tmp_path, "--simulated", "--only", "tensors,drawing")

    for mode in ("mmap", "legacy"):
        assert min(rows["tensors"][f"ours {mode}"][key] for key in ("fps", "frames_fps")) > 0
    drawing = rows["drawing"]["ours GPU"]
    assert (drawing["verified"], drawing["wrong"]) == (1, 0)
    assert min(drawing["call_us"], drawing["copy_call_us"]) > 0
    assert ">= 0.9x frames" in output and "<= 2x a copy" in output


def test_the_model_rows_compare_their_pictures_with_the_peers(tmp_path):
    pytest.importorskip("torch")
    only = "letterbox,antialias,formats,model-view,live-batcher"

    rows, _ = measure(tmp_path, "--host", "--only", only)

    assert len(rows["formats"]) == 9
    for contenders in rows.values():
        for figures in contenders.values():
            assert figures["compared"] >= 3
            assert figures["error_levels"] <= 1
    letterbox = rows["letterbox"]["ours host"]
    assert min(letterbox["call_us"], letterbox["peer_us"]) > 0
    for name in ("ours host", "wait() and PyTorch"):
        live = rows["live-batcher"][name]
        assert 0 <= live["dropped"] < live["published"] == 9


def test_one_core_is_measured_beside_opencv(tmp_path):
    pytest.importorskip("cv2")

    rows, _ = measure(tmp_path, "--host", "--only", "one-core")

    figures = rows["one-core"]["ours host"]
    assert (figures["compared"], figures["differing"]) == (3, 0)
    assert min(figures["call_us"], figures["peer_us"]) > 0


def test_pictures_that_differ_from_the_peers_fail_the_run_and_are_not_timed(tmp_path, modules):
    pytest.importorskip("cv2")
    swap = "import cv2\ncv2.COLOR_YUV2RGB_NV12 = cv2.COLOR_YUV2RGB_NV21\n"
    (modules / "sitecustomize.py").write_text(swap)

    run = bench("--smoke", "--host", "--only", "one-core", "--out", tmp_path)

    assert run.returncode == 1
    figures = json.loads((tmp_path / "results.json").read_text())["rows"]["one-core"]["ours host"]
    assert figures["differing"] == 3
    assert "call_us" not in figures


def test_a_missing_peer_is_not_measured_and_no_pass(tmp_path, modules):
    (modules / "cv2.py").write_text("raise ImportError('it is absent')")

    _, output = measure(tmp_path, "--host", "--only", "one-core")

    (target,) = (line for line in output.splitlines() if "of OpenCV" in line)
    assert target.endswith("not measured")
    assert "OpenCV, so our pixels were not checked: it is absent" in output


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


@pytest.fixture
def other_build(tmp_path):
    """A copy of today's plugin, library and Python package, which stands in for a release."""
    build, copy = Path(os.environ["CUDAIPC_BUILD"]), tmp_path / "other"
    for part in ("lib/libcudaipc*.so*", "gst/cudaipc/*.so", "python/cudaipc/*"):
        for file in filter(Path.is_file, build.glob(part)):
            (copy / file.parent.relative_to(build)).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy / file.relative_to(build))
    return copy


def test_another_build_is_measured_beside_ours(tmp_path, other_build):
    only = "lossless,metas,python-metas,wait"

    rows, output = measure(tmp_path, "--host", "--released", other_build, "--only", only)

    for name in ("ours host", "released host"):
        assert min(rows["metas"][name][f"{kind}_p50_us"] for kind in ("none", "boxes")) > 0
        assert min(rows["python-metas"][name][f"{call}_us"] for call in ("publish", "read")) > 0
        assert min(rows["wait"][name][f"{count}_cpu_us"] for count in ("few", "many")) > 0
    builds = json.loads((tmp_path / "results.json").read_text())["comparison"]["lossless"]
    for figures in builds["ours host"].values():
        assert (len(figures["fps"]), figures["wrong"]) == (2, 0)
        assert figures["verified"] > 0
    assert "Beside the released build" in output


def test_a_release_that_would_run_on_our_library_is_refused(tmp_path, other_build):
    for library in other_build.glob("lib/*"):
        library.unlink()
        library.symlink_to(Path(os.environ["CUDAIPC_BUILD"], "lib", library.name))

    run = bench("--smoke", "--host", "--released", other_build, "--out", tmp_path)

    assert run.returncode == 1
    assert f"which is not in {other_build}" in run.stderr


def test_a_folder_that_holds_no_build_is_refused(tmp_path):
    run = bench("--smoke", "--host", "--released", tmp_path, "--out", tmp_path)

    assert run.returncode == 1
    assert "give --released a Meson build folder" in run.stderr
