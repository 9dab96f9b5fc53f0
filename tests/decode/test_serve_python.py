"""cudaipc.serve(), and what FrameStore offers for a video."""

import base64
import gc
import logging
import os
import pickle
import random
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import clips
import cudaipc
import workers
from clips import programs
from harness import NO_GPU, QUICK, require_words, wait_until
from pictures import array_of
from workers import SHAPE, in_child, publisher, stamped

host_only = pytest.mark.transports("host")
each_driver = pytest.mark.transports(*QUICK, "gpu-mmap")
each_mode = pytest.mark.parametrize("on_demand", [False, True], ids=["whole", "on-demand"])

# One region on a GPU, which holds fewer than half of the clip's frames as RGB.
SMALL_BUDGET = 2 << 20
CLIP = "h264-b-pyramid"


def serve(lab, clip=CLIP, **options):
    path = clips.path(clip) if clip in clips.CLIPS else clip
    return cudaipc.serve(path, lab.address, ipc_mode=lab.transport.mode, **options)


def pixels(frame):
    return np.array(frame.download())


def digest_of(frame):
    """Of an I420 frame, as the reference has it."""
    return clips.digest([np.array(plane)[..., 0] for plane in frame.download().planes])


def decoded(clip=CLIP, **options):
    """Video's own tests compare it with FFmpeg."""
    with cudaipc.Video(clips.path(clip), **options) as video:
        return [pixels(frame) for frame in video]


def require_frames(store, wanted, order=None):
    for index in range(len(wanted)) if order is None else order:
        with store[index] as frame:
            assert frame.index == index and np.array_equal(pixels(frame), wanted[index]), index


def shuffled(count, seed=0):
    return random.Random(seed).sample(range(count), count)


def with_damaged_picture(lab, *numbers):
    folder = shutil.copytree(clips.path("folder-png"), lab.folder / "pictures")
    for number in numbers:
        file = folder / f"frame_{5 + number}.png"
        data = file.read_bytes()
        file.write_bytes(data[:50].ljust(len(data), b"\xff"))
    return folder


@pytest.mark.sanitize
@each_mode
@in_child
def test_the_serving_process_reads_ffmpegs_frames_in_any_order(lab, on_demand):
    wanted = clips.reference(CLIP).frames
    with serve(lab, format="I420", on_demand=on_demand) as store:
        order = shuffled(len(wanted))
        assert [digest_of(store[i]) for i in order] == [wanted[i].digest for i in order]
        assert (len(store), store.width, store.height) == (
            len(wanted),
            wanted[0].width,
            wanted[0].height,
        )
        assert store.fps == cudaipc.Video(clips.path(CLIP)).fps > 0
        assert store[3].device == ("cuda:0" if lab.transport.cuda else "cpu")
        assert store[3].pts == round(3e9 / store.fps) and not store[3].copied
        with pytest.raises(cudaipc.NoSuchFrame):
            store[len(wanted)]


def read_pickled(lab, text, seed):
    store = pickle.loads(base64.b64decode(text))
    assert type(store) is cudaipc.FrameStore
    require_frames(store, decoded(), shuffled(len(store), seed))
    store.close()


@each_mode
@in_child
def test_a_pickle_is_a_plain_store_that_other_processes_read(lab, on_demand):
    options = {"on_demand": on_demand, "memory_budget": SMALL_BUDGET if on_demand else None}
    with cudaipc.serve(clips.path(CLIP), ipc_mode=lab.transport.mode, **options) as store:
        text = base64.b64encode(pickle.dumps(store)).decode()
        for reader in [workers.start(lab, read_pickled, text=text, seed=n) for n in range(2)]:
            reader.finish()
        require_frames(store, decoded())


@each_driver
@in_child
def test_a_video_that_cannot_fit_is_refused_with_a_budget_that_is_enough(lab):
    with pytest.raises(cudaipc.OutOfMemory, match=r"2\.0 MiB.*on demand") as refusal:
        serve(lab, memory_budget=SMALL_BUDGET)
    assert not os.path.exists(lab.address)
    wanted = decoded()
    needed = pickle.loads(pickle.dumps(refusal.value)).estimated_bytes
    assert 0 <= needed - len(wanted) * wanted[0].nbytes < SMALL_BUDGET
    with pytest.raises(cudaipc.OutOfMemory):
        serve(lab, memory_budget=needed - 1)
    with serve(lab, memory_budget=needed) as store:
        require_frames(store, wanted)
    with serve(lab, memory_budget=SMALL_BUDGET, max_frames=5) as store:
        assert len(store) == 5
    with pytest.raises(cudaipc.OutOfMemory, match="even one frame"):
        serve(lab, memory_budget=1000, on_demand=True)


