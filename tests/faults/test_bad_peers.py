"""A consumer that breaks the protocol loses its own connection at once, and harms nobody else.

test_bad_producers.py has the other side."""

import os
import struct

import pytest

from harness import peers as p
from harness import require_all_frames, require_words, step, usage
from harness.peers import FakeConsumer, message, pack

pytestmark = [pytest.mark.transports("host"), pytest.mark.sanitize]

MIB, GIB = 1 << 20, 1 << 30
UNKNOWN = 200


class Stage:
    def __init__(self, lab, sink):
        self.lab = lab
        caps = lab.caps("RGBA", p.WIDTH, p.HEIGHT)
        self.producer = lab.producer("limit=0", sink, caps=caps)
        self.good = lab.join(self.producer, "delivery=lossless io-mode=import", "hold=2")
        self.frames = 0
        self.advance(3)

    def advance(self, frames):
        self.frames += frames
        step(self.producer, [self.good], self.frames)

    def require_unharmed(self, clients=1):
        self.producer.wait_for_clients(clients)
        self.advance(4)
        require_all_frames(self.good, self.frames)


@pytest.fixture
def stage(lab):
    return Stage(lab, "max-stall-ms=-1 history=2")


@pytest.fixture
def consumer(stage):
    with FakeConsumer(stage.lab.address) as fake:
        yield fake


def test_a_consumer_written_from_the_protocol_page_gets_every_frame_and_the_end(stage, consumer):
    consumer.join()
    for number in range(2, 8):
        loan, record = consumer.take()
        assert (record.sequence, record.index, record.buffer_offset) == (number - 2, number, number)
        assert consumer.pixels(record) == p.pixels(number)
        consumer.release(loan)
        consumer.queue[p.CONSUMER_ASLEEP] = 1
        stage.advance(1)
        assert consumer.bell.recv(8)
    consumer.release(consumer.take()[0])
    stage.producer.end_stream()
    assert struct.unpack_from("=BQQ", consumer.expect(p.END)) == (p.FINISHED, 7, 9)


def test_a_store_reader_written_from_the_protocol_page_gets_kept_frames_only(stage, consumer):
    consumer.join(delivery=p.STORE)
    assert consumer.expect(p.PROGRESS) == pack("QQ?", 1, 3, False)
    consumer.send(p.FETCH, pack("Q", 0))
    assert consumer.receive() == (p.PROGRESS, pack("QQ?", 1, 3, False))
    consumer.send(p.FETCH, pack("Q", 2))
    assert [consumer.receive()[0] for _ in range(2)] == [p.REGION, p.FORMAT]
    consumer.send(p.RELEASE, consumer.expect(p.STORED)[:8])
    consumer.send(p.AWAIT, pack("Q", 3))
    stage.advance(1)
    assert consumer.receive() == (p.PROGRESS, pack("QQ?", 2, 4, False))


def after_greeting(data, fds=lambda c: [c.button.fileno()]):
    return lambda c: (c.expect(p.CONFIG), c.send_bytes(data, fds(c)))


def after_joining(action, **hello):
    return lambda c: action(c.join(**hello))


def release_twice(consumer):
    loan, _ = consumer.take()
    consumer.release(loan)
    consumer.release(loan)


def claim_releases(count):
    def scribble(consumer):
        consumer.queue[p.RELEASES] = count
        consumer.send(p.WAKE)

    return scribble


def fetch(count):
    return lambda c: c.send_bytes(message(p.FETCH, pack("Q", 2)) * count)


