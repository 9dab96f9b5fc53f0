"""Checks arguments, so that a bad one is refused by its name."""

import math
import operator
import os
from collections.abc import Sequence
from typing import SupportsIndex

from ._errors import InvalidArgument

Address = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# In the order of the C API's enumerators.
IPC_MODES = ("legacy", "mmap", "auto", "host")
DELIVERIES = ("latest", "lossless")
RECONNECTS = ("never", "on-error", "always")

MAX_INT32 = 2**31 - 1
MAX_INT64 = 2**63 - 1
DAY_SECONDS = 86400


def address(given: Address) -> bytes:
    path = os.fsencode(given)
    if b"\0" in path:
        raise InvalidArgument("An address cannot hold a NUL: write an abstract one as '@name'")
    return path


def choice(name: str, given: str, allowed: Sequence[str]) -> int:
    if given not in allowed:
        raise InvalidArgument(f"{name} must be one of {', '.join(allowed)}, not {given!r}")
    return allowed.index(given)


def integer(name: str, given: SupportsIndex, least: int = 0, most: int = MAX_INT32) -> int:
    try:
        value = operator.index(given)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(given).__name__}") from None
    if not least <= value <= most:
        raise InvalidArgument(f"{name} must be from {least} to {most}, not {value}")
    return value


def text(name: str, given: str) -> str:
    if not isinstance(given, str) or not given.isprintable():
        raise InvalidArgument(f"{name} must be a name, not {given!r}")
    return given


def connection_timeout_ms(seconds: float | None) -> int:
    """As for the element, 0 means no limit. In the C API 0 means no wait, and -1 no limit."""
    if seconds is not None and not seconds >= 0:
        raise InvalidArgument(f"connection_timeout must be 0 or more seconds, not {seconds}")
    return math.ceil(seconds * 1000) if seconds and seconds < MAX_INT32 else -1


def stall_timeout_ms(seconds: float | None) -> int:
    if seconds and not 0.1 <= seconds <= DAY_SECONDS:
        raise InvalidArgument(
            f"stall_timeout must be from 0.1 to {DAY_SECONDS} seconds, or None, not {seconds}"
        )
    return round(seconds * 1000) if seconds else 0
