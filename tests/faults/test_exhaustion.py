"""One peer, or a moment's shortage, must not harm the others."""

import contextlib
import os
import resource
import signal
import sys

import pytest

import cudaipc
import workers
from harness import QUICK, require_all_frames, step, usage, wait_until
from harness.peers import FETCH, STORE, STORED, FakeConsumer, message, pack
from harness.watchdog import PATIENCE
from workers import SHAPE, is_stamped, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")

BIG = ("RGBA", 1024, 512)  # one frame fills a region


def limit_fds(process, limit):
    hard = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)[1]
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (limit, hard))


def test_consumers_are_refused_while_the_producer_still_has_fds_for_its_regions(lab):
    producer = lab.producer("limit=1 cheap=true", "max-stall-ms=-1", caps=lab.caps(*BIG))
    holder = lab.join(
        producer, "delivery=lossless io-mode=import max-held=40", "cheap=true hold=-1"
    )
    limit_fds(producer, 64)
    with contextlib.ExitStack() as visitors:
        with pytest.raises(cudaipc.Refused, match="ulimit"):
            for _ in range(64):
                visitors.enter_context(cudaipc.Subscriber(lab.address)).get(PATIENCE).release()
        step(producer, [holder], 40)
        require_all_frames(holder, 40)
        assert holder.report()["held"] == 40
        assert producer.stats()["evicted"] == 0


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize("spare", [0, 1])
def test_a_producer_with_too_few_fds_for_a_region_waits_for_more(lab, spare):
    producer = lab.producer("limit=0 cheap=true", "max-stall-ms=-1", caps=lab.caps(*BIG))
    holder = lab.join(
        producer, "delivery=lossless io-mode=import max-held=64", "cheap=true hold=-1"
    )
    step(producer, [holder], 4)
    with usage.no_new_fds(producer, spare=spare):
        producer.allow(12)
        warning = producer.wait_until(lambda: producer.seen("warning"), "a warning")[0]
        assert "ulimit" in warning["text"]
    holder.wait_for_frames(12)
    require_all_frames(holder, 12)


def hold_queues(lab, count):
    queues = [cudaipc.Subscriber(lab.address, buffer_size=30) for _ in range(count)]
    sys.stdin.read()
    for each in queues:
        each.close()


@pytest.mark.skipif(
    os.geteuid() != 0, reason="needs root, to act as a user with no other processes"
)
def test_fds_that_frozen_consumers_leave_unread_do_not_lock_healthy_ones_out(lab):
    lab.folder.chmod(0o777)
    producer = lab.producer("limit=0 cheap=true", "perms=0666", caps=lab.caps(*BIG), state="null")
    # The kernel exempts root from its limit on descriptors in flight.
    user = 50_000 + producer.pid % 10_000
    limit_fds(producer, 128)
    if not producer.command("become", user=user, group=user):
        pytest.skip("this machine has no second user id")
    producer.set_state("playing")
    healthy = lab.join(producer, "delivery=lossless", "cheap=true")
    frozen = workers.start(lab, hold_queues, count=8)
    producer.wait_for_clients(9)
    frozen.freeze()
    step(producer, [healthy], 60)
    lab.consumer(check="cheap=true").wait_for_number(59)
    require_all_frames(healthy, 60)
    assert producer.stats()["evicted"] == 0
    frozen.child.send_signal(signal.SIGCONT)


@pytest.mark.sanitize
@pytest.mark.parametrize("moment", ["connecting", "receiving a region"])
def test_a_reconnecting_consumer_survives_a_moment_without_fds(lab, moment):
    producer = lab.producer("limit=0 cheap=true", caps=lab.caps(*BIG))
    consumer = lab.join(producer, "reconnect=always io-mode=import", "cheap=true hold=-1")
    step(producer, [consumer], 1)
    with usage.no_new_fds(consumer, below=3):
        if moment == "connecting":
            producer.set_state("null")
            producer.set_state("playing")
        producer.allow(6)
        consumer.wait_until(
            lambda: any("ulimit" in each["text"] for each in consumer.seen("warning")), "a warning"
        )
    consumer.wait_for_number(5)


