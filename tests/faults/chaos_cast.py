"""The chaos test's producer and consumers, and what can be done to each."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from chaos_audit import RUN_LENGTH, Audit, Endings
from harness import quoted, usage

MAX_STALL = 0.15
SHAPES = [("NV12", 64, 48), ("RGBA", 97, 33), ("I420", 160, 120), ("P010_10LE", 38, 22)]
NEVER = 1 << 40


@dataclass(frozen=True)
class Kind:
    name: str
    source: str
    hold: int = 0
    sleep_us: int = 0
    survives: bool = False  # never killed, so that a leak has the whole run to grow
    stock: bool = False

    @property
    def lossless(self):
        return "lossless" in self.source


KINDS = [
    Kind("latest-import", "io-mode=import reconnect=always", hold=2, survives=True),
    Kind("lossless-copy", "delivery=lossless reconnect=always", survives=True),
    Kind("lossless-import", "delivery=lossless io-mode=import reconnect=always", hold=4),
    Kind("hoarder", "io-mode=import max-held=3 reconnect=always", hold=9),
    Kind("slow", "buffer-size=1 io-mode=import reconnect=always", sleep_us=12_000),
    Kind("lossless-on-error", "delivery=lossless buffer-size=16 reconnect=on-error", hold=1),
    Kind("lossless-once", "delivery=lossless io-mode=import", hold=3),
    Kind("latest-copy", ""),
]
STOCK = Kind("stock", "io-mode=import", hold=1, stock=True)


class Actor:
    def __init__(self, lab):
        self.lab = lab
        self.process = None

    def freeze(self):
        self.process.freeze()

    def starved(self, spare):
        """A context in which it can open only `spare` file descriptors."""
        self.process.thaw()
        return usage.fds_used_up(self.process, spare)

    def level(self):
        """What it holds, by name."""
        level = {"fds": len(usage.fds(self.process)), "threads": self._threads()}
        return level | {"mapped bytes": usage.shared_bytes(self.process)}

    def _threads(self):
        """All but GLib's pool ("pool-1", "src:src"), which keeps idle ones for a while."""
        names = []
        for task in Path(f"/proc/{self.process.pid}/task").iterdir():
            with contextlib.suppress(OSError):  # it has just ended
                names.append((task / "comm").read_text())
        return sum(not name.startswith("pool") and ":" not in name for name in names)

    def _discard_process(self):
        self.lab.processes.remove(self.process)
        self.process.close()


class Producer(Actor):
    name = "producer"

    def __init__(self, lab):
        super().__init__(lab)
        self.run = -1
        self.endings = Endings()
        self._runs_in_process = []
        self._spawn()

    def kill(self):
        self.endings.killed = True
        self._before_exit()
        self._discard_process()
        self._spawn()

    def quit(self, at_eos):
        self.endings.stopped = True
        self._before_exit()
        self.process.thaw()
        if at_eos:
            # GStreamer deadlocks, with any sink, on an EOS that is sent just as a preroll ends.
            self.process.wait_until(lambda: self.process.command("settled"), "the preroll")
            self.process.end_stream()
            self.process.wait_for_eos()
        self.process.finish()
        self._discard_process()
        self._spawn()

    def restart(self):
        self.endings.stopped = True
        self.process.thaw()
        self.process.set_state("null")
        self._play()

    def change_caps(self, frames_per_caps, own_pool):
        self.process.thaw()
        # The property takes effect with the next caps, so it does not tell which pool is in use.
        self._may_use_own_pool |= own_pool
        self.process.set("stamp", "own-pool", str(own_pool).lower())
        self.process.set("stamp", "frames-per-caps", frames_per_caps)

    def starved(self, spare):
        self.endings.starved = True
        self.process.thaw()
        if self._may_use_own_pool:
            # GStreamer's CUDA pool does not survive without descriptors, so ours takes over first.
            self.change_caps(1, own_pool=False)
            wanted = self.process.get("stamp", "made") + 3
            self.process.wait_until(lambda: self.process.get("stamp", "made") >= wanted, "new caps")
            self._may_use_own_pool = False
        return super().starved(spare)

    def stop_after(self, frames):
        """Makes a few more frames and then waits. Returns the number of the last."""
        self.process.thaw()
        self.process.allow(0)
        count = self.process.get("stamp", "made") + frames
        self.process.allow(count)
        return self._first + count - 1

    def level(self):
        return super().level() | {"frame bytes": self.process.memory()}

    def _before_exit(self):
        if self.lab.transport.mode == "legacy":
            self.endings.undefined_runs.update(self._runs_in_process)

    def _spawn(self):
        self._runs_in_process = []
        self._may_use_own_pool = False
        self.process = self.lab.producer(
            "is-live=true frames-per-caps=50 event-interval=64",
            f"max-stall-ms={MAX_STALL * 1000:.0f}",
            caps=[self.lab.caps(*shape, rate="200/1") for shape in SHAPES],
            state="null",
        )
        self._play()

    def _play(self):
        self.run += 1
        self._runs_in_process.append(self.run)
        self._first = self.run * RUN_LENGTH
        self.process.set("stamp", "first", self._first)
        self.process.allow(-1)
        assert self.process.set_state("playing"), "the producer did not start"


