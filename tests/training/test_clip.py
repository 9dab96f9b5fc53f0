"""Clips are plain data, the samplers keep their promises, and each Clip gets its pixels."""

import collections
import dataclasses
import os
import pickle
import random

import numpy as np
import pytest

import clips
import cudaipc
import videos
from clip_checks import MIXED, OPTIONS, require_clip
from cudaipc import Clip, InvalidArgument, NoSuchFrame
from cudaipc._clip_decoder import ClipDecoder
from harness import usage
from videos import everywhere, host_only, pixels
from workers import in_child


def test_a_clip_is_a_plain_value_whatever_it_was_made_of(tmp_path):
    clip = Clip(tmp_path / "a.mp4", range(2, 9, 3), crop=np.array([1, 2, 30, 40]), flip=np.True_)
    same = Clip(bytes(tmp_path / "a.mp4"), np.array([2, 5, 8]), crop=(1, 2, 30, 40), flip=1)
    assert len({clip, same, pickle.loads(pickle.dumps(clip))}) == 1
    assert (clip.path, clip.frames, clip.times) == (f"{tmp_path}/a.mp4", (2, 5, 8), None)
    assert (len(clip), len(Clip("a", times=[0.5]))) == (3, 1)
    assert dataclasses.replace(clip, flip=False) == Clip(clip.path, clip.frames, crop=clip.crop)
    with pytest.raises(AttributeError):
        clip.flip = False


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({}, InvalidArgument, "either frames or times"),
        ({"frames": [0], "times": [0]}, InvalidArgument, "either frames or times"),
        ({"frames": []}, InvalidArgument, "from 1 to 65535"),
        ({"frames": range(10**18)}, InvalidArgument, "from 1 to 65535"),
        ({"frames": 3}, TypeError, "a list"),
        ({"frames": [0.5]}, TypeError, "times="),
        ({"frames": np.array([True])}, TypeError, "integers"),
        ({"frames": [3, -1]}, NoSuchFrame, r"a\.mp4.*-1"),
        ({"frames": [2**64]}, NoSuchFrame, "no frame"),
        ({"times": [float("nan")]}, NoSuchFrame, "nan"),
        ({"times": ["1"]}, TypeError, "numbers"),
        ({"frames": [0], "crop": (0, 0, 5)}, InvalidArgument, "x0, y0, x1 and y1"),
        ({"frames": [0], "crop": (9, 0, 5, 5)}, InvalidArgument, "x0 below x1"),
    ],
)
def test_a_malformed_clip_is_refused_when_it_is_made(arguments, kind, words):
    with pytest.raises(kind, match=words):
        Clip("a.mp4", **arguments)


def test_a_window_starts_anywhere_that_it_fits_equally_often():
    rng = random.Random(0)
    counts = collections.Counter(
        tuple(cudaipc.random_window(12, 3, 4, rng=rng)) for _ in range(2000)
    )
    assert sorted(counts) == [(start, start + 4, start + 8) for start in range(4)]
    assert min(counts.values()) > 430
    assert cudaipc.random_window(6, 4, 4) == [0, 4, 5, 5]


def test_segments_take_one_frame_from_each_part():
    assert cudaipc.uniform_segments(40, 4) == [5, 15, 25, 35]
    assert cudaipc.uniform_segments(2, 4) == [0, 0, 1, 1]
    rng = np.random.default_rng(0)
    drawn = [cudaipc.uniform_segments(12, 3, jitter=True, rng=rng) for _ in range(100)]
    parts = [set(part) for part in zip(*drawn, strict=True)]
    assert parts == [set(range(first, first + 4)) for first in (0, 4, 8)]


def test_crops_lie_in_the_frame_and_span_their_scale_and_ratio():
    rng = random.Random(0)
    options = {"scale": (0.1, 0.4), "ratio": (0.5, 2), "rng": rng}
    x0, y0, x1, y1 = np.array(
        [cudaipc.random_resized_crop(900, 1000, **options) for _ in range(3000)]
    ).T
    assert (x0.min(), y0.min(), x1.max(), y1.max()) == (0, 0, 900, 1000)
    areas, ratios = (x1 - x0) * (y1 - y0) / 900_000, (x1 - x0) / (y1 - y0)
    assert np.quantile(areas, [0, 0.5, 1]) == pytest.approx([0.1, 0.25, 0.4], rel=0.03)
    assert np.quantile(ratios, [0, 0.5, 1]) == pytest.approx([0.5, 1, 2], rel=0.03)
    assert cudaipc.random_resized_crop(1000, 30, scale=(0.9, 1)) == (480, 0, 520, 30)


