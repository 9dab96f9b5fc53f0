"""The contenders, and how to set one up and keep its figures."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from link import PACE, Effort, Link, closing_workers
from workers import Failure, Json, Testbed, Unavailable, ask_all

Size = tuple[int, int]
GPU_MEMORY = "video/x-raw(memory:CUDAMemory)"
GROWTH = 10  # The longer file whose opening is measured has this many times the frames.


@dataclass(frozen=True)
class Contender:
    """One implementation in one mode, as it is measured. It is a plain value."""

    pool: str  # "ours" or "stock"
    mode: str
    io_mode: str = "import"

    @property
    def name(self) -> str:
        return f"{self.pool} {self.mode}" + (f" {self.io_mode}" if self.pool == "stock" else "")

    @property
    def memory(self) -> str:
        return "video/x-raw" if self.mode == "host" else GPU_MEMORY

    def sink(self, address: str, options: str = "") -> str:
        return f"{self._element('sink', address)} ipc-mode={self.mode} sync=false {options}"

    def source(self, address: str, options: str = "") -> str:
        return f"{self._element('src', address)} io-mode={self.io_mode} {options}"

    def _element(self, end: str, address: str) -> str:
        return f"cudaipc{end}{'2' if self.pool == 'ours' else ''} name=ipc address={address}"


HOST = Contender("ours", "host")
OURS = (Contender("ours", "mmap"), Contender("ours", "legacy"))
# Stock copies in mmap mode whatever io-mode says.
STOCK = (
    Contender("stock", "legacy"),
    Contender("stock", "legacy", "copy"),
    Contender("stock", "mmap", "copy"),
)


@dataclass(frozen=True)
class ModelScale:
    """The sizes in the rows for a model's input. A side is that of a square output."""

    batch: int = 32
    uneven: Size = (1600, 900)
    side: int = 640
    antialias_side: int = 224
    crops: int = 256
    crop_side: int = 112
    view_side: int = 1024
    cameras: int = 64
    camera: Size = (1280, 720)
    needs_gpu: bool = True  # On a CPU, PyTorch would take minutes over these sizes.


@dataclass(frozen=True)
class VideoScale:
    """The sizes in the rows that read video files. It is a plain value."""

    long: Size = (1920, 1080)
    long_frames: int = 5400  # As RGB these take 32 GiB.
    camera: Size = (1600, 900)
    camera_frames: int = 3000
    opened_frames: int = 900
    openings: int = 13
    cpu_frames: int = 30
    cpu_batch: int = 15
    short_seconds: int = 600
    needs_gpu: bool = True


@dataclass(frozen=True)
class TrainScale:
    """The sizes in the rows that train from many files. It is a plain value."""

    size: Size = (1280, 720)
    files: int = 1000
    warm_up: int = 96  # Files beyond those.
    frames: int = 150
    batch: int = 16
    side: int = 224
    model_width: int = 1024  # This and the layers are those of ViT-L.
    model_layers: int = 24
    steps: int = 30
    few_files: int = 10_000


@dataclass(frozen=True)
class Scale:
    """The sizes and counts that the rows use. It is a plain value."""

    frame: Size = (1920, 1080)
    small: Size = (320, 240)
    large: Size = (7680, 4320)
    several: int = 8
    crowd: int = 64
    streams: tuple[int, ...] = (32, 320)
    cameras: tuple[int, int] = (8, 80)
    model: ModelScale = field(default_factory=ModelScale)
    video: VideoScale = field(default_factory=VideoScale)
    train: TrainScale = field(default_factory=TrainScale)


def caps(memory: str, size: Size, pixels: str = "NV12") -> str:
    return f"{memory},format={pixels},width={size[0]},height={size[1]},framerate=30/1"


class Lab:
    """What every row measures with. One run owns it, and calls it on the main thread.

    `on_figures` gets the row, the contender's name and its figures, as each is finished.
    """

    def __init__(
        self,
        testbed: Testbed,
        effort: Effort,
        scale: Scale,
        deadline: float,
        on_figures: Callable[[str, str, Json], None],
    ) -> None:
        self.testbed = testbed
        self.effort = effort
        self.scale = scale
        self.ours = OURS if testbed.gpu else (HOST,)
        self.stock = STOCK if testbed.gpu else ()
        self.row = ""
        self.clips = testbed.folder  # Where the encoded seeds of the video rows are kept.
        self.peers = True  # Whether the video rows measure other libraries.
        self.deadline = deadline
        self.on_figures = on_figures

    def measure(self, name: str, action: Callable[..., None], *arguments: object) -> None:
        """Calls action(figures, *arguments). What it measured before a failure is kept."""
        figures: Json = {}
        start = time.monotonic()
        try:
            if start > self.deadline:
                raise Unavailable("the time limit was reached")
            action(figures, *arguments)
        except Unavailable as reason:
            figures["skipped"] = str(reason)
        except (Failure, OSError) as failure:
            figures["error"] = str(failure)
        figures["seconds"] = time.monotonic() - start
        self.on_figures(self.row, name, figures)

    @contextlib.contextmanager
    def link(
        self,
        contender: Contender,
        *,
        consumers: int = 1,
        streams: int = 1,
        size: Size | None = None,
        options: str = "",
        rate: float = PACE,
    ) -> Iterator[Link]:
        """A warm link. `options` are the source's."""
        producer, *readers = workers = self.testbed.pool(contender.pool, 1 + consumers)
        addresses = [self.testbed.new_path("socket") for _ in range(streams)]
        sinks = [contender.sink(address, "async=false") for address in addresses]
        sources = [contender.source(address, options) for address in addresses]
        # A stock source does not stop until its producer speaks or leaves.
        with closing_workers(workers, together=contender.pool == "stock"):
            producer.ask(
                "open", pipelines=sinks, caps=caps(contender.memory, size or self.scale.frame)
            )
            ask_all(readers, "open", pipelines=sources, caps=contender.memory)
            link = Link(producer, readers, self.effort)
            link.warm_up(rate)
            yield link
