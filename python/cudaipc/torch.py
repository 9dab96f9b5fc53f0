"""A FrameStore as a model wants it. This module alone needs PyTorch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import SupportsIndex

import torch

from . import _options
from ._errors import InvalidArgument
from ._frame import Frame
from ._store import FrameStore

__all__ = ["IMAGENET_MEAN", "IMAGENET_STD", "ModelView"]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

# In these formats' names, each letter is a channel or a plane, in order.
_PACKED = ("RGB", "BGR", "RGBA", "BGRA", "RGBx", "BGRx", "ARGB", "ABGR")
_PLANAR = ("RGBP", "BGRP", "GBR", "GBRA")


class ModelView:
    """A store's frames as float32 (3, size, size) RGB tensors, on the frames' own device.

    Each is resized as Pillow's bicubic filter would, scaled to 0..1 and normalised. The last
    `cache_size` are kept, and returned again as they are: do not change one in place.
    It can stand in for the frame loader of SAM 2's video predictor.
    """

    def __init__(
        self,
        store: FrameStore | _options.Address,
        size: int = 1024,
        *,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
        cache_size: int = 16,
    ) -> None:
        if len(mean) != 3 or len(std) != 3 or not all(each > 0 for each in std):
            raise InvalidArgument("mean and std need three numbers each, and those of std above 0")
        self.size = _options.integer("size", size, 1, 32768)
        self.store = store if isinstance(store, FrameStore) else FrameStore(store)
        self._cache_size = _options.integer("cache_size", cache_size)
        self._cache: dict[int, torch.Tensor] = {}  # The oldest first.
        self._mean = tuple(map(float, mean))
        self._std = tuple(map(float, std))

    @property
    def video_height(self) -> int:
        """Of the frames in the store, before resizing."""
        return self._video_size[0]

    @property
    def video_width(self) -> int:
        return self._video_size[1]

    def __len__(self) -> int:
        return len(self.store)

    def __getitem__(self, index: SupportsIndex) -> torch.Tensor:
        number = operator.index(index)
        image = self._cache.pop(number, None)
        if image is None:
            image = self._prepare(self.store[number])
        self._cache[number] = image
        for oldest in list(self._cache)[: max(len(self._cache) - self._cache_size, 0)]:
            self._cache.pop(oldest, None)
        return image

    def __iter__(self) -> Iterator[torch.Tensor]:
        return map(self._prepare, self.store)

    def __reversed__(self) -> Iterator[torch.Tensor]:
        return map(self._prepare, reversed(self.store))

    def __bool__(self) -> bool:
        """True, where len() would wait."""
        return True

    @functools.cached_property
    def _video_size(self) -> tuple[int, int]:
        frame = self.store[0]
        return frame.height, frame.width

    def _prepare(self, frame: Frame) -> torch.Tensor:
        image = _channels_first(frame).unsqueeze(0).float()
        # Pillow resizes the rows, clips the overshoot, and then resizes the columns.
        for size in ((frame.height, self.size), (self.size, self.size)):
            image = torch.nn.functional.interpolate(image, size, mode="bicubic", antialias=True)
            image.clamp_(0, 255)
        result = image[0].contiguous()
        for channel, mean, std in zip(result, self._mean, self._std, strict=True):
            channel.sub_(255 * mean).div_(255 * std)
        return result


def _channels_first(frame: Frame) -> torch.Tensor:
    if frame.format in _PACKED:
        channels = torch.from_dlpack(frame).unbind(2)
    elif frame.format in _PLANAR:
        channels = [torch.from_dlpack(plane)[:, :, 0] for plane in frame.planes]
    else:
        raise InvalidArgument(
            f"A ModelView needs 8-bit RGB frames, not {frame.format}: convert them in the producer"
        )
    return torch.stack([channels[frame.format.index(colour)] for colour in "RGB"])
