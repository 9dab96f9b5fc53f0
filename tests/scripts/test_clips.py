"""The generated clips are what their names claim, and their references can be trusted."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clips
from clips.programs import ffmpeg, ffprobe, have_ffmpeg, packets

pytestmark = pytest.mark.skipif(not have_ffmpeg(), reason="needs the ffmpeg program")

H264_IDR, H264_SPS, H264_PPS = 5, 7, 8
HEVC_RADL, HEVC_RASL, HEVC_CRA, HEVC_SPS, HEVC_PPS = {6, 7}, {8, 9}, 21, 33, 34


def digests(name):
    return [frame.digest for frame in clips.reference(name).frames]


def nal_units(name, codec):
    """Each unit's type and bytes."""
    stream = ffmpeg("-i", clips.path(name), f"-c copy -bsf:v {codec}_mp4toannexb -f {codec} -")
    units = [unit.rstrip(b"\0") for unit in stream.split(b"\0\0\1")[1:]]
    return [(unit[0] & 31 if codec == "h264" else unit[0] >> 1, unit) for unit in units]


def nal_types(name, codec):
    return [type for type, _ in nal_units(name, codec)]


@pytest.mark.parametrize("name", ["h264", "hevc", "vp9", "av1", "mpeg2-ts", "joined-ts"])
def test_every_frame_differs_clearly_from_every_other(name):
    luma = np.array([frame.planes()[0][:32, :32] for frame in clips.reference(name).frames], float)
    distances = np.abs(luma[:, None] - luma).mean((2, 3))
    assert distances[~np.eye(len(luma), dtype=bool)].min() > 5


@pytest.mark.parametrize("name", [name for name in clips.CLIPS if "mid-gop" in name])
def test_a_mid_gop_cut_does_not_start_on_a_keyframe(name):
    assert "K" not in packets(clips.path(name))[0]["flags"]


@pytest.mark.parametrize("name", ["h264-open-gop", "h264-intra-refresh"])
def test_later_keyframes_are_not_idr_pictures(name):
    assert sum("K" in packet["flags"] for packet in packets(clips.path(name))) > 2
    assert nal_types(name, "h264").count(H264_IDR) == 1


@pytest.mark.parametrize("name", ["h264-starts-on-open-gop", "hevc-starts-on-cra-mkv"])
def test_an_open_start_loses_its_leading_frames(name):
    found = packets(clips.path(name))
    assert "K" in found[0]["flags"]
    assert 0 < len(digests(name)) < len(found)


def test_hevc_clips_have_their_kinds_of_picture():
    open_gop = nal_types("hevc-open-gop", "hevc")
    assert open_gop.count(HEVC_CRA) == 3
    assert HEVC_RASL & set(open_gop)
    assert HEVC_RADL & set(nal_types("hevc-radl", "hevc"))
    assert len({unit[1] & 7 for _, unit in nal_units("hevc-temporal-layers", "hevc")}) > 1


@pytest.mark.parametrize("form", ["bare", "ts"])
@pytest.mark.parametrize(
    ("codec", "types"), [("h264", (H264_SPS, H264_PPS)), ("hevc", (HEVC_SPS, HEVC_PPS))]
)
def test_parameter_sets_are_given_once(codec, types, form):
    name = f"{codec}-headers-once-{form}"
    headers = [bytes([type | 0x60] if codec == "h264" else [type << 1, 1]) for type in types]
    assert [clips.path(name).read_bytes().count(b"\0\0\1" + each) for each in headers] == [1, 1]
    assert digests(name) == digests(codec)


@pytest.mark.parametrize(
    ("name", "codec", "sps"),
    [("h264-headers-change-mp4", "h264", H264_SPS), ("hevc-headers-change", "hevc", HEVC_SPS)],
)
def test_parameter_sets_change(name, codec, sps):
    assert len({unit for type, unit in nal_units(name, codec) if type == sps}) == 2


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("trimmed-on-frame", range(17, 48)),
        ("trimmed-between-frames", range(18, 48)),
        ("trimmed-both-ends", range(5, 32)),
        ("several-edits", [*range(2, 10), *range(17, 27), *range(38, 45)]),
    ],
)
def test_an_edit_list_shows_only_its_frames(name, shown):
    whole = digests("h264")
    assert [whole.index(each) for each in digests(name)] == list(shown)


@pytest.mark.parametrize("name", [name for name, kind in clips.CLIPS.items() if kind.cut_off])
def test_a_cut_off_clip_has_whole_frames_but_for_those_marked_damaged(name):
    whole, found = digests("h264"), digests(name)
    assert 24 < len(found) < len(whole)
    assert tuple(i for i, each in enumerate(found) if each != whole[i]) == clips.CLIPS[name].damaged


