"""Noticing a camera that has stopped: the frame age, the stall time-out, and metrics."""

import json
import logging
import re
import time

import pytest

import cudaipc
from harness import QUICK, require_words, tools, wait_until
from workers import SHAPE, is_stamped, publisher, stamped, subscriber

host_only = pytest.mark.transports("host")
# A busy machine can make a healthy producer look frozen. So tests in which it must not take this.
LONG_STALL = 3


def camera(lab, frames=1, **how):
    producer = lab.producer(f"limit={frames}", **how)
    producer.wait_for_stat("published", frames)
    return producer


def stat(lab):
    return json.loads(
        tools.run(lab, "cudaipc", "stat", lab.address, "--json", "--interval=.01").stdout
    )


# The frame age


@host_only
def test_every_report_has_the_age_of_the_last_frame(lab):
    producer, consumer = lab.producer("limit=0"), lab.consumer()
    wait_until(lambda: cudaipc.streams(lab.folder, timeout=30), "the socket")
    frames = subscriber(lab)

    def ages():
        in_elements = (each.stats()["frame-age"] for each in (producer, consumer))
        seconds = [None if age is None else age / 1e9 for age in in_elements]
        return [*seconds, frames.stats.frame_age, stat(lab)["frame_age"]]

    assert ages() == [None] * 4
    for count in (1, 2):
        began = time.monotonic()
        producer.allow(count)
        consumer.wait_for_frames(count)
        frames.get()
        time.sleep(0.3)
        assert all(0.3 <= age <= time.monotonic() - began for age in ages())
    assert "frame age" in tools.run(lab, "cudaipc", "stat", lab.address, "--interval=.01").stdout


@host_only
def test_a_publishers_age_counts_from_the_call_and_not_from_the_frames_own_time(lab):
    with publisher(lab) as out:
        assert out.stats.frame_age is None
        began = time.monotonic()
        out.publish(stamped(0, SHAPE), clock_time=1)
        assert 0 < out.stats.frame_age <= time.monotonic() - began


# The stall time-out


@pytest.mark.transports(*QUICK)
def test_a_frozen_producer_is_an_error_of_the_element(lab):
    producer = camera(lab)
    consumer = lab.consumer("stall-timeout=1")
    consumer.wait_for_frames(1)
    producer.freeze()
    require_words(consumer.wait_for_error(), lab.address, "frozen", "stall-timeout")


@host_only
def test_a_frozen_producer_raises_after_its_last_frames_and_no_sooner_than_the_time_out(lab):
    producer = camera(lab)
    frames = subscriber(lab, stall_timeout=1)
    frames.get()
    producer.allow(3)
    producer.wait_for_stat("published", 3)
    producer.freeze()
    assert is_stamped(frames.get(), 1)
    began = time.monotonic()
    assert is_stamped(frames.get(), 2)
    with pytest.raises(cudaipc.ProducerLost, match="is frozen"):
        frames.get()
    assert time.monotonic() - began >= 1


@host_only
def test_a_freeze_that_is_over_by_the_next_read_ends_nothing(lab):
    producer = camera(lab)
    frames = subscriber(lab, stall_timeout=LONG_STALL)
    frames.get()
    producer.freeze()
    time.sleep(1.7 * LONG_STALL)
    producer.thaw()
    time.sleep(1.2 * LONG_STALL)
    with pytest.raises(cudaipc.Timeout):
        frames.get(timeout=0)
    producer.allow(2)
    assert is_stamped(frames.get(), 1)


@host_only
def test_a_producer_that_was_frozen_before_anybody_connected_is_noticed(lab):
    camera(lab).freeze()
    with pytest.raises(cudaipc.ProducerLost, match="is frozen"):
        subscriber(lab, stall_timeout=0.1).get()


@host_only
def test_a_quiet_camera_is_one_warning_and_the_stream_goes_on(lab, caplog):
    producer = camera(lab)
    consumer = lab.consumer(f"stall-timeout={LONG_STALL}")
    frames = subscriber(lab, stall_timeout=LONG_STALL)
    skipping = lab.folder / "skipping"
    lab.producer("is-live=true", address=skipping)
    rare = lab.consumer(f"stall-timeout={LONG_STALL} max-rate=0.001", address=skipping)
    rare.wait_for_frames(1)
    frames.get()
    with caplog.at_level(logging.WARNING, "cudaipc"), pytest.raises(cudaipc.Timeout):
        frames.get(timeout=2.2 * LONG_STALL)
    wait_until(lambda: "has been quiet" in caplog.text, "the warning")
    [warning] = consumer.wait_until(lambda: consumer.seen("warning"), "a warning")
    require_words(warning["text"], "is running", "quiet")
    assert not rare.seen("warning")
    producer.allow(2)
    consumer.wait_for_number(1)
    assert is_stamped(frames.get(), 1)


