"""Which frames a consumer gets, and that every other one is counted."""

import time

import pytest

from harness import NO_GPU, QUICK, require_all_frames, require_losses_counted, step

pytestmark = pytest.mark.sanitize
io_modes = pytest.mark.parametrize("io_mode", ["copy", "import"])


@io_modes
def test_lossless_gives_a_slow_consumer_every_frame_and_then_eos(lab, io_mode):
    producer = lab.producer("num-buffers=200", "wait-for-clients=1 max-stall-ms=-1")
    consumer = lab.consumer(f"delivery=lossless io-mode={io_mode}", "sleep-us=300 hold=2")
    consumer.finish_at_eos()
    producer.finish_at_eos()
    require_all_frames(consumer, 200)
    sent, received = producer.stats(), consumer.stats()
    assert (sent["published"], sent["sent"], sent["dropped"]) == (200, 200, 0)
    assert (received["received"], received["dropped"]) == (200, 0)
    assert sent["transport"] == received["transport"] == lab.transport.mode
    assert received["protocol"] == "cudaipc-1"
    assert not producer.seen("warning") + consumer.seen("warning")


@pytest.mark.transports(*NO_GPU)
def test_a_full_lossless_queue_holds_the_producer_back(lab):
    producer = lab.producer("num-buffers=100", "wait-for-clients=1 max-stall-ms=-1")
    consumer = lab.consumer("delivery=lossless buffer-size=5", "limit=10")
    producer.wait_for_stat("published", 16)
    time.sleep(0.1)
    # 10 are read, 1 is in the stalled sink and 5 are queued. A frame joins the queue only once the
    # GPU has written it, so up to 3 more may have been on their way when the last found room.
    assert producer.stats()["published"] <= 16 + 3 * lab.transport.cuda
    consumer.allow(-1)
    consumer.wait_for_eos()
    require_all_frames(consumer, 100)


def test_a_producer_that_exits_at_eos_leaves_a_lossless_consumer_every_frame(lab):
    producer = lab.producer("num-buffers=12", "wait-for-clients=1 max-stall-ms=-1")
    producer.command("exit-at-end")
    consumer = lab.consumer("delivery=lossless io-mode=import buffer-size=16", "sleep-us=20000")
    assert producer.wait_for_exit() == 0
    consumer.wait_for_eos()
    require_all_frames(consumer, 12)


@pytest.mark.transports(*QUICK)
def test_frames_queued_for_a_latest_consumer_outlive_their_producer(lab):
    producer = lab.producer("num-buffers=5", "wait-for-clients=1")
    consumer = lab.consumer("buffer-size=8", "limit=0")
    producer.finish_at_eos()
    consumer.allow(-1)
    consumer.wait_for_eos()
    require_all_frames(consumer, 5)


@pytest.mark.parametrize("buffer_size", [1, 4])
@pytest.mark.transports(*NO_GPU)
def test_latest_resumes_with_the_newest_frames_after_a_stall(lab, buffer_size):
    producer = lab.producer("limit=0")
    consumer = lab.join(producer, f"buffer-size={buffer_size}", "limit=0 record=true")
    producer.allow(1)
    consumer.wait_for_stat("received", 1)
    producer.allow(500)
    producer.wait_for_stat("dropped", 499 - buffer_size)
    consumer.allow(-1)
    consumer.wait_for_number(499)
    assert consumer.numbers == [0, *range(500 - buffer_size, 500)]
    require_losses_counted(consumer, 500)


def test_every_frame_that_latest_drops_is_counted_on_both_sides(lab):
    producer = lab.producer("num-buffers=2000", "wait-for-clients=1")
    consumer = lab.consumer("io-mode=import", "sleep-us=2000 hold=3 limit=1")
    producer.wait_for_stat("dropped", 1)
    consumer.allow(-1)
    consumer.finish_at_eos()
    producer.finish_at_eos()
    require_losses_counted(consumer, 2000)
    assert consumer.report()["last"] == 1999
    assert producer.stats()["sent"] == consumer.stats()["received"]
    assert producer.stats()["dropped"] == consumer.stats()["dropped"] > 0


def test_each_of_many_consumers_gets_the_delivery_that_it_chose(lab):
    count = 1 if lab.transport.driver == "gpu" else 4
    lab.producer("num-buffers=300", f"wait-for-clients={2 * count} max-stall-ms=-1")
    modes = ["io-mode=import", "io-mode=copy"] * 2
    lossless = [lab.consumer(f"delivery=lossless {mode}", "hold=2") for mode in modes[:count]]
    latest = [lab.consumer(mode, "sleep-us=3000") for mode in modes[:count]]
    for consumer in lossless + latest:
        consumer.wait_for_eos()
        require_losses_counted(consumer, 300)
    for consumer in lossless:
        require_all_frames(consumer, 300)


