"""Every frame of every kind of file equals FFmpeg's, in whatever order it is asked for."""

import logging
import logging.handlers
import os
import shutil
import warnings
import zlib

import numpy as np
import pytest

import clips
import cudaipc
from harness import wait_until
from pictures import array_of
from video_checks import arrays_of, require_native, require_rgb, rgb_by_formula, upright
from workers import in_child

pytestmark = pytest.mark.transports("host", "gpu-mmap")

GROUPS = 12


def open_clip(name, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        video = cudaipc.Video(clips.path(name), **options)
    assert len(caught) == clips.CLIPS[name].cut_off, [str(each.message) for each in caught]
    return video


def require_frames(name):
    kind, wanted = clips.CLIPS[name], clips.reference(name).frames
    video = open_clip(name, format="native")
    assert len(video) == len(wanted)
    assert (video.track, video.rotation) == (kind.track, kind.rotation)
    assert video.mirrored == kind.mirrored
    assert video.timestamps[0] == 0
    assert (np.diff(video.timestamps) > 0).all()
    exact = kind.exact or video.decoder == "cpu"
    whole = [index for index in range(len(video)) if index not in kind.damaged]
    for index in kind.damaged:
        with pytest.raises(cudaipc.FrameFailed, match=f"Frame {index} of"):
            video[index]

    first_seen = {}

    def check(frame, index):
        assert frame.index == index
        require_native(frame, wanted[index], exact)
        # Where decoders may differ from FFmpeg, each still gives the same in every order.
        digest = clips.digest(arrays_of(frame))
        assert first_seen.setdefault(index, digest) == digest, index

    shuffled = np.random.default_rng(zlib.crc32(name.encode())).choice(whole, len(whole)).tolist()
    for order in (whole, whole[::-1], shuffled):
        for index, frame in zip(order, video.frames(order), strict=True):
            check(frame, index)
    # One at a time, decoders go on from where they stand, or else start again.
    for index in whole + whole[::3] + whole[::-5] + shuffled[:12]:
        check(video[index], index)
    return video, shuffled


def require_colours(name, native, indices):
    kind, wanted = clips.CLIPS[name], clips.reference(name).frames
    video = open_clip(name)
    assert arrays_of(video[0])[0].shape == (video.height, video.width, 3)
    for index in indices:
        by_formula = upright(rgb_by_formula(native[index], wanted[index]), kind)
        require_rgb(arrays_of(video[index])[0], by_formula, index)
        require_rgb(array_of(video[index : index + 1])[0], by_formula, index)


@pytest.mark.parametrize("group", range(GROUPS))
@in_child
def test_every_frame_equals_ffmpegs_in_any_order(lab, group):
    log = logging.handlers.BufferingHandler(1 << 20)
    logging.getLogger("cudaipc").addHandler(log)
    logging.getLogger("cudaipc.decode").setLevel(logging.INFO)
    failures, on_nvdec = {}, []
    for name in list(clips.CLIPS)[group::GROUPS]:
        try:
            native, shuffled = require_frames(name)
            require_colours(name, native, shuffled[:3])
            if lab.transport.driver == "gpu" and clips.CLIPS[name].nvdec:
                assert native.decoder == "nvdec"
                on_nvdec += [] if clips.CLIPS[name].cut_off else [os.fspath(clips.path(name))]
        except (AssertionError, cudaipc.Error, pytest.fail.Exception) as error:
            failures[name] = f"{type(error).__name__}: {error}"[:300]
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())

    # The CPU takes over what NVDEC fails at, which would hide a fault in driving it.
    cudaipc.Video(shutil.copy(clips.path("h264"), lab.folder / "last"))
    wait_until(lambda: any("/last'" in each.getMessage() for each in log.buffer), "the log's end")
    handed_over = {each.getMessage() for each in log.buffer if "The CPU" in each.getMessage()}
    print(*sorted(handed_over), sep="\n")
    assert not [text for text in handed_over if any(f"'{path}'" in text for path in on_nvdec)]
