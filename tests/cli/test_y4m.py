"""`cudaipc cat` and `cudaipc feed`."""

import fcntl
import io
import json
import os
import pty
import signal
import subprocess
import termios
import time
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

import cudaipc
from clips import programs
from harness import require_words, stamps, tools, wait_until
from harness.watchdog import PATIENCE
from workers import publisher, subscriber

host_only = pytest.mark.transports("host")
needs_ffmpeg = pytest.mark.skipif(not programs.have_ffmpeg(), reason="needs the ffmpeg program")
WIDTH, HEIGHT = 35, 19
MS = 1_000_000


def cat(lab, *options, program="cudaipc", **how):
    """The header's fields, the bytes of each frame, and what went to standard error."""
    with (lab.folder / "out.y4m").open("wb") as output:
        arguments = ["cat", lab.address, "--timeout=30", *options]
        errors = tools.run(lab, program, *arguments, stdout=output, **how).stderr
    header, *frames = (lab.folder / "out.y4m").read_bytes().split(b"FRAME\n")
    return header.decode().split(), frames, errors


def feeding(lab, data, *options, **how):
    (lab.folder / "in.y4m").write_bytes(data)
    arguments = ["feed", lab.address, f"--ipc-mode={lab.transport.mode}", *options]
    with (lab.folder / "in.y4m").open("rb") as source:
        return tools.start(lab, "cudaipc", *arguments, stdin=source, **how)


def y4m(header, frames):
    return f"YUV4MPEG2 {header}\n".encode() + b"".join(b"FRAME\n" + frame for frame in frames)


def random_planes(tag, seed=0):
    depth = int(tag.partition("p")[2] or 8) if tag[3:4] == "p" else 8
    chroma = {"420": (10, 18), "422": (HEIGHT, 18), "444": (HEIGHT, WIDTH)}[tag[:3]]
    generator, dtype = np.random.default_rng(seed), "<u2" if depth > 8 else "u1"
    return [
        generator.integers(0, 1 << depth, shape).astype(dtype)
        for shape in ((HEIGHT, WIDTH), chroma, chroma)
    ]


def joined(planes):
    return b"".join(plane.tobytes() for plane in planes)


def planar(*planes):
    return [plane[..., None] for plane in planes]


def semi_planar(shift):
    return lambda y, u, v: [y[..., None] << shift, np.dstack([u, v]) << shift]


def paired(y, u, v):
    return np.pad(y, ((0, 0), (0, 1))), np.dstack([u, v]).reshape(HEIGHT, -1)


# Each format's tag in Y4M, and how it holds Y, U and V.
PACKINGS = {
    "I420": ("420jpeg", planar),
    "YV12": ("420jpeg", lambda y, u, v: planar(y, v, u)),
    "NV12": ("420jpeg", semi_planar(0)),
    "NV21": ("420jpeg", lambda y, u, v: semi_planar(0)(y, v, u)),
    "P010_10LE": ("420p10", semi_planar(6)),
    "P012_LE": ("420p12", semi_planar(4)),
    "P016_LE": ("420p16", semi_planar(0)),
    "I420_10LE": ("420p10", planar),
    "I420_12LE": ("420p12", planar),
    "Y42B": ("422", planar),
    "I422_10LE": ("422p10", planar),
    "I422_12LE": ("422p12", planar),
    "YUY2": ("422", lambda *planes: [np.dstack(paired(*planes))]),
    "UYVY": ("422", lambda *planes: [np.dstack(paired(*planes)[::-1])]),
    "Y444": ("444", planar),
    "Y444_10LE": ("444p10", planar),
    "Y444_12LE": ("444p12", planar),
    "Y444_16LE": ("444p16", planar),
    "VUYA": ("444", lambda y, u, v: [np.dstack([v, u, y, y])]),
}


# cat


@host_only
@pytest.mark.parametrize("format", PACKINGS)
def test_cat_keeps_every_sample_of_yuv(lab, format):
    tag, pack = PACKINGS[format]
    planes = random_planes(tag)
    size = {"width": WIDTH, "height": HEIGHT, "framerate": Fraction(30000, 1001)}
    with publisher(lab, format=format, history=1, **size) as out:
        out.publish(pack(*planes))
        header, frames, _ = cat(lab, "--last=1")
    assert " ".join(header) == f"YUV4MPEG2 W35 H19 F30000:1001 Ip A0:0 C{tag} XCOLORRANGE=LIMITED"
    assert frames == [joined(planes)]


