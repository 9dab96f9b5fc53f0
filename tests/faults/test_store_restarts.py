"""A store's producer goes on after its end, or is replaced by another."""

import numpy as np
import pytest

import cudaipc
from harness import wait_until
from harness.watchdog import PATIENCE
from workers import SHAPE, publisher, stamped

pytestmark = pytest.mark.transports("host")


def serve(lab, frames=5, first=0, finish=True, shape=SHAPE, **options):
    options = {"history": -1, "memory_budget": 1 << 26} | options
    out = publisher(lab, width=shape[1], height=shape[0], **options)
    for number in range(first, first + frames):
        out.publish(stamped(number, shape))
    if finish:
        out.finish()
    return out


def first_frame(reader, timeout=PATIENCE):
    reader.submit([[0]])
    return np.from_dlpack(reader.get(timeout))[0, 0].copy()


def notice_the_loss(reader):
    def has_failed():
        try:
            first_frame(reader)
        except cudaipc.ProducerLost:
            return True
        return False

    wait_until(has_failed, "the reader to lose its producer")


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"frames": 6}, "5 frames"),
        ({"frames": 4}, "5 frames"),
        ({"frames": 6, "finish": False}, "at least 6"),
        ({"shape": (24, 64, 3)}, "caps"),
        ({"content_id": "b"}, "content id"),
    ],
)
def test_a_batch_reader_never_goes_on_with_another_video(lab, other, words):
    ids = {"content_id": "a"} if "content_id" in other else {}
    with cudaipc.BatchReader([lab.address]) as reader:
        with serve(lab, **ids):
            assert np.array_equal(first_frame(reader), stamped(0, SHAPE))
        notice_the_loss(reader)
        with serve(lab, first=100, **other):
            for _ in range(2):
                with pytest.raises(cudaipc.Error, match=f"another video.*{words}") as raised:
                    first_frame(reader)
                assert isinstance(raised.value, cudaipc.StreamChanged)
        with serve(lab, **ids):
            assert np.array_equal(first_frame(reader), stamped(0, SHAPE))


def test_a_reader_of_evicted_frames_learns_that_a_camera_has_taken_the_videos_place(lab):
    with cudaipc.BatchReader([lab.address]) as reader:
        with serve(lab):
            first_frame(reader)
        notice_the_loss(reader)
        with serve(lab, frames=4, finish=False, history=2) as out:
            with pytest.raises(cudaipc.Timeout):
                first_frame(reader, 0.2)
            for number in (4, 5):
                out.publish(stamped(number, SHAPE))
            with pytest.raises(cudaipc.StreamChanged):
                reader.get(PATIENCE)


def test_a_restarted_video_without_a_content_id_is_read_once_its_length_has_proved_it(lab):
    with cudaipc.BatchReader([lab.address]) as reader:
        with serve(lab):
            first_frame(reader)
        notice_the_loss(reader)
        with serve(lab, finish=False) as out:
            with pytest.raises(cudaipc.Timeout):
                first_frame(reader, 0.2)
            out.finish()
            assert np.array_equal(np.from_dlpack(reader.get(PATIENCE))[0, 0], stamped(0, SHAPE))


def test_a_restarted_video_with_the_same_content_id_is_read_at_once(lab):
    with cudaipc.BatchReader([lab.address]) as reader:
        with serve(lab, content_id="a"):
            first_frame(reader)
        notice_the_loss(reader)
        with serve(lab, frames=1, finish=False, content_id="a"):
            assert np.array_equal(first_frame(reader), stamped(0, SHAPE))


def test_a_live_camera_may_end_and_come_back_as_anything(lab):
    with cudaipc.BatchReader([lab.address]) as reader:
        with serve(lab, finish=False, history=10):
            first_frame(reader)
        notice_the_loss(reader)
        with serve(lab, frames=8, first=100, finish=False, history=10, shape=(24, 64, 3)):
            assert np.array_equal(first_frame(reader), stamped(100, (24, 64, 3)))


@pytest.mark.sanitize
def test_an_open_store_follows_a_producer_that_seeks_past_its_end_and_goes_on(lab):
    (lab.folder / "clip.rgb").write_bytes(bytes(5 * 48 * 64 * 3))
    source = "filesrc location=clip.rgb ! rawvideoparse format=rgb width=64 height=48"
    producer = lab.process("producer").launch(f"{source} ! {lab.sink('history=100 linger=true')}")
    with cudaipc.FrameStore(lab.address) as store:
        assert store.length(PATIENCE) == 5
        producer.command("seek", position=0)
        wait_until(lambda: store.length(PATIENCE) == 10, "the new length")
        assert store.get(9, PATIENCE).index == 9
