"""Loads the plugin and the Python package into one process, and passes frames through both.

    one_process.py plugin|package FOLDER IPC_MODE [LIBRARY]

The first argument says which is loaded first. LIBRARY is loaded before either, with its symbols
open to all, as it is in a C program that is linked to it. Prints the libcudaipc files in use.
"""

import ctypes
import importlib
import re
import sys
from pathlib import Path

from harness.watchdog import PATIENCE
from workers import SHAPE, is_stamped, stamped

FRAMES = 5
GST_STATE_NULL, GST_STATE_PLAYING = 1, 4


def load_plugin(gst):
    gst.gst_init(None, None)
    gst.gst_plugin_load_by_name.restype = ctypes.c_void_p
    assert gst.gst_plugin_load_by_name(b"cudaipc"), "the plugin was refused"


def relay_frames(gst, folder, mode):
    cudaipc = importlib.import_module("cudaipc")
    near, far = f"{folder}/near", f"{folder}/far"
    description = (
        f"cudaipcsrc2 address={near} delivery=lossless connection-timeout=0 ! "
        f"cudaipcsink2 address={far} ipc-mode={mode} sync=false async=false wait-for-clients=1"
    )
    gst.gst_parse_launch.restype = ctypes.c_void_p
    relay = ctypes.c_void_p(gst.gst_parse_launch(description.encode(), None))
    assert gst.gst_element_set_state(relay, GST_STATE_PLAYING)
    size = {"format": "RGB", "width": SHAPE[1], "height": SHAPE[0]}
    try:
        with (
            cudaipc.Publisher(near, ipc_mode=mode, wait_for_clients=1, **size) as out,
            cudaipc.Subscriber(far, delivery="lossless", connection_timeout=0) as frames,
        ):
            for number in range(FRAMES):
                out.publish(stamped(number, SHAPE), timeout=PATIENCE)
                with frames.get(PATIENCE) as frame:
                    assert is_stamped(frame, number)
    finally:
        gst.gst_element_set_state(relay, GST_STATE_NULL)


def main(first, folder, mode, library=None):
    if library:
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    if first == "package":
        importlib.import_module("cudaipc")
    gst = ctypes.CDLL("libgstreamer-1.0.so.0")
    load_plugin(gst)
    relay_frames(gst, folder, mode)
    mapped = re.findall(r"(?m) (/.*/libcudaipc[^/\n]*)$", Path("/proc/self/maps").read_text())
    print(*sorted(set(mapped)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
