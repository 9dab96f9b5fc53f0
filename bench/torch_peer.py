"""A model's input from PyTorch operations on frame.planes, as one writes them without a Transform.

Each step takes the whole batch at once. The results are float32, from 0 to 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from model_input import PAD, letterbox_area


def stacked_planes(frames: Sequence[Any]) -> list[torch.Tensor]:
    """For each plane, a (frames, rows, columns, channels) tensor."""
    by_plane = zip(*(frame.planes for frame in frames), strict=True)
    return [torch.stack([_samples(plane) for plane in planes]) for planes in by_plane]


def to_rgb(frames: Sequence[Any]) -> torch.Tensor:
    """YUV is taken for BT.601 in the limited range."""
    pixels = frames[0].format
    planes = [_levels(plane).permute(0, 3, 1, 2) for plane in stacked_planes(frames)]
    if pixels == "RGB":
        return planes[0] / 255
    if pixels == "YUY2":
        luma, pairs = planes[0].split(1, 1)
        chroma = torch.cat([pairs[..., 0::2], pairs[..., 1::2]], 1)
    else:
        luma, chroma = planes[0], planes[1] if len(planes) == 2 else torch.cat(planes[1:], 1)
    y = (luma[:, 0] - 16) / 219
    u, v = functional.interpolate((chroma - 128) / 224, luma.shape[2:]).unbind(1)
    rgb = [y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u]
    return torch.stack(rgb, 1).clamp_(0, 1)


def letterbox(frames: Sequence[Any], side: int) -> torch.Tensor:
    left, top, columns, rows = letterbox_area(frames[0].width, frames[0].height, side)
    small = functional.interpolate(to_rgb(frames), (rows, columns), mode="bilinear")
    margins = (left, side - left - columns, top, side - top - rows)
    return functional.pad(small, margins, value=PAD / 255)


def antialias(frames: Sequence[Any], side: int) -> torch.Tensor:
    return _bicubic(to_rgb(frames), side, side)


def as_pillow(frames: Sequence[Any], side: int) -> torch.Tensor:
    """Pillow clips between its two passes."""
    return _bicubic(_bicubic(to_rgb(frames), frames[0].height, side), side, side)


def _bicubic(pictures: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    resized = functional.interpolate(pictures, (rows, columns), mode="bicubic", antialias=True)
    return resized.clamp_(0, 1)


def _samples(plane: Any) -> torch.Tensor:
    """PyTorch has few operations for uint16."""
    tensor = torch.from_dlpack(plane)
    return tensor if tensor.dtype == torch.uint8 else tensor.view(torch.int16)


def _levels(samples: torch.Tensor) -> torch.Tensor:
    return samples.float() if samples.dtype == torch.uint8 else (samples.int() & 0xFFFF) / 256
