"""What a Python programmer expects: async iteration, OpenCV's capture, and URIs."""

import asyncio
import os
import shutil
import threading
import urllib.parse

import numpy as np
import pytest

import cudaipc
import workers
from harness import require_words, tools, wait_until
from harness.watchdog import PATIENCE
from workers import SHAPE, in_child, is_stamped, publisher, stamped, subscriber

host_only = pytest.mark.transports("host")
POS_MSEC, POS_FRAMES, WIDTH, HEIGHT, FPS, FRAME_COUNT = 0, 1, 3, 4, 5, 7


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def batcher(*addresses, **options):
    prepare = cudaipc.Transform(width=SHAPE[1], height=SHAPE[0], layout="HWC", dtype="uint8")
    return cudaipc.LiveBatcher(addresses, transform=prepare, **options)


async def is_asleep(task):
    for _ in range(20):
        await asyncio.sleep(0)
    return not task.done()


SOURCES = (subscriber, lambda lab: batcher(lab.address))
KINDS = ("Subscriber", "LiveBatcher")


# async for


@in_child
def test_async_for_gives_every_frame_and_lets_other_tasks_run(lab):
    turns = []

    async def other():
        while True:
            turns.append(None)
            await asyncio.sleep(0)

    async def read():
        task = asyncio.create_task(other())
        async with subscriber(lab, buffer_size=30) as frames:
            seen = [(frame.index, len(turns)) async for frame in frames if is_stamped(frame)]
        task.cancel()
        assert frames.closed
        return seen

    workers.start_producer(lab, 30)
    indices, counts = zip(*run(read()), strict=True)
    assert indices == tuple(range(30)) and len(set(counts)) == 30


@host_only
def test_async_for_over_a_batcher_wakes_at_max_wait_and_ends_with_the_streams(lab):
    async def read(cameras, outs):
        pending = asyncio.ensure_future(anext(cameras))
        assert await is_asleep(pending)
        outs[0].publish(stamped(7, SHAPE))
        batch = await pending  # Only a timer can end this wait.
        assert batch.valid == (True, False)
        assert np.array_equal(np.asarray(batch)[0], stamped(7, SHAPE))
        for out in outs:
            out.finish()
        assert [batch async for batch in cameras] == []

    addresses = [lab.folder / name for name in "ab"]
    with (
        publisher(lab, address=addresses[0]) as first,
        publisher(lab, address=addresses[1]) as second,
        batcher(*addresses, reconnect="never", max_wait_ms=50) as cameras,
    ):
        wait_until(lambda: first.num_clients and second.num_clients, "the batcher")
        run(read(cameras, (first, second)))


@host_only
@pytest.mark.parametrize("open_source", SOURCES, ids=KINDS)
def test_a_cancelled_wait_loses_nothing_and_tasks_may_share_a_source(lab, open_source):
    async def read(source, out):
        fds = len(os.listdir("/proc/self/fd"))
        cancelled, *waiting = (asyncio.ensure_future(anext(source)) for _ in range(3))
        assert await is_asleep(cancelled)
        cancelled.cancel()
        assert await is_asleep(waiting[0]) and len(os.listdir("/proc/self/fd")) <= fds + 5
        for number in range(2):
            out.publish(stamped(number, SHAPE))
            [done], waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            assert np.array_equal(np.asarray(done.result()).squeeze(), stamped(number, SHAPE))

    with publisher(lab) as out, open_source(lab) as source:
        wait_until(lambda: out.num_clients, "the consumer")
        run(read(source, out))


@host_only
@pytest.mark.parametrize("open_source", [*SOURCES, lambda lab: batcher()], ids=[*KINDS, "empty"])
def test_an_idle_wait_sleeps_and_a_close_from_another_thread_ends_it(lab, open_source):
    async def read(source):
        calls, get = [], source.get
        source.get = lambda timeout: (calls.append(None), get(timeout))[1]
        pending = asyncio.ensure_future(anext(source))
        await asyncio.sleep(0.3)
        assert len(calls) < 10
        threading.Thread(target=source.close).start()
        with pytest.raises(cudaipc.Closed):
            await pending

    with publisher(lab):
        run(read(open_source(lab)))


@host_only
def test_async_for_raises_when_the_producer_crashes(lab):
    async def read():
        async for _ in subscriber(lab):
            producer.kill()

    producer = lab.producer("limit=1")
    with pytest.raises(cudaipc.ProducerLost):
        run(read())


# Capture


