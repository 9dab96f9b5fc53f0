"""`cudaipc probe`."""

import json
import os
import shutil

import pytest

import clips
from harness import QUICK, tools

host_only = pytest.mark.transports("host")
HOSTILE = "\x1b[2J\x07\x9b"


def probe(lab, file, *options, **how):
    return json.loads(tools.run(lab, "cudaipc", "probe", file, "--json", *options, **how).stdout)


@pytest.mark.sanitize
@host_only
def test_it_reports_what_ffmpeg_decodes(lab):
    frames = clips.reference("h264-bt709").frames
    rate = 1 / (frames[1].pts - frames[0].pts)
    report = probe(lab, clips.path("h264-bt709"))
    assert "mp4" in report.pop("container")
    assert report == {
        "codec": "h264",
        "track": 0,
        "frames": len(frames),
        "width": frames[0].width,
        "height": frames[0].height,
        "fps": pytest.approx(rate),
        "duration": pytest.approx(len(frames) / rate),
        "format": "I420",
        "colorimetry": "bt709",
        "rotation": 0,
        "mirrored": False,
        "truncated": False,
        "decoder": None,
        "warning": None,
    }


@host_only
def test_the_size_is_that_of_the_upright_picture(lab):
    stored = clips.reference("h264").frames[0]
    report = probe(lab, clips.path("mirrored-90"))
    assert (report["rotation"], report["mirrored"]) == (90, True)
    assert (report["height"], report["width"]) == (stored.width, stored.height)


@host_only
def test_it_takes_the_main_track_unless_told_another(lab):
    file = clips.path("two-tracks-small-first")
    main, first = probe(lab, file), probe(lab, file, "--track=0")
    assert (main["track"], first["track"]) == (1, 0) and main["width"] > first["width"]
    assert "9" in tools.run(lab, "cudaipc", "probe", file, "--track=9", status=1).stderr
    for bad in ("-1", "one", "1.5", "99999999999", ""):
        error = tools.run(lab, "cudaipc", "probe", file, "--track", bad, status=2).stderr
        assert "--track" in error


@host_only
def test_a_cut_off_file_is_reported_and_its_name_stays_text(lab):
    name = os.fsdecode(b"\xff") + HOSTILE
    shutil.copy(clips.path("cut-off-mkv"), lab.folder / name)
    report = probe(lab, name)
    assert report["truncated"] and report["warning"]
    assert report["frames"] == len(clips.reference("cut-off-mkv").frames)
    lines = tools.run(lab, "cudaipc", "probe", name).stdout.split("\n")
    assert all(line.isprintable() for line in lines)
    fields = dict(line.split(None, 1) for line in lines if line)
    assert (fields["frames"], fields["truncated"]) == (str(report["frames"]), "yes")


@host_only
def test_a_file_that_is_no_video_fails_with_its_name_and_prints_no_report(lab):
    (lab.folder / "notes").write_text("Not a video.\n" * 100)
    for name in ("notes", "absent"):
        result = tools.run(lab, "cudaipc", "probe", name, "--json", status=1)
        assert f"'{name}'" in result.stderr and not result.stdout


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_the_driver_is_loaded_only_to_report_the_decoder(lab):
    def run(*options):
        command = ["cudaipc", "probe", clips.path("h264"), "--json", *options]
        result = tools.run(lab, *command, env={"LD_DEBUG": "libs"})
        return json.loads(result.stdout)["decoder"], "libcuda.so.1" in result.stderr

    assert run() == (None, False)
    assert run("--decoder") == ("nvdec" if lab.transport.driver == "gpu" else "cpu", True)