@host_only
@pytest.mark.parametrize(("height", "red", "blue"), [(576, 0.299, 0.114), (577, 0.2126, 0.0722)])
def test_cat_turns_rgb_into_the_yuv_that_readers_assume_at_that_size(lab, height, red, blue):
    bgr = np.random.default_rng(1).integers(0, 256, (height, 9, 3), np.uint8)
    with publisher(lab, format="BGR", width=9, height=height, history=1) as out:
        out.publish(bgr)
        header, [frame], _ = cat(lab, "--last=1")
    b, g, r = bgr.transpose(2, 0, 1) / 255
    y = red * r + (1 - red - blue) * g + blue * b
    wanted = [16 + 219 * y, 128 + 112 * (b - y) / (1 - blue), 128 + 112 * (r - y) / (1 - red)]
    assert header[-2:] == ["C444", "XCOLORRANGE=LIMITED"]
    assert np.abs(np.frombuffer(frame, np.uint8) - np.ravel(wanted)).max() < 0.501


def stamped_i420(number):
    shapes = [(48, 64), (24, 32), (24, 32)]
    return joined(stamps.stamp(number, plane, *shape) for plane, shape in enumerate(shapes))


def test_cat_follows_a_live_stream_to_its_end(lab):
    lab.producer("num-buffers=50", "wait-for-clients=1 max-stall-ms=-1", caps=lab.caps("I420"))
    _, frames, errors = cat(lab, "--delivery=lossless")
    assert frames == [stamped_i420(number) for number in range(50)] and errors == ""


@host_only
def test_last_takes_so_many_seconds_and_measures_a_rate_that_is_not_stated(lab):
    with publisher(lab, format="Y444", width=4, height=2, history=60) as out:
        for number in range(100):
            out.publish([np.full((2, 4, 1), number, np.uint8)] * 3, clock_time=40 * MS * number)
        for seconds, count in ((1, 25), (0.01, 1), (60, 60)):
            header, frames, _ = cat(lab, f"--last={seconds}")
            assert frames == [bytes([number] * 24) for number in range(100 - count, 100)]
            assert header[3] == ("F25:1" if count > 1 else "F0:0")


@host_only
def test_last_goes_by_a_served_files_own_times(lab):
    frames = [joined(random_planes("420", seed)) for seed in range(40)]
    (path := lab.folder / "in.y4m").write_bytes(y4m(f"W{WIDTH} H{HEIGHT} F10:1 C420jpeg", frames))
    with cudaipc.serve(path, lab.address, format="native", ipc_mode="host") as store:
        assert len(store) == 40
        assert cat(lab, "--last=2")[1] == frames[20:]


def wait_until_blocked(child):
    """Until the pipe of its output has all but filled."""

    def unread():
        return int.from_bytes(fcntl.ioctl(child.stdout, termios.FIONREAD, bytes(4)), "little")

    wait_until(lambda: unread() > 40000, "a full pipe")


def test_last_loses_no_frame_to_a_slow_reader_while_the_camera_goes_on(lab):
    producer = lab.producer("limit=40", "history=40", caps=lab.caps("I420"))
    wait_until(lambda: producer.stats()["history"] == 40, "a full history")
    with tools.start(lab, "cudaipc", "cat", lab.address, "--last=1000", "--timeout=30") as child:
        wait_until_blocked(child)
        producer.allow(200)
        producer.wait_for_stat("published", 200)
        frames = child.communicate(timeout=PATIENCE)[0].split(b"FRAME\n")[1:]
    assert child.returncode == 0 and frames == [stamped_i420(number) for number in range(40)]


@host_only
def test_last_takes_no_more_of_the_cameras_budget_than_it_writes(lab):
    def publish(numbers):
        for number in numbers:
            out.publish([np.full((512, 512, 1), number, np.uint8)] * 3, clock_time=40 * MS * number)

    options = {"history": 40, "memory_budget": 40 << 20, "max_stall_ms": 100}
    with publisher(lab, format="Y444", width=512, height=512, **options) as out:
        publish(range(50))
        with tools.start(lab, "cudaipc", "cat", lab.address, "--last=.12", "--timeout=30") as child:
            wait_until_blocked(child)
            publish(range(50, 150))
            assert out.stats.history == 40
            frames = child.communicate(timeout=PATIENCE)[0].split(b"FRAME\n")[1:]
    assert child.returncode == 0 and frames == [bytes([n]) * (3 << 18) for n in range(47, 50)]


