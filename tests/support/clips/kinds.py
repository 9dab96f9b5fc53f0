"""The list of clips: how each is made, and what a reader should make of it."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from . import saved
from .edits import with_display_matrix, with_edit_list, with_parameter_sets_once
from .programs import have_ffmpeg, version
from .recipes import (
    RATE,
    Recipe,
    copied,
    edited,
    encoded,
    in_turn,
    joined,
    joined_bytes,
    other_files,
    packed_avi,
    pictures,
    remuxed,
    two_tracks,
    with_audio,
    without_end,
    without_start,
)


@dataclass(frozen=True)
class Kind:
    suffix: str  # A folder has none.
    recipe: Recipe = field(repr=False)
    exact: bool  # Every correct decoder gives the same samples.
    nvdec: bool  # An H100 decodes it in hardware.
    cut_off: bool = False  # The file ends in mid-stream, so a warning is expected.
    damaged: tuple[int, ...] = ()  # FFmpeg makes up the missing part of these frames.
    track: int = 0  # The index of the stream that a Video chooses.
    rotation: int = 0  # Turning it clockwise by these degrees makes it upright.
    mirrored: bool = False  # After that turn, left and right must be swapped.
    filename: str | None = None  # The name is the odd thing about it.


CLIPS: dict[str, Kind] = {}


def _add(file: str, recipe: Recipe, **facts) -> None:
    name, suffix = os.path.splitext(file)
    assert name not in CLIPS, name
    CLIPS[name] = Kind(suffix, recipe, **facts)


nvdec = partial(_add, exact=True, nvdec=True)
exact = partial(_add, exact=True, nvdec=False)
lossy = partial(_add, exact=False, nvdec=False)

SMALL, TINY, LARGER = (96, 64), (48, 32), (256, 192)


def h264(parameters="", options="", encoder="libx264", **source) -> Recipe:
    fixed = "keyint=12:min-keyint=12:scenecut=0:bframes=2:b-adapt=0:b-pyramid=none"
    codec = f"-c:v {encoder} -preset veryfast -crf 28 -x264-params {fixed}:{parameters}"
    return encoded(f"{codec.rstrip(':')} {options}", **source)


def hevc(parameters="", options="", **source) -> Recipe:
    quiet = "log-level=none:info=0:pools=none:frame-threads=1"
    fixed = "keyint=12:min-keyint=12:scenecut=0:bframes=4:b-adapt=0:rc-lookahead=6:open-gop=0"
    codec = f"-c:v libx265 -preset ultrafast -crf 24 -x265-params {quiet}:{fixed}:{parameters}"
    return encoded(f"{codec.rstrip(':')} {options}", **source)


def vpx(encoder, options="-deadline realtime -cpu-used 8", **source) -> Recipe:
    return encoded(f"-c:v {encoder} -b:v 80k -g 12 -keyint_min 12 {options}", **source)


def av1(options="-usage realtime -cpu-used 8", **source) -> Recipe:
    return encoded(f"-c:v libaom-av1 -crf 45 -g 12 {options}", **source)


def classic(encoder, options="", size=SMALL, **source) -> Recipe:
    """One of FFmpeg's own lossy encoders, which all take the same options."""
    codec = f"-c:v {encoder} -q:v 8 -g 12 -sc_threshold 1000000000"
    return encoded(f"{codec} {options}", size=size, **source)


def tiny(encoder, pix_fmt, options="", size=TINY, frames=8) -> Recipe:
    return encoded(f"-c:v {encoder} {options}", pix_fmt, size, frames)


def tagged(matrix, primaries=None, transfer=None) -> str:
    colours = f"color_primaries={primaries or matrix}:color_trc={transfer or matrix}"
    return f"-vf setparams=colorspace={matrix}:{colours}"


vp8, vp9 = partial(vpx, "libvpx", size=SMALL), partial(vpx, "libvpx-vp9")
FIRST_HALF, SECOND_HALF = {"frames": 24}, {"frames": 24, "first": 24}

# Whole files in the usual containers.
nvdec("h264.mp4", h264())
nvdec("hevc.mp4", hevc())
nvdec("vp9.webm", vp9())
exact("av1.mp4", av1())
for container in ("mkv", "ts", "flv", "mov", "nut"):
    nvdec(f"h264-{container}.{container}", remuxed("h264"))
