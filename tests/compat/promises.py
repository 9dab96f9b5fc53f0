"""Splits a reference into single promises, so that an addition never looks like a change.

A signature or a list of formats is one line of a reference, but one promise for each parameter or
format. A later interface is compatible if it makes every promise that an earlier one made.
"""

import ast
import re


def _in_sections(lines):
    """Pairs each indented line with the heading above it, and each heading with None."""
    heading = None
    for line in filter(None, lines):
        if line.startswith(" "):
            yield heading, line.strip()
        else:
            heading = line
            yield heading, None


def _of_element(text):
    pads, _, properties = text.partition("\n\n")
    media = ""
    for line in pads.splitlines():
        media = line if re.match(r"[\w-]+/", line) else media
        if formats := re.fullmatch(r"format: { (.*) }", line):
            yield from (f"{media} has format {each}" for each in formats[1].split(", "))
        else:
            yield f"{media} has {line}"
    for name, line in _in_sections(properties.splitlines()):
        yield f"{name} has {line}" if line else name


def _parameters(signature):
    """The name, position and default of each. Either of the last two may be None."""
    listed = ast.parse(f"def f({signature}): pass").body[0].args
    positional = listed.posonlyargs + listed.args
    defaults = [None] * (len(positional) - len(listed.defaults)) + listed.defaults
    for position, (each, default) in enumerate(zip(positional, defaults, strict=True)):
        yield each.arg + " only by position" * (each in listed.posonlyargs), position, default
    for each, default in zip(listed.kwonlyargs, listed.kw_defaults, strict=True):
        yield each.arg, None, default
    for stars, each in (("*", listed.vararg), ("**", listed.kwarg)):
        if each:
            yield stars, None, ast.Constant(None)


def _python_entries(text):
    """The kind, full name and text in brackets of each class, function and member."""
    for heading, member in _in_sections(text.splitlines()):
        kind, name, brackets = re.fullmatch(r"(class|def) (\w+)\((.*)\)", heading).groups()
        if member:
            key, brackets = re.fullmatch(r"(\w+)(?:\((.*)\))?", member).groups()
            kind, name = "attribute" if brackets is None else "def", f"{name}.{key}"
        yield kind, name, brackets


def _of_python(text):
    for kind, name, brackets in _python_entries(text):
        yield f"{kind} {name}"
        if kind == "class":
            yield from (f"{name} derives from {base}" for base in brackets.split(", ") if base)
        elif kind == "def":
            for key, position, default in _parameters(brackets):
                yield f"{name} takes {key}"
                if position is not None:
                    yield f"{name} takes {key} at position {position}"
                if default is not None:
                    yield f"{name} takes {key}={ast.unparse(default)}"


def _required_parameters(text):
    return {
        name: {key for key, _, default in _parameters(brackets) if default is None}
        for kind, name, brackets in _python_entries(text)
        if kind == "def"
    }


def _of_lines(text):
    """An indented line continues the one before."""
    lines = re.sub(r"\n +", " ", text).splitlines()
    return (line for line in lines if line and not line.startswith("#"))


def broken_promises(name, before, now):
    """What the reference called `name` promised in the text `before`, and no longer does."""
    is_python = name.startswith("python-")
    promises = _of_python if is_python else _of_element if name.startswith("cudaipc") else _of_lines
    broken = set(promises(before)) - set(promises(now))
    if is_python:
        required = _required_parameters(now)
        for function, keys in _required_parameters(before).items():
            added = required.get(function, set()) - keys
            broken |= {f"{function} works without {key}" for key in added}
    return sorted(broken)