def test_packed_b_frames_share_a_packet_and_decode_as_before():
    chunks = clips.path("mpeg4-packed").read_bytes().split(b"00dc")
    assert max(chunk.count(b"\0\0\1\xb6") for chunk in chunks) == 2
    assert digests("mpeg4-packed") == digests("mpeg4-avi")


def test_dropped_frames_are_empty_chunks():
    assert clips.path("avi-dropped-frames").read_bytes().count(b"00dc\0\0\0\0") >= 18


def test_hidden_frames_are_coded_but_not_shown():
    split = ffmpeg(
        "-i", clips.path("vp9-hidden-frames"), "-c copy -bsf:v vp9_superframe_split -f framecrc -"
    )
    assert len(re.findall(rb"^0,", split, re.MULTILINE)) > len(digests("vp9-hidden-frames"))
    assert len(packets(clips.path("vp8-hidden-frames"))) > len(digests("vp8-hidden-frames"))


@pytest.mark.parametrize("name", ["h264-interlaced", "mpeg2-interlaced"])
def test_interlaced_clips_say_so(name):
    frames = ffprobe("-show_entries frame=interlaced_frame", clips.path(name))["frames"]
    assert {frame["interlaced_frame"] for frame in frames} == {1}


def test_time_wraps_inside_the_clip():
    times = [frame.pts for frame in clips.reference("time-wraps").frames]
    assert times[0] < 0 < times[-1]


@pytest.mark.parametrize("name", [n for n, k in clips.CLIPS.items() if k.rotation or k.mirrored])
def test_the_stated_turn_is_the_one_that_ffmpeg_applies(name):
    kind = clips.CLIPS[name]
    luma = np.rot90(clips.reference(name).frames[0].planes()[0], -kind.rotation // 90)
    upright = luma[:, ::-1] if kind.mirrored else luma
    assert ffmpeg("-i", clips.path(name), "-frames:v 1 -f rawvideo -").startswith(upright.tobytes())


@pytest.mark.parametrize("name", [n for n in clips.CLIPS if re.search("^cover|tracks|audio", n)])
def test_the_stated_track_is_the_default_one_and_holds_the_video(name):
    found = clips.reference_of(clips.path(name))
    assert found.track == clips.CLIPS[name].track
    assert [frame.digest for frame in found.frames] == digests("h264")


def test_frames_keep_their_own_size_and_depth():
    def formats(name):
        planes = [frame.planes()[0] for frame in clips.reference(name).frames]
        return [(plane.shape, plane.max() > 255) for plane in (planes[0], planes[-1])]

    assert formats("h264-size-changes") == [((160, 192), False), ((192, 256), False)]
    assert formats("hevc-depth-changes") == [((160, 192), False), ((160, 192), True)]
    assert formats("h264-cropped-left-top") == [((170, 200), False)] * 2


def test_a_folder_is_read_in_numeric_order():
    folder = clips.path("folder-jpeg")
    singles = [clips.reference_of(folder / f"{n}.jpg").frames[0].digest for n in (2, 10)]
    assert [digests("folder-jpeg").index(each) for each in singles] == [1, 9]


@pytest.mark.parametrize(
    "name",
    ["h264", "h264-bt2020", "h264-full-range", "hevc-444-12-bit", "raw-yuyv", "palette", "utvideo"],
)
def test_the_formula_agrees_with_ffmpegs_own_conversion(name):
    ours = clips.rgb(clips.reference(name).frames[0])
    convert = "-frames:v 1 -sws_flags bilinear+accurate_rnd+full_chroma_int -pix_fmt rgb24"
    theirs = np.frombuffer(ffmpeg("-i", clips.path(name), convert, "-f rawvideo -"), np.uint8)
    assert np.abs(ours - theirs.reshape(ours.shape)).mean() < 1


def test_a_digest_depends_on_values_and_shapes_alone():
    plane = np.arange(12, dtype=np.uint8).reshape(3, 4)
    assert clips.digest([plane]) == clips.digest([np.asfortranarray(plane, np.uint16)])
    assert len({clips.digest([each]) for each in (plane, plane + 1, plane.reshape(4, 3))}) == 3


def test_saved_clips_serve_a_host_without_ffmpeg(tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(Path(clips.__file__).parents[1])}
    names = ["h264", "name-not-utf8", "v210"]
    subprocess.run([sys.executable, "-m", "clips", tmp_path, *names], env=environment, check=True)
    script = f"""
import clips
for name in {names}:
    frames = clips.reference(name).frames
    kept = [clips.digest(f.planes()) == f.digest for f in frames if f.planes() is not None]
    print(clips.path(name).exists(), len(frames), kept)
"""
    environment |= {"PATH": "", "CUDAIPC_CLIPS": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.splitlines() == ["True 48 [True]", "True 48 [True]", "True 4 [True]"]
