"""Takes FFmpeg's raw frames apart into their components."""

import re
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

SUBSAMPLING = {
    "444": (1, 1),
    "422": (2, 1),
    "420": (2, 2),
    "440": (1, 2),
    "411": (4, 1),
    "410": (4, 4),
}


@dataclass(frozen=True)
class Layout:
    """`planes` names the samples of each plane's cells, in order."""

    model: str
    planes: str
    depth: int = 8
    subsampling: tuple[int, int] = (1, 1)


NAMED = {
    "nv12": Layout("yuv", "y uv", subsampling=(2, 2)),
    "yuyv422": Layout("yuv", "yuyv", subsampling=(2, 1)),
    "uyvy422": Layout("yuv", "uyvy", subsampling=(2, 1)),
    "pal8": Layout("rgb", "i"),
    "ya8": Layout("gray", "ya"),
    "rgb24": Layout("rgb", "rgb"),
    "bgr24": Layout("rgb", "bgr"),
    "rgb48be": Layout("rgb", "rgb", 16),
    "rgba64be": Layout("rgb", "rgba", 16),
    **{name: Layout("rgb", name) for name in ("rgba", "bgra", "argb", "abgr", "rgb0", "bgr0")},
}


def layout_of(pix_fmt: str) -> Layout:
    if pix_fmt in NAMED:
        return NAMED[pix_fmt]
    match = re.fullmatch(r"(?:yuvj?(a?)(4\d\d)p|gbr(a?)p|gray)(?:(\d+)[lb]e)?", pix_fmt)
    if not match:
        raise ValueError(f"the pixel format {pix_fmt} has no layout yet: add it to NAMED")
    depth, alpha = int(match[4] or 8), " a" if match[1] or match[3] else ""
    if match[2]:
        return Layout("yuv", "y u v" + alpha, depth, SUBSAMPLING[match[2]])
    if pix_fmt.startswith("gbr"):
        return Layout("rgb", "g b r" + alpha, depth)
    return Layout("gray", "y", depth)


def read_components(raw: BinaryIO, pix_fmt: str, width: int, height: int) -> list[np.ndarray]:
    """Reads one frame. Alpha is left out, and a palette is looked up."""
    layout = layout_of(pix_fmt)
    dtype = np.dtype("u1" if layout.depth == 8 else ">u2" if pix_fmt.endswith("be") else "<u2")
    across, down = layout.subsampling
    found = {}
    for cell in layout.planes.split():
        rows, columns = (height, width)
        if "u" in cell or "v" in cell:
            rows, columns = -(-height // down), -(-width // across)
        data = raw.read(rows * columns * len(cell) * dtype.itemsize)
        plane = np.frombuffer(data, dtype).reshape(rows, columns, len(cell))
        for letter in set(cell):
            places = [i for i, each in enumerate(cell) if each == letter]
            found[letter] = plane[:, :, places].reshape(rows, -1)[:, :width]
    if pix_fmt == "pal8":
        palette = np.frombuffer(raw.read(1024), np.uint8).reshape(256, 4)
        found = {letter: palette[found["i"], i] for i, letter in enumerate("bgr")}
    letters = "y" if layout.model == "gray" else layout.model
    return [np.ascontiguousarray(found[letter], dtype.newbyteorder("=")) for letter in letters]
