"""`cudaipc serve` with awkward files and budgets. test_command.py has the plain ones."""

import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import clips
import cudaipc
from harness import QUICK, tools

pytestmark = pytest.mark.transports("host")

FRAME_BYTES = 160 * 120 * 3


def audio(seconds):
    source = f"audiotestsrc num-buffers={seconds} samplesperbuffer=8000"
    return f"{source} ! audio/x-raw,format=S16LE,rate=8000,channels=1"


def video(frames, rate="30/1"):
    caps = f"video/x-raw,format=I420,width=160,height=120,framerate={rate}"
    return f"videotestsrc num-buffers={frames} ! {caps}"


def with_long_audio(lab, seconds, muxer):
    tracks = f"{video(60)} ! jpegenc ! queue ! mux. {audio(seconds)} ! queue ! mux."
    return tools.record(lab, f"{tracks} {muxer} name=mux", "video")


VARIABLE_RATE_MP4 = tools.DATA / "variable-rate.mp4"

# Each makes a whole file whose duration times frame rate is far more than its count of frames.
OVERSTATED = {
    "long-audio-mkv": (60, lambda lab: with_long_audio(lab, 60, "matroskamux")),
    "long-audio-mp4": (60, lambda lab: with_long_audio(lab, 60, "qtmux")),
    "variable-rate-mp4": (49, lambda lab: VARIABLE_RATE_MP4),
    "variable-rate-mkv": (
        20,
        lambda lab: tools.record(
            lab,
            f"{video(20, '1/1')} ! jpegenc ! capssetter caps=image/jpeg,framerate=30/1 "
            "! matroskamux",
            "video",
        ),
    ),
}


def arguments(lab, file, *options):
    return "cudaipc", "serve", file, lab.address, "--ipc-mode=host", *options


def serve(lab, file, *options):
    """What `stat` reports once every frame is in, and all that went to standard error."""
    log = lab.folder / "log"
    with (
        log.open("wb") as stderr,
        tools.running(lab, *arguments(lab, file, *options), stderr=stderr) as server,
    ):
        tools.read_line(server)
        report = tools.run(lab, "cudaipc", "stat", lab.address, "--json", "--interval=0.01")
    return json.loads(report.stdout), log.read_text()


def refusal(lab, file, *options, status=1):
    return tools.run(lab, *arguments(lab, file, *options), status=status).stderr


@pytest.mark.parametrize(
    ("format", "colour"), [("GRAY8", (128, 128, 128)), ("I420", (224, 64, 32))]
)
def test_a_file_that_states_full_range_but_no_matrix_keeps_its_colours(lab, format, colour):
    caps = f"video/x-raw,format={format},width=160,height=120,colorimetry=1:4:0:0"
    source = (
        f"videotestsrc num-buffers=2 pattern=solid-color foreground-color=0xff{bytes(colour).hex()}"
    )
    rgb = f"{source} ! video/x-raw,format=RGB ! videoconvert"
    vague = "capssetter caps=video/x-raw,colorimetry=1:0:0:0"
    file = tools.record(lab, f"{rgb} ! {caps} ! {vague} ! matroskamux", "video")
    with tools.running(lab, *arguments(lab, file)) as server:
        tools.read_line(server)
        tools.run(lab, "cudaipc", "snapshot", lab.address, "frame.png")
    pixel = Image.open(lab.folder / "frame.png").getpixel((50, 50))[:3]
    assert np.abs(np.subtract(pixel, colour)).max() <= 4


@pytest.mark.parametrize("encoder", ["vp8enc", "vp9enc"])
@pytest.mark.parametrize("pixels", ["RGB", "RGBA"])
def test_webm_with_no_alpha_is_served(lab, encoder, pixels):
    file = tools.record(lab, f"{video(3)} ! {encoder} ! webmmux", "a.webm")
    report, errors = serve(lab, file, f"--format={pixels}")
    assert (report["history"], errors) == (3, "")


def test_webm_with_alpha_is_served_whole_in_a_format_without_it(lab):
    report, errors = serve(lab, tools.DATA / "alpha.webm")
    assert (report["history"], errors) == (3, "")


def test_webm_with_alpha_keeps_it_in_a_format_that_has_it(lab):
    if (lab.runtime.build.parent / "runtime/share/slim-ffmpeg").exists():
        assert "lacks libvpx" in refusal(lab, tools.DATA / "alpha.webm", "--format=RGBA")
        pytest.skip("the bundle's FFmpeg has no libvpx")
    with tools.running(lab, *arguments(lab, tools.DATA / "alpha.webm", "--format=RGBA")) as server:
        tools.read_line(server)
        tools.run(lab, "cudaipc", "snapshot", lab.address, "frame.png", "--timeout=30")
    alpha = np.asarray(Image.open(lab.folder / "frame.png").getchannel("A")).astype(int)
    assert np.abs(alpha - 127).max() <= 2


