"""What the benchmark's processes share that need only the cudaipc package."""

from __future__ import annotations

import importlib
from typing import Any

from python_worker import Json


class PackageWorker:
    """Its methods are the commands. serve() owns it, and calls it on the main thread."""

    def __init__(self) -> None:
        self._cudaipc: Any = None
        self._streams: list[Any] = []

    def start(self) -> Json:
        try:
            self._cudaipc = importlib.import_module("cudaipc")
        except ImportError as error:
            return {"missing": str(error)}
        return {"missing": ""}

    def close(self) -> Json:
        while self._streams:
            self._streams.pop().close()
        return {}
