"""The kit itself: the other tests mean nothing unless it notices a wrong frame."""

import numpy as np
import pytest

from harness import QUICK
from harness.stamps import FORMATS, number_of, stamp

pytestmark = pytest.mark.transports(*QUICK, "gpu-mmap")


@pytest.mark.sanitize
def test_stamps_survive_every_way_of_writing_and_reading_them(lab):
    # GStreamer's own CUDA pool takes no grey, and at an odd height is a row short for NV21.
    names = ["I420", "NV12", "YUY2"] if lab.transport.driver == "gpu" else FORMATS
    every_format = [
        lab.caps(name, 37, 22) for name in names if not name.startswith(("VUYA", "GRAY"))
    ]
    frames = len(every_format)
    ways = [("", ""), ("padding=12", "hold=2"), ("metas=true event-interval=3", "record=true")]
    if lab.transport.cuda:
        ways += [("cpu-map=true", ""), ("", "cpu-map=true"), ("gpu-delay-us=200", "")]
    else:
        ways += [("pieces=3", "video-meta=false"), ("plane-memories=true padding=5", "")]
    runs = [(lab.stampsrc(source, every_format), sink) for source, sink in ways]
    runs += [(lab.stampsrc("cheap=true"), "cheap=true")]
    process = lab.process()
    for count, (source, sink) in enumerate(runs, 1):
        process.launch(
            f"{source} first=70000 num-buffers={frames} ! stampsink name=check{count} {sink}"
        )
        process.wait_for_eos(count)
        process.command("destroy")
        report = process.report(f"check{count}")
        assert (report["first"], report["frames"], report["misplaced"]) == (70000, frames, 0)


@pytest.mark.transports("host")
def test_numpy_computes_the_same_stamp(lab):
    source = lab.stampsrc("first=16909060 num-buffers=1", lab.caps("NV12", 320, 600))
    lab.process().launch(f"{source} ! filesink location=frame").finish_at_eos()
    rows = np.fromfile(lab.folder / "frame", np.uint8).reshape(900, 320)
    assert number_of(rows) == 16909060
    assert (rows == np.vstack([stamp(16909060, 0, 600, 320), stamp(16909060, 1, 300, 320)])).all()


@pytest.mark.transports("host")
def test_one_wrong_byte_and_one_missing_frame_are_noticed(lab):
    frames = np.stack([stamp(number, 0, 8, 64) for number in (0, 1, 3)])
    frames[1, 7, 63] ^= 1
    frames.tofile(lab.folder / "frames")
    reader = f"filesrc location=frames blocksize=512 ! {lab.caps('RGBA', 16, 8)}"
    process = lab.process().launch(f"{reader} ! stampsink name=check")
    process.expects_wrong_frames = True
    report = process.finish_at_eos()["check"]
    assert (report["wrong"], report["missing"], report["unmarked-gaps"]) == (1, 1, 1)
    assert "frame 1, plane 0, row 7, byte 63" in report["problem"]


@pytest.mark.transports("sim-mmap", "gpu-mmap")
def test_a_slow_read_sees_a_buffer_that_was_reused_too_early(lab):
    source = lab.stampsrc("pool-size=2")
    process = lab.process().launch(f"{source} ! stampsink name=check gpu-delay-us=10000")
    process.expects_wrong_frames = True
    process.wait_until(lambda: process.report()["misplaced"], "a frame that was overwritten")


@pytest.mark.transports("sim-mmap")
def test_gstreamers_own_cuda_elements_read_and_write_stamps(lab):
    source = lab.stampsrc("num-buffers=9", [lab.caps("NV12"), lab.caps("RGB", 33, 17)])
    chain = f"{source} ! cudadownload ! video/x-raw ! cudaupload ! stampsink name=check"
    assert lab.process(plugins="stock").launch(chain).finish_at_eos()["check"]["last"] == 8
