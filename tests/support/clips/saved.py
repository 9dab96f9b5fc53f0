"""References on disk: every frame's digest, and the samples of a few frames."""

import json
import lzma
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np

from .frames import Frame, Reference

FIELDS = [each.name for each in fields(Frame) if each.name != "load"]
LARGE_FRAME_PIXELS = 100_000


def description_file(folder: Path, name: str) -> Path:
    return folder / "references" / f"{name}.json"


def _samples_file(folder: Path, digest: str) -> Path:
    """Clips that hold the same frame share its file."""
    return folder / "samples" / f"{digest}.xz"


def _worth_keeping(frames: list[Frame], exact: bool) -> list[Frame]:
    """The middle frame of each format, and also its ends if digests cannot be compared."""
    groups = {}
    for frame in frames:
        key = (frame.width, frame.height, frame.pix_fmt, frame.color_space, frame.color_range)
        groups.setdefault(key, []).append(frame)
    kept = []
    for (width, height, *_), group in groups.items():
        kept.append(group[len(group) // 2])
        if not exact and width * height < LARGE_FRAME_PIXELS:
            kept += [group[0], group[-1]]
    return kept


def _write_samples(file: Path, planes: list[np.ndarray]) -> None:
    """Differences between neighbours compress to half the size of the samples themselves."""
    header = json.dumps([(plane.dtype.str, plane.shape) for plane in planes]).encode()
    body = b""
    for plane in planes:
        zero = plane.dtype.type(0)
        body += np.diff(np.diff(plane, axis=0, prepend=zero), axis=1, prepend=zero).tobytes()
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(lzma.compress(header + b"\n" + body))


def _read_samples(file: Path) -> list[np.ndarray] | None:
    if not file.exists():
        return None
    header, _, body = lzma.decompress(file.read_bytes()).partition(b"\n")
    planes = []
    for dtype, (rows, columns) in json.loads(header):
        differences = np.frombuffer(body, dtype, rows * columns).reshape(rows, columns)
        planes.append(differences.cumsum(1, dtype).cumsum(0, dtype))
        body = body[differences.nbytes :]
    return planes


def write(folder: Path, name: str, reference: Reference, exact: bool) -> None:
    rows = [[getattr(frame, field) for field in FIELDS] for frame in reference.frames]
    file = description_file(folder, name)
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"track": reference.track, "frames": rows}, separators=(",", ":")))
    for frame in _worth_keeping(reference.frames, exact):
        _write_samples(_samples_file(folder, frame.digest), frame.planes())


def read(folder: Path, name: str) -> Reference:
    description = json.loads(description_file(folder, name).read_text())
    frames = []
    for row in description["frames"]:
        values = dict(zip(FIELDS, row, strict=True))
        load = partial(_read_samples, _samples_file(folder, values["digest"]))
        frames.append(Frame(**values, load=load))
    return Reference(frames, description["track"])
