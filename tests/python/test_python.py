"""Subscriber, Publisher and Frame, with NumPy."""

import asyncio
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import cudaipc
import workers
from harness import NO_GPU, QUICK, wait_until
from harness.stamps import FORMATS
from workers import SHAPE, in_child, is_stamped, publisher, stamped, subscriber

host_only = pytest.mark.transports("host")
quick = pytest.mark.transports(*QUICK)


@host_only
def test_a_frame_is_a_read_only_view_of_shared_memory(lab):
    started = time.monotonic_ns()
    workers.start_producer(lab, 1, colorimetry="sRGB", framerate=25)
    with subscriber(lab) as frames:
        frame = frames.get()
    array = np.from_dlpack(frame)
    assert (frame.shape, frame.dtype, frame.device) == (SHAPE, "uint8", "cpu")
    assert (frame.index, frame.pts, frame.dts, frame.colorimetry) == (0, 0, None, "sRGB")
    assert "25/1" in frame.caps and frame.discont and not frame.copied
    assert started < frame.clock_time < time.monotonic_ns()
    assert array.ctypes.data == frame.data_ptr() == np.asarray(frame).ctypes.data
    assert not array.flags.writeable

    copy = workers.writable(frame.copy())
    copy += 1
    if workers.DLPACK_IS_WRITABLE:
        np.from_dlpack(frame, copy=True)[:] = 0
    frame.release()
    assert np.array_equal(array, stamped(0, SHAPE)) and np.array_equal(copy, array + 1)
    assert frame.width == SHAPE[1]
    with pytest.raises(cudaipc.Closed, match="released"):
        np.from_dlpack(frame)


@in_child
def test_the_planes_of_every_format_are_exact(lab):
    caps = [lab.caps(format, 37, 21) for format in FORMATS]
    lab.producer(f"num-buffers={len(caps)}", "wait-for-clients=1", caps=caps)
    found = {frame.format: frame.copy() for frame in subscriber(lab) if is_stamped(frame)}
    assert list(found) == FORMATS and all(map(is_stamped, found.values()))
    assert [plane.shape for plane in found["NV12"].planes] == [(21, 37, 1), (11, 19, 2)]
    assert [plane.stride for plane in found["NV12"].planes] == [37, 38]
    assert found["P010_10LE"].dtype == "uint16"
    assert np.array_equal(np.from_dlpack(found["RGB"], device="cpu"), found["RGB"].download())
    with pytest.raises(BufferError, match=r"NV12.*\.planes"):
        np.from_dlpack(found["NV12"])


@in_child
def test_frames_beyond_max_held_are_copies_and_all_stay_right(lab):
    workers.start_producer(lab, 100)
    with subscriber(lab, max_held=4) as frames:
        held = list(frames)
        assert frames.stats.copied == 96 and frames.stats.transport == lab.transport.mode
    assert [frame.copied for frame in held] == [False] * 4 + [True] * 96
    assert not any(frame.writable for frame in held)
    assert all(is_stamped(frame, number) for number, frame in enumerate(held[4:], 4))
    # The driver does not say what a legacy mapping shows once its producer has gone.
    assert lab.transport.mode == "legacy" or all(map(is_stamped, held[:4]))


@host_only
def test_an_array_outlives_its_frame_its_subscriber_and_its_producer(lab):
    producer = workers.start_producer(lab, 50, stay=True)
    with subscriber(lab) as frames:
        array = np.from_dlpack(frames.get())
        assert all(is_stamped(frames.get()) for _ in range(49))
    producer.kill()
    del frames
    assert np.array_equal(array, stamped(0, SHAPE))


@host_only
def test_latest_gives_the_newest_frame_and_counts_the_rest(lab):
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab, delivery="latest") as frames:
        for number in range(10):
            out.publish(stamped(number, SHAPE))
            if number == 0:
                assert frames.get().index == 0
        frame = frames.get()
        assert frame.index == 9 and frame.discont and is_stamped(frame)
        assert (frames.stats.received, frames.stats.dropped) == (2, 8)


@host_only
def test_each_way_to_get_no_frame_has_its_own_exception(lab):
    with pytest.raises(cudaipc.NoProducer):
        subscriber(lab, connection_timeout=0.05).get()

    with subscriber(lab) as frames:
        with pytest.raises(cudaipc.Timeout):
            frames.get(timeout=0.06)
        producer = workers.start_producer(lab, 1, stay=True)
        frames.get()
        producer.kill()
        with pytest.raises(cudaipc.ProducerLost):
            list(frames)
    with pytest.raises(cudaipc.Closed):
        frames.get()

    with publisher(lab, max_stall_ms=0, max_clients=1, wait_for_clients=1) as out:
        frames = subscriber(lab)
        for number in range(10):
            out.publish(stamped(number, SHAPE))
        with pytest.raises(cudaipc.Evicted, match=r"max.stall.ms"):
            list(frames)
        frames = subscriber(lab, delivery="latest")
        frames.get()
        with pytest.raises(cudaipc.Refused, match=r"max.clients"):
            subscriber(lab).get()
    for _ in range(2):
        with pytest.raises(cudaipc.EndOfStream):
            frames.get()


