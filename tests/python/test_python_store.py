"""FrameStore and BatchReader."""

import contextlib
import itertools
import random
import sys

import numpy as np
import pytest

import cudaipc
import workers
from harness import NO_GPU, usage, wait_until
from workers import SHAPE, in_child, is_stamped, publisher, stamped, start_store

host_only = pytest.mark.transports("host")
MIB = 1 << 20


def read_in_random_order(lab, seed):
    store = cudaipc.FrameStore(lab.address, connection_timeout=0)
    order = random.Random(seed).sample(range(len(store)), len(store))
    frames = [store[index] for index in order]
    assert not any(frame.copied for frame in frames)
    print(
        sum(frame.index == i and is_stamped(frame) for i, frame in zip(order, frames, strict=True))
    )
    sys.stdin.read()


@pytest.mark.transports(*NO_GPU)
def test_processes_read_a_sinks_history_in_any_order_through_a_few_fds(lab):
    readers = [workers.start(lab, read_in_random_order, seed=seed) for seed in range(2)]
    sink = f"history=-1 linger=true memory-budget={64 * MIB}"
    producer = lab.producer("num-buffers=2000", sink, caps=lab.caps("RGB"))
    assert [reader.line() for reader in readers] == ["2000"] * 2
    assert producer.stats()["regions"] <= 8
    assert max(len(usage.fds(process)) for process in [producer, *readers]) < 64


@host_only
def test_an_index_waits_for_its_frame_and_the_length_for_the_end(lab):
    with publisher(lab, history=-1, memory_budget=8 * MIB) as out:
        store = cudaipc.FrameStore(lab.address)
        assert store
        out.publish(stamped(0, SHAPE))
        assert is_stamped(store[np.int64(0)], 0)
        for wait in (lambda: store.get(1, timeout=0.01), lambda: store.length(timeout=0.01)):
            with pytest.raises(cudaipc.Timeout):
                wait()
        out.publish(stamped(1, SHAPE))
        out.finish()
        assert len(store) == 2 and is_stamped(store[-1], 1)
        assert [frame.index for frame in store] == [0, 1]
        assert [frame.index for frame in reversed(store)] == [1, 0]
        for index in (2, -3, 10**30):
            with pytest.raises(IndexError):
                store[index]
        kept = store[0]
    with pytest.raises(cudaipc.ProducerLost):
        while store[0]:
            pass
    assert is_stamped(kept, 0)


@host_only
def test_polling_for_several_frames_in_turn_gets_them_all(lab):
    def poll():
        index = next(turns)
        with contextlib.suppress(cudaipc.Timeout):
            assert is_stamped(store.get(index, timeout=0), index)
            missing.discard(index)
        return not missing

    start_store(lab, 10, history=10)
    store, missing = cudaipc.FrameStore(lab.address), {3, 4, 5}
    turns = itertools.cycle(sorted(missing))
    wait_until(poll, "the polled frames")


@host_only
def test_a_large_batch_borrows_each_frame_once(lab):
    with publisher(lab, history=500) as out, cudaipc.BatchReader([lab.address]) as reader:
        for number in range(500):
            out.publish(stamped(number, SHAPE))
        reader.submit([range(500)])
        assert np.array_equal(np.from_dlpack(reader.get())[0, 499], stamped(499, SHAPE))
        assert out.stats.sent == 500


@host_only
def test_frames_that_nobody_comes_back_for_are_given_back(lab):
    def held():
        assert is_stamped(store[0], 0)
        return producer.stats()["consumers"][0]["held"]

    producer = lab.producer("num-buffers=30", "history=30 linger=true", caps=lab.caps("RGB"))
    store = cudaipc.FrameStore(lab.address, max_held=100, connection_timeout=0)
    for index in range(1, len(store)):
        with contextlib.suppress(cudaipc.Timeout):
            store.get(index, timeout=0)
    wait_until(lambda: held() <= 5, "the loans' return")


