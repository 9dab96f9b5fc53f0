#!/usr/bin/env python3
"""Prints a hash of the sources under a folder, and then their names, one a line."""

import hashlib
import sys
from pathlib import Path

SUFFIXES = (".build", ".c", ".cpp", ".h", ".hpp", ".in", ".inc", ".map")


def main() -> None:
    folder = Path(sys.argv[1])
    names = sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        # An editor's lock file has a hidden name with the same suffix.
        if path.suffix in SUFFIXES and not path.name.startswith(".")
    )
    digest = hashlib.sha256()
    for name in names:
        digest.update(name.encode() + b"\0" + hashlib.sha256((folder / name).read_bytes()).digest())
    print(digest.hexdigest()[:12], *names, sep="\n")


if __name__ == "__main__":
    main()
