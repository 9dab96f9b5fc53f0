"""The values of a GstStructure that the library leaves as text, for each language to convert."""

import re
from fractions import Fraction
from typing import Any

_INTEGERS = {"int", "uint", "gint64", "guint64", "glong", "gulong", "guchar", "bitmask"}


def convert(type_name: str, text: str) -> Any:
    """The native module calls this. Raises ValueError if the text is no value of that type."""
    if type_name in _INTEGERS:
        return int(text, 16 if text.startswith("0x") else 10)
    if type_name in ("float", "double"):
        return float(text)
    if type_name == "boolean":
        return text.lower() in ("true", "yes", "t", "1")
    if type_name == "fraction":
        numerator, _, denominator = text.partition("/")
        if int(denominator or 1) == 0:
            raise ValueError("a fraction's denominator is 0")
        return Fraction(int(numerator), int(denominator or 1))
    return text if type_name else _guess(text)


def _guess(word: str) -> Any:
    """The value of a word that names no type, as a C program may write."""
    if re.fullmatch(r"[+-]?\d+", word):
        return int(word)
    if re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", word):
        return float(word)
    return word
