"""Decoded frames, and the two ways to compare them: by digest and in RGB."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from reference import FORMATS, Format, rgb_of

from .pixel_formats import layout_of

# GStreamer's numbers, which rgb_of() takes, by FFmpeg's names and by the usual short ones.
MATRICES = {
    "fcc": 2,
    "bt709": 3,
    "bt470bg": 4,
    "smpte170m": 4,
    "bt601": 4,
    "smpte240m": 5,
    "bt2020nc": 6,
    "bt2020": 6,
}
COSITED = {"left": "x", "topleft": "xy", "top": "y", "center": ""}


@dataclass(frozen=True)
class Frame:
    """The colour fields have ffprobe's words, and are None where the file does not state them."""

    width: int
    height: int
    pix_fmt: str
    color_space: str | None
    color_range: str | None
    chroma_location: str | None
    pts: float | None
    digest: str
    load: Callable[[], list[np.ndarray] | None] = field(repr=False, compare=False)

    def planes(self) -> list[np.ndarray] | None:
        """Y, U, V or R, G, B or grey alone, with no alpha. None if the samples were not saved."""
        return self.load()


@dataclass(frozen=True)
class Reference:
    frames: list[Frame]
    track: int


def digest(components: list[np.ndarray]) -> str:
    """Depends on the shapes and the values, but not on the arrays' types or strides."""
    state = hashlib.sha256()
    for component in components:
        state.update(repr(tuple(component.shape)).encode())
        state.update(np.ascontiguousarray(component, "<u2").data)
    return state.hexdigest()[:16]


def rgb(frame: Frame, matrix: str | None = None) -> np.ndarray | None:
    """(height, width, 3) from 0 to 255 and not rounded, or None if the samples were not saved.

    `matrix`, a key of MATRICES, overrides the frame's own.
    """
    planes = frame.planes()
    if planes is None:
        return None
    layout = layout_of(frame.pix_fmt)
    if layout.model == "yuv":
        halved = {(1, 1): "", (2, 1): "x", (2, 2): "xy"}[layout.subsampling]
        format, letters = Format("Y U V", layout.depth, halved), "YUV"
        full_range = frame.color_range == "pc" or frame.pix_fmt.startswith("yuvj")
    else:
        format, letters = Format("G B R", layout.depth), "RGB"
        full_range = layout.model == "rgb" or frame.color_range != "tv"
        planes = planes * (3 // len(planes))
    return 255 * rgb_of(
        next(name for name, each in FORMATS.items() if each == format),
        {letter: plane.astype(np.float64) for letter, plane in zip(letters, planes, strict=True)},
        full_range,
        MATRICES[matrix] if matrix else MATRICES.get(frame.color_space),
        COSITED.get(frame.chroma_location),
    )
