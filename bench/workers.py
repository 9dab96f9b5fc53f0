"""Long-lived worker processes, and the watchdog on every command."""

from __future__ import annotations

import json
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TIMEOUT = 8.0  # seconds for a reply, beyond the time that the command is meant to take
START_TIMEOUT = 60.0
PRODUCT_FILE = re.compile(
    r" (/.*/(?:libcudaipc|libgstcudaipc|cudaipc/_native)[^/]*)$", re.MULTILINE
)


class Failure(Exception):
    """A measurement could not be made."""


class Unavailable(Exception):
    """This machine lacks what a measurement needs."""


class Worker:
    """A process that answers commands. A Testbed owns it, and the main thread calls it."""

    def __init__(self, command: Sequence[str], environment: dict[str, str], log: Path) -> None:
        self._log = log
        with log.open("wb") as errors:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                bufsize=0,
            )
        self.pid = self._process.pid
        self.first_threads: set[str] = set()
        self._unread = b""
        self._command = ""
        self.owes_reply = False

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, command: str, **arguments: Any) -> None:
        assert self._process.stdin
        self._command = command
        self.owes_reply = True
        try:
            self._process.stdin.write(
                json.dumps({"command": command, **arguments}).encode() + b"\n"
            )
        except BrokenPipeError:
            raise self._exit_failure() from None

    def receive(self, deadline: float) -> Json:
        assert self._process.stdout
        poller = select.poll()
        poller.register(self._process.stdout, select.POLLIN)
        while b"\n" not in self._unread:
            if not poller.poll(max(0.0, deadline - time.monotonic()) * 1000):
                raise Failure(f"no answer to '{self._command}' in time{self._log_tail()}")
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            if not chunk:
                raise self._exit_failure()
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        try:
            reply: Json = json.loads(line)
        except ValueError:
            raise Failure(f"'{self._command}' was answered with {line[:200]!r}") from None
        self.owes_reply = False
        if "error" in reply:
            raise Failure(f"{self._command}: {reply['error']}")
        return reply

    def ask(self, command: str, timeout: float = TIMEOUT, **arguments: Any) -> Json:
        return ask_all([self], command, timeout, **arguments)[0]

    def kill(self) -> None:
        self._process.kill()

    def reap(self) -> None:
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            assert pipe
            pipe.close()

    def _exit_failure(self) -> Failure:
        self.kill()
        status = self._process.wait()
        return Failure(f"a worker ended with {status} in '{self._command}'{self._log_tail()}")

    def _log_tail(self) -> str:
        text = self._log.read_text(errors="replace").strip()
        return f": {text[-300:]}" if text else ""


def ask_all(
    workers: Sequence[Worker], command: str, timeout: float = TIMEOUT, **arguments: Any
) -> list[Json]:
    """The workers do the command at the same time."""
    for worker in workers:
        worker.send(command, **arguments)
    deadline = time.monotonic() + timeout
    return [worker.receive(deadline) for worker in workers]


def kill_all(workers: Iterable[Worker]) -> None:
    listed = list(workers)
    for worker in listed:
        worker.kill()
    for worker in listed:
        worker.reap()


def _system_plugin_folders() -> list[str]:
    for variable in ("GST_PLUGIN_SYSTEM_PATH_1_0", "GST_PLUGIN_SYSTEM_PATH"):
        if os.environ.get(variable):
            return os.environ[variable].split(":")
    question = ["pkg-config", "--variable=pluginsdir", "gstreamer-1.0"]
    return [subprocess.check_output(question, text=True).strip()]


