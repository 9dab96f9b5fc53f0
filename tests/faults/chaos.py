"""Does harm at random to a producer, eight consumers and a frame store, and checks every frame.

It kills, freezes and restarts them, flushes lossless consumers, takes away file descriptors for a
moment, deletes sockets, and brings the store back with other videos.

A round is a few faults in a running stream. Then all are thawed, the producer pauses, every
consumer must reach its last frame, and the gaps that each saw are compared with its ipc-stats.
The seed fixes the faults and their order, though not the instant at which each one lands.
"""

import argparse
import collections
import contextlib
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from chaos_audit import FAILURES, Endings, Score
from chaos_cast import KINDS, MAX_STALL, NEVER, SHAPES, STOCK, Consumer, Producer
from chaos_store import VIDEOS, Store
from harness import GPU, NO_GPU, TRANSPORTS, Hang, Lab, Runtime, has_gpu, usage, wait_until

FAULTS = {  # and how likely each is
    "kill consumer": 20,
    "freeze consumer": 20,
    "restart consumer": 12,
    "pause consumer": 7,
    "stall consumer": 7,
    "change caps": 12,
    "freeze producer": 7,
    "restart producer": 5,
    "kill producer": 10,
    "quit producer": 4,
    "flush consumer": 12,
    "starve consumer": 8,
    "starve producer": 7,
    "starve readers": 3,
    "delete socket": 7,
    "replace store": 8,
    "kill store": 4,
}
STARVATION = 0.1  # seconds without file descriptors
DEVICE_SLACK_MIB = 64  # the driver's own share of a context differs from one process to the next


def device_mib():
    """The memory in use on all real GPUs, or None if that cannot be told."""
    if shutil.which("nvidia-smi"):
        ask = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        with contextlib.suppress(ValueError, subprocess.SubprocessError):
            return sum(map(int, subprocess.check_output(ask, text=True, timeout=20).split()))
    return None


class Chaos:
    def __init__(self, lab, seed, stock, score):
        self.lab, self.score = lab, score
        self.random = random.Random(seed)
        self.recent = collections.deque(maxlen=12)
        self.producer = Producer(lab)
        kinds = [*KINDS[:-1], STOCK] if stock else KINDS
        self.consumers = [Consumer(lab, kind, self.producer, score) for kind in kinds]
        self.stock = [each for each in self.consumers if each.kind.stock]
        self.store = Store(lab, score)

    def run(self, faults, seconds):
        self.warm_up()
        before = self.levels_at_rest()
        for consumer in self.stock:
            consumer.kill()  # which starts it again
        start, counts = time.monotonic(), self.score.counts

        def progress():
            return (time.monotonic() - start) / seconds if seconds else counts["faults"] / faults

        while progress() < 1 and not self.score.problems:
            self.producer.process.allow(-1)
            for _ in range(self.random.randint(1, 4)):
                time.sleep(self.random.uniform(0, 0.03))
                if progress() < 1:
                    # The last producer process lives long enough to show a leak.
                    self.inject(producer_may_exit=progress() < 0.7)
            time.sleep(MAX_STALL * self.random.choice([0.1, 0.1, 0.1, 0.3, 1.6]))
            self.settle()
            self.store.settle()
        if not self.score.problems:
            self.compare_levels(before)

    def inject(self, producer_may_exit):
        fault = self.random.choices(list(FAULTS), list(FAULTS.values()))[0]
        if fault in ("kill producer", "quit producer") and not producer_may_exit:
            fault = "restart producer"
        verb, whom = fault.split()
        actor = self.producer
        if whom == "consumer":
            actor = self.random.choice([each for each in self.consumers if self.may(verb, each)])
        self.recent.append(f"{fault} ({actor.name})" if whom == "consumer" else fault)
        self.score.counts.update(["faults", fault])
        for consumer in self.consumers:
            consumer.read_events()  # before this fault can excuse any of them
        match verb, whom:
            case "change", "caps":
                actor.change_caps(self.random.choice([1, 2, 7, 50]), self.random.random() < 0.3)
            case "quit", _:
                actor.quit(at_eos=self.random.random() < 0.5)
            case "starve", "readers":
                with usage.no_new_fds(self.store.readers):
                    time.sleep(STARVATION)
            case "starve", _:
                self.starve(actor)
            case "delete", "socket":
                self.delete_socket()
            case _, "store":
                getattr(self.store, verb)(self.random.randrange(len(VIDEOS)))
            case _:
                getattr(actor, verb)()

    @staticmethod
    def may(verb, consumer):
        if consumer.kind.stock:
            return verb in ("kill", "freeze")
        if verb == "flush":
            return consumer.kind.lossless
        return verb != "kill" or not consumer.kind.survives

    def reconnect_one(self):
        self.random.choice([each for each in self.consumers if not each.kind.stock]).restart()

    def starve(self, actor):
        """New caps and a new connection make sure that descriptors are needed meanwhile."""
        with actor.starved(spare=self.random.choice([0, 0, 1, 2])):
            self.producer.change_caps(2, own_pool=False)
            if actor is self.producer:
                self.reconnect_one()
            time.sleep(STARVATION)

    def delete_socket(self):
        """Somebody then needs the socket, and hangs unless the producer makes it again."""
        of_store, with_lock = self.random.random() < 0.3, self.random.random() < 0.5
        address = self.store.address if of_store else self.lab.address
        for path in [address, f"{address}.lock"][: 1 + with_lock]:
            Path(path).unlink(missing_ok=True)
        if not of_store:
            self.reconnect_one()

    def settle(self, frames=4):
        for consumer in self.consumers:
            consumer.resume()
        last = self.producer.stop_after(frames)

        def behind():
            return [each for each in self.consumers if not each.has_reached(last)]

        def description():
            return f"frame {last} in " + ", ".join(f"{c.name} at {c.audit.last}" for c in behind())

        self.producer.process.wait_until(lambda: not behind(), description)
        for consumer in self.consumers:
            consumer.settle_accounts()
        self.producer.endings = Endings()
        self.recent.append("all up to date")

    def warm_up(self):
        """Takes every path once, so that what is made on first use counts as the starting level."""
        self.settle()
        self.store.settle()
        for own_pool in (True, False):
            self.producer.change_caps(1, own_pool)
            self.settle(frames=3 * len(SHAPES))

    def levels_at_rest(self):
        self.producer.change_caps(1, own_pool=False)
        self.settle()
        self.producer.change_caps(NEVER, own_pool=False)
        # One at a time, so that none is dropped and every frame that is held gets replaced.
        for _ in range(max(kind.hold for kind in KINDS) + 2):
            self.settle(frames=1)
        # A stock source releases frames late, so the copies that are made for it vary in number.
        for consumer in self.stock:
            consumer.process.kill()
        self.producer.process.wait_for_clients(len(self.consumers) - len(self.stock))
        time.sleep(0.1)
        return self.levels()

    def levels(self):
        ours = [self.producer, *(each for each in self.consumers if not each.kind.stock)]
        levels = {(each.name, what): n for each in ours for what, n in each.level().items()}
        if self.lab.transport.driver == "gpu" and (used := device_mib()) is not None:
            levels["the GPU", "device MiB"] = used
        return levels

    def compare_levels(self, before):
        after = self.levels_at_rest()

        def grown():
            slack = {"device MiB": DEVICE_SLACK_MIB}
            return [key for key in before if after[key] > before[key] + slack.get(key[1], 0)]

        with contextlib.suppress(Hang):
            wait_until(lambda: not grown() or after.update(self.levels()), "")
        for key in grown():
            text = f"{key[0]}: {key[1]} rose from {before[key]} to {after[key]}"
            self.score.fail("other failures", text)
        for what in dict.fromkeys(what for _, what in before):
            start, end = (
                sum(n for key, n in at.items() if key[1] == what) for at in (before, after)
            )
            print(f"  {what}: {start:,} at the start, {end:,} at the end")


