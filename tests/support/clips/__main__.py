"""Writes every clip and its reference into a folder, for a host that has no FFmpeg."""

import argparse
import shutil
import tempfile
from pathlib import Path

from . import cache, saved
from .decoding import reference_of
from .kinds import CLIPS


def export(folder: Path, names: list[str]) -> None:
    """Starts afresh, so that no clip of an older recipe is paired with a new reference."""
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch)
        for name in names:
            clip = cache.make(made, name)
            saved.write(made, name, reference_of(clip, CLIPS[name].track), CLIPS[name].exact)
            # Not every way of moving a folder keeps an odd name, and a copy needs no FFmpeg.
            if CLIPS[name].filename:
                shutil.rmtree(clip.parent)
        shutil.rmtree(made / cache.LOCKS)
        for entry in made.iterdir():
            shutil.rmtree(folder / entry.name, ignore_errors=True)
        shutil.copytree(made, folder, dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m clips", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="default: all clips")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - CLIPS.keys():
        parser.error(f"there is no clip called {min(unknown)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    export(arguments.folder, arguments.names or list(CLIPS))
    size = sum(file.stat().st_size for file in arguments.folder.rglob("*") if file.is_file())
    print(f"{arguments.folder}: {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
