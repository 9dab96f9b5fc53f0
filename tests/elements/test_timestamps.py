"""Times, offsets, flags and latency."""

import itertools
import time

import pytest

from harness import QUICK, require_all_frames, step
from harness.watchdog import PATIENCE

pytestmark = pytest.mark.transports("host")

MILLISECOND = 10**6
SECOND = 10**9
FRAME = SECOND // 30
DISCONT, CORRUPTED, MARKER, DELTA_UNIT, TFF = 1 << 6, 1 << 8, 1 << 9, 1 << 13, 1 << 21
# A queue that overflows no sooner than a watchdog ends the test.
LONG_QUEUE = "buffer-size=1000"


def rising(values):
    return all(earlier < later for earlier, later in itertools.pairwise(values))


def column(frames, name):
    return [frame[name] for frame in frames]


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize("io_mode", ["copy", "import"])
def test_original_timestamps_offsets_and_flags_arrive_unchanged(lab, io_mode):
    lab.producer("first=1000 num-buffers=40 details=true", "wait-for-clients=1")
    source = f"delivery=lossless timestamps=original io-mode={io_mode}"
    consumer = lab.consumer(source, "record=true")
    consumer.wait_for_eos()
    require_all_frames(consumer, 40, first=1000)
    for index, frame in enumerate(consumer.frames):
        number = frame["number"]
        assert (frame["dts"], frame["pts"]) == (index * FRAME, index * FRAME + MILLISECOND)
        assert (frame["duration"], frame["offset-end"]) == (FRAME, number + 1)
        periods = {DELTA_UNIT: 2, MARKER: 3, TFF: 5, CORRUPTED: 7}
        flags = sum(flag for flag, period in periods.items() if number % period == 1)
        assert frame["flags"] & (sum(periods) | DISCONT) == flags | (DISCONT if index == 0 else 0)


def test_the_frame_index_stands_in_for_a_missing_offset(lab):
    lab.producer("first=500 num-buffers=10 offsets=false", "wait-for-clients=1")
    consumer = lab.consumer("delivery=lossless", "record=true")
    consumer.wait_for_eos()
    assert column(consumer.frames, "offset") == list(range(10))


def test_discont_marks_the_first_frame_and_each_gap_and_nothing_else(lab):
    producer = lab.producer("limit=5")
    producer.wait_for_stat("published", 5)
    consumer = lab.join(producer, "buffer-size=2", "record=true limit=2")
    step(producer, [consumer], 6)
    producer.allow(7)
    consumer.wait_for_stat("received", 3)
    producer.allow(20)
    producer.wait_for_stat("published", 20)
    consumer.allow(-1)
    consumer.wait_for_number(19)
    assert consumer.numbers == [4, 5, 6, 18, 19]
    assert [frame["number"] for frame in consumer.frames if frame["flags"] & DISCONT] == [4, 18]


@pytest.mark.sanitize
@pytest.mark.parametrize("realtime", ["neither", "producer", "consumer"])
def test_clock_timestamps_name_the_same_instant_whatever_the_clocks(lab, realtime):
    sides = {
        "producer": lab.producer("is-live=true", "sync=true", state="null"),
        "consumer": lab.consumer(check="record=true", state="null"),
    }
    epochs = dict.fromkeys(sides, 0)
    if realtime in sides:
        sides[realtime].command("realtime-clock")
        epochs[realtime] = time.time_ns() - time.monotonic_ns()
    producer, consumer = sides.values()
    # The consumer plays first, because frames from before its start cannot keep their instants.
    consumer.set_state("playing")
    producer.set_state("playing")
    consumer.wait_for_frames(10)
    start = start_of_stream(lab, producer) - epochs["producer"]
    # Two clocks cannot be read at once, so how well they agree depends on the machine's load. To
    # mistake one for the other would be wrong by decades.
    tolerance = 0 if realtime == "neither" else PATIENCE * SECOND
    for instant in instants(consumer):
        assert abs(instant - epochs["consumer"] - start) <= tolerance
    assert rising(column(consumer.frames, "pts"))
    assert set(column(consumer.frames, "duration")) == {FRAME}


def start_of_stream(lab, producer):
    """When frame 0 of a live producer that syncs was due, on the producer's clock."""
    # A live source shifts its timestamps by however long its first frame took.
    witness = lab.consumer("timestamps=original", "record=true")
    witness.wait_for_frames(1)
    witness.finish()
    shift = witness.frames[0]["pts"] - witness.numbers[0] * FRAME
    latency = producer.get("sink", "processing-deadline")
    return producer.command("base-time", element="sink") + shift + latency