@host_only
def test_a_slow_reader_holds_up_nobody_and_is_told_of_its_losses(lab):
    producer = lab.producer("limit=0 num-buffers=300", caps=lab.caps("I420"))
    with tools.start(lab, "cudaipc", "cat", lab.address, "--timeout=30") as child:
        producer.allow(16)
        producer.wait_for_clients(1)
        producer.allow(-1)
        producer.wait_for_eos()
        output, errors = child.communicate(timeout=PATIENCE)
    assert child.returncode == 0 and b"were dropped" in errors
    assert output.endswith(stamped_i420(299))


@host_only
@pytest.mark.parametrize("ending", ["signal", "closed-pipe"])
def test_cat_ends_quietly_although_nobody_reads(lab, ending):
    lab.producer("num-buffers=100", "wait-for-clients=1", caps=lab.caps("I420"))
    arguments = ["cat", lab.address, "--delivery=lossless", "--timeout=30"]
    with tools.start(lab, "cudaipc", *arguments) as child:
        wait_until_blocked(child)
        child.send_signal(signal.SIGTERM) if ending == "signal" else child.stdout.close()
        assert child.wait(PATIENCE) == 0 and child.stderr.read() == b""


@host_only
def test_a_change_of_size_ends_cat_after_whole_frames(lab):
    caps = [lab.caps("I420"), lab.caps("I420", rate="15/1"), lab.caps("I420", 32, 32)]
    lab.producer("num-buffers=6 frames-per-caps=2", "wait-for-clients=1", caps=caps)
    _, frames, errors = cat(lab, "--delivery=lossless", status=1)
    assert frames == [stamped_i420(number) for number in range(4)]
    require_words(errors, "changed its size", "width=(int)32")


@host_only
def test_cat_fails_when_the_producer_crashes(lab):
    producer = lab.producer("limit=1")
    with tools.start(lab, "cudaipc", "cat", lab.address, "--timeout=30") as child:
        producer.wait_for_clients(1)
        producer.kill()
        assert b"Lost the producer" in child.communicate(timeout=PATIENCE)[1]
        assert child.returncode == 1


@host_only
def test_cat_says_why_it_has_nothing_to_write(lab):
    with publisher(lab):
        assert "Set history" in cat(lab, "--last=1", status=1)[2]
    with publisher(lab, history=5):
        assert "no frames yet" in cat(lab, "--last=1", status=1)[2]
    screen, terminal = pty.openpty()
    with open(screen, "rb"), open(terminal, "wb"):
        for command, end in (("cat", "stdout"), ("feed", "stdin")):
            result = tools.run(lab, "cudaipc", command, lab.address, status=1, **{end: terminal})
            assert "ffmpeg -i" in result.stderr


# feed


@pytest.mark.parametrize("tag", ["420jpeg", "422p10"])
def test_what_is_fed_comes_out_of_cat_unchanged(lab, tag):
    frames = [joined(random_planes(tag, seed)) for seed in range(20)]
    header = f"W{WIDTH} H{HEIGHT} F24:1 Ib A4:3 C{tag} XCOLORRANGE=FULL"
    with feeding(lab, y4m(header, frames), "--no-sync", "--wait-for-clients=1") as feed:
        cat(lab, "--delivery=lossless")
        assert feed.wait(PATIENCE) == 0
    assert (lab.folder / "out.y4m").read_bytes() == y4m(header, frames)


@host_only
def test_feed_gives_the_headers_caps_and_keeps_to_its_rate(lab):
    planes = random_planes("420")
    data = b"YUV4MPEG2 W35 H19 F50:1 C420mpeg2 Xother\n" + (b"FRAME Xa\n" + joined(planes)) * 5
    with feeding(lab, data, "--wait-for-clients=1", "--colorimetry=bt709") as feed:
        arrivals = [(frame, time.monotonic_ns()) for frame in subscriber(lab)]
        assert feed.wait(PATIENCE) == 0
    first = arrivals[0][0]
    require_words(first.caps, "I420", "50/1", "chroma-site=(string)mpeg2", "bt709")
    assert joined(map(np.asarray, first.planes)) == joined(planes)
    assert [frame.pts for frame, _ in arrivals] == [20 * MS * number for number in range(5)]
    assert all(now >= frame.clock_time >= first.clock_time + frame.pts for frame, now in arrivals)


