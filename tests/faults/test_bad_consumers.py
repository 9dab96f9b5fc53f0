"""A consumer that dies, freezes or hoards harms only itself."""

import time

import pytest

from harness import (
    NO_GPU,
    QUICK,
    require_all_frames,
    require_losses_counted,
    require_words,
    step,
    usage,
)

MIB = 1 << 20
BIG = ("RGBA", 1024, 512)  # 2 MiB, so that memory can be counted in frames
FRAME = 2 * MIB
SPARE_LOANS = 4
BUDGET_PATIENCE = 5  # seconds for which the sink bears a full memory-budget


@pytest.mark.sanitize
@pytest.mark.parametrize("fault", ["killed", "frozen", "stalled", "hoarding"])
@pytest.mark.transports(*NO_GPU)
def test_the_others_get_every_frame_and_memory_stays_bounded(lab, fault):
    producer = lab.producer("limit=0 cheap=true", "max-stall-ms=-1", caps=lab.caps(*BIG))
    healthy = lab.join(producer, "delivery=lossless io-mode=import max-held=1", "cheap=true")
    faulty = lab.join(producer, "io-mode=import max-held=4", "cheap=true hold=12")
    step(producer, [healthy, faulty], 6)
    if fault == "stalled":
        faulty.allow(6)
    elif fault == "killed":
        faulty.kill()
    elif fault == "frozen":
        faulty.freeze()
    producer.allow(150)
    healthy.wait_for_number(149)
    require_all_frames(healthy, 150)
    loans = (3 + 1 + SPARE_LOANS) + (3 + 4 + SPARE_LOANS)
    assert producer.memory() <= (loans + 3) * FRAME
    if fault != "killed":
        faulty.thaw()
        faulty.allow(-1)
        faulty.wait_for_number(149)
        require_losses_counted(faulty, 150)


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_a_killed_lossless_consumer_frees_a_producer_that_would_wait_for_ever(lab):
    producer = lab.producer("num-buffers=50", "wait-for-clients=1 max-stall-ms=-1")
    consumer = lab.consumer("delivery=lossless", "limit=1")
    producer.wait_for_stat("published", 5)
    consumer.kill()
    assert producer.finish_at_eos()["sink"]["published"] == 50


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU, "gpu-mmap")
def test_a_consumer_that_crashes_in_a_loop_does_not_grow_the_producer(lab):
    producer = lab.producer("limit=0", caps=lab.caps("NV12", 640, 360))
    crashes, made, levels = 4 if lab.transport.driver == "gpu" else 10, 0, []
    for _ in range(crashes):
        consumer = lab.join(producer, "io-mode=import", "hold=6")
        step(producer, [consumer], made := made + 6)
        levels.append((producer.memory(), len(usage.fds(producer))))
        consumer.kill()
        producer.wait_for_clients(0)
        producer.allow(made := made + 30)
        producer.wait_for_stat("published", made)
    for figures in zip(*levels, strict=True):
        assert figures[-1] <= max(figures[:3]), levels


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK)
def test_consumers_killed_at_any_point_of_their_start_leave_the_others_alone(lab):
    producer = lab.producer("is-live=true", "max-stall-ms=-1", caps=lab.caps(rate="500/1"))
    healthy = lab.join(producer, "delivery=lossless")
    for delay in (0, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016):
        victim = lab.consumer("delivery=lossless io-mode=import", "hold=4")
        time.sleep(delay)
        victim.kill()
    producer.wait_for_clients(1)
    healthy.wait_for_frames(healthy.report()["frames"] + 20)
    assert healthy.report()["missing"] == 0


@pytest.mark.sanitize
@pytest.mark.parametrize("fault", ["frozen", "stalled"])
@pytest.mark.transports(*NO_GPU, "gpu-mmap")
def test_a_lossless_consumer_is_evicted_after_max_stall_ms_and_told_why(lab, fault):
    producer = lab.producer("limit=0", "max-stall-ms=300")
    healthy = lab.join(producer, "delivery=lossless buffer-size=200")
    faulty = lab.join(producer, "delivery=lossless io-mode=import", "hold=3 limit=3")
    step(producer, [healthy, faulty], 3)
    if fault == "frozen":
        faulty.freeze()
    start = time.monotonic()
    producer.allow(200)
    healthy.wait_for_number(199)
    assert time.monotonic() - start >= 0.3
    require_all_frames(healthy, 200)
    assert (producer.stats()["evicted"], producer.get("sink", "num-clients")) == (1, 1)
    faulty.thaw()
    assert faulty.recheck()["changed"] == 0
    faulty.allow(-1)
    require_words(faulty.wait_for_error(), "evicted", "max-stall-ms")
    assert faulty.report()["missing"] == faulty.report()["misplaced"] == 0


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK)
def test_max_stall_ms_zero_evicts_at_the_first_overflow_and_not_before(lab):
    producer = lab.producer("limit=0", "max-stall-ms=0")
    consumer = lab.join(producer, "delivery=lossless buffer-size=5")
    consumer.freeze()
    for frames, evicted in ((5, 0), (6, 1)):
        producer.allow(frames)
        producer.wait_for_stat("published", frames)
        assert producer.stats()["evicted"] == evicted
    consumer.thaw()
    require_words(consumer.wait_for_error(), "evicted")


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
def test_eos_waits_for_a_frozen_lossless_consumer_only_until_max_stall_ms(lab):
    producer = lab.producer("limit=0 num-buffers=2", "max-stall-ms=200")
    consumer = lab.join(producer, "delivery=lossless")
    consumer.freeze()
    producer.allow(-1)
    producer.wait_for_eos()
    producer.finish()
    consumer.thaw()
    if producer.stats()["evicted"]:
        require_words(consumer.wait_for_error(), "evicted")
    else:  # its frames outlive the producer
        assert lab.transport.mode != "legacy"
        consumer.wait_for_eos()
        require_all_frames(consumer, 2)