HELLO = message(p.HELLO, p.hello())
BAD_CONSUMERS = {
    "not the protocol": (after_greeting(b"GET / HTTP/1.1\r\n\r\n"), "magic"),
    "huge message": (after_greeting(pack("BII", p.HELLO, 2 * MIB + 1, p.MAGIC)), "limit"),
    "no handshake": (after_greeting(message(p.WAKE)), "handshake"),
    "short hello": (after_greeting(message(p.HELLO, p.hello()[:-1])), "last field"),
    "future version": (lambda c: c.say_hello(version=2), "version"),
    "unknown delivery": (lambda c: c.say_hello(delivery=3), "delivery"),
    "no buffer": (lambda c: c.say_hello(buffer_size=0), "buffer-size"),
    "huge buffer": (lambda c: c.say_hello(buffer_size=65537), "buffer-size"),
    "huge max-held": (lambda c: c.say_hello(max_held=4097), "max-held"),
    "long name": (lambda c: c.say_hello(program="a" * 65), "name"),
    "no doorbell": (after_greeting(HELLO, lambda c: []), "file descriptor"),
    "file as doorbell": (after_greeting(HELLO, lambda c: [c.memfd(1)]), "doorbell"),
    "second hello": (after_joining(lambda c: c.send_bytes(HELLO)), "handshake"),
    "stock's message": (after_joining(lambda c: c.send(p.NEED_DATA)), "handshake"),
    "stray fds at once": (after_joining(lambda c: c.send(p.WAKE, b"", [c.memfd(1)] * 9)), "file"),
    "stray fds in turn": (
        after_joining(lambda c: [c.send(p.WAKE, b"", [c.memfd(1)]) for _ in range(5)]),
        "file descriptors",
    ),
    "unknown loan": (after_joining(lambda c: c.release(c.take()[0] - 8)), "does not hold"),
    "double release": (after_joining(release_twice), "does not hold"),
    "empty release slot": (after_joining(claim_releases(1)), "does not hold"),
    "impossible releases": (after_joining(claim_releases(1 << 63)), "impossible"),
    "store's unknown loan": (
        after_joining(lambda c: c.send(p.RELEASE, pack("Q", 1)), delivery=p.STORE),
        "does not hold",
    ),
    "store's hoard": (after_joining(fetch(7), delivery=p.STORE), "past its limit"),
}


@pytest.mark.parametrize(("misbehave", "words"), BAD_CONSUMERS.values(), ids=BAD_CONSUMERS)
def test_a_bad_consumer_is_told_why_and_dropped_with_all_its_fds(stage, misbehave, words):
    fds = len(usage.fds(stage.producer))
    with FakeConsumer(stage.lab.address) as consumer:
        misbehave(consumer)
        reason, why = consumer.last_word()
        assert reason == p.VIOLATION
        require_words(why, words)
        stage.require_unharmed()
        stage.advance(4)  # room for a region that it spoilt to drain
        stage.producer.wait_until(lambda: len(usage.fds(stage.producer)) <= fds, "fds to close")


def test_the_largest_hello_is_accepted(stage, consumer):
    consumer.join(buffer_size=65536, max_held=4096, program="a" * 64)
    stage.require_unharmed(clients=2)


def test_a_hoarder_is_dropped_one_frame_past_its_limit_and_its_frames_stay_intact(stage, consumer):
    consumer.join(max_held=2)
    stage.advance(6)
    held = [consumer.take()[1] for _ in range(2 + 4)]
    assert stage.producer.stats()["evicted"] == 0
    held.append(consumer.take()[1])
    require_words(consumer.last_word()[1], "holds 7 frames")
    stage.advance(12)
    stage.require_unharmed()
    assert [consumer.pixels(record) for record in held] == [p.pixels(n) for n in range(2, 9)]


@pytest.mark.parametrize("word", [p.WRITTEN, p.TAKEN, p.RELEASES, None], ids=str)
@pytest.mark.parametrize("delivery", [p.LATEST, p.LOSSLESS], ids=["latest", "lossless"])
def test_garbage_in_the_queue_harms_only_its_author(lab, word, delivery):
    stage = Stage(lab, "max-stall-ms=0")
    with FakeConsumer(lab.address) as consumer:
        queue = consumer.join(delivery=delivery, buffer_size=2).queue
        for turn in range(12):
            if word is None:
                queue.memory[:] = bytes([0x91 + turn]) * len(queue.memory)
            else:
                queue[word] = p.NONE - turn
            stage.advance(1)
        # The producer never reads `written`, so there a latest consumer is merely idle.
        stage.require_unharmed(clients=1 + (word == p.WRITTEN and delivery == p.LATEST))


