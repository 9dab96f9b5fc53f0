"""Damage in the middle of a file costs the frames that depend on it, and gives no wrong one."""

import numpy as np
import pytest

import clips
import cudaipc
from video_checks import require_native
from videos import copy_of
from workers import in_child

pytestmark = pytest.mark.transports("host", "gpu-mmap")

GOP = 12
# The first packet of the second GOP is its keyframe, and the next a frame that others refer to.
DAMAGED_PACKETS = (GOP, GOP + 1, GOP + 2)


def spans_of(name):
    """Where each packet's bytes lie. A GPU host may have no ffprobe, so the MP4 tells."""
    data = clips.path(name).read_bytes()
    table = data.rindex(b"stsz") + 12
    (count,) = np.frombuffer(data, ">u4", 1, table)
    sizes = np.frombuffer(data, ">u4", count, table + 4).tolist()
    starts = data.index(b"mdat") + 4 + np.cumsum([0, *sizes[:-1]])
    return list(zip(starts.tolist(), sizes, strict=True))


def with_hole(lab, name, packet):
    """As after a lost disk block: the packet is all zeros."""
    start, size = spans_of(name)[packet]
    path = copy_of(lab, name, f"{packet}.mp4")
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(size))
    return path


def failures_in(video, order, wanted):
    failed = set()
    for index in order:
        try:
            require_native(video[index], wanted[index])
        except cudaipc.FrameFailed:
            failed.add(index)
    return failed


@pytest.mark.parametrize("name", ["h264", "hevc", "vp9-mp4", "av1"])
@in_child
def test_a_lost_packet_fails_frames_of_its_own_gop_and_changes_no_other(lab, name):
    wanted = clips.reference(name).frames
    indices = range(len(wanted))
    for packet in DAMAGED_PACKETS:
        video = cudaipc.Video(with_hole(lab, name, packet), format="native")
        assert len(video) == len(wanted), packet
        failed = failures_in(video, indices, wanted)
        assert failed and failed <= set(range(GOP, 2 * GOP)), (packet, failed)
        assert failures_in(video, indices[::-1], wanted) == failed, packet
