"""A real decoder and a real converter on a real GPU."""

from pathlib import Path

import pytest

from harness import GPU, quoted

pytestmark = pytest.mark.transports(*GPU)

CLIP = Path(__file__).parents[1] / "support/data/clip-1080p.mp4"
CUDA_MEMORY = "video/x-raw(memory:CUDAMemory)"
DECODE = f"filesrc location={quoted(CLIP)} ! qtdemux ! h264parse ! nvh264dec ! {CUDA_MEMORY}"
CONVERT = f"cudaconvert ! {CUDA_MEMORY},format=RGBA ! cudadownload ! video/x-raw"
DIGEST = "stampsink name=check digest=true record=true"


def digests(process):
    process.wait_for_eos(timeout=90)
    return [frame["digest"] for frame in process.frames]


def start(lab, name, *chain):
    return lab.process(name, plugins="both").launch(" ! ".join(chain))


def test_two_lossless_consumers_get_exactly_what_one_process_decodes(lab):
    reference = start(lab, "reference", DECODE, DIGEST)
    producer = start(lab, "producer", DECODE, lab.sink("wait-for-clients=2 max-stall-ms=-1"))
    consumers = [
        lab.consumer(f"delivery=lossless io-mode={mode}", "digest=true record=true")
        for mode in ("copy", "import")
    ]
    wanted = digests(reference)
    assert len(set(wanted)) > 10
    for consumer in consumers:
        assert digests(consumer) == wanted
    producer.wait_for_eos()
    assert producer.stats()["transport"] == lab.transport.mode


def test_cudaconvert_of_imported_frames_is_exact(lab):
    reference = start(lab, "reference", DECODE, CONVERT, DIGEST)
    start(lab, "producer", DECODE, lab.sink("wait-for-clients=1 max-stall-ms=-1"))
    consumer = start(lab, "consumer", lab.src("delivery=lossless io-mode=import"), CONVERT, DIGEST)
    wanted = digests(reference)
    assert len(set(wanted)) > 10
    assert digests(consumer) == wanted
    assert consumer.stats()["copied"] < len(wanted)


def test_cudaconvert_writes_into_the_sinks_pool_with_no_copy(lab):
    source = lab.stampsrc("num-buffers=30", lab.caps("NV12", 640, 360))
    convert = f"cudaconvert ! {CUDA_MEMORY},format=RGBA"
    reference = start(lab, "reference", source, convert, DIGEST)
    producer = start(lab, "producer", source, convert, lab.sink("wait-for-clients=1"))
    consumer = lab.consumer("delivery=lossless io-mode=import", "digest=true record=true")
    wanted = digests(reference)
    assert len(set(wanted)) == 30
    assert digests(consumer) == wanted
    assert producer.stats()["copied"] == 0