def fail_after_a_frame(lab, inside_with):
    out = publisher(lab, wait_for_clients=1)
    out.publish(stamped(0, SHAPE))
    sys.stdin.read()
    if inside_with:
        with out:
            raise RuntimeError("the model is on fire")
    raise RuntimeError


@host_only
@pytest.mark.parametrize(("inside_with", "told"), [(True, "model is on fire"), (False, None)])
def test_an_exception_in_a_producer_is_not_the_end_of_the_stream(lab, inside_with, told):
    producer = workers.start(lab, fail_after_a_frame, inside_with=inside_with, status=1)
    with subscriber(lab) as frames:
        frames.get()
        producer.finish()
        with pytest.raises(cudaipc.ProducerLost, match=told):
            frames.get()


@pytest.mark.transports(*NO_GPU)
@in_child
def test_a_producer_that_exits_at_once_loses_a_slow_lossless_consumer_nothing(lab):
    workers.start_producer(lab, 3)
    with subscriber(lab) as frames:
        frames.get()
        time.sleep(0.3)
        assert [frame.index for frame in frames if is_stamped(frame)] == [1, 2]


@in_child
def test_publish_takes_any_strides_and_leaves_the_array_to_the_caller(lab):
    big = stamped(7, (2 * SHAPE[0], 2 * SHAPE[1], 6))
    arrays = [
        big[::2, ::2, ::2],
        big[5 : 5 + SHAPE[0], 3 : 3 + SHAPE[1], 1:4],
        stamped(1, SHAPE)[::-1, ::-1, ::-1],
        stamped(2, (3, *SHAPE[:2])).transpose(1, 2, 0),
        stamped(3, (2 * SHAPE[0], *SHAPE[1:]))[::2],
        np.broadcast_to(np.uint8([1, 2, 3]), SHAPE),
    ]
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        for array in arrays:
            out.publish(array)
            frame = frames.get()
            assert np.array_equal(frame.download(), array)
            out.publish(frame)
            assert np.array_equal(frames.get().download(), array)
        array = stamped(frame.index + 2, SHAPE)
        out.publish(array)
        array[:] = 0
        assert is_stamped(frames.get())


@host_only
def test_an_acquired_frame_is_published_with_no_copy_and_only_once(lab):
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        frame = out.acquire()
        workers.writable(frame)[:] = stamped(0, SHAPE)
        out.publish(frame, pts=1, dts=2, duration=3, offset=4, clock_time=5, flags=1 << 9)
        got = frames.get()
        assert is_stamped(got) and out.stats.copied == 0 and frame.index == 0
        assert (got.pts, got.dts, got.duration, got.offset, got.clock_time) == (1, 2, 3, 4, 5)
        assert got.flags & 1 << 9
        with pytest.raises(cudaipc.Closed, match="published"):
            out.publish(frame)


@host_only
def test_a_publish_that_times_out_can_be_repeated(lab):
    with publisher(lab, wait_for_clients=1) as out:
        frame = out.acquire()
        workers.writable(frame)[:] = stamped(0, SHAPE)
        with pytest.raises(cudaipc.Timeout, match="wait_for_clients"):
            out.publish(frame, timeout=0)
        with subscriber(lab) as frames:
            out.publish(frame)
            assert is_stamped(frames.get(), 0) and out.num_clients == 1


