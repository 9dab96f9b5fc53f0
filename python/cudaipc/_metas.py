"""The shape of `Frame.meta`, and arrays in it. The native module makes the other values."""

import importlib.util
from typing import Any

from ._errors import InvalidArgument

_ARRAY = "cudaipc-array"  # python/native/metas.hpp has the same name.
_NUMBER_KINDS = "biufc"

# A frame often has several of these, so they are lists even when it has one.
_LISTED = {
    "GstReferenceTimestampMeta",
    "GstTensorMeta",
    "GstVideoCaptionMeta",
    "GstVideoRegionOfInterestMeta",
    "GstVideoSEIUserDataUnregisteredMeta",
}


def unwrap_single(by_name: dict[str, list[Any]]) -> dict[str, Any]:
    """Takes each meta that is the only one of its name out of its list."""
    return {
        name: metas if name in _LISTED or len(metas) > 1 else metas[0]
        for name, metas in by_name.items()
    }


def meta_array(array: Any) -> dict[str, Any]:
    """Wraps a value of a meta, so that it arrives as a NumPy array of its type and shape.

    Without this, an array arrives as nested lists. `array` is copied now, from any device.
    """
    import numpy

    if hasattr(array, "detach"):
        array = array.detach().cpu()
    elif hasattr(array, "__cuda_array_interface__") and hasattr(array, "get"):
        array = array.get()
    samples = numpy.asarray(array)
    if samples.dtype.kind not in _NUMBER_KINDS:
        raise InvalidArgument(f"meta_array() takes numbers, not {samples.dtype}: send a list")
    data = samples.astype(samples.dtype.name, copy=False).tobytes()
    return {"__name__": _ARRAY, "type": samples.dtype.name, "dims": [*samples.shape], "data": data}


def array_from(fields: dict[str, Any]) -> Any:
    """The native module calls this. Fields that make no array, or no NumPy, give the fields."""
    if importlib.util.find_spec("numpy") is None:
        return fields
    import numpy

    try:
        # Only a plain name is looked up, because dtype() would also parse a peer's record types.
        dtype = numpy.dtype(numpy.sctypeDict[fields["type"]])
        if dtype.kind in _NUMBER_KINDS:
            return numpy.frombuffer(fields["data"], dtype).reshape(fields["dims"]).copy()
    except (KeyError, TypeError, ValueError):
        return fields
    return fields
