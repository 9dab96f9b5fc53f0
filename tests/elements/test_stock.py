"""GStreamer's own cudaipc elements, from nvcodec, on one side and ours on the other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CUDA, SIMULATED, quoted, require_all_frames, require_words, step, usage

pytestmark = pytest.mark.transports(*SIMULATED)
io_modes = pytest.mark.parametrize("io_mode", ["copy", "import"])

# Many small frames share one allocation, which stock's protocol cannot express.
SMALL, LARGE = ("NV12", 64, 48), ("RGBA", 1280, 720)


def stock_producer(lab, stamp="limit=1", caps=None):
    sink = f"cudaipcsink name=sink address={quoted(lab.address)} ipc-mode={lab.transport.mode}"
    process = lab.process("stock producer", plugins="stock")
    return process.launch(f"{lab.stampsrc(stamp, caps)} ! {sink} sync=false")


def stock_consumer(lab, src="", check=""):
    source = f"cudaipcsrc name=src address={quoted(lab.address)} connection-timeout=30 {src}"
    driver = lab.transport.driver if lab.transport.cuda else "sim"
    process = lab.process("stock consumer", plugins="stock", driver=driver)
    return process.launch(f"{source} ! stampsink name=check record=true {check}")


def end(producer, *consumers):
    """A stock source cannot be stopped while its producer is idle, so the producer ends first."""
    producer.end_stream()
    for consumer in consumers:
        consumer.finish_at_eos()
    producer.finish_at_eos()


def require_frames_under_their_caps(consumer, shapes, frames_per_caps, count):
    assert sorted(set(consumer.numbers)) == list(range(count))
    for frame in consumer.frames:
        shape = shapes[frame["number"] // frames_per_caps % len(shapes)]
        assert (frame["format"], frame["width"], frame["height"]) == shape


@pytest.mark.transports(*CUDA)
@io_modes
def test_a_stock_source_reads_our_sink(lab, io_mode):
    caps = [lab.caps(*SMALL), lab.caps(*LARGE)]
    producer = lab.producer("limit=1 frames-per-caps=12", caps=caps)
    consumer = stock_consumer(lab, f"io-mode={io_mode}", "hold=2")
    consumer.wait_for_frames(1)
    step(producer, [consumer], 24)
    assert [each["protocol"] for each in producer.stats()["consumers"]] == ["stock"]
    consumer.release()
    end(producer, consumer)
    require_frames_under_their_caps(consumer, [SMALL, LARGE], 12, 24)


def test_a_moment_without_fds_for_its_copies_costs_a_stock_source_only_counted_frames(lab):
    producer = lab.producer("limit=1", caps=lab.caps(*SMALL))
    consumer = stock_consumer(lab, "io-mode=import", "hold=-1")
    consumer.wait_for_frames(1)
    with usage.no_new_fds(producer, below=3):
        producer.allow(2)
        consumer.wait_until(lambda: producer.stats()["dropped"] == 1, "the drop")
    step(producer, [consumer], 3)
    consumer.release()
    end(producer, consumer)
    assert set(consumer.numbers) == {0, 2}


@pytest.mark.transports(*CUDA)
@io_modes
def test_our_source_reads_a_stock_sink(lab, io_mode):
    caps = [lab.caps(*SMALL), lab.caps(*LARGE)]
    producer = stock_producer(lab, "limit=1 frames-per-caps=12", caps)
    consumer = lab.consumer(f"io-mode={io_mode}", "record=true hold=2")
    consumer.wait_for_frames(1)
    step(producer, [consumer], 24)
    stats = consumer.stats()
    assert (stats["protocol"], stats["transport"]) == ("stock", lab.transport.mode)
    consumer.release()
    producer.finish()
    consumer.finish_at_eos()
    require_frames_under_their_caps(consumer, [SMALL, LARGE], 12, 24)


@pytest.mark.transports(*CUDA)
def test_a_stock_sink_can_stop_once_a_frame_that_was_held_past_its_eos_is_released(lab):
    producer = stock_producer(lab)
    consumer = lab.consumer("io-mode=import", "hold=1")
    consumer.wait_for_frames(1)
    with ThreadPoolExecutor() as pool:
        stopped = pool.submit(producer.finish)
        consumer.wait_for_eos()
        consumer.release()
        stopped.result()


@io_modes
def test_a_stock_source_gets_whole_frames_and_a_clean_eos_from_a_flat_out_sink(lab, io_mode):
    producer = lab.producer("num-buffers=3000", "wait-for-clients=1")
    consumer = stock_consumer(lab, f"io-mode={io_mode}", "hold=2")
    consumer.finish_at_eos()
    producer.finish_at_eos()
    assert consumer.numbers == sorted(consumer.numbers)
    assert consumer.numbers[-1] == 2999
    assert producer.stats()["sent"] + producer.stats()["dropped"] == 3000


@io_modes
def test_our_source_gets_whole_frames_from_a_flat_out_stock_sink_and_leaks_nothing(lab, io_mode):
    stock_producer(lab, "")
    consumer = lab.consumer(f"io-mode={io_mode}", "hold=2 limit=300")
    consumer.wait_for_frames(300)
    assert consumer.report()["backwards"] == 0
    assert len(usage.fds(consumer)) < 64
    assert consumer.stats()["regions"] < 64


def test_stock_and_upgraded_consumers_share_one_sink(lab):
    producer = lab.producer("limit=1")
    ours = lab.join(producer, "delivery=lossless io-mode=import", "hold=3")
    theirs = [stock_consumer(lab, f"io-mode={mode}", "hold=1") for mode in ("copy", "import")]
    for consumer in theirs:
        consumer.wait_for_frames(1)
    step(producer, [ours, *theirs], 20)
    protocols = {each["pid"]: each["protocol"] for each in producer.stats()["consumers"]}
    assert protocols == {ours.pid: "cudaipc-1"} | {each.pid: "stock" for each in theirs}
    end(producer, ours, *theirs)
    require_all_frames(ours, 20)
    for consumer in theirs:
        assert sorted(set(consumer.numbers)) == list(range(20))


@pytest.mark.parametrize("stock_side", ["sink", "src"])
@pytest.mark.parametrize("size", [(64, 48), (38, 22)], ids=["aligned", "unaligned"])
def test_planar_and_packed_formats_cross_to_and_from_stock(lab, stock_side, size):
    # Few, as a stock mmap sink leaves a context pushed at each change and the simulation minds.
    names = ("I420", "NV12", "P010_10LE", "Y444", "Y42B", "YUY2", "RGB", "GBRA")
    shapes = [(name, *size) for name in names]
    caps = [lab.caps(*shape) for shape in shapes]
    if stock_side == "sink":
        producer = stock_producer(lab, caps=caps)
        consumer = lab.consumer("io-mode=import", "record=true")
    else:
        producer = lab.producer("limit=1", caps=caps)
        consumer = stock_consumer(lab)
    consumer.wait_for_frames(1)
    step(producer, [consumer], len(shapes))
    if stock_side == "src":
        end(producer, consumer)
    require_frames_under_their_caps(consumer, shapes, 1, len(shapes))


@pytest.mark.transports("sim-mmap")
@pytest.mark.parametrize("stock_side", ["sink", "src"])
def test_custom_metas_cross_to_and_from_stock(lab, stock_side):
    if stock_side == "sink":
        producer = stock_producer(lab, "limit=1 metas=true")
        consumer = lab.consumer(check="record=true")
    else:
        producer = lab.producer("limit=1 metas=true")
        consumer = stock_consumer(lab)
    consumer.wait_for_frames(1)
    step(producer, [consumer], 5)
    if stock_side == "src":
        end(producer, consumer)
    for frame in consumer.frames:
        custom = [meta["number"] for meta in frame["metas"] if meta["kind"] == "StampMeta"]
        assert custom == [frame["number"]]


@pytest.mark.transports("sim-legacy")
def test_frames_that_a_stock_source_holds_past_its_goodbye_are_not_overwritten(lab):
    producer = lab.producer("limit=1")
    ours = lab.join(producer)
    theirs = stock_consumer(lab, "io-mode=import", "hold=2")
    theirs.wait_for_frames(1)
    step(producer, [theirs], 4)
    theirs.command("destroy")
    step(producer, [ours], 40)
    report = theirs.recheck()
    assert (report["held"], report["changed"]) == (2, 0), report["problem"]


def test_a_frozen_stock_source_holds_nobody_up(lab):
    producer = lab.producer("limit=1")
    ours = lab.join(producer, "delivery=lossless")
    theirs = stock_consumer(lab)
    theirs.wait_for_frames(1)
    theirs.freeze()
    producer.allow(500)
    ours.wait_for_number(499)
    producer.finish()
    theirs.kill()


def test_the_end_of_a_killed_stock_sink_is_eos_with_a_warning(lab):
    producer = stock_producer(lab)
    consumer = lab.consumer()
    consumer.wait_for_frames(1)
    producer.kill()
    consumer.wait_for_eos()
    (warning,) = consumer.seen("warning")
    require_words(warning["text"], "stock")


@pytest.mark.transports("sim-mmap")
def test_lossless_from_a_stock_sink_is_not_silently_lossy(lab):
    stock_producer(lab)
    consumer = lab.consumer("delivery=lossless")
    consumer.expects_errors = True
    complaint = consumer.wait_until(lambda: consumer.seen("warning", "error"), "a complaint")[0]
    require_words(complaint["text"], "stock", "lossless")


@pytest.mark.transports("host")
def test_a_host_sink_says_that_it_cannot_serve_a_stock_source(lab):
    producer = lab.producer("limit=1")
    theirs = stock_consumer(lab)
    warning = producer.wait_until(lambda: producer.seen("warning"), "a warning")[0]
    require_words(warning["text"], "stock", "host")
    assert theirs.report()["frames"] == 0
    theirs.kill()
    lab.consumer().wait_for_frames(1)


@pytest.mark.transports("sim-mmap")
@pytest.mark.parametrize("first", ["GRAY8", "NV12"])
def test_a_stock_source_is_never_sent_a_format_that_it_cannot_take(lab, first):
    producer = lab.producer("limit=1 frames-per-caps=1", caps=[lab.caps(first), lab.caps("GRAY8")])
    consumer = stock_consumer(lab)
    consumer.expects_errors = True
    if first == "NV12":
        consumer.wait_for_frames(1)
        producer.allow(2)
    else:
        consumer.wait_for_error()
        consumer.set_state("null")
    warning, *_ = producer.wait_until(lambda: producer.seen("warning"), "a warning")
    require_words(warning["text"], "GRAY8 video", "Use cudaipcsrc2")
    consumer.kill()
    assert all(frame["format"] == "NV12" for frame in consumer.frames)
