"""A DataLoader whose Clips are decoded in the training process."""

from __future__ import annotations

import collections
import copy
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from . import _errors, _options
from ._clip import Clip
from ._clip_collation import (
    ClipStack,
    Collated,
    Collator,
    IndexedDataset,
    Sample,
    clips_of,
    find_clips,
    replace_clips,
    start_worker,
)
from ._clip_decoder import ClipDecoder, log_skipped, skips
from ._transform import Transform, native_of
from ._video_options import check_options

# It reads ahead until it has both. Fewer clips would leave decoders idle at the end of a batch.
_BATCHES_AHEAD = 3
_CLIPS_AHEAD = 64
_MOST_BATCHES_AHEAD = 16  # Each tensor that a worker has made holds a file descriptor.
_MOST_TENSORS = 4096  # kBatchesInFlight

_NO_BATCH = object()

Failures = dict[Clip, Exception]


class ClipLoader:
    """A DataLoader that turns each Clip in its samples into a tensor, on `device`.

    A Clip may stand anywhere in a sample's tuples, lists and dicts. It becomes (F, H, W, 3) in RGB,
    or with a `transform` F of its pictures, and is collated as a tensor would be. Other arguments
    are the DataLoader's, and so are attributes such as `sampler`. A collate_fn still sees Clips,
    which default_collate() stacks.

    `device` is by default PyTorch's current GPU, or the CPU. `track`, `upright` and `colorimetry`
    are Video's. The batches that are decoded ahead take at most `memory_budget` bytes.

    A bad file raises, with its path and its sample's index, and the next batch can still be had.
    With on_error="skip" its sample is left out, logged, and counted in `skipped`. A batch that has
    no sample left is not given.

    The tensors are for the CUDA stream that is current in the loop, as torch.from_dlpack() has it.
    Its caller owns it, and one thread at a time may use it.
    """

    def __init__(
        self,
        dataset: Any,
        transform: Transform | None = None,
        *,
        on_error: Literal["raise", "skip"] = "raise",
        device: Any = None,
        memory_budget: int = 1 << 30,
        track: int | None = None,
        upright: bool = True,
        colorimetry: str | None = None,
        **loader_options: Any,
    ) -> None:
        if transform is not None:
            native_of(transform)
        check_options("RGB", device, track, upright, colorimetry)
        self.dataset = dataset
        self.skipped = 0
        self._transform = transform
        self._skips = skips(on_error)
        self._budget = _options.integer("memory_budget", memory_budget, 0, _options.MAX_INT64)
        self._device = device
        self._reading = {"track": track, "upright": upright, "colorimetry": colorimetry}
        is_iterable = isinstance(dataset, torch.utils.data.IterableDataset)
        self._loader = loader = torch.utils.data.DataLoader(
            dataset if is_iterable else IndexedDataset(dataset), **loader_options
        )
        self._collator = Collator(loader.collate_fn, loader.batch_sampler is not None, self._skips)
        loader.collate_fn = self._collator
        loader.worker_init_fn = functools.partial(start_worker, loader.worker_init_fn)

    def __iter__(self) -> Iterator[Any]:
        return _Epoch(self)

    def __len__(self) -> int:
        """The DataLoader's, which counts the batches that are skipped too."""
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"A ClipLoader has no attribute {name!r}")
        return getattr(self._loader, name)

    def _open_decoder(self) -> ClipDecoder:
        device = self._device
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        # A transform keeps its batches' memory, so with a copy of its own an epoch frees that.
        return ClipDecoder(copy.copy(self._transform), device=device, **self._reading)


def _take(decoder: ClipDecoder, clips: Sequence[Clip], failures: Failures) -> torch.Tensor:
    """Adds to `failures` the clips whose rows show nothing."""
    batch, failed = decoder.take()
    failures.update((clips[row], error) for row, error in failed.items())
    return torch.from_dlpack(batch)


@dataclass
class _Pending:
    """A batch that has left the DataLoader, or what that raised. One epoch owns it."""

    collated: Collated | None
    error: Exception | None
    stacks: list[tuple[Clip, ...]]
    submitted: int | None = None  # How many of the stacks, once it has been their turn.

    @functools.cached_property
    def frames(self) -> int:
        return sum(len(clips) * len(clips[0]) for clips in self.stacks)