@pytest.mark.transports(*QUICK)
def test_the_sink_reports_each_consumer_and_notifies_their_number(lab):
    producer = lab.producer("limit=0")
    producer.command("watch", element="sink", property="num-clients")
    holder = lab.join(producer, "io-mode=import", "hold=2")
    stalled = lab.join(producer, "delivery=lossless buffer-size=8", "limit=0")
    step(producer, [holder], 5)
    wanted = {
        holder.pid: {"delivery": "latest", "sent": 5, "queued": 0, "held": 2},
        stalled.pid: {"delivery": "lossless", "sent": 1, "queued": 4, "dropped": 0},
    }

    def as_wanted():
        found = {each["pid"]: each for each in producer.stats()["consumers"]}
        return all(wanted[pid].items() <= found[pid].items() for pid in wanted)

    producer.wait_until(as_wanted, f"the consumers to be {wanted}")

    def notified():
        return [event["property-value"] for event in producer.seen("notify")]

    producer.wait_until(lambda: notified()[-1:] == [2], "a notification of 2 clients")
    holder.finish()
    producer.wait_until(lambda: notified()[-1] == 1, "a notification of 1 client")


@pytest.mark.transports(*NO_GPU)
def test_eos_comes_when_the_stream_ends_while_the_producer_lives_on(lab):
    producer = lab.producer("limit=3")
    consumer = lab.join(producer)
    consumer.wait_for_number(2)
    producer.end_stream()
    consumer.wait_for_eos()
    producer.wait_for_eos()
    assert producer.running


@pytest.mark.transports(*QUICK)
def test_a_stream_without_frames_ends_with_eos(lab):
    producer = lab.producer("limit=0")
    consumer = lab.join(producer, "delivery=lossless")
    producer.end_stream()
    assert consumer.finish_at_eos()["check"]["frames"] == 0


@pytest.mark.transports(*QUICK)
def test_wait_for_clients_holds_the_first_frame_until_all_have_joined(lab):
    producer = lab.producer("num-buffers=20", "wait-for-clients=2")
    early = lab.join(producer, "delivery=lossless")
    late = lab.consumer("delivery=lossless", state="paused")
    time.sleep(0.2)
    assert producer.stats()["published"] == early.report()["frames"] == 0
    late.set_state("playing")
    for consumer in (early, late):
        consumer.wait_for_eos()
        require_all_frames(consumer, 20)


@pytest.mark.transports("host")
def test_no_burst_of_late_frames_follows_wait_for_clients(lab):
    lab.producer("num-buffers=16", "wait-for-clients=1 sync=true")
    consumer = lab.consumer("delivery=lossless", state="null")
    time.sleep(0.7)  # longer than the whole stream
    start = time.monotonic()
    consumer.set_state("playing")
    consumer.wait_for_eos()
    assert time.monotonic() - start >= 14 / 30
    require_all_frames(consumer, 16)


@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize("delivery", ["latest", "lossless"])
def test_frames_beyond_max_rate_are_never_sent(lab, delivery):
    caps = lab.caps(rate="100/1")
    producer = lab.producer("num-buffers=80", "wait-for-clients=2 sync=true", caps=caps)
    limited = lab.consumer(f"max-rate=10 delivery={delivery} buffer-size=16")
    unlimited = lab.consumer("delivery=lossless buffer-size=80")
    for process in (limited, unlimited, producer):
        process.finish_at_eos()
    require_all_frames(unlimited, 80)
    require_losses_counted(limited, 80)
    stats = limited.stats()
    assert stats["received"] == 8  # the frames are due over 0.8 s
    assert stats["dropped"] == 0
    assert producer.stats()["sent"] == 80 + stats["received"]


@pytest.mark.transports(*QUICK)
def test_busy_poll_delivers_the_same_frames_and_can_be_stopped(lab):
    producer = lab.producer("limit=100", "wait-for-clients=1")
    consumer = lab.consumer("busy-poll=true delivery=lossless")
    consumer.wait_for_number(99)
    consumer.finish()
    require_all_frames(consumer, 100)
    producer.wait_for_clients(0)


@io_modes
@pytest.mark.parametrize("context", ["shared", "separate"])
def test_sink_and_source_work_in_one_process(lab, context, io_mode):
    producing = f"{lab.stampsrc('num-buffers=60')} ! {lab.sink('wait-for-clients=1 async=false')}"
    source = lab.src(f"delivery=lossless io-mode={io_mode}")
    consuming = f"{source} ! stampsink name=check hold=3 async=false"
    process = lab.process()
    if context == "shared":
        process.launch(f"{producing} {consuming}").finish_at_eos()
    else:
        process.launch(producing).launch(consuming, pipeline="second").wait_for_eos(2)
        process.finish()
    require_all_frames(process, 60)


@pytest.mark.sanitize
@pytest.mark.transports("host")
@pytest.mark.parametrize("why", ["num-buffers", "asked", "downstream"])
def test_a_lossless_source_that_has_sent_eos_holds_nobody_back(lab, why):
    producer = lab.producer("num-buffers=50 limit=0", "max-stall-ms=-1")
    other = lab.join(producer, "delivery=lossless", "record=true")
    source = "delivery=lossless" + " num-buffers=5" * (why == "num-buffers")
    ended = lab.join(producer, source, via="identity eos-after=5" * (why == "downstream"))
    if why == "asked":
        ended.command("eos", element="src")
    producer.allow(-1)
    ended.wait_for_eos()
    other.wait_for_eos()
    require_all_frames(other, 50)
