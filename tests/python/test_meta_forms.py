"""Metas on the wire: binary between new peers, and the first release's text for any other."""

import os
import random
import struct

import pytest

from harness import peers as p
from harness.peers import FakeConsumer, FakeProducer, counted, pack
from harness.watchdog import PATIENCE, wait_until
from workers import SHAPE, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")

BINARY_METAS = 2
REGION = "GstVideoRegionOfInterestMeta"


def record(name, payload, version=0):
    return (
        pack("II", 10 + len(name) + len(payload), len(name)) + name + bytes([0, version]) + payload
    )


def records_in(metas):
    """Each record's name, version and payload."""
    while metas:
        size, name_size = struct.unpack_from("=II", metas)
        yield metas[8 : 8 + name_size].decode(), metas[9 + name_size], metas[10 + name_size : size]
        metas = metas[size:]


def first_records(consumer):
    consumer.take()
    return list(records_in(consumer.metas))


def read_in_python(lab, records):
    """What a Subscriber makes of a frame with these records."""
    with FakeProducer(lab.address) as producer, subscriber(lab) as frames:
        producer.go_through("set_format")
        producer.send(p.METAS, counted(b"".join(records)))
        producer.post(metas_apart=True)
        return frames.get(PATIENCE).meta


def test_a_sink_gives_each_consumer_the_form_that_it_reads(lab):
    lab.producer("limit=1 metas=true", "wait-for-clients=2")
    wait_until(lambda: os.path.exists(lab.address), "the socket")
    with FakeConsumer(lab.address) as old, FakeConsumer(lab.address) as new:
        old.join()
        new.join(features=BINARY_METAS)
        as_text, as_binary = first_records(old), first_records(new)
    assert [(name, version) for name, version, _ in as_binary].count(("", 128)) == 7
    assert [payload.decode() for name, _, payload in as_text if name == REGION] == [
        f"{REGION}, type=(string)face, id=(int)0, parent-id=(int)0, x=(uint)0, y=(uint)2, "
        "width=(uint)10, height=(uint)12, params=(structure)< [detection, number=(uint)0;], "
        "[quality, score=(double)0.5;] >;\0",
        f"{REGION}, type=(string)eye, id=(int)-2, parent-id=(int)0, x=(uint)3, y=(uint)4, "
        "width=(uint)2, height=(uint)1;\0",
    ]
    assert len(as_text) == len(as_binary) and all(version == 0 for _, version, _ in as_text)


def test_a_publisher_gives_an_older_consumer_the_first_releases_text(lab):
    with publisher(lab, wait_for_clients=1) as out, FakeConsumer(lab.address) as old:
        old.join()
        fields = {"v": [1, 2**31], "s": "a b", "d": {"f": 2.0}}
        out.publish(stamped(0, SHAPE), meta={"Abc": fields}, timeout=PATIENCE)
        text = (
            b'Abc, v=< (gint64)1, (gint64)2147483648 >, s=(string)"a\\040b", '
            b"d=(structure)[fields, f=(double)2.0;];\0"
        )
        assert first_records(old) == [("Abc", 0, text)]


TEXT = b'M, a=(int)1, b=(structure)"s\\,\\ x\\=1\\;", c=(GstCaps)[v/x, r=[1, 2]], d={ 1/0, 2. };'
BINARY = b"M\0\3\1\2\2\2\x09\1a\0d\0\x0c\2\1\1\x0bs\0\0"


def test_a_subscriber_reads_both_forms_in_one_frame(lab):
    too_deep = b"M, a=" + b"<" * 5000 + b"\0"
    records = [record(b"M", TEXT + b"\0"), record(b"", BINARY, 128), record(b"M", too_deep)]
    assert read_in_python(lab, records)["M"] == [
        {"a": 1, "b": {"__name__": "s", "x": 1}, "c": "v/x, r=[1, 2]", "d": ["1/0", 2.0]},
        {"x": 1, "y": "a", "d": [True, {"__name__": "s"}]},
        too_deep,
    ]


@pytest.mark.parametrize(
    ("name", "whole", "version", "noise"),
    [(b"M", TEXT + b"\0", 0, b'"\\[]<>{}(),;=0/\xff '), (b"", BINARY, 128, [*range(17), 128, 255])],
    ids=["text", "binary"],
)
def test_a_damaged_meta_is_given_as_bytes_or_values_and_never_raises(
    lab, name, whole, version, noise
):
    chance = random.Random(7)
    records = []
    for _ in range(3000):
        damaged = bytearray(whole)
        for _ in range(chance.randrange(1, 4)):
            damaged[chance.randrange(1, len(damaged))] = chance.choice(noise)
        records.append(record(name, bytes(damaged), version))
    metas = read_in_python(lab, records).values()
    found = [meta for each in metas for meta in (each if isinstance(each, list) else [each])]
    assert len(found) == len(records) and {type(meta) for meta in found} == {dict, bytes}


def test_a_source_counts_a_malformed_binary_meta_and_keeps_the_others(lab):
    with FakeProducer(lab.address) as producer:
        consumer = lab.consumer("delivery=lossless", "record=true")
        producer.go_through("set_format")
        good = b"Results\0\1\1\2\2"
        wrong = [
            good[:-1],
            good + b"\0",
            b"GstVideoMeta\0\0",
            b"Results\0\1\1\x0fGstElement\0\1a\0",
        ]
        producer.post(metas=b"".join(record(b"", payload, 128) for payload in [*wrong, good]))
        consumer.wait_for_frames(1)
        assert [(meta["kind"], meta["x"]) for meta in consumer.frames[0]["metas"]] == [
            ("Results", 1)
        ]
        assert consumer.stats()["skipped-metas"] == len(wrong)
        consumer.finish()  # Or it would report the loss of its producer.