nvdec("h264-faststart.mp4", remuxed("h264", "-movflags faststart"))
nvdec("h264-fragmented.mp4", remuxed("h264", "-movflags frag_keyframe+empty_moov"))
nvdec("h264-live-mkv.mkv", remuxed("h264", "-live 1"))
nvdec("h264-m2ts.m2ts", remuxed("h264"))
nvdec("hevc-hvc1.mov", remuxed("hevc", "-tag:v hvc1"))
nvdec("hevc-ts.ts", remuxed("hevc"))
nvdec("vp9-ivf.ivf", remuxed("vp9"))
nvdec("vp9-mp4.mp4", remuxed("vp9"))
exact("av1-mkv.mkv", remuxed("av1"))

# How frames refer to each other.
ALT_REF = "-pass 2 -g 16 -cpu-used 5 -auto-alt-ref 1 -lag-in-frames 16"
INTERLACED = "-vf setfield=tff -flags +ildct+ilme"
nvdec("h264-baseline.mp4", h264("bframes=0", "-profile:v baseline"))
nvdec("h264-b-pyramid.mp4", h264("bframes=7:b-pyramid=normal:ref=4:keyint=16"))
nvdec("h264-open-gop.mp4", h264("open-gop=1:bframes=4:b-pyramid=normal"))
nvdec("h264-intra-refresh.mp4", h264("intra-refresh=1:bframes=0:ref=1"))
nvdec("h264-interlaced.ts", h264(options=INTERLACED))
nvdec("h264-slices.mp4", h264("slices=4"))
nvdec("h264-all-intra.mp4", h264("keyint=1", frames=16))
nvdec("h264-single-gop.mp4", h264("keyint=infinite"))
nvdec("h264-single-frame.mp4", h264(frames=1))
nvdec("hevc-open-gop.mp4", hevc("open-gop=1"))
nvdec("hevc-radl.mp4", hevc("radl=2"))
nvdec("hevc-temporal-layers.mp4", hevc("temporal-layers=1:b-pyramid=0"))
nvdec("vp9-hidden-frames.webm", vp9(ALT_REF, frames=40))
# VP8 finds a hidden frame worth its bits only when the waves are broader.
lossy("vp8-hidden-frames.webm", vp8(f"{ALT_REF} -vf scale=192:128,crop=96:64"))
exact("av1-film-grain.mp4", av1("-cpu-used 8 -aom-params film-grain-test=1"))
exact("av1-hidden-frames.mkv", av1("-cpu-used 6 -lag-in-frames 16", size=SMALL, frames=24))

# Starts that are not a clean keyframe.
lossy("mpeg2-ts.ts", classic("mpeg2video", "-bf 2"))
nvdec("h264-starts-on-open-gop.mkv", remuxed("h264-open-gop", "-ss 0.2"))
nvdec("h264-starts-on-recovery-point.mkv", remuxed("h264-intra-refresh", "-ss 0.2"))
nvdec("h264-starts-mid-gop-mkv.mkv", remuxed("h264", "-ss 0.2 -copyinkf"))
nvdec("h264-starts-mid-gop-ts.ts", without_start("h264-ts", 5))
nvdec("hevc-starts-mid-gop-ts.ts", without_start("hevc-ts", 5))
nvdec("hevc-starts-on-cra-mkv.mkv", remuxed("hevc-open-gop", "-ss 0.2"))
nvdec("hevc-starts-on-cra-ts.ts", remuxed("hevc-open-gop", "-ss 0.2"))
lossy("mpeg2-starts-mid-gop.ts", without_start("mpeg2-ts", 5))

# Edit lists, which hide frames that must still be decoded.
nvdec("trimmed-on-frame.mp4", remuxed("h264", before="-ss 0.68"))
nvdec("trimmed-between-frames.mp4", remuxed("h264", before="-ss 0.7"))
nvdec("trimmed-both-ends.mp4", edited("h264", with_edit_list, [(5, 27)], RATE))
nvdec("trimmed-open-gop.mp4", edited("hevc-open-gop", with_edit_list, [(23, 20)], RATE))
nvdec("several-edits.mp4", edited("h264", with_edit_list, [(2, 8), (17, 10), (38, 7)], RATE))
nvdec("no-edit-list.mp4", h264(options="-use_editlist 0"))

