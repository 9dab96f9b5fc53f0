"""A crash is never EOS, and reconnect carries on with the next producer."""

import time

import pytest

from harness import NO_GPU, QUICK, quoted, require_words, step, usage

pytestmark = pytest.mark.sanitize


@pytest.mark.parametrize("delivery", ["latest", "lossless"])
@pytest.mark.transports(*NO_GPU)
def test_a_killed_producer_is_an_error_that_says_so(lab, delivery):
    producer = lab.producer()
    consumer = lab.consumer(f"delivery={delivery}")
    consumer.wait_for_frames(20)
    producer.kill()
    require_words(consumer.wait_for_error(), "producer", "killed", "reconnect")


@pytest.mark.transports("host")
def test_a_producer_that_is_killed_before_its_first_frame_is_an_error_too(lab):
    producer = lab.producer("limit=0")
    consumer = lab.join(producer)
    producer.kill()
    require_words(consumer.wait_for_error(), "producer", "killed")


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_held_frames_outlive_a_killed_producer_and_its_successor(lab):
    producer = lab.producer("limit=0")
    consumer = lab.join(producer, "io-mode=import reconnect=on-error", "hold=-1")
    step(producer, [consumer], 4)
    producer.kill()
    consumer.set("check", "hold", 0)
    successor = lab.producer("first=100 limit=0")
    successor.wait_for_clients(1)
    step(successor, [consumer], 20)
    report = consumer.recheck()
    assert (report["held"], report["rechecked"], report["changed"]) == (4, 4, 0)


@pytest.mark.parametrize("reconnect", ["on-error", "always"])
@pytest.mark.transports(*NO_GPU)
def test_reconnect_carries_on_with_other_caps_and_rising_timestamps(lab, reconnect):
    consumer = lab.consumer(f"reconnect={reconnect} io-mode=import", "record=true")
    shapes = [("NV12", 64, 48), ("RGBA", 33, 17), ("RGBA", 33, 17)]
    for run, shape in enumerate(shapes):
        producer = lab.producer(f"first={100 * run} limit=0", caps=lab.caps(*shape))
        producer.wait_for_clients(1)
        step(producer, [consumer], 3)
        producer.kill()
    frames = consumer.frames
    assert consumer.numbers == [0, 1, 2, 100, 101, 102, 200, 201, 202]
    assert [(f["format"], f["width"], f["height"]) for f in frames[::3]] == shapes
    assert [frame["pts"] for frame in frames] == sorted({frame["pts"] for frame in frames})
    assert consumer.report()["unmarked-gaps"] == 0
    assert consumer.stats()["reconnects"] == 2
    assert len(consumer.seen("warning")) >= 2
    assert not consumer.seen("eos")


@pytest.mark.transports("sim-mmap", "gpu-mmap")
def test_reconnect_follows_a_change_of_transport(lab):
    consumer = lab.consumer("reconnect=always io-mode=import")
    for run, mode in enumerate(["mmap", "host", "legacy"]):
        producer = lab.producer(f"first={100 * run} limit=0", f"ipc-mode={mode}")
        producer.wait_for_clients(1)
        step(producer, [consumer], 3)
        assert consumer.stats()["transport"] == mode
        producer.finish()


@pytest.mark.transports("host")
def test_on_error_ends_at_eos_and_always_waits_for_the_next_stream(lab):
    first = lab.producer("num-buffers=3", "wait-for-clients=2")
    ending = lab.consumer("reconnect=on-error delivery=lossless")
    staying = lab.consumer("reconnect=always delivery=lossless", "record=true")
    ending.wait_for_eos()
    first.wait_for_eos()
    time.sleep(0.3)  # room to rejoin the finished stream, which it must not
    first.finish()
    lab.producer("first=100 num-buffers=3", "wait-for-clients=1")
    staying.wait_for_number(102)
    assert staying.numbers == [0, 1, 2, 100, 101, 102]
    assert not staying.seen("eos")


@pytest.mark.transports("host")
def test_reconnect_waits_past_connection_timeout(lab):
    consumer = lab.consumer("reconnect=on-error connection-timeout=1")
    time.sleep(1.3)
    lab.producer("limit=1")
    consumer.wait_for_frames(1)


@pytest.mark.parametrize("state", ["playing", "paused"])
@pytest.mark.parametrize("reconnect", ["never", "on-error"])
@pytest.mark.transports(*NO_GPU)
def test_an_idle_or_paused_consumer_lets_go_of_a_dead_producers_memory(lab, state, reconnect):
    frame_bytes = 1024 * 768 * 4
    producer = lab.producer("limit=0", caps=lab.caps("RGBA", 1024, 768))
    consumer = lab.join(producer, f"io-mode=import reconnect={reconnect}")
    consumer.expects_errors = True
    step(producer, [consumer], 5)
    assert usage.shared_bytes(consumer) >= frame_bytes
    consumer.set_state(state)
    producer.kill()
    consumer.wait_until(
        lambda: consumer.stats()["regions"] == 0 and usage.shared_bytes(consumer) < frame_bytes,
        "the regions to be unmapped",
    )
    assert [target for target in usage.fds(consumer).values() if "memfd:" in target] == []


