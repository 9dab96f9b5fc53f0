"""ClipLoader gives each sample its own pixels and label, whatever the DataLoader's options."""

import ast
import collections
import contextlib
import gc
import itertools
import logging
import multiprocessing
import os
import re
import sys
import types

import numpy as np
import pytest

import clips
import cudaipc
import videos
from clip_checks import MIXED, OPTIONS, in_child_beside_a_gpu, require_clip
from clip_datasets import RandomClips
from cudaipc import Clip
from harness import usage, wait_until
from videos import host_only, with_torch
from workers import in_fork

torch = pytest.importorskip("torch")
from cudaipc.torch import ClipLoader  # noqa: E402

# The workers are more than this machine's cores, and are forked beside the decoders' threads.
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")

THIS = types.SimpleNamespace(pid="self")
Views = collections.namedtuple("Views", "near far")


def loader_of(dataset, **options):
    return ClipLoader(dataset, cudaipc.Transform(**OPTIONS), **options)


def mixed(length, seed=None):
    return RandomClips([clips.path(name) for name in MIXED], length, seed)


def checked_samples(batches):
    """The label of each sample of mixed(), with what was drawn for it."""
    samples = []
    for tensor, labels, draws in batches:
        for row, label, draw in zip(tensor, labels.tolist(), draws, strict=True):
            require_clip(row, MIXED[label % len(MIXED)], *ast.literal_eval(draw))
            samples.append((label, draw))
    return samples


def numbered(count):
    """Sample n is frame n, and has the label n."""
    return [(Clip(clips.path("h264"), [number]), number) for number in range(count)]


def checked_labels(batch):
    tensor, labels = batch
    for row, label in zip(tensor, labels.tolist(), strict=True):
        require_clip(row, "h264", [label])
    return labels.tolist()


class Computed:
    """Its samples are a function of their indices, which it notes."""

    def __init__(self, length, function):
        self.length, self.function, self.asked = length, function, []

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.asked.append(index)
        return self.function(index)


@with_torch
@in_child_beside_a_gpu
def test_an_epoch_over_mixed_files_is_right_and_the_same_with_any_workers(lab):
    epochs = []
    for workers, context in ((0, None), (4, "fork"), (4, "spawn")):
        loader = loader_of(
            mixed(26, seed=1),
            batch_size=4,
            shuffle=True,
            generator=torch.Generator().manual_seed(7),
            num_workers=workers,
            multiprocessing_context=context,
            pin_memory=lab.transport.cuda,
        )
        batches = list(loader)  # All are held, so none may be overwritten.
        assert len(batches) == len(loader) == 7
        assert str(batches[0][0].device) == ("cuda:0" if lab.transport.cuda else "cpu")
        epochs.append((checked_samples(batches), torch.cat([batch[0] for batch in batches])))
    samples, tensor = epochs[0]
    labels = [label for label, _ in samples]
    assert labels != sorted(labels) == list(range(26))
    assert all(other == samples and torch.equal(same, tensor) for other, same in epochs[1:])


@with_torch
@in_child_beside_a_gpu
def test_two_ranks_share_each_epoch(lab):
    def train(rank):
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
        dataset = mixed(16)
        sampler = torch.utils.data.DistributedSampler(dataset, 2, rank)
        loader = loader_of(dataset, batch_size=3, sampler=sampler)
        epochs = []
        for epoch in range(2):
            loader.sampler.set_epoch(epoch)
            epochs.append([label for label, _ in checked_samples(loader)])
        return epochs

    first, second = (in_fork(lambda rank=rank: train(rank)) for rank in range(2))
    assert isinstance(first, list) and isinstance(second, list), (first, second)
    for one, other in zip(first, second, strict=True):
        assert len(one) == len(other) and sorted(one + other) == list(range(16))
    assert first[0] != first[1]


