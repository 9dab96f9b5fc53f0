"""The part of a ClipLoader that runs in the DataLoader's workers: it gathers and collates samples.

Clips stay plain data there. Where default_collate() would stack tensors, they become a ClipStack.
"""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.data._utils.collate import default_collate_fn_map
from torch.utils.data._utils.pin_memory import pin_memory

from ._clip import Clip, require_one_length
from ._clip_decoder import FILE_ERRORS


@dataclass(frozen=True)
class ClipStack:
    """Clips of one length that become one tensor. It is a plain value."""

    clips: tuple[Clip, ...]


def _stack(clips: list[Clip], *, collate_fn_map: object = None) -> ClipStack:
    for clip in clips:
        if not isinstance(clip, Clip):
            raise TypeError(f"One sample has a Clip where another has a {type(clip).__name__}")
    require_one_length(clips)
    return ClipStack(tuple(clips))


default_collate_fn_map[Clip] = _stack


def clips_of(place: Clip | ClipStack) -> tuple[Clip, ...]:
    return place.clips if isinstance(place, ClipStack) else (place,)


def replace_clips(data: Any, replace: Callable[[Clip | ClipStack], Any]) -> Any:
    """`data` with each Clip and ClipStack replaced, in a fixed order. It is left unchanged."""
    if isinstance(data, (Clip, ClipStack)):
        return replace(data)
    if not isinstance(data, (Mapping, list, tuple)):
        return data
    old = list(data.values()) if isinstance(data, Mapping) else data
    new = [replace_clips(value, replace) for value in old]
    if all(before is after for before, after in zip(old, new, strict=True)):
        return data
    if isinstance(data, MutableMapping):
        clone = copy.copy(data)
        clone.update(zip(data, new, strict=True))
        return clone
    if isinstance(data, Mapping):
        return dict(zip(data, new, strict=True))
    return type(data)(*new) if hasattr(data, "_fields") else type(data)(new)


def find_clips(data: Any) -> list[Clip | ClipStack]:
    found: list[Clip | ClipStack] = []

    def note(place: Clip | ClipStack) -> Clip | ClipStack:
        found.append(place)
        return place

    replace_clips(data, note)
    return found


@dataclass
class Fetched:
    """What the data set gave for one batch. It is a plain value."""

    samples: Any = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # Of each sample, for messages.
    failures: list[tuple[str, Exception]] = field(default_factory=list)


class IndexedDataset:
    """Has a data set's samples and its files' errors reach the Collator with their indices.

    Each worker has its own copy.
    """

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: Any) -> Fetched:
        return self._one_by_one([index])

    def __getitems__(self, indices: list[Any]) -> Fetched:
        if fetch_all := getattr(self.dataset, "__getitems__", None):
            try:
                return Fetched(fetch_all(indices), list(map(_sample_name, indices)))
            except FILE_ERRORS:
                pass  # Only single calls can tell which sample it was.
        return self._one_by_one(indices)

    def _one_by_one(self, indices: list[Any]) -> Fetched:
        fetched = Fetched()
        for index in indices:
            try:
                fetched.samples.append(self.dataset[index])
            except FILE_ERRORS as error:
                fetched.failures.append((_sample_name(index), type(error)(str(error))))
            else:
                fetched.names.append(_sample_name(index))
        return fetched


def _sample_name(index: Any) -> str:
    return f"Sample {index}"


def start_worker(worker_init_fn: Callable[[int], None] | None, worker: int) -> None:
    """The user's code must find its own data set in get_worker_info(), which is frozen."""
    info = torch.utils.data.get_worker_info()
    if isinstance(info.dataset, IndexedDataset):
        object.__setattr__(info, "dataset", info.dataset.dataset)
    if worker_init_fn is not None:
        worker_init_fn(worker)


@dataclass(frozen=True)
class Sample:
    """What the training process must know of a sample if a clip fails. It is a plain value."""

    name: str
    clips: list[Clip]
    pickled: bytes  # Empty unless bad samples are skipped.


@dataclass
class Collated:
    """One batch, on its way from a worker. Whoever has it owns it."""

    data: Any
    is_empty: bool  # Every sample has failed, so `data` is nothing.
    samples: list[Sample]
    failures: list[tuple[str, Exception]]

    def pin_memory(self) -> Collated:
        """The DataLoader calls this."""
        self.data = pin_memory(self.data)
        return self


@dataclass(frozen=True)
class Collator:
    """The DataLoader's collate_fn, around the user's. It is a plain value."""

    collate_fn: Callable[[Any], Any]
    is_batched: bool
    # No row can be cut out of what any collate_fn may make, so the others are collated again.
    keeps_samples: bool

    def __call__(self, given: Any) -> Collated:
        if not isinstance(given, Fetched):  # An IterableDataset has no indices.
            samples = given if self.is_batched else [given]
            given = Fetched(samples, ["A sample"] * len(samples))
        if not given.names:
            return Collated(None, True, [], given.failures)
        described = []
        # A data set's __getitems__() may give a whole batch, which cannot be taken apart.
        if isinstance(given.samples, list) and len(given.samples) == len(given.names):
            described = list(map(self._describe, given.names, given.samples))
        return Collated(self._collate(given.samples), False, described, given.failures)

    def collate_again(self, samples: list[Sample]) -> Any:
        return self._collate([pickle.loads(sample.pickled) for sample in samples])

    def _collate(self, samples: Any) -> Any:
        return self.collate_fn(samples if self.is_batched else samples[0])

    def _describe(self, name: str, sample: Any) -> Sample:
        pickled = io.BytesIO()
        if self.keeps_samples:
            _CompactPickler(pickled, pickle.HIGHEST_PROTOCOL).dump(sample)
        clips = [clip for place in find_clips(sample) for clip in clips_of(place)]
        return Sample(name, clips, pickled.getvalue())


class _CompactPickler(pickle.Pickler):
    """A label such as labels[index] would otherwise take the whole table with it."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.detach().clone().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return NotImplemented
