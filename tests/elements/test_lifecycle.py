"""Any start order works, and no state change waits for a peer."""

import signal
import time

import pytest

from harness import NO_GPU, QUICK, require_all_frames, require_words, step, usage
from harness.runtime import gstreamer_version

pytestmark = [pytest.mark.sanitize, pytest.mark.transports(*QUICK)]


def test_a_consumer_may_start_before_the_socket_exists(lab):
    consumer = lab.consumer("delivery=lossless")
    time.sleep(0.1)
    lab.producer("num-buffers=10", "wait-for-clients=1")
    consumer.wait_for_eos()
    require_all_frames(consumer, 10)


def test_a_consumer_may_start_before_the_producer_has_caps(lab):
    producer = lab.producer("num-buffers=10", "wait-for-clients=1", state="null")
    producer.command("state", element="sink", to="paused")
    consumer = lab.consumer("delivery=lossless connection-timeout=1")
    time.sleep(1.3)  # a producer that is there, but silent, is not a time-out
    producer.set_state("playing")
    consumer.wait_for_eos()
    require_all_frames(consumer, 10)


@pytest.mark.transports(*NO_GPU)
@pytest.mark.parametrize("delivery", ["latest", "lossless"])
def test_a_consumer_that_joins_in_mid_stream_starts_with_the_newest_frame(lab, delivery):
    producer = lab.producer("limit=100")
    producer.wait_for_stat("published", 100)
    consumer = lab.join(producer, f"delivery={delivery}")
    step(producer, [consumer], 105)
    require_all_frames(consumer, 6, first=99)
    assert consumer.stats()["dropped"] == 0


def test_a_consumer_that_joins_after_the_end_gets_eos(lab):
    lab.producer("num-buffers=5").wait_for_eos()
    assert lab.consumer().finish_at_eos()["check"]["frames"] <= 1


@pytest.mark.transports("host")
def test_nobody_at_the_address_is_an_error_after_connection_timeout(lab):
    start = time.monotonic()
    consumer = lab.consumer("connection-timeout=1")
    require_words(consumer.wait_for_error(), lab.address, "connection-timeout")
    assert time.monotonic() - start >= 1


@pytest.mark.parametrize("meanwhile", ["nobody-listens", "another-producer-stops"])
def test_what_happens_before_a_paused_source_plays_does_not_end_it(lab, meanwhile):
    earlier = None if meanwhile == "nobody-listens" else lab.producer("limit=1")
    consumer = lab.consumer("connection-timeout=1", state="paused")
    time.sleep(1.3)
    if earlier:
        earlier.finish()
    lab.producer("first=100 limit=1").wait_for_stat("published", 1)
    consumer.set_state("playing")
    consumer.wait_for_number(100)


def test_linger_keeps_the_value_that_the_sink_started_with(lab):
    producer = lab.producer("limit=1 num-buffers=2")
    producer.wait_for_stat("published", 1)
    producer.set("sink", "linger", True)
    producer.allow(-1)
    producer.wait_for_eos()


@pytest.mark.parametrize("peer", ["absent", "frozen-before-greeting", "frozen-in-mid-stream"])
def test_a_source_changes_state_and_answers_queries_whatever_its_producer_does(lab, peer):
    producer = None if peer == "absent" else lab.producer("is-live=true")
    if peer == "frozen-before-greeting":
        producer.freeze()
    consumer = lab.consumer("io-mode=import delivery=lossless")
    if peer == "frozen-in-mid-stream":
        consumer.wait_for_frames(2)
        producer.freeze()
    for state in ("paused", "playing", "ready", "playing", "null", "paused"):
        assert consumer.set_state(state)
        assert "video/x-raw" in consumer.command("caps", element="src")
    consumer.finish()


@pytest.mark.parametrize("waiting_for", ["clients", "room", "delivery"])
def test_a_waiting_sink_changes_state_at_once(lab, waiting_for):
    stamp = "num-buffers=3" if waiting_for == "delivery" else ""
    producer = lab.producer(f"limit=0 {stamp}", "wait-for-clients=1 max-stall-ms=-1")
    if waiting_for != "clients":
        consumer = lab.join(producer, "delivery=lossless")
        consumer.expects_errors = True  # the producer leaves before it has read its frames
        consumer.freeze()
    producer.allow(-1)
    producer.wait_for_stat("published", 0 if waiting_for == "clients" else 3)
    producer.wait_until(lambda: producer.command("settled"), "the preroll")
    for state in ("paused", "playing", "paused", "null"):
        assert producer.set_state(state)
        producer.wait_until(lambda: producer.command("settled"), f"the change to {state}")


def test_ready_ends_the_stream_and_the_next_run_starts_afresh_with_new_settings(lab):
    producer = lab.producer("limit=3", "wait-for-clients=1")
    first = lab.consumer("delivery=lossless")
    first.wait_for_frames(3)
    producer.set_state("ready")
    first.wait_for_eos()
    elsewhere = f"{lab.address}-2"
    producer.set("sink", "address", elsewhere)
    producer.set_state("playing")
    producer.wait_until(lambda: producer.command("settled"), "the preroll")
    second = lab.consumer("delivery=lossless", address=elsewhere)
    second.wait_for_number(2)
    require_all_frames(second, 3)


