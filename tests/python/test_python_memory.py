"""What a Python program keeps allocated, and for how long."""

import contextlib
import gc
import time

import pytest

import cudaipc
from harness import wait_until
from workers import SHAPE, in_child, is_stamped, publisher, stamped, subscriber


def private_regions():
    """Of the simulated GPU, whose plain allocations are of the legacy kind."""
    with open("/proc/self/maps") as maps:
        return len({line.split()[4] for line in maps if "cudaipc-sim-legacy" in line})


def hold_copies(out, frames, count):
    held = []
    for _ in range(count):
        out.publish(out.acquire())
        held.append(frames.get())
    assert all(frame.copied for frame in held[1:])
    return held


@pytest.mark.transports("sim-mmap")
@in_child
def test_the_memory_of_a_burst_of_copies_is_freed_as_the_stream_goes_on(lab):
    out = publisher(lab, width=1024, height=600, wait_for_clients=1)
    with out, subscriber(lab, max_held=1) as frames:
        hold_copies(out, frames, 12)
        assert private_regions() == 11
        for _ in range(600):
            hold_copies(out, frames, 1)
        wait_until(lambda: private_regions() == 1, "all but one region to be freed")


@pytest.mark.transports("sim-mmap")
@in_child
def test_a_frame_that_outlives_its_subscriber_keeps_no_other_frames_memory(lab):
    out = publisher(lab, width=1024, height=600, wait_for_clients=1)
    with out, subscriber(lab, max_held=1) as frames:
        kept = hold_copies(out, frames, 12)[:2]
    wait_until(lambda: private_regions() == 1, "the other copies to be freed")
    assert kept[0].copy().index == 0


@pytest.mark.transports("host")
@in_child
def test_an_end_that_wait_has_found_keeps_no_frame_of_the_caller(lab):
    def read_to_the_end():
        with contextlib.suppress(cudaipc.EndOfStream):
            while cudaipc.wait([frames]):
                frame = frames.get()
                assert is_stamped(frame)

    gc.disable()
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab, delivery="latest") as frames:
        out.publish(stamped(0, SHAPE))
        out.finish()
        read_to_the_end()
        assert (frames.stats.received, frames.stats.held) == (1, 0)


@pytest.mark.transports("host")
def test_patience_with_a_full_budget_starts_afresh_once_there_has_been_room(lab):
    def fill():
        held = []
        with pytest.raises(cudaipc.Timeout):
            while True:
                held.append(out.acquire(timeout=0))
        return len(held)

    with publisher(lab, format="RGBA", width=512, height=1024, memory_budget=8 << 20) as out:
        assert fill() == 4
        gc.collect()
        time.sleep(5.1)  # The whole of that patience.
        assert fill() == 4
