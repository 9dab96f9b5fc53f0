"""./run demo, which is the first thing that a new user runs."""

import re
from pathlib import Path

import pytest

import clips
from harness import QUICK, tools, wait_until

SMALL_VIDEO = (
    "videotestsrc pattern=ball num-buffers=12 ! video/x-raw,format=I420,width=70,height=50"
)
# The sink chooses its own mode, so one transport of each driver is enough.
EACH_DRIVER = (*QUICK, "gpu-mmap")


def rows(output):
    """Frames, wrong frames and copies of each consumer, by io-mode."""
    found = re.findall(r"io-mode=(\w+) +(\d+) +(\d+) +\d+ +(\d+) +\d+ us", output)
    return {mode: tuple(map(int, figures)) for mode, *figures in found}


def stage(output, name):
    """The figures in that stage's row."""
    return [int(word) for word in re.search(rf"(?m)^{name}  (.*)", output)[1].split()]


@pytest.mark.transports(*EACH_DRIVER)
def test_the_pattern_reaches_both_consumers(lab):
    output = tools.run(lab, "demo", plugins="both").stdout
    assert rows(output) == {"import": (300, 0, 0), "copy": (300, 0, 300)}
    frames, wrong, rate = stage(output, "model's input")
    assert (frames, wrong) == (300, 0) and rate > 0
    assert f"transport  {lab.transport.mode} " in output
    assert ("no GPU" in output) == (not lab.transport.cuda)


@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize("encoder", ["vp8enc", "vp9enc"])
def test_a_video_with_any_name_is_decoded_and_shared(lab, encoder):
    video = tools.record(lab, f"{SMALL_VIDEO} ! {encoder} ! webmmux", 'a "b" ! c\\é.webm')
    output = tools.run(lab, "demo", video.name).stdout
    assert rows(output) == {"import": (12, 0, 0), "copy": (12, 0, 12)}
    assert "70x50" in output
    frames, rate = stage(output, "decoder")
    assert frames == 12 and rate > 0


@pytest.mark.transports(*EACH_DRIVER)
@pytest.mark.parametrize(
    "caps",
    [
        "format=I420,width=70,height=301,colorimetry=bt709",
        "format=Y444,width=33,height=17",
        "format=I420_10LE,width=640,height=580",
    ],
)
def test_the_models_input_is_right_for_colours_of_any_size_and_format(lab, caps):
    source = f"videotestsrc num-buffers=2 ! video/x-raw,{caps}"
    video = tools.record(lab, f"{source} ! vp9enc ! webmmux", "bars.webm")
    assert stage(tools.run(lab, "demo", video).stdout, "model's input")[:2] == [2, 0]


@pytest.mark.transports("host", "gpu-mmap")
def test_h264_is_decoded_on_nvdec_where_there_is_one(lab):
    output = tools.run(lab, "demo", tools.CLIP, plugins="both").stdout
    assert rows(output) == {"import": (120, 0, 0), "copy": (120, 0, 120)}
    assert ("decoded by NVDEC" in output) == lab.transport.cuda


@pytest.mark.transports("host")
def test_a_file_whose_own_format_the_elements_refuse_is_shared(lab):
    assert "GRAY16_LE" in tools.run(lab, "demo", clips.path("hevc-gray-12-bit")).stdout


@pytest.mark.transports("sim-mmap")
def test_the_demo_fails_when_the_pixels_are_wrong(lab):
    video = tools.record(lab, f"{SMALL_VIDEO} ! matroskamux", "raw.mkv")
    output = tools.run(lab, "demo", video, status=1, env={"CUDAIPC_SIM_MAP_ZEROS": "1"}).stdout
    assert rows(output) == {"import": (12, 12, 0), "copy": (12, 12, 12)}
    assert stage(output, "model's input")[:2] == [12, 12]
    assert "FAILED" in output


@pytest.mark.transports("sim-mmap")
def test_the_demo_fails_when_only_the_models_input_is_wrong(lab):
    video = tools.record(lab, f"{SMALL_VIDEO} ! matroskamux", "raw.mkv")
    kernels_do_nothing = {"CUDAIPC_SIM_FAIL": "cuLaunchKernel:1:0"}
    output = tools.run(lab, "demo", video, status=1, env=kernels_do_nothing).stdout
    assert rows(output)["import"] == (12, 0, 0)
    assert stage(output, "model's input")[:2] == [12, 12]
    assert "FAILED" in output


@pytest.mark.transports("host")
def test_a_file_that_is_no_video_ends_the_demo_with_the_reason(lab):
    (lab.folder / "notes.mp4").write_text("Not a video.\n" * 100)
    assert "'notes.mp4' holds no video" in tools.run(lab, "demo", "notes.mp4", status=1).stderr
    assert "No such file" in tools.run(lab, "demo", "absent.mp4", status=1).stderr
    assert "usage" in tools.run(lab, "demo", "one", "two", status=2).stderr


@pytest.mark.transports("host")
def test_an_interrupted_demo_leaves_no_process_behind(lab):
    def with_parent(pid):
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                if stat.read_text().rpartition(")")[2].split()[1] == str(pid):
                    yield stat.parent
            except OSError:
                continue

    with tools.running(lab, "demo", status=130) as demo:
        children = wait_until(
            lambda: len(found := list(with_parent(demo.pid))) == 3 and found, "three children"
        )
    assert not any(child.exists() for child in children)
