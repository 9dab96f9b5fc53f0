"""The benchmark's rows for files and training check their frames. Speed itself is not asserted."""

import json
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from bench_runs import ROOT, bench, measure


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
