"""The cudaipc command. docs/operate/command.md describes what is checked here."""

import io
import json
import os
import pty
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from harness import NO_GPU, QUICK, stamps, tools

HOST = pytest.mark.transports("host")
SIM = pytest.mark.transports("sim-mmap")
HOSTILE = "\x1b[2J\x07\x9b"  # clears the screen, rings the bell, starts a sequence


def cudaipc(lab, *arguments, **how):
    return tools.run(lab, "cudaipc", *arguments, **how)


def doctor(lab, **how):
    return json.loads(cudaipc(lab, "doctor", "--json", **how).stdout)


def statuses(report):
    return [report["modes"][mode]["status"] for mode in ("mmap", "legacy", "host")]


def stat(lab):
    return json.loads(cudaipc(lab, "stat", lab.address, "--json", "--interval=0.01").stdout)


def snapshot(lab):
    cudaipc(lab, "snapshot", lab.address, "frame.png", "--timeout=30")
    return np.asarray(Image.open(lab.folder / "frame.png").convert("RGB"))


def is_plain(text):
    return all(character == "\n" or character.isprintable() for character in text)


@HOST
def test_help_succeeds_and_bad_arguments_exit_with_2(lab):
    usage = cudaipc(lab, "--help").stdout
    for name in ("doctor", "stat", "list", "cat", "feed", "snapshot", "serve", "probe"):
        assert name in usage
        assert "--help" in cudaipc(lab, name, "--help").stdout
    for arguments in (
        [],
        [HOSTILE],
        ["stat"],
        ["stat", lab.address, "--interval=nan"],
        ["serve", "video", lab.address, "--format=RGB,width=1"],
        ["serve", "video", lab.address, "--memory-budget=0"],
        ["serve", "video", lab.address, "--memory-budget=-1"],
        ["serve", "video", lab.address, "--perms=888"],
        ["serve", "video", lab.address, "--max-frames=0"],
        ["serve", "video", lab.address, "--max-frames=-1"],
        ["serve", "video", lab.address, "--track=-1"],
        ["probe"],
        ["--no-such-option"],
        ["stat", lab.address, lab.address],
        ["stat", lab.address, "--prometheus", "--watch"],
        ["cat", lab.address, "--last=0"],
        ["cat", lab.address, "--last=1", "--delivery=lossless"],
        ["feed", lab.address, "--history=-1"],
        ["feed", lab.address, "--colorimetry=bt709,width=1"],
        ["feed", lab.address, "--colorimetry=vivid"],
    ):
        result = cudaipc(lab, *arguments, status=2)
        assert result.stderr and is_plain(result.stderr) and not result.stdout
        assert result.stderr.count("cudaipc:") <= 1


# doctor


@HOST
def test_doctor_passes_with_no_gpu_and_says_that_only_host_mode_works(lab):
    assert "only host mode works" in cudaipc(lab, "doctor").stdout
    report = doctor(lab)
    assert report["ok"] and report["gpus"] == [] and report["driver"]["reason"]
    assert statuses(report) == ["unavailable", "unavailable", "works"]


@pytest.mark.transports("sim-mmap", "gpu-mmap")
def test_doctor_shares_a_picture_in_every_mode(lab):
    report = doctor(lab)
    assert statuses(report) == ["works"] * 3
    assert report["gpus"][0]["uuid"].startswith("GPU-") and report["driver"]["cuda"]
    assert report["gstreamer"]["version"].startswith("1.")


@SIM
def test_doctor_fails_and_says_why_on_a_driver_that_maps_zeros(lab):
    zeros = {"CUDAIPC_SIM_MAP_ZEROS": "1"}
    assert statuses(doctor(lab, status=1, env=zeros)) == ["failed", "failed", "works"]
    output = cudaipc(lab, "doctor", status=1, env=zeros).stdout
    assert "only zeros" in output and "ipc-mode=host" in output


@SIM
def test_doctor_tells_a_missing_mode_from_a_broken_one(lab):
    missing = doctor(lab, env={"CUDAIPC_SIM_NO_VMM": "1"})
    assert statuses(missing) == ["unavailable", "works", "works"]
    assert "ipc-mode=legacy" in missing["modes"]["mmap"]["remedy"]
    broken = doctor(lab, status=1, env={"CUDAIPC_SIM_FAIL": "cuIpcOpenMemHandle"})
    assert statuses(broken) == ["works", "failed", "works"]
    assert "CUDA_ERROR_UNKNOWN" in broken["modes"]["legacy"]["reason"]
    neither = {"CUDAIPC_SIM_NO_VMM": "1", "CUDAIPC_SIM_NO_LEGACY": "1"}
    assert statuses(doctor(lab, status=1, env=neither)) == ["unavailable", "unavailable", "works"]


