"""Frames as PyTorch tensors. This module alone needs PyTorch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import torch

from . import _dataloader, _options, _streams
from ._array import HOST
from ._batch import Batch
from ._errors import InvalidArgument
from ._frame import Frame, Plane
from ._store import FrameStore

__all__ = ["IMAGENET_MEAN", "IMAGENET_STD", "ModelView", "as_tensor"]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

# In these formats' names, each letter is a channel or a plane, in order.
_PACKED = ("RGB", "BGR", "RGBA", "BGRA", "RGBx", "BGRx", "ARGB", "ABGR")
_PLANAR = ("RGBP", "BGRP", "GBR", "GBRA")


def as_tensor(source: Frame | Plane | Batch) -> torch.Tensor:
    """A tensor of the same memory that any CUDA stream may use, with no copy.

    The samples are complete on return. Once the tensor and its views have gone, the memory is
    reused only after all work that is then queued on the GPU. Nothing more need be said of streams.

    torch.from_dlpack() covers only the current stream, and Tensor.record_stream() does nothing for
    memory that PyTorch did not allocate. But use that in a process where a CUDA graph may be being
    captured when a tensor goes: waiting for all work would spoil the capture.
    """
    if source._device != HOST:
        _dataloader.warn_of_gpu_tensor_in_worker()
    return _on_stream(source, _streams.ALL)


def _on_stream(source: Frame | Plane | Batch, stream: int) -> torch.Tensor:
    return torch.from_dlpack(source._export(stream, source._lasting(stream), False))


def _on_current_stream(source: Frame | Plane) -> torch.Tensor:
    """As torch.from_dlpack(), for a tensor that never leaves this module and needs no warning."""
    if source._device == HOST:
        return torch.from_dlpack(source)
    return _on_stream(source, _streams.from_object(torch.cuda.current_stream(source._device)))


class ModelView:
    """A store's frames as float32 (3, size, size) RGB tensors, on the frames' own device.

    Each is resized as Pillow's bicubic filter would, scaled to 0..1 and normalised. The last
    `cache_size` are kept, and returned again as they are: do not change one in place.
    It can stand in for the frame loader of SAM 2's video predictor.

    It is pickled without its cache. Its caller owns it, and any thread may use it.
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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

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
        channels = _on_current_stream(frame).unbind(2)
    elif frame.format in _PLANAR:
        channels = [_on_current_stream(plane)[:, :, 0] for plane in frame.planes]
    else:
        raise InvalidArgument(
            f"A ModelView needs 8-bit RGB frames, not {frame.format}: convert them in the producer"
        )
    return torch.stack([channels[frame.format.index(colour)] for colour in "RGB"])
