"""Writes the pixels of a packed stream to standard output. For scripts/check-install."""

import ctypes
import math
import sys
from pathlib import Path

import cudaipc

with cudaipc.Subscriber(sys.argv[1], delivery="lossless") as frames:
    for frame in frames:
        with frame.download() as pixels:
            sys.stdout.buffer.write(ctypes.string_at(pixels.data_ptr(), math.prod(pixels.shape)))

mapped = Path("/proc/self/maps").read_text().splitlines()
assert not any("libgst" in line for line in mapped), "GStreamer was loaded"
library = [line for line in mapped if "libcudaipc" in line]
assert library and all(sys.prefix in line for line in library), f"not the wheel's own: {library}"