@host_only
@pytest.mark.skipif(not programs.have_ffmpeg(), reason="needs the ffmpeg program")
@in_child
def test_a_video_that_shrinks_fits_the_budget_that_was_estimated(lab):
    encode = "-frames:v 120 -c:v libx264 -preset ultrafast -f mpegts -"
    parts = [
        programs.ffmpeg(f"-f lavfi -i color=s={size}", encode) for size in ("640x360", "320x240")
    ]
    (path := lab.folder / "joined.ts").write_bytes(b"".join(parts))
    with pytest.raises(cudaipc.OutOfMemory) as refusal:
        serve(lab, path, memory_budget=SMALL_BUDGET)
    with serve(lab, path, memory_budget=refusal.value.estimated_bytes) as store:
        assert (len(store), store[119].width, store[239].width) == (240, 640, 320)


def serve_on_a_small_gpu(lab):
    try:
        store = serve(lab, memory_budget=1 << 30)
    except cudaipc.OutOfMemory as early:  # On a busy machine, decoding fails before it returns.
        assert early.estimated_bytes > 4 << 20
        return
    with store:
        for call in (len, lambda store: store[0], lambda store: store[:2]):
            with pytest.raises(cudaipc.OutOfMemory) as failure:
                call(store)
            assert failure.value.estimated_bytes > 4 << 20
        with pytest.raises(cudaipc.ProducerLost, match="memory"):
            cudaipc.FrameStore(lab.address)[0]


@pytest.mark.transports("sim-mmap")
def test_a_failure_while_decoding_is_raised_as_itself(lab):
    workers.start(lab, serve_on_a_small_gpu, env={"CUDAIPC_SIM_MEMORY": str(5 << 20)}).finish()


@host_only
def test_a_bad_file_or_option_raises_its_own_error_and_leaves_no_socket(lab):
    (lab.folder / "notes.mp4").write_text("Not a video.\n" * 100)
    for path, options, kind, word in (
        (lab.folder / "absent.mp4", {}, FileNotFoundError, "absent.mp4"),
        (lab.folder / "notes.mp4", {}, cudaipc.BadFile, "notes.mp4"),
        (CLIP, {"format": "RGB,width=1"}, cudaipc.InvalidArgument, "format"),
        (CLIP, {"max_frames": 0}, cudaipc.InvalidArgument, "max_frames"),
        (CLIP, {"memory_budget": "1G"}, TypeError, "memory_budget"),
        (CLIP, {"device": "cuda:0"}, cudaipc.InvalidArgument, "ipc-mode=host"),
        ("rotated-90", {"format": "NV12"}, cudaipc.InvalidArgument, "upright"),
    ):
        with pytest.raises(kind, match=word):
            serve(lab, path, **options)
        assert not os.path.exists(lab.address)
    with serve(lab), pytest.raises(cudaipc.AddressError):
        serve(lab)


@host_only
def test_a_file_that_is_cut_off_is_served_with_a_warning(lab):
    with pytest.warns(cudaipc.DamagedFileWarning, match="cut-off-mkv"):
        store = serve(lab, "cut-off-mkv")
    with store:
        assert len(store) == len(clips.reference("cut-off-mkv").frames)


@each_driver
@each_mode
@in_child
def test_a_frame_that_cannot_be_decoded_fails_alone_and_shifts_no_other(lab, on_demand):
    wanted = decoded("folder-png")
    with serve(lab, with_damaged_picture(lab, 3, 4), on_demand=on_demand) as store:
        assert len(store) == len(wanted)
        for index in (3, 4, 3):
            with pytest.raises(cudaipc.FrameFailed, match=f"Frame {index} "):
                store[index]
        with pytest.raises(cudaipc.FrameFailed):
            store[2:6]
        require_frames(store, wanted, [5, 2, 0, 1, *range(6, len(wanted))])


@each_driver
@each_mode
@pytest.mark.parametrize("clip", ["rotated-90", "h264-size-changes", "two-tracks-small-first"])
@in_child
def test_the_frames_are_those_of_a_video_with_the_same_options(lab, on_demand, clip):
    budget = 2 * SMALL_BUDGET if on_demand else None
    for options in ({}, {"upright": False, "track": 0, "format": "BGRA", "colorimetry": "bt709"}):
        wanted = decoded(clip, **options)
        with serve(lab, clip, on_demand=on_demand, memory_budget=budget, **options) as store:
            require_frames(store, wanted)
            require_frames(store, wanted, shuffled(len(store))[:12])