def test_visitors_make_a_steady_consumer_import_nothing_more(lab):
    shape = (512, 1024, 4)
    pixels = stamped(0, shape)
    with publisher(lab, format="RGBA", width=1024, height=512) as out, subscriber(lab) as steady:

        def burst():
            for _ in range(3):
                out.publish(pixels)
            for _ in range(3):
                steady.get(PATIENCE).release()

        wait_until(lambda: out.num_clients == 1, "the steady consumer")
        for _ in range(3):
            burst()
        imports = steady.stats.imports
        for _ in range(10):
            with cudaipc.Subscriber(lab.address):
                wait_until(lambda: out.num_clients == 2, "the visitor")
            wait_until(lambda: out.num_clients == 1, "the visitor to leave")
            burst()
        # A machine so slow that a region lies unused for seconds may cost a few.
        assert steady.stats.imports - imports < 5


def test_regions_that_only_a_departed_consumer_needed_are_freed_while_others_stay(lab):
    producer = lab.producer("limit=0 cheap=true", caps=lab.caps(*BIG))
    steady = lab.join(producer, "delivery=lossless", "cheap=true")
    step(producer, [steady], 5)
    hoarder = lab.join(producer, "io-mode=import max-held=20", "cheap=true hold=-1")
    step(producer, [steady, hoarder], 24)
    assert producer.stats()["regions"] >= 20
    hoarder.release()
    hoarder.finish()
    producer.wait_until(lambda: producer.stats()["regions"] < 8, "the pool to shrink")


def serve_tiny_frames(lab, frames, history):
    with publisher(lab, width=4, height=4, history=history, memory_budget=1 << 28) as out:
        for number in range(frames):
            out.publish(stamped(number, (4, 4, 3)))
        out.finish()
        print("done")
        sys.stdin.read()


@pytest.mark.parametrize("history", [-1, 6000])
def test_a_reader_may_ask_for_thousands_of_frames_of_a_busy_producer(lab, history):
    producer = workers.start(lab, serve_tiny_frames, frames=6000, history=history)
    assert producer.line() == "done"
    with cudaipc.FrameStore(lab.address, max_held=4096) as store:
        assert store.length(PATIENCE) == 6000
        producer.freeze()
        for index in range(6000):
            with contextlib.suppress(cudaipc.Timeout):
                store.get(index, timeout=0)
        producer.child.send_signal(signal.SIGCONT)
        for index in range(6000):
            with store.get(index, PATIENCE) as frame:
                assert is_stamped(frame, index)


def test_an_older_reader_may_have_every_frame_outstanding(lab):
    assert workers.start(lab, serve_tiny_frames, frames=6000, history=-1).line() == "done"
    with FakeConsumer(lab.address).join(delivery=STORE) as reader:
        reader.send_bytes(b"".join(message(FETCH, pack("Q", index)) for index in range(6000)))
        # Each is answered once, and once more as a neighbour, but for the first of each block.
        for _ in range(2 * 6000 - 24):
            reader.expect(STORED)


def hold_a_frame_of_each(lab, cameras):
    streams = [subscriber(lab, address=f"{lab.address}{each}") for each in range(cameras)]
    frames = [each.get() for each in streams]
    print(len(frames))
    sys.stdin.read()


@pytest.mark.transports("sim-legacy")
def test_sinks_that_stop_together_wait_for_a_frozen_consumer_once(lab):
    cameras = [
        f"videotestsrc num-buffers=1 ! {lab.caps(cuda=False)} ! "
        + lab.sink("wait-for-clients=1 max-stall-ms=-1", f"{lab.address}{each}", f"sink{each}")
        for each in range(4)
    ]
    producer = lab.process("producer", env={"CUDAIPC_LOG": "producer:info"})
    producer.launch(" ".join(cameras))
    consumer = workers.start(lab, hold_a_frame_of_each, cameras=4)
    assert consumer.line() == "4"
    consumer.freeze()
    producer.finish()
    consumer.kill()
    assert producer.stderr.count("Waited in vain") == 1
    assert producer.stderr.count("Did not wait") == 3


def test_a_store_reader_that_never_reads_cannot_queue_requests_without_limit(lab):
    with publisher(lab, history=1) as out:
        out.publish(stamped(0, SHAPE))
        with FakeConsumer(lab.address).join(delivery=STORE) as reader:
            reader.send_bytes(message(FETCH, pack("Q", 9)) * 20_000)
            wait_until(lambda: out.stats.evicted == 1, "the eviction")
