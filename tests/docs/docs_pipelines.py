"""Checks the names in a gst-launch-1.0 command, without running it."""

import functools
import os
import re
import shlex

from harness.inspection import inspect_element

# Real elements that need a GPU, a display or a plugin that the tests do without.
MAY_BE_ABSENT = re.compile(r"nv(h26[45]|av1)(dec|enc)|cuda(convert|scale|convertscale|compositor)")


@functools.cache
def _element(runtime, name):
    """The simulated driver makes cudaupload and its kin appear; ./run's registry has the rest."""
    if name.startswith("cudaipc"):
        return inspect_element(name, runtime.environment("none"))
    if name.startswith("cuda"):
        return inspect_element(name, runtime.environment("sim", "stock"))
    return inspect_element(name, dict(os.environ))


def check_pipeline(runtime, command):
    description = command.split("gst-launch-1.0", 1)[-1]
    element = name = None
    for word in shlex.split(description):
        key, is_setting, value = word.partition("=")
        if word in ("&", "&&", "|", ";", ">"):
            return
        if word.startswith("-"):
            continue
        if not re.fullmatch(r"[a-z][\w-]*", key):  # a link, caps or a pad
            element = None
        elif not is_setting:
            name, element = word, _element(runtime, word)
            assert element or MAY_BE_ABSENT.fullmatch(name), f"there is no element {name}"
        elif element:
            assert key in element.properties, f"{name} has no property {key}"
            values = element.properties[key].values
            known = [*values, *map(str, values.values())]
            assert not values or value in known, f"{name}'s {key} cannot be {value}"