@host_only
def test_a_pickle_takes_the_same_frames_from_any_server_and_no_others(lab):
    with serve(lab, "rotated-180") as store:
        len(store)
        saved, first = pickle.dumps(store), pixels(store[0])
    with serve(lab, "rotated-180", on_demand=True, max_frames=10**6):
        assert np.array_equal(pixels(pickle.loads(saved)[0]), first)
    for other in ({"upright": False}, {"max_frames": 3}, {"colorimetry": "bt709"}):
        with (
            serve(lab, "rotated-180", **other),
            pytest.raises(cudaipc.StreamChanged, match="content id"),
        ):
            pickle.loads(saved)[0]


# On demand


@pytest.mark.sanitize
@in_child
def test_held_frames_never_change_while_threads_read_through_a_small_cache(lab):
    wanted = decoded()
    assert len(wanted) * wanted[0].nbytes > 2 * SMALL_BUDGET
    with serve(lab, on_demand=True, memory_budget=SMALL_BUDGET) as store:
        held = [store[index] for index in (7, 30)]
        assert not any(frame.copied for frame in held)

        def read(order):
            with cudaipc.FrameStore(lab.address) as own:
                require_frames(own, wanted, order)

        with ThreadPoolExecutor() as pool:
            list(pool.map(read, [range(len(wanted)), *(shuffled(len(wanted), n) for n in (1, 2))]))
        assert all(np.array_equal(pixels(frame), wanted[frame.index]) for frame in held)


@each_driver
@in_child
def test_a_budget_that_is_full_of_held_frames_fails_the_request_until_one_is_released(lab):
    wanted = decoded()
    with serve(lab, on_demand=True, memory_budget=SMALL_BUDGET) as store:
        hoarder, held = cudaipc.FrameStore(lab.address, max_held=100), []
        with pytest.raises(cudaipc.FrameFailed, match="full of frames that readers hold"):
            for index in range(len(wanted)):
                held.append(hoarder[index])
        assert 0.7 * SMALL_BUDGET < len(held) * wanted[0].nbytes <= SMALL_BUDGET
        require_frames(store, wanted, [0])
        held.pop().release()
        require_frames(store, wanted, [40, 41, 30])
        assert np.array_equal(array_of(store[::-3]), wanted[::-3])
        assert all(np.array_equal(pixels(frame), wanted[frame.index]) for frame in held)


def hold_frames(lab, first):
    store = cudaipc.FrameStore(lab.address)
    held = [store[first + index] for index in range(8)]
    print(len(held))
    sys.stdin.read()


@host_only
def test_the_memory_of_killed_readers_comes_back(lab):
    with serve(lab, on_demand=True, memory_budget=SMALL_BUDGET) as store:
        for first in range(0, 40, 8):
            reader = workers.start(lab, hold_frames, first=first)
            assert reader.line() == "8"
            reader.kill()
        require_frames(store, decoded())


@host_only
def test_readers_share_the_cache_and_never_get_the_frames_of_a_replaced_file(lab):
    wanted = decoded()
    file = Path(shutil.copy(clips.path(CLIP), lab.folder / "clip.mp4"))
    with serve(lab, file, on_demand=True) as store:
        require_frames(store, wanted, [5])
        file.write_bytes(clips.path("hevc").read_bytes())
        other = cudaipc.FrameStore(lab.address)
        require_frames(other, wanted, [5])
        with pytest.raises(cudaipc.FrameFailed, match="changed"):
            other[40]


@host_only
def test_frames_are_decoded_ahead_of_a_reader_that_goes_in_order(lab, caplog):
    caplog.set_level(logging.DEBUG, "cudaipc.producer")
    with serve(lab, on_demand=True) as store:
        require_frames(store, decoded(), range(20, 23))
        wait_until(lambda: " to 31 of " in caplog.text, "frames that nobody has asked for")
        assert "frames 0 " not in caplog.text


@host_only
def test_a_subscriber_follows_a_whole_video_but_is_refused_one_on_demand(lab):
    with serve(lab) as store, workers.subscriber(lab) as frames:
        assert [frame.index for frame in frames][-1] == len(store) - 1
    with serve(lab, on_demand=True), pytest.raises(cudaipc.Refused, match="FrameStore"):
        workers.subscriber(lab).get()


# Lifetime


