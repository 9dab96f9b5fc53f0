"""The chaos test's bookkeeping: what each consumer saw, against what it may see."""

from collections import Counter
from dataclasses import dataclass, field

RUN_LENGTH = 1 << 18  # run n of the producer numbers its frames from n * RUN_LENGTH
DISCONT = 1 << 6
FAILURES = ("wrong frames", "hangs", "uncounted losses", "other failures")


@dataclass
class Score:
    counts: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)

    def fail(self, kind, text, count=1):
        assert kind in FAILURES
        self.counts[kind] += count
        self.problems.append(text)


@dataclass
class Endings:
    """What has happened to producers since every consumer was last up to date."""

    stopped: bool = False
    killed: bool = False
    starved: bool = False  # of file descriptors
    # In legacy mode, the driver leaves the memory of a producer that has exited undefined.
    undefined_runs: set = field(default_factory=set)

    @property
    def any(self):
        return self.stopped or self.killed


class Audit:
    """Follows one source from one start to its next stop."""

    def __init__(self, name, score, *, lossless=False, stock=False, reconnects=False):
        self.name, self.score = name, score
        self.lossless, self.stock, self.reconnects = lossless, stock, reconnects
        # What has been done to it since the last comparison.
        self.flushes = 0  # each may cost a lossless consumer one frame
        self.starved = False
        # The simulated driver needs a descriptor even for private memory, such as that of a copy.
        self.copies_need_fds = False
        self.last = None
        self.ended = False
        self._frames = 0
        self._gaps = 0  # frames missing within a run, since the last comparison
        self._counted = 0
        self._steady = False  # whether every loss since then has a frame on both sides
        self._warned = False

    def read(self, event, endings):
        kind = event["event"]
        if kind == "frame":
            self._read_frame(event, endings)
        elif kind == "warning":
            self._warned = True
        elif self.ended:
            return  # GStreamer follows a source's error with one of its own, and with EOS
        elif kind == "eos":
            self.ended = True
            if not (endings.stopped or (self.stock and endings.killed)):
                self.score.fail("other failures", f"{self.name}: EOS, but no producer stopped")
        elif kind == "error":
            self._read_error(event, endings)

    def compare(self, counted, received=None, *, up_to_date):
        """`counted` is what ipc-stats says was lost so far. Frames lost before a run's first or
        after its last are counted and leave no gap; otherwise the two must be equal."""
        new = counted - self._counted
        figures = f"{self.name}: {self._gaps} frames are missing, and ipc-stats counts {new}"
        if new < self._gaps:
            self.score.fail("uncounted losses", figures, self._gaps - new)
        elif new > self._gaps and self._steady and up_to_date:
            self.score.fail("other failures", figures)
        if up_to_date and received is not None and received > self._frames:
            text = f"{self.name}: {received} frames were received, and {self._frames} came out"
            self.score.fail("uncounted losses", text, received - self._frames)
            self._frames = received
        self.score.counts["counted losses"] += self._gaps
        self._gaps, self._counted, self._steady = 0, counted, up_to_date
        self.flushes, self.starved = 0, False

    def _read_frame(self, frame, endings):
        # A stock source passes on no offset, so a spoilt frame of its own cannot be placed.
        number = frame["number"] if self.stock else frame["offset"]
        self._frames += 1
        self.score.counts["frames"] += 1
        if frame["problem"] or frame["number"] != number:
            if number // RUN_LENGTH in endings.undefined_runs or (self.stock and endings.any):
                self.score.counts["undefined"] += 1
            else:
                text = f"{self.name}: frame {number} reads as {frame['number']} {frame['problem']}"
                self.score.fail("wrong frames", text)
            if self.stock:
                return
        repeated = self.stock and number == self.last  # it may push a frame again
        if self.last is not None and number != self.last + 1 and not repeated:
            self._read_jump(number, frame["flags"])
        self.last, self._warned = number, False

    def _read_jump(self, number, flags):
        jump = f"{self.name}: frame {number} follows {self.last}"
        if number <= self.last:
            self.score.fail("wrong frames", jump)
        elif not (self.stock or flags & DISCONT):
            self.score.fail("uncounted losses", f"{jump} without DISCONT")
        if number // RUN_LENGTH != self.last // RUN_LENGTH:
            self._steady = False
        elif number > self.last:
            self._gaps += (missing := number - self.last - 1)
            if self.lossless and not self._warned:
                if missing > self.flushes:
                    self.score.fail("uncounted losses", f"{jump} within one lossless connection")
                self.flushes = max(self.flushes - missing, 0)

    def _read_error(self, error, endings):
        self.ended = True
        text = error["text"]
        if self.lossless and "evicted" in text:
            return
        if ("Lost the producer" in text and endings.any) or (self.stock and endings.any):
            return
        if "ulimit" in text and (self.starved or endings.starved) and not self.reconnects:
            return
        if "Could not share memory" in text and self.starved and self.copies_need_fds:
            return
        if endings.undefined_runs:
            self.score.counts["undefined"] += 1
            return
        self.score.fail("other failures", f"{self.name}: {text} ({error['debug']})")
