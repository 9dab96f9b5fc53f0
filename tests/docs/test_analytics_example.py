"""examples/analytics.py, between four cameras and a viewer in another process."""

import signal
import sys
import time

import numpy as np
import pytest

import cudaipc
import workers
from clips.programs import have_ffmpeg
from harness import quoted, wait_until
from workers import Program, in_child, needs

pytestmark = [needs("torch"), pytest.mark.transports("host", "gpu-mmap")]

EXAMPLE = workers.SUPPORT.parents[1] / "examples/analytics.py"
SIZES = [(320, 180), (256, 192), (192, 256), (400, 224)]
SIDE = 16
PERIOD = 10**9 // 30


def place(number, width, height):
    """Within 16 frames, no two places are near each other. None is in the zone."""
    return (number * 7 % 16 + 1) * width // 26, 20 + number * 5 % 16 * (height - 40) // 16


def picture(width, height, x, y):
    pixels = np.full((height, width, 3), 40, np.uint8)
    pixels[y : y + SIDE, x : x + SIDE] = 255
    return pixels


def start(lab, sizes):
    cameras = [
        workers.publisher(
            lab,
            address=lab.folder / f"cam{i}",
            width=width,
            height=height,
            framerate=30,
            history=180,
        )
        for i, (width, height) in enumerate(sizes)
    ]
    detector = Program(lab, sys.executable, EXAMPLE, *(each.address for each in cameras))
    wait_until(lambda: all(each.num_clients for each in cameras), "the detector", 120)
    return cameras, detector


def stop(detector):
    detector.child.send_signal(signal.SIGINT)
    detector.finish()


def test_it_has_under_60_lines(lab):
    assert len(EXAMPLE.read_text().splitlines()) < 60


@in_child
def test_with_a_slow_detector_and_drops_every_box_is_on_its_own_frame(lab):
    cameras, detector = start(lab, SIZES)
    branches = [
        lab.src("delivery=lossless buffer-size=64 io-mode=import", camera.address, f"src{i}")
        + f" ! cudaipcoverlay results={quoted(f'{camera.address}.results')} max-wait-ms=600000 ! "
        + lab.sink(
            "wait-for-clients=1 max-stall-ms=-1 async=false", lab.folder / f"{i}", f"sink{i}"
        )
        for i, camera in enumerate(cameras)
    ]
    viewer = lab.process("viewer").launch(" ".join(branches))
    screens = [workers.subscriber(lab, address=lab.folder / f"{i}") for i in range(len(SIZES))]
    viewer.wait_until(lambda: all(each.num_clients == 2 for each in cameras), "the viewer")

    marked = []
    for first in range(0, 48, 6):
        # In every other round the detector is so slow that it must miss frames.
        if first % 12:
            detector.freeze()
        for number in range(first, first + 6):
            for camera, size in zip(cameras, SIZES, strict=True):
                camera.publish(picture(*size, *place(number, *size)))
            time.sleep(0.005)
        detector.child.send_signal(signal.SIGCONT)
        for number in range(first, first + 6):
            for screen, size in zip(screens, SIZES, strict=True):
                frame, (x, y) = screen.get(), place(number, *size)
                drawn = (np.asarray(frame.download()) != picture(*size, x, y)).any(2)
                marked.append(drawn.any())
                assert frame.source.index == number and (marked[-1] or number % 6 != 5)
                if marked[-1]:
                    # Below its label, the drawing is the target's outline.
                    rows, columns = np.nonzero(drawn[y + 4 :])
                    found = columns.min(), columns.max() + 1, y + 4 + rows.max() + 1
                    assert np.abs(np.subtract(found, (x, x + SIDE, y + SIDE))).max() <= 2
    assert not all(marked)
    stop(detector)
    viewer.finish()


@pytest.mark.skipif(not have_ffmpeg(), reason="needs the ffmpeg command")
@in_child
def test_the_five_seconds_before_an_event_are_saved(lab):
    (camera,), detector = start(lab, SIZES[:1])
    places = [place(number, *SIZES[0]) for number in range(199)] + [(290, 80)]
    began = time.monotonic_ns()
    for number, each in enumerate(places):
        camera.publish(picture(*SIZES[0], *each), clock_time=began + number * PERIOD)
    assert detector.line() == "saved cam0-199.mp4"
    stop(detector)
    video = cudaipc.Video(lab.folder / "cam0-199.mp4", device="cpu")
    assert (len(video), video.fps) == (150, 30)
    for frame, each in zip(video, places[50:], strict=True):
        assert np.array_equal(np.asarray(frame) > 150, picture(*SIZES[0], *each) > 150)