def test_a_consumer_can_resize_neither_the_queue_nor_a_region(stage, consumer):
    consumer.join().take()
    for fd in (consumer.queue_fd, *consumer.regions.values()):
        for size in (0, GIB):
            with pytest.raises(PermissionError):
                os.ftruncate(fd, size)


def test_a_doorbell_that_is_full_or_closed_does_not_stop_the_producer(stage, consumer):
    consumer.join(delivery=p.LATEST)
    consumer.button.setblocking(False)
    with pytest.raises(BlockingIOError):
        while True:
            consumer.button.send(bytes(4096))
    consumer.button.setblocking(True)  # the producer's fd shares this flag
    for spoil in (lambda: None, consumer.bell.close):
        spoil()
        consumer.queue[p.CONSUMER_ASLEEP] = 1
        stage.require_unharmed(clients=2)


def test_the_sink_skips_unknown_messages_and_fields(stage, consumer):
    consumer.expect(p.CONFIG)
    consumer.send(p.HELLO, p.hello() + b"more", [consumer.button.fileno()])
    consumer.expect(p.WELCOME)
    consumer.send(UNKNOWN, bytes(2 * MIB))
    stage.require_unharmed(clients=2)
    consumer.send(p.LEAVE, b"more")
    stage.require_unharmed(clients=1)
    assert stage.producer.stats()["evicted"] == 0


CONSUMER_STEPS = {
    "connected": lambda c: None,
    "half a header": after_greeting(HELLO[:4]),
    "half a hello": after_greeting(HELLO[:20]),
    "hello": lambda c: c.say_hello(),
    "welcomed": lambda c: c.join(),
    "holding": lambda c: c.join().take(),
    "half a release": lambda c: (c.join().take(), c.send_bytes(message(p.UNMAPPED, bytes(8))[:12])),
    "left": lambda c: (c.join().take(), c.send(p.LEAVE)),
}


def test_consumers_that_stop_or_die_at_each_step_hold_nobody_up(stage):
    stopped = []
    try:
        for reach in CONSUMER_STEPS.values():
            with FakeConsumer(stage.lab.address) as dying:
                reach(dying)
            stopped.append(FakeConsumer(stage.lab.address))
            reach(stopped[-1])
            stage.advance(1)
        stage.require_unharmed(clients=5)
        stage.producer.finish()
        stage.good.wait_for_eos()
    finally:
        for consumer in stopped:
            consumer.close()


def test_silent_callers_cannot_use_up_the_sinks_connections(lab):
    stage = Stage(lab, "max-clients=2")
    callers = []
    try:
        for _ in range(150):
            callers.append(FakeConsumer(lab.address))
            callers[-1].expect(p.CONFIG)
        assert len(usage.fds(stage.producer)) < 100
        lab.consumer().wait_for_frames(1)
        stage.require_unharmed(clients=2)
    finally:
        for caller in callers:
            caller.close()


@pytest.mark.transports("sim-mmap")
@pytest.mark.parametrize("fault", ["unknown release", "unknown message", "hoarding"])
def test_a_bad_stock_source_is_dropped(lab, fault):
    stage = Stage(lab, "")
    with FakeConsumer(lab.address) as consumer:
        consumer.expect(p.CONFIG)
        for _ in range(256 if fault == "hoarding" else 1):
            consumer.send(p.NEED_DATA)
            stage.advance(1)
            consumer.expect(p.HAVE_MMAP_DATA)
            consumer.send(p.READ_DONE)
        assert stage.producer.stats()["evicted"] == 0
        kinds = {"unknown release": p.RELEASE_MMAP_DATA, "unknown message": UNKNOWN}
        consumer.send(kinds.get(fault, p.NEED_DATA), pack("i", -1))
        stage.advance(1)
        consumer.wait_for_close()
    assert stage.producer.stats()["evicted"] == 1
    stage.require_unharmed()
