"""The last seconds of a live history: its bounds, its times, and pins."""

import concurrent.futures
import random
import signal
import struct
import time

import numpy as np
import pytest

import cudaipc
import workers
from harness import peers, require_words, tools, wait_until
from harness.watchdog import PATIENCE
from workers import SHAPE, in_child, is_stamped, publisher, stamped

host_only = pytest.mark.transports("host")
MS = 1_000_000
# Each such frame fills a region.
LARGE = {"format": "RGBA", "width": 1024, "height": 512}
LARGE_PICTURE = np.zeros((512, 1024, 4), np.uint8)
PINS, PIN, FETCH_PINNED, FETCH_FAILED, SPAN = 128, 46, 48, 75, 80


def publish(out, numbers):
    for number in numbers:
        out.publish(stamped(number, SHAPE), clock_time=(1000 + 40 * number) * MS)


def is_evicted(store, index):
    try:
        store[index]
    except cudaipc.NoSuchFrame:
        return True
    return False


@host_only
def test_the_bounds_are_those_of_the_moment_and_wait_for_no_frame(lab):
    with publisher(lab, history=5) as out, cudaipc.FrameStore(lab.address) as store:
        assert (store.first, store.last) == (None, None)
        with pytest.raises(cudaipc.NoSuchFrame, match="none yet"):
            store.index_at(0)
        for number in range(20):
            publish(out, [number])
            assert (store.first, store.last) == (max(number - 4, 0), number)


@host_only
@pytest.mark.parametrize(("history", "oldest"), [(5, 5), (-1, 0)])
def test_index_at_gives_the_frame_that_was_current(lab, history, oldest):
    with publisher(lab, history=history, memory_budget=8 << 20) as out:
        publish(out, range(10))
        store = cudaipc.FrameStore(lab.address)
        due = store[7].clock_time
        assert [store.index_at(due + lag) for lag in (-1, 0, 39.9 * MS, 40 * MS)] == [6, 7, 7, 8]
        assert [store.index_at(time) for time in (-5, 0, 10**30)] == [oldest, oldest, 9]
        with pytest.raises(cudaipc.InvalidArgument):
            store.index_at(float("nan"))


@in_child
def test_pinned_frames_outlast_the_history_for_their_reader_alone(lab):
    with publisher(lab, history=20) as out:
        publish(out, range(30))
        store, other = cudaipc.FrameStore(lab.address), cudaipc.FrameStore(lab.address)
        with store.pin() as pin:
            assert pin.indices == range(10, 30) and len(pin) == 20
            publish(out, range(30, 100))
            assert [frame.index for frame in pin if is_stamped(frame)] == list(range(10, 30))
            assert store.first == 80 and is_evicted(store, 30) and is_evicted(other, 10)
        assert is_evicted(store, 10)


@host_only
def test_a_pin_reaches_into_the_future_up_to_twice_the_history(lab):
    with publisher(lab, history=10) as out:
        publish(out, range(15))
        store = cudaipc.FrameStore(lab.address)
        pin, cut_short = store.pin(2, 10**9), store.pin(22, 30)
        assert pin.indices == range(5, 25) and not store.pin(0, 3) and not store.pin(9, 7)
        publish(out, range(15, 27))
        out.finish()
        assert [frame.index for frame in pin if is_stamped(frame)] == list(range(5, 25))
        assert [frame.index for frame in cut_short] == list(range(22, 27))


@host_only
def test_a_slice_keeps_its_first_frames_while_it_waits_for_its_last(lab):
    with publisher(lab, history=10) as out, concurrent.futures.ThreadPoolExecutor() as pool:
        publish(out, range(10))
        with cudaipc.FrameStore(lab.address) as store:
            pinned, pin = concurrent.futures.Future(), store._pin
            store._pin = lambda *span, **how: (pin(*span, **how), pinned.set_result(True))[0]
            batch = pool.submit(lambda: np.asarray(store[0:18]))
            pinned.result(workers.PATIENCE)
            publish(out, range(10, 60))
            assert np.array_equal(batch.result(), [stamped(n, SHAPE) for n in range(18)])
            with pytest.raises(cudaipc.NoSuchFrame, match="evicted"):
                cudaipc.FrameStore(lab.address)[45:55]


@host_only
def test_threads_read_their_pins_whole_while_frames_are_evicted_under_them(lab):
    def read(seed):
        for _ in range(30):
            with store.pin() as pin:
                kept = pin.indices
                for index in random.Random(seed).sample(kept, len(kept)):
                    assert is_stamped(store[index], index)
                batch = np.asarray(store[kept.start : kept.stop])
                assert np.array_equal(batch, [stamped(index, SHAPE) for index in kept])

    lab.producer(sink="history=12", caps=lab.caps("RGB")).wait_for_stat("history", 12)
    with cudaipc.FrameStore(lab.address) as store, concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(read, range(3)))


