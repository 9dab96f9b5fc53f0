"""The C and C++ interfaces, and every pairing of GStreamer, C and Python."""

import re
import subprocess
from pathlib import Path

import pytest

import workers
from workers import Program

ROOT = Path(__file__).parents[2]
HEADER = ROOT / "lib/include/cudaipc.h"
FRAMES = 30
KINDS = ["gstreamer", "c", "python"]


def claims_in(source):
    return re.findall(r"^ +CLAIM\((\w+)\)", (ROOT / "tests/capi" / source).read_text(), re.M)


def consume_in_python(lab):
    for frame in workers.subscriber(lab):
        if workers.is_stamped(frame):
            print(frame.index, frame.format, frame.width, frame.height, frame.pts)


def start_producer(lab, kind, format, width, height):
    if kind == "gstreamer":
        caps = lab.caps(format, width, height, rate="25/1")
        lab.producer(f"num-buffers={FRAMES}", "wait-for-clients=1 max-stall-ms=-1", caps=caps)
    elif kind == "c":
        peer = lab.runtime.build / "tests/capi/c-peer"
        Program(
            lab, peer, "produce", lab.address, lab.transport.mode, format, width, height, FRAMES
        )
    else:
        workers.start_producer(lab, FRAMES, format=format, width=width, height=height)


def right_frames(lab, kind):
    """The number, format, size and timestamp of each frame that had the right bytes."""
    if kind == "gstreamer":
        consumer = lab.consumer("delivery=lossless timestamps=original", "record=true")
        consumer.finish_at_eos()
        fields = ("number", "format", "width", "height", "pts")
        return [" ".join(str(frame[field]) for field in fields) for frame in consumer.frames]
    if kind == "c":
        consumer = Program(lab, lab.runtime.build / "tests/capi/c-peer", "consume", lab.address)
    else:
        consumer = workers.start(lab, consume_in_python)
    return consumer.finish().splitlines()


@pytest.mark.parametrize("consumer", KINDS)
@pytest.mark.parametrize("producer", KINDS)
@pytest.mark.parametrize("picture", [("RGB", 37, 21), ("NV12", 320, 240)], ids=["RGB", "NV12"])
def test_every_pairing_is_byte_exact(lab, producer, consumer, picture):
    start_producer(lab, producer, *picture)
    size = " ".join(map(str, picture))
    assert right_frames(lab, consumer) == [f"{n} {size} {n * 40_000_000}" for n in range(FRAMES)]


@pytest.mark.sanitize
@pytest.mark.parametrize("claim", claims_in("checks.cpp"))
def test_in_cpp(lab, claim):
    checks = lab.runtime.build / "tests/capi/cpp-checks"
    assert Program(lab, checks, claim, lab.address, lab.transport.mode).finish() == ""


@pytest.mark.sanitize
@pytest.mark.transports("host")
@pytest.mark.parametrize("claim", claims_in("meta_checks.cpp"))
def test_metas_as_values_in_cpp(lab, claim):
    checks = lab.runtime.build / "tests/capi/meta-checks"
    assert Program(lab, checks, claim, lab.address, lab.transport.mode).finish() == ""


@pytest.mark.sanitize
@pytest.mark.transports("host")
@pytest.mark.parametrize("claim", claims_in("watch_checks.cpp"))
def test_histories_discovery_and_health_in_cpp(lab, claim):
    checks = lab.runtime.build / "tests/capi/watch-checks"
    assert Program(lab, checks, claim, lab.address, lab.transport.mode).finish() == ""


# These make the driver fail, or leave a kernel running.
SIMULATED_ONLY = (
    "a_frame_whose_copy_fails_comes_with_the_next_call",
    "a_last_frame_that_is_never_written_is_not_the_end_of_the_stream",
    "a_write_that_fails_during_a_close_is_not_the_end_of_the_stream",
)


@pytest.mark.sanitize
@pytest.mark.transports("sim-mmap", "gpu-mmap")
@pytest.mark.parametrize("claim", claims_in("stream_checks.cpp"))
def test_with_streams_in_cpp(lab, claim):
    if claim in SIMULATED_ONLY and lab.transport.driver == "gpu":
        pytest.skip("needs the simulated driver")
    checks = lab.runtime.build / "tests/capi/stream-checks"
    assert Program(lab, checks, claim, lab.address, lab.transport.mode).finish() == ""


@pytest.mark.sanitize
def test_the_kernels_source_copies_exactly_when_run_on_the_cpu(runtime):
    assert subprocess.run(runtime.build / "tests/capi/kernel-checks", check=False).returncode == 0


def test_the_library_exports_the_headers_functions_with_a_version(runtime):
    library = runtime.build / "lib/libcudaipc.so.1"
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    exported = set(re.findall(r" T (cudaipc_\w+)@@CUDAIPC_1(?:\.\d+)?$", symbols, re.M))
    code = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.S)
    assert exported == set(re.findall(r"(cudaipc_\w+)\(", code))


@pytest.mark.parametrize("language", [["c", "-std=c99"], ["c++", "-std=c++11"]], ids=["C", "C++"])
def test_the_header_stands_alone_in_strict_old_compilers(language):
    names = ("subscriber", "publisher", "publish", "store")
    uses = [
        f"cudaipc_{name}_options {name} = CUDAIPC_{name.upper()}_OPTIONS_INIT;" for name in names
    ]
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-include", HEADER]
    result = subprocess.run(
        ["cc", *flags, "-x", *language, "-"], input="\n".join(uses), text=True, check=False
    )
    assert result.returncode == 0
