"""LiveBatcher: rows, waiting, alignment, and cameras that misbehave."""

import concurrent.futures
import contextlib
import itertools
import os

import numpy as np
import pytest

import cudaipc
import reference
import workers
from harness import wait_until
from harness.watchdog import PATIENCE
from pictures import array_of, require_reference
from workers import SHAPE, in_child, is_stamped, publisher, stamped

host_only = pytest.mark.transports("host")
OPTIONS = {"width": 32, "height": 24, "fit": "letterbox"}
FOR_EVER = 10 * PATIENCE * 1000


def batcher(addresses, **options):
    return cudaipc.LiveBatcher(addresses, transform=cudaipc.Transform(**OPTIONS), **options)


@contextlib.contextmanager
def watching(lab, count, **options):
    """Publishers, and a batcher that has joined them."""
    with contextlib.ExitStack() as stack:
        addresses = [str(lab.folder / f"camera-{i}") for i in range(count)]
        outs = [stack.enter_context(publisher(lab, address=each)) for each in addresses]
        cameras = stack.enter_context(batcher(addresses, **options))
        wait_until(lambda: all(out.stats.num_clients for out in outs), "the batcher to join")
        yield outs, cameras


def indices(batch):
    """Checks each row against its frame, and gives the frames' indices."""
    for row, frame, valid in zip(array_of(batch), batch.frames, batch.valid, strict=True):
        assert valid == (frame is not None)
        if valid:
            assert is_stamped(frame)
            require_reference(row, stamped(frame.index, frame.shape) / 255, **OPTIONS)
        else:
            assert np.allclose(row, 114 / 255)
    return [frame and frame.index for frame in batch.frames]


def publish(out, **details):
    out.publish(stamped(out.stats.published, SHAPE), **details)


@pytest.mark.sanitize
@in_child
def test_a_batch_waits_for_every_camera_and_has_their_rows_in_order(lab):
    with watching(lab, 3, max_wait_ms=FOR_EVER) as (outs, cameras):
        for number in range(20):
            publish(outs[2])
            publish(outs[0])
            with pytest.raises(cudaipc.Timeout):
                cameras.get(0.01)
            publish(outs[1])
            batch = cameras.get(PATIENCE)
            assert indices(batch) == [number] * 3
            assert batch.addresses == tuple(out.address for out in outs)
        assert {(each.received, each.dropped) for each in cameras.stats.values()} == {(20, 0)}


@host_only
def test_after_max_wait_a_row_with_no_new_frame_is_padding(lab):
    with watching(lab, 2, max_wait_ms=30) as (outs, cameras):
        for out, wanted in zip(outs, ([0, None], [None, 0]), strict=True):
            publish(out)
            batch = cameras.get(PATIENCE)
            assert indices(batch) == wanted
        with pytest.raises(cudaipc.InvalidArgument, match="no frame"):
            batch.to_source(0, [(0, 0, 1, 1)])


@host_only
def test_a_frame_that_a_newer_one_replaces_is_counted_and_leaves_a_marked_gap(lab):
    with watching(lab, 2, max_wait_ms=FOR_EVER) as ((fast, slow), cameras):
        for round in range(2):
            for _ in range(3):
                publish(fast)
                with pytest.raises(cudaipc.Timeout):
                    cameras.get(0.01)
            publish(slow)
            batch = cameras.get(PATIENCE)
            assert indices(batch) == [3 * round + 2, round]
        assert [frame.discont for frame in batch.frames] == [True, False]
        assert (cameras.stats[fast.address].received, cameras.stats[fast.address].dropped) == (2, 4)


@host_only
def test_a_long_queue_keeps_all_its_frames(lab):
    with watching(lab, 1, buffer_size=20) as ((out,), cameras):
        for _ in range(20):
            publish(out)
        assert [indices(cameras.get(PATIENCE)) for _ in range(20)] == [[i] for i in range(20)]