@SIM
def test_doctor_tells_whose_elements_the_plain_names_give(lab):
    stock = doctor(lab, plugins="both")["gstreamer"]
    assert stock["names"] == "nvcodec" and "GST_TRACERS=cudaipc" in stock["remedy"]
    ours = doctor(lab, plugins="both", env={"GST_TRACERS": "cudaipc"})["gstreamer"]
    assert ours["names"] == "cudaipc" and ours["remedy"] is None


@HOST
def test_doctor_fails_when_gstreamer_cannot_find_the_plugin(lab):
    report = doctor(lab, status=1, plugins="stock")["gstreamer"]
    assert report["plugin"] is None and "GST_PLUGIN_PATH" in report["remedy"]


# stat


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_stat_shows_the_stream_and_each_consumer(lab):
    producer = lab.producer("limit=0")
    consumer = lab.consumer("delivery=lossless io-mode=import buffer-size=4", "limit=2")
    producer.wait_for_clients(1)
    producer.allow(5)
    producer.wait_for_stat("published", 5)
    producer.wait_for_stat("sent", 3)  # The third waits in the consumer's sink.
    report = stat(lab)
    assert report["transport"] == lab.transport.mode and "NV12" in report["caps"]
    assert report["published"] == 5 and report["rate"] == 0 and report["bytes"] > 0
    [row] = report["consumers"]
    assert (row["pid"], row["delivery"], row["dropped"]) == (consumer.pid, "lossless", 0)
    assert (row["sent"], row["lag"]) == (3, 2) and row["held"] >= 1
    text = cudaipc(lab, "stat", lab.address, "--interval=0.01").stdout
    assert str(consumer.pid) in text and "lossless" in text and "5 published" in text


@HOST
def test_stat_is_not_a_client_and_watch_follows_the_stream(lab):
    producer = lab.producer(sink="wait-for-clients=1 max-clients=1")
    watch = ["stat", lab.address, "--watch", "--json", "--interval=0.02"]
    with tools.running(lab, "cudaipc", *watch) as watcher:
        for _ in range(3):
            report = json.loads(tools.read_line(watcher))
            assert report["published"] == 0 and report["consumers"] == []
        assert producer.get("sink", "num-clients") == 0
        lab.consumer()
        producer.wait_until(lambda: json.loads(tools.read_line(watcher))["rate"] > 0, "a rate")


@HOST
def test_watch_goes_on_with_a_producer_that_takes_the_address_between_reports(lab):
    # Replacing a link is a restart with no moment in which nobody listens.
    for name, frames in (("old", 5), ("new", 2)):
        producer = lab.producer(f"limit={frames}", address=lab.folder / name)
        producer.wait_for_stat("published", frames)
        (lab.folder / f"to-{name}").symlink_to(name)
    (lab.folder / "to-old").replace(lab.address)
    watch = ["stat", lab.address, "--watch", "--json", "--interval=0.02"]
    with tools.running(lab, "cudaipc", *watch) as watcher:
        assert json.loads(tools.read_line(watcher))["published"] == 5
        (lab.folder / "to-new").replace(lab.address)
        first = producer.wait_until(
            lambda: (report := json.loads(tools.read_line(watcher)))["published"] == 2 and report,
            "the new producer's count",
        )
    assert first["rate"] == 0


@HOST
def test_a_peers_text_cannot_drive_the_terminal(lab):
    disguise = lab.folder / f"x{HOSTILE}"
    disguise.symlink_to(lab.runtime.pipeline_driver)
    producer = lab.producer("limit=1")
    lab.consumer(wrap=["sh", "-c", 'exec "$0"', disguise])
    producer.wait_for_clients(1)
    assert stat(lab)["consumers"][0]["program"].startswith("x")
    for options in ([], ["--json"]):
        assert is_plain(cudaipc(lab, "stat", lab.address, "--interval=0.01", *options).stdout)


@HOST
def test_an_address_with_no_producer_is_named_in_the_error(lab):
    assert lab.address in cudaipc(lab, "stat", lab.address, status=1).stderr
    error = cudaipc(lab, "snapshot", lab.address, "frame.png", "--timeout=0.05", status=1).stderr
    assert lab.address in error and not (lab.folder / "frame.png").exists()


