"""Plain Python values to and from a GstStructure's text: "name, key=(type)value, ...;"."""

import numbers
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from ._errors import InvalidArgument

# The receiving element's limits.
_MAX_DEPTH = 30
MAX_FIELDS = 1024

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


def refusal(where: str, problem: str) -> InvalidArgument:
    """`where` is the expression that leads to a value: meta['Results']['scores'][2]."""
    return InvalidArgument(f"{where}: {problem}")


def plain(value: Any) -> Any:
    """Python's own form of an array or a scalar of NumPy, PyTorch and their like."""
    return value.tolist() if hasattr(value, "tolist") else value


def write(name: str, fields: Mapping[str, Any], where: str = "meta", depth: int = 0) -> str:
    if len(fields) - (NAME_KEY in fields) > MAX_FIELDS:
        raise refusal(where, f"a dict may have {MAX_FIELDS} keys at most: use a list")
    parts = [_checked_name(name, where)]
    if name.startswith(("video/x-raw-", "audio/x-raw-")):
        raise refusal(where, f"GStreamer takes {name!r} for obsolete caps: choose another name")
    for key, given in fields.items():
        if key == NAME_KEY:
            continue
        value, place = plain(given), f"{where}[{key!r}]"
        if name == "taglist" and value in (None, ""):
            raise refusal(place, "a taglist cannot hold None or empty text: leave it out")
        parts.append(_checked_name(key, where) + "=" + _write_value(value, place, depth + 1))
    return ", ".join(parts) + ";"


def _checked_name(name: object, where: str) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise refusal(
            where,
            f"{name!r} cannot be a key or a name: start it with an ASCII letter, and go on with "
            "letters, digits and _+/:.-",
        )
    return name


def _write_value(value: Any, where: str, depth: int) -> str:
    if depth > _MAX_DEPTH:
        raise refusal(where, f"a meta may nest {_MAX_DEPTH} levels deep at most: flatten it")
    if value is None:
        return "(string)NULL"
    if isinstance(value, bool):
        return "(boolean)true" if value else "(boolean)false"
    if isinstance(value, int):
        kind = _integer_type(value, value)
        if kind is None:
            raise refusal(where, "an integer must fit 64 bits: send it as a float or as text")
        return f"({kind}){int(value)}"
    if isinstance(value, Fraction):
        if not _fits_fraction(value):
            raise refusal(where, "a fraction's terms must fit 32 bits: send it as a float")
        return f"(fraction){value.numerator}/{value.denominator}"
    if isinstance(value, numbers.Real):
        return f"(double){float(value)!r}"
    if isinstance(value, str):
        return f'(string)"{_escape(value, where)}"'
    if isinstance(value, (bytes, bytearray)):
        return f"(buffer){value.hex()}"  # GStreamer's own parser refuses it in quotes.
    if isinstance(value, Mapping):
        return f"(structure)[{write(value.get(NAME_KEY, _UNNAMED), value, where, depth)}]"
    if isinstance(value, (list, tuple)):
        return f"< {', '.join(_write_items([plain(item) for item in value], where, depth + 1))} >"
    raise refusal(
        where,
        f"a meta cannot hold a {type(value).__name__}: convert it to a number, text, bytes, a "
        "list or a dict",
    )


def _write_items(items: Sequence[Any], where: str, depth: int) -> list[str]:
    texts = []
    for index, item in enumerate(items):
        place = f"{where}[{index}]"
        if item is None:
            raise refusal(place, "GStreamer cannot hold None in a meta's list: leave it out")
        texts.append(_write_value(item, place, depth))
    return _as_one_type(items) or texts


def _as_one_type(items: Sequence[Any]) -> list[str] | None:
    """Numbers that need promoting to share a type, as C code expects, if one holds them exactly."""
    kinds = set(map(type, items))
    if kinds == {float} or not all(
        kind is not bool and issubclass(kind, (int, float, Fraction)) for kind in kinds
    ):
        return None
    if any(issubclass(kind, float) for kind in kinds):
        if all(isinstance(item, float) or float(item) == item for item in items):
            return [f"(double){float(item)!r}" for item in items]
    elif any(issubclass(kind, Fraction) for kind in kinds):
        if all(map(_fits_fraction, items)):
            return [f"(fraction){item.numerator}/{item.denominator}" for item in items]
    elif items and (widest := _integer_type(min(items), max(items))):
        return [f"({widest}){int(item)}" for item in items]
    return None


def _integer_type(least: int, most: int) -> str | None:
    if least >= -(2**31) and most < 2**31:
        return "int"
    if least >= -(2**63) and most < 2**63:
        return "gint64"
    return "guint64" if least >= 0 and most < 2**64 else None


def _fits_fraction(value: int | Fraction) -> bool:
    return max(abs(value.numerator), value.denominator) < 2**31


def _escape(text: str, where: str) -> str:
    """Leaves nothing that any parser could take for syntax."""
    if "\0" in text or any("\ud800" <= letter <= "\udfff" for letter in text):
        raise refusal(where, "text must be Unicode with no NUL: attach it as bytes")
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
