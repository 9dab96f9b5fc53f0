"""Transforms of the formats that have one sample for each pixel."""

import numpy as np
import pytest

import cudaipc
import reference
from pictures import array_of, frame_of_planes, noise_frame, require_reference
from reference import BAYER, GREY
from workers import in_child

pytestmark = pytest.mark.transports("host", "sim-mmap", "gpu-mmap")


def noise(lab, random, name, width, height):
    depth = (GREY | BAYER)[name]
    samples = random.integers(0, 1 << depth, (height, width), np.uint8 if depth == 8 else np.uint16)
    frame = frame_of_planes(lab, name, width, height, samples)
    if name in BAYER:
        return frame, reference.demosaiced(name, samples)
    return frame, np.dstack([samples / ((1 << depth) - 1)] * 3)


@pytest.mark.sanitize
@in_child
def test_each_format_equals_the_reference_alone_and_in_a_mixed_batch(lab):
    random = np.random.default_rng(0)
    sizes = [(2, 2), (3, 5), (37, 21), (300, 6), (64, 48)]
    sources = [noise(lab, random, name, *sizes[i % 5]) for i, name in enumerate(GREY | BAYER)]
    sources.insert(4, noise_frame(lab, random, "NV12", 64, 48))
    for frame, rgb in sources:
        require_reference(array_of(cudaipc.Transform()(frame))[0], rgb, frame)
        converted = np.asarray(frame.convert("RGB").download())
        require_reference(converted, rgb, frame, dtype="uint8", layout="HWC")
    # Each frame is cropped twice, and is demosaiced once.
    crops = [(i, x, 0, 1e9, 1e9) for i in range(len(sources)) for x in (0, 1)]
    for more in {}, {"filter": "bicubic", "antialias": True}, {"fit": "letterbox"}:
        options = {"width": 12, "height": 10, **more}
        batch = cudaipc.Transform(**options)([frame for frame, _ in sources], crops=crops)
        for found, (i, *crop) in zip(array_of(batch), crops, strict=True):
            require_reference(found, sources[i][1], sources[i][0], crop=crop, **options)


@in_child
def test_gstreamers_own_bayer_has_the_colours_of_its_rgb(lab):
    bars = "videotestsrc num-buffers=1 pattern=smpte75"
    names = ["RGB", *BAYER]
    branches = [
        f"{bars} ! video/x-{'bayer' if i else 'raw'},format={name},width=113,height=9 ! "
        + lab.sink("history=1 linger=true", lab.folder / name, name)
        for i, name in enumerate(names)
    ]
    lab.process("producer").launch(" ".join(branches))
    stores = [cudaipc.FrameStore(lab.folder / name, connection_timeout=0) for name in names]
    wanted, *others = (np.asarray(each[0].convert("RGB").download()) for each in stores)
    for name, found in zip(BAYER, others, strict=True):
        assert np.abs(found.astype(int) - wanted)[:, 8::16].max() <= 1, name


@pytest.mark.transports("host")
def test_a_bayer_frame_that_lacks_a_colour_is_refused(lab):
    frame = frame_of_planes(lab, "rggb", 4, 1, np.zeros((1, 4), np.uint8))
    with pytest.raises(cudaipc.InvalidArgument, match="needs 2x2 samples"):
        frame.convert("RGB")
