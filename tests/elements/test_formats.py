"""Every format, size and layout arrives byte for byte. One pair of processes takes many caps."""

import numpy as np
import pytest

from harness import NO_GPU, QUICK, require_all_frames
from harness.stamps import FORMATS, stamp

io_modes = pytest.mark.parametrize("io_mode", ["copy", "import"])


@pytest.fixture
def formats(runtime):
    return [name for name in FORMATS if name != "VUYA" or runtime.gstreamer_version >= (1, 26)]


def send(lab, pictures, stamp="", src="", checks=("",), via="", cuda=None):
    """Sends two frames of each (format, width, height) to one consumer for each of `checks`."""
    count = 2 * len(pictures)
    producer = lab.producer(
        f"first=256 num-buffers={count} frames-per-caps=2 {stamp}",
        f"wait-for-clients={len(checks)} max-stall-ms=-1",
        caps=[lab.caps(*picture, cuda=cuda) for picture in pictures],
    )
    source = f"delivery=lossless {src}"
    for consumer in [lab.consumer(source, f"record=true {each}", via=via) for each in checks]:
        consumer.wait_for_eos(timeout=120)
        frames = consumer.frames
        assert [(f["format"], f["width"], f["problem"]) for f in frames if f["problem"]] == []
        assert [(f["format"], f["width"], f["height"]) for f in frames[::2]] == pictures
        require_all_frames(consumer, count, first=256)
    return producer


def at_sizes(formats, *sizes):
    return [(name, *size) for size in sizes for name in formats]


@pytest.mark.sanitize
@io_modes
def test_every_format_is_exact_at_even_odd_and_smallest_sizes(lab, formats, io_mode):
    pictures = at_sizes(formats, (64, 48), (37, 21), (2, 2))
    producer = send(lab, pictures, src=f"io-mode={io_mode}")
    assert producer.stats()["copied"] == 0


@pytest.mark.transports("sim-mmap", "gpu-mmap")
@io_modes
def test_every_format_is_exact_through_cpu_maps_of_cuda_memory(lab, formats, io_mode):
    pictures = at_sizes(formats, (37, 21), (513, 6))
    send(lab, pictures, "cpu-map=true", f"io-mode={io_mode}", ["cpu-map=true"])


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK, "gpu-mmap")
@pytest.mark.parametrize("padding", [13, 64])
def test_padded_strides_and_offsets_are_honoured(lab, formats, padding):
    send(lab, at_sizes(formats, (37, 21)), f"padding={padding}", "io-mode=import")


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize("layout", ["own-pool=true", "plane-memories=true padding=7", "pieces=5"])
def test_system_memory_is_taken_in_any_layout(lab, formats, layout):
    send(lab, at_sizes(formats, (37, 21)), layout, "io-mode=import", cuda=False)


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_system_memory_suits_a_downstream_with_or_without_video_meta(lab, formats):
    checks = ["video-meta=true", "video-meta=false"]
    send(lab, at_sizes(formats, (37, 21)), src="io-mode=import", checks=checks, via="video/x-raw")


@pytest.mark.transports("sim-mmap")
def test_every_format_is_uploaded_from_a_host_sink(lab, formats):
    pictures = at_sizes(formats, (37, 21))
    count = len(pictures)
    caps = [lab.caps(*picture, cuda=False) for picture in pictures]
    lab.producer(f"num-buffers={count}", "wait-for-clients=1 ipc-mode=host", caps=caps)
    consumer = lab.consumer("delivery=lossless", via=lab.transport.memory)
    consumer.wait_for_eos()
    require_all_frames(consumer, count)


@io_modes
@pytest.mark.transports(*NO_GPU, "gpu-mmap")
def test_8k_frames_are_exact(lab, io_mode):
    send(lab, [("NV12", 7680, 4320)], src=f"io-mode={io_mode}")


@pytest.mark.transports(*QUICK, "gpu-mmap")
@pytest.mark.parametrize(("format", "chroma_planes"), [("I420", 2), ("NV12", 1)])
def test_an_interlaced_copy_has_the_extra_chroma_row_that_gstreamer_reads(
    lab, format, chroma_planes
):
    caps = lab.caps(format, 64, 22) + ",interlace-mode=interleaved"
    lab.producer("first=7 num-buffers=1 padding=4", "wait-for-clients=1", caps=caps)
    source = lab.src("delivery=lossless io-mode=import")
    consumer = lab.process("consumer").launch(f"{source} ! video/x-raw ! filesink location=frame")
    # filesink takes no GstVideoMeta, so any layout but GStreamer's own would be copied.
    assert consumer.finish_at_eos()["src"]["copied"] == lab.transport.cuda
    chroma = np.fromfile(lab.folder / "frame", np.uint8)[64 * 22 :].reshape(chroma_planes, 12, -1)
    for plane, rows in enumerate(chroma, 1):
        assert np.array_equal(rows, stamp(7, plane, 11, rows.shape[1])[[*range(11), 9]])