# snapshot


def test_a_snapshot_holds_the_current_frame_exactly(lab):
    producer = lab.producer("limit=4", caps=lab.caps("RGB", 37, 21))
    producer.wait_for_stat("published", 4)
    assert np.array_equal(snapshot(lab).reshape(21, -1), stamps.stamp(3, 0, 21, 37 * 3))


@HOST
@pytest.mark.parametrize(
    ("colorimetry", "rgb"),
    [("bt601", (209, 57, 40)), ("bt709", (222, 70, 37)), ("1:4:7:1", (197, 64, 49))],
)
def test_a_snapshot_follows_the_matrix_and_range_of_the_caps(lab, colorimetry, rgb):
    y, cb, cr = 102, 98, 196
    (lab.folder / "frame.raw").write_bytes(bytes([y] * 256 + [cb, cr] * 64))
    raw = f"rawvideoparse format=nv12 width=16 height=16 colorimetry={colorimetry}"
    lab.process().launch(
        f"filesrc location=frame.raw ! {raw} ! {lab.sink('linger=true history=1')}"
    )
    assert np.abs(snapshot(lab).astype(int) - rgb).max() <= 2


@HOST
def test_a_snapshot_has_square_pixels(lab):
    lab.producer("limit=1", caps=lab.caps(extra="pixel-aspect-ratio=2/1"))
    height, width, _ = snapshot(lab).shape
    assert width / height == pytest.approx(2 * 64 / 48)


@HOST
def test_a_snapshot_goes_through_a_link_and_reports_a_bad_folder(lab):
    lab.producer("limit=1")
    (lab.folder / "link.png").symlink_to("target.png")
    cudaipc(lab, "snapshot", lab.address, "link.png")
    assert Image.open(io.BytesIO((lab.folder / "target.png").read_bytes())).size == (64, 48)
    error = cudaipc(lab, "snapshot", lab.address, "absent/frame.png", status=1).stderr
    assert "'absent/frame.png'" in error and "No such file" in error


@HOST
def test_a_failed_snapshot_keeps_the_old_file(lab):
    lab.producer("limit=0")
    (lab.folder / "frame.png").write_text("old")
    cudaipc(lab, "snapshot", lab.address, "frame.png", "--timeout=0.05", status=1)
    assert (lab.folder / "frame.png").read_text() == "old"


# serve

STAMPED = "stampsrc num-buffers=10 caps=video/x-raw,format=RGB,width=64,height=48,framerate=30/1"
LOSSLESS = f"{STAMPED} ! pngenc ! qtmux faststart=true"


def serving(lab, video, *options, **how):
    mode = f"--ipc-mode={lab.transport.mode}"
    return tools.running(lab, "cudaipc", "serve", mode, *options, "--", video, lab.address, **how)


def test_serve_keeps_every_frame_of_a_file_with_any_name(lab):
    name = os.fsdecode(b'-a "b" ! c=\\\xff\x1b.mov')
    tools.record(lab, LOSSLESS, name)
    with serving(lab, name, "--perms=640") as server:
        assert "Serving 10 RGB frames" in tools.read_line(server)
        assert stat(lab)["history"] == 10
        assert np.array_equal(snapshot(lab).reshape(48, -1), stamps.stamp(9, 0, 48, 64 * 3))
        assert os.stat(lab.address).st_mode & 0o777 == 0o640
    assert not os.path.exists(lab.address)


@HOST
def test_served_frames_are_read_by_index(lab):
    read = """if True:
        import sys, cudaipc, numpy
        store = cudaipc.FrameStore(sys.argv[1])
        print(len(store), *(numpy.from_dlpack(store[i]).sum() for i in (7, 0, 9)))
    """
    with serving(lab, tools.record(lab, LOSSLESS, "video.mov")) as server:
        tools.read_line(server)
        output = tools.run(lab, sys.executable, "-c", read, lab.address).stdout
    sums = [stamps.stamp(i, 0, 48, 64 * 3).sum() for i in (7, 0, 9)]
    assert list(map(int, output.split())) == [10, *sums]


@pytest.mark.transports("host", "gpu-mmap")
def test_serve_decodes_h264_to_rgb_with_the_right_colours(lab):
    with serving(lab, tools.CLIP, plugins="both") as server:
        line = tools.read_line(server)
        assert "Serving 120 RGB frames" in line and ("(nvdec," in line) == lab.transport.cuda
        bars = snapshot(lab)[100, [550, 750, 960, 1370]].astype(int)
    assert np.abs(bars - [[191, 191, 0], [0, 191, 191], [0, 191, 0], [191, 0, 0]]).max() <= 6


