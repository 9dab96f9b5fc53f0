"""Small video files of the kinds that people have, and what FFmpeg decodes from them.

`CLIPS` names the kinds. `path(name)` makes a clip on first use, and `reference(name)` decodes it.
For a host that has no FFmpeg, run `python3 -m clips DIR` here and set CUDAIPC_CLIPS=DIR there.
"""

from .cache import path, reference
from .decoding import reference_of
from .frames import Frame, Reference, digest, rgb
from .kinds import CLIPS, Kind

__all__ = [
    "CLIPS",
    "Frame",
    "Kind",
    "Reference",
    "digest",
    "path",
    "reference",
    "reference_of",
    "rgb",
]