@host_only
def test_an_evicted_frame_does_not_pass_for_the_end_in_either_direction(lab):
    start_store(lab, 10, history=4)
    for direction in (iter, reversed):
        with pytest.raises(cudaipc.NoSuchFrame, match="evicted"):
            list(direction(cudaipc.FrameStore(lab.address)))


@pytest.mark.transports(*NO_GPU)
@in_child
def test_a_bounded_history_evicts_the_oldest_but_never_a_held_frame(lab):
    with publisher(lab, history=5) as out, cudaipc.FrameStore(lab.address, max_held=2) as store:
        held = []
        for number in range(40):
            out.publish(stamped(number, SHAPE))
            held.append(store[number])
        assert all(map(is_stamped, held)) and is_stamped(store[35], 35)
        for read in (lambda: store[34], lambda: list(iter(store))):
            with pytest.raises(IndexError, match="evicted"):
                read()


@host_only
def test_a_history_that_cannot_fit_its_budget_fails_early_with_both_figures(lab):
    with pytest.raises(cudaipc.OutOfMemory, match=r"(?=.*87\.9 MiB)(?=.*\b4(\.0)? MiB)"):
        publisher(lab, history=-1, memory_budget=4 * MIB, expected_frames=10_000)
    with publisher(lab, history=-1, memory_budget=2 * MIB) as out:
        with pytest.raises(cudaipc.OutOfMemory, match="budget"):
            for number in range(1000):
                out.publish(stamped(number, SHAPE))
        assert is_stamped(cudaipc.FrameStore(lab.address)[number - 1])


@pytest.mark.transports(*NO_GPU)
def test_a_sink_fails_at_the_first_frame_of_a_stream_too_long_for_its_budget(lab):
    source = f"videotestsrc num-buffers=10000 ! {lab.caps('RGB', cuda=False)}"
    sink = lab.sink(f"history=-1 linger=true memory-budget={4 * MIB}")
    producer = lab.process().launch(f"{source} ! {sink}")
    error = producer.wait_for_error()
    assert "87.9 MiB" in error and "4.0 MiB" in error
    assert producer.stats()["published"] == 0


def start_stores(lab, count, **options):
    """Frame i of stream v is stamped 100 v + i."""
    addresses = [str(lab.folder / f"camera-{number}") for number in range(count)]
    stores = [
        start_store(lab, 20, first=100 * number, address=address, **options)
        for number, address in enumerate(addresses)
    ]
    return addresses, stores


def expected_batch(ids, shape=SHAPE):
    return np.array([[stamped(100 * v + i, shape) for i in row] for v, row in enumerate(ids)])


def contents(batch):
    if batch.device == "cpu":
        return np.asarray(batch)
    gpu = workers.SimulatedGpu()
    stream = gpu.stream()
    array = gpu.queue_download(batch.data_ptr(stream), batch.shape, stream)
    gpu.call("cuStreamSynchronize", stream)
    return array


@pytest.mark.transports(*NO_GPU)
@pytest.mark.parametrize("history", [-1, 20])
@in_child
def test_batches_come_in_order_and_later_ones_never_overwrite_them(lab, history):
    addresses, _ = start_stores(lab, 2, width=37, height=21, history=history)
    all_ids = np.random.default_rng(1).integers(0, 20, (12, 2, 10))
    with cudaipc.BatchReader(addresses) as reader:
        kept = {}
        reader.submit(all_ids[0])
        for step in range(len(all_ids)):
            reader.submit(all_ids[(step + 1) % len(all_ids)].tolist())
            batch = reader.get()
            assert (batch.shape, batch.dtype, batch.format) == ((2, 10, 21, 37, 3), "uint8", "RGB")
            assert np.array_equal(contents(batch), expected_batch(all_ids[step], (21, 37, 3)))
            if step % 3 == 0:
                kept[step] = batch
    for step, batch in kept.items():
        assert np.array_equal(contents(batch), expected_batch(all_ids[step], (21, 37, 3)))


