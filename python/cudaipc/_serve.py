"""A video file, decoded once for any number of processes."""

from __future__ import annotations

import secrets
import warnings
import weakref
from typing import Any

from . import _native, _options
from ._errors import Closed, DamagedFileWarning, Error, Forked, OutOfMemory, ProducerLost
from ._store import FrameStore
from ._video_options import Path, check_options, encode_path


def serve(
    path: Path,
    address: _options.Address | None = None,
    *,
    format: str = "RGB",
    max_frames: int | None = None,
    memory_budget: int | None = None,
    on_demand: bool = False,
    track: int | None = None,
    upright: bool = True,
    colorimetry: str | None = None,
    device: Any = None,
    ipc_mode: str = "auto",
    perms: int = 0o600,
    max_clients: int = 256,
) -> FrameStore:
    """Decodes a file into shared memory in the background, and returns a store of its frames.

    Other processes read them with FrameStore(store.address), or from a pickle of the store. They
    are served until the returned store is closed or dropped. The default address is a new abstract
    one.

    `memory_budget` is in bytes, and by default half of the device's memory. A video that cannot fit
    raises OutOfMemory, with `estimated_bytes`, before any frame is decoded. With `on_demand`,
    frames are decoded when they are read, into a cache that the budget bounds.

    The other options are those of Video and of Publisher.
    """
    if address is None:
        address = f"@cudaipc-{secrets.token_hex(8)}"
    server = _native.open_server(
        encode_path(path),
        _options.address(address),
        check_options(format, device, track, upright, colorimetry),
        _options.choice("ipc_mode", ipc_mode, _options.IPC_MODES),
        _options.integer("perms", perms, 0, 0o777),
        _options.integer("max_clients", max_clients, 1),
        bool(on_demand),
        _limit("max_frames", max_frames),
        _limit("memory_budget", memory_budget),
    )
    try:
        _wait_until_listening(server)
        if damage := server.damage():
            warnings.warn(damage, DamagedFileWarning, stacklevel=2)
        return _ServingStore(address, server)
    except BaseException:
        # The traceback would keep the server, and with it the address.
        server.close()
        raise


class _ServingStore(FrameStore):
    """A FrameStore that owns its producer. Its caller owns it, and any thread may use it."""

    def __init__(self, address: _options.Address, server: _native.Server) -> None:
        self._server = server
        # It also runs at exit, where Python may never free this object.
        self._stop_serving = weakref.finalize(self, server.close)
        super().__init__(address)

    def close(self) -> None:
        """Stops serving, for every reader. Frames and tensors stay valid."""
        super().close()
        self._stop_serving()

    def _note_identity(self) -> None:
        super()._note_identity()
        self._server.log_warnings()

    def _cause_of(self, lost: ProducerLost) -> Error:
        try:
            _wait_until_listening(self._server)
        except (Closed, Forked):
            pass
        except Error as cause:
            return cause
        return lost


def _limit(name: str, given: int | None) -> int:
    return 0 if given is None else _options.integer(name, given, 1, _options.MAX_INT64)


def _wait_until_listening(server: _native.Server) -> None:
    try:
        server.wait_listening()
    except OutOfMemory as error:
        error.estimated_bytes = server.estimated_bytes() or None
        raise