class Testbed:
    """The build, a scratch folder and two pools of workers: "ours" and "stock".

    Workers have an empty registry and load plugins by file. So our plugin is never in a process
    that measures stock, and nvcodec, which is slow to load, is only where it is needed.

    The workers always come from `build`. The plugin, the library and the Python package come from
    `product`, which is another build's folder when a release is measured.

    One run owns it, and calls it on the main thread.
    """

    def __init__(
        self, build: Path, product: Path, folder: Path, *, host: bool, simulated: bool
    ) -> None:
        folder.mkdir()
        self.folder = folder
        self._product = product.resolve()
        self.simulated = simulated
        self._build = build
        self._wants_gpu = not host
        self._plugin_folders = [str(self._product / "gst/cudaipc"), *_system_plugin_folders()]
        self._pools: dict[str, list[Worker]] = {"ours": [], "stock": []}
        self._others: list[Worker] = []
        self._kept_workers: dict[str, Worker] = {}
        self._names = 0

        dropped = ("GST_PLUGIN_", "GST_REGISTRY", "GST_TRACERS")
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        self._environment |= {
            "GST_PLUGIN_SYSTEM_PATH": "",
            "GST_PLUGIN_PATH": "",
            "GST_REGISTRY": str(folder / "registry.bin"),
            "GST_REGISTRY_FORK": "no",
        }
        self._prepend("LD_LIBRARY_PATH", self._product / "lib")
        self._prepend("PYTHONPATH", self._product / "python")
        if simulated:
            self._prepend("LD_LIBRARY_PATH", build / "tests/support/sim")
        if host:
            self._environment["CUDA_VISIBLE_DEVICES"] = ""

        self.gpu: str | None = None
        self.gstreamer = ""
        self.has_stock = True
        self.has_nvdec = False

    def new_path(self, kind: str) -> str:
        self._names += 1
        return str(self.folder / f"{kind}{self._names}")

    def spawn(self, command: Sequence[str]) -> Worker:
        worker = Worker(command, self._environment, Path(self.new_path("log")))
        self._others.append(worker)
        return worker

    def python_worker(self, script: str, **options: Any) -> Worker:
        """The one process that runs this script. It is kept, because PyTorch is slow to start."""
        return self._kept_worker([sys.executable, str(Path(__file__).with_name(script))], options)

    def program_worker(self, program: str) -> Worker:
        """The one process that runs this program of the build."""
        if not (self._build / program).exists():
            raise Unavailable(f"{program} was not built")
        return self._kept_worker([str(self._build / program)], {})

    def _kept_worker(self, command: list[str], options: Json) -> Worker:
        worker = self._kept_workers.get(command[-1])
        if worker is None or not worker.alive:
            worker = self.spawn(command)
            try:
                if missing := worker.ask("start", START_TIMEOUT, **options)["missing"]:
                    raise Unavailable(missing)
                self._check_product(worker)
            except BaseException:
                kill_all([worker])
                raise
            self._kept_workers[command[-1]] = worker
        return worker

    def plugin_files(self, names: Iterable[str]) -> list[str]:
        files = []
        for name in names:
            paths = (Path(folder, f"libgst{name}.so") for folder in self._plugin_folders)
            found = next(filter(Path.exists, paths), None)
            if found is None:
                raise Unavailable(f"the {name} plugin is not installed")
            files.append(str(found))
        return files

    def load(self, workers: Sequence[Worker], *names: str) -> list[Json]:
        return ask_all(workers, "load", START_TIMEOUT, plugins=self.plugin_files(names))

    def pool(self, kind: str, count: int) -> list[Worker]:
        """The first `count` workers of a pool. Those that are missing start side by side."""
        if kind == "stock" and not (self.gpu and self.has_stock):
            raise Unavailable("the stock elements need a GPU and the nvcodec plugin")
        pool = self._pools[kind] = [worker for worker in self._pools[kind] if worker.alive]
        program = str(self._build / "bench/bench-worker")
        new_workers = [self.spawn([program]) for _ in range(count - len(pool))]
        if new_workers:
            try:
                self._initialize(kind, new_workers)
            except BaseException:
                kill_all(new_workers)
                raise
        pool += new_workers
        return pool[:count]

    def _initialize(self, kind: str, new_workers: list[Worker]) -> None:
        greetings = ask_all(new_workers, "start", START_TIMEOUT, gpu=self._wants_gpu)
        if not self.gstreamer:
            self.gpu, self.gstreamer = greetings[0]["gpu"], greetings[0]["gstreamer"]
        if any(greeting["gpu"] != self.gpu for greeting in greetings):
            raise Failure("a worker could not make a CUDA context")
        for worker in new_workers:
            worker.first_threads = set(os.listdir(f"/proc/{worker.pid}/task"))
        found = self.load(new_workers, "coreelements", "nvcodec" if kind == "stock" else "cudaipc")[
            0
        ]
        if kind == "stock":
            self.has_stock, self.has_nvdec = found["nvcodec"], found["nvdec"]
            if not self.has_stock:
                raise Unavailable("the nvcodec plugin offers no elements here")
        else:
            self._check_product(new_workers[0])

    def _check_product(self, worker: Worker) -> None:
        """A worker that mixed two builds would give figures that belong to neither."""
        maps = Path(f"/proc/{worker.pid}/maps").read_text()
        for path in set(PRODUCT_FILE.findall(maps)):
            if not Path(path).is_relative_to(self._product):
                raise Failure(f"a worker loaded {path}, which is not in {self._product}")

    def _prepend(self, variable: str, folder: Path) -> None:
        folders = [str(folder), self._environment.get(variable)]
        self._environment[variable] = ":".join(filter(None, folders))

    def close(self) -> None:
        kill_all(self._others)
