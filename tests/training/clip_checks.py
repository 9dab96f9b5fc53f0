"""What a Clip should become: FFmpeg's frames, put through the reference transform."""

import functools

import numpy as np

import clips
import cudaipc
import reference
import workers
from harness import has_gpu
from video_checks import require_native, rgb_by_formula, upright

# They differ in codec, size, rate, depth, matrix and orientation. The decoders of all are exact.
MIXED = [
    "h264",
    "hevc-tiny",
    "vp9-odd-size",
    "av1",
    "hevc-10-bit",
    "ntsc-rate",
    "variable-rate",
    "h264-bt709",
    "mirrored-90",
    "rotated-270",
    "rotated-180",
    "h264-open-gop",
]
OPTIONS = {"width": 40, "height": 24}


@functools.cache
def picture(name, index):
    """Upright, and from 0 to 1. Its samples have the digest of FFmpeg's."""
    native = cudaipc.Video(clips.path(name), format="native", device="cpu")[index]
    wanted = clips.reference(name).frames[index]
    require_native(native, wanted)
    return upright(rgb_by_formula(native, wanted), clips.CLIPS[name]) / 255


def expected(name, frames, crop=None, flip=False, /, **options):
    options["flip"] = flip != options.get("flip", False)
    return np.array([reference.transformed(picture(name, n), crop=crop, **options) for n in frames])


def require_clip(found, name, frames, crop=None, flip=False, /, **options):
    """Within a level. Any two frames of a clip differ by dozens."""
    found = found.cpu().numpy() if hasattr(found, "cpu") else found
    wanted = expected(name, frames, crop, flip, **(options or OPTIONS))
    assert found.shape == wanted.shape
    assert np.abs(found - wanted).max() <= 1 / 255, (name, frames, crop, flip)


def in_child_beside_a_gpu(test):
    """Where there is no driver to choose, the test runs here and PyTorch starts only once."""

    @functools.wraps(test)
    def run(lab, **arguments):
        (workers.in_child(test) if has_gpu() else test)(lab, **arguments)

    return run