def test_av1_is_served(lab):
    report, errors = serve(lab, tools.DATA / "av1.mkv")
    assert report["history"] > 0 and errors == ""


@pytest.mark.parametrize("muxer", ["qtmux", "matroskamux"])
def test_a_file_with_only_audio_is_called_that(lab, muxer):
    file = tools.record(lab, f"{audio(1)} ! {muxer}", "sound")
    error = refusal(lab, file)
    assert "holds no video" in error and "only audio" in error


@pytest.mark.parametrize("kind", OVERSTATED)
def test_a_video_takes_the_memory_of_its_frames_whatever_its_duration(lab, kind):
    frames, make = OVERSTATED[kind]
    file = make(lab)
    for options in (["--memory-budget=10M"], []):
        report, errors = serve(lab, file, *options)
        assert (report["history"], errors) == (frames, "")
        assert report["bytes"] < 2 * frames * FRAME_BYTES


def test_a_video_that_cannot_fit_is_refused_by_its_count_before_it_fills_the_budget(lab):
    file = tools.record(lab, f"{video(90)} ! jpegenc ! matroskamux", "video")
    for budget in ("1M", "5M"):
        assert "about 90 frames" in refusal(lab, file, f"--memory-budget={budget}")


def test_a_budget_may_have_a_fraction_and_a_bad_one_gets_an_example(lab):
    file = tools.record(lab, f"{video(90)} ! jpegenc ! matroskamux", "video")
    for budget in ("1.5MiB", "1.5 mib", "1572.864k", "1572864"):
        assert "of 1.5 MiB cannot" in refusal(lab, file, f"--memory-budget={budget}")
    for budget in ("1,5G", "1.5.1G", "G", ".", "8X", "0.1", "nan", "1e9", "99999999999G", ""):
        assert "such as 500M" in refusal(lab, file, "--memory-budget", budget, status=2)


@pytest.mark.parametrize("kind", ["mkv", "mp4"])
def test_a_video_that_ends_far_short_is_served_with_a_warning(lab, kind):
    if kind == "mp4":
        whole = VARIABLE_RATE_MP4
    else:
        whole = tools.record(lab, f"{video(60)} ! jpegenc ! matroskamux", "video")
    complete, errors = serve(lab, whole)
    assert errors == ""
    data = whole.read_bytes()
    (lab.folder / "zeroed").write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    report, errors = serve(lab, "zeroed")
    assert 0 < report["history"] < complete["history"]
    assert "warning: The video in 'zeroed' ends at" in errors


@pytest.mark.parametrize(
    "description",
    [
        f"{video(1)} ! jpegenc ! qtmux",
        f"{video(3, '1/10')} ! jpegenc ! matroskamux",
        f"{video(30)} ! jpegenc ! matroskamux streamable=true",
        f"{video(30)} ! jpegenc ! qtmux fragment-duration=200",
        video(30).replace("!", "timestamp-offset=20000000000 !") + " ! jpegenc ! matroskamux",
    ],
    ids=["one-frame", "slides", "live", "fragments", "late-start"],
)
def test_a_whole_video_gets_no_warning(lab, description):
    report, errors = serve(lab, tools.record(lab, description, "video"))
    assert report["history"] > 0 and errors == ""


def test_a_reader_takes_a_copy_of_its_file_for_the_same_video_and_nothing_else(lab):
    def record(pattern):
        source = video(3).replace("!", f"pattern={pattern} !")
        return tools.record(lab, f"{source} ! avimux", pattern)

    def read(file, *options):
        with tools.running(lab, *arguments(lab, file, *options)) as server:
            tools.read_line(server)
            store = pickle.loads(saved) if saved else cudaipc.FrameStore(lab.address)
            return np.array(store[1]), pickle.dumps(store)

    red, blue, saved = record("red"), record("blue"), None
    assert red.stat().st_size == blue.stat().st_size
    pixels, saved = read(red)
    assert np.array_equal(read(shutil.copy(red, lab.folder / "copy"))[0], pixels)
    for other in ([blue], [red, "--format=BGR"]):
        with pytest.raises(cudaipc.StreamChanged, match="content id"):
            read(*other)


def first_frame(lab, file, *options):
    """The length, the pixels, and what a reader knows of the video."""
    with tools.running(lab, *arguments(lab, file, *options)) as server:
        tools.read_line(server)
        store = cudaipc.FrameStore(lab.address)
        return len(store), np.array(store[0]), bytes.fromhex(store.__reduce__()[1][-1])