# Files that end too soon.
nvdec("cut-off-mp4.mp4", without_end("h264-faststart", 31), cut_off=True)
nvdec("cut-off-fragmented.mp4", without_end("h264-fragmented", 31), cut_off=True)
nvdec("cut-off-mkv.mkv", without_end("h264-mkv", 31), cut_off=True)
nvdec("cut-off-ts.ts", without_end("h264-ts", 31, kept_bytes=100), cut_off=True)
nvdec("cut-off-ts-in-frame.ts", without_end("h264-ts", 36), cut_off=True, damaged=(36,))

# Parameter sets that are given once, and streams that change.
OTHER_TOOLS = "cabac=0:8x8dct=0:ref=4:chroma-qp-offset=4"
for codec, encode in (("h264", h264), ("hevc", hevc)):
    nvdec(f"{codec}-bare.{codec}", encode())
    once = edited(encode(), with_parameter_sets_once, codec)
    nvdec(f"{codec}-headers-once-bare.{codec}", once)
    nvdec(f"{codec}-headers-once-ts.ts", once)
nvdec("h264-headers-change-ts.ts", joined(h264(**FIRST_HALF), h264(OTHER_TOOLS, **SECOND_HALF)))
nvdec("h264-headers-change-mp4.mp4", remuxed("h264-headers-change-ts"))
nvdec("hevc-headers-change.ts", joined(hevc(**FIRST_HALF), hevc("sao=1:ctu=16", **SECOND_HALF)))
for file, encode in (("h264-size-changes.ts", h264), ("hevc-size-changes.ts", hevc)):
    nvdec(file, joined(encode(**FIRST_HALF), encode(size=LARGER, **SECOND_HALF)))
exact(
    "vp9-size-changes.webm",
    joined(vp9(**FIRST_HALF), vp9(size=LARGER, **SECOND_HALF), suffix=".webm"),
)
nvdec(
    "hevc-depth-changes.ts", joined(hevc(**FIRST_HALF), hevc(pix_fmt="yuv420p10le", **SECOND_HALF))
)
nvdec(
    "h264-matrix-changes.ts",
    joined(
        h264(options=tagged("smpte170m"), **FIRST_HALF),
        h264(options=tagged("bt709"), **SECOND_HALF),
    ),
)

# Time.
GAPS = r"-vf select=lt(n\,18)+not(mod(n\,3)) -fps_mode passthrough"
nvdec("joined-ts.ts", joined_bytes("h264-ts", h264(first=48, frames=24)))
nvdec("variable-rate.mp4", h264(options=GAPS))
nvdec("ntsc-rate.mkv", h264(rate="30000/1001"))
nvdec("starts-late.mkv", remuxed("h264", "-output_ts_offset 3600"))
nvdec("starts-after-audio.mp4", with_audio("h264", 4, before="-itsoffset 2"))
# The 33 bits of MPEG-TS time run out after 95443.7 seconds, and the muxer adds 1.4 of its own.
nvdec("time-wraps.ts", remuxed("h264", "-output_ts_offset 95441.4"))
nvdec("h264-avi.avi", h264())
lossy("mpeg4-avi.avi", classic("mpeg4", "-bf 2 -flags +bitexact"))
lossy("mpeg4-packed.avi", packed_avi("mpeg4-avi"))
lossy("avi-dropped-frames.avi", classic("mpeg4", GAPS))

# Tracks.
OTHER_TRACK = h264(size=SMALL, first=48, frames=24)
BOTH_DEFAULT = "-disposition:0 default -disposition:1 default"
COVER = partial(classic, "mjpeg", pix_fmt="yuvj420p", first=60, frames=1)
nvdec("long-audio.mp4", with_audio("h264", 20))
nvdec("audio-first.ts", with_audio("h264", 2, options="-map 1 -map 0 -c:a mp2"), track=1)
nvdec("two-tracks-small-first.mp4", two_tracks(OTHER_TRACK, "h264", BOTH_DEFAULT), track=1)
nvdec(
    "two-tracks-second-default.mkv",
    two_tracks(h264(size=LARGER, first=48), "h264", "-disposition:0 0 -disposition:1 default"),
    track=1,
)
nvdec("cover-attached.mp4", two_tracks(COVER(size=LARGER), "h264", "-disposition:0 attached_pic"))
for name, cover in {
    "jpeg": COVER(),
    "h264": h264(size=SMALL, first=60, frames=1),
    "larger": COVER(size=LARGER),
}.items():
    nvdec(f"cover-first-{name}.mkv", two_tracks(cover, "h264", BOTH_DEFAULT), track=1)