@pytest.mark.transports("sim-mmap")
@in_child
def test_the_frames_of_a_batch_that_fails_are_counted_and_leave_a_marked_gap(lab):
    os.environ["CUDAIPC_SIM_FAIL"] = "cuLaunchKernel:2:2:1"
    with watching(lab, 1, buffer_size=3) as ((out,), cameras):
        for _ in range(3):
            publish(out)
        assert indices(cameras.get(PATIENCE)) == [0]
        with pytest.raises(cudaipc.OutOfMemory):
            cameras.get(PATIENCE)
        batch = cameras.get(PATIENCE)
        assert indices(batch) == [2] and batch.frames[0].discont
        assert (cameras.stats[out.address].received, cameras.stats[out.address].dropped) == (2, 1)


@pytest.mark.transports("sim-legacy", "gpu-legacy")
@in_child
def test_a_waiting_frame_is_dropped_when_its_legacy_producer_dies(lab):
    dying = live_camera(lab, "dying")
    with watching(lab, 1, max_wait_ms=FOR_EVER) as ((out,), cameras):
        cameras.add(address := lab.folder / "dying")
        publish(out)

        def once_waiting(condition):
            with contextlib.suppress(cudaipc.Timeout):
                cameras.get(0)
            return condition(cameras.stats[address])

        wait_until(lambda: once_waiting(lambda stats: stats.dropped), "frames to wait")
        dying.kill()
        wait_until(lambda: once_waiting(lambda stats: not stats.connected), "the producer's end")
        publish(out)
        assert cameras.get(PATIENCE).valid == (True, False)


@host_only
def test_aligned_rows_match_in_time_though_one_camera_lags(lab):
    def due(number, offset):
        return {"clock_time": 10**9 + number * 33_000_000 + offset}

    with watching(lab, 2, max_wait_ms=FOR_EVER, align_ms=5) as ((early, late), cameras):
        for number in range(2):
            publish(early, **due(number, 0))
        for number in range(10):
            publish(early, **due(number + 2, 0))
            publish(late, **due(number, 4_000_000))
            assert indices(cameras.get(PATIENCE)) == [number, number]


@pytest.mark.sanitize
@in_child
def test_cameras_of_any_format_and_memory_share_a_batch(lab):
    random = np.random.default_rng(1)
    kinds = [("I420", 31, 57, "host"), ("NV12", 80, 45, lab.transport.mode)]
    with contextlib.ExitStack() as stack:
        outs = [
            stack.enter_context(
                cudaipc.Publisher(
                    lab.folder / name,
                    format=name,
                    width=width,
                    height=height,
                    ipc_mode=mode,
                    max_stall_ms=100,
                )
            )
            for name, width, height, mode in kinds
        ]
        cameras = stack.enter_context(batcher([out.address for out in outs], max_wait_ms=FOR_EVER))
        wait_until(lambda: all(out.stats.num_clients for out in outs), "the batcher to join")
        for _ in range(3):
            components = [reference.random_components(random, *kind[:3]) for kind in kinds]
            for out, kind, each in zip(outs, kinds, components, strict=True):
                out.publish(reference.planes_of(kind[0], each))
            batch = cameras.get(PATIENCE)
            assert (batch.device != "cpu") == lab.transport.cuda
            for row, kind, each in zip(array_of(batch), kinds, components, strict=True):
                require_reference(row, reference.rgb_of(kind[0], each), **OPTIONS)


def live_camera(lab, name, width=64):
    caps = lab.caps("RGB", width, 48, "60/1")
    return lab.producer("is-live=true", caps=caps, address=str(lab.folder / name))


def batches_until(cameras, condition):
    """Every batch is checked on the way."""

    def has_come():
        batch = cameras.get(PATIENCE)
        indices(batch)
        return condition(batch)

    wait_until(has_come, "a batch")


@pytest.mark.transports("host", "sim-mmap", "gpu-mmap")
@in_child
def test_the_others_go_on_while_a_camera_dies_changes_size_and_freezes(lab):
    live_camera(lab, "steady")
    other = live_camera(lab, "other")
    addresses = [lab.folder / name for name in ("steady", "other", "never")]
    with batcher(addresses) as cameras:
        batches_until(cameras, lambda batch: batch.valid == (True, True, False))
        other.kill()
        for _ in range(10):
            batches_until(cameras, lambda batch: batch.valid == (True, False, False))
        other = live_camera(lab, "other", 20)
        batches_until(cameras, lambda batch: batch.valid[1] and batch.frames[1].width == 20)
        other.freeze()
        for _ in range(10):
            batches_until(cameras, lambda batch: batch.valid == (True, False, False))
        other.thaw()
        batches_until(cameras, lambda batch: batch.valid[1])


