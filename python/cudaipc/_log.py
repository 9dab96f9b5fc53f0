"""Passes the library's log to `logging`, as the loggers "cudaipc.CATEGORY".

The library makes a record only if a logger's level asks for it, so it is told of each change of
level. Its own thread passes the records on.
"""

import atexit
import logging
import os
import sys
import threading
import time

from . import _native

_OFF = logging.CRITICAL + 1
# In the order of cudaipc_log_level.
_LEVELS = {
    "off": _OFF,
    "error": logging.ERROR,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
}
_FORK_WAIT_SECONDS = 1  # How long fork() waits for a record that is being written.

package_logger = logging.getLogger("cudaipc")
"""It takes the warnings that are addressed to a caller, on the caller's thread."""

_from_environment: dict[str, int] = {}  # The level of each category in CUDAIPC_LOG, or of "*".
_library_levels: list[str] = []
_writing = threading.RLock()
_forking = threading.local()


def swallowed(category: str, what: str, error: BaseException) -> None:
    """Records an error that the package deals with itself."""
    if package_logger.getChild(category).isEnabledFor(logging.INFO):
        caller = sys._getframe(1)
        message = f"{what} {type(error).__name__}: {error}"
        file, line = caller.f_code.co_filename, caller.f_lineno
        _write(logging.INFO, category, message, file, line, time.monotonic_ns())


def _write(level: int, category: str, message: str, file: str, line: int, when: int) -> None:
    logger = package_logger.getChild(category)
    if not logger.isEnabledFor(level):
        return
    if logger.hasHandlers():
        logger.handle(logger.makeRecord(logger.name, level, file, line, message, (), None))
    elif level >= _from_environment.get(category, _from_environment.get("*", _OFF)):
        origin = f"cudaipc[{os.getpid()}] {_level_name(level)} {category}"
        sys.stderr.write(f"{when / 1e9:.6f} {origin}: {message}\n")


def _on_record(level: int, category: str, message: str, file: str, line: int, when: int) -> None:
    with _writing:
        _write(list(_LEVELS.values())[level], category, message, file, line, when)


def _level_name(least: int) -> str:
    """The library's name for the records of level `least` and above."""
    return next((name for name in reversed(_LEVELS) if _LEVELS[name] >= least), "off")


def _wanted_by(logger: logging.Logger) -> str:
    return _level_name(max(logger.getEffectiveLevel(), logger.manager.disable + 1))


def _update_library_levels() -> None:
    entries = [_wanted_by(package_logger)] + [
        f"{name.removeprefix('cudaipc.')}:{_wanted_by(logger)}"
        for name, logger in list(package_logger.manager.loggerDict.items())
        if name.startswith("cudaipc.") and isinstance(logger, logging.Logger) and logger.level
    ]
    if entries == _library_levels:
        return
    _library_levels[:] = entries
    accepted: list[str] = []
    for entry in entries:  # The library refuses a name that is none of its categories.
        if _native.set_log_levels(",".join([*accepted, entry]).encode(errors="replace")):
            accepted.append(entry)


class _LevelCache(dict[int, bool]):
    """A logger's cache of its enabled levels, which also tells the library when they change.

    `logging` has no hook for that, but it clears every logger's cache. The package's logger owns
    this one, and the thread that sets a level calls it.
    """

    def clear(self) -> None:
        super().clear()
        _update_library_levels()


def _read_environment() -> None:
    text = os.environ.get("CUDAIPC_LOG", "")
    # The library has already complained of a text that it does not understand.
    if not _native.set_log_levels(os.fsencode(text)):
        return
    for entry in filter(None, text.split(",")):
        category, _, level = entry.rpartition(":")
        if category in ("", "*"):
            _from_environment.clear()
        _from_environment[category or "*"] = _LEVELS[level]
    for category, number in _from_environment.items():
        (package_logger if category == "*" else package_logger.getChild(category)).setLevel(number)


def _before_fork() -> None:
    """A child would inherit the lock of a file that is being written, and wait for it for ever."""
    _forking.has_lock = _writing.acquire(timeout=_FORK_WAIT_SECONDS)


def _after_fork_in_parent() -> None:
    if _forking.has_lock:
        _writing.release()


def _after_fork_in_child() -> None:
    global _writing  # noqa: PLW0603
    _writing = threading.RLock()


def start() -> None:
    """The package calls this once, when it is imported."""
    _native.open_log(_on_record)
    # This runs before logging.shutdown(), which was registered earlier.
    atexit.register(_native.close_log)
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
    _read_environment()
    package_logger._cache = _LevelCache()  # type: ignore[attr-defined]
    _update_library_levels()
