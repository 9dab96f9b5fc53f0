"""Starts the `cudaipc` command, which a wheel keeps in this package, near its libraries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin/cudaipc"
    if not program.exists():
        sys.exit(
            "cudaipc: This build has no command. Install CLI11, nlohmann/json and libpng first."
        )
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["cudaipc", *sys.argv[1:]])
