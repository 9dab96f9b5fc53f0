"""What a process holds and how often it wakes, from /proc."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from workers import Worker

DRIVER_THREAD = re.compile(r"cuda-EvtHandlr|cuda[0-9a-f]{6,}|cudaipc-sim")

# For each thread: its name, whether it is the CUDA driver's, and its context switches so far.
Switches = dict[str, tuple[str, bool, int]]


def _status(folder: Path) -> dict[str, str]:
    lines = (folder / "status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def resources(workers: Iterable[Worker]) -> Counter[str]:
    total: Counter[str] = Counter()
    for worker in workers:
        folder = Path(f"/proc/{worker.pid}")
        total["threads"] += len(os.listdir(folder / "task"))
        total["fds"] += len(os.listdir(folder / "fd"))
        total["host_mib"] += int(_status(folder).get("VmRSS", "0").split()[0]) // 1024
    return total


def switches(workers: Iterable[Worker]) -> Switches:
    found = {}
    for worker in workers:
        for folder in Path(f"/proc/{worker.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
                status = _status(folder)
                count = int(status.get("voluntary_ctxt_switches", 0))
                count += int(status.get("nonvoluntary_ctxt_switches", 0))
                # Not all of the driver's threads have names, but they precede any pipeline.
                early = folder.name in worker.first_threads and folder.name != str(worker.pid)
                is_drivers = early or bool(DRIVER_THREAD.fullmatch(status["Name"]))
                found[folder.name] = (status["Name"], is_drivers, count)
    return found


def wake_ups(before: Switches, after: Switches, *, drivers: bool) -> dict[str, int]:
    """By thread name, for the driver's threads or for all others."""
    counts: Counter[str] = Counter()
    for thread, (name, is_drivers, count) in after.items():
        if is_drivers == drivers:
            counts[name] += count - (before[thread][2] if thread in before else 0)
    return dict(+counts)
