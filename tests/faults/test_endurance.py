"""Long runs stay exact and flat, and idle connections cost nothing."""

import time

import pytest

from harness import NO_GPU, require_all_frames, step, usage, wait_until


@pytest.mark.parametrize(
    "frames",
    [
        pytest.param(4000, marks=pytest.mark.sanitize),
        pytest.param(1_000_000, marks=[pytest.mark.slow, pytest.mark.timeout(1800)], id="million"),
    ],
)
@pytest.mark.transports("host", "sim-mmap", "gpu-mmap")
def test_every_stamp_equals_its_index_through_a_small_pool_and_memory_is_flat(lab, frames):
    caps = lab.caps("NV12", 320, 240)
    producer = lab.producer("limit=0 cheap=true offsets=false", "max-stall-ms=-1", caps=caps)
    source = "delivery=lossless io-mode=import buffer-size=16 max-held=4"
    consumer = lab.join(producer, source, "cheap=true jitter-us=200")
    start, levels = time.monotonic(), []
    for count in range(frames // 10, frames + 1, frames // 10):
        producer.allow(count)
        while (so_far := consumer.report()["frames"]) < count:  # the watchdog is on progress
            consumer.wait_for_frames(min(count, so_far + 2000))
        levels.append(
            [(each.memory(), usage.resident_bytes(each)) for each in (producer, consumer)]
        )
    print(f"{frames} frames in {time.monotonic() - start:.1f} s; memory: {levels[0]} {levels[-1]}")
    require_all_frames(consumer, frames)
    assert producer.stats()["copied"] == 0
    assert max(shared for level in levels for shared, _ in level) <= 8 << 20
    if frames == 1_000_000:  # in a short run, a leak would hide in the allocator's noise
        for (_, early), (_, late) in zip(levels[1], levels[-1], strict=True):
            assert late - early < 4 << 20


@pytest.mark.transports(*NO_GPU)
def test_an_idle_connection_wakes_nobody(lab):
    producer = lab.producer("limit=0")
    consumers = [
        lab.join(producer, "io-mode=import", "hold=1"),
        lab.join(producer, "delivery=lossless"),
    ]
    step(producer, consumers, 5)

    def sleeps_undisturbed():
        time.sleep(0.1)
        before = [usage.wake_ups(process) for process in lab.processes]
        time.sleep(1.1)
        return [usage.wake_ups(process) for process in lab.processes] == before

    wait_until(sleeps_undisturbed, "a second with no wake-up")