@pytest.mark.sanitize
@pytest.mark.transports(*NO_GPU)
@each_mode
@in_child
def test_closing_or_dropping_the_store_ends_the_server_but_not_its_frames(lab, on_demand):
    wanted = decoded()
    for close in (True, False):
        store = serve(lab, on_demand=on_demand)
        other, frame = cudaipc.FrameStore(lab.address), store[1]
        require_frames(other, wanted, [2])
        if close:
            store.close()
        del store
        gc.collect()
        assert not os.path.exists(lab.address)
        with pytest.raises(cudaipc.ProducerLost):
            while other[2]:
                pass
        assert np.array_equal(pixels(frame), wanted[1])
    wait_until(lambda: not serving_threads(), "the server's thread to end")


def serving_threads():
    def name_of(task):
        try:
            return (task / "comm").read_text().strip()
        except OSError:  # It has just ended.
            return ""

    return [task for task in Path("/proc/self/task").iterdir() if name_of(task) == "cudaipc-serve"]


def exit_while_serving(lab, on_demand):
    store = serve(lab, on_demand=on_demand)
    threading.Thread(target=lambda kept=store: signal.pause(), daemon=True).start()
    assert os.path.exists(lab.address)


@pytest.mark.transports(*QUICK)
@each_mode
def test_a_process_that_exits_while_it_serves_removes_its_socket(lab, on_demand):
    workers.start(lab, exit_while_serving, on_demand=on_demand).finish()
    assert not os.path.exists(lab.address)


@host_only
@in_child
def test_a_forked_child_reads_the_store_and_cannot_end_its_parents_server(lab):
    wanted = decoded()
    with serve(lab, on_demand=True) as store:
        if (child := os.fork()) == 0:
            status = 1
            try:
                require_frames(store, wanted, [9, 3])
                store.close()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        require_frames(store, wanted)


@host_only
@in_child
def test_ctrl_c_ends_the_wait_for_a_long_file_and_stops_its_server(lab):
    # A bare stream has no index, so all of its 100,000 frames must be read first.
    long = lab.folder / "long.h264"
    long.write_bytes(clips.path("h264-bare").read_bytes() * 2000)

    def interrupt():
        wait_until(serving_threads, "the server's thread")
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as kept_traceback:
        threading.Thread(target=interrupt).start()
        serve(lab, long, on_demand=True)
    wait_until(lambda: not serving_threads(), "the server's thread to end")
    assert kept_traceback and not os.path.exists(lab.address)


# Slices


@pytest.mark.sanitize
@each_mode
@in_child
def test_a_slice_is_a_batch_as_a_videos_is(lab, on_demand):
    wanted = np.array(decoded())
    budget = SMALL_BUDGET if on_demand else None
    with serve(lab, on_demand=on_demand, memory_budget=budget) as store:
        parts = [np.s_[10:40:7], np.s_[:], np.s_[-3:], np.s_[::-5], np.s_[44 : 10**30]]
        for batch, part in zip([store[part] for part in parts], parts, strict=True):
            assert (batch.format, batch.dtype) == ("RGB", "uint8")
            assert np.array_equal(array_of(batch), wanted[part]), part
        assert store[5:5].shape == wanted[5:5].shape


@host_only
def test_a_slice_of_planar_rgb_has_an_axis_of_channels(lab):
    with serve(lab, format="RGBP") as store:
        assert np.array_equal(store[2:5], np.transpose(decoded()[2:5], (0, 3, 1, 2)))


@host_only
def test_a_slice_of_an_unfinished_stream_waits_only_for_its_own_frames(lab):
    with publisher(lab, history=4, framerate=12.5) as out:
        store = cudaipc.FrameStore(lab.address)
        assert (store.height, store.width, store.fps) == (*SHAPE[:2], 12.5)
        for number in range(6):
            out.publish(stamped(number, SHAPE))
        assert np.array_equal(store[3:6:2], [stamped(3, SHAPE), stamped(5, SHAPE)])
        for evicted in (np.s_[:2], np.s_[1:4]):
            with pytest.raises(cudaipc.NoSuchFrame, match="evicted"):
                store[evicted]


@host_only
def test_a_slice_that_is_not_one_array_says_why(lab):
    for clip, format, part, words in (
        (CLIP, "NV12", np.s_[:2], ["NV12", "transform"]),
        ("h264-size-changes", "RGB", np.s_[22:26], ["Frame 24", "transform"]),
    ):
        with serve(lab, clip, format=format) as store:
            with pytest.raises(cudaipc.InvalidArgument) as error:
                store[part]
            require_words(str(error.value), *words)
