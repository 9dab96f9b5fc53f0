"""Runs the ffmpeg and ffprobe programs."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path


def have_ffmpeg() -> bool:
    return bool(shutil.which("ffmpeg") and shutil.which("ffprobe"))


def _run(program: str, arguments: tuple[str | Path, ...], stdin: bytes = b"") -> bytes:
    """A string is split into words. A path is made absolute, so it cannot name a protocol."""
    if not have_ffmpeg():
        raise RuntimeError(
            "there is no ffmpeg: install it, or set CUDAIPC_CLIPS to what `python3 -m clips` wrote"
        )
    command = [program, "-v", "error"]
    for each in arguments:
        command += [str(each.absolute())] if isinstance(each, Path) else each.split()
    result = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{result.stderr.decode(errors='replace')}")
    return result.stdout


def ffmpeg(*arguments: str | Path, stdin: bytes = b"") -> bytes:
    return _run("ffmpeg", ("-nostdin -y -filter_threads 1", *arguments), stdin)


def ffprobe(*arguments: str | Path) -> dict:
    return json.loads(_run("ffprobe", ("-of json", *arguments)))


def packets(path: Path) -> list[dict]:
    """The first video track's packets, in the order of the file."""
    entries = "-select_streams v:0 -show_entries packet=pts,dts,pos,size,flags"
    return ffprobe(entries, path)["packets"]


@cache
def version() -> str:
    """The version, and the options that it was configured with."""
    return ffmpeg("-version").decode()
