"""A producer or a consumer of stamped frames, which uses only what version 1.0.0 has.

    peer.py produce ADDRESS IPC_MODE CLIENTS HISTORY [METAS]   says "done", and serves until EOF
    peer.py subscribe ADDRESS DELIVERY
    peer.py fetch ADDRESS INDEX...                             prints the length first
    peer.py gather ADDRESS INDEX...                            reads them as one batch
    peer.py parse FILE                                         gives peer.c's metas as values

A consumer prints a line of Python for each frame: (index, pts, whether its pixels are right,
metas), or None if there is no such frame.
"""

import sys
from fractions import Fraction
from pathlib import Path

import numpy as np

import cudaipc
from harness.stamps import stamp

FRAMES, WIDTH, HEIGHT = 30, 37, 21


def value_of(line):
    return eval(line, {"Fraction": Fraction})


def pixels(number):
    return stamp(number, 0, HEIGHT, 3 * WIDTH).reshape(HEIGHT, WIDTH, 3)


def produce(address, mode, clients, history, metas="None"):
    options = {"wait_for_clients": int(clients), "history": int(history), "ipc_mode": mode}
    options |= {"memory_budget": 256 << 20, "max_stall_ms": -1}
    with cudaipc.Publisher(address, format="RGB", width=WIDTH, height=HEIGHT, **options) as out:
        for number in range(FRAMES):
            out.publish(pixels(number), pts=number * 40_000_000, meta=value_of(metas))
        out.finish()
        print("done", flush=True)
        sys.stdin.read()


def describe(frame):
    with frame, frame.download() as copy:
        right = frame.format == "RGB" and np.array_equal(np.asarray(copy), pixels(frame.index))
        print((frame.index, frame.pts, bool(right), dict(frame.meta)))


def subscribe(address, delivery):
    with cudaipc.Subscriber(address, delivery=delivery, connection_timeout=0) as frames:
        for frame in frames:
            describe(frame)


def fetch(address, *indices):
    with cudaipc.FrameStore(address, connection_timeout=0) as store:
        print(len(store))
        for index in indices:
            try:
                describe(store[int(index)])
            except cudaipc.NoSuchFrame:
                print(None)


def gather(address, *indices):
    numbers = [int(index) for index in indices]
    with cudaipc.BatchReader([address], connection_timeout=0) as reader:
        reader.submit([numbers])
        print(np.array_equal(np.asarray(reader.get())[0], [pixels(each) for each in numbers]))


def parse(file):
    """Only for the release, whose private parser stands for a C program's own."""
    for line in Path(file).read_text().splitlines():
        frame = value_of(line)
        if isinstance(frame, tuple):
            records = [(name, bytes.fromhex(data), is_text) for name, data, is_text in frame[3]]
            frame = (*frame[:3], cudaipc._metas.decode(records))
        print(frame)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