class Consumer(Actor):
    def __init__(self, lab, kind, producer, score):
        super().__init__(lab)
        self.kind, self.name = kind, kind.name
        self.producer, self.score = producer, score
        self._spawn()

    def kill(self):
        self.process.kill()
        self.read_events()
        self._discard_process()
        self._spawn()

    def restart(self):
        if self.kind.stock:  # whether stock's source stops is not this project's promise
            self.kill()
            return
        self.resume()
        self.process.set_state("null")
        self.read_events()
        self._compare(up_to_date=False)
        self.audit = self._new_audit()
        self.process.set_state("playing")

    def pause(self):
        self.process.thaw()
        self._is_held_up = True
        self.process.set_state("paused")

    def stall(self):
        self.process.thaw()
        self._is_held_up = True
        self.process.allow(0)

    def flush(self):
        self.process.thaw()
        self.audit.flushes += 1
        self.process.command("flush", element="src")

    def starved(self, spare):
        self.audit.starved = True
        self.audit.copies_need_fds = self.lab.transport.driver == "sim"
        return super().starved(spare)

    def resume(self):
        self.process.thaw()
        if self._is_held_up:
            self._is_held_up = False
            self.process.allow(-1)
            self.process.set_state("playing")

    def read_events(self):
        events = self.process.events
        for event in events[: (count := len(events))]:
            self.audit.read(event, self.producer.endings)
        del events[:count]

    def has_reached(self, number):
        """Starts again if it has ended."""
        self.read_events()
        if not self.process.running and self.kind.stock and self.producer.endings.any:
            self.kill()
        assert self.process.running, f"{self.name} has died"
        if self.audit.ended:
            self.restart()
        return self.audit.last == number

    def settle_accounts(self):
        """For when it has the newest frame, and the producer waits."""
        endings = self.producer.endings
        excused = endings.undefined_runs or (self.kind.stock and endings.any)
        if excused:
            self.process.release()
        report = self.process.recheck()
        changed, self._changed = report["changed"] - self._changed, report["changed"]
        if changed and excused:
            self.score.counts["undefined"] += changed
        elif changed:
            self.score.fail("wrong frames", f"{self.name}: {report['problem']}", changed)
        self._compare(up_to_date=True)

    def level(self):
        return super().level() | {"frame bytes": self.process.memory()}

    def _compare(self, up_to_date):
        if self.kind.stock:  # it drops frames from a queue of its own, and counts none
            return
        stats = self.process.stats()
        lost = stats["dropped"] + stats["skipped"]
        self.audit.compare(lost, stats["received"], up_to_date=up_to_date)

    def _new_audit(self):
        kind = self.kind
        how = {"lossless": kind.lossless, "reconnects": "reconnect" in kind.source}
        return Audit(self.name, self.score, stock=kind.stock, **how)

    def _spawn(self):
        kind, lab = self.kind, self.lab
        self.audit, self._changed, self._is_held_up = self._new_audit(), 0, False
        stock = f"cudaipcsrc name=src address={quoted(lab.address)} connection-timeout=30"
        source = f"{stock} {kind.source}" if kind.stock else lab.src(kind.source)
        self.process = lab.process(self.name, plugins="stock" if kind.stock else "ours")
        # The audit judges both.
        self.process.expects_errors = self.process.expects_wrong_frames = True
        self.process.launch(
            f"{source} ! stampsink name=check record=true hold={kind.hold} sleep-us={kind.sleep_us}"
        )
