"""The benchmark runs, counts what arrives and judges it rightly. Speed itself is not asserted."""

import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/operate/performance.md"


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


def test_tensors_and_drawing_are_measured_beside_frames_and_a_copy(tmp_path):
    rows, output = measure(tmp_path, "--simulated", "--only", "tensors,drawing")

    for mode in ("mmap", "legacy"):
        assert min(rows["tensors"][f"ours {mode}"][key] for key in ("fps", "frames_fps")) > 0
    drawing = rows["drawing"]["ours GPU"]
    assert (drawing["verified"], drawing["wrong"]) == (1, 0)
    assert min(drawing["call_us"], drawing["copy_call_us"]) > 0
    assert ">= 0.9x frames" in output and "<= 2x a copy" in output


@pytest.fixture
def modules(tmp_path, monkeypatch):
    """A folder whose modules the benchmark finds before the installed ones."""
    folder = tmp_path / "modules"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    return folder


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


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    run = bench("--smoke", "--make-clips", "--clips", folder)
    if "--make-clips" in run.stderr:
        pytest.skip(run.stderr)
    assert run.returncode == 0, run.stderr
    return folder


@pytest.fixture
def video(monkeypatch):
    """The benchmark's own modules for the video rows."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    # The tests' own module of that name comes back afterwards.
    monkeypatch.setitem(sys.modules, "workers", None)
    del sys.modules["workers"]
    names = {"clips": "video_clips", "work": "video_work", "plan": "nvdec_plan"}
    return SimpleNamespace(**{short: import_module(name) for short, name in names.items()})


def numbers_in(video, path, size):
    """What FFmpeg finds drawn into each frame."""
    options = ["-fps_mode", "passthrough", "-pix_fmt", "gray", "-f", "rawvideo", "-"]
    luma = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, *options])
    width, height = size
    row, columns = video.clips.stamp_points(width, height)
    return [
        video.clips.read_stamp(luma[start + row * width + column] for column in columns)
        for start in range(0, len(luma), width * height)
    ]


SEEDS = pytest.mark.parametrize(("codec", "size"), [("h264", (320, 240)), ("hevc", (256, 144))])


@SEEDS
def test_a_lengthened_clip_shows_the_numbers_that_are_expected(tmp_path, clips, video, codec, size):
    clip = video.clips.lengthen(video.clips.seed(clips, codec, size), tmp_path / "long.mp4", 330)

    assert numbers_in(video, clip.path, size) == [clip.stamp(index) for index in range(330)]


@SEEDS
@pytest.mark.parametrize("pattern", ["in_order", "strided", "at_random"])
def test_the_floor_is_fed_every_wanted_frame_and_no_needless_one(
    tmp_path, clips, video, codec, size, pattern
):
    seed = video.clips.seed(clips, codec, size)
    clip = video.clips.lengthen(seed, tmp_path / "long.mp4", 240)
    work = getattr(video.work, pattern)([clip], size, 1)
    packets = video.plan.packets_of(video.clips.read_seed(seed))

    jobs = video.plan.jobs_for(work, packets)

    wanted = [clip.stamp(index) for (indices,) in work.calls for index in indices]
    assert [frame for job in jobs for frame in job.frames] == wanted
    fed = [[packets[place] for place in job.packets] for job in jobs]
    for job, its_packets in zip(jobs, fed, strict=True):
        assert set(job.frames) <= {each.frame for each in its_packets}
        assert its_packets[-1].frame in job.frames
        assert all(each.is_reference or each.frame in job.frames for each in its_packets)
    assert all(each.is_reference for each in packets) == (codec == "hevc")
    stream = tmp_path / f"fed.{codec}"
    stream.write_bytes(b"".join(each.data for its_packets in fed for each in its_packets))
    shown = [frame for its_packets in fed for frame in sorted(each.frame for each in its_packets)]
    assert numbers_in(video, stream, size) == shown


@pytest.fixture
def no_peers(modules):
    for name in ("torchcodec", "PyNvVideoCodec"):
        (modules / f"{name}.py").write_text("raise ImportError('it is absent')")


@pytest.fixture
def reads_video(clips):
    cudaipc = pytest.importorskip("cudaipc")
    if not all(hasattr(cudaipc, name) for name in ("Video", "serve")):
        pytest.skip("this package does not read video files")
    try:
        with cudaipc.Video(next(clips.glob("*.mp4"))) as video:
            len(video)
    except cudaipc.Unavailable as reason:
        pytest.skip(f"this build does not read video files: {reason}")


@pytest.mark.usefixtures("reads_video", "no_peers")
def test_the_video_rows_check_their_frames_and_pass_nothing_unmeasured(tmp_path, clips):
    rows, output = measure(tmp_path, "--simulated", "--clips", clips, "--only", "video")

    assert len(rows) == 7
    for contenders in rows.values():
        ours = contenders["ours cpu"]
        assert ours["numbered"] > 0
        assert ours.get("fps", ours.get("open_ms")) > 0
    assert "there is no NVDEC" in rows["video-long"]["floor"]["skipped"]
    assert "it is absent" in rows["video-open"]["peer torchcodec"]["missing"]
    targets = [line for line in output.splitlines() if "x floor" in line or "fastest peer" in line]
    assert len(targets) == 11
    assert all(line.endswith("not measured") for line in targets)


@pytest.mark.usefixtures("reads_video")
def test_the_video_rows_for_a_cpu_run_without_their_peer(tmp_path, clips):
    rows, _ = measure(tmp_path, "--host", "--clips", clips, "--no-peers", "--only", "video-cpu")

    growth = rows.pop("video-growth")
    assert list(growth) == ["ours mp4", "ours mkv", "ours ts"]
    assert all(min(each["short_ms"], each["long_ms"]) > 0 for each in growth.values())
    assert [list(contenders) for contenders in rows.values()] == [["ours cpu"]] * 4
    assert all(contenders["ours cpu"]["fps"] > 0 for contenders in rows.values())


@pytest.mark.usefixtures("reads_video")
def test_a_frame_that_was_not_asked_for_fails_the_run_and_has_no_speed(tmp_path, clips, modules):
    (modules / "sitecustomize.py").write_text(
        "import cudaipc\n"
        "get = cudaipc.Video.__getitem__\n"
        "cudaipc.Video.__getitem__ = lambda video, index: get(video, index ^ 1)\n"
    )
    options = ["--clips", clips, "--no-peers", "--only", "video-open", "--out", tmp_path]

    run = bench("--smoke", "--host", *options)

    assert run.returncode == 1
    figures = json.loads((tmp_path / "results.json").read_text())["rows"]["video-open"]["ours cpu"]
    assert "3 of 3 frames were not those asked for" in figures["error"]
    assert "open_ms" not in figures


@pytest.mark.usefixtures("reads_video", "no_peers")
def test_the_training_rows_check_their_clips_and_report_an_absent_peer(tmp_path, clips):
    pytest.importorskip("torch")
    only = "train,video-loader-growth"

    rows, output = measure(tmp_path, "--host", "--clips", clips, "--only", only)

    loader = rows["video-loader"]
    assert "needs a GPU" in loader["floor"]["skipped"]
    assert "it is absent" in loader["peer torchcodec, in workers"]["missing"]
    for name in ["ours cpu", *["peer OpenCV, in workers"] * bool(find_spec("cv2"))]:
        assert loader[name]["numbered"] == 9 * 8
        assert min(loader[name][key] for key in ("clips_a_second", "cpu_ms", "read_kib")) > 0
    assert min(rows["video-step"]["ours cpu"][key] for key in ("alone_ms", "step_ms")) > 0
    growth = rows["video-loader-growth"]["ours cpu"]
    assert min(growth[f"many_{key}"] for key in ("ms", "mib", "threads", "fds")) > 4
    assert not any(line.endswith(" met") for line in output.splitlines() if "peer" in line)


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