@host_only
@in_child_beside_a_gpu
def test_the_samplers_follow_pytorchs_seed_in_workers_and_out(lab):
    def draws(seed, workers):
        torch.manual_seed(seed)
        dataset = RandomClips([clips.path("h264")], 4)
        loader = loader_of(dataset, num_workers=workers, persistent_workers=workers > 0)
        return [draw for _ in range(2) for _, _, (draw,) in loader]

    for workers in (0, 2):
        first = draws(1, workers)
        assert len(set(first)) == 8
        assert first == draws(1, workers) != draws(2, workers)


@with_torch
@in_child_beside_a_gpu
def test_clips_stand_anywhere_in_a_sample(lab):
    def sample(index):
        cameras = [Clip(clips.path(name), [index, 40]) for name in MIXED[:6]]
        near = Clip(clips.path("hevc"), [index], crop=(9, 9, 50, 50))
        views = Views(near, Clip(clips.path("hevc"), times=[index / 25] * 3))
        return {
            "cameras": cameras,
            "more": ({"views": views}, f"text {index}"),
            "n": np.int8(index),
        }

    (batch,) = loader_of(Computed(3, sample), batch_size=3, num_workers=1)
    (inner, texts), numbers = batch["more"], batch["n"]
    assert (list(texts), numbers.tolist()) == (["text 0", "text 1", "text 2"], [0, 1, 2])
    for index in range(3):
        for name, camera in zip(MIXED[:6], batch["cameras"], strict=True):
            require_clip(camera[index], name, [index, 40])
        require_clip(inner["views"].near[index], "hevc", [index], (9, 9, 50, 50))
        require_clip(inner["views"].far[index], "hevc", [index] * 3)


@host_only
@in_child_beside_a_gpu
def test_the_dataloaders_other_ways_to_batch_work(lab):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            info = torch.utils.data.get_worker_info()
            return iter(numbered(6)[info.id :: info.num_workers])

    class Sharded(Computed):
        def __getitems__(self, indices):
            return [numbered(48)[self.first + index] for index in indices]

    def start_worker(_):
        torch.utils.data.get_worker_info().dataset.first = 20

    def labels(dataset, **options):
        return list(map(checked_labels, loader_of(dataset, **options)))

    assert labels(Stream(), batch_size=2, num_workers=2) == [[0, 2], [1, 3], [4], [5]]
    assert labels(numbered(5), batch_size=2, drop_last=True) == [[0, 1], [2, 3]]
    assert labels(numbered(5), batch_sampler=[[4], [1, 1, 0]]) == [[4], [1, 1, 0]]
    options = {"batch_size": 2, "num_workers": 1, "worker_init_fn": start_worker}
    assert labels(Sharded(2, None), **options) == [[20, 21]]
    assert labels([]) == []

    ((picture, label),) = ClipLoader(numbered(8)[7:], batch_size=None)
    videos.require_frames(picture.numpy(), "h264", [label])

    uneven = [Clip(clips.path("h264"), range(length)) for length in (1, 3)]
    (tensors,) = loader_of(uneven, batch_size=2, collate_fn=list)
    for tensor, clip in zip(tensors, uneven, strict=True):
        require_clip(tensor, "h264", clip.frames)
    with pytest.raises(cudaipc.InvalidArgument, match="one length"):
        list(loader_of(uneven, batch_size=2))


def with_bad_files(lab):
    """Samples 1, 4, 5 and 6 fail: in the decoder, and 6 when the data set opens its file."""
    (lab.folder / "empty.mp4").touch()
    samples = numbered(10)
    samples[1] = Clip(lab.folder / "missing.mp4", [0]), 1
    samples[4] = Clip(videos.with_broken_frame(lab, 4), [4]), 4
    samples[5] = Clip(videos.copy_of(lab, "h264", "short.mp4"), [48]), 5
    return Computed(10, lambda n: cudaipc.Video(lab.folder / "empty.mp4") if n == 6 else samples[n])


