"""Frames of several histories, gathered into one tensor."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from . import _frame_ids, _native, _options
from ._batch import Batch
from ._transform import Transform, native_of


class BatchReader:
    """Gathers frames by index from several producers with `history`, in the background.

    Without a `transform`, the streams must have one size, and one format with a single plane. They
    are gathered on the first one's GPU, unless `cuda_device_id` names another. A stream that comes
    back as another video raises StreamChanged.

    `connection_timeout` is in seconds. 0 and None mean no limit, unlike in the C API, where 0 means
    no wait.

    Its caller owns it, and any thread may use it.
    """

    def __init__(
        self,
        addresses: Iterable[_options.Address],
        *,
        transform: Transform | None = None,
        connection_timeout: float | None = 5,
        cuda_device_id: int = -1,
    ) -> None:
        if isinstance(addresses, (str, bytes, os.PathLike)):
            raise TypeError("BatchReader takes a list of addresses, not one address")
        self.addresses = tuple(addresses)
        self._native = _native.open_batch_reader(
            [_options.address(address) for address in self.addresses],
            _options.connection_timeout_ms(connection_timeout),
            _options.integer("cuda_device_id", cuda_device_id, -1),
            None if transform is None else native_of(transform),
        )

    def submit(self, frame_ids: Any) -> None:
        """Starts to gather a batch, and returns at once. Several may be on their way.

        `frame_ids` has a row of frame indices for each stream: nested lists, or an array.
        """
        _frame_ids.submit(self._native.submit, frame_ids, self.addresses, "stream")

    def get(self, timeout: float | None = None) -> Batch:
        """The oldest batch that was submitted. After a Timeout it is still to come.

        Any other error names its stream, and ends only this batch.
        """
        return Batch(self._native.get(timeout))

    @property
    def closed(self) -> bool:
        return self._native.closed

    def close(self) -> None:
        """Drops the batches that were not taken. The others stay valid."""
        self._native.close()

    def __enter__(self) -> BatchReader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cudaipc.BatchReader of {len(self.addresses)} streams>"