# Geometry.
for name, rotation, mirrored in (
    ("rotated-90", 90, False),
    ("rotated-180", 180, False),
    ("rotated-270", 270, False),
    ("mirrored", 0, True),
    ("mirrored-90", 90, True),
    ("mirrored-180", 180, True),
):
    turned = edited("h264", with_display_matrix, rotation, mirrored)
    nvdec(f"{name}.mp4", turned, rotation=rotation, mirrored=mirrored)
exact("hevc-cropped-left-top.mp4", remuxed("hevc", "-bsf:v hevc_metadata=crop_left=8:crop_top=6"))
exact("h264-cropped-left-top.mp4", h264("crop-rect=8,6,0,0", size=(208, 176)))
nvdec("h264-unaligned.mp4", h264(size=(202, 166)))
nvdec("hevc-unaligned.mp4", hevc(size=(202, 166)))
nvdec("vp9-odd-size.webm", vp9(size=(195, 163)))
nvdec("non-square-pixels.mp4", h264(options="-vf setsar=4/3"))
exact("hevc-tiny.mp4", hevc(size=(64, 64)))
lossy("mpeg2-odd-size.mp4", classic("mpeg2video", "-bf 2", size=(99, 67)))
for pix_fmt in ("bgr24", "yuv420p", "gray"):
    exact(f"raw-unaligned-{pix_fmt}.avi", tiny("rawvideo", pix_fmt, size=(50, 30), frames=6))

# Colour and depth.
nvdec("hd-untagged.mp4", h264(size=(1280, 720), frames=3))
nvdec("hd-bt601.mp4", remuxed("hd-untagged", "-bsf:v h264_metadata=matrix_coefficients=6"))
nvdec("hd-bt709.mp4", remuxed("hd-untagged", "-bsf:v h264_metadata=matrix_coefficients=1"))
nvdec("h264-bt709.mp4", remuxed("h264", "-bsf:v h264_metadata=matrix_coefficients=1"))
nvdec("h264-bt2020.mp4", h264(options=tagged("bt2020nc", "bt2020", "bt2020-10")))
nvdec("h264-full-range.mp4", h264(pix_fmt="yuvj420p"))
exact("h264-10-bit.mp4", h264(pix_fmt="yuv420p10le"))
exact("h264-422.mp4", h264(pix_fmt="yuv422p"))
exact("h264-444.mp4", h264(pix_fmt="yuv444p"))
exact("h264-rgb.mp4", h264(encoder="libx264rgb", pix_fmt="rgb24", frames=16))
exact("h264-gray.mp4", h264(options="-color_range pc", pix_fmt="gray"))
HLG = tagged("bt2020nc", "bt2020", "arib-std-b67")
nvdec("hevc-10-bit.mp4", hevc(pix_fmt="yuv420p10le"))
nvdec("hevc-bt2020-hdr.mp4", hevc(options=HLG, pix_fmt="yuv420p10le"))
nvdec("hevc-12-bit.mp4", hevc(pix_fmt="yuv420p12le"))
nvdec("hevc-444.mp4", hevc(pix_fmt="yuv444p"))
nvdec("hevc-444-10-bit.mp4", hevc(pix_fmt="yuv444p10le"))
nvdec("hevc-444-12-bit.mp4", hevc(pix_fmt="yuv444p12le"))
exact("hevc-422-10-bit.mp4", hevc(pix_fmt="yuv422p10le"))
exact("hevc-gray-12-bit.mp4", hevc(pix_fmt="gray12le"))
nvdec("vp9-10-bit.webm", vp9(pix_fmt="yuv420p10le"))
nvdec("vp9-12-bit.webm", vp9(pix_fmt="yuv420p12le"))
exact("vp9-444.webm", vp9(pix_fmt="yuv444p"))
exact("av1-10-bit.mp4", av1(pix_fmt="yuv420p10le", frames=24))
for bits, pix_fmt in ((8, "gray"), (12, "gray12le"), (16, "gray16le")):
    exact(f"ffv1-gray-{bits}-bit.mkv", tiny("ffv1", pix_fmt, "-g 4"))
HALF_CLEAR = "-vf format=rgba,colorchannelmixer=aa=0.5"
exact("alpha-yuv.mkv", tiny("ffv1", "yuva420p", HALF_CLEAR))
exact("alpha-rgb.mov", tiny("png", "rgba", HALF_CLEAR))
exact("palette.mov", tiny("png", "pal8"))