@host_only
def test_a_malformed_header_is_named_with_the_remedy(lab):
    for data, words in {
        b"": "is empty",
        b"\0\0\0 ftypisom" * 200: "-f yuv4mpegpipe",
        b"YUV4MPEG2 W4 H4": "cut off",
        b"YUV4MPEG2 W4 H4 X" + b"x" * 2000 + b"\n": "1024 bytes",
        b"YUV4MPEG2 W4\n": "a width and a height",
        b"YUV4MPEG2 W0 H4\n": "'W0' must be a size",
        b"YUV4MPEG2 W-4 H4\n": "'W-4'",
        b"YUV4MPEG2 W4 H99999999999\n": "from 1 to 32768",
        b"YUV4MPEG2 W32768 H32768 C444p16\n": "past the limit",
        b"YUV4MPEG2 W4 H4 F30\n": "'F30' must be a ratio",
        b"YUV4MPEG2 W4 H4 F30:0\n": "'F30:0'",
        b"YUV4MPEG2 W4 H4 A1:1,x=y\n": "'A1:1,x=y'",
        b"YUV4MPEG2 W4 H4 Im\n": "Deinterlace",
        b"YUV4MPEG2 W4 H4 C411\x1b[2J\n": "-pix_fmt yuv420p",
    }.items():
        with feeding(lab, data) as feed:
            errors = feed.communicate(timeout=PATIENCE)[1].decode()
        assert feed.returncode == 1 and words in errors and errors.strip().isprintable()
        assert not os.path.exists(lab.address)


@host_only
@pytest.mark.parametrize(
    ("ending", "words"), [(b"FRAME\n123", "is cut off"), (b"noise\n", "the line FRAME")]
)
def test_broken_input_reaches_consumers_as_a_failure_after_the_whole_frames(lab, ending, words):
    with feeding(lab, y4m("W2 H2", [b"abcdef"] * 2) + ending, "--wait-for-clients=1") as feed:
        frames = subscriber(lab)
        assert [frames.get().index for _ in range(2)] == [0, 1]
        with pytest.raises(cudaipc.ProducerLost, match=f"Frame 2 .* {words}"):
            frames.get()
        assert feed.wait(PATIENCE) == 1


@host_only
def test_a_signal_ends_a_feed_that_waits_for_input_and_frees_its_address(lab):
    arguments = ["feed", lab.address, "--ipc-mode=host", "--history=3"]
    with tools.running(lab, "cudaipc", *arguments, stdin=subprocess.PIPE) as feed:
        feed.stdin.write(y4m("W2 H2", [b"abcdef"] * 5))
        store = cudaipc.FrameStore(lab.address, connection_timeout=0)
        wait_until(lambda: (store.first, store.last) == (2, 4), "the frames")
    assert not os.path.exists(lab.address)


# With FFmpeg, and without GStreamer


@host_only
@needs_ffmpeg
@pytest.mark.parametrize("pixels", ["yuv420p", "yuvj422p", "yuv444p12le", "gray", "gray16le"])
def test_ffmpeg_reads_back_what_it_fed(lab, pixels):
    source = f"-f lavfi -i testsrc=size=66x38:rate=25 -frames:v 4 -pix_fmt {pixels}"
    data = programs.ffmpeg(source, "-strict -1 -f yuv4mpegpipe -")
    with feeding(lab, data, "--no-sync", "--wait-for-clients=1") as feed:
        cat(lab, "--delivery=lossless")
        assert feed.wait(PATIENCE) == 0
    back = programs.ffmpeg("-i", lab.folder / "out.y4m", "-f rawvideo -")
    assert back == programs.ffmpeg(source, "-f rawvideo -")


@host_only
def test_a_build_without_the_plugin_has_a_whole_command_that_loads_no_gstreamer(lab):
    program = lab.runtime.build / "tests/cudaipc-without-gstreamer"
    libraries = tools.run(lab, "ldd", program).stdout
    assert "libpng" in libraries and "libgst" not in libraries and "libglib" not in libraries
    report = json.loads(tools.run(lab, program, "doctor", "--json").stdout)
    assert report["ok"] and report["gstreamer"] is None
    arguments = ["feed", lab.address, "--ipc-mode=host", "--history=1"]
    with tools.running(lab, program, *arguments, stdin=subprocess.PIPE) as feed:
        white = bytes([235] * 4 + [128] * 2)
        feed.stdin.write(y4m("W2 H2", [white]))
        tools.run(lab, program, "snapshot", lab.address, "frame.png", "--timeout=30")
        picture = Image.open(io.BytesIO((lab.folder / "frame.png").read_bytes()))
        assert np.all(np.asarray(picture) == 255)
        assert cat(lab, "--last=1", program=program)[1] == [white]
        assert "I420 2x2" in tools.run(lab, program, "list", lab.folder, "--timeout=30").stdout
