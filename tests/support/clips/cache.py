"""Makes each clip once, in a folder that all test processes share."""

import fcntl
import functools
import hashlib
import os
import tempfile
from pathlib import Path

from . import saved
from .decoding import reference_of
from .frames import Reference
from .kinds import CLIPS
from .programs import have_ffmpeg, version
from .recipes import Job

LOCKS = ".locks"


@functools.cache
def _fingerprint() -> str:
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([version().encode(), *sources])).hexdigest()[:12]


def _folder() -> Path:
    if chosen := os.environ.get("CUDAIPC_CLIPS"):
        return Path(chosen).absolute()
    build = os.environ.get("CUDAIPC_BUILD") or Path(__file__).parents[3] / ".build"
    # A bundle takes every file of the build but those in folders that are named like Meson's own.
    return Path(build, "meson-clips", _fingerprint()).absolute()


def make(folder: Path, name: str) -> Path:
    """A clip appears whole or not at all, so only its maker needs the lock."""
    kind = CLIPS[name]
    clip = folder / name / kind.filename if kind.filename else folder / f"{name}{kind.suffix}"
    if clip.exists():
        return clip
    (folder / LOCKS).mkdir(parents=True, exist_ok=True)
    with (folder / LOCKS / name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not clip.exists():
            with tempfile.TemporaryDirectory(dir=folder / LOCKS) as scratch:
                job = Job(Path(scratch, f"clip{kind.suffix}"), functools.partial(make, folder))
                kind.recipe(job)
                clip.parent.mkdir(exist_ok=True)
                job.target.rename(clip)
    return clip


def path(name: str) -> Path:
    """Other tests read the same file, so change only a copy of it."""
    return make(_folder(), name)


@functools.lru_cache(maxsize=16)
def reference(name: str) -> Reference:
    if have_ffmpeg():
        return reference_of(path(name), CLIPS[name].track)
    return saved.read(_folder(), name)
