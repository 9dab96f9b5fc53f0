"""A private socket, and the producers and consumers around it."""

import shutil
import sys
import tempfile
from pathlib import Path

from .process import Process
from .watchdog import Hang


def quoted(text):
    """`text` as one value in a pipeline description."""
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def step(producer, consumers, frames):
    """Lets `producer` go on to `frames` frames in all, each one read before the next is made."""
    first = producer.get("stamp", "first")
    for count in range(producer.get("stamp", "limit"), frames):
        producer.allow(count + 1)
        for consumer in consumers:
            consumer.wait_for_number(first + count)


class Lab:
    """On leaving a `with` block, every process that was not killed must stop cleanly."""

    def __init__(self, runtime, transport):
        self.runtime = runtime
        self.transport = transport
        self.processes = []
        # Not under TMPDIR, which may be too long for a socket's path.
        self.folder = Path(tempfile.mkdtemp(prefix="cudaipc-", dir="/tmp"))
        self.address = str(self.folder / "socket")

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        try:
            if error is None:
                self.finish()
            else:
                self._explain(error)
        except AssertionError as failure:
            self._explain(failure)
            raise
        finally:
            self.close()

    def finish(self):
        for process in reversed(self.processes):
            if not process.killed:
                process.finish()

    def close(self):
        while self.processes:
            self.processes.pop().close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def caps(self, format="NV12", width=64, height=48, rate="30/1", extra="", cuda=None):
        """Fixed caps, by default in the transport's own kind of memory."""
        feature = "(memory:CUDAMemory)" if (self.transport.cuda if cuda is None else cuda) else ""
        fields = f"format={format},width={width},height={height},framerate={rate}"
        return f"video/x-raw{feature},{fields}" + (f",{extra}" if extra else "")

    def environment(self, plugins="ours", driver=None):
        return self.runtime.environment(driver or self.transport.driver, plugins)

    def process(self, name="process", *, plugins="ours", driver=None, env=None, wrap=(), args=()):
        """A driver with no pipeline yet, in the lab's folder. `wrap` is a command to run it by."""
        process = Process(
            f"{name} {len(self.processes)}",
            [*wrap, self.runtime.pipeline_driver, *args],
            self.environment(plugins, driver) | (env or {}),
            self.folder,
        )
        self.processes.append(process)
        return process

    def stampsrc(self, options="", caps=None):
        """`caps` may be a list, whose entries are used in turn."""
        schedule = [caps or self.caps()] if not isinstance(caps, list) else caps
        return f"stampsrc name=stamp caps={quoted(';'.join(schedule))} {options}"

    def sink(self, options="", address=None, name="sink"):
        return (
            f"cudaipcsink2 name={name} address={quoted(address or self.address)} "
            f"ipc-mode={self.transport.mode} sync=false {options}"
        )

    def src(self, options="", address=None, name="src"):
        """It waits for its producer without limit: a loaded machine must not time it out."""
        return (
            f"cudaipcsrc2 name={name} address={quoted(address or self.address)} "
            f"connection-timeout=0 {options}"
        )

    def producer(
        self, stamp="", sink="", *, caps=None, via="", address=None, state="playing", **how
    ):
        """Starts `stampsrc ! [via !] cudaipcsink`, with these properties on each."""
        chain = [self.stampsrc(stamp, caps), via, self.sink(sink, address)]
        return self.process("producer", **how).launch(" ! ".join(filter(None, chain)), state)

    def consumer(self, src="", check="", *, via="", address=None, state="playing", **how):
        """Starts `cudaipcsrc ! [via !] stampsink`, with these properties on each."""
        chain = [self.src(src, address), via, f"stampsink name=check {check}"]
        return self.process("consumer", **how).launch(" ! ".join(filter(None, chain)), state)

    def join(self, producer, src="", check="", **how):
        """A consumer that has finished its handshake with `producer`."""
        clients = producer.get("sink", "num-clients")
        consumer = self.consumer(src, check, **how)
        consumer.wait_until(lambda: producer.get("sink", "num-clients") > clients, "the handshake")
        return consumer

    def _explain(self, error):
        for process in self.processes[-12:]:
            print(process.describe(), file=sys.stderr)
        if isinstance(error, Hang):
            pipelines = [each for each in self.processes if hasattr(each, "stacks")]
            for process in [each for each in pipelines if each.running][-4:]:
                print(process.stacks(), file=sys.stderr)
