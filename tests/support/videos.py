"""What the tests of Video, BatchDecoder and ModelView share: known pictures, and a stalled disk."""

import contextlib
import functools
import os
import shutil
import signal
import threading

import numpy as np
import pytest

import clips
import cudaipc
import workers
from harness.watchdog import PATIENCE
from pictures import array_of

# Files are decoded into private memory, so the mode of sharing makes no difference.
everywhere = pytest.mark.transports("host", "sim-mmap", "gpu-mmap")
host_only = pytest.mark.transports("host")
with_torch = pytest.mark.transports("host", "gpu-mmap")


def pixels(source):
    """A frame or a batch, as a copy on the host."""
    return np.array(source.download()) if isinstance(source, cudaipc.Frame) else array_of(source)


def digest_of(frame):
    """Of a frame in I420 or NV12, as the references have it."""
    planes = [np.asarray(plane) for plane in frame.download().planes]
    return clips.digest([plane[..., i] for plane in planes for i in range(plane.shape[-1])])


@functools.cache
def pictures_of(name):
    """An 8-bit 4:2:0 clip's frames in RGB, as they are stored. Their samples are FFmpeg's."""
    frames = list(cudaipc.Video(clips.path(name), format="native", upright=False, device="cpu"))
    assert list(map(digest_of, frames)) == [each.digest for each in clips.reference(name).frames]
    return [pixels(frame.convert("RGB")) for frame in frames]


def turned(picture, rotation, mirrored):
    picture = np.rot90(picture, -rotation // 90)
    return picture[:, ::-1] if mirrored else picture


def require_same(found, wanted, levels=1):
    """One level allows for rounding. Any two frames of a clip differ by dozens."""
    found, wanted = np.asarray(found, np.float32), np.asarray(wanted, np.float32)
    assert found.shape == wanted.shape
    assert np.abs(found - wanted).max() <= levels


def require_frames(found, name, indices):
    """`found` is a batch with one axis of rows, a row of a larger one, or frames."""
    if isinstance(found, cudaipc.Batch):
        found = pixels(found)
    for each, index in zip(found, indices, strict=True):
        wanted = pictures_of(name)[index]
        if isinstance(each, cudaipc.Frame):
            assert each.index == index % len(pictures_of(name))
            require_same(pixels(each), wanted)
        else:
            require_same(each, wanted)


def copy_of(lab, name, filename="clip.mp4"):
    return shutil.copyfile(clips.path(name), lab.folder / filename)


def replace(path, name):
    """As a program does that saves a file safely."""
    os.replace(shutil.copyfile(clips.path(name), f"{path}.new"), path)


def with_broken_frame(lab, index):
    """A copy of the clip "folder-jpeg", in which that one picture cannot be decoded."""
    folder = shutil.copytree(clips.path("folder-jpeg"), lab.folder / "pictures")
    picture = folder / f"{index + 1}.jpg"
    picture.write_bytes(picture.read_bytes()[:20])
    return folder


def in_child_with_stalling_disk(test):
    """As workers.in_child(), in a process where stalled() works."""

    @functools.wraps(test)
    def run(lab, **arguments):
        library = lab.runtime.build / "tests/support/quirks/libstalled-disk.so"
        preload = f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()
        child = workers.start(lab, test, env={"LD_PRELOAD": preload}, **arguments)
        child.finish(timeout=4 * PATIENCE)

    return run


@contextlib.contextmanager
def stalled(path):
    """Reads of that file wait until the block ends."""
    marker = path.with_name(f"{path.name}.stall")
    marker.touch()
    try:
        yield
    finally:
        marker.unlink()


def require_ctrl_c_ends(wait):
    """The signal comes from a Python thread, so the wait must also have released the GIL."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        wait()
