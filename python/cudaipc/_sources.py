"""The tensors that publish() copies from, and the GPU work that must come before the copy."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

from . import _streams
from ._array import DL_CPU, WritableView
from ._frame import Frame, Plane

_DL_PINNED = 3


def export(tensors: Iterable[Any]) -> tuple[list[Any], int]:
    """A capsule for each tensor, and a stream on which they are all complete."""
    capsules: list[Any] = []
    writers: set[int] = set()
    for tensor in tensors:
        if isinstance(tensor, (Frame, Plane)):
            # Our own __dlpack__() only remembers a stream, and orders nothing.
            writers.update(tensor._writers())
            capsules.append(tensor._export(_streams.NONE, _streams.NONE, True))
        else:
            writers.add(_streams.DEFAULT)
            capsules.append(_capsule(tensor))
    if len(writers) > 1:
        return capsules, _streams.ALL
    return capsules, writers.pop() if writers else _streams.DEFAULT


def _capsule(tensor: Any) -> Any:
    """Has the tensor's library order the default stream after its own."""
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(
            f"publish() takes a DLPack tensor, such as NumPy's, PyTorch's, CuPy's or JAX's, "
            f"not {type(tensor).__name__}"
        )
    kind, device = tensor.__dlpack_device__()
    if kind in (DL_CPU, _DL_PINNED):
        return _dlpack(_exportable(tensor), None)
    with _current_in_torch(tensor, device):
        return _dlpack(tensor, _streams.DEFAULT)


def _exportable(tensor: Any) -> Any:
    """NumPy before 2.1 refuses to export a read-only array, though publish() only reads it."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(tensor, numpy.ndarray) and not tensor.flags.writeable:
        return numpy.asarray(WritableView(tensor))
    return tensor


def _dlpack(tensor: Any, stream: int | None) -> Any:
    try:
        return tensor.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # A library from before DLPack 1.0.
        return tensor.__dlpack__(stream=stream)


def _current_in_torch(tensor: Any, device: int) -> Any:
    """PyTorch exports only the tensors of its current GPU."""
    torch = sys.modules.get("torch")
    is_torch_cuda = torch and isinstance(tensor, torch.Tensor) and tensor.is_cuda
    if torch and is_torch_cuda and torch.cuda.current_device() != device:
        return torch.cuda.device(device)
    return contextlib.nullcontext()
