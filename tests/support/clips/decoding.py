"""Asks FFmpeg what a file holds. Nothing here is shared with the library."""

import io
import itertools
import os
import re
import tempfile
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from .frames import Frame, Reference, digest
from .pixel_formats import read_components
from .programs import ffmpeg, ffprobe

DECODER = "-threads 1 -flags unaligned"
COLOUR_FIELDS = ("color_space", "color_range", "chroma_location")
PICTURE_DEMUXERS = {".jpg": "jpeg_pipe", ".jpeg": "jpeg_pipe", ".png": "png_pipe"}


def default_track(path: Path) -> int:
    """The default video track, and of several the largest. A lone picture is the last choice."""

    def merit(stream):
        return (
            int(stream.get("nb_read_packets", 0)) > 1,
            stream["disposition"]["default"],
            stream["width"] * stream["height"],
        )

    streams = ffprobe("-select_streams V -count_packets -show_streams", path)["streams"]
    return max(streams, key=merit)["index"]


def _decode(path: Path, track: int, demuxer: str = "") -> list[Frame]:
    fields = ",".join(("width", "height", "pix_fmt", "pts", *COLOUR_FIELDS))
    entries = f"-select_streams {track} -show_entries stream=time_base:frame={fields}"
    probed = ffprobe(DECODER, demuxer, entries, path)
    time_base = Fraction(probed["streams"][0]["time_base"])
    # A filter graph that is never rebuilt converts nothing when the size or the format changes.
    source = f"{DECODER} {demuxer} -noautorotate -reinit_filter 0 -i"
    output = f"-map 0:{track} -fps_mode passthrough -noautoscale -threads 1 -f rawvideo -"
    raw = io.BytesIO(ffmpeg(source, path, output))
    frames = []
    for entry in probed["frames"]:
        width, height, pix_fmt = entry["width"], entry["height"], entry["pix_fmt"]
        planes = read_components(raw, pix_fmt, width, height)
        stated = [entry.get(name) for name in COLOUR_FIELDS]
        colour = [None if each in ("unknown", "unspecified") else each for each in stated]
        pts = float(entry["pts"] * time_base) if "pts" in entry else None
        frames.append(Frame(width, height, pix_fmt, *colour, pts, digest(planes), planes.copy))
    if raw.read(1):
        raise RuntimeError("ffmpeg gave more samples than ffprobe described")
    return frames


def _numeric_order(path: Path) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.name))]


def _decode_folder(folder: Path) -> list[Frame]:
    """Pictures of one type are joined, because starting FFmpeg costs more than decoding one."""

    def demuxer_of(picture):
        return PICTURE_DEMUXERS.get(picture.suffix.lower())

    pictures = sorted(filter(demuxer_of, folder.glob("[!.]*")), key=_numeric_order)
    frames = []
    for demuxer, group in itertools.groupby(pictures, demuxer_of):
        with tempfile.NamedTemporaryFile() as joined:
            joined.writelines(picture.read_bytes() for picture in group)
            joined.flush()
            frames += _decode(Path(joined.name), 0, f"-f {demuxer}")
    return [replace(frame, pts=None) for frame in frames]


def reference_of(path: str | bytes | os.PathLike, track: int | None = None) -> Reference:
    """Every frame that FFmpeg decodes from the start, neither turned, scaled nor converted."""
    path = Path(os.fsdecode(path))
    if path.is_dir():
        return Reference(_decode_folder(path), 0)
    with tempfile.TemporaryDirectory() as scratch:
        # Without its name, FFmpeg cannot take the file for a pattern or trust a wrong suffix.
        link = Path(scratch, "video")
        link.symlink_to(path.absolute())
        track = default_track(link) if track is None else track
        return Reference(_decode(link, track), track)