@pytest.mark.transports(*NO_GPU)
@in_child
def test_the_memory_of_dropped_batches_is_used_again(lab):
    addresses, _ = start_stores(lab, 1, width=640, height=480)
    with cudaipc.BatchReader(addresses) as reader:
        places = set()
        for _ in range(30):
            reader.submit([[0, 1, 2]])
            batch = reader.get()
            contents(batch)
            places.add(batch.data_ptr())
    assert len(places) <= 5


@host_only
def test_submit_returns_before_the_frames_exist(lab):
    with cudaipc.BatchReader([lab.address], connection_timeout=0) as reader:
        with pytest.raises(ValueError, match="submit"):
            reader.get()
        reader.submit([[1, 0]])
        with pytest.raises(cudaipc.Timeout):
            reader.get(timeout=0.01)
        start_store(lab, 2)
        batch = workers.writable(reader.get())
    assert batch.flags.writeable and np.array_equal(batch, expected_batch([[1, 0]]))


@pytest.mark.transports(*NO_GPU)
@in_child
def test_a_batchs_error_names_its_stream_and_the_reader_stays_usable(lab):
    addresses, stores = start_stores(lab, 2)
    reader = cudaipc.BatchReader(addresses, connection_timeout=0)

    def read(ids):
        reader.submit(ids)
        assert np.array_equal(contents(reader.get()), expected_batch(ids))

    def fails(kind, words, ids):
        with pytest.raises(kind, match=words):
            read(ids)

    def replace_second_store(**options):
        stores[1].kill()
        with pytest.raises(cudaipc.ProducerLost, match=r"Stream 1.*camera-1"):
            while True:  # Until the death has been noticed.
                reader.submit([[0], [0]])
                with contextlib.suppress(cudaipc.InvalidArgument):
                    reader.get()
        stores[1] = start_store(lab, 20, first=100, address=addresses[1], **options)

    read([[0], [1]])
    fails(IndexError, r"Stream 1.*camera-1.*20", [[0], [20]])
    fails(IndexError, r"Stream 0.*camera-0.*-1", [[-1], [0]])
    fails(TypeError, r"Stream 1.*integer", [[0], [0.5]])
    fails(TypeError, r"Stream 1.*integer", [[0], [np.float32(1.9)]])
    fails(TypeError, r"Stream 0.*integer", [["3"], [0]])
    fails(TypeError, "row of indices", [0, 1])
    fails(ValueError, "2 rows", [[0, 1], [0]])
    fails(ValueError, "1024", [[], []])
    read([[2, 3], [4, 5]])
    replace_second_store(width=32)
    fails(cudaipc.StreamChanged, r"Stream 1.*camera-1.*another video", [[0], [0]])
    stores[1].kill()
    start_store(lab, 20, first=100, address=addresses[1])
    read([[6], [7]])


@host_only
@pytest.mark.parametrize(
    ("options", "words"),
    [({"width": 32}, "32x48 RGB.*64x48 RGB"), ({"format": "NV12"}, "NV12 has several planes")],
)
def test_a_stream_that_does_not_fit_the_batch_is_named(lab, options, words):
    addresses = [lab.address, str(lab.folder / "odd")]
    start_store(lab, 1)
    start_store(lab, 1, address=addresses[1], **options)
    with cudaipc.BatchReader(addresses) as reader:
        reader.submit([[0], [0]])
        with pytest.raises(ValueError, match=f"Stream 1.*odd.*{words}"):
            reader.get()


@host_only
def test_producers_that_restart_together_cost_one_batch(lab):
    addresses, stores = start_stores(lab, 3)
    ids = [[0], [1], [2]]
    with cudaipc.BatchReader(addresses) as reader:
        reader.submit(ids)
        reader.get()
        for store in stores:
            store.kill()
        start_stores(lab, 3)
        reader.submit(ids)
        with pytest.raises(cudaipc.ProducerLost, match=r"Stream 0.*Stream 1.*Stream 2"):
            reader.get()
        reader.submit(ids)
        assert np.array_equal(reader.get(), expected_batch(ids))
