"""cudaipc.Video gives the frames that are asked for, in any order and from any thread."""

import ctypes
import gc
import math
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import clips
import cudaipc
import videos
from harness import wait_until
from pictures import require_reference
from videos import everywhere, host_only, pictures_of, pixels, require_frames, require_same, turned
from workers import in_child, needs

LENGTH, HEIGHT, WIDTH = 48, 160, 192
TURNED = ["rotated-90", "rotated-180", "rotated-270", "mirrored", "mirrored-90", "mirrored-180"]


def opened(name="h264", **options):
    return cudaipc.Video(clips.path(name), **options)


@everywhere
@in_child
def test_a_video_describes_its_file_without_starting_cuda(lab):
    video = opened()
    assert (len(video), video.width, video.height) == (LENGTH, WIDTH, HEIGHT)
    assert (video.fps, video.duration) == (25, LENGTH / 25)
    assert video.timestamps == tuple(index / 25 for index in range(LENGTH))
    assert (video.codec, video.track, video.rotation, video.mirrored) == ("h264", 0, 0, False)
    assert "mp4" in video.container and "h264.mp4" in repr(video)
    if lab.transport.cuda:
        not_initialised = 3
        count = ctypes.byref(ctypes.c_int())
        assert ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(count) == not_initialised
    assert video.device == video[0].device == ("cuda:0" if lab.transport.cuda else "cpu")
    assert video.decoder == ("nvdec" if lab.transport.driver == "gpu" else "cpu")
    on_cpu = opened(device="cpu")
    assert (on_cpu.device, on_cpu.decoder, on_cpu[0].device) == ("cpu",) * 3


@pytest.mark.sanitize
@everywhere
@in_child
def test_indices_slices_batches_and_iterators_give_those_frames(lab):
    order = [*random.Random(1).choices(range(LENGTH), k=20), 7, 7, -1, -LENGTH]
    with opened() as video:
        require_frames([video[index] for index in order], "h264", order)
        require_frames([video[np.int16(5)], video[np.uint64(6)]], "h264", [5, 6])
        require_frames(video, "h264", range(LENGTH))
        require_frames(reversed(video), "h264", range(LENGTH)[::-1])
        for indices in (order, np.array(order), range(3, 9), range(-3, 2), range(40, 2, -9), []):
            require_frames(video.frames(indices), "h264", indices)
            require_frames(video.batch(indices), "h264", indices)
        require_frames(video.frames(iter(order)), "h264", order)
        for part in (np.s_[10:50:7], np.s_[::-5], np.s_[-3:], np.s_[5:5], np.s_[9:2], np.s_[99:]):
            assert video[part].shape == (len(range(LENGTH)[part]), HEIGHT, WIDTH, 3)
            require_frames(video[part], "h264", range(LENGTH)[part])


@needs("torch")
@videos.with_torch
@in_child
def test_pytorchs_integers_devices_and_tensors_are_taken(lab):
    import torch

    video = opened(device=torch.device("cuda" if lab.transport.cuda else "cpu"))
    require_same(torch.from_dlpack(video[torch.tensor(9)]).cpu(), pictures_of("h264")[9])
    batch = torch.from_dlpack(video.batch(torch.tensor([30, 2])))
    assert str(batch.device) == video.device
    require_frames(batch.cpu().numpy(), "h264", [30, 2])
    assert video.at(torch.tensor(0.5)).index == 12


@host_only
@pytest.mark.parametrize("name", ["h264", "ntsc-rate", "variable-rate", "h264-single-frame"])
@in_child
def test_a_time_gives_the_frame_that_is_showing_then(lab, name):
    video = opened(name)
    ends = [*video.timestamps[1:], video.duration]
    for index, (start, end) in enumerate(zip(video.timestamps, ends, strict=True)):
        require_frames([video.at(start), video.at(end - 1e-6)], name, [index] * 2)
        assert video[index].pts == round(start * 1e9)
    for outside in (-1e-6, video.duration, math.inf, math.nan):
        with pytest.raises(cudaipc.NoSuchFrame, match=f"{name}.*lasts from 0 to"):
            video.at(outside)


@host_only
@in_child
def test_a_frame_number_over_the_rate_is_that_frames_time(lab):
    path = lab.folder / "thirty.y4m"
    path.write_bytes(b"YUV4MPEG2 W16 H16 F30:1 C420jpeg\n" + (b"FRAME\n" + bytes(384)) * 30)
    video = cudaipc.Video(path)
    assert [video.at(index / video.fps).index for index in range(30)] == list(range(30))


