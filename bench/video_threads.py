"""Spreads calls over threads that each have a decoder, as the peers' manuals advise."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from video_timing import Read, Receiver
from video_work import Call, Work

# Gives the receiver the frames that some calls want from one file, with that thread's decoder.
Lane = Callable[[int, list[Call], Receiver], None]


@contextlib.contextmanager
def threaded(lanes: list[list[Lane]], prepare_thread: Callable[[], None]) -> Iterator[Read]:
    """`lanes` has as many decoders for each file. With calls in flight, none waits for another."""
    ways = len(lanes[0])

    def run(parts: list[list[Call]], receiver: Receiver) -> None:
        tasks = [
            pool.submit(lane, file, part, receiver)
            for file, decoders in enumerate(lanes)
            for lane, part in zip(decoders, parts, strict=False)
        ]
        for task in tasks:
            task.result()

    def read(work: Work, receiver: Receiver) -> None:
        if work.in_flight > 1:
            run(work.parts(ways), receiver)
            return
        for call in work.calls:
            shares = range(min(ways, len(call[0])))
            run([[[indices[way::ways] for indices in call]] for way in shares], receiver)
            if receiver.out_of_time:
                return

    with ThreadPoolExecutor(len(lanes) * ways, initializer=prepare_thread) as pool:
        yield read
