"""Reads the samples of a plain MP4, and writes longer ones from them. GPU hosts may lack ffmpeg.

It knows only the files that video_clips.py encodes: one track, at a constant rate.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

CONTAINERS = (b"moov", b"trak", b"edts", b"mdia", b"minf", b"stbl")
# Where the duration lies in version 0 of each box that has one.
DURATION_OFFSETS = {b"mvhd": 16, b"tkhd": 20, b"elst": 8, b"mdhd": 16}
SAMPLE_ENTRY_START = 8
VISUAL_ENTRY_SIZE = 86


@dataclass(frozen=True)
class Sample:
    """One coded frame. It is a plain value."""

    data: bytes
    is_key: bool
    offset: int  # Its presentation time less its decoding time.


class Mp4:
    """A file in memory. It never changes, so any thread may use it."""

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self._boxes = dict(_leaves(self._data))
        ((_, self._step),) = self._table(b"stts", 2)
        offsets = [offset for count, offset in self._table(b"ctts", 2) for _ in range(count)]
        keys = {number - 1 for (number,) in self._table(b"stss", 1)}
        sizes = [size for (size,) in struct.iter_unpack(">I", self._boxes[b"stsz"][12:])]
        spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        self.samples = [
            Sample(self._boxes[b"mdat"][start:end], n in keys, offsets[n] if offsets else 0)
            for n, (start, end) in enumerate(spans)
        ]

    def frame_numbers(self) -> list[int]:
        """The place of each sample in the order of display."""
        delay = self.samples[0].offset
        return [n + (each.offset - delay) // self._step for n, each in enumerate(self.samples)]

    def decoder_configuration(self) -> tuple[bytes, bytes]:
        """The name and the content of the avcC or hvcC box."""
        return next(_split(self._boxes[b"stsd"][SAMPLE_ENTRY_START + VISUAL_ENTRY_SIZE :]))

    def write(self, path: Path, samples: Sequence[Sample]) -> None:
        """Writes this file with other samples, which must be whole closed GOPs of it."""
        start = _box(b"ftyp", self._boxes[b"ftyp"])
        sizes = [len(each.data) for each in samples]
        changed = {
            b"stts": _table([(len(samples), self._step)]),
            b"ctts": _table([(1, each.offset) for each in samples]),
            b"stss": _table([(n,) for n, each in enumerate(samples, 1) if each.is_key]),
            b"stsc": _table([(1, len(samples), 1)]),
            b"stco": _table([(len(start) + 8,)]),
            b"stsz": bytes(4) + _table([(size,) for size in sizes]),
        }
        for name, at in DURATION_OFFSETS.items():
            old = self._boxes[name]
            duration = int.from_bytes(old[at : at + 4], "big") * len(samples) // len(self.samples)
            changed[name] = old[:at] + duration.to_bytes(4, "big") + old[at + 4 :]
        with path.open("wb") as file:
            file.write(start + struct.pack(">I4s", 8 + sum(sizes), b"mdat"))
            file.writelines(each.data for each in samples)
            file.write(_box(b"moov", _rebuild(dict(_split(self._data))[b"moov"], changed)))

    def _table(self, name: bytes, columns: int) -> list[tuple[int, ...]]:
        return list(struct.iter_unpack(f">{columns}I", self._boxes.get(name, b"")[8:]))


def _split(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at < len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        if size < 8 or at + size > len(data):
            raise ValueError(f"the box at byte {at} has a wrong size")
        yield name, data[at + 8 : at + size]
        at += size


def _leaves(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    for name, content in _split(data):
        yield from _leaves(content) if name in CONTAINERS else [(name, content)]


def _rebuild(data: bytes, changed: dict[bytes, bytes]) -> bytes:
    return b"".join(
        _box(name, _rebuild(content, changed) if name in CONTAINERS else changed.get(name, content))
        for name, content in _split(data)
    )


def _box(name: bytes, content: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(content), name) + content


def _table(rows: Sequence[tuple[int, ...]]) -> bytes:
    values = [0, len(rows), *itertools.chain.from_iterable(rows)]
    return struct.pack(f">{len(values)}I", *values)
