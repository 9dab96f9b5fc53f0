"""The ways to make a clip. Each returns a recipe, which writes a job's target."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from . import edits
from .programs import ffmpeg, packets

RATE = 25
FRAMES = 48
SIZE = (192, 160)
REPEATABLE = "-threads 1 -fflags +bitexact"


@dataclass(frozen=True)
class Job:
    """`target` is in a folder that is deleted afterwards. `clip` finds another clip by its name."""

    target: Path
    clip: Callable[[str], Path]

    def source(self, source: "str | Recipe", suffix: str | None = None) -> Path:
        """The clip of that name, or else what that recipe makes."""
        if isinstance(source, str):
            return self.clip(source)
        folder = self.target.parent / str(len(list(self.target.parent.iterdir())))
        folder.mkdir()
        part = replace(self, target=folder / f"part{suffix or self.target.suffix}")
        source(part)
        return part.target


Recipe = Callable[[Job], object]


def _pattern(width: int, height: int, numbers: range) -> bytes:
    """Frames in yuv444p16le, whose phases never come close to repeating.

    Fine waves in luma show a wrong frame or a shift. Chroma is strong, to show a wrong matrix,
    and smooth, so that the way it is interpolated hardly matters.
    """
    x, y = np.arange(width), np.arange(height)[:, None]

    def wave(turns, amplitude):
        return (256 * amplitude * np.sin(2 * np.pi * turns)).astype(np.float32)

    frames = np.empty((len(numbers), 3, height, width), "<u2")
    for (luma, blue, red), n in zip(frames, numbers, strict=True):
        luma[:] = 256 * 125 + wave(x / 13.7 + n * 0.2451, 40) + wave(y / 17.3 - n * 0.4302, 40)
        blue[:] = 256 * 128 + wave(x / 290 + n / 61, 48)
        red[:] = 256 * 128 + wave(y / 260 + 0.25 - n / 43, 48)
    return frames.tobytes()


def encoded(options, pix_fmt="yuv420p", size=SIZE, frames=FRAMES, first=0, rate=RATE) -> Recipe:
    """Parts of one clip need different values of `first`, so that no frame occurs twice."""

    def recipe(job):
        source = f"-f rawvideo -pix_fmt yuv444p16le -s {size[0]}x{size[1]} -r {rate} -i pipe:"
        output = f"-sws_flags area -sws_dither none -pix_fmt {pix_fmt} {REPEATABLE} {options}"
        pattern = _pattern(*size, range(first, first + frames))
        if "-pass 2" in options:
            log = ("-passlogfile", job.target.with_name("passes"))
            first_pass = output.replace("-pass 2", "-pass 1")
            ffmpeg(source, first_pass, *log, "-f null -", stdin=pattern)
            ffmpeg(source, output, *log, job.target, stdin=pattern)
        else:
            ffmpeg(source, output, job.target, stdin=pattern)

    return recipe


def remuxed(source, options="", before="", suffix=None) -> Recipe:
    """Copies the packets into the target's container. `before` has the options of the input."""

    def recipe(job):
        clip = job.source(source, suffix)
        ffmpeg(before, "-i", clip, f"-c copy {REPEATABLE} {options}", job.target)

    return recipe


def with_audio(source, seconds, before="", options="-map 0 -map 1 -c:a aac") -> Recipe:
    silence = f"-f lavfi -t {seconds} -i anullsrc=r=16000:cl=mono"

    def recipe(job):
        output = f"-c:v copy -b:a 8k {REPEATABLE} {options}"
        ffmpeg(before, "-i", job.source(source), silence, output, job.target)

    return recipe


def two_tracks(first, second, options) -> Recipe:
    def recipe(job):
        inputs = ("-i", job.source(first, ".mov"), "-i", job.source(second, ".mov"))
        ffmpeg(*inputs, f"-map 0 -map 1 -c copy {REPEATABLE} {options}", job.target)

    return recipe


def edited(source, change, *arguments) -> Recipe:
    def recipe(job):
        job.target.write_bytes(change(job.source(source).read_bytes(), *arguments))

    return recipe


def copied(source) -> Recipe:
    return lambda job: shutil.copyfile(job.source(source), job.target)


def joined_bytes(*sources) -> Recipe:
    def recipe(job):
        job.target.write_bytes(b"".join(job.source(each).read_bytes() for each in sources))

    return recipe


def joined(*sources, suffix=".ts") -> Recipe:
    """One stream, whose time goes on from each part to the next."""

    def recipe(job):
        parts = [job.source(each, suffix).relative_to(job.target.parent) for each in sources]
        playlist = job.target.with_name("parts.txt")
        playlist.write_text("".join(f"file {part}\n" for part in parts))
        ffmpeg("-f concat -i", playlist, f"-c copy {REPEATABLE}", job.target)

    return recipe


def without_start(source, packet) -> Recipe:
    """MPEG-TS from that video packet on, as if a receiver had been switched on then."""

    def recipe(job):
        clip = job.source(source)
        job.target.write_bytes(clip.read_bytes()[int(packets(clip)[packet]["pos"]) :])

    return recipe


def without_end(source, packet, kept_bytes=None) -> Recipe:
    """Ends inside that video packet, and by default in its middle."""

    def recipe(job):
        clip = job.source(source)
        last = packets(clip)[packet]
        end = int(last["pos"]) + (kept_bytes or int(last["size"]) // 2)
        job.target.write_bytes(clip.read_bytes()[:end])

    return recipe


def packed_avi(source) -> Recipe:
    def recipe(job):
        avi = job.source(source)
        packed = edits.packed_b_frames(ffmpeg("-i", avi, "-c copy -f m4v -"))
        job.target.write_bytes(edits.with_avi_packets(avi.read_bytes(), packed))

    return recipe


def pictures(names, options, pix_fmt, size, first=0) -> Recipe:
    """A folder that has the frames under `names`, in that order."""

    def recipe(job):
        numbered = encoded(f"{options} -f image2", pix_fmt, size, len(names), first)
        numbered(replace(job, target=job.target.with_name("%d.picture")))
        job.target.mkdir(exist_ok=True)
        for number, name in enumerate(names, 1):
            job.target.with_name(f"{number}.picture").rename(job.target / name)

    return recipe


def other_files(contents: dict[str, bytes]) -> Recipe:
    return lambda job: [(job.target / name).write_bytes(data) for name, data in contents.items()]


def in_turn(*recipes) -> Recipe:
    return lambda job: [recipe(job) for recipe in recipes]
