"""Runs programs, and functions of test modules, in processes that load the transport's driver."""

import ctypes
import functools
import importlib
import importlib.util
import inspect
import json
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from harness import TRANSPORTS, Hang, Lab, Runtime
from harness.stamps import stamp
from harness.watchdog import PATIENCE

SUPPORT = Path(__file__).parent
DLPACK_IS_WRITABLE = np.from_dlpack(np.zeros(1)).flags.writeable


def writable(source):
    """`source` as an array to write to. Before NumPy 2.2.5, from_dlpack() is always read-only."""
    return np.from_dlpack(source) if DLPACK_IS_WRITABLE else np.asarray(source)


def needs(module):
    missing = importlib.util.find_spec(module) is None
    return pytest.mark.skipif(missing, reason=f"needs {module}")


class Program:
    """A member of a lab that is not a pipeline. Unless it is killed, it must exit with `status`."""

    def __init__(self, lab, *argv, env=None, status=0):
        self.argv = [str(word) for word in argv]
        self.status = status
        self.killed = False
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._output = None
        self.child = subprocess.Popen(
            self.argv,
            env=env or lab.environment(),
            cwd=lab.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            bufsize=0,
        )
        self.pid = self.child.pid
        lab.processes.append(self)

    @property
    def stderr(self):
        return os.pread(self._stderr.fileno(), 1 << 20, 0).decode(errors="replace")

    def line(self, timeout=4 * PATIENCE):
        if not select.select([self.child.stdout], [], [], timeout)[0]:
            raise Hang(f"waited {timeout:g} s for a line from {self.argv}")
        line = self.child.stdout.readline().decode()
        assert line, f"no more output\n{self.describe()}"
        return line.strip()

    def finish(self, timeout=4 * PATIENCE):
        """Ends its input, waits for its exit, and returns the rest of its output."""
        if self._output is None:
            try:
                self._output = self.child.communicate(timeout=timeout)[0].decode()
            except subprocess.TimeoutExpired:
                raise Hang(f"waited {timeout:g} s for an exit\n{self.describe()}") from None
        assert self.child.returncode == self.status, f"{self._output}\n{self.describe()}"
        return self._output

    def freeze(self):
        """Returns once every thread has stopped, which on a busy machine is not at once."""
        self.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def kill(self):
        self.killed = True
        self.child.kill()
        self.child.wait()

    def close(self):
        self.kill()
        for file in (self.child.stdin, self.child.stdout, self._stderr):
            file.close()

    def describe(self):
        return f"--- {self.argv}, exit status {self.child.poll()}\n{self.stderr[-6000:]}"


def start(lab, function, *, status=0, env=None, wrap=(), **arguments):
    """Calls function(lab, **arguments) in a new process, whose lab has the same address."""
    call = {
        "file": inspect.getsourcefile(inspect.unwrap(function)),
        "function": function.__name__,
        "arguments": arguments,
        "registries": str(lab.runtime.folder),
        "transport": lab.transport.name,
        "address": lab.address,
    }
    # The new lab finds GStreamer by itself, so only the choice of driver is passed on.
    driver = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
    variables = {name: value for name, value in os.environ.items() if name not in driver}
    variables |= {name: value for name, value in lab.environment().items() if name in driver}
    variables |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **(env or {})}
    script = [sys.executable, "-u", "-X", "faulthandler", SUPPORT / "workers.py", json.dumps(call)]
    return Program(lab, *wrap, *script, env=variables, status=status)


def in_child(test):
    """Runs a test's body through start(). What it prints is the test's output."""

    @functools.wraps(test)
    def run(lab, **arguments):
        print(start(lab, test, **arguments).finish(timeout=8 * PATIENCE), end="")

    return run


def in_fork(function):
    """What `function` returns or raises in a forked child."""

    def report():
        try:
            sending.send(function())
        except Exception as error:
            sending.send(error)

    receiving, sending = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=report, daemon=True)
    child.start()
    assert receiving.poll(PATIENCE), "the child gave no answer"
    answer = receiving.recv()
    child.join()
    return answer


def with_stand_ins(env):
    """`env`, in which Python finds the stand-ins for other projects' packages first."""
    folders = [str(SUPPORT / "stand_ins"), env.get("PYTHONPATH")]
    return env | {"PYTHONPATH": ":".join(filter(None, folders))}


