"""What the fields of GStreamer's own metas must be, for gst/cudaipc/metas.cpp to accept them."""

import re
import reprlib
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NoReturn

from ._structure import MAX_FIELDS, plain, refusal

_MAX_INT = 2**31 - 1
_MAX_UINT = 2**32 - 1
_MAX_TIME = 2**64 - 2
_RECTANGLE = ("x", "y", "width", "height")
_UUID_BYTES = 16

_DROP_FRAME, _INTERLACED = 1, 2
_NTSC_RATES = (24000, 30000, 60000, 120000, 240000)  # Over 1001. The first drops no frames.
_DATE_TIME = re.compile(
    r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3])(:?[0-5]\d)?)", re.ASCII
)

# The caps that name clocks: one structure of text, integers and booleans.
_CAPS_NAME = re.compile(r"(?!(video|audio)/x-raw-|taglist\b)[A-Za-z][\w+/:.-]*", re.ASCII)
_CAPS_FIELD = re.compile(
    r""",\ *[A-Za-z][\w+/:.-]*=(?:
        \((?P<kind>u?int|gu?int64)\)(?P<number>0|-?[1-9]\d{0,19})
      | \(boolean\)(?:true|false)
      | (?:\(string\))?(?:[\w+/:.-]+|"(?:[^"\\]|\\[^0-9])*")
    )""",
    re.ASCII | re.VERBOSE,
)
_CAPS_INTEGERS = {
    "int": range(-(2**31), 2**31),
    "uint": range(2**32),
    "gint64": range(-(2**63), 2**63),
    "guint64": range(2**64),
}
_MAX_CAPS_BRACKETS = 32
_MAX_CAPS_FIELDS = 16


class _Fields:
    """One meta's fields, with checks that pass over those that it does not have."""

    def __init__(self, given: Mapping[str, Any], where: str, picture: tuple[int, int]) -> None:
        self.values = {key: plain(value) for key, value in given.items()}
        self.where = where
        self.picture = picture

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise refusal(f"{self.where}[{key!r}]", problem)

    def must_be(self, key: str, wanted: str, remedy: str = "") -> NoReturn:
        self.refuse(key, f"must be {wanted}, not {reprlib.repr(self.values[key])}{remedy}")

    def expect(
        self, required: tuple[str, ...], optional: tuple[str, ...] = (), home: str = "a custom meta"
    ) -> None:
        """`home` is where a field of the user's own can go."""
        known = required + optional
        for key in self.values:
            if key not in known:
                self.refuse(key, f"this meta has only {', '.join(known)}: put the rest in {home}")
        if missing := [repr(key) for key in required if key not in self.values]:
            raise refusal(self.where, f"fields are missing: add {', '.join(missing)}")

    def integer(self, key: str, least: int, most: int, reason: str = "") -> int:
        value: object = self.values.get(key, least)
        if isinstance(value, bool) or not isinstance(value, int):
            self.must_be(key, "an integer", ": use round()" if isinstance(value, float) else "")
        if not least <= value <= most:
            self.must_be(key, f"from {least} to {most}{reason}")
        return value

    def data(self, key: str) -> bytes | bytearray:
        value = self.values[key]
        if not isinstance(value, (bytes, bytearray)) or not value:
            self.must_be(key, "a bytes object of 1 byte or more")
        return value


def _check_region(fields: _Fields) -> None:
    fields.expect(_RECTANGLE, ("type", "id", "parent-id", "params"), "'params', a list of dicts")
    for key in _RECTANGLE:
        fields.integer(key, 0, _MAX_UINT)
    for key in ("id", "parent-id"):
        fields.integer(key, -_MAX_INT - 1, _MAX_INT)
    if not isinstance(fields.values.get("type"), str | None):
        fields.must_be("type", "text")
    params = fields.values.get("params", ())
    if (
        not isinstance(params, (list, tuple))
        or len(params) > MAX_FIELDS
        or not all(isinstance(param, Mapping) for param in params)
    ):
        fields.must_be("params", f"a list of up to {MAX_FIELDS} dicts, such as [{{'score': 0.9}}]")


def _check_crop(fields: _Fields) -> None:
    fields.expect(_RECTANGLE)
    width, height = fields.picture
    reason = f" for the crop to lie within the {width}x{height} picture"
    fields.integer("width", 0, width - fields.integer("x", 0, width, reason), reason)
    fields.integer("height", 0, height - fields.integer("y", 0, height, reason), reason)


def _check_caption(fields: _Fields) -> None:
    fields.expect(("caption-type", "data"))
    fields.integer("caption-type", 1, 4, " (a GstVideoCaptionType)")
    fields.data("data")


