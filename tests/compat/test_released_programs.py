"""What was built or written for the release works on today's library, plugin and package."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from builds import environment, libraries_used_by, start_in_one_process
from harness import NO_GPU, QUICK, require_words
from workers import Program

pytestmark = pytest.mark.released

either_order = pytest.mark.parametrize("first", ["plugin", "package"])

# The release's tests of the Python package. Those of test_python_gpu.py need a GPU.
PYTHON_TESTS = [
    "test_python.py",
    "test_python_memory.py",
    "test_python_metas.py",
    "test_python_store.py",
    "test_python_streams.py",
]
# A test may be left out only if it uses a private name, or asserts a fault that has been corrected.
LEFT_OUT = {
    "test_python.py": {
        "test_spawned_workers_share_a_pickled_store": (
            "It wants pickle to refuse a store's Frame, which kept workers from returning one."
        ),
    },
    "test_python_store.py": {
        "test_a_batchs_error_names_its_stream_and_the_reader_stays_usable": (
            "It has a reader go on with a store that came back with other caps, which is now "
            "StreamChanged."
        ),
    },
    "test_python_metas.py": {
        "test_integers_in_a_list_are_all_as_wide_as_the_widest": "It calls _structure.write.",
        "test_damaged_text_from_a_peer_is_given_as_bytes_or_values_and_never_raises": (
            "It calls _metas.decode."
        ),
    },
}
# This one needs a kernel of 100 ms to be still running, which a busy machine may deny it.
ASSERTS_A_TIME = "a_context_is_unused_once_its_last_memory_is_freed"
PRIVATE_IMPORT = "from cudaipc import _metas, _structure\n"


def require_claims(lab, release, today, name):
    """Runs each claim of one of the release's C++ test programs, as it was compiled then."""
    program = release.folder / f"tests/capi/{name}"
    source = {"cpp-checks": "checks.cpp", "stream-checks": "stream_checks.cpp"}[name]
    text = (release.sources / "tests/capi" / source).read_text()
    claims = re.findall(r"(?m)^ +CLAIM\((\w+)\)", text)
    assert claims
    loaded = Program(
        lab, program, env=lab.environment() | {"LD_TRACE_LOADED_OBJECTS": "1"}
    ).finish()
    assert (
        f"libcudaipc.so.1 => {lab.runtime.build / 'lib'}" in loaded and today.engine.name in loaded
    )
    for number, claim in enumerate(each for each in claims if each != ASSERTS_A_TIME):
        assert (
            Program(lab, program, claim, f"{lab.address}{number}", lab.transport.mode).finish()
            == ""
        )


@pytest.mark.transports(*NO_GPU)
def test_a_released_cpp_program_runs_on_todays_library(lab, release, today):
    require_claims(lab, release, today, "cpp-checks")


@pytest.mark.transports("sim-mmap")
def test_a_released_cpp_program_with_streams_runs_on_todays_library(lab, release, today):
    require_claims(lab, release, today, "stream-checks")


@pytest.mark.transports(*NO_GPU)
def test_a_released_c_program_runs_on_todays_library(lab, release):
    peer = release.folder / "tests/capi/c-peer"
    Program(lab, peer, "produce", lab.address, lab.transport.mode, "NV12", 320, 240, 30)
    received = Program(lab, peer, "consume", lab.address).finish().splitlines()
    assert received == [f"{n} NV12 320 240 {n * 40_000_000}" for n in range(30)]


@pytest.mark.timeout(1200)  # Each of the release's tests has its own.
@pytest.mark.parametrize("name", PYTHON_TESTS)
def test_the_released_python_tests_pass_on_todays_package(release, today, tmp_path, name):
    shutil.copytree(release.sources / "tests", tmp_path / "tests")
    shutil.copy(release.sources / "pytest.ini", tmp_path)
    file = tmp_path / "tests" / name
    text = file.read_text().replace(PRIVATE_IMPORT, "")
    for test in LEFT_OUT.get(name, ()):
        assert f"def {test}(" in text
        text = text.replace(f"def {test}(", f"def left_out_{test}(")
    file.write_text(text)

    # Today's build, in the folders where the release's harness looks.
    build = tmp_path / "build"
    (build / "tests").mkdir(parents=True)
    for part in ("gst", "lib", "python", "tools"):
        (build / part).symlink_to(today.folder / part)
    for part in ("kit", "sim"):
        (build / "tests" / part).symlink_to(today.folder / "tests/support" / part)

    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "not slow and not gpu", file],
        cwd=tmp_path,
        env=os.environ | {"CUDAIPC_BUILD": str(build), "PYTHONPATH": str(today.folder / "python")},
        check=False,
    )
    assert result.returncode == 0, "see the captured output"


@either_order
@pytest.mark.transports(*QUICK)
def test_todays_package_and_the_released_plugin_share_a_process(lab, release, today, first):
    process = start_in_one_process(lab, plugin=release, package=today, first=first)
    assert libraries_used_by(process) == {release.library, today.engine}


@either_order
@pytest.mark.transports(*QUICK)
def test_the_released_package_and_todays_plugin_share_a_process(lab, release, today, first):
    process = start_in_one_process(lab, plugin=today, package=release, first=first)
    assert libraries_used_by(process) == {release.library, today.engine}


@pytest.mark.transports("host")
def test_a_program_on_the_released_library_can_load_todays_plugin_and_package(lab, release, today):
    process = start_in_one_process(lab, today, today, "plugin", library=release.library)
    assert libraries_used_by(process) == {release.library, today.engine}


@pytest.mark.transports("host")
def test_the_released_plugin_is_refused_in_a_program_on_todays_library(lab, release, today):
    script = "import ctypes, sys; [ctypes.CDLL(name) for name in sys.argv[1:]]"
    command = [sys.executable, "-c", script, today.library, release.plugin]
    program = Program(lab, *command, env=environment(lab, today, today), status=1)
    program.finish()
    require_words(program.stderr, "version `CUDAIPC_PRIVATE' not found", "libgstcudaipc.so")