class _Epoch:
    """One pass over a ClipLoader. Dropping it ends its workers and its decoding.

    It has no thread, because the decoders need no Python. Each call tops up what they work on.
    The loop owns it, and one thread at a time may use it.
    """

    def __init__(self, loader: ClipLoader) -> None:
        self._loader = loader
        # Workers that are forked first inherit less.
        self._source: Iterator[Collated] | None = iter(loader._loader)
        self._decoder = loader._open_decoder()
        self._pending: collections.deque[_Pending] = collections.deque()
        self._frame_bytes = 0  # The most that a frame has taken so far.
        if loader._transform is not None:
            self._frame_bytes = loader._transform._picture_bytes()

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        try:
            return self._next_batch()
        except (StopIteration, KeyboardInterrupt):
            self.close()
            raise
        except _errors.Error:
            raise
        except BaseException:
            # A signal handler may raise at any point, as PyTorch's does when a worker dies. The
            # decoder's next tensor may then belong to any batch.
            self._decoder.close()
            for pending in self._pending:
                pending.submitted = None
            self._decoder = self._loader._open_decoder()
            raise

    def close(self) -> None:
        self._source = None
        self._pending.clear()
        self._decoder.close()

    def _next_batch(self) -> Any:
        while self._pending or self._fetch():
            self._submit(self._pending[0])
            self._read_ahead(in_use=1)
            batch = self._complete(self._pending.popleft())
            self._read_ahead(in_use=0)
            self._decoder.warn_of_damaged_files(stacklevel=3)
            if batch is not _NO_BATCH:
                return batch
        raise StopIteration

    def _fetch(self) -> bool:
        if self._source is None:
            return False
        try:
            collated = next(self._source)
        except StopIteration:
            self._source = None
            return False
        except Exception as error:  # It is raised in its turn, after the batches before it.
            self._pending.append(_Pending(None, error, []))
        else:
            stacks = list(map(clips_of, find_clips(collated.data)))
            self._pending.append(_Pending(collated, None, stacks))
        return True

    def _submit(self, pending: _Pending) -> None:
        if pending.submitted is not None:
            return
        pending.submitted = 0
        try:
            for clips in pending.stacks:
                self._decoder.submit(clips)
                pending.submitted += 1
        except Exception as error:
            pending.error = error

    def _read_ahead(self, in_use: int) -> None:
        """The first `in_use` batches are wanted now, and so do not count against the budget."""
        place, clips, frames = in_use, 0, 0
        while place - in_use < (_MOST_BATCHES_AHEAD if clips < _CLIPS_AHEAD else _BATCHES_AHEAD):
            if place == len(self._pending) and not self._fetch():
                return
            pending = self._pending[place]
            clips += sum(map(len, pending.stacks))
            frames += pending.frames
            if pending.submitted is None:
                tensors = sum(len(each.stacks) for each in self._pending)
                is_affordable = 0 < frames * self._frame_bytes <= self._loader._budget
                if pending.stacks and not (is_affordable and tensors <= _MOST_TENSORS):
                    return
                self._submit(pending)
            # A DataLoader whose worker has died or timed out would only fail again.
            if pending.error is not None:
                return
            place += 1

    def _complete(self, pending: _Pending) -> Any:
        """Takes all of its tensors even after an error, so that the next batch gets its own."""
        tensors, failures = [], Failures()
        for clips in pending.stacks[: pending.submitted]:
            try:
                tensors.append(_take(self._decoder, clips, failures))
            except _errors.Error as error:
                pending.error = pending.error or error
            else:
                frame_bytes = tensors[-1].nbytes // (len(clips) * len(clips[0]))
                self._frame_bytes = max(self._frame_bytes, frame_bytes)
        if pending.error is not None:
            raise pending.error
        assert pending.collated is not None
        for name, failure in pending.collated.failures:
            self._skip_or_raise(name, failure)
        if failures:
            rows = {
                clip: row
                for clips, tensor in zip(pending.stacks, tensors, strict=True)
                for clip, row in zip(clips, tensor, strict=True)
                if clip not in failures
            }
            return self._collate_the_rest(pending.collated.samples, rows, failures)
        if pending.collated.is_empty:
            return _NO_BATCH
        in_order = iter(tensors)
        return replace_clips(
            pending.collated.data,
            lambda place: next(in_order) if isinstance(place, ClipStack) else next(in_order)[0],
        )

    def _collate_the_rest(
        self, samples: list[Sample], rows: dict[Clip, torch.Tensor], failures: Failures
    ) -> Any:
        while failures:
            samples = self._without_failed(samples, failures)
            if not samples:
                return _NO_BATCH
            data, failures = self._loader._collator.collate_again(samples), {}
            # A collate_fn that makes Clips of its own may make others this time.
            if new := {clip for each in find_clips(data) for clip in clips_of(each)} - rows.keys():
                decoder = self._loader._open_decoder()
                for clip in new:
                    decoder.submit([clip])
                rows |= {clip: _take(decoder, [clip], failures)[0] for clip in new}
                rows = {clip: row for clip, row in rows.items() if clip not in failures}

        def tensor_of(place: Clip | ClipStack) -> torch.Tensor:
            stacked = torch.stack([rows[clip] for clip in clips_of(place)])
            return stacked if isinstance(place, ClipStack) else stacked[0]

        return replace_clips(data, tensor_of)

    def _without_failed(self, samples: list[Sample], failures: Failures) -> list[Sample]:
        failed: dict[int, Exception] = {}
        for clip, error in failures.items():
            places = [n for n, each in enumerate(samples) if clip in each.clips] or [
                n
                for n, each in enumerate(samples)
                if any(other.path == clip.path for other in each.clips)
            ]
            if not places:
                raise type(error)(f"A Clip that is in no sample of the data set failed: {error}")
            failed = dict.fromkeys(places, error) | failed
        for place in sorted(failed):
            self._skip_or_raise(samples[place].name, failed[place])
        return [sample for place, sample in enumerate(samples) if place not in failed]

    def _skip_or_raise(self, sample: str, error: Exception) -> None:
        if not self._loader._skips:
            raise type(error)(f"{sample}: {error}")
        self._loader.skipped += 1
        log_skipped(sample, error)
