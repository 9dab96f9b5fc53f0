"""The least that a decoder must be fed to give some frames. bench-nvdec carries the plan out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from mp4 import Mp4
from video_clips import GOP
from video_work import Work

START_CODE = b"\0\0\0\1"
HEVC_ARRAYS_OFFSET = 22
AVC_ARRAYS_OFFSET = 5


@dataclass(frozen=True)
class Packet:
    """One frame of a seed in Annex B form. It is a plain value."""

    data: bytes
    frame: int
    is_reference: bool


@dataclass(frozen=True)
class Job:
    """What one decoder does between two flushes. It is a plain value."""

    packets: list[int]  # Places among the seed's packets.
    frames: list[int]  # The frames of the seed that are to be copied out, in rising order.


def packets_of(seed: Mp4) -> list[Packet]:
    """In the order of decoding. Each keyframe has the parameter sets."""
    name, configuration = seed.decoder_configuration()
    is_hevc = name == b"hvcC"
    parameter_sets = list(_parameter_sets(configuration, is_hevc))
    packets = []
    for sample, frame in zip(seed.samples, seed.frame_numbers(), strict=True):
        units = list(_units(sample.data))
        is_reference = any(_is_reference_slice(unit[0], is_hevc) for unit in units)
        units = parameter_sets + units if sample.is_key else units
        packets.append(Packet(b"".join(START_CODE + unit for unit in units), frame, is_reference))
    return packets


def jobs_for(work: Work, packets: list[Packet]) -> list[Job]:
    """Frames of one GOP share a job, as if its decoder went on from where it stood."""
    wanted: dict[tuple[int, int], set[int]] = defaultdict(set)
    for call in work.calls:
        for file, indices in enumerate(call):
            for index in indices:
                wanted[file, index // GOP].add(work.clips[file].stamp(index))
    return [_job(frames, packets) for frames in wanted.values()]


def _job(frames: set[int], packets: list[Packet]) -> Job:
    key = min(frames) // GOP * GOP
    last = max(n for n in range(key, key + GOP) if packets[n].frame in frames)
    fed = [n for n in range(key, last + 1) if packets[n].is_reference or packets[n].frame in frames]
    return Job(fed, sorted(frames))


def _is_reference_slice(header: int, is_hevc: bool) -> bool:
    if is_hevc:
        kind = header >> 1
        return 16 <= kind < 32 or (kind < 16 and kind % 2 == 1)
    return header & 0x1F in (1, 5) and header >> 5 != 0


def _units(data: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4], "big")
        yield data[at + 4 : end]
        at = end


def _parameter_sets(configuration: bytes, is_hevc: bool) -> Iterator[bytes]:
    at = HEVC_ARRAYS_OFFSET if is_hevc else AVC_ARRAYS_OFFSET

    def take(size: int) -> bytes:
        nonlocal at
        at += size
        return configuration[at - size : at]

    # H.264 has two arrays, of SPS and PPS. HEVC says how many it has, and the type of each.
    for _ in range(take(1)[0] if is_hevc else 2):
        for _ in range(int.from_bytes(take(3)[1:], "big") if is_hevc else take(1)[0] & 0x1F):
            yield take(int.from_bytes(take(2), "big"))