@host_only
def test_bad_input_is_refused_by_name_and_harms_nothing(lab):
    for options, words in [
        ({"delivery": "all"}, "latest, lossless"),
        ({"max_held": -1}, "max_held"),
        ({"max_held": 10**6}, "max.held"),
        ({"max_rate": float("nan")}, "max_rate"),
        ({"connection_timeout": -1}, "connection_timeout"),
        ({"address": "a\0b"}, "NUL"),
    ]:
        with pytest.raises(ValueError, match=words):
            subscriber(lab, **options)
    for options, words in [
        ({"format": "RGB, width=1"}, "format"),
        ({"width": 0}, "width"),
        ({"framerate": Fraction(-1)}, "framerate"),
        ({"history": -1}, "memory.budget"),
    ]:
        with pytest.raises(ValueError, match=words):
            publisher(lab, **options)
    with pytest.raises(cudaipc.AddressError, match="missing"):
        publisher(lab, address=lab.folder / "missing/socket")

    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        right = stamped(0, SHAPE)
        with pytest.raises(ValueError, match=r"\(48, 64, 3\).*\(3, 48, 64\)"):
            out.publish(right.transpose(2, 0, 1))
        with pytest.raises(ValueError, match=r"uint8.*float32"):
            out.publish(right.astype(np.float32))
        with pytest.raises(ValueError, match="planes"):
            out.publish([right, right])
        with pytest.raises(TypeError, match="DLPack"):
            out.publish(right.tobytes())
        other = publisher(lab, address=lab.folder / "other", format="BGR")
        with other, pytest.raises(ValueError, match=r"BGR.*RGB.*planes"):
            out.publish(other.acquire())
        with pytest.raises(ValueError, match="pts"):
            out.publish(right, pts=-1)
        with pytest.raises(ValueError, match="timeout"):
            frames.get(timeout=-1)
        out.publish(right)
        assert is_stamped(frames.get(), 0)


@host_only
def test_wait_returns_just_the_ready_and_survives_a_camera_going_offline(lab, caplog):
    addresses = [str(lab.folder / name) for name in ("on", "off")]
    on, off = cameras = [cudaipc.Subscriber(each, reconnect="always") for each in addresses]
    assert cudaipc.wait(cameras, timeout=0.01) == []
    for first in (0, 100):
        camera = workers.start_producer(lab, 1, first=first, stay=True, address=addresses[0])
        assert cudaipc.wait(cameras) == [on] == cudaipc.wait(cameras, timeout=0)
        assert is_stamped(on.get(timeout=0), first)
        camera.kill()
        assert cudaipc.wait(cameras, timeout=0.05) == []
    assert on.stats.reconnects >= 1
    assert any(record.levelno == logging.WARNING for record in caplog.records)
    off.close()
    assert cudaipc.wait(cameras) == [off]
    on.close()


@host_only
def test_a_frame_that_wait_has_found_gives_way_to_a_newer_one(lab):
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab, delivery="latest") as frames:
        out.publish(stamped(0, SHAPE))
        frames.get()
        for number in range(1, 3):
            out.publish(stamped(number, SHAPE))
            assert cudaipc.wait([frames]) == [frames]
        frame = frames.get()
        assert is_stamped(frame, 2) and frame.discont and frame.copy().discont
        assert (frames.stats.received, frames.stats.dropped) == (2, 1)

        out.publish(stamped(3, SHAPE))
        assert cudaipc.wait([frames]) == [frames]
        out.close()
        assert [frame.index for frame in frames] == [3]


@host_only
def test_wait_returns_a_subscriber_that_is_closed_just_before_it_sleeps(lab):
    class ClosedLate(cudaipc.Subscriber):
        def fileno(self):
            self.close()
            return super().fileno()

    frames = ClosedLate(lab.address, reconnect="always")
    assert cudaipc.wait([frames]) == [frames]


@host_only
def test_close_ends_another_threads_publish_and_frees_the_address_at_once(lab):
    with ThreadPoolExecutor(1) as pool:
        for _ in range(10):
            out = publisher(lab, wait_for_clients=1)
            waiting = pool.submit(out.publish, stamped(0, SHAPE))
            time.sleep(0.02)
            out.close(failure="stopped")
            publisher(lab).close()
            assert isinstance(waiting.exception(), cudaipc.Closed)

        with publisher(lab, wait_for_clients=1) as out:
            waiting = pool.submit(out.publish, stamped(0, SHAPE))
            time.sleep(0.02)
            out.finish()
            assert isinstance(waiting.exception(), cudaipc.Closed)


@host_only
def test_a_lossless_consumer_that_misses_the_last_frames_gets_no_clean_end(lab):
    # Metas of this size fill the shared queue, so that later frames wait in the producer.
    meta = {"Filler": {"text": "x" * 4000}}
    with subscriber(lab, buffer_size=30) as frames:
        with publisher(lab, wait_for_clients=1, max_stall_ms=0) as out:
            for number in range(25):
                out.publish(stamped(number, SHAPE), meta=meta)
        with pytest.raises(cudaipc.ProducerLost, match="last frames"):
            for number, frame in enumerate(frames):
                assert is_stamped(frame, number)
        assert frames.stats.received + frames.stats.dropped == 25


