"""Metas as Python values, to and from GStreamer."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

import cudaipc
from cudaipc import _metas
from workers import SHAPE, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")

AWKWARD = 'café, "quoted"; \\ \\101 <a> [b] {c} x=(int)1 \n \U0001f600'


def test_gstreamers_metas_are_plain_values(lab):
    lab.producer("num-buffers=3 metas=true", "wait-for-clients=1")
    with subscriber(lab) as frames:
        meta = list(frames)[2].meta
    assert meta["StampMeta"] == {"number": 2, "text": 'café, "quoted"; !', "filler": ""}
    assert meta["GstReferenceTimestampMeta"] == [
        {"reference": "timestamp/x-stamp", "timestamp": 2 * 10**9, "duration": 40}
    ]
    face, eye = meta["GstVideoRegionOfInterestMeta"]
    assert (face["type"], face["x"], face["width"], eye["parent-id"]) == ("face", 2, 10, 2)
    assert face["params"] == [
        {"__name__": "detection", "number": 2},
        {"__name__": "quality", "score": 0.5},
    ]
    assert meta["GstVideoTimeCodeMeta"]["frames"] == 2
    assert meta["GstVideoCaptionMeta"][0]["data"] == b"\xfc\x00\x02"
    assert meta["GstVideoCropMeta"] == {"x": 2, "y": 1, "width": 16, "height": 8}
    assert meta["GstVideoSEIUserDataUnregisteredMeta"][0]["uuid"] == bytes(range(16))


def test_a_gstreamer_consumer_sees_a_publishers_metas(lab):
    consumer = lab.consumer("delivery=lossless", "record=true")
    fields = {"text": AWKWARD, "word": "NULL", "count": 3, "big": 2**40, "score": 0.25, "ok": True}
    box = {"type": "dog", "x": 1, "y": 2, "width": 3, "height": 4}
    box["params"] = [{"__name__": "detection", "label": "a b"}]
    with publisher(lab, wait_for_clients=1) as out:
        out.publish(
            stamped(0, SHAPE), meta={"Results": fields, "GstVideoRegionOfInterestMeta": box}
        )
    consumer.finish_at_eos()
    results, region = consumer.frames[0]["metas"]
    assert results == results | fields | {"kind": "Results"}
    assert (region["label"], region["height"]) == ("dog", 4) and "detection" in region["parameters"]


def random_value(chance, depth=0):
    makers = [
        lambda: None,
        lambda: chance.random() < 0.5,
        lambda: chance.randrange(-(2**63), 2**64) >> chance.randrange(64),
        lambda: chance.choice([chance.uniform(-1e30, 1e30), 1e-300, math.inf, 2.0]),
        lambda: "".join(chance.choices([*AWKWARD, "NULL"], k=chance.randrange(8))),
        lambda: chance.randbytes(chance.randrange(5)),
        lambda: Fraction(chance.randrange(-99, 99), chance.randrange(1, 99)),
    ]
    if depth < 3:
        makers.append(lambda: random_list(chance, depth + 1))
        makers.append(lambda: {f"k{i}": random_value(chance, depth + 1) for i in range(2)})
    return chance.choice(makers)()


def random_list(chance, depth):
    items = [random_value(chance, depth) for _ in range(chance.randrange(4))]
    return [item for item in items if item is not None]


def test_any_plain_value_arrives_as_it_was_sent_and_gstreamer_can_read_it(lab):
    chance = random.Random(6)
    consumer = lab.consumer("delivery=lossless")
    with publisher(lab, wait_for_clients=2) as out, subscriber(lab) as frames:
        for number in range(200):
            meta = {"Results": {f"field-{i}": random_value(chance) for i in range(4)}}
            out.publish(stamped(number, SHAPE), meta=meta)
            assert repr(frames.get().meta) == repr(meta)
    assert consumer.finish_at_eos()["src"]["skipped-metas"] == 0


def test_arrays_become_lists_and_a_list_becomes_several_metas(lab):
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        boxes = [{"box": np.arange(4).reshape(2, 2)}, {"score": np.float32(0.5)}]
        out.publish(stamped(0, SHAPE), meta={"Found": boxes})
        assert frames.get().meta == {"Found": [{"box": [[0, 1], [2, 3]]}, {"score": 0.5}]}


def test_a_meta_that_cannot_cross_is_refused_and_nothing_is_sent(lab):
    endless = []
    endless.append(endless)
    with publisher(lab) as out:
        for meta, words in [
            ({"a;b": {}}, "cannot name a meta"),
            ({"Results": {"x=1, y": 2}}, "cannot be a key"),
            ({"Results": {"x": "a\0b"}}, "NUL"),
            ({"Results": {"x": 2**64}}, "64 bits"),
            ({"Results": {"x": [1, None]}}, "None in a meta's list"),
            ({"Results": {"x": endless}}, "levels deep"),
            ({"Results": {"x": "x" * 2**21}}, "1.*MiB"),
            ({"Results": {"x": object()}}, "cannot hold"),
            ({"Results": 1}, "dict of fields"),
        ]:
            with pytest.raises((cudaipc.InvalidArgument, TypeError), match=words):
                out.publish(stamped(0, SHAPE), meta=meta)
        assert out.stats.published == 0


def test_damaged_text_from_a_peer_is_given_as_bytes_or_values_and_never_raises():
    chance = random.Random(7)
    text = (
        b'M, a=(int)1, b=(structure)"s\\,\\ x\\=1\\;", c=(GstCaps)[v/x, r=[1, 2]], d={ 1/0, 2. };'
    )
    assert _metas.decode([("M", text, True)])["M"] == {
        "a": 1,
        "b": {"__name__": "s", "x": 1},
        "c": "v/x, r=[1, 2]",
        "d": ["1/0", 2.0],
    }
    assert isinstance(_metas.decode([("M", b"M, a=" + b"<" * 5000, True)])["M"], bytes)
    for _ in range(3000):
        damaged = bytearray(text)
        for _ in range(chance.randrange(1, 4)):
            damaged[chance.randrange(len(damaged))] = chance.choice(b'"\\[]<>{}(),;=0/\xff ')
        assert isinstance(_metas.decode([("M", bytes(damaged), True)])["M"], (dict, bytes))
