"""A frame's metas as a dict, by name."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import _builtin_metas, _structure
from ._errors import InvalidArgument
from ._structure import refusal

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

# Names that a cudaipcsrc would not register, because they are or may become those of other types.
_RESERVED = re.compile(
    r"Gst(Video|Audio|Analytics|Cuda|GL|Net|RTP|Tensor).*"
    r"|(Gst|G[A-Z][a-z]).*(?<!Meta)"
    r"|Gst(Ancillary|ParentBuffer|Protection)Meta"
    r"|void|gu?(char|int|int64|long)|g(boolean|chararray|double|float|pointer)"
    r"|.*-api"
)
_MAX_NAMES = 256

_MAX_BYTES = 2**20
_FRAMING_BYTES = 11
_DEFAULTS_BYTES = 64  # A relay writes out the fields that a built-in meta leaves to their defaults.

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


class Encoder:
    """Writes one stream's metas, and refuses any that an element downstream would leave out."""

    def __init__(self, width: int, height: int) -> None:
        self._picture = (width, height)
        self._custom_names: set[str] = set()

    def encode(self, metas: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Gives each meta's name and text."""
        if not isinstance(metas, Mapping):
            raise InvalidArgument(
                f"meta must be a dict of metas by name, not {type(metas).__name__}"
            )
        records = []
        new_names: set[str] = set()
        size = 0
        for name, value in metas.items():
            for where, fields in _each_meta(name, value):
                if name in _builtin_metas.NAMES:
                    _builtin_metas.check(name, fields, where, self._picture)
                    size += _DEFAULTS_BYTES
                elif name not in self._custom_names:
                    new_names.add(name)
                    _check_custom_name(name, len(self._custom_names) + len(new_names))
                text = _structure.write(name, fields, where)
                size += _FRAMING_BYTES + len(name) + len(text)
                if size > _MAX_BYTES:
                    raise refusal(
                        where,
                        "a frame's metas may take 1 MiB at most: send large data as frames of its "
                        "own",
                    )
                records.append((name, text))
        self._custom_names |= new_names
        return records


def _each_meta(name: object, value: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The fields of each meta of this name, after the expression that leads to them."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidArgument(
            f"{name!r} cannot name a meta: use 3 to 128 ASCII letters, digits and _+-, "
            "starting with a letter"
        )
    several = isinstance(value, (list, tuple))
    for index, fields in enumerate(value if several else (value,)):
        where = f"meta[{name!r}][{index}]" if several else f"meta[{name!r}]"
        if isinstance(fields, bytes):
            raise refusal(
                where, "a binary meta is received only: leave it out, or put the bytes in a dict"
            )
        if not isinstance(fields, Mapping):
            raise refusal(where, "a meta is a dict of fields: write {'value': ...}")
        if _structure.NAME_KEY in fields:
            raise refusal(where, f"only a nested dict has a {_structure.NAME_KEY!r}: leave it out")
        yield where, fields


def _check_custom_name(name: str, names_in_use: int) -> None:
    where = f"meta[{name!r}]"
    if _RESERVED.fullmatch(name):
        raise refusal(where, "GLib and GStreamer reserve this name: choose another name")
    if names_in_use > _MAX_NAMES:
        raise refusal(
            where,
            f"a stream's metas may have {_MAX_NAMES} names at most: put what varies in a field",
        )
