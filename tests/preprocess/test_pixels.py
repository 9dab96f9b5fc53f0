"""A Transform's pixels, against the float64 reference and against GStreamer."""

import numpy as np
import pytest

import cudaipc
import reference
from harness.lab import quoted
from pictures import array_of, frame_of, noise_frame, require_reference
from reference import FORMATS
from workers import in_child

pytestmark = pytest.mark.transports("host", "sim-mmap", "gpu-mmap")


def pick(random, *values):
    return values[random.integers(len(values))]


def random_options(random):
    format = pick(random, "RGB", "BGR", "GRAY")
    channels = 1 if format == "GRAY" else 3
    options = {
        "width": int(random.integers(1, pick(random, 20, 80, 300))),
        "height": int(random.integers(1, pick(random, 20, 80))),
        "fit": pick(random, "stretch", "letterbox", "crop"),
        "format": format,
        "layout": pick(random, "CHW", "HWC"),
        "dtype": pick(random, "float32", "float32", "float16", "bfloat16", "uint8"),
        "filter": pick(random, "bilinear", "bicubic", "bicubic", "nearest"),
        "antialias": pick(random, False, True),
        "pad": tuple(random.integers(0, 256, channels).tolist()),
    }
    if options["dtype"] != "uint8":
        options["mean"] = tuple(random.uniform(0, 1, channels))
        options["std"] = tuple(random.uniform(0.1, 1, channels))
    return options


def random_crop(random, frame, whole_pixels):
    x, y = random.uniform(-4, frame.width - 0.5), random.uniform(-4, frame.height - 0.5)
    crop = x, y, max(x, 0) + random.uniform(1, 200), max(y, 0) + random.uniform(1, 80)
    return tuple(map(float, np.floor(crop) if whole_pixels else crop))


def random_source(lab, random, name):
    width, height = (int(random.integers(1, pick(random, 12, 90, 200))) for _ in "xy")
    components = reference.random_components(random, name, width, height)
    full_range = pick(random, False, True)
    matrix = int(random.integers(2, 7)) if FORMATS[name].is_yuv else 1
    frame = frame_of(lab, name, components, colorimetry=f"{2 - full_range}:{matrix}:0:0")
    # A copy has no padding, and so has odd strides.
    frame = frame.copy() if random.integers(2) else frame
    return frame, reference.rgb_of(name, components, full_range, matrix)


def test_the_reference_knows_every_format_of_the_sink(lab):
    with pytest.raises(cudaipc.InvalidArgument, match="Use one of:") as refusal:
        cudaipc.Publisher(lab.address, format="none", width=2, height=2, ipc_mode="host")
    known = {*FORMATS, *reference.GREY, *reference.BAYER}
    assert set(str(refusal.value).partition("Use one of:")[2].split()) == known


@pytest.mark.sanitize
@pytest.mark.parametrize("seed", range(3))
@in_child
def test_mixed_batches_equal_the_reference_in_every_sample(lab, seed):
    random = np.random.default_rng(seed)
    sources = [random_source(lab, random, name) for name in FORMATS]
    frames = [frame for frame, _ in sources]
    for _ in range(200 if lab.transport.driver == "gpu" else 25):
        options = random_options(random)
        # Between pixels, which one is nearest may be decided by a rounding error.
        whole_pixels = options["filter"] == "nearest" or random.integers(2)
        rows = [
            {
                "crop": pick(
                    random, (0, 0, 1e9, 1e9), random_crop(random, frames[i], whole_pixels)
                ),
                "rotate": pick(random, 0, 0, 90, 180, 270),
                "flip": pick(random, False, True),
                "frame": i,
            }
            for i in random.permutation(len(frames))[:12]
        ]
        batch = cudaipc.Transform(**options)(
            frames,
            crops=[(row["frame"], *row["crop"]) for row in rows],
            rotate=[row["rotate"] for row in rows],
            flip=[row["flip"] for row in rows],
        )
        assert (batch.dtype, batch.device) == (options["dtype"], frames[0].device)
        for found, row in zip(array_of(batch), rows, strict=True):
            frame, rgb = sources[row.pop("frame")]
            require_reference(found, rgb, (frame, frame.colorimetry), **options, **row)