@with_torch
@pytest.mark.parametrize("workers", [0, 2])
@in_child_beside_a_gpu
def test_a_bad_file_raises_with_its_path_and_index_and_the_loader_goes_on(lab, workers):
    loader = loader_of(with_bad_files(lab), batch_size=2, num_workers=workers)
    for _ in range(2):
        batches = iter(loader)
        with pytest.raises(FileNotFoundError, match=r"Sample 1: .*missing\.mp4"):
            next(batches)
        assert checked_labels(next(batches)) == [2, 3]
        with pytest.raises(cudaipc.FrameFailed, match=r"Sample 4: .*5\.jpg.*pictures"):
            next(batches)
        with pytest.raises(cudaipc.BadFile, match=r"Sample 6: .*empty\.mp4"):
            next(batches)
        assert list(map(checked_labels, batches)) == [[8, 9]]
    assert loader.skipped == 0


@host_only
@in_child_beside_a_gpu
def test_an_exception_at_any_line_never_pairs_a_label_with_other_pixels(lab):
    """A signal handler can raise anywhere, as PyTorch's does when a worker has died."""

    def raise_at(wanted):
        lines = itertools.count()

        def trace(frame, event, _argument):
            if not frame.f_code.co_filename.endswith(("_clip_loader.py", "_clip_decoder.py")):
                return None
            if event == "line" and next(lines) == wanted:
                raised.append(wanted)
                raise RuntimeError("from a handler")
            return trace

        sys.settrace(trace)

    raised = []
    for line in itertools.count():
        batches, labels = iter(loader_of(numbered(4), memory_budget=1 << 14)), []
        raise_at(line)
        for _ in range(6):
            with contextlib.suppress(RuntimeError, StopIteration):
                try:
                    batch = next(batches)
                finally:
                    sys.settrace(None)
                labels += checked_labels(batch)
        assert len(labels) >= 3 and labels == sorted(set(labels)), line
        if line not in raised:
            break
    assert line > 40


@with_torch
@pytest.mark.parametrize("workers", [0, 2])
@in_child_beside_a_gpu
def test_a_skipped_sample_goes_with_its_label_and_is_counted(lab, workers):
    records, logger = [], logging.getLogger("cudaipc")
    logger.addFilter(note := lambda record: records.append(record.getMessage()))
    try:
        options = {"batch_sampler": [[0, 1, 2], [4, 5], [6, 7], [3, 8]], "num_workers": workers}
        loader = loader_of(with_bad_files(lab), on_error="skip", **options)
        assert list(map(checked_labels, loader)) == [[0, 2], [7], [3, 8]]
    finally:
        logger.removeFilter(note)
    assert loader.skipped == 4
    assert [re.match(r"Sample (\d) is skipped", each)[1] for each in records] == list("1456")


@host_only
@in_child_beside_a_gpu
def test_skipping_works_with_several_clips_and_any_collate_fn(lab):
    def sample(index):
        second = Clip(lab.folder / "missing.mp4" if index == 1 else clips.path("hevc"), [index])
        return Clip(clips.path("h264"), [index]), second, [index] * index

    def collate(samples):
        """It joins the labels, and draws a flip anew each time."""
        first, second, labels = zip(*samples, strict=True)
        flip = next(flips)
        first = [Clip(clip.path, clip.frames, flip=flip) for clip in first]
        stack = torch.utils.data.default_collate
        return stack(first), stack(second), [n for each in labels for n in each], flip

    flips = iter([False, True])
    loader = loader_of(Computed(4, sample), batch_size=4, collate_fn=collate, on_error="skip")
    ((first, second, labels, flip),) = loader
    assert (labels, loader.skipped, len(first)) == ([2, 2, 3, 3, 3], 1, 3)
    for row, index in enumerate([0, 2, 3]):
        require_clip(first[row], "h264", [index], None, flip)
        require_clip(second[row], "hevc", [index])


@host_only
@in_child_beside_a_gpu
def test_what_is_no_files_fault_is_never_skipped_and_comes_in_its_turn(lab):
    samples = numbered(8)
    samples[5] = Clip(clips.path("hevc-tiny"), [0]), 5
    dataset = Computed(8, lambda index: 1 / 0 if index == 3 else samples[index])
    batches = iter(ClipLoader(dataset, batch_size=2, on_error="skip"))
    assert next(batches)[1].tolist() == [0, 1]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    with pytest.raises(cudaipc.InvalidArgument, match="a width and a height"):
        next(batches)
    tensor, labels = next(batches)
    videos.require_frames(tensor[:, 0].numpy(), "h264", labels.tolist())


