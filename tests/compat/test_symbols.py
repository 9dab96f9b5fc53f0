"""What each binary exports, and parts of different builds in one process."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workers
from builds import Build, libraries_used_by, start_in_one_process
from harness import NO_GPU, QUICK, require_words

ROOT = Path(__file__).parents[2]
needs_sources = pytest.mark.skipif(not (ROOT / "lib/base").exists(), reason="needs the sources")
either_order = pytest.mark.parametrize("first", ["plugin", "package"])


@pytest.fixture
def other(today, tmp_path):
    return today.as_if_from_other_sources(tmp_path)


def symbols(file, which):
    table = subprocess.check_output(["nm", "--dynamic", "--demangle", which, file], text=True)
    return [line[19:] for line in table.splitlines() if line[17] != "A"]


def names_of(symbol):
    """A symbol's own name in namespace cudaipc, and those of the classes that it is a member of."""
    return re.search(r"cudaipc::([\w:]+)", symbol)[1].split("::")


@needs_sources
def test_the_engine_exports_only_what_is_marked_and_under_its_own_version(today):
    headers = "".join(file.read_text() for file in ROOT.glob("lib/**/*.hpp"))
    marked = set(re.findall(r"(?:class|struct) CUDAIPC_EXPORT (\w+)", headers))
    marked |= set(re.findall(r"CUDAIPC_EXPORT [^;{]*?\s(\w+)[(;]", headers))
    exported = symbols(today.engine, "--defined-only")
    assert [symbol for symbol in exported if marked.isdisjoint(names_of(symbol))] == []
    versions = {symbol.rpartition("@@")[2] for symbol in exported}
    assert versions == {f"CUDAIPC_PRIVATE_{today.source_hash}"}
    # Version 1.0 exported 591. Before raising this, see whether a whole class need be marked.
    assert len(set(exported)) <= 420


def test_no_other_binary_exports_a_private_symbol(today):
    assert all(name.startswith("cudaipc_") for name in symbols(today.library, "--defined-only"))
    for file in (today.plugin, today.extension):
        ours = [name for name in symbols(file, "--defined-only") if re.search(r"\bcudaipc", name)]
        assert ours == [], file
        assert not any(name.startswith("cudaipc_") for name in symbols(file, "--undefined-only"))


@pytest.mark.parametrize("part", ["engine", "library"])
def test_a_library_stays_loaded_and_calls_its_own_functions_directly(today, part):
    file = getattr(today, part)
    shown = subprocess.check_output(["readelf", "--wide", "--dynamic", "--relocs", file], text=True)
    assert "NODELETE" in shown
    table = subprocess.check_output(["nm", "--dynamic", file], text=True)
    functions = set(re.findall(r" T (\w+)", table))
    # A call that the loader has to resolve has a relocation that names the function.
    assert functions and not functions & set(re.findall(r"\w+", shown))


@needs_sources
def test_the_hash_is_that_of_the_sources_and_any_edit_changes_it(today, tmp_path):
    def hash_of(folder):
        script = ROOT / "scripts/hash-sources.py"
        return subprocess.check_output([sys.executable, script, folder], text=True).split()[0]

    copy = shutil.copytree(ROOT / "lib", tmp_path / "lib")
    hashes = [hash_of(copy)]
    assert hashes == [today.source_hash]
    for name in ("base/error.cpp", "base/error.hpp", "include/cudaipc.h", "meson.build"):
        (copy / name).write_text((copy / name).read_text() + "\n")
        hashes.append(hash_of(copy))
    assert len(set(hashes)) == len(hashes)


@either_order
@pytest.mark.transports(*NO_GPU, "gpu-legacy")
def test_a_package_and_a_plugin_of_one_build_share_an_engine(lab, today, tmp_path, first):
    # As a wheel does, the package has a copy of its own.
    wheel = Build(tmp_path)
    shutil.copytree(today.extension.parent, tmp_path / "python/cudaipc")
    (tmp_path / "lib").mkdir()
    shutil.copy(today.engine, tmp_path / "lib")
    used = libraries_used_by(start_in_one_process(lab, today, wheel, first))
    assert used == {today.engine if first == "plugin" else wheel.engine}


@pytest.mark.transports("sim-legacy")
def test_a_c_program_shares_that_engine_too(lab, today):
    process = start_in_one_process(lab, today, today, "plugin", library=today.library)
    assert libraries_used_by(process) == {today.library, today.engine}


@either_order
@pytest.mark.transports(*QUICK)
def test_a_package_and_a_plugin_of_different_builds_each_use_their_own(lab, today, other, first):
    used = libraries_used_by(start_in_one_process(lab, today, other, first))
    assert used == {today.engine, other.engine}


@pytest.mark.transports("host")
def test_an_engine_of_another_build_is_refused_even_under_the_right_name(lab, today, other):
    shutil.copy(today.engine, other.engine)
    env = lab.environment() | {"PYTHONPATH": str(other.folder / "python")}
    program = workers.Program(lab, sys.executable, "-c", "import cudaipc", env=env, status=1)
    program.finish()
    require_words(
        program.stderr, "ImportError", f"CUDAIPC_PRIVATE_{other.source_hash}", "not found"
    )
