"""A frame's metas as a dict, by name."""

import re
import struct
from collections.abc import Iterable, Mapping
from typing import Any

from . import _structure
from ._errors import InvalidArgument

_REFERENCE_TIMESTAMP = "GstReferenceTimestampMeta"

# A frame often has several of these, so they are lists even when it has one.
_LISTED = {
    _REFERENCE_TIMESTAMP,
    "GstVideoCaptionMeta",
    "GstVideoRegionOfInterestMeta",
    "GstVideoSEIUserDataUnregisteredMeta",
}

# GStreamer registers the name as a type.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_+-]{2,127}")
_TIMES = struct.Struct("<QQ")
_NO_TIME = 2**64 - 1


def decode(records: Iterable[tuple[str, bytes, bool]]) -> dict[str, Any]:
    """Takes each meta's name, its payload, and whether that is a structure's text."""
    found: dict[str, list[Any]] = {}
    for name, payload, is_text in records:
        found.setdefault(name, []).append(_decode_one(name, payload, is_text))
    return {
        name: metas if name in _LISTED or len(metas) > 1 else metas[0]
        for name, metas in found.items()
    }


def _decode_one(name: str, payload: bytes, is_text: bool) -> Any:
    """The payload itself, for a meta in a form that is not known here."""
    try:
        if name == _REFERENCE_TIMESTAMP and not is_text:
            timestamp, duration = _TIMES.unpack_from(payload)
            return {
                "reference": payload[_TIMES.size :].partition(b"\0")[0].decode(),
                "timestamp": timestamp,
                "duration": None if duration == _NO_TIME else duration,
            }
        return _structure.read(payload.rstrip(b"\0"))[1] if is_text else payload
    except (ValueError, struct.error):
        return payload


def encode(metas: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Gives each meta's name and text."""
    if not isinstance(metas, Mapping):
        raise TypeError(f"meta must be a dict of metas by name, not {type(metas).__name__}")
    records = []
    for name, value in metas.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InvalidArgument(
                f"{name!r} cannot name a meta: use 3 to 128 ASCII letters, digits and _+-, "
                "starting with a letter"
            )
        for fields in value if isinstance(value, (list, tuple)) else (value,):
            if not isinstance(fields, Mapping):
                raise TypeError(
                    f"A meta is a dict of fields: write meta={{{name!r}: {{'value': ...}}}}"
                )
            records.append((name, _structure.write(name, fields)))
    return records