@host_only
@in_child
def test_a_bad_index_or_option_is_refused_by_name(lab):
    video = opened()
    for index in (LENGTH, -LENGTH - 1, 2**64, -(2**70)):
        for read in (video.__getitem__, lambda i: video.batch([0, i]), lambda i: video.frames([i])):
            with pytest.raises(cudaipc.NoSuchFrame, match=rf"h264\.mp4.* {index}: .* 0 to 47"):
                read(index)
    for call, kind, words in (
        (lambda: video.frames(range(10**18)), cudaipc.NoSuchFrame, "0 to 47"),
        (lambda: video[1.5], TypeError, r"use at\(\)"),
        (lambda: video[[1, 2]], TypeError, r"batch\(\)"),
        (lambda: video.batch(3), TypeError, "a list"),
        (lambda: video.batch(np.arange(LENGTH) > 3), TypeError, "mask"),
        (lambda: video.batch([0], transform=len), TypeError, "cudaipc.Transform"),
        (lambda: video.at("1"), TypeError, "seconds"),
        (lambda: opened(format="RBG"), cudaipc.InvalidArgument, "RBG"),
        (lambda: opened(device="gpu"), cudaipc.InvalidArgument, "cuda:0"),
        (lambda: opened(device="cuda:0")[0], cudaipc.Unavailable, "CUDA|GPU"),
        (lambda: opened(track=-1), cudaipc.InvalidArgument, "track"),
        (lambda: opened(track=5), cudaipc.Error, r"h264\.mp4.* 5"),
        (lambda: opened(colorimetry="vivid"), cudaipc.InvalidArgument, "vivid"),
        (lambda: opened(read_ahead=0), cudaipc.InvalidArgument, "read_ahead"),
    ):
        with pytest.raises(kind, match=words):
            call()
    require_frames([video[3]], "h264", [3])


@everywhere
@in_child
def test_each_option_takes_effect(lab):
    require_same(pixels(opened(format="BGR")[4]), pictures_of("h264")[4][..., ::-1])
    require_same(pixels(opened(format="BGR")[4:5])[0], pictures_of("h264")[4][..., ::-1])
    assert videos.digest_of(opened(format="native")[4]) == clips.reference("h264").frames[4].digest
    require_same(pixels(opened(colorimetry="bt709")[4]), pictures_of("h264-bt709")[4])
    assert np.abs(pictures_of("h264-bt709")[4].astype(int) - pictures_of("h264")[4]).max() > 5
    tracks = [opened("two-tracks-small-first", track=track) for track in (None, 0, 1)]
    assert [(each.track, each[0].width) for each in tracks] == [(1, WIDTH), (0, 96), (1, WIDTH)]
    require_frames(opened(read_ahead=1), "h264", range(LENGTH))


@everywhere
@in_child
def test_results_are_never_overwritten_and_outlive_the_video(lab):
    with opened(read_ahead=1 << 18) as video:
        frames, batches = list(video), [video[first : first + 2] for first in range(0, LENGTH, 6)]
        for _ in range(3):
            assert sum(1 for _ in reversed(video)) == LENGTH and video[::-7].shape[0] == 7
    del video
    require_frames(opened("hevc"), "hevc", range(LENGTH))
    require_frames(frames, "h264", range(LENGTH))
    for number, batch in enumerate(batches):
        require_frames(batch, "h264", [6 * number, 6 * number + 1])


@host_only
@in_child
def test_writing_to_a_frame_changes_no_other(lab):
    for format in ("RGB", "native"):
        video = opened(format=format)
        first, second = video.frames([7, 7])
        np.asarray(first.planes[0])[:] = 0
        require_frames([second.convert("RGB"), video[7].convert("RGB")], "h264", [7, 7])


@pytest.mark.sanitize
@everywhere
@in_child
def test_threads_share_a_video_and_an_iterator(lab):
    def read(seed):
        order = random.Random(seed).choices(range(LENGTH), k=6)
        require_frames([video[index] for index in order], "h264", order)
        require_frames(video.batch(order), "h264", order)
        require_frames(video.frames(order), "h264", order)
        return list(shared)

    pictures_of("h264")
    video = opened()
    shared = iter(video)
    with ThreadPoolExecutor(4) as pool:
        frames = [frame for taken in pool.map(read, range(4)) for frame in taken]
    require_frames(sorted(frames, key=lambda frame: frame.index), "h264", range(LENGTH))


@pytest.mark.sanitize
@everywhere
@in_child
def test_an_iterator_keeps_its_video_until_that_is_closed(lab):
    frames = iter(opened())
    gc.collect()
    require_frames(frames, "h264", range(LENGTH))
    assert next(frames, None) is None
    with opened() as video:
        frames = iter(video)
        assert next(frames).index == 0 and not video.closed
    video.close()
    assert video.closed and len(video) == LENGTH
    for call in (frames.__next__, video.__iter__, lambda: video[0], lambda: video[:2]):
        with pytest.raises(cudaipc.Closed, match="Video is closed"):
            call()


@everywhere
@videos.in_child_with_stalling_disk
def test_every_wait_answers_ctrl_c_and_close_while_the_disk_stalls(lab):
    def waits(video):
        return lambda: video[30], lambda: video[20:24], lambda: next(video.frames([40, 2]))

    path = videos.copy_of(lab, "h264")
    with videos.stalled(path):
        videos.require_ctrl_c_ends(lambda: cudaipc.Video(path))
    video = cudaipc.Video(path)
    assert video.device
    with videos.stalled(path):
        for wait in waits(video):
            videos.require_ctrl_c_ends(wait)
        frames = video.frames([13, 14])
        videos.require_ctrl_c_ends(frames.__next__)
    require_frames([*frames, video[30]], "h264", [13, 14, 30])

    path = videos.copy_of(lab, "h264", "other.mp4")
    unread = [cudaipc.Video(path) for _ in range(3)]
    with videos.stalled(path):
        for number, video in enumerate(unread):
            threading.Timer(0.1, video.close).start()
            with pytest.raises(cudaipc.Closed):
                waits(video)[number]()


