"""Frames as PyTorch tensors. This module alone needs PyTorch."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

import torch

from . import _dataloader, _options, _sam2, _streams
from ._array import HOST
from ._batch import Batch
from ._errors import InvalidArgument
from ._frame import Frame, Plane
from ._sequential import SequentialReader
from ._store import FrameStore
from ._transform import Transform
from ._video import Video

if TYPE_CHECKING:
    from ._clip_loader import ClipLoader

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "ClipLoader",
    "ModelView",
    "as_tensor",
    "init_sam2_state",
]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def __getattr__(name: str) -> type:
    """ClipLoader uses parts of PyTorch that nothing else here needs, so it is imported on use."""
    if name != "ClipLoader":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._clip_loader import ClipLoader

    ClipLoader.__module__ = __name__
    return ClipLoader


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
    return torch.from_dlpack(source._export(_streams.ALL, source._lasting(_streams.ALL), False))


class ModelView:
    """The frames of a store or a video, as (3, height, width) RGB tensors on their own device.

    `store` is a FrameStore, a Video, the path of a file or folder that exists, or else a store's
    address. A video is decoded ahead while it is read forwards or backwards.

    `size` is (height, width), or one number for both. Each frame is resized as Pillow's bicubic
    filter would, scaled to 0..1 and normalised. The last `cache_size` are kept, and returned again
    as they are: do not change one in place. It can stand in for the frame loader of SAM 2's video
    predictor: see init_sam2_state().

    It is pickled without its cache. Its caller owns it, and any thread may use it.
    """

    # For a view that version 1.0.0 pickled.
    dtype = torch.float32
    _owns_store = False

    exception = None
    """Where SAM 2's loader keeps its thread's failure. Here the frame that fails raises it."""

    def __init__(
        self,
        store: FrameStore | Video | _options.Address,
        size: int | tuple[int, int] = 1024,
        *,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
        cache_size: int = 16,
        dtype: torch.dtype | str = torch.float32,
    ) -> None:
        if len(mean) != 3 or len(std) != 3 or not all(each > 0 for each in std):
            raise InvalidArgument("mean and std need three numbers each, and those of std above 0")
        self.size = _checked_size(size)
        names = [str(each).removeprefix("torch.") for each in _FLOATS]
        self.dtype = _FLOATS[_options.choice("dtype", str(dtype).removeprefix("torch."), names)]
        self._cache_size = _options.integer("cache_size", cache_size)
        self._cache: dict[int, torch.Tensor] = {}  # The oldest first.
        self._mean = tuple(map(float, mean))
        self._std = tuple(map(float, std))
        self._transform = self._make_transform()
        self._owns_store = not isinstance(store, (FrameStore, Video))
        self.store = store if isinstance(store, (FrameStore, Video)) else _open(store)
        self._frames = self._make_reader()

    def close(self) -> None:
        """Frees the cache, and closes the store if it was given as an address or a path."""
        self._transform.close()
        self._cache.clear()
        if isinstance(self._frames, SequentialReader):
            self._frames.close()
        if self._owns_store:
            self.store.close()

    @property
    def images(self) -> _sam2.LoadedImages:
        """The same tensors, as SAM 2's loader lists them once it has loaded every frame."""
        return _sam2.LoadedImages(self)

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
            image = self._prepare(self._frames[number])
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

    def __enter__(self) -> ModelView:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}, "_transform": None, "_frames": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._transform = self._make_transform()
        self._frames = self._make_reader()

    @functools.cached_property
    def _video_size(self) -> tuple[int, int]:
        sized = self.store if isinstance(self.store, Video) else self.store[0]
        return sized.height, sized.width

    @property
    def _height_and_width(self) -> tuple[int, int]:
        return self.size if isinstance(self.size, tuple) else (self.size, self.size)

    def _make_reader(self) -> FrameStore | SequentialReader:
        return SequentialReader(self.store) if isinstance(self.store, Video) else self.store

    def _make_transform(self) -> Transform:
        height, width = self._height_and_width
        return Transform(
            width=width,
            height=height,
            dtype=self.dtype,
            mean=self._mean,
            std=self._std,
            filter="bicubic",
            antialias=True,
        )

    def _prepare(self, frame: Frame) -> torch.Tensor:
        # The memory is PyTorch's own, so that record_stream() and DataLoader workers can use it.
        device = _device_named(frame.device)
        image = torch.empty(3, *self._height_and_width, dtype=self.dtype, device=device)
        self._transform._fill(frame, image.data_ptr(), image.nbytes)
        return image


def init_sam2_state(
    predictor: Any, video: ModelView | FrameStore | Video | _options.Address, **options: Any
) -> Any:
    """As predictor.init_state(video, **options), but each frame is decoded when it is tracked.

    `predictor` is SAM 2's video predictor. A path is a file's or a folder's, and is decoded on the
    predictor's device, or with `offload_video_to_cpu` on the CPU. The state's "images" is a
    ModelView, whose close() frees what it holds.
    """
    _sam2.require_predictor(predictor)
    if isinstance(video, ModelView):
        if video._height_and_width != (predictor.image_size,) * 2:
            raise InvalidArgument(
                f"The ModelView's size must be the predictor's, {predictor.image_size}, "
                f"not {video.size}"
            )
        view = video
    elif isinstance(video, (FrameStore, Video)):
        view = ModelView(video, predictor.image_size)
    else:
        on_gpu = predictor.device.type == "cuda" and not options.get("offload_video_to_cpu")
        opened = Video(video, device=predictor.device if on_gpu else "cpu")
        view = ModelView(opened, predictor.image_size)
        view._owns_store = True
    return _sam2.init_state(predictor, view, options)


def _open(name: _options.Address) -> FrameStore | Video:
    """A name that nothing has yet is an address, whose producer may still be starting."""
    is_abstract = os.fsencode(name).startswith(b"@")
    is_video = not is_abstract and (os.path.isfile(name) or os.path.isdir(name))
    return Video(name) if is_video else FrameStore(name)


@functools.cache
def _device_named(name: str) -> torch.device:
    """PyTorch would parse the name anew for each tensor."""
    return torch.device(name)


def _checked_size(size: int | tuple[int, int]) -> int | tuple[int, int]:
    if not isinstance(size, Sequence):
        return _options.integer("size", size, 1, 32768)
    if len(size) != 2:
        raise InvalidArgument(f"size must be one number, or (height, width), not {size!r}")
    height, width = (_options.integer("size", each, 1, 32768) for each in size)
    return height, width
