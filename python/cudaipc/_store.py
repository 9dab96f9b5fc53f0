"""Random access to a producer's history."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
import operator
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, SupportsIndex, TypeVar, overload

from . import _dataloader, _log, _native, _options
from ._batch import Batch
from ._errors import (
    Closed,
    Error,
    InvalidArgument,
    NoSuchFrame,
    ProducerLost,
    Refused,
    StreamChanged,
    Timeout,
)
from ._frame import Frame
from ._pin import Pin

# Pickling and fork() wait for a producer's answer until a store is this old, and at least for a
# round trip.
_FIRST_ANSWER_SECONDS = 1.0
_ROUND_TRIP_SECONDS = 0.02
_RESTART_CHECK_SECONDS = 0.1  # While an unpickled Frame is awaited.
_MOST_STORES_FOR_PICKLED_FRAMES = 64
_MOST_FRAMES_IN_A_BATCH = 65535  # The library's limit, by which no huge list is made first.
_AFTER_THE_NEWEST = 2**64 - 1  # CUDAIPC_NONE

_Answer = TypeVar("_Answer")

# The parts of an identity that lib/session/consumer/store_identity.cpp writes first.
_RUN, _LENGTH, _NO_LENGTH = slice(2, 18), slice(18, 34), "f" * 16


@dataclasses.dataclass
class _Source:
    """Where a store's frames come from: all that another process needs in order to read them.

    A FrameStore and its Frames own it together, and any thread may use it. Pickles hold its fields
    in this order, and name _restore_store() and _restore_frame().
    """

    address: _options.Address
    max_held: int
    connection_timeout_ms: int
    cuda_device_id: int
    identity: str  # What is known of the video, from cudaipc_store_get_identity().

    def fields(self) -> tuple[Any, ...]:
        return tuple(vars(self).values())

    def reduce_frame(self, index: int) -> tuple[Any, ...]:
        return _restore_frame, (index, os.fspath(self.address), *self.fields()[1:])


class FrameStore:
    """The frames that a sink or Publisher with `history` keeps, by index and with no copy.

    It connects in the background, so making one never blocks. `max_held` applies only where the
    history is bounded. `connection_timeout` is in seconds. 0 and None mean no limit, unlike in the
    C API, where 0 means no wait.

    A store that is pickled, or inherited through fork(), connects anew. It raises StreamChanged if
    the address now serves another video. Frames on a GPU cannot be read in a forked child whose
    parent had started CUDA.

    Its caller owns it, and any thread may use it.
    """

    _has_given_frame: bool
    _last_length: int | None

    def __init__(
        self,
        address: _options.Address,
        *,
        max_held: int = 8,
        connection_timeout: float | None = 5,
        cuda_device_id: int = -1,
    ) -> None:
        self._open(
            _Source(
                address,
                _options.integer("max_held", max_held),
                _options.connection_timeout_ms(connection_timeout),
                _options.integer("cuda_device_id", cuda_device_id, -1),
                identity="",
            )
        )

    def length(self, timeout: float | None = None) -> int:
        """Waits for the end of the stream, and returns its number of frames, as len() does."""
        try:
            length = (self._native or self._connect()).length(timeout)
        except ProducerLost as lost:
            raise self._cause_of(lost) from None
        if length != self._last_length:
            self._note_identity()
            self._last_length = length
        return length

    def get(self, index: SupportsIndex, timeout: float | None = None) -> Frame:
        """Waits for a frame, as store[index] does. A negative index counts from the end.

        Raises NoSuchFrame, an IndexError, for a frame that was evicted or lies outside the stream.
        """
        number = operator.index(index)
        if number < 0:
            number += self.length(timeout)
        if not 0 <= number <= _options.MAX_INT64:
            raise NoSuchFrame(f"There is no frame {index} at {self.address!r}")
        try:
            native = (self._native or self._connect()).get(number, timeout)
        except ProducerLost as lost:
            raise self._cause_of(lost) from None
        if not self._has_given_frame:
            self._note_identity()
            self._has_given_frame = True
            _dataloader.collate_as_list(Frame)
        return Frame(native, self._source)

    @property
    def first(self) -> int | None:
        """The oldest frame that is kept now; None before there is one.

        This, `last`, index_at() and pin() ask the producer, but never wait for a frame. They raise
        Timeout if it does not answer within `connection_timeout`.
        """
        kept = self._kept()
        return kept[0] if kept else None

    @property
    def last(self) -> int | None:
        """The newest frame; None before there is one."""
        kept = self._kept()
        return kept[-1] if kept else None

    def index_at(self, clock_time: float) -> int:
        """The newest kept frame that was due by that time.monotonic_ns(), or else the oldest."""
        if math.isnan(clock_time):
            raise InvalidArgument("clock_time must be a number of nanoseconds, not NaN")
        nanoseconds = int(min(max(clock_time, 0), _options.MAX_INT64))
        return self._ask(lambda native: native.index_at(nanoseconds, self._answer_timeout()))

    def pin(self, start: SupportsIndex = 0, stop: SupportsIndex | None = None) -> Pin:
        """Keeps frames from being evicted, by default all that are kept now.

        `stop` may lie in the future. The result's `indices` leave out what had been evicted
        already, and are at most twice as many as a bounded history holds.
        """
        first = _options.integer("start", start, 0, _options.MAX_INT64)
        end = _AFTER_THE_NEWEST
        if stop is not None:
            end = _options.integer("stop", stop, 0, _options.MAX_INT64)
        return self._pin(first, end, self._answer_timeout())

    @property
    def width(self) -> int:
        """This, `height` and `fps` wait for the producer. Where they change, they may be either."""
        return self._describe()[0]

    @property
    def height(self) -> int:
        return self._describe()[1]

    @property
    def fps(self) -> float:
        """Frames a second, or 0 if the producer states none."""
        return self._describe()[2]

    @property
    def closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        """Frames and tensors stay valid; a waiting call raises Closed."""
        self._note_identity()
        self._closed = True
        if self._native is not None:
            self._native.close()

    def __len__(self) -> int:
        return self.length()

    @overload
    def __getitem__(self, index: SupportsIndex) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> Batch: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Frame | Batch:
        """A frame, or for a slice a copy of its frames in one batch, as Video gives."""
        if not isinstance(index, slice):
            return self.get(index)
        with contextlib.ExitStack() as pins:
            indices = self._indices_of(index, pins)
            if len(indices) > _MOST_FRAMES_IN_A_BATCH:
                raise InvalidArgument(
                    f"A batch may have {_MOST_FRAMES_IN_A_BATCH} frames at most, not "
                    f"{len(indices)}. Split the slice, or iterate over the store."
                )
            batch = self._ask(lambda native: native.batch(list(indices)))
        self._note_identity()
        return Batch(batch)

    def __iter__(self) -> Iterator[Frame]:
        """From frame 0 on, as they come. An evicted frame raises, and is not the end."""
        for index in itertools.count():
            try:
                yield self.get(index)
            except NoSuchFrame:
                if self._ends_at(index):
                    return
                raise

    def __reversed__(self) -> Iterator[Frame]:
        """Python's own would take an evicted frame for the end."""
        return map(self.get, reversed(range(len(self))))

    def __bool__(self) -> bool:
        """True, where len() would wait."""
        return True

    def __enter__(self) -> FrameStore:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        _learn_identities([self])
        return _restore_store, self._source.fields()

    def __repr__(self) -> str:
        return f"<cudaipc.FrameStore of {self.address!r}>"

    def _open(self, source: _Source) -> None:
        self.address = source.address
        self._source = source
        self._closed = False
        self._native: _native.Store | None = None  # None in a forked child, until it is used.
        self._connect()
        _stores[id(self)] = self

    def _connect(self) -> _native.Store:
        if self._closed:
            raise Closed("The FrameStore is closed")
        source = self._source
        self._connected_at = time.monotonic()
        self._has_given_frame = False
        self._last_length = None
        self._native = native = _native.open_store(
            _options.address(source.address),
            source.max_held,
            source.connection_timeout_ms,
            source.cuda_device_id,
            source.identity,
        )
        return native

    def _describe(self) -> tuple[int, int, float]:
        return self._ask(_native.Store.describe)

    def _pin(self, first: int, end: int, timeout: float | None) -> Pin:
        pinned, *span = self._ask(lambda native: native.pin(first, end, timeout))
        return Pin(self, pinned, range(*span))

    def _kept(self) -> range:
        return range(*self._ask(lambda native: native.span(self._answer_timeout())))

    def _answer_timeout(self) -> float | None:
        """The library's own time-out goes first, since it can tell why there was no connection."""
        milliseconds = self._source.connection_timeout_ms
        return milliseconds / 1000 + 1 if milliseconds >= 0 else None

    def _ask(self, call: Callable[[_native.Store], _Answer]) -> _Answer:
        try:
            return call(self._native or self._connect())
        except ProducerLost as lost:
            raise self._cause_of(lost) from None

    def _cause_of(self, lost: ProducerLost) -> Error:
        """A store that owns its producer knows more than that it has failed."""
        return lost

    def _indices_of(self, part: slice, pins: contextlib.ExitStack) -> range:
        """Waits for the end of the stream only if the slice depends on where that is."""
        start, stop = part.start or 0, part.stop
        if stop is not None and min(start, stop) >= 0 and (part.step or 1) > 0:
            indices = range(stop)[part]
            # The first frames could be evicted during the wait for the last. A producer of
            # version 1.0.0 is read without a pin, and any other refusal comes again.
            with contextlib.suppress(Refused):
                first, end = (min(each, _options.MAX_INT64) for each in (start, stop))
                pins.enter_context(self._pin(first, end, timeout=None))
            if not indices or not self._lies_past_the_end(indices[-1]):
                return indices
        return range(len(self))[part]

    def _lies_past_the_end(self, index: int) -> bool:
        try:
            return self.length(timeout=0) <= index
        except Timeout:
            pass
        try:
            self.get(min(index, _options.MAX_INT64)).release()
        except NoSuchFrame:
            return self._ends_at(index)
        return False

    def _note_identity(self) -> None:
        try:
            if self._native is not None and not self._closed:
                self._source.identity = self._native.identity()
        except Error as error:  # Another thread has closed it.
            _log.swallowed("consumer", f"{self.address!r}: The identity is not renewed.", error)

    def _has_final_identity(self, timeout: float) -> bool:
        """Whether the stream or the connection ends within `timeout`."""
        try:
            self.length(timeout)
        except Timeout:
            return False
        except Error as error:
            _log.swallowed("consumer", f"{self.address!r}: A failed store is passed on.", error)
        return True

    def _ends_at(self, index: int) -> bool:
        try:
            return self.length(timeout=0) <= index
        except Timeout:
            return False


