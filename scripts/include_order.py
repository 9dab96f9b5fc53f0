"""Checks that each folder includes only itself and the folders that come before it in ORDER."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

# A folder that is not named belongs to the nearest one around it that is.
ORDER = (
    "lib/include",
    "lib/base",
    "lib/format",
    "lib/wire",
    "lib/transport",
    "lib/cuda",
    "lib/memory",
    "lib/preprocess",
    "lib/draw",
    "lib/frame",
    "lib/session",
    "lib/batch",
    "lib/video",
    "lib/serve",
    "lib/capi",
    "decode",
    "gst/cudaipc/common",
    "gst/cudaipc/memory",
    "gst/cudaipc/meta",
    "gst/cudaipc",
    "gst/cudaipc/sink",
    "gst/cudaipc/src",
    "gst/cudaipc/overlay",
)
# The first of each pair may not include the second, although the order would allow it.
INDEPENDENT = (("decode", "lib/session"), ("gst/cudaipc/src", "gst/cudaipc/sink"))
CHECKED = ("lib", "decode", "gst")
SEARCH_PATH = ("lib", "lib/include", "gst", "decode", ".")
SUFFIXES = (".c", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc")
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def layer_of(name: Path) -> str | None:
    return next((str(folder) for folder in name.parents if str(folder) in ORDER), None)


def includes_of(root: Path, file: Path) -> Iterator[tuple[int, Path]]:
    """The line number and the name of each of the project's own files that `file` includes."""
    folders = [file.parent, *(root / folder for folder in SEARCH_PATH)]
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            candidates = ((folder / match[1]).resolve() for folder in folders)
            found = next(filter(Path.is_file, candidates), None)
            if found and found.is_relative_to(root):
                yield number, found.relative_to(root)


def violations(root: Path, files: Iterable[Path]) -> Iterator[str]:
    """`root` and `files` are resolved paths."""
    for file in files:
        if file.suffix not in SUFFIXES or not any(file.is_relative_to(root / t) for t in CHECKED):
            continue
        name = file.relative_to(root)
        if (layer := layer_of(name)) is None:
            yield f"{name}: {name.parent} has no place yet. Add it to scripts/include_order.py."
            continue
        allowed = ORDER[: ORDER.index(layer) + 1]
        for number, included in includes_of(root, file):
            other = layer_of(included)
            if other not in allowed or (layer, other) in INDEPENDENT:
                yield (
                    f"{name}:{number}: {layer} may not include {included}. Move what both need "
                    "into a folder that both may include: scripts/include_order.py has the order."
                )
