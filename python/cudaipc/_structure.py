"""Plain Python values to and from a GstStructure's text: "name, key=(type)value, ...;"."""

import numbers
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from ._errors import InvalidArgument

# The receiving element's limits.
_MAX_DEPTH = 30
_MAX_FIELDS = 1024

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_+/:.-]*")
_WORD = re.compile(rb"\s*([A-Za-z0-9_+/:.-]*)")
_SPACE = re.compile(rb"\s*")
_QUOTED = re.compile(rb'([^"\\]*(?:\\.[^"\\]*)*)"', re.DOTALL)
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)", re.DOTALL)
_UNSAFE = re.compile(rb"[^A-Za-z0-9_+/:.-]")

_INTEGERS = {"i", "int", "gint", "u", "uint", "guint", "gint64", "guint64", "glong", "gulong"}
_INTEGERS |= {"guchar", "bitmask"}
_FLOATS = {"f", "float", "gfloat", "d", "double", "gdouble"}
_BOOLEANS = {"b", "bool", "boolean", "gboolean"}
_STRINGS = {"s", "str", "string", "gchararray"}
_STRUCTURES = {"structure", "GstStructure"}
_CAPS = {"caps", "GstCaps"}

NAME_KEY = "__name__"  # A nested structure's own name; no field can be called so.
_UNNAMED = "fields"


def write(name: str, fields: Mapping[str, Any], depth: int = 0) -> str:
    if len(fields) > _MAX_FIELDS:
        raise InvalidArgument(f"A meta's dict may have {_MAX_FIELDS} keys at most: use a list")
    parts = [_checked_name(name)]
    parts += (
        f"{_checked_name(key)}={_write_value(value, depth + 1)}"
        for key, value in fields.items()
        if key != NAME_KEY
    )
    return ", ".join(parts) + ";"


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidArgument(
            f"{name!r} cannot be a key in a meta: start it with an ASCII letter, and go on with "
            "letters, digits and _+/:.-"
        )
    return name


def _write_value(value: Any, depth: int) -> str:
    if depth > _MAX_DEPTH:
        raise InvalidArgument(f"A meta may nest {_MAX_DEPTH} levels deep at most")
    if hasattr(value, "tolist"):  # An array or a scalar of NumPy, PyTorch and their like.
        value = value.tolist()
    if value is None:
        return "(string)NULL"
    if isinstance(value, bool):
        return "(boolean)true" if value else "(boolean)false"
    if isinstance(value, int):
        return _write_integer(int(value))
    if isinstance(value, Fraction):
        if max(abs(value.numerator), value.denominator) >= 2**31:
            raise InvalidArgument(f"The fraction {value} in a meta does not fit 32 bits")
        return f"(fraction){value.numerator}/{value.denominator}"
    if isinstance(value, numbers.Real):
        return f"(double){float(value)!r}"
    if isinstance(value, str):
        return f'(string)"{_escape(value)}"'
    if isinstance(value, (bytes, bytearray)):
        return f'(buffer)"{value.hex()}"'
    if isinstance(value, Mapping):
        return f"(structure)[{write(value.get(NAME_KEY, _UNNAMED), value, depth)}]"
    if isinstance(value, (list, tuple)):
        if any(item is None for item in value):
            raise InvalidArgument("GStreamer cannot hold None in a meta's list: leave it out")
        return f"< {', '.join(_write_value(item, depth + 1) for item in value)} >"
    raise TypeError(
        f"A meta cannot hold a {type(value).__name__}, only numbers, text, bytes, lists and dicts"
    )


def _write_integer(value: int) -> str:
    if -(2**31) <= value < 2**31:
        return f"(int){value}"
    if not -(2**63) <= value < 2**64:
        raise InvalidArgument("An integer in a meta must fit 64 bits")
    return f"(gint64){value}" if value < 2**63 else f"(guint64){value}"


def _escape(text: str) -> str:
    """Leaves nothing that any parser could take for syntax."""
    if "\0" in text or any("\ud800" <= letter <= "\udfff" for letter in text):
        raise InvalidArgument("Text in a meta must be Unicode with no NUL: attach it as bytes")
    return _UNSAFE.sub(lambda found: b"\\%03o" % found[0][0], text.encode()).decode()