@pytest.mark.transports(*NO_GPU, "gpu-legacy")
def test_sigint_ends_a_producer_that_would_wait_for_a_frozen_consumer_for_ever(lab):
    producer = lab.producer(sink="max-stall-ms=-1 wait-for-clients=1")
    consumer = lab.consumer("delivery=lossless io-mode=import", "hold=3")
    consumer.wait_for_frames(5)
    consumer.freeze()
    producer.interrupt()
    assert producer.wait_for_exit() == 0
    consumer.kill()


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK)
def test_max_clients_refuses_the_next_consumer_until_one_leaves(lab):
    producer = lab.producer("limit=1", "max-clients=2")
    admitted = [lab.join(producer), lab.join(producer)]
    require_words(lab.consumer().wait_for_error(), "max-clients")
    step(producer, admitted, 3)
    admitted[0].finish()
    producer.wait_for_clients(1)
    lab.consumer().wait_for_frames(1)


@pytest.mark.sanitize
@pytest.mark.parametrize("stamp", ["", "own-pool=true"], ids=["lent", "copied"])
@pytest.mark.transports(*NO_GPU)
def test_memory_budget_holds_a_lossless_stream_back_and_loses_nothing(lab, stamp):
    sink = f"wait-for-clients=1 max-stall-ms=-1 memory-budget={6 * FRAME}"
    producer = lab.producer(f"limit=40 cheap=true {stamp}", sink, caps=lab.caps(*BIG))
    consumer = lab.consumer("delivery=lossless buffer-size=32", "cheap=true limit=1")
    producer.wait_for_stat("published", 5)
    time.sleep(0.1)
    assert producer.memory() <= 6 * FRAME
    consumer.allow(-1)
    consumer.wait_for_number(39)
    require_all_frames(consumer, 40)
    assert producer.memory() <= 6 * FRAME


@pytest.mark.sanitize
@pytest.mark.parametrize("delivery", ["latest", "lossless"])
@pytest.mark.transports(*QUICK)
def test_a_frozen_consumer_that_fills_the_budget_does_not_stop_the_producer(lab, delivery):
    sink = f"max-stall-ms=200 memory-budget={6 * FRAME}"
    producer = lab.producer("limit=0 cheap=true", sink, caps=lab.caps(*BIG))
    frozen = lab.join(producer, f"delivery={delivery} buffer-size=32", "cheap=true")
    frozen.freeze()
    producer.allow(40)
    producer.wait_for_stat("published", 40)
    assert producer.memory() <= 6 * FRAME
    frozen.kill()


@pytest.mark.sanitize
@pytest.mark.parametrize("stamp", ["", "own-pool=true"], ids=["lent", "copied"])
@pytest.mark.transports(*QUICK)
def test_a_budget_below_one_frame_is_an_error_that_says_so(lab, stamp):
    sink = f"wait-for-clients=1 memory-budget={MIB}"
    producer = lab.producer(stamp, sink, caps=lab.caps(*BIG))
    lab.consumer().expects_errors = True
    require_words(producer.wait_for_error(), "memory-budget")


@pytest.mark.transports("host")
def test_a_budget_that_an_upstream_queue_fills_while_waiting_for_clients_is_no_error(lab):
    sink = f"wait-for-clients=1 max-stall-ms=-1 memory-budget={6 * FRAME}"
    queue = "queue max-size-bytes=0 max-size-time=0"
    lab.producer("num-buffers=20 cheap=true", sink, caps=lab.caps(*BIG), via=queue)
    time.sleep(BUDGET_PATIENCE + 1)
    consumer = lab.consumer("delivery=lossless", "cheap=true")
    consumer.wait_for_eos()
    require_all_frames(consumer, 20)


@pytest.mark.transports("host")
@pytest.mark.parametrize(
    ("consumers", "held"), [(4, 1), (1, 4)], ids=["a-frame-each", "one-hoarder"]
)
def test_frozen_latest_consumers_that_hold_the_whole_budget_are_evicted(lab, consumers, held):
    sink = f"max-stall-ms=-1 memory-budget={4 * FRAME} enable-last-sample=false"
    producer = lab.producer("limit=0 cheap=true", sink, caps=lab.caps(*BIG))
    for count in range(1, consumers + 1):
        frozen = lab.join(producer, "io-mode=import", f"cheap=true hold={held}")
        frozen.expects_errors = True
        step(producer, [frozen], count * held)
        frozen.freeze()
    producer.allow(20)
    producer.wait_for_stat("published", 20)
    assert producer.stats()["evicted"] >= 1
    assert producer.memory() <= 4 * FRAME
    lab.consumer(check="cheap=true").wait_for_number(19)
