"""A sink's ts-offset, and a peer whose clock has an offset."""

import subprocess
import time

import pytest

from harness import quoted
from harness.peers import FakeProducer

pytestmark = pytest.mark.transports("host")

MILLISECOND = 10**6
SECOND = 10**9
FRAME = SECOND // 30


def instant(frame):
    return frame["base-time"] + frame["running-time"]


def test_ts_offset_moves_a_frames_instant_and_render_delay_does_not(lab):
    offset = 3600 * SECOND
    producer = lab.producer("limit=3", f"ts-offset={offset} render-delay={5 * MILLISECOND}")
    producer.wait_for_stat("published", 3)
    consumer = lab.consumer(check="record=true")
    consumer.wait_for_frames(1)
    start = producer.command("base-time", element="sink")
    assert instant(consumer.frames[0]) == start + 2 * FRAME + offset


def test_ts_offset_holds_back_a_stream_that_waited_for_its_consumer(lab):
    offset = 600 * MILLISECOND
    producer = lab.producer("limit=1", "wait-for-clients=1 sync=true")
    time.sleep(0.8)  # with a delay above the offset, GstBaseSink itself holds nothing back
    consumer = lab.consumer("delivery=lossless", "record=true")
    consumer.wait_for_frames(1)
    producer.set("sink", "ts-offset", offset)
    producer.allow(2)
    consumer.wait_for_frames(2)
    first, second = consumer.frames
    due = instant(first) + FRAME + offset
    assert second["base-time"] + second["arrival"] >= due
    assert instant(second) == due


@pytest.mark.parametrize("seconds", [-60, 3600])
def test_the_stream_of_an_old_producer_on_another_clock_starts_as_it_comes(lab, seconds):
    with FakeProducer(lab.address) as producer:
        consumer = lab.consumer("delivery=lossless", "record=true sync=true")
        producer.go_through("set_format")
        sent = time.monotonic_ns()
        for number in range(5):
            producer.post(clock_time=sent + seconds * SECOND + number * FRAME, duration=FRAME)
        consumer.wait_for_frames(5)
        consumer.finish()
    start = instant(consumer.frames[0])
    assert sent <= start <= time.monotonic_ns()
    assert [instant(frame) - start for frame in consumer.frames] == [n * FRAME for n in range(5)]


@pytest.mark.transports("sim-mmap")
@pytest.mark.parametrize(("producer_offset", "consumer_offset"), [(0, -60), (3600, 0)])
def test_a_stock_sink_in_another_time_namespace_is_shown(lab, producer_offset, consumer_offset):
    def unshare(seconds):
        return ["unshare", "-cTf", "--kill-child", f"--monotonic={seconds}"]

    if subprocess.run([*unshare(-60), "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this machine has no time namespaces")
    sink = f"cudaipcsink address={quoted(lab.address)} ipc-mode=mmap"
    producer = lab.process("stock", plugins="stock", wrap=unshare(producer_offset))
    producer.launch(f"{lab.stampsrc('is-live=true')} ! {sink}")
    lab.consumer(check="sync=true", wrap=unshare(consumer_offset)).wait_for_frames(10)
