"""What SAM 2's video predictor needs of a frame loader. Nothing here imports SAM 2."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .torch import ModelView

_LOADER = "load_video_frames"
_replacing = threading.RLock()


class LoadedImages:
    """Stands in for the `images` list of a loader that has loaded every frame.

    It keeps its ModelView alive, and any thread may use it.
    """

    def __init__(self, view: ModelView) -> None:
        self._view = view

    def __len__(self) -> int:
        return len(self._view)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._view)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self._view[each] for each in range(len(self))[index]]
        return self._view[index]

    def __setitem__(self, index: int, image: None) -> None:
        """Storing None is how a caller frees a frame that the loader can load again."""
        if image is not None:
            raise TypeError("A ModelView's images cannot be replaced: only None can be stored")
        self._view._cache.pop(range(len(self))[index], None)


def require_predictor(predictor: Any) -> None:
    if not _loading_modules(predictor):
        raise TypeError(
            f"No module of {type(predictor).__name__} has {_LOADER}(), so it is not SAM 2's video "
            "predictor. Make one with build_sam2_video_predictor()."
        )


def init_state(predictor: Any, view: ModelView, options: dict[str, Any]) -> Any:
    """Calls predictor.init_state() with `view` as its frames.

    That method takes only a path, which it gives to a function of its module. So that function is
    wrapped for the length of the call. Other threads' calls pass through the wrapper unchanged.
    """
    with _replacing:
        originals = {each: getattr(each, _LOADER) for each in _loading_modules(predictor)}
        try:
            for module, original in originals.items():
                setattr(module, _LOADER, _loader_of(view, original))
            return predictor.init_state(view, **options)
        finally:
            for module, original in originals.items():
                setattr(module, _LOADER, original)


def _loading_modules(predictor: Any) -> set[Any]:
    """A subclass may have its own init_state(), or call the one that it inherits."""
    modules = {sys.modules.get(kind.__module__) for kind in type(predictor).__mro__}
    return {each for each in modules if hasattr(each, _LOADER)}


def _loader_of(view: ModelView, original: Any) -> Any:
    def load(video_path: Any, *arguments: Any, **options: Any) -> Any:
        if video_path is view:
            return view, view.video_height, view.video_width
        return original(video_path, *arguments, **options)

    return load