@pytest.mark.sanitize
@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
@in_child
def test_batches_that_shrink_both_ways_equal_the_reference(lab, filter):
    """They have a kernel of their own, whose tables are filled most by large and by small steps."""
    random = np.random.default_rng(8)
    names = ["NV12", "P010_10LE", "I420", "I420_10LE", "YUY2", "RGB", "Y444_16LE", "RGB10A2_LE"]
    least = 1 if filter == "bilinear" else 4
    for turn in range(60 if lab.transport.driver == "gpu" else 10):
        steps = least + 0.1 + random.exponential(random.choice([0.5, 5, 20], 2))
        size = random.integers(1, np.maximum((1100, 700) // steps, 2))
        options = random_options(random) | {"filter": filter, "antialias": True, "rotate": 0}
        options |= {"width": int(size[0]), "height": int(size[1])}
        sources = [
            noise_frame(lab, random, names[(turn + i) % 8], *map(int, size * steps + 2 + i))
            for i in range(1 + turn % 2)
        ]
        frames = [frame for frame, _ in sources]
        crop = (turn % 3 / 2, turn % 2, 1e9, 1e9)
        batch = cudaipc.Transform(**options)(frames, crops=[(i, *crop) for i in range(len(frames))])
        for found, (frame, rgb) in zip(array_of(batch), sources, strict=True):
            require_reference(found, rgb, frame, crop=crop, **options)


@pytest.mark.sanitize
@in_child
def test_batches_that_go_across_first_equal_the_reference(lab):
    """They have a kernel of their own, except for the longest of these steps."""
    random = np.random.default_rng(9)
    names = ["NV12", "P010_10LE", "I420", "I420_10LE", "YUY2", "RGB", "Y444_16LE", "RGB10A2_LE"]
    for turn in range(96 if lab.transport.driver == "gpu" else 24):
        steps = random.uniform(0.2, pick(random, 2, 2, 3, 3.9), 2)
        size = random.integers(1, 120, 2)
        options = random_options(random) | {"filter": "bicubic", "antialias": True}
        options |= {"width": int(size[0]), "height": int(size[1])}
        options |= {"rotate": pick(random, 0, 180), "flip": pick(random, False, True)}
        sources = [
            noise_frame(lab, random, names[(turn + i) % 8], *map(int, size * steps + 2 + i))
            for i in range(1 + turn // 8 % 2)
        ]
        frames = [frame for frame, _ in sources]
        crop = (turn % 3 / 2, turn % 2, 1e9, 1e9)
        batch = cudaipc.Transform(**options)(frames, crops=[(i, *crop) for i in range(len(frames))])
        for found, (frame, rgb) in zip(array_of(batch), sources, strict=True):
            require_reference(found, rgb, frame, crop=crop, **options)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
@in_child
def test_large_frames_and_extreme_scales_equal_the_reference(lab, filter, antialias):
    random = np.random.default_rng(5)
    for name, source, output in [
        ("NV12", (1280, 720), (224, 224)),
        ("NV12", (960, 540), (320, 180)),
        ("P010_10LE", (1100, 90), (700, 130)),
        ("I420", (3001, 41), (3, 37)),
        ("YUY2", (33, 2999), (40, 2)),
        ("BGRx", (3, 2), (1100, 45)),
    ]:
        frame, rgb = noise_frame(lab, random, name, *source)
        options = {"filter": filter, "antialias": antialias}
        options["width"], options["height"] = output
        require_reference(array_of(cudaipc.Transform(**options)(frame))[0], rgb, name, **options)


@in_child
def test_hundreds_of_crops_each_get_their_row(lab):
    random = np.random.default_rng(6)
    sources = [noise_frame(lab, random, name, 161, 91) for name in ("NV12", "RGB", "YUY2")]
    crops = np.array([(i % 3, *random_crop(random, sources[0][0], False)) for i in range(700)])
    batch = cudaipc.Transform(width=8, height=6)([frame for frame, _ in sources], crops=crops)
    for found, (source, *crop) in zip(array_of(batch), crops, strict=True):
        require_reference(found, sources[int(source)][1], width=8, height=6, crop=crop)


@pytest.mark.transports("host")
def test_the_result_does_not_depend_on_the_number_of_threads(lab):
    frame, _ = noise_frame(lab, np.random.default_rng(7), "NV12", 1280, 720)
    options = {"width": 500, "height": 500, "fit": "letterbox", "antialias": True}
    one, many = (np.asarray(cudaipc.Transform(**options, threads=n)([frame] * 2)) for n in (1, 7))
    assert np.array_equal(one, many)


@in_child
def test_a_converted_frame_is_writable_and_keeps_its_size_and_times(lab):
    frame, rgb = noise_frame(lab, np.random.default_rng(8), "NV12", 37, 21)
    wanted = dict(zip("RGB", np.moveaxis(rgb * 255, 2, 0), strict=True)) | {"A": 255, "x": 255}
    for name in ("RGB", "BGR", "RGBA", "BGRA", "RGBx", "BGRx", "RGBP", "BGRP"):
        converted = frame.convert(name)
        assert (converted.format, converted.width, converted.height) == (name, 37, 21)
        assert converted.writable and converted.device == frame.device
        assert (converted.index, converted.clock_time) == (frame.index, frame.clock_time)
        found = np.concatenate([np.asarray(plane) for plane in converted.download().planes], 2)
        for channel, letter in enumerate(name.removesuffix("P")):
            assert np.abs(found[:, :, channel].astype(int) - wanted[letter]).max() <= 0.52, name


def first_frames(lab, chains):
    """The one frame that each GStreamer chain gives."""
    addresses = [str(lab.folder / f"chain-{i}") for i in range(len(chains))]
    branches = [
        f"{chain} ! {lab.sink('history=1 linger=true', address, f'sink{i}')}"
        for i, (chain, address) in enumerate(zip(chains, addresses, strict=True))
    ]
    lab.process("producer").launch(" ".join(branches))
    return [cudaipc.FrameStore(address, connection_timeout=0)[0] for address in addresses]


@pytest.mark.transports("host")
def test_colours_come_back_from_whatever_gstreamer_turns_them_into(lab):
    fields = [f"format={name}" for name in FORMATS]
    named = ["bt601", "bt709", "smpte240m", "bt2020", "bt2020-10", "bt2100-pq", "bt2100-hlg"]
    fields += [
        f"format=NV12,colorimetry={name}" for name in [*named, "1:4:0:0", "1:3:0:0", "2:2:0:0"]
    ]
    bars = "videotestsrc num-buffers=1 pattern=smpte75 ! video/x-raw,format=RGB,width=112,height=8"
    convert = f"{bars} ! videoconvert dither=none ! video/x-raw,"
    wanted, *frames = first_frames(lab, [bars] + [convert + each for each in fields])
    centres = np.s_[4, 8::16]
    for frame in frames:
        found = np.asarray(frame.convert("RGB")).astype(int)
        assert np.abs(found[centres] - np.asarray(wanted)[centres]).max() <= 4, frame.caps


@in_child
def test_chroma_lies_where_the_caps_say(lab):
    sites = {"jpeg": "", "none": "", "mpeg2": "x", "v-cosited": "y", "cosited": "xy", "dv": "xy"}
    cases = [(name, site) for name in ("NV12", "P010_10LE", "I420") for site in sites]
    caps = [lab.caps(name, 38, 22, extra=f"chroma-site={site}") for name, site in cases]
    frames = first_frames(lab, [f"stampsrc num-buffers=1 caps={quoted(each)}" for each in caps])
    for frame, (name, site) in zip(frames, cases, strict=True):
        step = 64 if name == "P010_10LE" else 1
        planes = [np.asarray(plane) / step for plane in frame.download().planes]
        samples = [plane[:, :, i] for plane in planes for i in range(plane.shape[2])]
        rgb = reference.rgb_of(name, dict(zip("YUV", samples, strict=True)), cosited=sites[site])
        bicubic = {"width": 9, "filter": "bicubic"}
        for options in {}, bicubic | {"height": 30}, bicubic | {"height": 15, "antialias": True}:
            require_reference(
                array_of(cudaipc.Transform(**options)(frame))[0], rgb, site, **options
            )
