"""The exceptions, and which of them each status of the C API becomes."""


class Error(Exception):
    """The base of this package's exceptions. The text names the cause and the remedy."""


class EndOfStream(Error, EOFError):
    """The producer ended the stream on purpose."""


class Timeout(Error, TimeoutError):
    """Nothing came within `timeout`. Nothing is lost: call again."""


class NoProducer(Error, ConnectionError):
    """Nobody listened at the address within `connection_timeout`."""


class Refused(Error, ConnectionError):
    """The producer would not take this consumer."""


class ProducerLost(Error, ConnectionError):
    """The producer crashed, was killed or failed."""


class Evicted(Error, ConnectionError):
    """This lossless consumer blocked its producer for longer than `max_stall_ms`."""


class AddressError(Error, OSError):
    """The address is too long, in no folder, in use, or not this user's to use."""


class AccessDenied(AddressError, PermissionError):
    """This user may not use the address, or read the file."""


class Unavailable(Error):
    """There is no driver, no such GPU, or the mode cannot work here."""


class OutOfMemory(Error, MemoryError):
    """The GPU, the host or the memory budget is full."""

    estimated_bytes: int | None = None
    """What a whole video would take, if serve() has refused it."""


class NoSuchFrame(Error, IndexError):
    """The frame has been evicted, or lies outside the stream."""


class StreamChanged(Error):
    """The address or the path now has another video than the one that was being read."""


class NoSuchFile(Error, FileNotFoundError):
    """There is no file or folder at the path."""


class BadFile(Error):
    """The file is empty, holds no video, or is past a limit."""


class FrameFailed(Error):
    """That frame cannot be decoded. The others still can."""


class DamagedFileWarning(UserWarning):
    """The file is cut off, or frames seem to be missing. Those that it has can be read."""


class InvalidArgument(Error, ValueError):
    """An option, a tensor or a meta is not acceptable."""


class Closed(Error, ValueError):
    """The object has been closed or released."""


class Forked(Error):
    """The object belongs to the parent of this process."""


_BY_STATUS: dict[int, type[Error]] = {
    1: Timeout,
    2: EndOfStream,
    3: InvalidArgument,
    4: AddressError,
    5: AddressError,
    6: AccessDenied,
    7: NoProducer,
    8: Refused,
    9: ProducerLost,
    10: Evicted,
    12: Unavailable,
    14: OutOfMemory,
    15: NoSuchFrame,
    16: Closed,
    17: Forked,
    19: StreamChanged,
    20: NoSuchFile,
    21: BadFile,
    22: FrameFailed,
}


def for_status(status: int) -> type[Error]:
    """The native module calls this with a cudaipc_status."""
    return _BY_STATUS.get(status, Error)