def test_the_content_id_is_the_one_that_released_pickles_hold(lab):
    file = clips.path("two-tracks-small-first")
    data = file.read_bytes()
    assert len(data) < 64 << 10  # So that all of it is hashed, once.
    released = f"RGB:{len(data)}:{hashlib.sha256(data).hexdigest()}".encode()
    for same in ([], ["--on-demand", "--upright", "--track=0", "--max-frames=1000"]):
        assert first_frame(lab, file, *same)[2].endswith(released)
    for other in ("--track=1", "--max-frames=2"):
        assert not first_frame(lab, file, other)[2].endswith(released)


def test_it_serves_the_first_track_as_stored_unless_told_otherwise(lab):
    tracks = clips.path("two-tracks-small-first")
    for options, track in (([], 0), (["--track=1"], 1)):
        length, pixels, _ = first_frame(lab, tracks, *options)
        video = cudaipc.Video(tracks, track=track, device="cpu")
        assert length == len(video) and np.array_equal(pixels, video[0])
    turned = clips.path("rotated-90")
    length, upright, _ = first_frame(lab, turned, "--upright", "--max-frames=7")
    assert length == 7
    assert np.abs(np.rot90(upright).astype(int) - first_frame(lab, turned)[1]).max() <= 1
    assert "upright" in refusal(lab, turned, "--upright", "--format=NV12")


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_on_demand_it_is_ready_with_no_frame_decoded_and_stays_within_its_budget(lab):
    def held_bytes():
        ask = "cudaipc", "stat", lab.address, "--json", "--interval=0.01"
        return json.loads(tools.run(lab, *ask).stdout)["bytes"]

    options = f"--ipc-mode={lab.transport.mode}", "--memory-budget=2MiB", "--on-demand"
    read = "import cudaipc, sys; print(sum(1 for _ in cudaipc.FrameStore(sys.argv[1])))"
    frames = len(clips.reference("h264").frames)
    with tools.running(
        lab, "cudaipc", "serve", clips.path("h264"), lab.address, *options
    ) as server:
        assert tools.read_line(server).startswith(f"Serving {frames} RGB frames at ")
        assert held_bytes() == 0
        assert tools.run(lab, sys.executable, "-c", read, lab.address).stdout == f"{frames}\n"
        assert 0 < held_bytes() <= 2 << 20
        error = tools.run(lab, "cudaipc", "snapshot", lab.address, "frame.png", status=1).stderr
        assert "on demand" in error


def test_a_frame_that_cannot_be_decoded_keeps_its_index_and_gets_a_warning(lab):
    folder = shutil.copytree(clips.path("folder-png"), lab.folder / "pictures")
    data = (folder / "frame_7.png").read_bytes()
    (folder / "frame_7.png").write_bytes(data[:50].ljust(len(data), b"\xff"))
    report, errors = serve(lab, "pictures")
    assert report["history"] == len(clips.reference("folder-png").frames)
    assert "warning: 'pictures' is damaged: 1 of" in errors and "Frame 2, 'frame_7.png'" in errors


# Each has the process's /proc/self/cgroup, and the files under /sys/fs/cgroup.
LIMIT, NO_V1_LIMIT = 3 << 20, 2**63 - 4096
CGROUPS = {
    "v2": ("0::/a/b", {"a/b/memory.max": LIMIT, "a/memory.max": "max"}),
    "v2-ancestor": ("0::/a:1/b", {"a:1/b/memory.max": 100 * LIMIT, "a:1/memory.max": LIMIT}),
    "v1-ancestor": (
        "5:cpu:/c\n4:blkio,memory:/a/b\n0::/",
        {
            "memory/a/b/memory.limit_in_bytes": NO_V1_LIMIT,
            "memory/a/memory.limit_in_bytes": LIMIT,
            "memory/c/memory.limit_in_bytes": 1,
        },
    ),
    "v1-container": ("4:memory:/docker/1f", {"memory/memory.limit_in_bytes": LIMIT}),
}


@pytest.mark.parametrize("kind", CGROUPS)
def test_the_default_budget_is_half_of_a_cgroups_limit(lab, kind):
    membership, limits = CGROUPS[kind]
    (lab.folder / "membership").write_text(membership + "\n")
    for name, limit in limits.items():
        path = lab.folder / "groups" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{limit}\n")
    # The stand-ins are mounted in a private namespace, so no real cgroup is touched.
    mounts = "mount --bind groups /sys/fs/cgroup && mount --bind membership /proc/$$/cgroup"
    user = ["-Ur"] * (os.getuid() != 0)
    inside = ["unshare", *user, "-m", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    if subprocess.run([*inside, "true"], cwd=lab.folder, check=False).returncode:
        pytest.skip("cannot make a mount namespace here")
    file = tools.record(lab, f"{video(90)} ! jpegenc ! matroskamux", "video")
    program, *options = arguments(lab, file)
    command = lab.runtime.build / tools.PROGRAMS[program]
    assert "of 1.5 MiB cannot" in tools.run(lab, *inside, command, *options, status=1).stderr