def test_a_sink_that_failed_works_again_after_ready(lab):
    producer = lab.producer("limit=1", "memory-budget=100")
    producer.wait_for_error()
    producer.set_state("ready")
    producer.set("sink", "memory-budget", 0)
    producer.set_state("playing")
    lab.consumer().wait_for_frames(1)


def test_a_producer_that_is_stopped_by_sigint_is_eos_for_its_consumers(lab):
    producer = lab.producer("is-live=true")
    consumer = lab.consumer()
    consumer.wait_for_frames(2)
    producer.interrupt()
    assert producer.wait_for_exit() == 0
    consumer.wait_for_eos()


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_frames_stay_valid_after_both_pipelines_are_gone(lab):
    producer = lab.producer("limit=12", "wait-for-clients=1")
    consumer = lab.consumer("delivery=lossless io-mode=import", "hold=-1")
    consumer.wait_for_frames(12)
    consumer.command("destroy")
    producer.allow(200)
    producer.wait_for_stat("published", 200)
    assert consumer.recheck()["changed"] == 0
    producer.finish()
    report = consumer.recheck()
    assert (report["held"], report["rechecked"], report["changed"]) == (12, 24, 0)


@pytest.mark.transports("sim-legacy", "gpu-legacy")
def test_legacy_memory_is_not_freed_under_a_consumer_that_holds_it(lab):
    producer = lab.producer("limit=4", "wait-for-clients=1")
    consumer = lab.consumer("delivery=lossless io-mode=import", "hold=-1")
    consumer.wait_for_frames(4)
    consumer.command("destroy")
    producer.command("destroy")
    report = consumer.recheck()
    assert (report["held"], report["changed"]) == (4, 0)


@pytest.mark.transports(*NO_GPU)
def test_no_fd_would_leak_into_a_child_process(lab):
    producer = lab.producer("limit=0", caps=lab.caps("RGBA", 1024, 768), state="null")
    consumer = lab.consumer("io-mode=import", "hold=3", state="null")
    before = [usage.inheritable_fds(process) for process in (producer, consumer)]
    producer.set_state("playing")
    consumer.set_state("playing")
    step(producer, [consumer], 6)
    for process, known in zip((producer, consumer), before, strict=True):
        new = usage.inheritable_fds(process).items() - known.items()
        assert [target for _, target in new if "cudaipc" in target] == []
        sockets = [target for _, target in new if "socket" in target]
        # In 1.24 every GstBufferPool has a socket pair of GStreamer's, which is not closed on exec.
        has_old_pool = process is producer and gstreamer_version().startswith("1.24.")
        assert len(sockets) == (2 if has_old_pool else 0), sockets


def test_the_elements_leave_sigpipe_alone(lab):
    """The tests that kill a peer then show that no write raises it."""
    producer = lab.producer("limit=1")
    consumer = lab.consumer()
    consumer.wait_for_frames(1)
    assert not any(usage.handles(process, signal.SIGPIPE) for process in (producer, consumer))


def cycle(process, count, one_run):
    """Goes from PLAYING to NULL `count` times, which must leave no fd, thread or mapping behind."""

    def holdings():
        return len(usage.fds(process)), usage.shared_bytes(process)

    for index in range(count):
        assert process.set_state("playing")
        if index % 2 == 0:  # the other runs are cut short at once
            one_run()
        assert process.set_state("null")
        if index == 4:
            before, threads = holdings(), usage.threads(process)
    process.wait_until(
        lambda: all(now <= then for now, then in zip(holdings(), before, strict=True)),
        lambda: f"{holdings()} to fall to {before}",
    )
    assert usage.threads(process) <= threads + 4  # GLib keeps a few idle ones


cycle_counts = pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])


@cycle_counts
@pytest.mark.transports(*NO_GPU)
def test_a_source_survives_many_playing_null_cycles(lab, count):
    producer = lab.producer("is-live=true", caps=lab.caps(rate="200/1"))
    consumer = lab.consumer("io-mode=import", state="null")
    cycle(consumer, count, lambda: consumer.wait_for_frames(consumer.report()["frames"] + 1))
    producer.wait_for_clients(0)


@cycle_counts
@pytest.mark.transports(*NO_GPU)
def test_a_sink_survives_many_playing_null_cycles(lab, count):
    producer = lab.producer("limit=3", state="null")
    consumer = lab.consumer("io-mode=import", state="null")

    def serve_a_frame():
        frames = consumer.report()["frames"]
        consumer.set_state("null")
        consumer.set_state("playing")
        consumer.wait_for_frames(frames + 1)

    consumer.expects_errors = True  # it may find a producer that is just leaving
    cycle(producer, count, serve_a_frame)