def instants(consumer):
    """When each frame is due on the consumer's clock, less its place in the stream."""
    return [
        frame["base-time"] + frame["running-time"] - frame["number"] * FRAME
        for frame in consumer.frames
    ]


@pytest.mark.parametrize(
    ("via", "buffer_size", "paused_frames"),
    [("", 3, 20), ("queue", 3, 20), ("", 300, 180)],
    ids=["direct", "behind-a-queue", "long-queue"],
)
def test_after_a_pause_a_latest_consumer_returns_to_the_producers_times(
    lab, via, buffer_size, paused_frames
):
    consumer = lab.consumer(f"buffer-size={buffer_size}", "record=true sync=true", via=via)
    producer = lab.producer("is-live=true", "sync=true")
    consumer.wait_for_frames(10)
    before = instants(consumer)[0]
    consumer.set_state("paused")
    resumed_at = producer.stats()["published"] + paused_frames
    producer.wait_for_stat("published", resumed_at)
    consumer.set_state("playing")
    consumer.wait_for_number(resumed_at + 10)
    consumer.wait_until(lambda: instants(consumer)[-1] == before, "the producer's times")
    assert rising(column(consumer.frames, "pts"))


def test_after_a_pause_a_lossless_consumer_keeps_the_frames_distances(lab):
    producer = lab.producer("is-live=true", "sync=true max-stall-ms=-1")
    consumer = lab.consumer("delivery=lossless max-rate=10 buffer-size=64", "record=true")
    consumer.wait_for_frames(5)
    consumer.set_state("paused")
    resumed_at = producer.stats()["published"] + 30
    producer.wait_for_stat("published", resumed_at)
    consumer.set_state("playing")
    consumer.wait_for_number(resumed_at)
    times = column(consumer.frames, "pts")[3:]
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) > 1.9 * FRAME


@pytest.mark.parametrize("delivery", ["latest", "lossless"])
def test_a_frame_that_comes_in_a_pause_is_not_stamped_into_the_future(lab, delivery):
    producer = lab.producer("limit=0 is-live=true", "sync=true")
    consumer = lab.join(producer, f"delivery={delivery}", "record=true")
    step(producer, [consumer], 3)
    producer.set_state("paused")
    consumer.set_state("paused")
    time.sleep(1.5)
    producer.set_state("playing")
    producer.allow(4)
    producer.wait_for_stat("published", 4)
    # The source takes the frame in its pause only if it was waiting for one by then.
    time.sleep(0.2)
    consumer.set_state("playing")
    consumer.wait_for_frames(4)
    frame = consumer.frames[-1]
    # Overdue frames keep their distances, which alone may put the fourth ahead of its arrival.
    assert frame["running-time"] <= frame["arrival"] + 3 * FRAME


def test_a_flush_of_the_consumer_keeps_the_producers_segment(lab):
    producer = lab.producer("", "sync=true")
    producer.wait_for_stat("published", 1)
    assert producer.command("seek", position=100 * SECOND)
    consumer = lab.consumer("timestamps=original", "record=true")
    consumer.wait_until(
        lambda: max(column(consumer.frames, "pts"), default=0) > 100 * SECOND, "the seek"
    )
    assert consumer.command("flush", element="src")
    consumer.wait_for_frames(consumer.report()["frames"] + 3)
    frame = consumer.frames[-1]
    assert frame["pts"] - frame["running-time"] == 100 * SECOND


def test_a_producer_that_ignores_the_clock_still_gives_rising_timestamps(lab):
    lab.producer("num-buffers=200", "wait-for-clients=1")
    consumer = lab.consumer("delivery=lossless", "record=true")
    consumer.wait_for_eos()
    assert rising(column(consumer.frames, "pts"))


