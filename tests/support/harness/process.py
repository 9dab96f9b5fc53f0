"""One pipeline-driver process: commands in, events out."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from .watchdog import PATIENCE, Hang, wait_until


def _excerpt(log):
    """A sanitizer's report says the most at its start, and a debug log at its end."""
    log = "\n".join(line[:240] for line in log.splitlines())
    return log if len(log) < 16000 else f"{log[:12000]}\n[...]\n{log[-4000:]}"


class Process:
    """By convention, elements are named "stamp" and "sink" in a producer, "src" and "check" in a
    consumer. An error on the bus fails any wait but wait_for_error()."""

    def __init__(self, name, argv, env, cwd=None):
        self.name = name
        self.descriptions = []
        self.events = []
        self.final = None  # element name -> its last ipc-stats or report
        self.killed = False
        self.expects_errors = False
        self.expects_wrong_frames = False
        self._replies = []
        self._closed = False
        self._changed = threading.Condition()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            bufsize=0,
        )
        self.pid = self._child.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    # Commands

    def command(self, verb, **arguments):
        with contextlib.suppress(BrokenPipeError):  # the wait below reports the exit
            self._child.stdin.write(json.dumps({"do": verb, **arguments}).encode() + b"\n")
        self._wait(lambda: self._replies, f"the reply to {verb} {arguments}")
        reply = self._replies.pop()
        if "failure" in reply:
            raise RuntimeError(f"{self.name}: {verb} {arguments}: {reply['failure']}")
        return reply["value"]

    def launch(self, description, state="playing", pipeline="main"):
        self.descriptions.append(description)
        self.command("launch", description=description, pipeline=pipeline)
        if state != "null":
            self.set_state(state, pipeline)
        return self

    def set_state(self, state, pipeline="main"):
        """False if the change failed."""
        return self.command("state", to=state, pipeline=pipeline)

    def get(self, element, name):
        return self.command("get", element=element, property=name)

    def set(self, element, name, value):
        self.command("set", element=element, property=name, value=str(value))

    def allow(self, frames, element=None):
        """Lets stampsrc make, or stampsink take, this many frames in all; -1 for any number."""
        self.set(element or self._named("stamp", "check"), "limit", frames)

    def end_stream(self):
        self.command("eos")

    def recheck(self, element="check"):
        """Reads the held frames again, and returns the report."""
        self.command("emit", element=element, signal="recheck")
        return self.report(element)

    def release(self, element="check"):
        self.command("emit", element=element, signal="release")

    def stats(self, element=None):
        element = element or self._named("sink", "src")
        return self.final[element] if self.final else self.get(element, "ipc-stats")

    def memory(self):
        """The bytes that the sink or the source says it holds."""
        stats = self.stats()
        return stats["gpu-bytes"] + stats["host-bytes"]

    def report(self, element="check"):
        return self.final[element] if self.final else self.get(element, "report")

    # What has happened so far

    def seen(self, *kinds):
        return [event for event in self.events[:] if event["event"] in kinds]

    @property
    def frames(self):
        """Needs stampsink's record=true."""
        return self.seen("frame")

    @property
    def numbers(self):
        return [frame["number"] for frame in self.frames]

    @property
    def stderr(self):
        size = os.fstat(self._stderr.fileno()).st_size
        return os.pread(self._stderr.fileno(), size, 0).decode(errors="replace")

    @property
    def running(self):
        return self._child.poll() is None

    def describe(self):
        notable = self.seen("error", "warning", "eos", "final")[-8:]
        lines = [f"--- {self.name}, pid {self.pid}, exit status {self._child.poll()}"]
        lines += [re.sub(r';[^"]{200,}', ";...", each) for each in self.descriptions[-2:]]
        lines += [*map(json.dumps, notable), _excerpt(self.stderr)]
        return "\n".join(lines).rstrip()

    def stacks(self):
        """What each thread waits for in the kernel, and where it is if gdb is there to tell."""
        gdb = [
            "gdb",
            "-nx",
            "-batch",
            "-p",
            str(self.pid),
            "-ex",
            "set print frame-arguments presence",
        ]
        try:
            shown = subprocess.run(
                [*gdb, "-ex", "thread apply all bt 24"],
                env={"PATH": os.environ["PATH"]},
                capture_output=True,
                text=True,
                timeout=PATIENCE + 30,
                check=False,
            ).stdout
        except (OSError, subprocess.TimeoutExpired) as error:
            shown = f"# {error}"
        lines = [line[:200] for line in shown.splitlines() if line.startswith(("#", "Thread"))]
        with contextlib.suppress(OSError):  # A thread may end meanwhile.
            for task in Path(f"/proc/{self.pid}/task").iterdir():
                lines.append(
                    " ".join((task / each).read_text().strip() for each in ("comm", "wchan"))
                )
        return "\n".join([f"--- the threads of {self.name}", *lines])

    # Waiting

    def wait_until(self, condition, what, timeout=PATIENCE):
        def result():
            self._require_no_error()
            return condition()

        def description():
            return f"{what() if callable(what) else what} in {self.name}"

        return wait_until(result, description, timeout)

    def wait_for_frames(self, count, element="check"):
        self._wait_for_figure(lambda: self.report(element), "frames", count)

    def wait_for_number(self, number, element="check"):
        self._wait_for_figure(lambda: self.report(element), "last", number)

    def wait_for_stat(self, name, at_least):
        self._wait_for_figure(self.stats, name, at_least)

    def wait_for_clients(self, count):
        self.wait_until(lambda: self.get("sink", "num-clients") == count, f"{count} clients")

    def wait_for_eos(self, count=1, timeout=PATIENCE):
        self._wait(lambda: self.seen("error") or len(self.seen("eos")) >= count, "EOS", timeout)
        self._require_no_error()
        assert len(self.seen("eos")) >= count, f"{self.name} failed before EOS"

    def wait_for_error(self):
        """Returns the first error's text and its debugging detail."""
        self.expects_errors = True
        end = self._wait(lambda: self.seen("error", "eos"), "an error")[0]
        assert end["event"] == "error", f"{self.name} got EOS instead of an error"
        return f"{end['text']}\n{end['debug']}"

    def wait_for_exit(self, timeout=PATIENCE):
        self._wait(lambda: self._closed, "the exit", timeout)
        return self._child.wait(timeout)

    # Ending

    def finish(self):
        """Stops the pipelines and requires a clean exit with no wrong frame. Returns `final`."""
        self.thaw()
        self._child.stdin.close()
        status = self.wait_for_exit()
        assert status == 0, f"{self.name} exited with status {status}\n{_excerpt(self.stderr)}"
        self._require_no_error()
        for name, report in self.final.items():
            if "wrong" in report and not self.expects_wrong_frames:
                assert report["wrong"] == report["changed"] == 0, f"{name}: {report}"
        return self.final

    def finish_at_eos(self, timeout=PATIENCE):
        self.wait_for_eos(timeout=timeout)
        return self.finish()

    def interrupt(self):
        self._child.send_signal(signal.SIGINT)

    def freeze(self):
        self._child.send_signal(signal.SIGSTOP)
        wait_until(self._stopped, f"{self.name} to stop")

    def thaw(self):
        self._child.send_signal(signal.SIGCONT)

    def kill(self):
        self.killed = self.killed or self.running
        self._child.kill()
        self._child.wait()
        self._reader.join(PATIENCE)
        self._child.stdin.close()

    def close(self):
        self.kill()
        self._stderr.close()

    def _wait_for_figure(self, figures, name, at_least):
        self.wait_until(
            lambda: figures()[name] >= at_least, lambda: f"{name} of {figures()} to be {at_least}"
        )

    def _stopped(self):
        with contextlib.suppress(OSError):  # a thread may end while it is being looked at
            threads = Path(f"/proc/{self.pid}/task").glob("*/stat")
            return all(stat.read_text().rpartition(")")[2].split()[0] in "TZ" for stat in threads)
        return False

    def _named(self, *names):
        words = " ".join(self.descriptions).split()
        return next(name for name in names if f"name={name}" in words)

    def _require_no_error(self):
        if not self.expects_errors:
            for error in self.seen("error"):
                raise AssertionError(f"{self.name}: {error['text']} ({error['debug']})")

    def _wait(self, condition, what, timeout=PATIENCE):
        deadline = time.monotonic() + timeout
        with self._changed:
            while not (result := condition()):
                if self._closed:
                    status = self._child.wait(timeout)
                    raise AssertionError(f"{self.name} exited with status {status} before {what}")
                if not self._changed.wait(deadline - time.monotonic()):
                    raise Hang(f"waited {timeout:g} s for {what} in {self.name}")
        return result

    def _read(self):
        with open(self._child.stdout.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                try:
                    event = json.loads(line)
                except ValueError:
                    event = {"event": "noise", "text": line.decode(errors="replace")}
                with self._changed:
                    (self._replies if event["event"] == "reply" else self.events).append(event)
                    if event["event"] == "final":
                        self.final = event["elements"]
                    if event["event"] in ("reply", "eos", "error"):
                        self._changed.notify_all()
        self._child.stdout.close()
        with self._changed:
            self._closed = True
            self._changed.notify_all()
