"""Caps cross whole, and may change while a consumer holds frames."""

import pytest

from harness import NO_GPU, QUICK, require_all_frames, require_losses_counted, step, usage

pytestmark = pytest.mark.sanitize

UNUSUAL_FIELDS = [
    "colorimetry=(string)bt2100-pq",
    "chroma-site=(string)mpeg2",
    "mastering-display-info=(string)35400:14600:8500:39850:6550:2300:15635:16450:10000000:1",
    "content-light-level=(string)1000:400",
    "interlace-mode=(string)interleaved",
    "field-order=(string)top-field-first",
    "pixel-aspect-ratio=(fraction)16/11",
    # Most decoders add these two, and a process learns the second's type only when it is used.
    "multiview-mode=(string)mono",
    "multiview-flags=(GstVideoMultiviewFlagsSet)0:ffffffff:/right-view-first/left-flipped"
    "/left-flopped/right-flipped/right-flopped/half-aspect/mixed-mono",
    "made-up-field=(int)42",
]


def caps_seen(consumer):
    events = consumer.seen("stream-event")
    return [event["content"]["caps"] for event in events if event["type"] == "caps"]


@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize("via", ["", "video/x-raw"], ids=["own-memory", "system-memory"])
def test_every_field_of_the_caps_arrives(lab, via):
    producer = lab.producer("limit=1", state="null")
    producer.set(
        "stamp", "caps", lab.caps("P010_10LE", 64, 48, "30000/1001", ",".join(UNUSUAL_FIELDS))
    )
    producer.set_state("playing")
    consumer = lab.consumer(check="record=true", via=via)
    consumer.wait_for_frames(1)
    (caps,) = caps_seen(consumer)
    kind, *fields = caps.split(", ")
    assert kind == (via or lab.transport.memory)
    size = ["width=(int)64", "height=(int)48", "framerate=(fraction)30000/1001"]
    assert sorted(fields) == sorted([*UNUSUAL_FIELDS, *size, "format=(string)P010_10LE"])


@pytest.mark.transports(*QUICK)
def test_a_change_of_rate_alone_arrives_once_and_in_its_place(lab):
    caps = [lab.caps(rate="30/1"), lab.caps(rate="0/1")]
    lab.producer("num-buffers=10 frames-per-caps=5", "wait-for-clients=1", caps=caps)
    consumer = lab.consumer("delivery=lossless", "record=true")
    consumer.wait_for_eos()
    order = [each.get("type", "frame") for each in consumer.seen("frame", "stream-event")]
    assert [kind for kind in order if kind in ("caps", "frame")] == (["caps"] + ["frame"] * 5) * 2
    assert "framerate=(fraction)0/1" in caps_seen(consumer)[1]


@pytest.mark.transports(*NO_GPU)
def test_a_consumer_that_drops_frames_still_gets_each_under_its_own_caps(lab):
    widths = [32, 48, 640, 96, 34]
    caps = [lab.caps(width=width) for width in widths]
    lab.producer("num-buffers=300 frames-per-caps=3", "wait-for-clients=1", caps=caps)
    consumer = lab.consumer("io-mode=import", "record=true hold=2 sleep-us=10000")
    consumer.wait_for_eos()
    require_losses_counted(consumer, 300)
    for frame in consumer.frames:
        assert frame["width"] == widths[frame["number"] // 3 % len(widths)]


@pytest.mark.transports("sim-mmap")
def test_the_producer_may_switch_between_system_and_cuda_memory(lab):
    caps = [lab.caps(cuda=True), lab.caps(cuda=False)]
    lab.producer("num-buffers=20 frames-per-caps=4", "wait-for-clients=1", caps=caps)
    consumer = lab.consumer("delivery=lossless io-mode=import", "hold=3")
    consumer.wait_for_eos()
    require_all_frames(consumer, 20)


def test_a_hundred_caps_changes_spare_held_frames_and_leave_nothing_behind(lab):
    change_caps_a_hundred_times(lab, "import")


@pytest.mark.transports(*QUICK)
def test_a_hundred_caps_changes_leave_no_memory_for_copies_behind(lab):
    change_caps_a_hundred_times(lab, "copy")


def change_caps_a_hundred_times(lab, io_mode):
    kinds = [("NV12", 320, 240), ("RGBA", 801, 601), ("I420", 96, 64), ("YUY2", 640, 360)]
    shapes = [
        (name, width, height + 2 * turn) for turn in range(25) for name, width, height in kinds
    ]
    producer = lab.producer("limit=0", "max-stall-ms=-1", caps=[lab.caps(*each) for each in shapes])
    consumer = lab.join(producer, f"delivery=lossless io-mode={io_mode}")

    def holdings():
        figures = []
        for process in (producer, consumer):
            figures += [process.memory(), process.stats()["regions"]]
            if lab.transport.driver != "gpu":  # the real driver opens and maps as it pleases
                figures += [len(usage.fds(process)), usage.shared_bytes(process)]
        return figures

    step(producer, [consumer], 2)  # the first change may set up what later ones reuse
    before = holdings()
    consumer.set("check", "hold", 2)
    step(producer, [consumer], 101)
    consumer.set("check", "hold", 0)
    consumer.release()
    step(producer, [consumer], 102)
    assert consumer.report()["rechecked"] == 99
    require_all_frames(consumer, 102)
    producer.wait_until(
        lambda: all(now <= then for now, then in zip(holdings(), before, strict=True)),
        lambda: f"{holdings()} to fall to {before}",
    )
