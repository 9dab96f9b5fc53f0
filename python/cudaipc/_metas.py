"""The shape of `Frame.meta`. The native module makes the values."""

from typing import Any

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
