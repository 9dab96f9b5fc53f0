"""Runs the project's command-line programs in a lab."""

import contextlib
import fcntl
import functools
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from .runtime import _system_plugin
from .watchdog import PATIENCE

DATA = Path(__file__).parent.parent / "data"
CLIP = DATA / "clip-1080p.mp4"
PROGRAMS = {"cudaipc": "tools/cudaipc/cudaipc", "demo": "tools/demo/cudaipc-demo"}
# What the programs use beyond the plugins of every other test.
MORE_PLUGINS = (
    "audiotestsrc",
    "avi",
    "codecalpha",
    "debug",
    "debugutilsbad",
    "jpeg",
    "libav",
    "png",
    "videocrop",
    "vpx",
)
# Elements that some installations lack, and the plugin of each.
OPTIONAL_ELEMENTS = {"capssetter": "debug", "jpegenc": "jpeg", "vp8enc": "vpx", "vp9enc": "vpx"}


def has_plugin(name):
    return _system_plugin(name) is not None


def skip_without(*plugins):
    for plugin in plugins:
        if not has_plugin(plugin):
            pytest.skip(f"this GStreamer has no {plugin} plugin")


def can_decode_h264(lab):
    return lab.transport.driver == "gpu" or has_plugin("libav")


@functools.cache
def _more_plugins(folder):
    folder.mkdir(exist_ok=True)
    for file in filter(None, map(_system_plugin, MORE_PLUGINS)):
        with contextlib.suppress(FileExistsError):
            (folder / file.name).symlink_to(file)
    return folder


@functools.cache
def _environment(runtime, driver, plugins):
    env = runtime.environment(driver, plugins)
    env["GST_PLUGIN_SYSTEM_PATH"] += f":{_more_plugins(runtime.folder / 'tool-plugins')}"
    warm = env["GST_REGISTRY"]
    env["GST_REGISTRY"] += ".tools"
    with open(f"{warm}.tools.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(env["GST_REGISTRY"]):
            # Extending the warm registry spares a second scan of nvcodec, which is slow on a GPU.
            shutil.copy(warm, env["GST_REGISTRY"])
            scan = env | {"GST_REGISTRY_UPDATE": "yes", "LSAN_OPTIONS": "detect_leaks=0"}
            subprocess.run(["gst-inspect-1.0", "--exists", "pngenc"], env=scan, check=True)
    return env


def _how(lab, program, arguments, plugins, env):
    path = lab.runtime.build / PROGRAMS[program] if program in PROGRAMS else program
    return {
        "args": [path, *arguments],
        "env": _environment(lab.runtime, lab.transport.driver, plugins) | (env or {}),
        "cwd": lab.folder,
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }


def run(lab, program, *arguments, status=0, plugins="ours", env=None, **more):
    """Runs a program to its end, and requires this exit status."""
    how = _how(lab, program, arguments, plugins, env) | more
    result = subprocess.run(**how, timeout=2 * PATIENCE, check=False, errors="surrogateescape")
    assert result.returncode == status, f"{result.stdout}\n{result.stderr}"
    return result


def start(lab, program, *arguments, plugins="ours", env=None, **more):
    """Starts a program, for a `with` block at whose end it is killed."""
    child = subprocess.Popen(**_how(lab, program, arguments, plugins, env) | more, bufsize=0)
    return _killing(child)


@contextlib.contextmanager
def _killing(child):
    with child:
        try:
            yield child
        finally:
            child.kill()


@contextlib.contextmanager
def running(lab, program, *arguments, status=0, **how):
    """Runs a program during a `with` block, then interrupts it and requires this exit status."""
    with start(lab, program, *arguments, **how) as child:
        yield child
        child.send_signal(signal.SIGINT)
        assert child.wait(PATIENCE) == status, child.stderr and child.stderr.read()


def read_line(child):
    assert select.select([child.stdout], [], [], PATIENCE)[0], "the program printed nothing"
    line = child.stdout.readline()
    assert line, child.stderr and child.stderr.read()
    return os.fsdecode(line)


def record(lab, description, name):
    """Writes what the pipeline `description` gives into a file in the lab's folder."""
    skip_without(*(plugin for name, plugin in OPTIONAL_ELEMENTS.items() if name in description))
    run(lab, "gst-launch-1.0", "-q", *description.split(), "!", "filesink", "location=recording")
    return (lab.folder / "recording").rename(lab.folder / name)


def environment(lab):
    """For a shell in which a user would run the programs."""
    return _how(lab, "sh", (), "ours", None)["env"]
