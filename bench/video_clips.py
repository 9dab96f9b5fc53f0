"""The video files that the benchmark reads, and the number that is drawn into each frame.

A seed is a few closed GOPs, which are encoded once and kept. A clip repeats a seed's GOPs in an
order of its own, so a frame from another place or file mostly shows another number.
"""

from __future__ import annotations

import hashlib
import os
import random
import shutil
import struct
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mp4 import Mp4
from workers import Failure, Unavailable

RATE = 30
GOP = 30
SEED_GOPS = 4
STAMP_BITS = 8
STAMP_HEIGHT = 12  # The stamp takes this fraction of the picture's height.
FFMPEG_TIMEOUT = 600.0  # Seconds.
CLOSED_GOPS = f"keyint={GOP}:min-keyint={GOP}:scenecut=0:open-gop=0"
ENCODERS = {
    "h264": f"libx264 -x264-params {CLOSED_GOPS}:bframes=3:b-adapt=0",
    "hevc": f"libx265 -tag:v hvc1 -x265-params {CLOSED_GOPS}:bframes=0:info=0:log-level=error",
}
BITS_A_PIXEL = 0.085  # This makes 5.3 Mbit/s at 1080p.


@dataclass(frozen=True)
class Clip:
    """A file, and which GOP of its seed each of its GOPs is. It is a plain value."""

    path: str
    gops: list[int]

    def __len__(self) -> int:
        return len(self.gops) * GOP

    def stamp(self, index: int) -> int:
        """The number in that frame, which is its index in the seed."""
        return self.gops[index // GOP] * GOP + index % GOP


def stamp_points(width: int, height: int) -> tuple[int, list[int]]:
    """The row and the columns at the middle of the stamp's cells, lowest bit first."""
    columns = [width * (2 * bit + 1) // (2 * STAMP_BITS) for bit in range(STAMP_BITS)]
    return height // (2 * STAMP_HEIGHT), columns


def read_stamp(levels: Iterable[int]) -> int:
    """The cells are yellow or blue, so luma and red give the number, and blue does not."""
    return sum(1 << bit for bit, level in enumerate(levels) if level > 128)


def seed(folder: Path, codec: str, size: tuple[int, int]) -> Path:
    """Encodes it unless `folder` has it."""
    width, height = size
    cell = f"drawbox=t=fill:h=ih/{STAMP_HEIGHT}"
    filters = [
        f"testsrc2=size={width}x{height}:rate={RATE}",
        # Without grain and motion everywhere, most blocks would cost a decoder nothing.
        "noise=c0_strength=24,scroll=horizontal=0.002,noise=c0_strength=4:c0_flags=t",
        f"{cell}:color=blue",
        *(
            f"{cell}:color=yellow:w=iw/{STAMP_BITS}:x=iw*{bit}/{STAMP_BITS}"
            f":enable='bitand(n,{1 << bit})'"
            for bit in range(STAMP_BITS)
        ),
    ]
    bits = max(100_000, round(width * height * RATE * BITS_A_PIXEL))
    options = (
        f"-f lavfi -i {','.join(filters)} -frames:v {SEED_GOPS * GOP} -pix_fmt yuv420p"
        f" -c:v {ENCODERS[codec]} -preset fast -b:v {bits} -maxrate {bits} -bufsize {bits // 2}"
    )
    recipe = hashlib.sha256(options.encode()).hexdigest()[:8]
    path = folder / f"{codec}-{width}x{height}-{recipe}.mp4"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.part")
        try:
            _ffmpeg(*options.split(), "-f", "mp4", f"file:{draft}")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return path


def read_seed(path: Path) -> Mp4:
    try:
        file = Mp4(path)
    except (KeyError, ValueError, struct.error) as error:
        raise Failure(f"{path} is damaged, so delete it: {error}") from None
    if [each.is_key for each in file.samples] != [n % GOP == 0 for n in range(SEED_GOPS * GOP)]:
        raise Failure(f"{path} does not have {SEED_GOPS} GOPs of {GOP} frames")
    return file


def lengthen(source: Path, path: Path, frames: int) -> Clip:
    """Writes an MP4 unless it is there. Its name decides the order of its GOPs."""
    clip = Clip(str(path), random.Random(path.name).choices(range(SEED_GOPS), k=frames // GOP))
    if not path.exists():
        file = read_seed(source)
        file.write(path, [file.samples[clip.stamp(index)] for index in range(len(clip))])
    return clip


def remux(clip: Clip, container: str) -> Clip:
    """`container` is a file name's suffix."""
    path = Path(clip.path).with_suffix(f".{container}")
    if not path.exists():
        _ffmpeg("-i", clip.path, "-c", "copy", str(path))
    return Clip(str(path), clip.gops)


def _ffmpeg(*arguments: str) -> None:
    if not shutil.which("ffmpeg"):
        raise Unavailable("there is no ffmpeg program: see --make-clips and --clips")
    command = ["ffmpeg", "-nostdin", "-v", "error", *arguments]
    try:
        run = subprocess.run(command, capture_output=True, timeout=FFMPEG_TIMEOUT, check=False)
    except subprocess.TimeoutExpired:
        raise Failure("ffmpeg did not finish in time") from None
    if b"Unknown encoder" in run.stderr:
        raise Unavailable("this ffmpeg lacks libx264 or libx265: see --make-clips and --clips")
    if run.returncode:
        raise Failure(f"ffmpeg failed: {run.stderr.decode(errors='replace')[-300:]}")
