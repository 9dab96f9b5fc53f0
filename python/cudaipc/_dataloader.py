"""What PyTorch's DataLoader needs of the package. Nothing here imports PyTorch.

A worker pickles its results on a thread that only prints an error. The result is then lost, and the
main process waits for it for ever.
"""

import functools
import sys
from typing import Any, NoReturn

from ._log import package_logger


def _in_worker() -> bool:
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return get_worker_info is not None and get_worker_info() is not None


def refuse_to_pickle(reason: str) -> tuple[Any, ...]:
    """Raises TypeError. In a worker it gives a pickle that raises it in the main process."""
    if not _in_worker():
        _raise_type_error(reason)
    return _raise_type_error, (reason,)


def _raise_type_error(reason: str) -> NoReturn:
    raise TypeError(reason)


def warn_of_gpu_tensor_in_worker() -> None:
    if _in_worker():
        _warn_once()


@functools.cache
def _warn_once() -> None:
    package_logger.warning(
        "A DataLoader worker has made a tensor of cudaipc's GPU memory. If it returns that tensor "
        "or a view of it, the DataLoader hangs, because PyTorch cannot pass such memory on. Return "
        "the FrameStore's Frame itself, or a new tensor such as tensor.clone()."
    )


def collate_as_list(kind: type) -> None:
    """Has the default collate_fn, which refuses unknown types, gather these in a list."""
    collate = sys.modules.get("torch.utils.data._utils.collate")
    getattr(collate, "default_collate_fn_map", {}).setdefault(kind, _as_list)


def _as_list(samples: Any, *, collate_fn_map: object = None) -> list[Any]:
    return list(samples)