_stores: weakref.WeakValueDictionary[int, FrameStore] = weakref.WeakValueDictionary()


def _learn_identities(stores: Iterable[FrameStore]) -> None:
    """Finds out which video each store has, even if nobody has read it yet."""
    connected = [each for each in stores if each._native is not None and not each._closed]
    # Each producer is asked before any is awaited, so that the waits overlap.
    undecided = [each for each in connected if not each._has_final_identity(0)]
    answered_by = time.monotonic() + _ROUND_TRIP_SECONDS
    for store in undecided:
        end = answered_by
        if not store._has_given_frame:
            end = max(end, store._connected_at + _FIRST_ANSWER_SECONDS)
        store._has_final_identity(max(end - time.monotonic(), 0))
    for store in connected:
        store._note_identity()


def _living_stores() -> list[FrameStore]:
    # Unlike iteration, valuerefs() is safe while another thread opens a store.
    return [store for reference in _stores.valuerefs() if (store := reference()) is not None]


def _forget_parents_connections() -> None:
    for store in _living_stores():
        store._native = None
        # Inherited frames keep the identity of the connection that gave them.
        store._source = dataclasses.replace(store._source)


os.register_at_fork(
    before=lambda: _learn_identities(_living_stores()), after_in_child=_forget_parents_connections
)


