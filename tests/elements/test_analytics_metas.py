"""GStreamer's analytics and tensor metas cross between elements, and to and from Python."""

import numpy as np
import pytest

import cudaipc
from harness import require_all_frames, require_words
from harness.peers import FakeConsumer, FakeProducer, pack
from harness.watchdog import PATIENCE
from workers import SHAPE, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")

RELATIONS, TENSORS = "GstAnalyticsRelationMeta", "GstTensorMeta"
IS_PART_OF, CONTAIN, RELATE_TO = 2, 4, 8
BOX = {"__name__": "detection", "x": 1, "y": 2, "width": 3, "height": 4}
TENSOR = {"type": "float32", "dims": [2, 3], "data": bytes(24)}


@pytest.fixture
def tensors(runtime):
    if runtime.gstreamer_version < (1, 26):
        pytest.skip("GstTensorMeta needs GStreamer 1.26")


def described(process):
    """For each frame, the kit's description of each meta by its kind."""
    return [{meta["kind"]: meta.get("text") for meta in frame["metas"]} for frame in process.frames]


def without_ipc(lab, stamp):
    source = lab.stampsrc(stamp, lab.caps(cuda=False))
    process = lab.process("reference").launch(f"{source} ! stampsink name=check record=true")
    process.finish_at_eos()
    return described(process)


def across(lab, stamp, src=""):
    producer = lab.producer(stamp, "wait-for-clients=1")
    consumer = lab.consumer(f"delivery=lossless {src}", "record=true")
    consumer.wait_for_eos()
    producer.wait_for_eos()
    return producer, consumer


@pytest.mark.sanitize
@pytest.mark.transports("host", "sim-mmap")
@pytest.mark.parametrize("mode", ["copy", "import"])
def test_detections_classes_tracks_relations_and_tensors_arrive_whole(lab, runtime, mode):
    stamp = "num-buffers=20 analytics=true tensor-bytes=20000"
    producer, consumer = across(lab, stamp, f"io-mode={mode}")
    wanted = without_ipc(lab, stamp)
    dog = wanted[7]["analytics"].splitlines()[0]
    assert dog == "object-detection dog 7,-2 10x12 0 0.75 >1:8 >2:8 >3:4"
    assert ("tensors" in wanted[7]) == (runtime.gstreamer_version >= (1, 26))
    assert described(consumer) == wanted
    assert producer.stats()["skipped-metas"] == consumer.stats()["skipped-metas"] == 0
    assert not producer.seen("warning")


@pytest.mark.parametrize("mode", ["copy", "import"])
def test_a_reused_buffer_keeps_no_results_of_an_earlier_frame(lab, mode):
    consumer = lab.consumer(f"delivery=lossless io-mode={mode}", "record=true")
    with publisher(lab, wait_for_clients=1) as out:
        for number in range(40):
            meta = {RELATIONS: {"entries": []}} if number < 20 else None
            out.publish(stamped(number, SHAPE), meta=meta, timeout=PATIENCE)
    consumer.wait_for_eos()
    assert described(consumer) == [{"analytics": ""}] * 20 + [{}] * 20


@pytest.mark.sanitize
def test_an_entry_of_an_unknown_kind_is_left_out_and_the_others_keep_their_relations(lab):
    producer, consumer = across(lab, "num-buffers=3 analytics=true foreign-entry=true")
    assert described(consumer) == without_ipc(lab, "num-buffers=3 analytics=true")
    assert producer.stats()["skipped-metas"] == 3
    (warning,) = producer.seen("warning")
    require_words(str(warning), RELATIONS, "stamp-pose", "custom meta")


@pytest.mark.sanitize
@pytest.mark.usefixtures("tensors")
@pytest.mark.parametrize(
    ("size", "words"), [(600_000, "600024 bytes"), (500_000, "1 MiB")], ids=["alone", "together"]
)
def test_tensors_that_are_too_large_cause_one_warning_and_cost_no_other_meta(lab, size, words):
    others = "num-buffers=3 analytics=true metas=true meta-filler=100000"
    producer, consumer = across(lab, f"{others} tensor-bytes={size}")
    require_all_frames(consumer, 3)
    assert described(consumer) == without_ipc(lab, others)
    assert producer.stats()["skipped-metas"] == 3
    (warning,) = producer.seen("warning")
    require_words(str(warning), TENSORS, words)


