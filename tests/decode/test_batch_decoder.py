"""cudaipc.BatchDecoder gives each request its own frames, whatever happens to the others."""

import os
import pickle
import random
import resource
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clips
import cudaipc
import videos
from videos import everywhere, host_only, pictures_of, pixels, require_frames, require_same, turned
from workers import in_child, in_fork, needs

# These have one size and 48 frames, but their pictures differ.
NAMES = ["h264", "hevc", "vp9", "h264-open-gop", "h264-bt709", "hevc-ts", "av1"]


def paths_of(names):
    return list(map(clips.path, names))


def random_request(seed):
    chance = random.Random(seed)
    names, frames = chance.choices(NAMES, k=chance.randint(1, 4)), chance.randint(1, 5)
    return names, [chance.choices(range(48), k=frames) for _ in names]


def require_batch(batch, names, frame_ids):
    for row, name, indices in zip(pixels(batch), names, frame_ids, strict=True):
        require_frames(row, name, indices)


@pytest.mark.sanitize
@everywhere
@in_child
def test_batches_in_flight_come_in_order_and_are_never_overwritten(lab):
    requests = [(["h264", "h264"], [[47, 0, 7, 7], [7, 46, 1, 0]]), *map(random_request, range(9))]
    with cudaipc.BatchDecoder() as decoder:
        batches = []
        for some in (requests[:6], requests[6:]):
            for names, frame_ids in some:
                decoder.submit(paths_of(names), frame_ids)
            batches += [decoder.get() for _ in some]
        for _ in range(4):  # These are released at once, and have the size of the first.
            decoder.submit(paths_of(["vp9", "hevc"]), [range(20, 24)] * 2)
            assert decoder.get().shape == (2, 4, 160, 192, 3)
        decoder.submit(paths_of(NAMES), [range(48)] * len(NAMES))
    assert batches[0].device == ("cuda:0" if lab.transport.cuda else "cpu")
    for batch, request in zip(batches, requests, strict=True):
        require_batch(batch, *request)


@host_only
@in_child
def test_paths_and_indices_come_in_any_container(lab):
    names, table = ["h264", "hevc"], np.array([[0, 7], [30, 37]])
    first, second = paths_of(names)
    decoder = cudaipc.BatchDecoder()
    for frame_ids in (table, table.astype("u1"), list(table), (range(0, 8, 7), (30, np.int8(37)))):
        decoder.submit(iter([bytes(first), str(second)]), frame_ids)
        require_batch(decoder.get(), names, table)


@needs("torch")
@videos.with_torch
@in_child
def test_tensors_go_in_and_come_out(lab):
    import torch

    names, table = ["h264", "hevc"], torch.tensor([[0, 7], [30, 37]])
    decoder = cudaipc.BatchDecoder()
    for frame_ids in (table, list(table)):
        decoder.submit(paths_of(names), frame_ids)
        rows = torch.from_dlpack(decoder.get()).cpu().numpy()
        for row, name, indices in zip(rows, names, table.tolist(), strict=True):
            require_frames(row, name, indices)


@host_only
@in_child
def test_a_malformed_request_is_refused_and_leaves_nothing_in_flight(lab):
    paths, decoder = paths_of(["h264", "hevc"]), cudaipc.BatchDecoder()
    for given, frame_ids, kind, words in (
        (paths, [[0, 1], [2]], cudaipc.InvalidArgument, r"one length.*\[2, 1\]"),
        (paths, [[0]], cudaipc.InvalidArgument, "2 rows"),
        (paths, [[], []], cudaipc.InvalidArgument, "frame"),
        (paths, [0, 1], TypeError, "a row of indices for each file"),
        (paths, [[0], [-1]], cudaipc.NoSuchFrame, r"File 1 .*hevc\.mp4.*-1; they count from 0"),
        (paths, [[2**64], [0]], cudaipc.NoSuchFrame, r"File 0 .*h264\.mp4"),
        (paths, np.ones((2, 1)), TypeError, r"h264\.mp4.*an integer, not 1\.0"),
        (paths[0], [[0]], TypeError, "list of paths"),
        ([], [], cudaipc.InvalidArgument, "at least one path"),
        ([f"{paths[0]}\0"], [[0]], cudaipc.InvalidArgument, "NUL"),
    ):
        with pytest.raises(kind, match=words):
            decoder.submit(given, frame_ids)
    decoder.submit(paths, [[3], [4]])
    require_batch(decoder.get(), ["h264", "hevc"], [[3], [4]])
    with pytest.raises(cudaipc.InvalidArgument, match="submit"):
        decoder.get()