def _restore_store(*fields: Any) -> FrameStore:
    store = FrameStore.__new__(FrameStore)
    store._open(_Source(*fields))
    return store


@functools.lru_cache(_MOST_STORES_FOR_PICKLED_FRAMES)
def _shared_store(*fields: Any) -> list[FrameStore]:
    """The store that pickled frames of one source are read from, in a list so as to be replaced."""
    return [_restore_store(*fields)]


def _restore_frame(index: int, *fields: Any) -> Frame:
    shared, identity = _shared_store(*fields), _Source(*fields).identity
    try:
        return _get_same_frame(shared[0], index, identity)
    except (ConnectionError, StreamChanged) as error:
        # A store's failure is final, but its producer may have come back since.
        _log.swallowed("consumer", f"{fields[0]!r}: Reconnecting for a pickled frame.", error)
    shared[0] = _restore_store(*fields)
    return _get_same_frame(shared[0], index, identity)


def _get_same_frame(store: FrameStore, index: int, identity: str) -> Frame:
    """A store follows a live camera through a restart, but the index then means another frame."""
    if identity[_LENGTH] != _NO_LENGTH:
        return store.get(index)
    while True:
        try:
            return store.get(index, _RESTART_CHECK_SECONDS)
        except Timeout:
            continue
        finally:
            store._note_identity()
            if store._source.identity[_RUN] != identity[_RUN]:
                raise StreamChanged(
                    f"The producer at {store.address!r} has restarted since frame {index} was "
                    "pickled, so that frame is gone. Read the store again."
                )