@in_child
def test_a_capture_reads_as_opencv_does(lab):
    workers.start_producer(lab, 12, framerate=25)
    capture = cudaipc.Capture(lab.address, delivery="lossless", connection_timeout=0)
    assert capture.isOpened() and not capture.set(WIDTH, 10)
    assert [capture.get(key) for key in (WIDTH, HEIGHT, FPS, FRAME_COUNT)] == [64, 48, 25, 0]
    assert capture.get(POS_FRAMES) == 0 and capture.retrieve() == (False, None)
    pictures = []
    while (result := capture.read())[0]:
        pictures.append(result[1])
    assert result == (False, None)
    assert (capture.get(POS_FRAMES), capture.get(POS_MSEC)) == (12, 440)
    capture.release()
    assert not capture.isOpened() and capture.read() == (False, None)
    assert np.array_equal(pictures, [stamped(number, SHAPE)[..., ::-1] for number in range(12)])
    assert pictures[0].flags.writeable and pictures[0].flags.c_contiguous


@host_only
def test_a_capture_is_open_before_the_first_frame_and_never_reads_a_stale_one(lab):
    with publisher(lab) as out, cudaipc.Capture(lab.address, connection_timeout=0) as capture:
        assert capture.isOpened()
        out.publish(stamped(0, SHAPE))
        assert capture.get(WIDTH) == 64
        out.publish(stamped(1, SHAPE))
        assert capture.grab() and capture.get(POS_FRAMES) == 2
        assert np.array_equal(capture.retrieve()[1][..., ::-1], stamped(1, SHAPE))


@host_only
def test_a_captures_failure_never_looks_like_the_end(lab):
    capture = cudaipc.Capture(lab.address, connection_timeout=0.05)
    assert not capture.isOpened() and capture.get(WIDTH) == 0
    with pytest.raises(cudaipc.NoProducer):
        capture.read()
    producer = lab.producer("limit=1")
    capture = cudaipc.Capture(lab.address, connection_timeout=0)
    assert capture.read()[0]
    producer.kill()
    with pytest.raises(cudaipc.ProducerLost):
        capture.read()


# Addresses


@host_only
def test_a_uri_goes_wherever_an_address_does(lab):
    path = lab.folder / "my cam?100%"
    uri = f"cudaipc://{urllib.parse.quote(str(path))}"
    with publisher(lab, address=uri, history=1, format="RGB") as out:
        out.publish(stamped(0, SHAPE))
        assert path.is_socket()
        assert is_stamped(cudaipc.Subscriber(uri.replace("cudaipc:", "CudaIPC:")).get())
        assert is_stamped(cudaipc.FrameStore(uri)[0]) and cudaipc.Capture(uri).read()[0]
        assert batcher(uri).get().addresses == (uri,)
        assert "1 published" in tools.run(lab, "cudaipc", "stat", uri, "--interval=0.01").stdout
        lab.consumer(address=uri).wait_for_frames(1)
    with publisher(lab, address=f"@{lab.folder.name}") as out:
        out.publish(stamped(0, SHAPE))
        assert is_stamped(cudaipc.Subscriber(f"cudaipc://@{lab.folder.name}").get())


@host_only
@pytest.mark.parametrize(
    ("ending", "words"), [("?max-rate=1", "query"), ("%4", "%25"), ("%zz", "%25"), ("%00", "NUL")]
)
def test_a_uri_that_cannot_be_followed_is_refused(lab, ending, words):
    with pytest.raises(cudaipc.AddressError, match=words):
        cudaipc.Subscriber(f"cudaipc://{lab.address}{ending}")


@host_only
@pytest.mark.parametrize("name", ["clip.mp4", "long" * 30 + ".mp4"], ids=["short", "long"])
def test_a_video_file_as_an_address_is_refused_at_once_with_the_remedy(lab, name):
    video = shutil.copy(tools.DATA / "full-range.mp4", lab.folder / name)
    for open_it in (cudaipc.Subscriber, cudaipc.FrameStore, cudaipc.Capture, batcher):
        with pytest.raises(cudaipc.AddressError, match=r"cudaipc\.Video.*serve"):
            open_it(video, connection_timeout=0)
    for command in (["stat", video], ["cat", video], ["snapshot", video, "x.png"]):
        require_words(tools.run(lab, "cudaipc", *command, status=1).stderr, "Video", "serve")
    require_words(lab.consumer("reconnect=always", address=video).wait_for_error(), "serve")


@host_only
def test_an_empty_file_may_still_give_way_to_a_socket(lab):
    (lab.folder / "socket").touch()
    frames = subscriber(lab)
    with pytest.raises(cudaipc.Timeout):
        frames.get(timeout=0.02)
    os.remove(lab.address)
    lab.producer("limit=1")
    assert is_stamped(frames.get())
