"""`cudaipc probe`."""

import json
import os
import pty
import shutil
import signal

import pytest

import clips
from harness import QUICK, tools, wait_until

host_only = pytest.mark.transports("host")
HOSTILE = "\x1b[2J\x07\x9b"


def probe(lab, file, *options, **how):
    return json.loads(tools.run(lab, "cudaipc", "probe", file, "--json", *options, **how).stdout)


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
        "longest_gop": 12,
        "format": "I420",
        "colorimetry": "bt709",
        "rotation": 0,
        "mirrored": False,
        "truncated": False,
        "decoder": None,
        "bad_frames": None,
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


def data_set(lab, **files):
    """A folder with copies of those clips. A double underscore in a name stands for a slash."""
    for name, clip in files.items():
        path = lab.folder / "set" / name.replace("__", "/").replace("_", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clips.path(clip), path)
    return lab.folder / "set"


def survey(lab, *options, **how):
    lines = tools.run(lab, "cudaipc", "probe", "set", "--json", *options, **how).stdout.splitlines()
    return {each["path"].removeprefix("set/"): each for each in map(json.loads, lines)}


def problems(lab, *options, **how):
    return {path: each["problems"] for path, each in survey(lab, *options, **how).items()}


@host_only
def test_in_a_folder_it_finds_the_files_that_will_fail_or_be_slow(lab):
    files = {
        "a__good_MP4": "h264",
        "a__long_mp4": "h264-single-gop",
        "b__c__cut_mkv": "cut-off-mkv",
    }
    folder = data_set(lab, **files, _hidden_mp4="h264", labels_csv="h264")
    (folder / f"empty{HOSTILE}.mp4").touch()
    (folder / "gone.webm").symlink_to("nothing")
    (folder / "b/loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.ts")

    assert list(problems(lab, "--max-gop=47", status=1).items()) == [
        ("a/good.MP4", []),
        ("a/long.mp4", ["long-gop"]),
        ("b/c/cut.mkv", ["damaged"]),
        (f"empty{HOSTILE}.mp4", ["fails"]),
        ("gone.webm", ["fails"]),
        ("pipe.ts", ["fails"]),
    ]
    found = survey(lab, "--max-gop=48", status=1)
    assert (found["a/long.mp4"]["longest_gop"], found["a/long.mp4"]["problems"]) == (48, [])
    assert "is empty" in found[f"empty{HOSTILE}.mp4"]["error"]

    result = tools.run(lab, "cudaipc", "probe", "set", "--max-gop=47", status=1)
    lines = result.stdout.split("\n")
    assert all(line.isprintable() for line in lines) and not result.stderr
    assert lines[0] == "long-gop  'set/a/long.mp4' has a GOP of 48 frames."
    assert "good" not in result.stdout
    assert lines[5] == "Checked 6 videos:" and lines[6].startswith("  3 will fail")


@host_only
def test_damage_within_a_file_is_found_by_decoding_every_frame(lab):
    folder = data_set(lab, good_mp4="h264", hole_mp4="h264")
    with (folder / "hole.mp4").open("r+b") as file:
        file.seek(file.seek(0, os.SEEK_END) * 3 // 4)
        file.write(bytes(300))
    assert problems(lab) == {"good.mp4": [], "hole.mp4": []}
    assert problems(lab, "--every-frame", status=1) == {"good.mp4": [], "hole.mp4": ["fails"]}
    assert 0 < probe(lab, "set/hole.mp4", "--every-frame", status=1)["bad_frames"] <= 24


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_in_a_folder_it_finds_what_nvdec_does_not_take(lab):
    data_set(lab, usual_mp4="h264", tiny_mp4="hevc-tiny")
    if not lab.transport.cuda:
        result = tools.run(lab, "cudaipc", "probe", "set", "--decoder", status=1)
        assert "leave out --decoder" in result.stderr and not result.stdout
        return
    usual = [] if lab.transport.driver == "gpu" else ["no-nvdec"]
    assert problems(lab, "--decoder", "--every-frame") == {
        "tiny.mp4": ["no-nvdec"],
        "usual.mp4": usual,
    }


@host_only
def test_a_folder_of_pictures_is_one_video(lab):
    assert probe(lab, clips.path("folder-cluttered"))["frames"] == 3


@host_only
def test_it_draws_progress_on_a_terminal_and_ctrl_c_ends_it(lab):
    def has_drawn_a_bar():
        drawn.extend(screen.read(4096) or b"")
        return b"]  50%  1 of 2 videos" in drawn

    (data_set(lab, a_mp4="h264", b_mp4="h264") / "b.mp4.stall").touch()
    stalling = lab.runtime.build / "tests/support/quirks/libstalled-disk.so"
    command = [
        f"LD_PRELOAD={stalling}",
        lab.runtime.build / tools.PROGRAMS["cudaipc"],
        "probe",
        "set",
    ]
    drawn, (reading, terminal) = bytearray(), pty.openpty()
    os.set_blocking(reading, False)
    with (
        open(reading, "rb", buffering=0) as screen,
        open(terminal, "wb"),
        tools.running(lab, "env", *command, stderr=terminal, status=128 + signal.SIGINT),
    ):
        wait_until(has_drawn_a_bar, "the progress bar")
