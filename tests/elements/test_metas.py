"""Each meta arrives on its own frame."""

import pytest

from harness import QUICK, require_all_frames

pytestmark = [pytest.mark.sanitize, pytest.mark.transports(*QUICK)]

KINDS = [
    "StampMeta",
    "caption",
    "crop",
    "reference-timestamp",
    "region",
    "region",
    "sei",
    "timecode",
]


def metas_of(frame):
    return sorted(frame["metas"], key=lambda meta: meta["kind"])


def metas_without_ipc(lab, stamp):
    """What each frame carries when it stays in one pipeline."""
    source = lab.stampsrc(stamp, lab.caps(cuda=False))
    process = lab.process("reference").launch(f"{source} ! stampsink name=check record=true")
    process.finish_at_eos()
    assert [meta["kind"] for meta in metas_of(process.frames[0])] == KINDS
    return [metas_of(frame) for frame in process.frames]


@pytest.mark.parametrize(
    ("src", "via"),
    [("io-mode=copy", ""), ("io-mode=import", ""), ("io-mode=import", "video/x-raw")],
    ids=["copy", "import", "system-memory"],
)
def test_every_kind_of_meta_arrives_whole(lab, src, via):
    stamp = "num-buffers=40 metas=true"
    producer = lab.producer(stamp, "wait-for-clients=1")
    consumer = lab.consumer(f"delivery=lossless {src}", "record=true", via=via)
    consumer.wait_for_eos()
    assert [metas_of(frame) for frame in consumer.frames] == metas_without_ipc(lab, stamp)
    assert producer.stats()["skipped-metas"] == consumer.stats()["skipped-metas"] == 0


@pytest.mark.parametrize("filler", [0, 100_000], ids=["small", "large"])
def test_metas_stay_with_their_frame_when_others_are_dropped(lab, filler):
    stamp = f"num-buffers=60 metas=true meta-filler={filler}"
    producer = lab.producer(stamp, "wait-for-clients=1")
    consumer = lab.consumer("io-mode=import", "record=true limit=1")
    producer.wait_for_stat("dropped", 20)
    consumer.allow(-1)
    consumer.wait_for_eos()
    wanted = metas_without_ipc(lab, stamp)
    assert consumer.numbers[-3:] == [57, 58, 59]
    for frame in consumer.frames:
        assert metas_of(frame) == wanted[frame["number"]]


def test_a_late_joiners_first_frame_has_its_metas(lab):
    stamp = "num-buffers=11 metas=true own-pool=true"
    lab.producer(f"{stamp} limit=10").wait_for_stat("published", 10)
    consumer = lab.consumer(check="record=true")
    consumer.wait_for_frames(1)
    assert metas_of(consumer.frames[0]) == metas_without_ipc(lab, stamp)[9]


def test_a_reused_buffer_keeps_no_meta_of_an_earlier_frame(lab):
    producer = lab.producer("limit=20 metas=true", "wait-for-clients=1")
    consumer = lab.consumer("delivery=lossless io-mode=import", "record=true")
    consumer.wait_for_frames(20)
    producer.set("stamp", "metas", "false")
    producer.allow(40)
    consumer.wait_for_frames(40)
    assert [len(frame["metas"]) for frame in consumer.frames] == [len(KINDS)] * 20 + [0] * 20


@pytest.mark.parametrize(
    ("stamp", "lost"),
    [("opaque-meta=true", "opaque"), ("meta-filler=2000000", "StampMeta")],
    ids=["unserialisable", "too-large"],
)
def test_a_meta_that_cannot_cross_is_skipped_and_counted(lab, stamp, lost):
    producer = lab.producer(f"num-buffers=3 metas=true {stamp}", "wait-for-clients=1")
    consumer = lab.consumer("delivery=lossless", "record=true")
    consumer.wait_for_eos()
    require_all_frames(consumer, 3)
    assert producer.stats()["skipped-metas"] == 3
    for frame in consumer.frames:
        assert [meta["kind"] for meta in metas_of(frame)] == [k for k in KINDS if k != lost]


def test_a_custom_meta_passes_through_a_process_that_does_not_know_it(lab):
    stamp, onward = "num-buffers=3 metas=true", f"{lab.address}-onward"
    lab.producer(stamp, "wait-for-clients=1")
    sink = lab.sink("wait-for-clients=1", onward)
    lab.process("relay").launch(f"{lab.src('delivery=lossless')} ! {sink}")
    consumer = lab.consumer("delivery=lossless", "record=true", address=onward)
    consumer.wait_for_eos()
    assert [metas_of(frame) for frame in consumer.frames] == metas_without_ipc(lab, stamp)