@host_only
def test_writable_frames_are_so_in_a_numpy_whose_dlpack_arrays_never_are(lab, monkeypatch):
    def read_only(source, from_dlpack=np.from_dlpack):
        array = from_dlpack(source)
        array.flags.writeable = False
        return array

    monkeypatch.setattr(np, "from_dlpack", read_only)
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        frame = out.acquire()
        np.asarray(frame)[:] = stamped(0, SHAPE)
        out.publish(frame)
        frame = frames.get()
        assert is_stamped(frame) and not np.asarray(frame).flags.writeable


@host_only
def test_publish_takes_a_read_only_array_that_an_old_numpy_would_not_export(lab):
    class Old(np.ndarray):
        """As NumPy's arrays are up to version 2.0."""

        def __dlpack__(self, *, stream=None):
            if not self.flags.writeable:
                raise BufferError("read-only")
            return super().__dlpack__(stream=stream)

    array = stamped(0, SHAPE)[::-1].view(Old)
    array.flags.writeable = False
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        out.publish(array)
        assert np.array_equal(frames.get(), stamped(0, SHAPE)[::-1]) and not array.flags.writeable


@host_only
def test_asyncio_can_wait_on_a_subscriber(lab):
    async def receive(frames):
        readable, numbers = asyncio.Event(), []
        asyncio.get_running_loop().add_reader(frames, readable.set)
        while await readable.wait():
            readable.clear()
            try:
                numbers.append(frames.get(timeout=0).index)
            except cudaipc.Timeout:
                continue
            except cudaipc.EndOfStream:
                break
        return numbers

    workers.start_producer(lab, 50)
    with subscriber(lab) as frames:
        assert asyncio.run(asyncio.wait_for(receive(frames), 60)) == list(range(50))


@host_only
@in_child
def test_every_wait_lets_other_threads_run_and_answers_ctrl_c(lab):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with publisher(lab, wait_for_clients=9, history=4) as out:
        frames, store = subscriber(lab), cudaipc.FrameStore(lab.address)
        reader = cudaipc.BatchReader([lab.address])
        reader.submit([[0]])
        for wait in (
            frames.get,
            lambda: cudaipc.wait([frames]),
            lambda: out.publish(stamped(0, SHAPE)),
            lambda: len(store),
            lambda: store[0],
            reader.get,
        ):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
                wait()
        threading.Timer(0.02, frames.close).start()
        with pytest.raises(cudaipc.Closed):
            frames.get()


@quick
def test_a_program_may_exit_with_frames_held_and_a_daemon_thread_waiting(lab):
    workers.start_store(lab, 2)
    script = f"""
import cudaipc, threading, time
class Slow:
    def __del__(self, sleep=time.sleep): sleep(0.2)
slow, frame = Slow(), cudaipc.FrameStore({lab.address!r})[1]
capsule, reader = frame.__dlpack__(), cudaipc.BatchReader([{lab.address!r}])
reader.submit([[0, 1]])
threading.Thread(target=cudaipc.Subscriber("nobody", reconnect="always").get, daemon=True).start()
"""
    program = workers.Program(lab, sys.executable, "-c", script)
    assert program.finish() == program.stderr == ""


@pytest.mark.transports("sim-mmap")
def test_importing_loads_no_driver_and_no_other_library(lab):
    script = """
import sys, cudaipc
maps = open("/proc/self/maps").read()
print([name for name in ("libcuda.so", "libgstreamer", "libglib-2") if name in maps],
      [name for name in ("numpy", "torch") if name in sys.modules])
"""
    found = subprocess.check_output([sys.executable, "-c", script], env=lab.environment())
    assert found.split() == [b"[]", b"[]"]


@pytest.mark.transports(*NO_GPU)
@in_child
def test_a_forked_child_gets_an_error_and_leaves_its_parents_frames_alone(lab):
    workers.start_producer(lab, 60, stay=True)
    frames, out = subscriber(lab), publisher(lab, address=lab.folder / "out")
    frame, blank = frames.get(), out.acquire()
    if (child := os.fork()) == 0:
        status = 1
        try:
            for use in (frames.get, frame.copy, frame.__dlpack__, lambda: out.publish(blank)):
                with pytest.raises(cudaipc.Forked, match="fork"):
                    use()
            frame.release()
            frames.close()
            out.close()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert all(is_stamped(frames.get(), number) for number in range(1, 60))
    assert is_stamped(frame, 0)
    with subscriber(lab, address=out.address):
        wait_until(lambda: out.num_clients == 1, "the parent's publisher to serve")


def check_in_store(store, index):
    return is_stamped(store[index], index)


@quick
@in_child
def test_spawned_workers_share_a_pickled_store(lab):
    workers.start_store(lab, 4)
    store = cudaipc.FrameStore(lab.address)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.starmap(check_in_store, [(store, i) for i in range(4)]) == [True] * 4
