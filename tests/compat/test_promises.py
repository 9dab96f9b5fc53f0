"""The references and the C header keep every promise of the release's."""

import re
import subprocess
from pathlib import Path

import pytest

from promises import broken_promises

REFERENCES = Path(__file__).parent / "references"
# The header says that these may gain fields at their end, as may any with a struct_size.
GROWING_STRUCTS = ("cudaipc_frame_info", "cudaipc_batch_info")

ELEMENT = "video/x-raw\nformat: { RGB, BGR }\n\nmode: Enum\n  0: a\n\nkind: Enum\n  0: a\n  1: b\n"
PYTHON = "class A(Error)\n  get(self, index, timeout=None, *, size)\n  shape\ndef wait(all)\n"
WIRE = "# A comment.\nhello 20 26\n    04 6e\nwake 22\n"
SAMPLES = {"cudaipcsink.txt": ELEMENT, "python-cudaipc.txt": PYTHON, "wire-v1.txt": WIRE}


def broken_by(old, new):
    (name,) = [name for name, text in SAMPLES.items() if old in text]
    return broken_promises(name, SAMPLES[name], SAMPLES[name].replace(old, new, 1))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("RGB, BGR", "RGB, GRAY8, BGR"),
        ("  1: b\n", "  1: b\n  2: c\n"),
        ("video/x-raw", "other/tensors\nvideo/x-raw"),
        ("*, size", "*, dtype=None, size=0"),
        ("timeout=None", "timeout=None, copy=False"),
        ("A(Error)", "A(Error, KeyError)"),
        ("def wait", "def serve(path)\ndef wait"),
        ("wake 22\n", "wake 22\nleave 23\n"),
        ("A comment", "Another comment"),
    ],
)
def test_an_addition_breaks_no_promise(old, new):
    assert broken_by(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("RGB, BGR", "RGB", "video/x-raw has format BGR"),
        ("mode: Enum\n  0: a", "mode: Enum\n  1: a", "mode: Enum has 0: a"),
        ("timeout=None", "timeout=5", "A.get takes timeout=None"),
        ("timeout=None", "copy=False, timeout=None", "A.get takes timeout at position 2"),
        ("*, size", "*, size, dtype", "A.get works without dtype"),
        ("  shape", "  shape(self)", "attribute A.shape"),
        ("A(Error)", "A()", "A derives from Error"),
        ("04 6e", "04 6f", "hello 20 26 04 6e"),
        ("04 6e", "04 6e\n    00", "hello 20 26 04 6e"),
    ],
)
def test_a_change_is_named(old, new, broken):
    assert broken_by(old, new) == [broken]


@pytest.mark.released
def test_the_references_have_only_gained(release):
    tests = release.sources / "tests"
    files = [*tests.glob("references/*.txt"), tests / "unit/wire-v1.txt"]
    assert len(files) == 6
    broken = {
        file.name: broken_promises(
            file.name, file.read_text(), (REFERENCES / file.name).read_text()
        )
        for file in files
    }
    assert {name: promises for name, promises in broken.items() if promises} == {}


def layout_program(header):
    """C that prints the layouts and constants that `header` has, and declares its functions."""
    code = re.sub(r"(?s)/\*.*?\*/", "", header)
    figures = re.findall(r"\b(CUDAIPC_\w+) = ", code)
    figures += re.findall(r"#define (CUDAIPC_(?!H\b)\w+(?<!_INIT)) ", code)
    for body, name in re.findall(r"(?s)typedef struct \w+ {(.*?)} (\w+);", code):
        if "struct_size" not in body and name not in GROWING_STRUCTS:
            figures.append(f"sizeof({name})")
        for field in re.findall(r"(\w+)(?:\[\w+\])?;", body):
            figures += [f"offsetof({name}, {field})", f"sizeof((({name}*)0)->{field})"]
            if f"{name.upper()}_INIT" in code and field != "struct_size":
                figures.append(f"(({name}){name.upper()}_INIT).{field}")
    # A declaration that differs from the included header's does not compile.
    functions = re.findall(r"(?m)^(?!typedef)\w[\w *]* cudaipc_\w+\([^;]*;", code)
    assert len(functions) > 30 and len(figures) > 200
    prints = [f'printf("{each} = %lld\\n", (long long)({each}));' for each in figures]
    includes = ["#include <cudaipc.h>", "#include <stdio.h>"]
    return "\n".join([*includes, *functions, "int main(void) {", *prints, "}"])


@pytest.mark.released
def test_the_c_header_keeps_its_layouts_constants_defaults_and_functions(release, today, tmp_path):
    source, program = tmp_path / "layout.c", tmp_path / "layout"
    source.write_text(layout_program((release.sources / "lib/include/cudaipc.h").read_text()))

    def figures(build):
        subprocess.run(["cc", f"-I{build.sources}/lib/include", source, "-o", program], check=True)
        return subprocess.check_output([program], text=True).splitlines()

    assert figures(today) == figures(release)