# Other codecs and containers.
lossy("mpeg1.mpg", classic("mpeg1video", "-bf 2"))
lossy("mpeg2-vob.vob", classic("mpeg2video", "-bf 2"))
lossy("mpeg2-interlaced.mpg", classic("mpeg2video", f"-bf 2 {INTERLACED}"))
lossy("mpeg2-mxf.mxf", classic("mpeg2video", "-bf 2", frames=24, pix_fmt="yuv422p"))
lossy("mpeg2-bare.m2v", remuxed("mpeg2-ts"))
lossy("mpeg4-mp4.mp4", classic("mpeg4"))
lossy("msmpeg4.avi", classic("msmpeg4"))
lossy("h263.3gp", classic("h263", size=(128, 96), frames=24))
lossy("sorenson.flv", classic("flv"))
lossy("wmv.wmv", classic("wmv2"))
lossy("vp8.webm", vp8())
lossy("vp8-ogg.ogv", remuxed("vp8"))
lossy("mjpeg.avi", classic("mjpeg", pix_fmt="yuvj422p", frames=16))
lossy("mjpeg-bare.mjpeg", remuxed("mjpeg"))
lossy("prores.mov", tiny("prores", "yuv422p10le"))
lossy("dnxhr.mov", tiny("dnxhd", "yuv422p", "-profile:v dnxhr_lb", size=(256, 120), frames=3))
lossy("dv.dv", tiny("dvvideo", "yuv420p", size=(720, 576), frames=2))
exact("av1-bare.obu", remuxed("av1"))
exact("huffyuv.avi", tiny("huffyuv", "yuv422p"))
exact("utvideo.avi", tiny("utvideo", "gbrp"))
exact("v210.mov", tiny("v210", "yuv422p10le", frames=4))
exact("raw-yuyv.avi", tiny("rawvideo", "yuyv422", frames=4))
exact("y4m.y4m", tiny("wrapped_avframe", "yuv420p"))
exact("gif.gif", tiny("gif", "rgb8", frames=12))
exact("apng.png", tiny("apng", "rgb24", "-f apng", frames=12))


def _have_theora() -> bool:
    """Debian's FFmpeg can encode it, and conda-forge's cannot."""
    if have_ffmpeg():
        return "--enable-libtheora" in version()
    return saved.description_file(Path(os.environ.get("CUDAIPC_CLIPS", "")), "theora").exists()


if _have_theora():
    lossy("theora.ogv", encoded("-c:v libtheora -q:v 4 -g 12", size=SMALL))

# Folders of pictures.
jpegs = partial(pictures, options="-c:v mjpeg -q:v 6", pix_fmt="yuvj420p", size=SMALL)
pngs = partial(pictures, options="-c:v png -pred mixed", pix_fmt="rgb24", size=TINY)
CLUTTER = {"labels.txt": b"cat\n", "._1.jpg": b"\0\5\26\7", "Thumbs.db": bytes(16)}
lossy("folder-jpeg-padded", jpegs([f"{n:05}.jpg" for n in range(12)]))
lossy("folder-jpeg", jpegs([f"{n}.jpg" for n in range(1, 13)]))
exact("folder-png", pngs([f"frame_{n}.png" for n in (*range(5, 13), 99, 100)]))
exact("folder-png-16-bit", pngs([f"cam2_{n}.png" for n in range(8, 12)], pix_fmt="gray16be"))
lossy("folder-cluttered", in_turn(jpegs(["1.jpg", "2.JPG", "10.jpeg"]), other_files(CLUTTER)))
lossy(
    "folder-mixed",
    in_turn(jpegs(["1.jpg", "2.jpg"]), pngs(["3.png", "10.png"], size=SMALL, first=2)),
)

# Names. Those with an odd start test something only as paths relative to their own folder.
for name, filename in {
    "punctuation": 'it\'s "a" clip! #1 ?&=% ü 動画.mp4',
    "dash": "-i.mp4",
    "pattern": "frame%d.jpg",
    "concat": "concat:a.mp4|b.mp4",
    "file": "file:clip.mp4",
    "pipe": "pipe:0",
    "not-utf8": os.fsdecode(b"caf\xe9 \xff.mp4"),
    "no-suffix": "recording",
    "wrong-suffix": "clip.avi",
}.items():
    nvdec(f"name-{name}", copied("h264"), filename=filename)
