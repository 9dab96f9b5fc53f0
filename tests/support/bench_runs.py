"""Starts the benchmark, for the tests of it."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def bench(*arguments):
    command = [sys.executable, ROOT / "bench/bench.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def measure(folder, *arguments):
    run = bench("--smoke", "--out", folder, *arguments)
    assert run.returncode == 0, run.stdout + run.stderr
    return json.loads((folder / "results.json").read_text())["rows"], run.stdout