def _check_user_data(fields: _Fields) -> None:
    fields.expect(("uuid", "data"))
    uuid = fields.values["uuid"]
    if not isinstance(uuid, (bytes, bytearray)) or len(uuid) != _UUID_BYTES:
        fields.must_be("uuid", f"{_UUID_BYTES} bytes, such as a uuid.UUID's .bytes")
    fields.data("data")


def _check_time_code(fields: _Fields) -> None:
    fields.expect(
        ("hours", "minutes", "seconds", "frames", "fps-n", "fps-d"),
        ("field-count", "flags", "latest-daily-jam"),
    )
    hours = fields.integer("hours", 0, 23)
    minutes = fields.integer("minutes", 0, 59)
    seconds = fields.integer("seconds", 0, 59)
    fields.integer("field-count", 0, 2)
    drops = fields.integer("flags", 0, _DROP_FRAME | _INTERLACED) & _DROP_FRAME
    fps_n, fps_d = fields.integer("fps-n", 1, _MAX_INT), fields.integer("fps-d", 1, _MAX_INT)
    rate = f"{fps_n}/{fps_d} frames a second"

    is_ntsc = fps_d == 1001
    if not (fps_n in _NTSC_RATES if is_ntsc else fps_n < fps_d or fps_n % fps_d == 0):
        fields.refuse(
            "fps-n",
            f"there is no time code at {rate}: use a whole rate, or one of "
            f"{', '.join(map(str, _NTSC_RATES))} over 1001",
        )
    if drops and not (is_ntsc and fps_n in _NTSC_RATES[1:]):
        fields.refuse("flags", f"no frames are dropped at {rate}: clear the flag {_DROP_FRAME}")
    if fps_n < fps_d and (hours * 3600 + minutes * 60 + seconds) * fps_n % fps_d:
        fields.refuse("seconds", f"no frame starts then at {rate}: use a time at which one does")

    # Drop-frame counting skips the first numbers of each minute but every tenth.
    per_second = max(1, (fps_n + fps_d // 2) // fps_d)
    first = per_second // 15 if drops and minutes % 10 and not seconds else 0
    fields.integer("frames", first, per_second - 1, f" in this second at {rate}")

    jam = fields.values.get("latest-daily-jam")
    if jam is not None and not _is_date_time(jam):
        fields.must_be("latest-daily-jam", "a time with its zone, such as '2025-01-31T00:00:00Z'")


def _is_date_time(text: object) -> bool:
    found = _DATE_TIME.fullmatch(text) if isinstance(text, str) else None
    try:
        return found is not None and bool(datetime.fromisoformat(found[1]))
    except ValueError:
        return False


def _check_reference_timestamp(fields: _Fields) -> None:
    fields.expect(("reference", "timestamp"), ("duration",))
    fields.integer("timestamp", 0, _MAX_TIME)
    if fields.values.get("duration") is not None:
        fields.integer("duration", 0, _MAX_TIME)
    if not _is_clock_caps(fields.values["reference"]):
        fields.must_be(
            "reference",
            "caps of text, integers and booleans, such as 'timestamp/x-ntp, port=(int)123'",
        )


def _is_clock_caps(text: object) -> bool:
    if not isinstance(text, str) or sum(map(text.count, "([{<")) > _MAX_CAPS_BRACKETS:
        return False
    found = _CAPS_NAME.match(text)
    if found is None or found[0] in ("ANY", "EMPTY", "NONE"):
        return False
    for _ in range(_MAX_CAPS_FIELDS):
        field = _CAPS_FIELD.match(text, found.end())
        if field is None:
            break
        if field["kind"] and int(field["number"]) not in _CAPS_INTEGERS[field["kind"]]:
            return False
        found = field
    return found.end() == len(text)


_CHECKS: dict[str, Callable[[_Fields], None]] = {
    "GstReferenceTimestampMeta": _check_reference_timestamp,
    "GstVideoCaptionMeta": _check_caption,
    "GstVideoCropMeta": _check_crop,
    "GstVideoRegionOfInterestMeta": _check_region,
    "GstVideoSEIUserDataUnregisteredMeta": _check_user_data,
    "GstVideoTimeCodeMeta": _check_time_code,
}
NAMES = frozenset(_CHECKS)


def check(name: str, fields: Mapping[str, Any], where: str, picture: tuple[int, int]) -> None:
    """Raises InvalidArgument unless a source would make this meta, with all of these fields."""
    _CHECKS[name](_Fields(fields, where, picture))
