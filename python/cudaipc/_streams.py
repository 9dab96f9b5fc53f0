"""CUDA streams as Python libraries name them, turned into the C API's.

A frame is released when its last tensor goes, after the work on each stream that it was exported
to. By then a stream may have been destroyed, and to touch it would crash. So only a stream that is
known to last is remembered as itself. Any other is remembered as ALL, which is always safe.
"""

import sys
from typing import Any

from ._errors import InvalidArgument

NONE = -1  # CUDAIPC_NO_STREAM
ALL = -2  # CUDAIPC_ALL_STREAMS
DEFAULT = 1  # CU_STREAM_LEGACY, which is DLPack's number for it too

_MAX_LASTING = 256
_lasting: dict[int, object] = {DEFAULT: None}  # Each handle, with what keeps it alive.


def from_dlpack(stream: int | None) -> int:
    """The `stream` argument of __dlpack__(). With -1 the consumer does not tell its stream."""
    if stream is None or stream == 0:
        return DEFAULT
    if stream < -1:
        raise InvalidArgument(f"{stream} is not a CUDA stream")
    return ALL if stream == -1 else stream


def from_object(stream: Any) -> int:
    """A stream of PyTorch, CuPy or cuda.core, or a handle."""
    if isinstance(stream, int):
        return from_dlpack(stream)
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {type(stream).__name__}")
    _adopt(handle, stream)
    return from_dlpack(handle)


def current(device: int) -> int:
    """The stream that PyTorch, or else CuPy, would now queue work on."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        # Triton asks in this way too. current_stream() takes longer than a kernel's launch.
        return from_dlpack(torch._C._cuda_getCurrentRawStream(device))
    if cupy := sys.modules.get("cupy"):
        return from_dlpack(cupy.cuda.get_current_stream(device).ptr)
    return DEFAULT


def lasting(handle: int, device: int) -> int:
    """`handle` if it will still be valid, on any thread, at the release; otherwise ALL."""
    if handle in _lasting:
        return handle
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        current = torch.cuda.current_stream(device)
        if current.cuda_stream == handle:
            _adopt(handle, current)
    if handle not in _lasting and (cupy := sys.modules.get("cupy")):
        current = cupy.cuda.get_current_stream(device)
        if current.ptr == handle:
            _adopt(handle, current)
    return handle if handle in _lasting else ALL


def _adopt(handle: int, stream: Any) -> None:
    per_thread = 2
    if handle <= per_thread or len(_lasting) >= _MAX_LASTING:
        return
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    # PyTorch never destroys its own streams. The id of somebody else's is its handle.
    from_torch = torch and isinstance(stream, torch.cuda.Stream) and stream.stream_id != handle
    if from_torch or (cupy and isinstance(stream, cupy.cuda.Stream)):
        _lasting[handle] = stream