@pytest.mark.transports("host", "gpu-mmap")
@pytest.mark.parametrize("raw", [False, True], ids=["mp4", "byte-stream"])
@pytest.mark.parametrize(("name", "codec"), [("full-range", "h264"), ("matrix-only", "h265")])
def test_serve_follows_a_colorimetry_that_is_stated_in_part(lab, name, codec, raw):
    video = shutil.copy(tools.DATA / f"{name}.mp4", lab.folder / "video.mp4")
    if raw:
        parse = f"qtdemux ! {codec}parse ! video/x-{codec},stream-format=byte-stream"
        video = tools.record(lab, f"filesrc location=video.mp4 ! {parse}", "video")
    with serving(lab, video, plugins="both") as server:
        assert ("(nvdec," in tools.read_line(server)) == lab.transport.cuda
        assert np.abs(snapshot(lab)[60, 80].astype(int) - [224, 64, 32]).max() <= 4


@pytest.mark.transports("host", "gpu-mmap")
def test_serve_takes_jpeg_for_full_range(lab):
    source = "videotestsrc num-buffers=2 pattern=solid-color foreground-color=0xffe04020"
    convert = "video/x-raw,format=RGB ! videoconvert ! video/x-raw,format=I420,colorimetry=1:4:0:0"
    video = tools.record(lab, f"{source} ! {convert} ! jpegenc ! avimux", "video.avi")
    with serving(lab, video, plugins="both") as server:
        tools.read_line(server)
        assert np.abs(snapshot(lab)[60, 80].astype(int) - [224, 64, 32]).max() <= 4


@pytest.mark.transports("host", "gpu-mmap")
def test_serve_keeps_a_profile_that_nvdec_lacks_away_from_it(lab):
    video = tools.DATA / "chroma-444.mp4"
    with serving(lab, video, plugins="both") as server:
        assert "(cpu," in tools.read_line(server)
        assert np.abs(snapshot(lab)[60, 80].astype(int) - [224, 64, 32]).max() <= 4


@HOST
def test_serve_draws_progress_on_a_terminal(lab):
    screen, terminal = pty.openpty()
    with (
        open(screen, "rb", buffering=0) as drawn,
        open(terminal, "wb"),
        serving(lab, tools.record(lab, LOSSLESS, "video.mov"), stderr=terminal) as server,
    ):
        tools.read_line(server)
        os.set_blocking(screen, False)
        assert b" frames, " in drawn.read(4096)


@pytest.mark.transports(*NO_GPU)
def test_serve_refuses_a_video_that_cannot_fit_its_budget(lab):
    large = "videotestsrc num-buffers=30 pattern=black ! video/x-raw,width=640,height=480"
    video = tools.record(lab, f"{large} ! jpegenc ! qtmux", "video.mov")
    options = [f"--ipc-mode={lab.transport.mode}", "--memory-budget=8MiB"]
    result = cudaipc(lab, "serve", video, lab.address, *options, status=1)
    assert "budget" in result.stderr and "8.0 MiB" in result.stderr and not result.stdout


@HOST
@pytest.mark.parametrize("muxer", ["qtmux", "qtmux faststart=true", "matroskamux", "avimux"])
def test_serve_refuses_a_cut_off_file_but_not_a_whole_one(lab, muxer):
    video = tools.record(lab, f"{STAMPED} ! jpegenc ! {muxer}", "video")
    with serving(lab, video) as server:
        assert "Serving 10 " in tools.read_line(server)
    os.truncate(video, video.stat().st_size * 2 // 3)
    assert "is cut off" in cudaipc(lab, "serve", video, lab.address, status=1).stderr


@HOST
def test_serve_names_what_is_wrong_with_a_file(lab):
    (lab.folder / "empty").touch()
    (lab.folder / "text").write_text("Not a video.\n" * 100)
    os.mkfifo(lab.folder / "pipe")
    for name, problem in {
        f"absent{HOSTILE}": "No such file",
        "empty": "'empty' is empty",
        "text": "'text' holds no video",
        "pipe": "'pipe' is not a regular file",
    }.items():
        error = cudaipc(lab, "serve", name, lab.address, status=1).stderr
        assert problem in error and is_plain(error)
        assert not os.path.exists(lab.address)