@host_only
def test_a_silent_camera_is_waited_for_once_and_again_after_its_next_frame(lab):
    with watching(lab, 2, max_wait_ms=1100) as ((steady, silent), cameras):
        publish(steady)
        assert indices(cameras.get(PATIENCE)) == [0, None]
        publish(steady)
        assert indices(cameras.get(0)) == [1, None]
        publish(silent)

        def is_heard():
            with pytest.raises(cudaipc.Timeout):
                cameras.get(0)
            return cameras.stats[silent.address].held

        wait_until(is_heard, "the frame")
        publish(steady)
        assert indices(cameras.get(PATIENCE)) == [2, 0]
        publish(steady)
        with pytest.raises(cudaipc.Timeout):
            cameras.get(0)


@host_only
def test_a_camera_whose_frames_cannot_be_transformed_spoils_no_batch(lab, caplog):
    bad = publisher(lab, address=str(lab.folder / "bad"), colorimetry="bt7090")
    with bad, watching(lab, 1, max_wait_ms=10) as ((good,), cameras):
        cameras.add(bad.address)
        wait_until(lambda: bad.stats.num_clients, "the batcher to join")
        publish(bad)
        publish(good)
        assert indices(cameras.get(PATIENCE)) == [0, None]
        assert cameras.stats[bad.address].dropped == 1 and "bt7090" in caplog.text


@host_only
@pytest.mark.sanitize
def test_adding_removing_and_closing_reach_a_thread_that_is_waiting(lab):
    with (
        watching(lab, 2, max_wait_ms=FOR_EVER) as ((first, second), cameras),
        concurrent.futures.ThreadPoolExecutor(1) as pool,
    ):
        publish(first)
        waiting = pool.submit(cameras.get, PATIENCE)
        cameras.remove(second.address)
        assert waiting.result().addresses == (first.address,)

        waiting = pool.submit(cameras.get, PATIENCE)
        wait_until(lambda: second.stats.num_clients == 0, "the batcher to leave")
        cameras.add(second.address)
        wait_until(lambda: second.stats.num_clients == 1, "the batcher to join")
        publish(second)
        publish(first)
        assert indices(waiting.result()) == [1, 0]

        waiting = pool.submit(cameras.get, PATIENCE)
        cameras.close()
        assert isinstance(waiting.exception(), cudaipc.Closed)


@pytest.mark.transports("host", "sim-mmap")
@pytest.mark.parametrize("align_ms", [None, 1])
@in_child
def test_lossless_streams_give_every_frame_even_to_a_reader_that_keeps_them_and_then_end(
    lab, align_ms
):
    lengths = {str(lab.folder / "short"): 7, str(lab.folder / "long"): 30}
    for address, length in lengths.items():
        workers.start_producer(lab, length, address=address)
    options = {"delivery": "lossless", "reconnect": "never", "connection_timeout": None}
    with batcher(lengths, align_ms=align_ms, **options) as cameras:
        columns = zip(*map(indices, list(cameras)), strict=True)
        for column, length in zip(columns, lengths.values(), strict=True):
            assert [index for index in column if index is not None] == list(range(length))


@host_only
def test_a_crash_is_not_reported_as_the_end(lab):
    with watching(lab, 2, reconnect="never") as (outs, cameras):
        outs[0].close()
        with contextlib.suppress(ZeroDivisionError), outs[1]:
            raise ZeroDivisionError
        with pytest.raises(cudaipc.ProducerLost):
            list(itertools.islice(cameras, 1))


@host_only
def test_bad_arguments_are_refused_by_name(lab):
    for words, make in {
        "width and a height": lambda: cudaipc.LiveBatcher([], transform=cudaipc.Transform()),
        "max_wait_ms": lambda: batcher([], max_wait_ms=float("nan")),
        "align_ms": lambda: batcher([], align_ms=-1),
        "already": lambda: batcher([lab.address] * 2),
        "not one of": lambda: batcher([]).remove(lab.address),
    }.items():
        with pytest.raises(cudaipc.InvalidArgument, match=words):
            make()
