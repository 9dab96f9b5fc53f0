"""Tags and custom events keep their place, and the producer may pause, flush and seek."""

import pytest

from harness import QUICK, require_all_frames, step

pytestmark = [pytest.mark.sanitize, pytest.mark.transports(*QUICK)]

FRAME = 10**9 // 30


def story(consumer):
    """The frames, tags and custom events in their order, as (kind, frame number)."""
    told = []
    for each in consumer.seen("frame", "stream-event"):
        if each["event"] == "frame":
            told.append(("frame", each["number"]))
        elif each["type"] == "tag":
            digits = "".join(filter(str.isdigit, each["content"]["taglist"]))
            told.append(("tag", int(digits)))
        elif each.get("name") == "stamp":
            told.append(("custom", each["content"]["number"]))
    return told


@pytest.mark.parametrize("stamp", ["", "gpu-delay-us=2000"], ids=["prompt", "slow-gpu"])
def test_tags_and_custom_events_arrive_between_the_same_frames(lab, stamp):
    producer = lab.producer(f"limit=0 num-buffers=20 event-interval=3 {stamp}")
    consumer = lab.join(producer, "delivery=lossless buffer-size=8", "record=true sleep-us=500")
    producer.allow(-1)
    consumer.wait_for_eos()
    wanted = []
    for number in range(20):
        wanted += [("tag", number), ("custom", number)] * (number % 3 == 0) + [("frame", number)]
    assert story(consumer) == wanted
    assert producer.stats()["skipped-events"] == consumer.stats()["skipped-events"] == 0


def test_an_event_that_cannot_cross_is_skipped_and_counted(lab):
    producer = lab.producer("limit=0 num-buffers=2 event-interval=1 opaque-event=true")
    consumer = lab.join(producer, "delivery=lossless", "record=true")
    producer.allow(-1)
    consumer.wait_for_eos()
    assert story(consumer) == [("tag", 0), ("frame", 0), ("tag", 1), ("frame", 1)]
    assert producer.stats()["skipped-events"] == 2


def test_events_survive_in_order_when_the_frames_around_them_are_dropped(lab):
    producer = lab.producer("limit=0 num-buffers=100 event-interval=10")
    consumer = lab.join(producer, "buffer-size=2", "record=true limit=0")
    producer.allow(-1)
    producer.wait_for_stat("dropped", 90)
    consumer.allow(-1)
    consumer.wait_for_eos()
    told = story(consumer)
    assert [number for kind, number in told if kind == "custom"] == list(range(0, 100, 10))
    assert [number for _, number in told] == sorted(number for _, number in told)


def test_a_late_joiner_gets_the_newest_tags_but_no_past_custom_event(lab):
    producer = lab.producer("limit=26 event-interval=10")
    producer.wait_for_stat("published", 26)
    consumer = lab.consumer(check="record=true")
    consumer.wait_for_frames(1)
    assert story(consumer) == [("tag", 20), ("frame", 25)]


def test_consumers_carry_on_when_the_producer_pauses_and_resumes(lab):
    producer = lab.producer(
        "num-buffers=60", "wait-for-clients=1 sync=true", caps=lab.caps(rate="200/1")
    )
    consumer = lab.consumer("delivery=lossless", "record=true")
    for frames in (5, 20):
        consumer.wait_for_frames(frames)
        producer.set_state("paused")
        producer.wait_until(lambda: producer.command("settled"), "the pause")
        producer.set_state("playing")
    consumer.wait_for_eos()
    require_all_frames(consumer, 60)
    times = [frame["pts"] for frame in consumer.frames]
    assert times == sorted(set(times))


def test_a_paused_lossless_consumer_resumes_where_it_was(lab):
    lab.producer("num-buffers=600", "wait-for-clients=1 max-stall-ms=-1")
    consumer = lab.consumer("delivery=lossless io-mode=import", "sleep-us=100")
    for frames in range(10, 400, 20):
        consumer.wait_for_frames(frames)
        consumer.set_state("paused")
        consumer.set_state("playing")
    consumer.wait_for_eos()
    require_all_frames(consumer, 600)


def test_an_idle_consumer_survives_quick_pauses(lab):
    producer = lab.producer("limit=0")
    consumer = lab.join(producer)
    for frames in range(1, 30):
        consumer.set_state("paused")
        consumer.set_state("playing")
        step(producer, [consumer], frames)
    require_all_frames(consumer, 29)


@pytest.mark.parametrize("timestamps", ["clock", "original"])
def test_consumers_carry_on_when_the_producer_seeks(lab, timestamps):
    producer = lab.producer("limit=0")
    consumer = lab.join(producer, f"delivery=lossless timestamps={timestamps}", "record=true")
    step(producer, [consumer], 5)
    for made, number in ((10, 300), (15, 30)):
        assert producer.command("seek", position=number * FRAME)
        producer.allow(made)
        consumer.wait_for_frames(made)
    assert consumer.numbers == [*range(5), *range(300, 305), *range(30, 35)]
    assert consumer.report()["unmarked-gaps"] == 0
    assert not consumer.seen("eos")
    times = [frame["pts"] for frame in consumer.frames]
    if timestamps == "clock":
        assert times == sorted(set(times))
    else:
        assert times == [number * FRAME for number in consumer.numbers]
        segments = [each for each in consumer.seen("stream-event") if each["type"] == "segment"]
        assert [each["start"] for each in segments[-2:]] == [300 * FRAME, 30 * FRAME]


def test_a_seek_interrupts_a_producer_that_a_lossless_consumer_holds_back(lab):
    producer = lab.producer(sink="wait-for-clients=1 max-stall-ms=-1")
    consumer = lab.consumer("delivery=lossless", "limit=1")
    producer.wait_for_stat("published", 5)
    assert producer.command("seek", position=90000 * FRAME)
    consumer.allow(20)
    consumer.wait_for_number(90000)


def test_a_flush_of_the_consumer_returns_and_its_stream_goes_on(lab):
    producer = lab.producer("limit=0")
    consumer = lab.join(producer, "delivery=lossless")
    step(producer, [consumer], 3)
    assert consumer.command("flush", element="src")
    step(producer, [consumer], 6)
    require_all_frames(consumer, 6)


def test_events_after_a_flush_of_the_consumer_need_no_frame_behind_them(lab):
    via = "identity name=gate"
    producer = lab.producer("limit=0 num-buffers=4 event-interval=3", via=via)
    consumer = lab.join(producer, "timestamps=original", "record=true")
    step(producer, [consumer], 1)
    assert consumer.command("flush", element="src")
    producer.set("gate", "drop-probability", 1.0)
    producer.allow(-1)
    consumer.wait_for_eos()
    assert ("custom", 3) in story(consumer)


def test_a_producer_that_seeks_after_its_end_serves_new_consumers(lab):
    producer = lab.producer("limit=3")
    producer.wait_for_stat("published", 3)
    producer.command("eos", element="stamp")
    producer.wait_for_eos()
    assert producer.command("seek", position=100 * FRAME)
    producer.allow(6)
    producer.wait_for_stat("published", 6)
    lab.consumer().wait_for_number(102)