@everywhere
@videos.in_child_with_stalling_disk
def test_a_frame_that_takes_many_slices_of_a_wait_arrives(lab):
    path = videos.copy_of(lab, "h264")
    video = cudaipc.Video(path)
    with ThreadPoolExecutor(1) as pool:
        with videos.stalled(path):
            frame = pool.submit(video.__getitem__, 30)
            with pytest.raises(TimeoutError):
                frame.result(timeout=0.3)
        require_frames([frame.result()], "h264", [30])


@everywhere
@in_child
def test_a_batch_across_a_change_of_size_needs_a_transform_with_a_size(lab):
    name = "h264-size-changes"
    video = opened(name)
    assert (video.width, video[23].width, video[24].width) == (WIDTH, WIDTH, 256)
    require_frames(video[24:27], name, range(24, 27))
    require_frames(video.frames([23, 24, 0]), name, [23, 24, 0])
    for transform in (None, cudaipc.Transform()):
        with pytest.raises(cudaipc.InvalidArgument, match="size") as refusal:
            video.batch([23, 24], transform)
        assert name in str(refusal.value) and "transform" in str(refusal.value).lower()
    prepare = cudaipc.Transform(width=64, height=64, fit="letterbox", dtype="uint8")
    batch = video.batch([24, 23], prepare)
    require_same(pixels(batch), pixels(prepare([video[24], video[23]])), levels=2)
    whole = [batch.to_source(row, [[0, 0, 64, 64]])[0] for row in range(2)]
    assert whole == [[0, 0, 256, 192], [0, 0, WIDTH, HEIGHT]]


@everywhere
@in_child
def test_frames_and_batches_are_upright_unless_that_is_declined(lab):
    for name in TURNED:
        kind, stored = clips.CLIPS[name], pictures_of(name)[5]
        for upright in (True, False):
            video = opened(name, upright=upright)
            wanted = turned(stored, kind.rotation, kind.mirrored) if upright else stored
            assert (video.rotation, video.mirrored) == (kind.rotation, kind.mirrored)
            assert (video.height, video.width, 3) == wanted.shape
            for found in (pixels(video[5]), pixels(video[5:6])[0], pixels(next(video.frames([5])))):
                require_same(found, wanted)


@everywhere
@pytest.mark.parametrize("name", ["h264", "rotated-90", "mirrored", "mirrored-90"])
@in_child
def test_a_transform_turns_the_upright_frame_and_boxes_map_back_to_that(lab, name):
    video, kind = opened(name), clips.CLIPS[name]
    upright = turned(pictures_of(name)[5], kind.rotation, kind.mirrored)
    boxes = [[10, 20, 30, 50], [0, 0, 96, 64]]
    for rotate in (0, 90, 180, 270):
        for flip in (False, True):
            own = {"rotate": rotate, "flip": flip, "dtype": "uint8", "layout": "HWC"}
            found = pixels(video.batch([5], cudaipc.Transform(**own)))[0]
            require_same(found, turned(upright, rotate, flip))
            prepare = cudaipc.Transform(width=96, height=64, fit="letterbox", **own)
            batch, from_frame = video.batch([5], prepare), prepare(video[5])
            require_same(pixels(batch), pixels(from_frame), levels=2)
            assert np.allclose(batch.to_source(0, boxes), from_frame.to_source(0, boxes))


@everywhere
@in_child
def test_a_batch_is_transformed_from_the_decoders_own_samples(lab):
    index = LENGTH // 2  # Its samples are saved for hosts that have no FFmpeg.
    options = {"width": 100, "height": 60, "mean": 0.5, "std": 0.25, "dtype": "float16"}
    batch = opened().batch([index], cudaipc.Transform(**options))
    rgb = clips.rgb(clips.reference("h264").frames[index]) / 255
    require_reference(pixels(batch)[0], rgb, **options)


@host_only
@pytest.mark.parametrize("how", ["iterator", "batch"])
@in_child
def test_an_open_video_does_not_keep_what_it_once_read(lab, how):
    def read(video):
        return len(list(video)) if how == "iterator" else video[:].shape[0]

    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    path, frames = lab.folder / "plain.y4m", 40
    picture = b"FRAME\n" + bytes(640 * 480 * 3 // 2)
    path.write_bytes(b"YUV4MPEG2 W640 H480 F25:1 C420jpeg\n" + picture * frames)
    kept = [cudaipc.Video(path) for _ in range(9)]
    assert read(kept[0]) == frames
    before = resident()
    for video in kept[1:]:
        assert read(video) == frames
    wait_until(lambda: resident() - before < 2 * frames * 640 * 480 * 3, "the memory to be freed")
