"""What a process holds, as /proc and the C library show it."""

import contextlib
import ctypes
import os
import re
import resource
from pathlib import Path


def fds(process):
    """Maps each open fd to what it refers to."""
    found = {}
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[int(link.name)] = str(link.readlink())
    return found


@contextlib.contextmanager
def no_new_fds(process, below=None, spare=0):
    """Lowers the process's limit so that it can open only `spare` fds, or none from `below` up."""
    limits = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
    used = fds(process)
    free = [fd for fd in range(len(used) + spare + 1) if fd not in used]
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (below or free[spare], limits[1]))
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(process.pid, resource.RLIMIT_NOFILE, limits)


@contextlib.contextmanager
def fds_used_up(process, spare=0):
    """Makes a pipeline's process open files until it can open only `spare` more.

    no_new_fds() can put the limit far below the number of open fds, which no real shortage does.
    Linux then refuses a poll() of more fds than the limit, and NVIDIA's driver polls about a dozen.
    """
    with no_new_fds(process, below=max(fds(process)) + 1 + spare):
        process.command("take-fds", spare=spare)
        yield
        process.command("return-fds")


def inheritable_fds(process):
    """The fds, standard streams aside, that a child of the process would get."""
    found = {}
    for fd, target in fds(process).items():
        with contextlib.suppress(FileNotFoundError):
            info = Path(f"/proc/{process.pid}/fdinfo/{fd}").read_text()
            if fd > 2 and not int(re.search(r"flags:\s*(\d+)", info)[1], 8) & os.O_CLOEXEC:
                found[fd] = target
    return found


def threads(process):
    return len(list(Path(f"/proc/{process.pid}/task").iterdir()))


def shared_bytes(process):
    """Mapped memfds: host regions, queues, and the simulated driver's device memory."""
    total = 0
    for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
        if "/memfd:" in line:
            start, end = line.split()[0].split("-")
            total += int(end, 16) - int(start, 16)
    return total


def resident_bytes(process):
    pages = Path(f"/proc/{process.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


class _Mallinfo2(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    ]


def allocated_bytes():
    """What this process has from malloc. Resident memory also counts the gaps between those
    blocks, which come and go by tens of megabytes."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _Mallinfo2
    info = mallinfo2()
    return info.uordblks + info.hblkhd


def wake_ups(process):
    """How often the process's threads have left the processor."""
    statuses = Path(f"/proc/{process.pid}/task").glob("*/status")
    counts = (re.findall(r"ctxt_switches:\s*(\d+)", status.read_text()) for status in statuses)
    return sum(int(count) for pair in counts for count in pair)


def handles(process, signal):
    """Whether the process ignores or catches the signal."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    masks = re.findall(r"Sig(?:Ign|Cgt):\s*(\w+)", status)
    return any(int(mask, 16) >> (signal - 1) & 1 for mask in masks)
