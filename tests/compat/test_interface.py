"""The public interface is what references/ records. CONTRIBUTING.md says how to update it."""

import importlib
import inspect
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.inspection import inspect_element
from workers import needs

REFERENCES = Path(__file__).parent / "references"
UPDATING = os.environ.get("CUDAIPC_UPDATE_REFERENCES") == "1"
# The base classes' properties change with GStreamer, but these have defaults that are our choice.
CHOSEN = ("async", "do-timestamp", "enable-last-sample", "max-lateness", "qos", "sync")
MADE_BY_THE_PACKAGE = ("Batch", "Frame", "Pin", "Plane")


def require_reference(name, lines, adapt=lambda text: text):
    file = REFERENCES / name
    text = "".join(f"{line}\n" for line in lines)
    if UPDATING:
        file.write_text(text)
    assert adapt(text) == adapt(file.read_text()), f"see {file} and CONTRIBUTING.md"


def inherited(side, env):
    one, other = (inspect_element(kind + side, env).properties for kind in ("fake", "file"))
    return one.keys() & other.keys()


def describe_element(element, left_out):
    yield from element.pads
    for name, spec in sorted(element.properties.items()):
        if name in left_out:
            continue
        yield f"\n{name}: {spec.type}"
        for label in ("range", "default", "flags"):
            if getattr(spec, label):
                yield f"  {label}: {getattr(spec, label)}"
        yield from (f"  {number}: {nick}" for nick, number in spec.values.items())
        yield from (f"  field: {field}" for field in spec.fields)


@pytest.mark.parametrize("suffix", ["", "2"], ids=["plain", "numbered"])
@pytest.mark.parametrize("side", ["sink", "src"])
def test_an_element_has_the_recorded_properties_and_pads(runtime, side, suffix):
    env = runtime.environment("none")
    lacks_vuya = runtime.gstreamer_version < (1, 26)
    assert not (UPDATING and lacks_vuya), "record the references with GStreamer 1.26 or later"
    element = inspect_element(f"cudaipc{side}{suffix}", env)
    assert element.plugin == "cudaipc"
    require_reference(
        f"cudaipc{side}.txt",
        describe_element(element, inherited(side, env) - set(CHOSEN)),
        lambda text: text.replace(", VUYA", "") if lacks_vuya else text,
    )


def test_the_overlay_has_the_recorded_properties_and_pads(runtime):
    env = runtime.environment("none")
    lacks_vuya = runtime.gstreamer_version < (1, 26)
    require_reference(
        "cudaipcoverlay.txt",
        describe_element(inspect_element("cudaipcoverlay", env), {"name", "parent", "qos"}),
        lambda text: text.replace(", VUYA", "") if lacks_vuya else text,
    )


def formats(element):
    return set(re.findall(r"\w+", " ".join(re.findall(r"format: {(.*?)}", str(element.pads)))))


@pytest.mark.parametrize("name", ["cudaipcsink", "cudaipcsrc"])
def test_every_stock_property_and_format_is_kept(runtime, name):
    stock = inspect_element(name, runtime.environment("sim", "stock"))
    ours = inspect_element(name, runtime.environment("none"))
    assert (stock.plugin, ours.plugin) == ("nvcodec", "cudaipc")
    assert {"address", "cuda-device-id"} < stock.properties.keys() <= ours.properties.keys()
    for key, theirs in stock.properties.items():
        mine = ours.properties[key]
        assert (key, mine.type, mine.range) == (key, theirs.type, theirs.range)
        assert theirs.values.items() <= mine.values.items(), key
        for ability in ("writable", "PLAYING"):
            assert ability in mine.flags or ability not in theirs.flags, key
    assert "NV12" in formats(stock) and formats(stock) <= formats(ours)


def test_the_library_exports_the_recorded_symbols_and_versions(runtime):
    listing = ["nm", "--dynamic", "--defined-only", runtime.build / "lib/libcudaipc.so.1"]
    table = subprocess.check_output(listing, text=True)
    symbols = [line.split()[-1] for line in table.splitlines()]
    require_reference("c-symbols.txt", sorted(symbols))


def signature(function):
    """Annotations are left out: callers do not depend on their spelling."""
    whole = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    return str(whole.replace(parameters=parameters, return_annotation=whole.empty))


def describe_class(name, kind):
    ancestors = [each for each in kind.__mro__[1:] if not each.__name__.startswith("_")]
    yield f"class {name}({', '.join(each.__name__ for each in ancestors if each is not object)})"
    members = {}
    for each in reversed(kind.__mro__):
        if each.__module__.startswith("cudaipc"):
            members |= dict.fromkeys(inspect.get_annotations(each)) | dict(vars(each))
    if name in MADE_BY_THE_PACKAGE:
        del members["__init__"]
    for key, member in sorted(members.items()):
        # Methods that Python generates differ between its versions.
        written = inspect.isfunction(member) and "cudaipc" in member.__code__.co_filename
        if written and (key.endswith("__") or not key.startswith("_")):
            yield f"  {key}{signature(member)}"
        elif not key.startswith("_"):
            yield f"  {key}"


@pytest.mark.parametrize(
    "name",
    ["cudaipc", *(pytest.param(f"cudaipc.{each}", marks=needs(each)) for each in ("ray", "torch"))],
)
def test_the_python_package_has_the_recorded_names(name):
    module = importlib.import_module(name)
    lines = []
    # Some names are imported only on use.
    exported = {key: getattr(module, key) for key in getattr(module, "__all__", ())}
    for key, value in sorted((vars(module) | exported).items()):
        if not key.startswith("_") and getattr(value, "__module__", None) == name:
            is_class = inspect.isclass(value)
            lines += describe_class(key, value) if is_class else [f"def {key}{signature(value)}"]
    require_reference(f"python-{name}.txt", lines)