@pytest.mark.transports("host")
def test_a_sink_that_fails_is_an_error_for_its_consumers(lab):
    caps = [lab.caps(), lab.caps("RGBA", 2048, 2048)]
    producer = lab.producer("limit=0 own-pool=true", "memory-budget=8000000", caps=caps)
    consumer = lab.join(producer)
    step(producer, [consumer], 1)
    producer.expects_errors = True
    producer.allow(2)
    producer.wait_for_error()
    producer.finish()
    require_words(consumer.wait_for_error(), "memory-budget")


@pytest.mark.transports("host")
@pytest.mark.parametrize("after", ["", "! queue"], ids=["direct", "behind-a-queue"])
@pytest.mark.parametrize("application", ["stops", "lives-on"])
def test_an_error_upstream_of_the_sink_is_an_error_and_not_eos(lab, after, application):
    producer = lab.producer("limit=0", via=f"identity error-after=4 {after}")
    producer.expects_errors = True
    consumer = lab.join(producer)
    step(producer, [consumer], 1)
    producer.allow(-1)
    cause = producer.wait_for_error().splitlines()[0]
    if application == "stops":
        producer.finish()
    require_words(consumer.wait_for_error(), cause)


@pytest.mark.transports("host")
@pytest.mark.parametrize("ending", ["stop", "eos"])
def test_an_error_in_another_branch_counts_if_the_producer_stops_for_it(lab, ending):
    other = "stampsrc name=other limit=0 ! identity error-after=1 ! fakesink async=false"
    producer = lab.process("producer").launch(
        f"{lab.stampsrc('limit=0 num-buffers=4')} ! {lab.sink()} {other}"
    )
    consumer = lab.join(producer)
    step(producer, [consumer], 1)
    producer.allow(-1, element="other")
    cause = producer.wait_for_error().splitlines()[0]
    producer.wait_until(lambda: len(producer.seen("error")) == 2, "the source's own error")
    producer.allow(3 if ending == "stop" else -1)
    if ending == "eos":
        consumer.wait_for_eos()
    else:
        consumer.wait_for_number(2)
        producer.finish()
        require_words(consumer.wait_for_error(), cause)


@pytest.mark.transports("host")
def test_an_error_behind_a_tee_is_not_replaced_by_its_echo_from_the_source(lab):
    producer = lab.process("producer").launch(
        f"{lab.stampsrc('limit=0')} ! tee name=fork ! queue ! {lab.sink()} "
        "fork. ! identity error-after=2 ! fakesink async=false"
    )
    consumer = lab.join(producer)
    step(producer, [consumer], 1)
    producer.allow(-1)
    require_words(consumer.wait_for_error(), producer.wait_for_error().splitlines()[0])


@pytest.mark.transports("host")
def test_an_aggregators_first_stream_start_does_not_hide_an_earlier_error(lab):
    source = lab.stampsrc("limit=0", lab.caps("I420"))
    other = f"stampsrc name=other limit=0 caps={quoted(lab.caps('I420'))}"
    producer = lab.process("producer")
    producer.launch(
        f"{source} ! identity error-after=1 ! compositor name=mix ! {lab.sink('async=false')} "
        f"{other} ! mix."
    )
    producer.allow(-1)
    cause = producer.wait_for_error().splitlines()[0]
    producer.allow(1, element="other")
    producer.wait_for_stat("published", 1)
    consumer = lab.join(producer)
    consumer.expects_wrong_frames = True
    producer.finish()
    require_words(consumer.wait_for_error(), cause)


@pytest.mark.transports("host")
def test_a_stream_start_that_waited_in_a_queue_does_not_hide_a_later_error(lab):
    # The sink waits for its consumer, so all of both inputs is in the queue by then.
    producer = lab.process("producer").launch(
        f"concat name=both ! identity drop-allocation=true ! queue max-size-time=0 ! "
        f"{lab.sink('wait-for-clients=1 async=false')} stampsrc num-buffers=3 ! both. "
        "stampsrc first=3 ! identity error-after=3 ! both."
    )
    cause = producer.wait_for_error().splitlines()[0]
    require_words(lab.consumer("delivery=lossless").wait_for_error(), cause)


@pytest.mark.transports("host")
@pytest.mark.parametrize("reconnect", ["never", "on-error"])
def test_a_crash_is_still_a_crash_behind_a_relay(lab, reconnect):
    onward = f"{lab.address}-onward"
    origin = lab.producer("limit=1")
    relay = lab.process("relay").launch(f"{lab.src()} ! {lab.sink(address=onward)}")
    consumer = lab.consumer(f"reconnect={reconnect}", address=onward)
    consumer.wait_for_frames(1)
    origin.kill()
    relay.wait_for_error()
    relay.finish()
    if reconnect == "never":
        require_words(consumer.wait_for_error(), "killed")
    else:
        lab.producer("first=100 limit=1", address=onward)
        consumer.wait_for_number(100)
        assert not consumer.seen("eos")
