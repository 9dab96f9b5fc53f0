"""A frame is announced after the GPU wrote it, and reused after the GPU read it."""

import os

import pytest

from harness import CUDA, require_all_frames

pytestmark = pytest.mark.transports(*CUDA)

FRAMES = 30
SLOW = "gpu-delay-us=8000"
# The options of stampsrc, cudaipcsrc and stampsink.
RACES = {
    "write": (SLOW, "io-mode=import", ""),
    "read": ("", "io-mode=import", SLOW),
    "write-then-copy-in": (f"{SLOW} own-pool=true", "io-mode=import", ""),
    "write-then-copy-out": (SLOW, "io-mode=copy", ""),
    "read-of-a-copy": ("", "io-mode=copy", SLOW),
}


def start_race(lab, race, frames, producer_env=None, consumer_env=None):
    stamp, src, check = RACES[race]
    lab.producer(f"first=1 {stamp}", "wait-for-clients=1 max-stall-ms=-1", env=producer_env)
    source = f"num-buffers={frames} delivery=lossless buffer-size=1 {src}"
    return lab.consumer(source, check, env=consumer_env)


@pytest.mark.sanitize
@pytest.mark.parametrize("race", RACES)
def test_no_frame_is_wrong_behind_slow_gpu_work(lab, race):
    consumer = start_race(lab, race, FRAMES)
    consumer.wait_for_eos()
    require_all_frames(consumer, FRAMES, first=1)


@pytest.mark.parametrize(("race", "side"), [("write", "producer_env"), ("read", "consumer_env")])
def test_the_same_race_spoils_frames_once_the_fences_are_removed(lab, race, side):
    library = lab.runtime.library_without_fences
    assert library.exists()
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"  # a sanitizer must come first
    # The stream never ends, because an end would unmap the memory under a read that has no fence.
    consumer = start_race(lab, race, -1, **{side: {"LD_PRELOAD": preload}})
    consumer.wait_until(
        lambda: (report := consumer.report())["wrong"] or report["misplaced"], "a spoilt frame"
    )
    consumer.kill()


@pytest.mark.sanitize
def test_stopping_a_consumer_waits_for_its_reads_before_unmapping(lab):
    producer = lab.producer("limit=3", "wait-for-clients=1")
    consumer = lab.consumer("delivery=lossless io-mode=import", "gpu-delay-us=100000")
    consumer.wait_for_stat("received", 3)
    consumer.command("state", element="src", to="null")
    producer.allow(50)
    consumer.finish()
    report = consumer.report()
    assert report["frames"] >= 2
    assert report["misplaced"] == 0
