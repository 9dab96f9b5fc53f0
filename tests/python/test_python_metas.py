"""Metas as Python values, to and from GStreamer."""

import contextlib
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import cudaipc
from harness.watchdog import PATIENCE
from workers import SHAPE, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")

AWKWARD = 'café, "quoted"; \\ \\101 <a> [b] {c} x=(int)1 \n \U0001f600'

REGION = "GstVideoRegionOfInterestMeta"
CROP = "GstVideoCropMeta"
CAPTION = "GstVideoCaptionMeta"
SEI = "GstVideoSEIUserDataUnregisteredMeta"
TIME_CODE = "GstVideoTimeCodeMeta"
REFERENCE = "GstReferenceTimestampMeta"
BOX = {"x": 2, "y": 1, "width": 3, "height": 2}
CODE = {"hours": 1, "minutes": 1, "seconds": 0, "frames": 2, "fps-n": 30000, "fps-d": 1001}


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


@contextlib.contextmanager
def relayed(lab, other_clients=0):
    """Gives a function that publishes metas, and returns them as seen before and past a relay."""
    onward = f"{lab.address}-onward"
    sink = lab.sink("wait-for-clients=2", onward)
    lab.process("relay").launch(f"{lab.src('delivery=lossless')} ! {sink}")
    consumer = lab.consumer("delivery=lossless", address=onward)
    with (
        publisher(lab, wait_for_clients=2 + other_clients) as out,
        subscriber(lab) as near,
        subscriber(lab, address=onward) as far,
    ):

        def send(meta):
            out.publish(stamped(out.stats.published, SHAPE), meta=meta, timeout=PATIENCE)
            return near.get(PATIENCE).meta, far.get(PATIENCE).meta

        yield send
    assert consumer.finish_at_eos()["src"]["skipped-metas"] == 0


def random_value(chance, depth=0):
    makers = [
        lambda: None,
        lambda: chance.random() < 0.5,
        lambda: chance.randrange(-(2**63), 2**64) >> chance.randrange(64),
        lambda: chance.choice([0, -(2**31), 2**31, 2**53 + 1, -(2**63), 2**63, 2**64 - 1]),
        lambda: chance.choice([chance.uniform(-1e30, 1e30), 1e-300, 5e-324, math.inf, 2.0]),
        lambda: "".join(chance.choices([*AWKWARD, "NULL", "(" * 40], k=chance.randrange(8))),
        lambda: chance.randbytes(chance.randrange(3)),
        lambda: Fraction(chance.randrange(-99, 99), chance.randrange(1, 99)),
    ]
    if depth < 4:
        makers += [lambda: random_list(chance, depth + 1)] * 3
        makers.append(lambda: {f"k{i}": random_value(chance, depth + 1) for i in range(2)})
    return chance.choice(makers)()


def random_list(chance, depth):
    items = [random_value(chance, depth) for _ in range(chance.randrange(4))]
    return [item for item in items if item is not None]


def test_any_plain_value_arrives_as_it_was_sent_also_past_a_relay(lab):
    chance = random.Random(6)
    with relayed(lab) as send:
        for _ in range(300):
            meta = {"Results": {f"field-{i}": random_value(chance) for i in range(4)}}
            near, far = send(meta)
            assert near == meta
            assert repr(far) == repr(near)


def test_numbers_in_a_list_share_a_type_where_that_loses_nothing(lab):
    with relayed(lab) as send:
        for sent, wanted in [
            ([0, 0.5], [0.0, 0.5]),
            ([np.int64(1), np.float32(0.5), math.nan, -0.0], [1.0, 0.5, math.nan, -0.0]),
            ([1, Fraction(1, 3)], [Fraction(1), Fraction(1, 3)]),
            ([[1], [0, 0.5], []], [[1], [0.0, 0.5], []]),
            ([1, 2**31], None),
            ([2**53 + 1, 0.5], None),
            ([-1, 2**63], None),
            ([True, 1], None),
            (["dog", 0.9], None),
            ([b""], None),
        ]:
            for meta in send({"Results": {"v": sent}}):
                assert repr(meta) == repr({"Results": {"v": wanted or sent}})


