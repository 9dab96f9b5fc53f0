"""What a Transform should give, in float64 and straight from the definitions.

It shares nothing with the library: each resize is a product with a matrix of weights.
"""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor

import numpy as np

# The shares of red and blue in luma, by GStreamer's number for the matrix.
LUMA = {
    2: (0.30, 0.11),
    3: (0.2126, 0.0722),
    4: (0.299, 0.114),
    5: (0.212, 0.087),
    6: (0.2627, 0.0593),
}


@dataclass(frozen=True)
class Format:
    """`planes` names the samples of each plane's cells, in order. Small letters are ignored."""

    planes: str
    depth: int = 8
    halved: str = ""  # The directions in which chroma has half the samples.
    shift: int = 0

    @property
    def is_yuv(self):
        return "Y" in self.planes


FORMATS = {
    "I420": Format("Y U V", halved="xy"),
    "YV12": Format("Y V U", halved="xy"),
    "NV12": Format("Y UV", halved="xy"),
    "NV21": Format("Y VU", halved="xy"),
    "P010_10LE": Format("Y UV", 10, "xy", 6),
    "P012_LE": Format("Y UV", 12, "xy", 4),
    "P016_LE": Format("Y UV", 16, "xy"),
    "Y42B": Format("Y U V", halved="x"),
    "YUY2": Format("YUYV", halved="x"),
    "UYVY": Format("UYVY", halved="x"),
    "Y444": Format("Y U V"),
    "VUYA": Format("VUYa"),
    "RGB10A2_LE": Format("RGB", 10),
    "BGR10A2_LE": Format("BGR", 10),
    "RGBP": Format("R G B"),
    "BGRP": Format("B G R"),
    "GBR": Format("G B R"),
    "GBRA": Format("G B R a"),
    **{f"I420_{bits}LE": Format("Y U V", bits, "xy") for bits in (10, 12)},
    **{f"I422_{bits}LE": Format("Y U V", bits, "x") for bits in (10, 12)},
    **{f"Y444_{bits}LE": Format("Y U V", bits) for bits in (10, 12, 16)},
    **{f"GBR_{bits}LE": Format("G B R", bits) for bits in (10, 12, 16)},
    **{
        name: Format(name.replace("A", "a"))
        for name in ("RGB", "BGR", "RGBA", "BGRA", "RGBx", "BGRx", "ARGB", "ABGR")
    },
}

# The depth of each format that has one sample for each pixel.
GREY = {"GRAY8": 8, "GRAY16_LE": 16}
BAYER = {
    pattern + (f"{depth}le" if depth > 8 else ""): depth
    for depth in (8, 10, 12, 14, 16)
    for pattern in ("bggr", "gbrg", "grbg", "rggb")
}