@host_only
def test_closed_dropped_and_departed_pins_give_their_memory_back(lab):
    with publisher(lab, history=4, **LARGE) as out:
        store, pins = cudaipc.FrameStore(lab.address), []
        for turn in range(12):
            pins.append(store.pin())
            for _ in range(4):
                out.publish(LARGE_PICTURE)
            if turn % 3 == 0:
                pins[-1].close()
            elif turn % 3 == 1:
                pins.pop()
            else:
                store.close()
                wait_until(lambda: out.num_clients == 0, "the reader to leave")
                store = cudaipc.FrameStore(lab.address)
            assert store.last == 4 * turn + 3
            assert out.stats.bytes <= 11 * LARGE_PICTURE.nbytes


@host_only
def test_a_pin_that_fills_the_budget_costs_its_reader_and_not_the_stream(lab):
    with publisher(lab, history=4, memory_budget=4 * LARGE_PICTURE.nbytes, **LARGE) as out:
        for _ in range(4):
            out.publish(LARGE_PICTURE)
        store = cudaipc.FrameStore(lab.address)
        with store.pin():
            for _ in range(4):
                out.publish(LARGE_PICTURE)
            with pytest.raises(cudaipc.Evicted, match="memory-budget"):
                store.get(0)
        assert (out.stats.published, out.stats.evicted) == (8, 1)


@host_only
def test_pins_past_the_limit_are_refused_and_the_store_goes_on(lab):
    with publisher(lab, history=2) as out:
        publish(out, range(2))
        store = cudaipc.FrameStore(lab.address)
        pins = [store.pin() for _ in range(256)]
        with pytest.raises(cudaipc.InvalidArgument, match="256 pins"):
            store.pin()
        pins.pop()
        assert is_stamped(next(iter(store.pin())), 0)
        with pytest.raises(cudaipc.InvalidArgument):
            store.pin(-1)


@host_only
def test_a_reader_that_breaks_the_rules_of_pins_harms_only_itself(lab):
    with publisher(lab, history=2) as out:
        publish(out, range(3))
        with peers.FakeConsumer(lab.address).join(delivery=peers.STORE, features=PINS) as reader:
            reader.send(FETCH_PINNED, peers.pack("Q", 0))
            assert struct.unpack_from("=Q", reader.expect(FETCH_FAILED)) == (0,)
            for number in range(256):
                reader.send(PIN, peers.pack("QQQ", number, 0, peers.NONE - 1))
                assert struct.unpack("=QQQ", reader.expect(SPAN)) == (number, 1, 5)
            reader.send(PIN, peers.pack("QQQ", 256, 0, 1))
            reason, why = reader.last_word()
        assert reason == peers.VIOLATION and "too many pins" in why
        assert is_stamped(cudaipc.FrameStore(lab.address)[2], 2)


@host_only
def test_a_question_to_a_frozen_producer_is_answered_when_it_thaws(lab):
    producer = workers.start_store(lab, 6, history=4)
    with concurrent.futures.ThreadPoolExecutor() as pool, cudaipc.FrameStore(lab.address) as store:
        assert store.last == 5
        producer.freeze()
        pin = pool.submit(store.pin)
        time.sleep(0.2)  # The wait is made of many short calls, which must share one request.
        producer.child.send_signal(signal.SIGCONT)
        assert pin.result().indices == range(2, 6)


@host_only
def test_a_question_to_a_producer_that_stays_frozen_times_out(lab):
    producer = workers.start_store(lab, 6, history=4)
    with cudaipc.FrameStore(lab.address, connection_timeout=3) as store:
        assert store.last == 5
        producer.freeze()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            questions = (lambda: store.last, lambda: store.index_at(1), store.pin)
            try:
                for answer in list(map(pool.submit, questions)):
                    assert isinstance(answer.exception(PATIENCE), cudaipc.Timeout)
            finally:
                producer.child.send_signal(signal.SIGCONT)
        assert store.first == 2


@host_only
def test_a_video_on_demand_has_bounds_but_no_times(lab):
    with cudaipc.serve(tools.CLIP, lab.address, on_demand=True, ipc_mode="host") as store:
        assert (store.first, store.last, store.pin(100).indices) == (0, 119, range(100, 120))
        with pytest.raises(cudaipc.NoSuchFrame, match="on demand"):
            store.index_at(time.monotonic_ns())


@host_only
def test_a_producer_without_pins_is_never_sent_one(lab):
    with peers.FakeProducer(lab.address) as producer:
        store = cudaipc.FrameStore(lab.address)
        producer.go_through("greet")
        producer.expect(peers.HELLO)
        producer.send(peers.WELCOME, peers.pack("IQIIq", 1, 0, 0, 0, 5))
        producer.send(peers.PROGRESS, peers.pack("QQ?", 3, 8, False))
        for ask in (lambda: store.first, lambda: store.index_at(1), store.pin):
            with pytest.raises(cudaipc.Refused) as refusal:
                ask()
            require_words(str(refusal.value), "1.0.0", "update")
        with pytest.raises(cudaipc.NoSuchFrame):
            store[0:2]
        store.close()
        while received := producer.receive():
            assert received[0] in (peers.AWAIT, peers.LEAVE)
