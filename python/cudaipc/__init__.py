"""Video frames from other processes and from files, where they lie: on the GPU or in host memory.

    with cudaipc.Subscriber("/tmp/cam0") as frames:
        for frame in frames:
            rgb = torch.from_dlpack(frame)

A received frame is read-only, which PyTorch and CuPy ignore. Writing to it in place ruins the
process's CUDA context, or crashes the process: use frame.copy(). For a tensor that other CUDA
streams use too, see cudaipc.torch.as_tensor().

The library logs to the loggers "cudaipc.CATEGORY", such as "cudaipc.consumer".
"""

from . import _log, _native
from ._batch import Batch
from ._batch_decoder import BatchDecoder
from ._batch_reader import BatchReader
from ._capture import Capture
from ._clip import Clip
from ._discovery import StreamInfo, streams
from ._errors import (
    AccessDenied,
    AddressError,
    BadFile,
    Closed,
    DamagedFileWarning,
    EndOfStream,
    Error,
    Evicted,
    Forked,
    FrameFailed,
    InvalidArgument,
    NoProducer,
    NoSuchFile,
    NoSuchFrame,
    OutOfMemory,
    ProducerLost,
    Refused,
    StreamChanged,
    Timeout,
    Unavailable,
)
from ._frame import Frame, FrameId, Plane
from ._live_batcher import LiveBatch, LiveBatcher
from ._metas import meta_array
from ._pin import Pin
from ._publisher import Publisher, PublisherStats
from ._sampling import random_resized_crop, random_window, uniform_segments
from ._serve import serve
from ._store import FrameStore
from ._subscriber import Subscriber, SubscriberStats
from ._transform import Transform
from ._video import Video
from ._wait import wait

__version__: str = _native.version

__all__ = [
    "AccessDenied",
    "AddressError",
    "BadFile",
    "Batch",
    "BatchDecoder",
    "BatchReader",
    "Capture",
    "Clip",
    "Closed",
    "DamagedFileWarning",
    "EndOfStream",
    "Error",
    "Evicted",
    "Forked",
    "Frame",
    "FrameFailed",
    "FrameId",
    "FrameStore",
    "InvalidArgument",
    "LiveBatch",
    "LiveBatcher",
    "NoProducer",
    "NoSuchFile",
    "NoSuchFrame",
    "OutOfMemory",
    "Pin",
    "Plane",
    "ProducerLost",
    "Publisher",
    "PublisherStats",
    "Refused",
    "StreamChanged",
    "StreamInfo",
    "Subscriber",
    "SubscriberStats",
    "Timeout",
    "Transform",
    "Unavailable",
    "Video",
    "meta_array",
    "random_resized_crop",
    "random_window",
    "serve",
    "streams",
    "uniform_segments",
    "wait",
]

_log.start()

# Tracebacks and pickles then show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
