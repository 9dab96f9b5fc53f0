"""What gst-inspect-1.0 says of an element, in a form that its versions agree on."""

import re
import subprocess
from dataclasses import dataclass

from .watchdog import PATIENCE


@dataclass(frozen=True)
class Property:
    type: str
    range: str | None
    default: str | None
    flags: str
    values: dict  # of an enum: nick -> number
    fields: list  # of a structure


@dataclass(frozen=True)
class Element:
    plugin: str
    pads: list  # lines
    properties: dict


def _find(pattern, text):
    found = re.search(pattern, text)
    return found and found[1].strip()


def _section(title, text):
    return _find(rf"(?s)\n{title}:\n(.*?)(?:\n\S|\Z)", text) or ""


def _property(text):
    flags, _, details = text.partition("flags: ")[2].partition("\n")
    kind, _, rest = details.strip().partition("\n")
    return Property(
        type=_find(r'^(Enum|Flags|.*? of type "\w+"|[^.]*)', kind),
        range=_find(r"Range: (.*) Default", kind),
        default=_find(r"Default: (.*)", kind),
        flags=flags,
        values={nick: int(number) for number, nick in re.findall(r"\((-?\d+)\): (\S+)", rest)},
        fields=sorted(re.findall(r"(?m)^([a-z][\w-]*): ", rest)),
    )


def inspect_element(name, env):
    """None if there is no such element."""
    shown = subprocess.run(
        ["gst-inspect-1.0", "--no-colors", name],
        env=env | {"LC_ALL": "C"},
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE,
        check=False,
    ).stdout
    if "Factory Details:" not in shown:
        return None
    # Newer versions add the type to each value.
    pads = re.sub(r"\(string\)| \(\w+\)$", "", _section("Pad Templates", shown), flags=re.M)
    listed = "\n  " + _section("Element Properties", shown)
    parts = re.split(r"\n  ([a-zA-Z][\w-]*) *: ", listed)[1:]
    return Element(
        plugin=_find(r"Plugin Details:\s+Name +(\S+)", shown),
        pads=_squeezed(pads).splitlines(),
        properties={
            key: _property(_squeezed(text))
            for key, text in zip(parts[::2], parts[1::2], strict=True)
        },
    )


def _squeezed(text):
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())
