"""What frames, planes and batches have in common: DLPack and the NumPy protocol."""

import abc
import sys
from typing import Any

from . import _dataloader, _streams

HOST = -1  # CUDAIPC_HOST
DL_CPU = 1
DL_CUDA = 2
DTYPES = ("float32", "float16", "bfloat16", "uint8", "uint16", "uint32")  # As cudaipc_dtype.


class WritableView:
    """Presents a NumPy array's memory as writable. The array that is made from it owns it.

    Before 2.2.5 NumPy's from_dlpack() is always read-only, and before 2.1 it refuses to export
    what is read-only.
    """

    def __init__(self, array: Any) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


class Array(abc.ABC):
    """Samples that torch.from_dlpack(), cupy.from_dlpack() and their like take with no copy.

    It is the base of Frame, Plane and Batch, which say who owns and calls them.
    """

    __slots__ = ()

    _device: int

    @property
    def device(self) -> str:
        """Where the samples lie, as PyTorch would say: "cpu" or "cuda:0"."""
        return device_name(self._device)

    def data_ptr(self, stream: Any = None) -> int:
        """The first sample's address, for work on `stream`, by default CUDA's default stream.

        It is valid until this object is released, which then waits for that stream.
        """
        handle = _streams.DEFAULT if stream is None else _streams.from_object(stream)
        return self._address(handle, self._lasting(handle))

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DL_CPU, 0) if self._device == HOST else (DL_CUDA, self._device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        versioned = max_version is not None and max_version[0] >= 1
        moves = dl_device is not None and tuple(dl_device) != self.__dlpack_device__()
        if moves and (copy is False or dl_device is None or dl_device[0] != DL_CPU):
            raise BufferError(
                f"The samples are on {self.device}, and can only be copied to the CPU"
            )
        if moves or copy:
            return self._export_copy(moves, stream, versioned)
        handle = _streams.from_dlpack(stream)
        lasting_stream = self._lasting(handle)
        if self._device != HOST:
            _dataloader.warn_of_gpu_tensor_in_worker()
            # JAX ignores that a frame is read-only, and writes to one that is donated. It is known
            # by a stream of its own.
            may_be_jax = lasting_stream == _streams.ALL != handle and "jax" in sys.modules
            if may_be_jax and copy is None and self._is_unprotected():
                return self._export_copy(False, stream, versioned)
        return self._export(handle, lasting_stream, versioned)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy

        if self._device != HOST:
            raise TypeError(
                f"NumPy cannot read {self.device}: use frame.download(), or torch.from_dlpack()"
            )
        own_type = getattr(self, "dtype", "")
        if own_type.startswith(("bfloat", "float8", "float4", "complex32")):
            raise TypeError(f"NumPy has no {own_type}: use torch.from_dlpack(), or another dtype")
        array = numpy.from_dlpack(self)
        if self._is_writable() and not array.flags.writeable:
            array = numpy.asarray(WritableView(array))
        if copy is False and dtype is not None and array.dtype != dtype:
            raise ValueError(f"The samples are {array.dtype}, and another type needs a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def _lasting(self, handle: int) -> int:
        return _streams.NONE if self._device == HOST else _streams.lasting(handle, self._device)

    def _release_streams(self, stream: Any) -> tuple[int, int]:
        if stream is None or self._device == HOST:
            return _streams.NONE, _streams.NONE
        handle = _streams.from_object(stream)
        return handle, self._lasting(handle)

    def _is_unprotected(self) -> bool:
        """Whether a write would change the pixels that other processes see."""
        return False

    @abc.abstractmethod
    def _is_writable(self) -> bool: ...

    @abc.abstractmethod
    def _address(self, stream: int, lasting_stream: int) -> int: ...

    @abc.abstractmethod
    def _export(self, stream: int, lasting_stream: int, versioned: bool) -> Any: ...

    @abc.abstractmethod
    def _export_copy(self, to_host: bool, stream: int | None, versioned: bool) -> Any: ...


def device_name(ordinal: int) -> str:
    return "cpu" if ordinal == HOST else f"cuda:{ordinal}"


def dtype_name(sample_bytes: int) -> str:
    return f"uint{8 * sample_bytes}"
