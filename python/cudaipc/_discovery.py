"""Finding the streams on this machine."""

from __future__ import annotations

import dataclasses
import math
import os
from typing import Any

from . import _native, _options
from ._errors import InvalidArgument

# In the order of the C API's enumerators.
_STATES = ("live", "ended", "frozen", "stale", "unreachable")


@dataclasses.dataclass(frozen=True)
class StreamInfo:
    """What was at one address. It is a plain value, with None for what is not known."""

    address: str
    state: str
    """One of "live", "ended", "frozen", "stale" and "unreachable"."""
    problem: str | None = None
    """Why the producer gave no answer."""
    caps: str | None = None
    transport: str | None = None
    rate: float | None = None
    """Frames a second, lately."""
    frame_age: float | None = None
    """Seconds since the last frame was published."""
    published: int | None = None
    history: int | None = None
    num_clients: int | None = None


def streams(*folders: _options.Address, timeout: float = 1) -> list[StreamInfo]:
    """The streams in `folders`, in the order of their addresses.

    The default folders are those in the variable CUDAIPC_FOLDERS, or else /tmp. All producers are
    asked at once, and one that does not answer within `timeout` seconds is frozen.
    """
    if not 0 < timeout <= _options.DAY_SECONDS:
        raise InvalidArgument(f"timeout must be above 0 seconds and at most a day, not {timeout}")
    found = _native.discover(list(map(_options.address, folders)), math.ceil(timeout * 1000))
    return [_info_from(fields) for fields in sorted(found)]


def _info_from(fields: tuple[Any, ...]) -> StreamInfo:
    address, state, problem, caps, mode, rate, age, *counts = fields
    known = (os.fsdecode(address), _STATES[state])
    if problem:
        return StreamInfo(*known, problem)
    rate = None if age is None else rate
    return StreamInfo(*known, None, caps, _options.IPC_MODES[mode], rate, age, *counts)
