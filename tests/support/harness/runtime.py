"""Finds the built tree, and makes the environment of each child process."""

import fcntl
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .process import Process

# GStreamer's own plugins that tests may use. A short list keeps start-up fast, and keeps unrelated
# libraries away from the sanitizers.
SYSTEM_PLUGINS = (
    "app",
    "compositor",
    "coreelements",
    "isomp4",
    "matroska",
    "playback",
    "rawparse",
    "typefindfunctions",
    "videoconvertscale",
    "videoparsersbad",
    "videorate",
    "videotestsrc",
)

_COUNT_GPUS = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value
"""


@functools.cache
def has_gpu():
    if not any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")):
        return False
    probe = subprocess.run([sys.executable, "-c", _COUNT_GPUS], capture_output=True, check=False)
    return probe.returncode == 0


def _find_plugin(name, folders):
    for folder in filter(None, folders):
        for path in sorted(Path(folder).glob(f"libgst{name}.so")):
            return path
    return None


@functools.cache
def _system_plugin_folders():
    for variable in ("GST_PLUGIN_SYSTEM_PATH_1_0", "GST_PLUGIN_SYSTEM_PATH"):
        if os.environ.get(variable):
            return os.environ[variable].split(":")
    ask = ["pkg-config", "--variable=pluginsdir", "gstreamer-1.0"]
    env = os.environ | {"LD_PRELOAD": ""}  # it may be a Bash script, which a preloaded TSan crashes
    return [subprocess.check_output(ask, env=env, text=True).strip()]


def _system_plugin(name):
    return _find_plugin(name, _system_plugin_folders())


def _search_path(folders):
    return ":".join(str(folder) for folder in folders if folder)


class Runtime:
    """Keeps its registries in `folder`, which several processes may share."""

    def __init__(self, folder):
        if "CUDAIPC_BUILD" not in os.environ:
            raise RuntimeError("CUDAIPC_BUILD is not set: use ./run test or ./run exec")
        self.folder = Path(folder)
        self.build = Path(os.environ["CUDAIPC_BUILD"])
        self.pipeline_driver = self.build / "tests/support/kit/pipeline-driver"
        self.library_without_fences = self.build / "tests/support/no-fences/libcudaipc.so.1"
        self.plugin = _find_plugin(
            "cudaipc",
            [self.build / "gst/cudaipc", *os.environ.get("GST_PLUGIN_PATH", "").split(":")],
        )

    @functools.cached_property
    def gstreamer_version(self):
        ask = [self.pipeline_driver, "--gst-version"]
        text = subprocess.check_output(ask, env=self.environment("none"), text=True)
        return tuple(int(part) for part in text.split()[-1].split(".")[:2])

    def environment(self, driver, plugins="ours"):
        """The variables for a child, with a registry that is ready.

        `driver` is "none", "sim" or "gpu". `plugins` is "ours", "stock" (nvcodec without our
        plugin) or "both"; nvcodec is left out by default because it is slow to load on a real GPU.
        """
        home = self.folder / f"registry-{driver}-{plugins}"
        replaced = ("GST_PLUGIN_PATH", "GST_PLUGIN_SYSTEM_PATH", "GST_REGISTRY", "GST_TRACERS")
        env = {name: value for name, value in os.environ.items() if not name.startswith(replaced)}
        built = [
            self.build / "tests/support/kit",
            plugins != "stock" and self.plugin and self.plugin.parent,
        ]
        libraries = [
            driver == "sim" and self.build / "tests/support/sim",
            env.get("LD_LIBRARY_PATH"),
            # Loaded through a link, a plugin no longer finds its libraries by its own path.
            _system_plugin("coreelements").parent.parent,
        ]
        env |= {
            "LD_LIBRARY_PATH": _search_path(libraries),
            "GST_PLUGIN_SYSTEM_PATH": str(home / "plugins"),
            "GST_PLUGIN_PATH": _search_path(built),
            "GST_REGISTRY": str(home / "registry.bin"),
            # The scanner is not built with the sanitizers, and cannot load a plugin that is.
            "GST_REGISTRY_FORK": "no",
            "GST_DEBUG_NO_COLOR": "1",
            "G_DEBUG": "fatal-criticals",
        }
        if plugins != "ours":
            env["LSAN_OPTIONS"] = "detect_leaks=0"  # nvcodec leaks as it loads
        if driver == "none":
            env["CUDA_VISIBLE_DEVICES"] = ""
        if driver == "sim":
            env.pop("CUDA_VISIBLE_DEVICES", None)
        with home.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / "registry.bin").exists():
                self._make_registry(home, plugins, env)
        return env | {"GST_REGISTRY_UPDATE": "no"}

    def _make_registry(self, home, plugins, env):
        shutil.rmtree(home, ignore_errors=True)
        (home / "plugins").mkdir(parents=True)
        names = SYSTEM_PLUGINS + (() if plugins == "ours" else ("nvcodec",))
        for file in filter(None, map(_system_plugin, names)):
            (home / "plugins" / file.name).symlink_to(file)
        # What other people's plugins leak while they register is not this project's finding.
        scan = Process("registry", [self.pipeline_driver], env | {"LSAN_OPTIONS": "detect_leaks=0"})
        try:
            scan.finish()
        finally:
            scan.kill()


def gstreamer_version():
    """Such as "1.28.3"."""
    shown = subprocess.run(
        ["gst-launch-1.0", "--version"], capture_output=True, text=True, check=True
    )
    return shown.stdout.split()[2]