@host_only
def test_with_reconnect_a_consumer_goes_on_after_a_thaw_a_restart_and_a_replacement(lab):
    producer = camera(lab, address=lab.folder / "first")
    (lab.folder / "socket").symlink_to("first")
    consumer = lab.consumer("stall-timeout=0.2 reconnect=on-error")
    consumer.wait_for_frames(1)

    def freeze():
        seen = len(consumer.seen("warning"))
        producer.freeze()
        consumer.wait_until(
            lambda: any("is frozen" in each["text"] for each in consumer.seen("warning")[seen:]),
            "the warning",
        )

    freeze()
    producer.thaw()
    producer.allow(2)
    consumer.wait_for_number(1)
    freeze()
    producer.kill()
    producer = camera(lab, 5, address=lab.folder / "first")
    consumer.wait_for_number(4)
    freeze()
    camera(lab, 9, address=lab.folder / "second")
    (lab.folder / "link").symlink_to("second")
    (lab.folder / "link").replace(lab.address)
    consumer.wait_for_number(8)


@host_only
def test_a_live_batcher_notices_a_frozen_camera(lab):
    producer = camera(lab)
    prepare = cudaipc.Transform(width=8, height=8)
    options = {"transform": prepare, "reconnect": "never", "stall_timeout": 1}
    with cudaipc.LiveBatcher([lab.address], **options) as cameras:
        cameras.get()
        producer.freeze()
        with pytest.raises(cudaipc.ProducerLost, match="is frozen"):
            cameras.get()


@host_only
def test_a_stall_time_out_that_cannot_work_is_refused(lab):
    for seconds in (-1, 0.01, 1e9, float("nan")):
        with pytest.raises(cudaipc.InvalidArgument, match="stall_timeout"):
            subscriber(lab, stall_timeout=seconds)
    assert "0.1 seconds" in lab.consumer("stall-timeout=0.0001").wait_for_error()


# Metrics

LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'


def metrics(lab, *addresses):
    """Each sample's labels and value, by its metric. It checks the format as Prometheus would."""
    found = {}
    for line in tools.run(lab, "cudaipc", "stat", "--prometheus", *addresses).stdout.splitlines():
        assert line.isprintable()
        if line.startswith("# HELP "):
            continue
        if declared := re.fullmatch(r"# TYPE cudaipc_(\w+) (counter|gauge)", line):
            name = declared[1]
            assert name not in found and name.endswith("_total") == (declared[2] == "counter")
            found[name] = []
            continue
        sample = re.fullmatch(rf"cudaipc_{name}{{((?:{LABEL},?)+)}} (?P<value>\S+)", line)
        labels = {key: re.sub(r"\\(.)", r"\1", text) for key, text in re.findall(LABEL, sample[1])}
        assert labels not in [known for known, _ in found[name]]
        found[name].append((labels, float(sample["value"])))
    return found


@host_only
def test_metrics_cover_several_streams_and_those_that_are_down(lab):
    odd, absent = str(lab.folder / 'a"} 1\n\\'), str(lab.folder / "z")
    with publisher(lab, address=odd) as out:
        readers = [subscriber(lab, address=odd) for _ in range(2)]
        wait_until(lambda: out.num_clients == 2, "the consumers")
        for number in range(3):
            out.publish(stamped(number, SHAPE))
        held = readers[0].get()
        found = metrics(lab, odd, absent, odd)
        for reader in readers:
            reader.close()
    stream = {"address": odd.replace("\n", "?")}
    assert held and found["up"] == [(stream, 1), ({"address": absent}, 0)]
    assert found["frames_published_total"] == [(stream, 3)] and found["consumers"] == [(stream, 2)]
    assert found["frame_age_seconds"][0][1] > 0 and "RGB" in found["info"][0][0]["caps"]
    [(labels, lag)] = found["consumer_lag_frames"]
    assert (labels["delivery"], lag) == ("lossless", 5)
