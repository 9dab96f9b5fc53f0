"""The chaos test's frame store, which comes back with other videos, and a process of readers.

Each reader belongs to the video that it first read. Whatever is served later, it must get that
video's frames or an error. The store uses host memory over every transport, because the kind of
memory plays no part in telling videos apart.
"""

import contextlib
import itertools
import json
import pickle
import select
import sys
import time
from dataclasses import dataclass

import numpy as np

import cudaipc
import workers
from harness import wait_until


@dataclass(frozen=True)
class Video:
    first: int  # the number in the stamp of its frame 0
    frames: int
    shape: tuple = (24, 32, 3)
    content_id: str = ""

    def pixels(self, index):
        return workers.stamped(self.first + index, self.shape)


# Any two differ in their content ids, their lengths or their caps.
VIDEOS = [
    Video(0, 12, content_id="a"),
    Video(100, 12, content_id="b"),
    Video(200, 11),
    Video(300, 13),
    Video(400, 12, shape=(16, 32, 3)),
]
RIGHT, REFUSED = "its own frame", "StreamChanged"
READ_TIMEOUT = 0.01


def serve(lab, address):
    """Serves the video whose number is on each line of its input, and answers at its end."""
    with contextlib.ExitStack() as serving:
        for line in sys.stdin:
            serving.close()
            video = VIDEOS[int(line)]
            options = {"height": video.shape[0], "width": video.shape[1], "format": "RGB"}
            options |= {"history": -1, "memory_budget": 1 << 26, "content_id": video.content_id}
            out = serving.enter_context(cudaipc.Publisher(address, ipc_mode="host", **options))
            for index in range(video.frames):
                out.publish(video.pixels(index))
                time.sleep(0.005)  # so that readers also meet videos that are not finished
            out.finish()
            print("served")


class Reader:
    """Reads one video round and round. It must be made while that video is served whole."""

    def __init__(self, video):
        self.video = video
        self._indices = itertools.cycle(range(video.frames))

    def read(self, report):
        """Tries for one frame, and returns what came of it."""
        try:
            index, pixels = self._fetch()
        except cudaipc.StreamChanged:
            report["refusals"] += 1
            return REFUSED
        except (cudaipc.Timeout, cudaipc.ProducerLost, cudaipc.NoProducer) as error:
            return type(error).__name__
        except (cudaipc.Error, OSError) as error:
            if "ulimit" not in str(error):
                report["errors"].append(f"{self}: {error!r}")
            return type(error).__name__
        report["frames"] += 1
        if np.array_equal(pixels, self.video.pixels(index)):
            return RIGHT
        report["wrong"].append(f"{self}: frame {index} is not this video's")
        return "a wrong frame"

    def __str__(self):
        return f"{type(self).__name__} of {self.video}"


class BatchReader(Reader):
    def __init__(self, address, video):
        super().__init__(video)
        self._reader = cudaipc.BatchReader([address], connection_timeout=0)
        self._reader.submit([[0]])
        self._reader.get()
        self._submitted = None

    def _fetch(self):
        if self._submitted is None:
            self._submitted = next(self._indices)
            self._reader.submit([[self._submitted]])
        index, self._submitted = self._submitted, None
        try:
            return index, np.from_dlpack(self._reader.get(READ_TIMEOUT))[0, 0]
        except cudaipc.Timeout:
            self._submitted = index
            raise


class PickledStore(Reader):
    """As in a DataLoader, whose workers unpickle the store anew after each failure."""

    def __init__(self, address, video):
        super().__init__(video)
        with cudaipc.FrameStore(address, connection_timeout=0) as store:
            assert len(store) == video.frames
            self._pickle = pickle.dumps(store)
        self._store = None

    def _fetch(self):
        index = next(self._indices)
        store, self._store = self._store or pickle.loads(self._pickle), None
        try:
            pixels = np.from_dlpack(store.get(index, READ_TIMEOUT))
        except cudaipc.Timeout:
            self._store = store
            raise
        self._store = store
        return index, pixels


def read(lab, address):
    """Reads all the time. A line of its input names a video that is now served whole, and it
    answers once that video's readers get their frames and all others are refused."""
    readers = []

    def await_verdict(reader, wanted):
        outcome = None

        def has_come():
            nonlocal outcome
            return (outcome := reader.read(report)) == wanted or report["wrong"]

        wait_until(has_come, lambda: f"{reader} to get {wanted}, and not {outcome}")

    while True:
        report = {"frames": 0, "refusals": 0, "wrong": [], "errors": [], "hangs": []}
        turns = itertools.cycle(readers)
        while not select.select([sys.stdin], [], [], 0.005)[0]:
            if readers:
                next(turns).read(report)
        if not (line := sys.stdin.readline()):
            return
        video = VIDEOS[int(line)]
        if all(reader.video != video for reader in readers):
            readers += [BatchReader(address, video), PickledStore(address, video)]
        try:
            for reader in readers:
                await_verdict(reader, RIGHT if reader.video == video else REFUSED)
        except AssertionError as hang:
            report["hangs"].append(str(hang))
        print(json.dumps(report))


class Store:
    """Runs serve() and read(), each in its own process."""

    def __init__(self, lab, score):
        self.lab, self.score = lab, score
        self.address = f"{lab.address}-store"
        self.readers = workers.start(lab, read, address=self.address)
        self._spawn()
        self.replace(0)

    def replace(self, video):
        self._video = video
        self._unanswered += 1
        self._server.child.stdin.write(b"%d\n" % video)

    def kill(self, next_video):
        self.lab.processes.remove(self._server)
        self._server.close()
        self._spawn()
        self.replace(next_video)

    def settle(self):
        for _ in range(self._unanswered):
            assert self._server.line() == "served"
        self._unanswered = 0
        self.readers.child.stdin.write(b"%d\n" % self._video)
        report = json.loads(self.readers.line())
        self.score.counts.update({"frames": report["frames"], "refusals": report["refusals"]})
        kinds = {"wrong": "wrong frames", "hangs": "hangs", "errors": "other failures"}
        for key, kind in kinds.items():
            for text in report[key]:
                self.score.fail(kind, text)

    def _spawn(self):
        self._server = workers.start(self.lab, serve, address=self.address)
        self._unanswered = 0
