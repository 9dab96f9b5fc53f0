"""Frames of a live history that cannot be evicted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _native
from ._errors import NoSuchFrame
from ._frame import Frame

if TYPE_CHECKING:
    from ._store import FrameStore


class Pin:
    """What FrameStore.pin() gives. Its frames stay readable until it is closed or dropped.

    Its caller owns it, and any thread may use it.
    """

    indices: range

    def __init__(self, store: FrameStore, native: _native.Pin, indices: range) -> None:
        self._store = store
        self._native = native
        self.indices = indices

    def close(self) -> None:
        """Frames and tensors stay valid."""
        self._native.close()

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Frame]:
        """Waits for frames that are yet to come, unless the stream ends first."""
        for index in self.indices:
            try:
                yield self._store.get(index)
            except NoSuchFrame:
                if self._store._ends_at(index):
                    return
                raise

    def __enter__(self) -> Pin:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cudaipc.Pin of {self.indices} at {self._store.address!r}>"
