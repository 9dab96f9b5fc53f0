"""Compares a Video's frames with those of FFmpeg, which the clips package gives."""

import dataclasses

import numpy as np

import clips
from clips.pixel_formats import layout_of
from reference import FORMATS, Format

GREY = {"GRAY8": 8, "GRAY10_LE16": 10, "GRAY12_LE16": 12, "GRAY16_LE": 16}
NATIVE_FORMATS = FORMATS | {name: Format("Y", depth) for name, depth in GREY.items()}

# Decoders of the older codecs may round their inverse DCT differently, which adds up over a GOP.
INEXACT_LEVELS = 6
INEXACT_MEAN = 0.5


def arrays_of(frame):
    return [
        np.array(np.from_dlpack(plane))
        for plane in (frame if frame.device == "cpu" else frame.download()).planes
    ]


def components_of(frame, depth):
    """Y, U, V or R, G, B or grey alone, with `depth` bits."""
    format, found = NATIVE_FORMATS[frame.format], {}
    for letters, array in zip(format.planes.split(), arrays_of(frame), strict=True):
        cells = array.reshape(len(array), -1) >> (format.depth + format.shift - depth)
        for letter in set(letters):
            found[letter] = cells[:, letters.index(letter) :: len(letters) // letters.count(letter)]
    return [found[letter] for letter in "YUVRGB" if letter in found]


def require_native(frame, wanted, exact=True):
    assert (frame.width, frame.height) == (wanted.width, wanted.height), frame.index
    found = components_of(frame, layout_of(wanted.pix_fmt).depth)
    if clips.digest(found) == wanted.digest:
        return
    assert not exact, f"frame {frame.index} differs"
    for ours, theirs in zip(found, wanted.planes() or (), strict=False):
        error = np.abs(ours.astype(int) - theirs)
        assert error.max() <= INEXACT_LEVELS, (frame.index, error.max())
        assert error.mean() <= INEXACT_MEAN, (frame.index, error.mean())


def upright(picture, kind):
    turned = np.rot90(picture, -kind.rotation // 90)
    return turned[:, ::-1] if kind.mirrored else turned


def rgb_by_formula(native, wanted, matrix=None):
    """From the samples of a native frame, so that it needs none of FFmpeg's."""
    found = components_of(native, layout_of(wanted.pix_fmt).depth)
    return clips.rgb(dataclasses.replace(wanted, load=lambda: found), matrix)


def require_rgb(found, wanted, context=None):
    assert found.shape == wanted.shape, context
    # Deep samples in 16 bits may have a range that is a thousandth larger.
    assert np.abs(found - wanted).max() <= 0.8, (context, np.abs(found - wanted).max())
