"""Packs a build and the parts of GStreamer that it uses into a folder that runs anywhere."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NEEDS_FFMPEG = "video-tests"  # It is linked to the environment's, which is far too large.
SIZE_LIMIT_MIB = 60
SOURCES = (
    "run",
    "scripts/runtime.sh",
    "tests",
    "bench",
    "tools",
    "examples",
    "docs",
    "lib/include",
)
SOURCE_PATTERNS = ("README.md", "CHANGELOG.md", "LICENSE", "*.ini", "*.toml", "conftest.py")
PROGRAMS = ("bin/gst-launch-1.0", "bin/gst-inspect-1.0", "libexec/gstreamer-1.0/gst-plugin-scanner")
PLUGINS = """
    app audiotestsrc autodetect avi compositor coreelements coretracers debug debugutilsbad
    imagefreeze isomp4 jpeg matroska multifile nvcodec playback png rawparse shm timecode
    typefindfunctions unixfd videoconvertscale videocrop videofilter videoparsersbad videorate
    videotestsrc vpx y4m
"""
IGNORED = shutil.ignore_patterns("__pycache__", ".*_cache")


def copy(source: Path, destination: Path) -> None:
    """Follows links, which not every way of moving a folder keeps."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, destination, ignore=IGNORED, dirs_exist_ok=True)
    else:
        shutil.copy(source, destination)


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def elf_files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and is_elf(path)]


def build_products(build: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(build, followlinks=True):
        subfolders[:] = [
            name for name in subfolders if not re.fullmatch(r".*\.p|meson-.*|__pycache__", name)
        ]
        for path in (Path(folder, name) for name in names):
            # A library is loaded by its soname, so its full version number is not needed.
            unused = re.search(r"\.(a|so\.\d+\.\d+\.\d+)$", path.name)
            if path.parent != build and path.exists() and not unused and path.name != NEEDS_FFMPEG:
                yield path


def copy_project(build: Path, bundle: Path) -> None:
    sources = [ROOT / name for name in SOURCES]
    sources += [path for pattern in SOURCE_PATTERNS for path in ROOT.glob(pattern)]
    for path in filter(Path.exists, sources):
        copy(path, bundle / path.relative_to(ROOT))
    copy(ROOT / "scripts/bundle-setup.sh", bundle / "scripts/setup.sh")
    for path in build_products(build):
        copy(path, bundle / "build" / path.relative_to(build))


def copy_decode_library(decode_build: Path, ffmpeg: Path, bundle: Path) -> None:
    """Puts the one that was built for the slim FFmpeg in place of the build's own."""
    for path in (bundle / "build").rglob("libcudaipc-decode-*.so"):
        copy(decode_build / "lib" / path.name, path)
    copy(ffmpeg / "share/slim-ffmpeg", bundle / "runtime/share/slim-ffmpeg")


def copy_runtime(prefix: Path, bundle: Path) -> None:
    runtime = bundle / "runtime"
    for program in PROGRAMS:
        copy(prefix / program, runtime / "bin" / Path(program).name)
    for plugin in PLUGINS.split():
        # GStreamer 1.28 merged y4mdec and y4menc.
        for path in prefix.glob("lib/gstreamer-1.0/*.so"):
            if re.fullmatch(f"libgst{plugin}(dec|enc)?", path.stem):
                copy(path, runtime / path.relative_to(prefix))
    listing = subprocess.run(
        ["ldd", *elf_files(bundle)],
        env={**os.environ, "LD_LIBRARY_PATH": str(prefix / "lib")},
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    for name in set(re.findall(r"^\s+(\S+) => /", listing, re.MULTILINE)):
        if (prefix / "lib" / name).exists():
            copy(prefix / "lib" / name, runtime / "lib" / name)


def write_unit_test_script(build: Path, bundle: Path) -> None:
    """The host has no Meson, so the commands of `meson test` are written out."""

    def relocated(word: str) -> str:
        quoted = "'" + word.replace("'", "'\\''") + "'"
        for folder, variable in ((build, "$CUDAIPC_BUILD"), (ROOT, "$CUDAIPC_BUILD/..")):
            quoted = quoted.replace(str(folder), f"'\"{variable}\"'")
        return quoted

    lines = ["status=0"]
    for test in json.loads((build / "meson-info/intro-tests.json").read_text()):
        if Path(test["cmd"][0]).name == NEEDS_FFMPEG:
            continue
        variables = dict(test["env"])
        libraries = relocated(variables.pop("LD_LIBRARY_PATH", str(build / "lib")))
        words = [f"{name}={value}" for name, value in variables.items()] + test["cmd"]
        lines.append(
            f'env LD_LIBRARY_PATH={libraries}:"$LD_LIBRARY_PATH" {" ".join(map(relocated, words))}'
            f" || [ $? = 77 ] || {{ echo FAILED: {shlex.quote(test['name'])}; status=1; }}"
        )
    (bundle / "build/unit-tests.sh").write_text("\n".join([*lines, 'exit "$status"', ""]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the conda environment")
    parser.add_argument("build", type=Path)
    parser.add_argument("bundle", type=Path, help="the folder to replace")
    parser.add_argument("--decode-build", type=Path, required=True, help="a build for --ffmpeg")
    parser.add_argument("--ffmpeg", type=Path, required=True, help="the slim FFmpeg's prefix")
    arguments = parser.parse_args()
    bundle: Path = arguments.bundle

    shutil.rmtree(bundle, ignore_errors=True)
    copy_project(arguments.build, bundle)
    copy_decode_library(arguments.decode_build, arguments.ffmpeg, bundle)
    copy_runtime(arguments.prefix, bundle)
    write_unit_test_script(arguments.build, bundle)
    subprocess.run(["strip", "--strip-unneeded", *elf_files(bundle)], check=True)

    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file()) / 2**20
    print(f"{bundle}: {size:.1f} MiB")
    if size > SIZE_LIMIT_MIB:
        sys.exit(f"The bundle is over its limit of {SIZE_LIMIT_MIB} MiB: drop a plugin or a file.")


if __name__ == "__main__":
    main()
