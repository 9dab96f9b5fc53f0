"""A producer that breaks the protocol is an error that says how, and never a crash or a hang."""

import pytest

import workers
from harness import peers as p
from harness import require_all_frames, require_words, usage
from harness.peers import FakeProducer, counted, message, pack

pytestmark = [pytest.mark.transports("host"), pytest.mark.sanitize]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
UNKNOWN = 200
CUSTOM_EVENT = 280 << 8 | 6  # GST_EVENT_CUSTOM_DOWNSTREAM
STEPS = [step.__name__ for step in FakeProducer.STEPS]


@pytest.fixture
def producer(lab):
    with FakeProducer(lab.address) as fake:
        yield fake


def event(text, key=""):
    return pack("I", CUSTOM_EVENT) + counted(key) + counted(text)


def test_a_producer_written_from_the_protocol_page_is_read_to_its_end(lab, producer):
    consumer = lab.consumer("delivery=lossless", "record=true")
    producer.go_through("post")
    producer.send(p.EVENT, event("between;"))
    producer.post()
    consumer.wait_until(lambda: producer.queue[p.RELEASES] == 2, "two releases")
    assert producer.queue[p.SLOTS + 8] == producer.queue[p.WRITTEN]
    producer.send(p.RETIRE, pack("Q", 1))
    assert producer.expect(p.UNMAPPED) == pack("Q", 1)
    producer.add_region(id=2)
    producer.post()
    producer.end(p.FINISHED)
    consumer.wait_for_eos()
    require_all_frames(consumer, 3)
    seen = [each.get("name", each.get("number")) for each in consumer.seen("frame", "stream-event")]
    assert [each for each in seen if each in (0, 1, "between")] == [0, "between", 1]


def then_post(action):
    return lambda f: (action(f), f.post())


def with_caps(fields):
    return then_post(lambda f: f.set_format(f"{p.CAPS}, {fields}"))


def add_regions(producer, count):
    """In legacy, where a region needs no fd."""
    regions = (message(p.REGION, pack("QQ64x", id, 1)) for id in range(count))
    producer.send_bytes(b"".join(regions))


def shrinkable_region(producer):
    producer.add_region(id=2, fd=producer.memfd(MIB, sealed=False))