@host_only
@in_child_beside_a_gpu
def test_bad_options_are_refused_at_once_and_a_cut_off_file_is_warned_of(lab):
    for options, kind, words in (
        ({"on_error": "ignore"}, cudaipc.InvalidArgument, "skip"),
        ({"transform": torch.flip}, TypeError, "cudaipc.Transform"),
        ({"device": "gpu"}, cudaipc.InvalidArgument, "cuda:0"),
        ({"memory_budget": -1}, cudaipc.InvalidArgument, "memory_budget"),
        ({"batch_sise": 2}, TypeError, "batch_sise"),
    ):
        with pytest.raises(kind, match=words):
            ClipLoader([], **options)
    with pytest.warns(cudaipc.DamagedFileWarning, match="cut-off-mp4") as caught:
        (tensor,) = loader_of([Clip(clips.path("cut-off-mp4"), [9])])
    assert caught[0].filename == __file__
    require_clip(tensor[0], "h264", [9])


@host_only
@in_child_beside_a_gpu
def test_coming_batches_are_decoded_while_the_loop_is_away_within_the_budget(lab):
    side = 1024
    size = side * side * 3 * 4
    for budget, ahead in ((0, 0), (2 * size, 2), (3 * size - 1, 2), (5 * size, 5)):
        gc.collect()
        before = usage.resident_bytes(THIS)
        transform = cudaipc.Transform(width=side, height=side)
        batches = iter(ClipLoader(numbered(20), transform, memory_budget=budget))
        held = next(batches)
        wanted = before + (ahead + 0.9) * size
        wait_until(lambda wanted=wanted: usage.resident_bytes(THIS) > wanted, "the coming batches")
        for _ in range(8):
            del held
            held = next(batches)
        # The loop's last batch is released only after the next has been asked for.
        assert usage.resident_bytes(THIS) - before < (ahead + 2.9) * size
        del held, batches
        wait_until(lambda before=before: usage.resident_bytes(THIS) < before + size, "the memory")


@host_only
@in_child_beside_a_gpu
def test_leaving_a_loop_early_ends_the_workers_without_the_garbage_collector(lab):
    def leave(how):
        for number, _ in enumerate(loader):
            if how == "break":
                return
            assert number == 0

    samples = numbered(40)
    samples[1] = Clip(lab.folder / "missing.mp4", [0]), 1
    loader = loader_of(samples, num_workers=2)
    leave("break")
    gc.collect()
    gc.disable()
    try:
        children, fds = multiprocessing.active_children(), len(usage.fds(THIS))
        leave("break")
        with pytest.raises(FileNotFoundError):
            leave("raise")
        assert multiprocessing.active_children() == children == []
        wait_until(lambda: len(usage.fds(THIS)) <= fds, "the descriptors to close")
    finally:
        gc.enable()


@host_only
@in_child_beside_a_gpu
def test_a_start_with_100_000_files_touches_and_holds_no_more_than_one_with_10_000(lab):
    def start(count):
        def sample(index):
            os.link(original, path := lab.folder / f"{count}-{index}.mp4")
            return Clip(path, [index % 48])

        dataset = Computed(count, sample)
        batches = iter(loader_of(dataset, batch_size=16, shuffle=True))
        for _ in range(3):
            next(batches)
        return len(dataset.asked), usage.threads(THIS), len(usage.fds(THIS))

    original = videos.copy_of(lab, "h264")
    (few, *few_held), (many, *many_held) = start(10_000), start(100_000)
    assert few == many <= 8 * 16
    # Each thread that indexes or decodes may be running, and may have a file open.
    busy = 2 * max(len(os.sched_getaffinity(0)), 4)
    assert all(more <= less + busy for less, more in zip(few_held, many_held, strict=True))
