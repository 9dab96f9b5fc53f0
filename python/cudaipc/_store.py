"""Random access to a producer's history."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex

from . import _native, _options
from ._errors import NoSuchFrame, Timeout
from ._frame import Frame


class FrameStore:
    """The frames that a sink or Publisher with `history` keeps, by index and with no copy.

    It connects in the background, so making one never blocks. `max_held` applies only where the
    history is bounded. A pickled store connects anew, so it can be handed to a spawned worker.
    """

    def __init__(
        self,
        address: _options.Address,
        *,
        max_held: int = 8,
        connection_timeout: float | None = 5,
        cuda_device_id: int = -1,
    ) -> None:
        self.address = address
        self._native = _native.open_store(
            _options.address(address),
            _options.integer("max_held", max_held),
            _options.connection_timeout_ms(connection_timeout),
            _options.integer("cuda_device_id", cuda_device_id, -1),
        )
        self._reopen = functools.partial(
            FrameStore,
            max_held=max_held,
            connection_timeout=connection_timeout,
            cuda_device_id=cuda_device_id,
        )

    def length(self, timeout: float | None = None) -> int:
        """Waits for the end of the stream, and returns its number of frames, as len() does."""
        return self._native.length(timeout)

    def get(self, index: SupportsIndex, timeout: float | None = None) -> Frame:
        """Waits for a frame, as store[index] does. A negative index counts from the end.

        Raises NoSuchFrame, an IndexError, for a frame that was evicted or lies outside the stream.
        """
        number = operator.index(index)
        if number < 0:
            number += self.length(timeout)
        if not 0 <= number <= _options.MAX_INT64:
            raise NoSuchFrame(f"There is no frame {index} at {self.address!r}")
        return Frame(self._native.get(number, timeout))

    @property
    def closed(self) -> bool:
        return self._native.closed

    def close(self) -> None:
        """Frames and tensors stay valid; a waiting call raises Closed."""
        self._native.close()

    def __len__(self) -> int:
        return self.length()

    def __getitem__(self, index: SupportsIndex) -> Frame:
        return self.get(index)

    def __iter__(self) -> Iterator[Frame]:
        """From frame 0 on, as they come. An evicted frame raises, and is not the end."""
        for index in itertools.count():
            try:
                yield self.get(index)
            except NoSuchFrame:
                if self._ends_at(index):
                    return
                raise

    def __reversed__(self) -> Iterator[Frame]:
        """Python's own would take an evicted frame for the end."""
        return map(self.get, reversed(range(len(self))))

    def __bool__(self) -> bool:
        """True, where len() would wait."""
        return True

    def __enter__(self) -> FrameStore:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, (self.address,)

    def __repr__(self) -> str:
        return f"<cudaipc.FrameStore of {self.address!r}>"

    def _ends_at(self, index: int) -> bool:
        try:
            return self.length(timeout=0) <= index
        except Timeout:
            return False