def read(text: bytes, depth: int = 0) -> tuple[str, dict[str, Any]]:
    """A structure's name and fields. Raises ValueError for anything else."""
    reader = _Reader(text, depth)
    structure = reader.structure()
    reader.require(reader.at_end())
    return structure


class _Reader:
    def __init__(self, text: bytes, depth: int) -> None:
        self.text = text
        self.place = 0
        self.depth = depth

    def require(self, condition: object) -> None:
        if not condition:
            raise ValueError(f"not a structure, at byte {self.place}")

    def match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
        found = pattern.match(self.text, self.place)
        if found is None:
            raise ValueError(f"not a structure, at byte {self.place}")
        self.place = found.end()
        return found

    def at_end(self) -> bool:
        return self.match(_SPACE).end() == len(self.text)

    def take(self, sign: bytes) -> bool:
        found = self.text.startswith(sign, self.match(_SPACE).end())
        self.place += found
        return found

    def word(self) -> str:
        return self.match(_WORD)[1].decode()

    def quoted(self) -> bytes:
        def unescape(found: re.Match[bytes]) -> bytes:
            return bytes([int(found[1], 8)]) if len(found[1]) == 3 else found[1]

        return _ESCAPE.sub(unescape, self.match(_QUOTED)[1])

    def structure(self) -> tuple[str, dict[str, Any]]:
        name = self.word()
        self.require(name)
        fields = {}
        while self.take(b","):
            key = self.word()
            self.require(key and self.take(b"="))
            fields[key] = self.value("")
        self.take(b";")
        return name, fields

    def value(self, kind: str) -> Any:
        """`kind` is the type that an enclosing array names."""
        self.depth += 1
        self.require(self.depth <= 2 * _MAX_DEPTH)
        if self.take(b"("):
            kind = self.word()
            self.require(self.take(b")"))
        value: Any
        if self.take(b"<"):
            value = self.items(kind, b">")
        elif self.take(b"{"):
            value = self.items(kind, b"}")
        elif self.take(b"["):
            value = self.bracketed(kind)
        elif self.take(b'"'):
            value = self.scalar(kind or "string", self.quoted())
        else:
            word = self.word()
            is_null = word == "NULL" and kind in _STRINGS | _STRUCTURES | _CAPS
            value = None if is_null else self.scalar(kind, word.encode())
        self.depth -= 1
        return value

    def items(self, kind: str, closer: bytes) -> list[Any]:
        items: list[Any] = []
        while not self.take(closer):
            self.require(not items or self.take(b","))
            items.append(self.value(kind))
        return items

    def bracketed(self, kind: str) -> Any:
        if kind in _STRUCTURES:
            value = _nested(*self.structure())
            self.require(self.take(b"]"))
            return value
        if kind not in _CAPS:
            return tuple(self.items(kind, b"]"))  # A range.
        start, open_brackets = self.place, 1
        while open_brackets:
            if self.take(b'"'):
                self.quoted()
            else:
                self.require(not self.at_end())
                open_brackets += {b"[": 1, b"]": -1}.get(self.text[self.place : self.place + 1], 0)
                self.place += 1
        return self.text[start : self.place - 1].decode(errors="replace")

    def scalar(self, kind: str, raw: bytes) -> Any:
        if kind in _STRUCTURES:
            return _nested(*read(raw, self.depth))
        text = raw.decode(errors="replace")
        if kind in _INTEGERS:
            return int(text, 16 if text.startswith("0x") else 10)
        if kind in _FLOATS:
            return float(text)
        if kind in _BOOLEANS:
            return text.lower() in ("true", "yes", "t", "1")
        if kind in ("buffer", "GstBuffer"):
            return bytes.fromhex(text)
        if kind in ("fraction", "GstFraction"):
            numerator, _, denominator = text.partition("/")
            self.require(int(denominator or 1))
            return Fraction(int(numerator), int(denominator or 1))
        return text if kind else _guess(text)


def _nested(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    return fields if name == _UNNAMED else {NAME_KEY: name, **fields}


def _guess(word: str) -> Any:
    """The value of a word that names no type, as a C program may write."""
    if re.fullmatch(r"[+-]?\d+", word):
        return int(word)
    if re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", word):
        return float(word)
    return {"true": True, "false": False}.get(word, word)
