"""Consumers that are connected before a stream's first frame."""

import random
import signal

import pytest

import cudaipc
import workers
from harness import wait_until
from harness.peers import FakeConsumer
from harness.watchdog import PATIENCE
from workers import SHAPE, is_stamped, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")


def producer_without_caps(lab, sink=""):
    """It listens at once, and has its caps and all its frames the moment that the valve opens."""
    how = {"via": "valve name=valve drop=true", "env": {"CUDAIPC_LOG": "producer:debug"}}
    return lab.producer("limit=0 num-buffers=100", f"async=false {sink}", **how)


def start_frames(producer):
    producer.set("valve", "drop", "false")
    producer.allow(-1)


def read_all(lab, delivery):
    with subscriber(lab, delivery=delivery) as frames:
        indices = [frame.index for frame in frames if is_stamped(frame)]
        print(len(indices), frames.stats.dropped)


def connect_and_freeze(lab, producer, delivery):
    consumer = workers.start(lab, read_all, delivery=delivery)
    producer.wait_until(lambda: f"Process {consumer.pid} connected" in producer.stderr, "it")
    consumer.freeze()
    return consumer


def test_the_first_frame_waits_for_a_lossless_consumer_that_connected_before_the_caps(lab):
    producer = producer_without_caps(lab, "max-stall-ms=-1")
    consumer = connect_and_freeze(lab, producer, "lossless")
    start_frames(producer)
    producer.wait_until(lambda: producer.get("stamp", "made") > 0, "the first frame")
    consumer.child.send_signal(signal.SIGCONT)
    assert consumer.finish().split() == ["100", "0"]


@pytest.mark.parametrize("delivery", ["lossless", "latest"])
def test_frames_that_cannot_wait_for_an_early_consumer_are_counted_as_dropped(lab, delivery):
    producer = producer_without_caps(
        lab, "max-stall-ms=" + ("50" if delivery == "lossless" else "-1")
    )
    consumer = connect_and_freeze(lab, producer, delivery)
    start_frames(producer)
    producer.wait_for_eos()
    consumer.child.send_signal(signal.SIGCONT)
    assert consumer.finish().split() == ["1", "99"]
    assert producer.stats()["dropped"] == 99


def test_an_older_consumer_that_connected_before_the_first_frame_is_told_what_it_missed(lab):
    with publisher(lab) as out, FakeConsumer(lab.address) as early:
        for number in range(5):
            out.publish(stamped(number, SHAPE))
        _, record = early.join().take()
        assert (record.sequence, record.index) == (4, 4)
        early.close()


@pytest.mark.parametrize("seed", range(6))
def test_received_and_dropped_add_up_to_what_was_published_and_every_gap_is_marked(lab, seed):
    dice = random.Random(seed)
    with publisher(lab, max_stall_ms=int(PATIENCE * 1000)) as out:
        readers = []
        published = 0

        def join():
            delivery = dice.choice(["latest", "lossless"])
            size = 200 if delivery == "lossless" else dice.randint(1, 4)
            frames = subscriber(lab, delivery=delivery, buffer_size=size)
            wait_until(lambda: frames.stats.connected, "the connection")
            if published:
                wait_until(lambda: out.num_clients == len(readers) + 1, "the handshake")
            # A late joiner starts with the newest frame.
            readers.append((frames, delivery, max(published - 1, 0), []))

        def read(frames, seen, timeout):
            with frames.get(timeout) as frame:
                assert is_stamped(frame)
                assert frame.discont == (not seen or frame.index != seen[-1] + 1)
                seen.append(frame.index)

        join()
        while published < 100:
            choice = dice.random()
            if choice < 0.03:
                join()
            elif choice < 0.6:
                out.publish(stamped(published, SHAPE))
                published += 1
            else:
                frames, _, _, seen = dice.choice(readers)
                try:
                    read(frames, seen, 0)
                except cudaipc.Timeout:
                    continue
        for frames, delivery, first, seen in readers:
            while not seen or seen[-1] < 99:
                read(frames, seen, PATIENCE)
            assert len(seen) + frames.stats.dropped == 100 - first
            assert delivery == "latest" or seen == list(range(first, 100))
            frames.close()