@pytest.mark.parametrize(
    ("rate", "period", "source"),
    [("1/1", SECOND, ""), ("1/3", 3 * SECOND, ""), ("10/1", SECOND // 10, "max-rate=2")],
)
def test_a_file_that_waited_for_its_consumer_keeps_its_frames_distances(lab, rate, period, source):
    lab.producer("num-buffers=20", "wait-for-clients=1", caps=lab.caps(rate=rate))
    time.sleep(1.5)
    consumer = lab.consumer(f"delivery=lossless {source}", "record=true")
    consumer.wait_for_eos()
    first, *later = consumer.frames
    assert len(later) >= 3
    for frame in later:
        assert frame["pts"] - first["pts"] == frame["number"] * period


def test_slow_frames_that_are_overdue_keep_their_distances(lab):
    producer = lab.producer("limit=0 num-buffers=3", "async=false", caps=lab.caps(rate="2/3"))
    time.sleep(2.5)
    consumer = lab.join(producer, "delivery=lossless", "record=true")
    producer.allow(-1)
    consumer.wait_for_eos()
    assert column(consumer.frames, "pts") == [0, 1500 * MILLISECOND, 3 * SECOND]


def test_timestamps_follow_a_running_time_that_a_seek_in_another_branch_restarts(lab):
    lab.producer("is-live=true", "sync=true")
    consumer = lab.process("consumer").launch(
        f"{lab.src()} ! stampsink name=check record=true stampsrc ! fakesink name=other sync=true"
    )
    consumer.wait_for_frames(45)
    assert not consumer.command("seek", element="src", position=0)
    assert consumer.command("seek", element="other", position=0)
    began = consumer.frames[0]["base-time"]
    consumer.wait_until(lambda: consumer.frames[-1]["base-time"] != began, "a new base time")
    consumer.wait_for_frames(len(consumer.frames) + 3)
    falls = [b for a, b in itertools.pairwise(consumer.frames) if b["pts"] < a["pts"]]
    assert falls and all(frame["flags"] & DISCONT for frame in falls)
    assert falls[0]["running-time"] <= falls[0]["arrival"]


def test_a_file_that_played_on_during_the_wait_for_a_consumer_keeps_its_own_times(lab):
    display = "tee name=fork ! queue max-size-buffers=1 ! fakesink sync=true"
    via = f"identity drop-allocation=true ! {display} fork. ! queue leaky=2 max-size-buffers=1"
    lab.producer("", "wait-for-clients=1 async=false", via=via)
    time.sleep(2)
    consumer = lab.consumer("delivery=lossless", "record=true")
    consumer.wait_for_frames(10)
    # The first frame is delayed by the wait. The fresh frames after the drop must not be.
    assert instants(consumer)[-1] < instants(consumer)[0]


def test_the_source_is_live_and_reports_its_processing_deadline_as_latency(lab):
    lab.producer("limit=1")
    consumer = lab.consumer()
    consumer.wait_for_frames(1)
    latency = consumer.command("latency", element="src")
    assert (latency["live"], latency["min-latency"]) == (True, 20 * MILLISECOND)
    assert latency["max-latency"] is None or latency["max-latency"] >= latency["min-latency"]
    consumer.set("src", "processing-deadline", 75 * MILLISECOND)
    assert consumer.command("latency", element="src")["min-latency"] == 75 * MILLISECOND


def test_a_new_processing_deadline_takes_effect_while_playing(lab):
    lab.producer("is-live=true", "sync=true")
    consumer = lab.consumer("buffer-size=64", "record=true sync=true")
    consumer.wait_for_frames(2)
    consumer.set("src", "processing-deadline", 400 * MILLISECOND)

    def is_held_back(frame):
        return frame["arrival"] >= frame["running-time"] + 400 * MILLISECOND

    consumer.wait_until(
        lambda: sum(map(is_held_back, consumer.frames[-20:])) == 20, "the sink to wait for each"
    )


@pytest.mark.parametrize("seconds_late", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_a_late_joiner_records_a_valid_file_and_no_frame_is_stamped_late(lab, seconds_late):
    producer = lab.producer("is-live=true", "sync=true", caps=lab.caps("I420"))
    for second in range(1, seconds_late + 1):
        producer.wait_for_stat("published", 30 * second)
    start = start_of_stream(lab, producer)
    joined = time.monotonic_ns()
    muxer = "video/x-raw ! matroskamux ! filesink location=clip.mkv"
    recorder = lab.process("recorder").launch(f"{lab.src(LONG_QUEUE)} ! {muxer}")
    player = lab.consumer(LONG_QUEUE, "sync=true record=true")
    recorder.wait_for_stat("received", 30)
    player.wait_for_frames(1)
    producer.end_stream()
    recorded = recorder.finish_at_eos()["src"]["received"]
    elapsed = time.monotonic_ns() - joined

    player.wait_for_eos()
    assert player.report()["missing"] == 0
    # A sink drops a frame whose timestamp has passed, so none may be due before it was sent.
    assert min(instants(player)) >= start
    assert player.frames[0]["running-time"] <= player.frames[0]["arrival"]

    reading = "filesrc location=clip.mkv ! matroskademux ! stampsink name=check record=true"
    reader = lab.process("reader").launch(reading)
    reader.wait_for_eos()
    times = column(reader.frames, "pts")
    assert reader.numbers == list(range(reader.numbers[0], reader.numbers[0] + recorded))
    assert reader.numbers[0] >= 30 * seconds_late - 1
    assert rising(times)
    assert times[0] <= elapsed
    assert abs(reader.command("duration") - recorded * FRAME) <= 3 * FRAME