def test_a_sampler_refuses_what_has_no_answer():
    for call, name in (
        (lambda: cudaipc.random_window(0, 8), "length"),
        (lambda: cudaipc.random_window(9, 8, 0), "stride"),
        (lambda: cudaipc.uniform_segments(9, 10**9), "frames"),
        (lambda: cudaipc.random_resized_crop(9, 9, scale=(1, 0.5)), "scale"),
    ):
        with pytest.raises(InvalidArgument, match=name):
            call()


@pytest.mark.sanitize
@everywhere
@in_child
def test_a_crop_and_a_flip_are_of_the_upright_frame(lab):
    names = [*MIXED[:3], "rotated-90", "rotated-180", "rotated-270", "mirrored", "mirrored-90"]
    crop, frames = (7.5, 20, 61, 900), [13, 2]
    for options in (OPTIONS, OPTIONS | {"rotate": 90, "flip": True, "fit": "letterbox"}):
        decoder = ClipDecoder(cudaipc.Transform(**options))
        for flip in (False, True):
            decoder.submit([Clip(clips.path(name), frames, crop=crop, flip=flip) for name in names])
            batch, failures = decoder.take()
            assert not failures
            for row, name in zip(pixels(batch), names, strict=True):
                require_clip(row, name, frames, crop, flip, **options)


@everywhere
@in_child
def test_a_time_names_the_frame_that_is_showing(lab):
    decoder = ClipDecoder(cudaipc.Transform(**OPTIONS))
    for name in ("ntsc-rate", "variable-rate"):
        first, *_ = starts = [frame.pts for frame in clips.reference(name).frames]
        times = [starts[20] - first + 1e-4, starts[20] - first - 1e-4, 0]
        times += cudaipc.Video(clips.path(name)).timestamps[-2:]
        decoder.submit([Clip(clips.path(name), times=times)])
        require_clip(
            pixels(decoder.take()[0])[0], name, [20, 19, 0, len(starts) - 2, len(starts) - 1]
        )


@pytest.mark.sanitize
@everywhere
@in_child
def test_a_clip_that_fails_is_all_zeros_and_the_others_are_whole(lab):
    (lab.folder / "empty.mp4").touch()
    path = clips.path("h264")
    bad = {
        Clip(lab.folder / "missing.mp4", [0, 1]): cudaipc.NoSuchFile,
        Clip(lab.folder / "empty.mp4", [0, 1]): cudaipc.BadFile,
        Clip(path, [0, 48]): NoSuchFrame,
        Clip(path, times=[0, 99]): NoSuchFrame,
        Clip(path, [0, 1], crop=(500, 0, 600, 9)): InvalidArgument,
        Clip(videos.with_broken_frame(lab, 4), [3, 4]): cudaipc.FrameFailed,
        Clip("", [0, 1]): cudaipc.NoSuchFile,
    }
    decoder, good = ClipDecoder(cudaipc.Transform(**OPTIONS)), Clip(path, [30, 7])
    decoder.submit([good] * (len(bad) + 1))
    decoder.take()  # The next batch takes this one's memory.
    decoder.submit([*bad, good])
    batch, failures = decoder.take()
    assert [type(error) for error in failures.values()] == list(bad.values())
    assert all(clip.path in str(failures[row]) for row, clip in enumerate(bad))
    assert not pixels(batch)[:-1].any()
    require_clip(pixels(batch)[-1], "h264", good.frames)


@host_only
@in_child
def test_the_memory_for_indexes_does_not_grow_with_the_number_of_files(lab):
    def growth(numbers):
        before = usage.allocated_bytes()
        for number in numbers:
            os.link(original, path := lab.folder / f"{number}.mp4")
            assert len(cudaipc.Video(path)) == 48
        return usage.allocated_bytes() - before

    original = videos.copy_of(lab, "vp9-mp4")
    growth([-1])
    first = growth(range(1500))
    assert growth(range(1500, 3000)) < first / 4