@pytest.mark.usefixtures("tensors")
def test_python_reads_them_as_plain_data_and_can_publish_them_again(lab):
    stamp, origin = "num-buffers=2 analytics=true tensor-bytes=5", f"{lab.address}-origin"
    source = lab.stampsrc(stamp, lab.caps(cuda=False))
    lab.process("origin").launch(f"{source} ! {lab.sink('wait-for-clients=1', origin)}")
    with subscriber(lab, address=origin) as frames:
        metas = [frame.meta for frame in frames]
    box = {"__name__": "detection", "rotation": 0.0}
    track = {"__name__": "tracking", "id": 2**64 - 2, "first-seen": 5}
    assert metas[1][RELATIONS]["entries"] == [
        box | {"label": "dog", "x": 1, "y": -2, "width": 10, "height": 12, "confidence": 0.75},
        {"__name__": "classification", "labels": ["collie", ""], "confidences": [0.5, 0.25]},
        track | {"last-seen": 10**9, "lost": True},
        box | {"label": None, "x": 3, "y": 4, "width": 2, "height": 1, "confidence": 0.125},
    ]
    assert [(r["from"], r["type"], r["to"]) for r in metas[1][RELATIONS]["relations"]] == [
        (0, RELATE_TO, 1),
        (0, RELATE_TO, 2),
        (0, CONTAIN, 3),
        (3, IS_PART_OF, 0),
    ]
    scores, mask = metas[1][TENSORS][0]["tensors"]
    values = np.frombuffer(scores["data"], scores["type"]).reshape(scores["dims"])
    assert (scores["id"], values.tolist()) == ("scores", [[1, 1, 2], [3, 4, 5]])
    assert (mask["type"], mask["order"], mask["data"]) == ("uint8", "column-major", b"\1" * 5)

    consumer = lab.consumer("delivery=lossless", "record=true")
    with publisher(lab, wait_for_clients=1) as out:
        for number, meta in enumerate(metas):
            out.publish(stamped(number, SHAPE), meta=meta, timeout=PATIENCE)
    consumer.wait_for_eos()
    assert described(consumer) == without_ipc(lab, stamp)


def test_a_rotated_box_arrives_rotated_or_is_counted(lab, runtime):
    consumer = lab.consumer("delivery=lossless", "record=true")
    with publisher(lab, wait_for_clients=1) as out:
        out.publish(stamped(0, SHAPE), meta={RELATIONS: {"entries": [BOX | {"rotation": 0.5}]}})
    consumer.wait_for_eos()
    if runtime.gstreamer_version >= (1, 26):
        assert described(consumer) == [{"analytics": "object-detection (none) 1,2 3x4 0.5 1\n"}]
    else:
        assert described(consumer) == [{}] and consumer.stats()["skipped-metas"] == 1


def test_results_that_a_source_would_leave_out_are_refused_by_a_publisher(lab):
    classes = {"__name__": "classification", "labels": ["a", "b"], "confidences": [1]}
    beyond = {"from": 0, "to": 1, "type": CONTAIN}
    with publisher(lab) as out:
        for meta, words in [
            ({RELATIONS: {"entries": [{"x": 1}]}}, r"\['entries'\]\[0\]\['__name__'\].*'tracking'"),
            ({RELATIONS: {"entries": [BOX | {"score": 1}]}}, "'score'.*only.*confidence"),
            ({RELATIONS: {"entries": [BOX | {"confidence": 1e39}]}}, "'confidence'.*float"),
            ({RELATIONS: {"entries": [classes]}}, "'confidences'.*each label"),
            ({RELATIONS: {"entries": [BOX] * 2049}}, "'entries'.*2048"),
            ({RELATIONS: {"entries": [BOX], "relations": [beyond]}}, "'to'.*0 to 0"),
            ({RELATIONS: [{"entries": []}] * 2}, "one of these at most"),
            ({TENSORS: {"tensors": [TENSOR | {"type": "float"}]}}, "'type'.*'float32'"),
            ({TENSORS: {"tensors": [TENSOR | {"dims": [2, 4]}]}}, "'data'.*32 bytes"),
            ({TENSORS: {"tensors": [TENSOR | {"dims": [2**62, 8]}]}}, "'dims'"),
            ({TENSORS: {"tensors": [TENSOR | {"data": np.zeros(6)}]}}, "'data'.*tobytes"),
        ]:
            with pytest.raises(cudaipc.InvalidArgument, match=words):
                out.publish(stamped(0, SHAPE), meta=meta)
        assert out.stats.published == 0


def as_record(name, fields):
    payload = f"{name}\0\0{name}, {fields};\0".encode()
    return pack("II", 8 + len(payload), len(name)) + payload


@pytest.mark.sanitize
def test_a_source_does_not_trust_a_peers_positions_and_sizes(lab):
    track = "entries=(structure)< [tracking, id=1;] >"
    beyond = "relations=(structure)< [r, from=0, to=7, type=4;] >"
    records = [
        as_record(RELATIONS, f"entries=(structure)< [tracking, id=2;] >, {beyond}"),
        as_record(TENSORS, "tensors=(structure)< [t, type=uint8, dims=< 9 >, data=(buffer)00;] >"),
        as_record(RELATIONS, track),
        as_record(RELATIONS, track),
    ]
    with FakeProducer(lab.address) as producer:
        consumer = lab.consumer("delivery=lossless", "record=true")
        producer.go_through("set_format")
        producer.post(metas=b"".join(records))
        consumer.wait_for_frames(1)
        none = 2**64 - 1
        assert described(consumer) == [{"analytics": f"object-tracking 1 {none} {none} 0\n" * 2}]
        assert consumer.stats()["skipped-metas"] == 2
        consumer.finish()


def test_a_consumer_of_the_first_release_gets_none_of_them(lab):
    with publisher(lab, wait_for_clients=1) as out, FakeConsumer(lab.address) as old:
        old.join()
        meta = {RELATIONS: {"entries": [BOX]}, "Note": {"n": 1}, TENSORS: {"tensors": [TENSOR]}}
        out.publish(stamped(0, SHAPE), meta=meta, timeout=PATIENCE)
        old.take()
        assert old.metas == as_record("Note", "n=(int)1")
