"""The check of the include order in ./run lint."""

import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/include_order.py"

pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="needs a checkout")


def violations(root, name, include, header):
    for path, text in ((header, ""), (name, f"#include <memory>\n#include {include}\n")):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return list(runpy.run_path(SCRIPT)["violations"](root, [root / name]))


@pytest.mark.parametrize(
    ("name", "include", "header"),
    [
        ("lib/cuda/a.hpp", '"wire/b.hpp"', "lib/wire/b.hpp"),
        ("lib/memory/a.cu", '"b.hpp"', "lib/memory/b.hpp"),
        ("lib/session/compat/a.cpp", '"session/b.hpp"', "lib/session/b.hpp"),
        ("decode/nvdec/a.cpp", '"preprocess/b.hpp"', "lib/preprocess/b.hpp"),
        ("gst/cudaipc/sink/a.cpp", '"cudaipc/b.hpp"', "gst/cudaipc/b.hpp"),
        ("tools/a.cpp", '"session/b.hpp"', "lib/session/b.hpp"),
    ],
)
def test_an_include_that_follows_the_order_passes(tmp_path, name, include, header):
    assert violations(tmp_path, name, include, header) == []


@pytest.mark.parametrize(
    ("name", "include", "header"),
    [
        ("lib/wire/a.hpp", '"cuda/b.hpp"', "lib/cuda/b.hpp"),
        ("lib/wire/a.hpp", "<cuda/b.hpp>", "lib/cuda/b.hpp"),
        ("lib/base/a.cpp", '"../../tools/b.hpp"', "tools/b.hpp"),
        ("lib/preprocess/a.cu", '"frame/b.hpp"', "lib/frame/b.hpp"),
        ("lib/capi/a.cpp", '"decode/b.hpp"', "decode/b.hpp"),
        ("decode/a.cpp", '"session/consumer/b.hpp"', "lib/session/consumer/b.hpp"),
        ("gst/cudaipc/common/a.hpp", '"cudaipc/memory/b.hpp"', "gst/cudaipc/memory/b.hpp"),
        ("gst/cudaipc/src/a.cpp", '"cudaipc/sink/b.hpp"', "gst/cudaipc/sink/b.hpp"),
    ],
)
def test_an_include_against_the_order_is_named_with_its_line(tmp_path, name, include, header):
    (text,) = violations(tmp_path, name, include, header)
    assert text.startswith(f"{name}:2: ") and f"may not include {header}" in text


def test_a_new_folder_must_be_given_a_place(tmp_path):
    (text,) = violations(tmp_path, "lib/new/a.cpp", '"base/b.hpp"', "lib/base/b.hpp")
    assert "lib/new has no place" in text
