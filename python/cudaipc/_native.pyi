# python/native/ defines these. Streams are handles, and time-outs are seconds.
from collections.abc import Mapping
from typing import Any

version: str

class Frame:
    index: int | None
    clock_time: int | None
    pts: int | None
    dts: int | None
    duration: int | None
    offset: int | None
    flags: int
    discont: bool
    copied: bool
    writable: bool
    unprotected: bool
    device: int
    width: int
    height: int
    plane_count: int
    format: str
    colorimetry: str
    caps: str
    def planes(self) -> list[tuple[tuple[int, int, int], int, int]]: ...
    def metas(self) -> dict[str, list[Any]]: ...
    def writers(self) -> list[int]: ...
    def mark_discont(self) -> None: ...
    def address(self, plane: int, lasting_stream: int, /) -> int: ...
    def export(self, plane: int, lasting_stream: int, versioned: bool, copied: bool, /) -> Any: ...
    def copy(self, to_host: bool, /) -> Frame: ...
    def convert(self, format: str, /) -> Frame: ...
    def release(self, stream: int, lasting_stream: int, /) -> None: ...

class Batch:
    shape: tuple[int, ...]
    dtype: int
    device: int
    format: str
    def placement(self, row: int, /) -> tuple[int, list[float], list[float], list[float]]: ...
    def address(self, stream: int, lasting_stream: int, /) -> int: ...
    def export(self, stream: int, lasting_stream: int, versioned: bool, /) -> Any: ...
    def release(self, stream: int, lasting_stream: int, /) -> None: ...

class Subscriber:
    closed: bool
    def get(self, timeout: float | None) -> Frame | None: ...
    def fileno(self) -> int: ...
    def stats(self) -> tuple[int, ...]: ...
    def close(self) -> None: ...

class Details:
    def __init__(
        self,
        clock_time: int | None,
        pts: int | None,
        dts: int | None,
        duration: int | None,
        offset: int | None,
        flags: int,
        meta: Mapping[str, Any],
    ) -> None: ...

class Publisher:
    closed: bool
    def acquire(self, timeout: float | None) -> Frame: ...
    def publish(self, frame: Frame, details: Details, timeout: float | None) -> None: ...
    def publish_copy(
        self, capsules: list[Any], stream: int, details: Details, timeout: float | None
    ) -> None: ...
    def finish(self, timeout: float | None) -> None: ...
    def stats(self) -> tuple[int, ...]: ...
    def close(self, failure: bytes, /) -> None: ...

class Store:
    closed: bool
    def identity(self) -> str: ...
    def length(self, timeout: float | None) -> int: ...
    def get(self, index: int, timeout: float | None) -> Frame: ...
    def close(self) -> None: ...

class Transform:
    closed: bool
    def run(
        self,
        frames: list[Frame],
        crops: list[Any] | None,
        turns: list[int],
        flips: list[int],
        array: tuple[int, int],
        stream: int,
    ) -> Batch: ...
    def close(self) -> None: ...

class LiveBatcher:
    closed: bool
    def get(self, timeout: float | None) -> tuple[Batch, list[bytes], list[Frame | None]]: ...
    def add(self, address: bytes, /) -> None: ...
    def remove(self, address: bytes, /) -> None: ...
    def stats(self, address: bytes, /) -> tuple[int, ...]: ...
    def close(self) -> None: ...

class BatchReader:
    closed: bool
    def submit(self, indices: list[int], frames: int, /) -> None: ...
    def get(self, timeout: float | None) -> Batch: ...
    def close(self) -> None: ...

def open_log(function: Any, /) -> None: ...
def set_log_levels(levels: bytes, /) -> bool: ...
def close_log() -> None: ...
def open_subscriber(
    address: bytes,
    delivery: int,
    reconnect: int,
    buffer_size: int,
    max_held: int,
    max_rate: float,
    connection_timeout_ms: int,
    busy_poll: bool,
    device: int,
    /,
) -> Subscriber: ...
def open_publisher(
    address: bytes,
    format: str,
    width: int,
    height: int,
    framerate: tuple[int, int],
    colorimetry: str | None,
    ipc_mode: int,
    wait_for_clients: int,
    max_clients: int,
    perms: int,
    max_stall_ms: int,
    history: int,
    memory_budget: int,
    expected_frames: int,
    device: int,
    content_id: str,
) -> Publisher: ...
def open_store(
    address: bytes, max_held: int, connection_timeout_ms: int, device: int, identity: str, /
) -> Store: ...
def open_transform(
    size: tuple[int, int],
    fit: int,
    format: str,
    layout: int,
    dtype: int,
    mean_std_pad: tuple[list[float], list[float], list[float]],
    filter: int,
    antialias: bool,
    rotate: int,
    flip: bool,
    threads: int,
    /,
) -> Transform: ...
def open_live_batcher(
    transform: Transform,
    max_wait_ms: float,
    align_ms: float,
    delivery: int,
    reconnect: int,
    buffer_size: int,
    max_held: int,
    max_rate: float,
    connection_timeout_ms: int,
    device: int,
    /,
) -> LiveBatcher: ...
def open_batch_reader(
    addresses: list[bytes], connection_timeout_ms: int, device: int, transform: Transform | None
) -> BatchReader: ...