# name: (the last honest step, what follows it, a word of the error)
BAD_PRODUCERS = {
    "not the protocol": ("accept", lambda f: f.send_bytes(b"SSH-2.0-server\r\n"), "magic"),
    "no greeting": ("accept", lambda f: f.set_format(), "greeting"),
    "huge greeting": ("accept", lambda f: f.greet(caps="a" * (64 * KIB + 1)), "limit"),
    "version 0": ("accept", lambda f: f.greet(version=0), "version"),
    "unknown transport": ("accept", lambda f: f.greet(transport=2), "transport"),
    "no welcome": ("read_hello", lambda f: f.set_format(), "out of turn"),
    "no queue": ("read_hello", lambda f: f.send(p.WELCOME, bytes(28)), "file descriptor"),
    "odd queue": ("read_hello", lambda f: f.welcome(shape=(32767, 512)), "impossible size"),
    "short queue": ("read_hello", lambda f: f.welcome(fd=f.memfd(4096)), "smaller"),
    "unsealed queue": ("read_hello", lambda f: f.welcome(fd=f.memfd(MIB, False)), "sealed"),
    "socket as queue": ("read_hello", lambda f: f.welcome(fd=f.doorbell), "sealed"),
    "no caps": ("add_region", lambda f: f.post(), "before any caps"),
    "second welcome": ("post", lambda f: f.welcome(), "out of turn"),
    "stock's message": ("post", lambda f: f.send(p.HAVE_DATA), "out of turn"),
    "huge message": (
        "post",
        lambda f: f.send_bytes(pack("BII", 69, 2 * MIB + 1, p.MAGIC)),
        "limit",
    ),
    "short message": ("post", lambda f: f.send(p.RETIRE, bytes(7)), "last field"),
    "stray fds": ("post", lambda f: f.send(UNKNOWN, b"", [f.memfd(1)] * 5), "file descriptors"),
    "huge caps": ("post", with_caps("a=" + "a" * 64 * KIB), "limit"),
    "deep caps": ("post", with_caps("a=" + "<" * 33 + ">" * 33), "nest"),
    "wide caps": ("post", with_caps("width=32769"), "width"),
    "huge frames": ("post", with_caps("width=32768, height=32768"), "limit"),
    "unfixed caps": ("post", with_caps("framerate=[1/1,2/1]"), "caps"),
    "unknown format": ("post", with_caps("format=v210"), "v210"),
    "huge event": ("post", lambda f: f.send(p.EVENT, event("a" * (MIB + 1))), "limit"),
    "huge key": ("post", lambda f: f.send(p.EVENT, event("a;", "a" * 4097)), "limit"),
    "huge metas": ("post", lambda f: f.send(p.METAS, counted(bytes(MIB + 1))), "limit"),
    "huge reason": ("post", lambda f: f.end(p.FAILED, "a" * 4097), "limit"),
    "region twice": ("post", lambda f: f.add_region(id=1), "twice"),
    "empty region": ("post", lambda f: f.add_region(id=2, size=0), "empty"),
    "huge region": ("post", lambda f: f.add_region(id=2, size=16 * GIB + 1), "limit"),
    "region without fd": ("post", lambda f: add_regions(f, 1), "file descriptor"),
    "short region": ("post", then_post(lambda f: f.add_region(id=2, size=MIB)), "smaller"),
    "unsealed region": ("post", then_post(shrinkable_region), "sealed"),
    "unknown region": ("post", lambda f: f.post(region=2), "never sent"),
    "past the region": ("post", lambda f: f.post(offset=7 * p.FRAME_BYTES + 1), "does not fit"),
    "wrapping offset": ("post", lambda f: f.post(offset=p.NONE), "does not fit"),
    "wrapping plane": ("post", lambda f: f.post(plane0=p.NONE), "does not fit"),
    "short frame": ("post", lambda f: f.post(size=p.FRAME_BYTES - 1), "does not fit"),
    "short stride": ("post", lambda f: f.post(stride0=p.WIDTH * 4 - 1), "does not fit"),
    "negative stride": ("post", lambda f: f.post(stride0=2**32 - 256), "does not fit"),
    "caps outgrow frame": ("post", with_caps("height=49"), "does not fit"),
    "frame again": ("post", lambda f: f.post(sequence=0), "out of order"),
    "empty record": ("post", lambda f: f.post_bytes(b""), "impossible size"),
    "short record": ("post", lambda f: f.post_bytes(bytes(40)), "last field"),
    "overlong record": ("post", lambda f: f.post_bytes(bytes(40), size=41), "impossible size"),
    "huge record": ("post", lambda f: f.post_bytes(bytes(8193)), "impossible size"),
    "unknown end": ("post", lambda f: f.end(99, "from the \x1b[2J future"), "the ?[2J future"),
}


@pytest.mark.parametrize(("last", "misbehave", "words"), BAD_PRODUCERS.values(), ids=BAD_PRODUCERS)
def test_a_bad_producer_is_an_error_and_is_hung_up_on(lab, producer, last, misbehave, words):
    consumer = lab.consumer("io-mode=import")
    producer.go_through(last)
    if last == "post":
        consumer.wait_for_frames(1)
    misbehave(producer)
    require_words(consumer.wait_for_error(), words)
    producer.wait_for_close()
    assert consumer.report()["frames"] == (last == "post")
    assert not [each for each in usage.fds(consumer).values() if "memfd:fake" in each]