def demosaiced(name, samples):
    """(height, width, 3) from 0 to 1. Each colour's own samples are convolved with a tent."""
    height, width = samples.shape
    pattern = np.tile(np.reshape(list(name[:4]), (2, 2)), (height, width))[:height, :width]
    tent = np.outer([1, 2, 1], [1, 2, 1]) / 4
    cross = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    planes = []
    for colour in "rgb":
        known = np.pad(np.where(pattern == colour, samples, 0.0), 1, "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(known, (3, 3))
        planes.append((windows * (cross if colour == "g" else tent)).sum((2, 3)))
    return np.stack(planes, 2) / ((1 << BAYER[name]) - 1)


def random_components(random, name, width, height):
    """Noise, by the letter of each component."""
    format = FORMATS[name]
    chroma = (-(-height // (1 + ("y" in format.halved))), -(-width // (1 + ("x" in format.halved))))
    return {
        letter: random.integers(0, 1 << format.depth, chroma if letter in "UV" else (height, width))
        for letter in sorted(set(format.planes) - {" "})
    }


def planes_of(name, components):
    """The arrays that Publisher.publish() takes."""
    format = FORMATS[name]
    if "10A2" in name:
        word = sum(components[letter] << (10 * i) for i, letter in enumerate(format.planes))
        return [(word | 1 << 30).astype(np.uint32)[:, :, None]]
    if format.planes.count("Y") == 2:
        luma = np.pad(components["Y"], ((0, 0), (0, components["Y"].shape[1] % 2)))
        chroma = np.stack([components["U"], components["V"]], 2).reshape(luma.shape)
        return [np.stack([luma, chroma] if name == "YUY2" else [chroma, luma], 2).astype(np.uint8)]
    dtype = np.uint8 if format.depth == 8 else np.uint16
    return [
        (np.stack([components[letter] for letter in plane], 2) << format.shift).astype(dtype)
        for plane in format.planes.split()
    ]


def _doubled(samples, size, cosited):
    """Interpolates the first axis to `size` luma positions."""
    places = (np.arange(size) - (0 if cosited else 0.5)) / 2
    known = np.arange(len(samples))
    return np.stack([np.interp(places, known, column) for column in samples.T], 1)


def rgb_of(name, components, full_range=None, matrix=None, cosited=None):
    """(height, width, 3) from 0 to 1. `cosited` has the directions in which chroma is."""
    format = FORMATS[name]
    level, largest = 1 << (format.depth - 8), (1 << format.depth) - 1
    full_range = not format.is_yuv if full_range is None else full_range

    def unit(samples):
        return samples / largest if full_range else (samples / level - 16) / 219

    if not format.is_yuv:
        return np.stack([unit(components[letter]) for letter in "RGB"], 2).clip(0, 1)
    luma = unit(components["Y"])
    height, width = luma.shape
    cosited = ("x" if height > 576 else "") if cosited is None else cosited

    def chroma(letter):
        samples = (components[letter] - 128.0 * level) / (largest if full_range else 224 * level)
        if "y" in format.halved:
            samples = _doubled(samples, height, "y" in cosited)
        return _doubled(samples.T, width, "x" in cosited).T if format.halved else samples

    red, blue = LUMA[matrix or (3 if height > 576 else 4)]
    r = luma + 2 * (1 - red) * chroma("V")
    b = luma + 2 * (1 - blue) * chroma("U")
    return np.stack([r, (luma - red * r - blue * b) / (1 - red - blue), b], 2).clip(0, 1)


def _kernel(distance, filter, antialias):
    d = np.abs(distance)
    if filter == "bilinear":
        return np.maximum(1 - d, 0)
    a = -0.5 if antialias else -0.75
    inner = (a + 2) * d**3 - (a + 3) * d**2 + 1
    return np.where(d <= 1, inner, np.where(d < 2, a * (d**3 - 5 * d**2 + 8 * d - 4), 0))


def _weights(pixels, start, length, outputs, filter, antialias):
    """(outputs, pixels), for the stretch of `length` from `start` in the first pixel."""
    if filter == "nearest":
        step, phase = Fraction(length) / outputs, Fraction(1 if antialias else 0, 2)
        picked = [floor(Fraction(start) + (i + phase) * step) for i in range(outputs)]
        return np.eye(pixels)[np.minimum(picked, pixels - 1)]
    step = length / outputs
    centres = start + (np.arange(outputs) + 0.5) * step - 0.5
    if antialias:
        weights = _kernel((np.arange(pixels) - centres[:, None]) / max(step, 1), filter, True)
        return weights / weights.sum(1, keepdims=True)
    beyond = np.arange(-3, pixels + 3)
    return (
        _kernel(beyond - centres[:, None], filter, False)
        @ np.eye(pixels)[beyond.clip(0, pixels - 1)]
    )


def resized(
    rgb,
    *,
    width=None,
    height=None,
    fit="stretch",
    filter="bilinear",
    antialias=False,
    pad=114,
    crop=None,
    rotate=0,
    flip=False,
):
    """(height, width, 3) from 0 to 1. `pad` is in the order R, G, B."""
    x0, y0, x1, y1 = np.clip(crop or (0, 0, 1e9, 1e9), 0, rgb.shape[1::-1] * 2)
    picture = rgb[floor(y0) : ceil(y1), floor(x0) : ceil(x1)]
    # The parts of the outer pixels that lie outside the crop, clockwise from the left.
    margins = [x0 - floor(x0), y0 - floor(y0), ceil(x1) - x1, ceil(y1) - y1]
    for _ in range(rotate // 90 % 4):
        picture, margins = np.rot90(picture, -1), margins[-1:] + margins[:-1]
    if flip:
        picture, margins = picture[:, ::-1], [margins[i] for i in (2, 1, 0, 3)]
    wide, tall = (y1 - y0, x1 - x0) if rotate % 180 else (x1 - x0, y1 - y0)

    width, height = width or max(round(wide), 1), height or max(round(tall), 1)
    columns, rows = width, height
    if fit != "stretch":
        scale = (min if fit == "letterbox" else max)(width / wide, height / tall)
        columns, rows = max(round(wide * scale), 1), max(round(tall * scale), 1)
    across = _weights(picture.shape[1], margins[0], wide, columns, filter, antialias)
    down = _weights(picture.shape[0], margins[1], tall, rows, filter, antialias)
    left, top = max(columns - width, 0) // 2, max(rows - height, 0) // 2
    planes = picture.transpose(2, 0, 1) @ across[left : left + width].T
    if antialias and wide < 4 * columns:
        planes = planes.clip(0, 1)
    picture = (down[top : top + height] @ planes).clip(0, 1).transpose(1, 2, 0)

    result = np.ones((height, width, 3)) * np.array(pad) / 255
    left, top = (width - picture.shape[1]) // 2, (height - picture.shape[0]) // 2
    result[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return result


def transformed(
    rgb, *, format="RGB", layout="CHW", dtype="float32", mean=0, std=1, pad=114, **geometry
):
    """One picture of a batch, before it is rounded to `dtype`."""
    picture = resized(rgb, pad=np.flip(pad) if format == "BGR" else pad, **geometry)
    if format == "GRAY":
        picture = picture @ [[0.299], [0.587], [0.114]]
    elif format == "BGR":
        picture = picture[:, :, ::-1]
    picture = picture * 255 if dtype == "uint8" else (picture - mean) / std
    return picture.transpose(2, 0, 1) if layout == "CHW" else picture