@pytest.mark.sanitize
@everywhere
@in_child
def test_an_error_names_its_file_and_ends_only_its_batch(lab):
    (lab.folder / "empty.mp4").touch()
    os.mkfifo(lab.folder / "fifo")
    good = clips.path("h264")
    failures = [
        (good, lab.folder / "missing.mp4", 0, cudaipc.NoSuchFile),
        (good, lab.folder / "empty.mp4", 0, cudaipc.BadFile),
        (good, lab.folder / "fifo", 0, cudaipc.BadFile),
        (good, clips.path("hevc"), 48, cudaipc.NoSuchFrame),
        (good, clips.path("hevc-tiny"), 0, cudaipc.InvalidArgument),
        (clips.path("folder-jpeg"), videos.with_broken_frame(lab, 4), 4, cudaipc.FrameFailed),
    ]
    decoder = cudaipc.BatchDecoder()
    for number, (other, path, index, _) in enumerate(failures):
        decoder.submit([other, path], [[1], [index]])
        decoder.submit([good], [[number]])
    for number, (_, path, _, kind) in enumerate(failures):
        with pytest.raises(kind, match=path.name):
            decoder.get()
        require_batch(decoder.get(), ["h264"], [[number]])


@everywhere
@in_child
def test_a_path_gives_the_file_that_is_there_when_it_is_submitted(lab):
    path, decoder = lab.folder / "clip.mp4", cudaipc.BatchDecoder()
    decoder.submit([path], [[0]])
    with pytest.raises(FileNotFoundError):
        decoder.get()
    for index, name in enumerate(["h264", "hevc", "h264-bt709", "h264"]):
        videos.replace(path, name)
        decoder.submit([path], [[index]])
        require_batch(decoder.get(), [name], [[index]])


@everywhere
@in_child
def test_a_file_that_is_cut_off_is_warned_of_once(lab):
    decoder = cudaipc.BatchDecoder()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for index in range(3):
            decoder.submit(paths_of(["h264", "cut-off-mp4"]), [[index]] * 2)
            require_batch(decoder.get(), ["h264"] * 2, [[index]] * 2)
    assert [(each.category, each.filename) for each in caught] == [
        (cudaipc.DamagedFileWarning, __file__)
    ]
    assert "cut-off-mp4.mp4" in str(caught[0].message)


@everywhere
@in_child
def test_a_transform_takes_files_of_any_size_format_and_orientation(lab):
    names = ["h264-size-changes", "mirrored-90", "hevc-10-bit", "hevc-tiny", "folder-png"]
    frame_ids = [[23, 24], [5, 0], [9, 9], [1, 40], [9, 2]]
    options = {"width": 80, "height": 60, "fit": "letterbox", "rotate": 90, "flip": True}
    with cudaipc.Transform(**options) as given:
        decoder = cudaipc.BatchDecoder(given)
    decoder.submit(paths_of(names), frame_ids)
    batch, prepare, boxes = decoder.get(), cudaipc.Transform(**options), [[30, 10, 50, 45]]
    assert (batch.shape, batch.dtype) == ((5, 2, 3, 60, 80), "float32")
    for row, (path, indices) in enumerate(zip(paths_of(names), frame_ids, strict=True)):
        wanted = prepare(cudaipc.Video(path).frames(indices))
        require_same(255 * pixels(batch)[row], 255 * pixels(wanted))
        for column in range(2):
            found = batch.to_source((row, column), boxes)
            assert np.allclose(found, wanted.to_source(column, boxes))