@pytest.mark.transports("sim-legacy")
def test_one_region_past_the_limit_is_an_error(lab, producer):
    real = lab.producer("limit=1", address=lab.address + "-real")
    real.wait_for_stat("published", 1)
    with p.FakeConsumer(lab.address + "-real") as caller:
        greeting = caller.expect(p.CONFIG)  # which names a GPU that exists
    real.finish()
    consumer = lab.consumer()
    producer.accept()
    producer.send(p.CONFIG, greeting)
    producer.read_hello()
    producer.welcome()
    add_regions(producer, 4096)
    producer.send(p.RETIRE, pack("Q", 0))
    producer.expect(p.UNMAPPED)
    for id in (5000, 5001):
        producer.send(p.REGION, pack("QQ64x", id, 1))
    require_words(consumer.wait_for_error(), "regions", "4096")


def test_the_source_skips_unknown_messages_fields_metas_and_events(lab, producer):
    consumer = lab.consumer("delivery=lossless")
    producer.accept()
    producer.send(p.CONFIG, p.greeting(version=9) + b"more")
    producer.read_hello()
    assert producer.hello[:4] == pack("I", 1)
    producer.welcome(more=b"more")
    producer.add_region()
    producer.send(UNKNOWN, bytes(2 * MIB))
    producer.send(p.FORMAT, counted(p.CAPS) + b"more")
    producer.post(more=b"more")
    for text in ("not a structure \xff", "a, b=(GstElement)c;", "a, b=[ 2, 1 ];", "a" * MIB):
        producer.send(p.EVENT, event(text))
    producer.post(metas=b"broken framing")
    producer.post(metas=pack("II", 14, 4) + b"None\0\0")
    producer.end(p.FINISHED)
    consumer.wait_for_eos()
    require_all_frames(consumer, 3)
    assert consumer.stats()["skipped-metas"] == 2
    assert consumer.stats()["skipped-events"] == 3


def test_events_past_the_limit_before_the_first_frame_are_counted(lab, producer):
    consumer = lab.consumer(check="record=true")
    producer.go_through(STEPS[STEPS.index("post") - 1])
    for _ in range(1030):
        producer.send(p.EVENT, event("early;"))
    producer.post()
    consumer.wait_for_frames(1)
    assert sum(each.get("name") == "early" for each in consumer.seen("stream-event")) == 1024
    assert consumer.stats()["skipped-events"] == 6


def read_the_first_frames_metas(lab):
    frame = workers.subscriber(lab).get()
    print(frame.index, frame.meta)


def test_a_subscriber_gets_a_frame_whose_metas_it_cannot_read(lab, producer):
    consumer = workers.start(lab, read_the_first_frames_metas)
    producer.go_through(STEPS[STEPS.index("post") - 1])
    producer.post(metas=b"broken framing")
    assert consumer.finish() == "0 {}\n"


@pytest.mark.parametrize("last", STEPS)
def test_a_producer_that_stops_at_any_step_does_not_keep_the_source_from_stopping(
    lab, producer, last
):
    consumer = lab.consumer()
    producer.go_through(last)
    if last == "post":
        producer.post(messages_before=1000)
    producer.send_bytes(message(p.FORMAT, counted(p.CAPS))[:-3])
    assert consumer.set_state("null")
    producer.wait_for_close()


@pytest.mark.parametrize("last", STEPS[1:])
def test_a_producer_that_dies_at_any_step_is_an_error(lab, producer, last):
    consumer = lab.consumer()
    producer.go_through(last)
    producer.send_bytes(message(p.END, bytes(21))[:-1])
    producer.close()
    require_words(consumer.wait_for_error(), "lost the producer")


def test_reconnect_goes_on_from_a_bad_producer_to_a_good_one(lab, producer):
    consumer = lab.consumer("reconnect=on-error io-mode=import", "hold=1")
    producer.go_through("post")
    consumer.wait_for_frames(1)
    producer.post(size=1)
    producer.expect(p.LEAVE)
    producer.close()
    lab.producer("first=100 limit=1")
    consumer.wait_for_number(100)
    require_words(consumer.seen("warning")[0]["text"], "does not fit")


def test_a_flood_of_events_is_held_back_while_the_source_is_not_reading(lab, producer):
    consumer = lab.consumer(check="limit=0")
    producer.go_through("post")
    consumer.wait_for_stat("received", 1)
    producer.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(32):
            producer.send(p.EVENT, event("a" * MIB))
