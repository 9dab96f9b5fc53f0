"""Each program in examples/ does what it says."""

import hashlib
import re
import signal
import sys

import numpy as np
import pytest
from PIL import Image

import clips
import videos
import workers
from harness import QUICK
from harness.stamps import stamp
from workers import SHAPE, Program, needs, stamped

EXAMPLES = workers.SUPPORT.parents[1] / "examples"
PATIENT = "wait-for-clients=1 max-stall-ms=-1"

with_torch = pytest.mark.transports("host", "gpu-mmap")


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_the_c_consumer_reads_every_frame_and_tells_a_crash_from_the_end(lab):
    program = lab.runtime.build / "examples/consumer"
    producer = lab.producer("num-buffers=5", PATIENT)
    assert Program(lab, program, lab.address).finish().splitlines() == [
        f"frame {number}: 64x48 NV12, mean {stamp(number, 0, 48, 64).mean():.2f}"
        for number in range(5)
    ]
    producer.finish()

    producer = lab.producer("limit=1", PATIENT)
    consumer = Program(lab, program, lab.address, status=1)
    producer.wait_for_stat("sent", 1)
    producer.kill()
    consumer.finish()
    assert "killed" in consumer.stderr


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_the_embedding_application_relays_a_stream_where_stock_is_installed_too(lab):
    relayed = str(lab.folder / "relayed, with 'quotes'")
    lab.producer("num-buffers=20", PATIENT)
    consumer = lab.consumer("delivery=lossless", "record=true", address=relayed)
    program = lab.runtime.build / "examples/embed"
    output = Program(lab, program, lab.address, relayed, env=lab.environment("both")).finish()
    consumer.wait_for_eos()
    assert consumer.numbers == list(range(20))
    assert {"clients: 1", "received: 20", "published: 20"} <= set(output.splitlines())


@needs("torch")
@with_torch
def test_the_batched_worker_carries_on_while_a_camera_is_offline(lab):
    def camera(name, width):
        caps = lab.caps("RGB", width, 48)
        return lab.producer("is-live=true", caps=caps, address=str(lab.folder / name))

    def wait_for_results(name, count):
        while count:
            address, _, _, brightness = worker.line().split()
            assert 120 < float(brightness) < 135
            count -= address == name

    camera("front", 64)
    back = camera("back", 96)
    worker = Program(lab, sys.executable, EXAMPLES / "cameras.py", "front", "back", "never")
    wait_for_results("back", 2)
    back.kill()
    wait_for_results("front", 10)
    camera("back", 128)
    wait_for_results("back", 5)
    worker.child.send_signal(signal.SIGINT)
    worker.finish()
    assert "back" in worker.stderr


@needs("torch")
@with_torch
def test_the_annotating_worker_publishes_pixels_and_metas_back_into_a_pipeline(lab):
    marked = str(lab.folder / "marked")
    lab.producer("num-buffers=10", PATIENT, caps=lab.caps("RGB"))
    consumer = lab.consumer("delivery=lossless", "record=true digest=true", address=marked)
    Program(lab, sys.executable, EXAMPLES / "annotate.py", lab.address, marked).finish()
    consumer.wait_for_eos()
    assert len(consumer.frames) == 10
    for number, frame in enumerate(consumer.frames):
        region, note = frame["metas"]
        pixels = stamped(number, SHAPE)
        tiles = pixels.reshape(3, 16, 4, 16, 3).sum(axis=(1, 3, 4))
        x, y = region["x"], region["y"]
        assert tiles[y // 16, x // 16] == tiles.max() and note["source-frame"] == number
        pixels[y : y + 16, x : x + 16] ^= 255
        assert frame["digest"] == hashlib.md5(pixels).hexdigest()


@needs("torch")
@with_torch
def test_the_prefetch_loop_gives_each_step_its_own_frames_of_each_camera(lab):
    names = ["h264", "h264-size-changes", "h264-starts-mid-gop-ts"]
    script = Program(lab, sys.executable, EXAMPLES / "prefetch.py", *map(clips.path, names))
    lines = script.finish().splitlines()
    means = [[picture.mean() for picture in videos.pictures_of(name)] for name in names]
    assert len(lines) == min(map(len, means)) - 21
    for first, line in enumerate(lines):
        indices, results = line.split(":")
        assert indices == f"frames {list(range(first, first + 22, 7))}"
        wanted = [sum(each[first : first + 22 : 7]) / 4 for each in means]
        assert list(map(float, results.split())) == pytest.approx(wanted, abs=0.1)


@needs("torch")
@with_torch
def test_the_tracker_reads_every_frame_from_the_click_in_both_directions(lab):
    env = workers.with_stand_ins(lab.environment())
    arguments = (clips.path("h264"), 20, 50, 60, "config.yaml", "weights.pt")
    output = Program(lab, sys.executable, EXAMPLES / "track.py", *arguments, env=env).finish()
    found = [list(map(int, re.findall(r"\d+", line))) for line in output.splitlines()]
    assert [index for index, _ in found] == [*range(20, 48), *range(20, -1, -1)]
    for index, pixels in found:
        red = np.array(Image.fromarray(videos.pictures_of("h264")[index]).resize((64, 64)))[..., 0]
        assert (red > 125).sum() <= pixels <= (red > 122).sum()  # ImageNet's mean is 123.7.
