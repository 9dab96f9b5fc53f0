"""pip's build backend: meson-python, with the tools of `./run wheel` where the system lacks any."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import mesonpy
from mesonpy import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = ("libhwy", "libavformat", "libavcodec", "libswscale", "ffnvcodec")
Settings = dict[str, Any]

get_requires_for_build_editable = get_requires_for_build_wheel


def for_this_python(settings: Settings | None) -> Settings:
    """nanobind can use the stable ABI only from Python 3.12 on."""
    settings = dict(settings or {})
    given = settings.get("setup-args", [])
    options = [given] if isinstance(given, str) else list(given)
    if sys.version_info < (3, 12):
        options.append("-Dpython.allow_limited_api=false")
    return settings | {"setup-args": options}


def needs_portable_tools() -> bool:
    """Where they cannot be had, Meson builds what it can, and names what it lacks."""
    if not (shutil.which("apt-get") and any(map(shutil.which, ("micromamba", "mamba", "conda")))):
        return False
    if not shutil.which("pkg-config"):
        return True
    return subprocess.run(["pkg-config", "--exists", *LIBRARIES], check=False).returncode != 0


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    if not needs_portable_tools():
        settings = for_this_python(config_settings)
        return str(mesonpy.build_wheel(wheel_directory, settings, metadata_directory))
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([ROOT / "run", "wheel", "--for", sys.executable, folder], check=True)
        (wheel,) = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def build_editable(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings = for_this_python(config_settings)
    return str(mesonpy.build_editable(wheel_directory, settings, metadata_directory))


if __name__ == "__main__":
    # `./run wheel` calls this once the tools are in place. No part may be left out silently then.
    whole = ["-Ddecode=enabled", "-Dtools=enabled"]
    mesonpy.build_wheel(
        sys.argv[1], for_this_python({"setup-args": whole, "build-dir": f"{sys.argv[1]}/build"})
    )
