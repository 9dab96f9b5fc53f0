"""Checks the paths and options that Video and BatchDecoder take."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from . import _options
from ._array import HOST
from ._errors import InvalidArgument

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
# The format, device, track, upright, colorimetry and read_ahead of cudaipc_video_options.
VideoOptions = tuple[str, int, int, bool, str, int]

_ANY_DEVICE = -2  # CUDAIPC_ANY_DEVICE
_DEFAULT_TRACK = -1  # CUDAIPC_DEFAULT_TRACK


def encode_path(given: Path) -> bytes:
    try:
        path = os.fsencode(given)
    except TypeError:
        raise TypeError(
            f"A video's path must be a str, bytes or os.PathLike, not {type(given).__name__}"
        ) from None
    if b"\0" in path:
        raise InvalidArgument(
            f"A path cannot hold a NUL, as {path[:40]!r} does: give the file's name, not its data"
        )
    return path


def check_options(
    format: str,
    device: Any,
    track: int | None,
    upright: bool,
    colorimetry: str | None,
    read_ahead: int | None = None,
) -> VideoOptions:
    return (
        _options.text("format", format),
        _device_ordinal(device),
        _DEFAULT_TRACK if track is None else _options.integer("track", track),
        bool(upright),
        "" if colorimetry is None else _options.text("colorimetry", colorimetry),
        0 if read_ahead is None else _options.integer("read_ahead", read_ahead, 1, 2**63 - 1),
    )


def _device_ordinal(device: Any) -> int:
    """Takes a torch.device too, and as in PyTorch, "cuda" is the current GPU."""
    if device is None:
        return _ANY_DEVICE
    name = str(device)
    if name == "cpu":
        return HOST
    if name == "cuda":
        torch = sys.modules.get("torch")
        return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0
    if found := re.fullmatch(r"cuda:([0-9]{1,9})", name):
        return int(found[1])
    raise InvalidArgument(f"device must be 'cpu', 'cuda' or such as 'cuda:0', not {device!r}")