def test_the_deepest_and_the_largest_metas_pass_a_relay(lab):
    deep = "a b"
    for _ in range(9):
        deep = [[{"k": deep}]]
    with relayed(lab) as send:
        for meta in [{"Deep": {"v": [[deep] * 200]}}, {"Large": {"v": [0.1] * 80_000}}]:
            assert send(meta) == (meta, meta)
        # A relay adds the fields that a region leaves out, so the limit must allow for them.
        arrived = []
        for count in (5000, 6000, 7000, 8000):
            with contextlib.suppress(cudaipc.InvalidArgument):
                arrived.append((count, len(send({REGION: [BOX] * count})[1][REGION])))
        assert arrived and all(sent == got for sent, got in arrived)


WELL_FORMED = {
    REGION: BOX | {"type": "dog", "id": 1, "parent-id": -1, "params": [{"__name__": "a", "b": 1}]},
    CROP: BOX,
    CAPTION: {"caption-type": 1, "data": b"ab"},
    SEI: {"uuid": bytes(16), "data": b"ab"},
    TIME_CODE: CODE | {"flags": 1, "field-count": 0, "latest-daily-jam": "2024-02-29T00:00:00Z"},
    REFERENCE: {"reference": "timestamp/x-ntp, port=(int)123", "timestamp": 5, "duration": None},
}
NUMBERS = [-1, 0, 1, 2, 3, 4, 5, 23, 24, 29, 30, 46, 47, 59, 60, 61, 62, 1001, 24000, 60000]
NUMBERS += [2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**64 - 1]
OTHERS = [None, True, 1.5, "", "a", "a b", "2023-02-29T00:00:00Z", b"", b"a", bytes(16), {}, [1]]


def damaged(chance, fields):
    fields = dict(fields)
    for key in chance.sample([*fields, "score"], chance.randrange(3)):
        fields[key] = chance.choice(NUMBERS if chance.random() < 0.7 else OTHERS)
        if chance.random() < 0.1:
            del fields[key]
    return fields


def test_a_built_in_meta_is_either_refused_or_arrives_past_a_relay(lab):
    chance = random.Random(8)
    outcomes = set()
    with relayed(lab) as send:
        for _ in range(2000):
            name = chance.choice([*WELL_FORMED, TIME_CODE])
            fields = damaged(chance, WELL_FORMED[name])
            try:
                near, far = send({name: fields})
            except cudaipc.InvalidArgument as error:
                assert name in str(error)
                outcomes.add((name, "refused"))
                continue
            outcomes.add((name, "arrived"))
            for meta in (near, far):
                assert name in meta, fields
                (got,) = meta[name] if isinstance(meta[name], list) else [meta[name]]
                assert {key: got.get(key) for key in fields} == fields
    assert len(outcomes) == 2 * len(WELL_FORMED)


def test_a_received_frames_metas_can_be_published_as_they_are(lab):
    origin = f"{lab.address}-origin"
    source = lab.stampsrc("num-buffers=1 metas=true", lab.caps(cuda=False))
    lab.process("origin").launch(f"{source} ! {lab.sink('wait-for-clients=2', origin)}")
    first = lab.consumer("delivery=lossless", "record=true", address=origin)
    with subscriber(lab, address=origin) as frames:
        (meta,) = [frame.meta for frame in frames]
    assert meta.keys() == {*WELL_FORMED, "StampMeta"}
    second = lab.consumer("delivery=lossless", "record=true")
    with relayed(lab, other_clients=1) as send:
        assert send(meta) == (meta, meta)
    first.wait_for_eos()
    second.wait_for_eos()
    # Python does not tell an int from a guint.
    assert repr(second.frames[0]["metas"]).replace("(int)", "(uint)") == repr(
        first.frames[0]["metas"]
    )


def test_a_publisher_uses_no_more_names_than_a_consumer_registers(lab):
    meta = {f"Track{i}": {} for i in range(256)}
    with relayed(lab) as send:
        assert send(meta) == (meta, meta)
        with pytest.raises(cudaipc.InvalidArgument, match=r"Track256.*256 names"):
            send({"Track256": {}})
        assert send({"Track0": {}, CROP: BOX})[1] == {"Track0": {}, CROP: BOX}


def test_arrays_become_lists_and_a_list_becomes_several_metas(lab):
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        boxes = [{"box": np.arange(4).reshape(2, 2)}, {"score": np.float32(0.5)}]
        out.publish(stamped(0, SHAPE), meta={"Found": boxes})
        assert frames.get().meta == {"Found": [{"box": [[0, 1], [2, 3]]}, {"score": 0.5}]}


