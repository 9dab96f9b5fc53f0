"""A Transform gives what the libraries that models were trained with give."""

import numpy as np
import pytest

import cudaipc
from pictures import array_of, rgb_frame
from workers import in_child, needs

pytestmark = pytest.mark.transports("host", "sim-mmap", "gpu-mmap")

SIZES = [(31, 17), (64, 64), (100, 77), (161, 91), (250, 203)]


def sources(lab):
    """Noise shows a shift by any part of a pixel, and black and white noise overshoots most."""
    noise = np.random.default_rng(1).integers(0, 256, (91, 161, 3), np.uint8)
    return [(picture, rgb_frame(lab, picture)) for picture in (noise, noise // 128 * 255)]


def require_agreement(frame, wanted, **options):
    height, width, _ = wanted.shape
    transform = cudaipc.Transform(width=width, height=height, layout="HWC", **options)
    error = array_of(transform(frame))[0] * 255 - wanted
    assert np.abs(error).mean() <= 1 and abs(error.mean()) <= 0.25, transform


@in_child
def test_with_antialias_it_resizes_as_pillow_does(lab):
    from PIL import Image

    for picture, frame in sources(lab):
        for filter in ("bilinear", "bicubic", "nearest"):
            # With an even size an output's centre falls on an edge, which Pillow rounds by chance.
            odd = filter == "nearest"
            for size in ((width | odd, height | odd) for width, height in SIZES):
                image = Image.fromarray(picture).resize(size, Image.Resampling[filter.upper()])
                require_agreement(frame, np.asarray(image), filter=filter, antialias=True)


@needs("torch")
@in_child
def test_it_resizes_as_interpolate_does(lab):
    import torch

    for picture, frame in sources(lab):
        tensor = torch.from_numpy(picture).permute(2, 0, 1)[None].double()
        for filter in ("bilinear", "bicubic", "nearest"):
            for width, height in SIZES:
                corners = None if filter == "nearest" else False
                wanted = torch.nn.functional.interpolate(
                    tensor, (height, width), mode=filter, align_corners=corners
                )
                wanted = wanted[0].clamp(0, 255).permute(1, 2, 0).numpy()
                require_agreement(frame, wanted, filter=filter)


@needs("cv2")
@in_child
def test_it_resizes_rotates_and_greys_as_opencv_does(lab):
    import cv2

    filters = {
        "bilinear": cv2.INTER_LINEAR,
        "bicubic": cv2.INTER_CUBIC,
        "nearest": cv2.INTER_NEAREST,
    }
    for picture, frame in sources(lab):
        for filter, flag in filters.items():
            for size in SIZES:
                require_agreement(
                    frame, cv2.resize(picture, size, interpolation=flag), filter=filter
                )
        turned = cv2.flip(cv2.rotate(picture, cv2.ROTATE_90_CLOCKWISE), 1)
        require_agreement(frame, cv2.resize(turned, (50, 70)), rotate=90, flip=True)
        require_agreement(
            frame, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None], format="GRAY"
        )


@in_child
def test_a_letterbox_rounds_its_size_and_pads_the_odd_pixel_right_and_below(lab):
    # Ultralytics' LetterBox puts the picture at these lines and columns.
    for (width, height), rows, columns in [
        ((1920, 1080), (14, 50), (0, 64)),
        ((100, 49), (16, 47), (0, 64)),
        ((49, 100), (0, 64), (16, 47)),
        ((128, 5), (31, 33), (0, 64)),
        ((128, 7), (30, 34), (0, 64)),
        ((20, 10), (16, 48), (0, 64)),
    ]:
        frame = rgb_frame(lab, np.zeros((height, width, 3), np.uint8))
        wanted = np.full((3, 64, 64), 114)
        wanted[:, slice(*rows), slice(*columns)] = 0
        transform = cudaipc.Transform(width=64, height=64, fit="letterbox", dtype="uint8")
        assert np.array_equal(array_of(transform(frame))[0], wanted), (width, height)