@everywhere
@in_child
def test_each_option_takes_effect(lab):
    def decoded(name, **options):
        with cudaipc.BatchDecoder(**options) as decoder:
            decoder.submit([clips.path(name)], [[5]])
            return decoder.get()

    stored = pictures_of("h264")[5]
    for name, options, wanted in (
        ("h264", {"format": "BGR"}, stored[..., ::-1]),
        ("h264", {"colorimetry": "bt709"}, pictures_of("h264-bt709")[5]),
        ("mirrored-90", {}, turned(stored, 90, True)),
        ("mirrored-90", {"upright": False}, stored),
    ):
        require_same(pixels(decoded(name, **options))[0, 0], wanted)
    assert decoded("two-tracks-small-first", track=0).shape == (1, 1, 64, 96, 3)
    assert decoded("h264", device="cpu").device == "cpu"
    with pytest.raises(cudaipc.InvalidArgument, match=r"(?i)transform"):
        decoded("h264", format="native")


# The simulated driver takes a descriptor for each allocation.
@pytest.mark.transports("host", "gpu-mmap")
@in_child
def test_hundreds_of_files_need_few_descriptors(lab):
    names = [NAMES[number % 2] for number in range(300)]
    paths = [videos.copy_of(lab, name, f"{number}.mp4") for number, name in enumerate(names)]
    decoder = cudaipc.BatchDecoder()
    decoder.submit(paths[:2], [[0], [0]])
    require_batch(decoder.get(), names[:2], [[0], [0]])
    limit = len(os.listdir("/proc/self/fd")) + 128
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))

    frame_ids = [[number % 3 * 12] for number in range(300)]
    halves = (np.s_[:150], np.s_[150:])
    for half in halves:
        decoder.submit(paths[half], frame_ids[half])
    for half in halves:
        require_batch(decoder.get(), names[half], frame_ids[half])
    opened = [cudaipc.Video(path) for path in paths]
    for video, name in zip(opened, names, strict=True):
        require_frames([video[12]], name, [12])


@pytest.mark.sanitize
@everywhere
@in_child
def test_threads_that_share_a_decoder_get_each_batch_once(lab):
    def submit_and_get(index):
        decoder.submit([path], [[index]])
        picture = pixels(decoder.get())[0, 0].astype(int)
        return int(np.abs(wanted - picture).max(axis=(1, 2, 3)).argmin())

    path, wanted = clips.path("h264"), np.array(pictures_of("h264"))
    with cudaipc.BatchDecoder() as decoder, ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(submit_and_get, range(24))) == list(range(24))


@everywhere
@videos.in_child_with_stalling_disk
def test_a_batch_from_a_stalled_disk_survives_a_time_out_and_ctrl_c(lab):
    path, decoder = videos.copy_of(lab, "h264"), cudaipc.BatchDecoder()
    with videos.stalled(path):
        decoder.submit([path], [[30]])
        with pytest.raises(cudaipc.Timeout):
            decoder.get(timeout=0.01)
        videos.require_ctrl_c_ends(decoder.get)
    require_batch(decoder.get(), ["h264"], [[30]])
    path = videos.copy_of(lab, "h264", "other.mp4")
    with videos.stalled(path):
        decoder.submit([path], [[3]])
        closer = threading.Timer(0.1, decoder.close)
        closer.start()
        with pytest.raises(cudaipc.Closed):
            decoder.get()
        closer.join()
    assert decoder.closed


@host_only
@in_child
def test_each_process_needs_its_own_decoder(lab):
    def decode(decoder):
        decoder.submit([clips.path("h264")], [[9]])
        return pixels(decoder.get())[0]

    decoder = cudaipc.BatchDecoder()
    require_frames(decode(decoder), "h264", [9])
    assert isinstance(in_fork(lambda: decode(decoder)), cudaipc.Forked)
    require_frames(in_fork(lambda: decode(cudaipc.BatchDecoder())), "h264", [9])
    with pytest.raises(TypeError, match="in the process that uses it"):
        pickle.dumps(decoder)