def test_metas_named_is_a_list_however_many_the_frame_has(lab):
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        for count in range(3):
            found = [{"number": number} for number in range(count)]
            out.publish(stamped(count, SHAPE), meta={"Detection": found})
            assert frames.get().metas_named("Detection") == found


@pytest.mark.parametrize("buffer_size", [1, 3])
def test_large_metas_of_dropped_frames_do_not_hold_up_an_idle_consumer(lab, buffer_size):
    def mask(number):
        return {"Results": {"mask": bytes([number % 256]) * 50_000}}

    frames = subscriber(lab, delivery="latest", buffer_size=buffer_size)
    with publisher(lab, wait_for_clients=1) as out:
        for number in range(500):
            out.publish(stamped(number, SHAPE), meta=mask(number))
            time.sleep(0.001)  # Or most are dropped before their metas are sent.
    last = [(frame.index, frame.meta) for frame in frames]
    assert last == [(number, mask(number)) for number in range(500 - buffer_size, 500)]
    assert frames.stats.dropped == 500 - buffer_size


def test_a_slow_latest_consumer_gets_each_frames_own_large_metas(lab):
    def produce():
        with publisher(lab, wait_for_clients=1) as out:
            for number in range(1000):
                out.publish(stamped(number, SHAPE), meta={"Big": {"n": number, "pad": "x" * 9000}})

    frames = subscriber(lab, delivery="latest", buffer_size=2)
    with ThreadPoolExecutor() as pool:
        pool.submit(produce)
        seen = [(frame.index, frame.meta["Big"]["n"], time.sleep(0.001)) for frame in frames]
    assert seen[-1][0] == 999 and all(index == number for index, number, _ in seen)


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
            ({"Results": {"x": [{"y": {1}}]}}, r"meta\['Results'\]\['x'\]\[0\]\['y'\]: .* set"),
            ({"Results": {"__name__": "other"}}, "__name__.*leave it out"),
            ({"Results": {"x": {"__name__": "video/x-raw-rgb"}}}, "another name"),
            ({"Results": {"x": {"__name__": "taglist", "title": ""}}}, "title.*leave it out"),
            ({"GstVideoMeta": {}}, "another name"),
            ({"GstFoo": {}}, "another name"),
            ({"GObject": {}}, "another name"),
            ({"gint": {}}, "another name"),
            ({"Results-api": {}}, "another name"),
            ({"GstProtectionMeta": {}}, "another name"),
            ({"GstAncillaryMeta": b"binary"}, "received only"),
            ({REGION: [BOX, BOX | {"x": 1.5}]}, r"\[1\]\['x'\].*round"),
            ({REGION: BOX | {"x": -1}}, "'x'.*from 0 to"),
            ({REGION: {"x": 1}}, "add 'y', 'width', 'height'"),
            ({REGION: BOX | {"params": {"a": 1}}}, "'params'.*list of"),
            ({REGION: BOX | {"params": [{}] * 1025}}, "'params'.*1024"),
            ({REGION: BOX | {"score": 0.5}}, "'score'.*in 'params'"),
            ({SEI: {"uuid": b"x", "data": b"y"}}, "'uuid'.*16 bytes"),
            ({CAPTION: {"caption-type": 1, "data": b""}}, "'data'.*1 byte"),
            ({CROP: BOX | {"x": 62}}, "'width'.*64"),
            ({TIME_CODE: CODE | {"frames": 30}}, "'frames'.*0 to 29"),
            ({TIME_CODE: CODE | {"frames": 1, "flags": 1}}, "'frames'.*2 to 29"),
            ({TIME_CODE: CODE | {"fps-n": 2997, "fps-d": 100}}, "'fps-n'.*1001"),
            ({TIME_CODE: CODE | {"fps-n": 1, "fps-d": 7, "frames": 0}}, "'seconds'"),
            ({REFERENCE: {"reference": "a, b=(int)c", "timestamp": 1}}, "'reference'.*caps"),
        ]:
            with pytest.raises(cudaipc.InvalidArgument, match=words):
                out.publish(stamped(0, SHAPE), meta=meta)
        assert out.stats.published == 0