# Frames


def stamped(number, shape, plane=0, dtype="uint8"):
    rows, columns, channels = shape
    row_bytes = columns * channels * np.dtype(dtype).itemsize
    return stamp(number, plane, rows, row_bytes).view(dtype).reshape(shape)


def is_stamped(frame, number=None):
    """Checks every byte of every plane."""
    number = frame.index if number is None else number
    planes = (frame if frame.device == "cpu" else frame.download()).planes
    return all(
        np.array_equal(np.from_dlpack(plane), stamped(number, plane.shape, i, plane.dtype))
        for i, plane in enumerate(planes)
    )


SHAPE = (48, 64, 3)


def publisher(lab, **options):
    import cudaipc

    defaults = {"format": "RGB", "width": SHAPE[1], "height": SHAPE[0]}
    # A legacy producer's close() waits for frames that are held, as a test's own may still be.
    defaults["max_stall_ms"] = 100 if lab.transport.mode == "legacy" else -1
    address = options.pop("address", lab.address)
    return cudaipc.Publisher(address, ipc_mode=lab.transport.mode, **(defaults | options))


def subscriber(lab, **options):
    import cudaipc

    defaults = {"delivery": "lossless", "connection_timeout": 0}
    return cudaipc.Subscriber(options.pop("address", lab.address), **(defaults | options))


def produce(lab, frames, first=0, stay=False, **options):
    """Publishes stamped frames. With `stay`, says "done" and serves on until its input ends."""
    with publisher(lab, max_stall_ms=-1, **options) as out:
        layout = [(plane.shape, plane.dtype) for plane in out.acquire().planes]
        for number in range(first, first + frames):
            planes = [stamped(number, shape, i, dtype) for i, (shape, dtype) in enumerate(layout)]
            out.publish(planes, pts=number * 40_000_000)
        if stay:
            if options.get("history"):
                out.finish()
            print("done")
            sys.stdin.read()


def start_producer(lab, frames, **options):
    """Its first frame waits for a consumer."""
    return start(lab, produce, frames=frames, wait_for_clients=1, **options)


def start_store(lab, frames, **options):
    """Returns once the stream has ended."""
    options = {"history": -1, "memory_budget": 256 << 20} | options
    store = start(lab, produce, frames=frames, stay=True, **options)
    assert store.line() == "done"
    return store


class SimulatedGpu:
    """Just enough of the driver to keep a stream of the simulated GPU busy."""

    def __init__(self):
        self._driver = ctypes.CDLL("libcuda.so.1")
        context, module, self._spin = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuModuleLoadData", ctypes.byref(module), b"any")
        self.call("cuModuleGetFunction", ctypes.byref(self._spin), module, b"cudaipc_spin")

    def call(self, name, *arguments):
        words = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
        result = getattr(self._driver, name)(*words)
        assert result == 0, f"{name} returned {result}"

    def stream(self):
        stream, non_blocking = ctypes.c_void_p(), 1
        self.call("cuStreamCreate", ctypes.byref(stream), non_blocking)
        return stream.value

    def allocate(self, size):
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        return address.value

    def delay(self, stream, seconds):
        nanoseconds = ctypes.c_uint64(int(seconds * 1e9))
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(nanoseconds))
        self.call("cuLaunchKernel", self._spin, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)

    def queue_download(self, address, shape, stream):
        array = np.zeros(shape, np.uint8)
        self.call("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes, stream)
        return array

    def queue_upload(self, address, array, stream):
        self.call("cuMemcpyHtoDAsync_v2", address, array.ctypes.data, array.nbytes, stream)

    def synchronize(self):
        self.call("cuCtxSynchronize")


def _main():
    call = json.loads(sys.argv[1])
    file = Path(call["file"])
    sys.path.insert(0, str(file.parent))
    function = inspect.unwrap(getattr(importlib.import_module(file.stem), call["function"]))
    with Lab(Runtime(call["registries"]), TRANSPORTS[call["transport"]]) as lab:
        # Everything lives in the first lab's folder, which is removed even if this one is killed.
        lab.folder.rmdir()
        lab.folder = Path(tempfile.mkdtemp(dir=Path(call["address"]).parent))
        lab.address = call["address"]
        function(lab, **call["arguments"])


if __name__ == "__main__":
    _main()