def run(runtime, transport, *, seed, faults=0, seconds=0.0, stock=False):
    """One run over one transport. It stops at the first round with a problem."""
    print(f"{transport.name}, seed {seed}{', with a stock source' * stock}", flush=True)
    score, chaos, start = Score(), None, time.monotonic()
    try:
        with Lab(runtime, transport) as lab:
            chaos = Chaos(lab, f"{seed} {transport.name}", stock, score)
            chaos.run(faults, seconds)
            for consumer in chaos.stock:
                consumer.process.kill()
    except (AssertionError, RuntimeError) as error:
        score.fail("hangs" if isinstance(error, Hang) else "other failures", str(error))
    counts = score.counts
    print("  " + ", ".join(f"{counts[fault]} {fault}" for fault in FAULTS))
    print(f"  {counts['refusals']:,} reads of another video were refused with StreamChanged")
    if counts["undefined"]:
        print(f"  {counts['undefined']} bad reads after the producer had gone (legacy or stock)")
    for problem in score.problems[:20]:
        print(f"  PROBLEM: {problem}")
    if score.problems and chaos:
        print(f"  after: {'; '.join(chaos.recent)}")
    print(f"  {summary(counts)} in {time.monotonic() - start:.0f} s", flush=True)
    return score


def summary(counts):
    names = ("faults", "frames", "counted losses", *FAILURES)
    return ", ".join(f"{counts[name]:,} {name}" for name in names)


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"{text} is not above 0")
        return value

    return number


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./run chaos", description=__doc__)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--faults", type=positive(int), default=100, help="in all (default: 100)")
    length.add_argument("--seconds", type=positive(float), help="run for this long in all instead")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: any")
    parser.add_argument(
        "--transport",
        action="append",
        choices=TRANSPORTS,
        help="may be repeated (default: both real ones, or with no GPU the other three)",
    )
    parser.add_argument(
        "--stock",
        action=argparse.BooleanOptionalAction,
        help="make one consumer GStreamer's own source (default: on the simulated driver only, "
        "since it is slow to load on a real one)",
    )
    arguments = parser.parse_args()
    arguments.transport = arguments.transport or (GPU if has_gpu() else NO_GPU)
    if set(arguments.transport) & set(GPU) and not has_gpu():
        parser.error(f"there is no GPU here: choose from {', '.join(NO_GPU)}")
    return arguments


def main():
    arguments = parse_arguments()
    total, shares = collections.Counter(), len(arguments.transport)
    with tempfile.TemporaryDirectory(prefix="cudaipc-chaos-") as folder:
        for transport in map(TRANSPORTS.get, arguments.transport):
            stock = transport.driver == "sim" if arguments.stock is None else arguments.stock
            total += run(
                Runtime(folder),
                transport,
                seed=arguments.seed,
                faults=-(-arguments.faults // shares),
                seconds=(arguments.seconds or 0) / shares,
                stock=stock and transport.cuda,
            ).counts
    failed = any(total[name] for name in FAILURES)
    print(f"{'FAILED' if failed else 'passed'}: {summary(total)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
