"""The architecture page cites only files, names and threads that the sources have."""

import re

import pytest

from docs_pages import ROOT

pytestmark = pytest.mark.skipif(not (ROOT / "meson.build").exists(), reason="needs a checkout")

PAGE = (ROOT / "docs/contribute/architecture.md").read_text()
CITED = set(re.findall(r"`([^`]+)`", PAGE))


def code_of(*paths):
    """Without comments, in which an old name may linger."""
    return re.sub(r"//.*", "", "\n".join(path.read_text() for path in paths))


@pytest.fixture(scope="module")
def sources():
    folders = ("lib", "decode", "gst")
    return code_of(*(path for name in folders for path in ROOT.glob(f"{name}/**/*.[ch]pp")))


def test_each_cited_path_exists():
    paths = [each for each in CITED if "/" in each]
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_each_cited_class_exists(sources):
    classes = {each for each in CITED if re.fullmatch(r"[A-Z][a-z]\w+", each)}
    assert classes
    assert (
        classes - set(re.findall(r"\b(?:class|struct) (?:CUDAIPC_EXPORT )?(\w+)", sources)) == set()
    )


def test_each_cited_function_is_defined_in_the_file_named_beside_it():
    places = re.findall(r"\| (`[^|]+`) in `(\S+\.cpp)` \|", PAGE)
    checked = set()
    for names, path in places:
        code = code_of(ROOT / path)
        for name in re.findall(r"`([^`]+)`", names):
            owner, _, function = name.rpartition("::")
            defined_as = function if re.search(rf"\bclass {owner} ", code) else name
            assert re.search(rf"(?m)^ {{0,2}}\S.* {defined_as}\(", code), f"{name} in {path}"
            checked.add(name)
    assert checked >= {each for each in CITED if "::" in each}


def test_the_table_of_threads_is_complete(sources):
    started = re.findall(
        r'(?:start_helper_thread\(|WorkQueue \w+\{|thread_name = )"([\w-]+)"', sources
    )
    assert set(re.findall(r"(?m)^\| `(cudaipc-\w+)` \|", PAGE)) == set(started) != set()
