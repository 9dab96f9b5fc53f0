"""`cudaipc snapshot` with awkward pictures and destinations. test_command.py has the plain ones."""

import io

import numpy as np
import pytest
from PIL import Image

from harness import stamps, tools
from workers import publisher

pytestmark = pytest.mark.transports("host")

ORANGE = (200, 100, 50)


def snapshot(lab, name="frame.png", **how):
    return tools.run(lab, "cudaipc", "snapshot", lab.address, name, "--timeout=30", **how)


def snapshot_of_orange(lab, fields, media="video/x-raw"):
    source = "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xffc86432"
    sink = lab.sink("linger=true history=1")
    lab.process().launch(f"{source} ! {media},{fields} ! {sink}")
    assert snapshot(lab).stderr == ""
    return np.asarray(Image.open(lab.folder / "frame.png").convert("RGB")).astype(int)


@pytest.mark.parametrize("name", stamps.FORMATS)
def test_every_format_is_right_at_an_odd_size(lab, name):
    if name == "VUYA" and lab.runtime.gstreamer_version < (1, 26):
        pytest.skip("the sink takes VUYA from GStreamer 1.26 on")
    if name in ("YUY2", "UYVY") and lab.runtime.gstreamer_version < (1, 26):
        pytest.skip("videotestsrc leaves out the last chroma sample before GStreamer 1.26")
    picture = snapshot_of_orange(lab, f"format={name},width=33,height=17")
    assert picture.shape == (17, 33, 3)
    if name.startswith("GRAY"):
        assert np.ptp(picture) == 0 and 110 < picture[0, 0, 0] < 130
    else:
        assert np.abs(picture - ORANGE).max() <= 3


@pytest.mark.parametrize("name", ["bggr", "grbg16le"])
def test_bayer_is_demosaiced(lab, name):
    picture = snapshot_of_orange(lab, f"format={name},width=33,height=17", "video/x-bayer")
    assert picture.shape == (17, 33, 3)
    assert np.abs(picture - ORANGE).max() <= 1


@pytest.mark.parametrize(
    ("width", "height", "ratio", "square_width"),
    [(720, 480, "32/27", 853), (720, 480, "10/11", 655), (64, 48, "1/3", 21), (1, 1, "1/8", 1)],
)
def test_scaling_to_square_pixels_adds_no_border(lab, width, height, ratio, square_width):
    fields = f"format=I420,width={width},height={height},pixel-aspect-ratio={ratio}"
    picture = snapshot_of_orange(lab, fields)
    assert np.abs(picture - ORANGE).max() <= 3
    assert picture.shape == (height, square_width, 3)


@pytest.mark.parametrize(
    ("format", "alpha"),
    [("RGBA", 3), ("ARGB", 0), ("ABGR", 0), ("VUYA", 3), ("GBRA", 3), ("BGRx", None)],
)
def test_alpha_is_kept(lab, format, alpha):
    pixels = np.random.default_rng(0).integers(0, 256, (48, 64, 4), np.uint8)
    with publisher(lab, format=format) as out:
        out.publish(np.dsplit(pixels, 4) if format == "GBRA" else pixels)
        snapshot(lab)
    saved = np.asarray(Image.open(lab.folder / "frame.png"))[..., 3]
    assert np.all(saved == (255 if alpha is None else pixels[..., alpha]))


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_standard_output_is_appended_to(lab, name):
    lab.producer("limit=1")
    (lab.folder / "link").symlink_to("/dev/stdout")
    log = lab.folder / "log"
    log.write_bytes(b"before")
    with log.open("ab") as output:
        snapshot(lab, name, stdout=output)
    assert log.read_bytes().startswith(b"before")
    assert Image.open(io.BytesIO(log.read_bytes().removeprefix(b"before"))).size == (64, 48)


def test_the_name_of_another_kind_of_picture_is_refused(lab):
    lab.producer("limit=1")
    for name in ("x.jpg", "x.JPEG", "x.webp"):
        assert ".png" in snapshot(lab, name, status=2).stderr
        assert not (lab.folder / name).exists()
    for name in ("x.jpg.png", "x.tmp", "jpg"):
        snapshot(lab, name)
        assert Image.open(lab.folder / name).format == "PNG"
