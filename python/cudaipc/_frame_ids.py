"""Checks the table of indices that a BatchReader or a BatchDecoder is given."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

from . import _options
from ._errors import InvalidArgument, NoSuchFrame


def submit(
    start: Callable[[list[int], int], None],
    frame_ids: Any,
    sources: Sequence[_options.Address],
    kind: str,
) -> None:
    """Calls `start` with all the indices and a row's length. `kind` is "stream" or "file"."""
    rows = frame_ids.tolist() if hasattr(frame_ids, "tolist") else frame_ids
    try:
        lengths = set(map(len, rows))
        row_count = len(rows)
    except TypeError:
        raise TypeError(f"frame_ids must have a row of indices for each {kind}") from None
    if row_count != len(sources) or len(lengths) != 1:
        raise InvalidArgument(
            f"frame_ids must have {len(sources)} rows of one length, one for each "
            f"{kind}, not rows of {[len(row) for row in rows]} indices"
        )
    try:
        # The native call refuses what is negative or too large, which spares a pass over them here.
        start(list(map(operator.index, itertools.chain.from_iterable(rows))), lengths.pop())
    except TypeError:
        raise _bad_index(rows, sources, kind) from None


def _bad_index(rows: Any, sources: Sequence[_options.Address], kind: str) -> Exception:
    for number, row in enumerate(rows):
        source = f"{kind.capitalize()} {number} ({os.fsdecode(sources[number])!r})"
        for index in row:
            try:
                operator.index(index)
            except TypeError:
                return TypeError(f"{source}: an index must be an integer, not {index!r}")
            if not 0 <= operator.index(index) < 2**64:
                return NoSuchFrame(f"{source}: there is no frame {index}; they count from 0")
    return TypeError("frame_ids must hold integers")
