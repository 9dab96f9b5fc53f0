"""playbin and uridecodebin accept any caps at first, so the source looks at their settings."""

import pytest

from harness import quoted

pytestmark = pytest.mark.transports("sim-mmap")

SYSTEM = "capsfilter caps=video/x-raw"
CUDA = "capsfilter caps=video/x-raw(memory:CUDAMemory)"
CHECK = "stampsink name=check record=true"


@pytest.mark.parametrize("playbin", ["playbin", "playbin3"])
@pytest.mark.parametrize(
    ("producer_mode", "video_filter", "video_sink", "arrives_in_cuda"),
    [
        ("mmap", "", f"{SYSTEM} ! {CHECK}", False),
        ("mmap", "identity", f"{SYSTEM} ! {CHECK}", False),
        ("mmap", SYSTEM, CHECK, False),
        ("mmap", "", CHECK, True),
        ("host", "", f"{CUDA} ! {CHECK}", True),
    ],
    ids=["host-sink", "host-sink-after-a-filter", "host-filter", "any-sink", "cuda-sink"],
)
def test_playbin_gets_the_memory_that_its_output_takes(
    lab, playbin, producer_mode, video_filter, video_sink, arrives_in_cuda
):
    lab.producer("is-live=true", f"sync=true ipc-mode={producer_mode}")
    description = f"{playbin} uri=cudaipc://{lab.address} video-sink={quoted(video_sink)}"
    if video_filter:
        description += f" video-filter={quoted(video_filter)}"
    player = lab.process("player").launch(description)
    player.wait_until(lambda: len(player.frames) >= 3, "three frames")
    assert {(frame["cuda"], frame["problem"]) for frame in player.frames} == {(arrives_in_cuda, "")}


@pytest.mark.parametrize("decodebin", ["uridecodebin", "uridecodebin3"])
@pytest.mark.parametrize(("options", "output"), [("caps=video/x-raw", SYSTEM), ("", CUDA)])
def test_uridecodebin_gets_the_memory_that_its_caps_name(lab, decodebin, options, output):
    lab.producer("is-live=true", "sync=true")
    description = f"{decodebin} uri=cudaipc://{lab.address} {options} ! {output} ! {CHECK}"
    player = lab.process("player").launch(description)
    player.wait_until(lambda: len(player.frames) >= 3, "three frames")
    assert {(frame["cuda"], frame["problem"]) for frame in player.frames} == {(output == CUDA, "")}
