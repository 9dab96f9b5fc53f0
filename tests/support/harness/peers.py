"""Both ends of the host transport (see docs/contribute/protocol.md), for tests to misuse.

Python has no compare-and-swap, so the consumer is sound only where no frame is taken back.
"""

import collections
import contextlib
import ctypes
import fcntl
import mmap
import os
import socket
import struct

from .stamps import stamp
from .watchdog import PATIENCE, wait_until

CONFIG, NEED_DATA, HAVE_DATA, READ_DONE, RELEASE_DATA, HAVE_MMAP_DATA, RELEASE_MMAP_DATA = range(
    1, 8
)
HELLO, INSPECT, WAKE, LEAVE, UNMAPPED, AWAIT, FETCH, RELEASE = range(32, 40)
WELCOME, REPORT, FORMAT, REGION, RETIRE, EVENT, METAS, END, RESUME, PROGRESS, STORED = range(64, 75)
FINISHED, STOPPED, FAILED, EVICTED, VIOLATION, REFUSED = range(6)
LATEST, LOSSLESS, STORE = range(3)
WRITTEN, TAKEN, RELEASES, CONSUMER_ASLEEP, PRODUCER_ASLEEP, SLOTS = 0, 64, 128, 192, 256, 512
MAGIC = 0xC0DA10C0
NONE = 2**64 - 1

WIDTH, HEIGHT = 64, 48
FRAME_BYTES = WIDTH * HEIGHT * 4
CAPS = f"video/x-raw, format=(string)RGBA, width=(int){WIDTH}, height=(int){HEIGHT}"

# conda-forge's Python is built against a C library that has none of these.
_CLOEXEC, _ALLOW_SEALING, _ADD_SEALS, _SEAL_SHRINK = 1, 2, 1033, 2

_RECORD = struct.Struct("=5Q4Q4I?7QI")
Record = collections.namedtuple(
    "Record",
    "messages_before sequence region offset size plane0 plane1 plane2 plane3 stride0 stride1 "
    "stride2 stride3 metas_apart index clock_time pts dts duration buffer_offset buffer_end flags",
)


def pack(layout, *values):
    return struct.pack("=" + layout, *values)


def counted(data):
    data = data.encode() if isinstance(data, str) else data
    return pack("I", len(data)) + data


def message(kind, payload=b""):
    return pack("BII", kind, len(payload), MAGIC) + payload


def pixels(number):
    return stamp(number, 0, HEIGHT, WIDTH * 4).tobytes()


def greeting(caps=CAPS, version=1, transport=3, stream=1):
    offer = b"CUDAIPC+" + pack("IQBQ16x", version, 0, transport, stream)
    return pack("ii", 0, 0) + caps.encode() + b"\0" + offer


def hello(version=1, delivery=LOSSLESS, buffer_size=64, max_held=2, program="fake", features=0):
    fields = pack("IQBIIQ?", version, features, delivery, buffer_size, max_held, 0, False)
    return fields + counted(program)


class Queue:
    def __init__(self, fd, record_bytes, release_slots):
        self.record_bytes, self.release_slots = record_bytes, release_slots
        self.ring = SLOTS + 8 * release_slots
        self.memory = mmap.mmap(fd, self.ring + record_bytes)
        self._words = memoryview(self.memory).cast("Q")  # one store a word, as an atomic needs

    def __getitem__(self, offset):
        return self._words[offset // 8]

    def __setitem__(self, offset, value):
        self._words[offset // 8] = value

    def read(self, position, size):
        return bytes(self.memory[self._place(position + i)] for i in range(size))

    def write(self, position, data):
        for i, byte in enumerate(data):
            self.memory[self._place(position + i)] = byte

    def _place(self, position):
        return self.ring + position % self.record_bytes


class Peer:
    def __init__(self):
        self.socket = None
        self.sent = 0
        self._input = b""
        self._fds = collections.deque()
        self._owned = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self._owned.close()

    def memfd(self, size, sealed=True):
        fd = self._own(ctypes.CDLL(None).memfd_create(b"fake", _CLOEXEC | _ALLOW_SEALING))
        os.ftruncate(fd, size)
        if sealed:
            fcntl.fcntl(fd, _ADD_SEALS, _SEAL_SHRINK)
        return fd

    def send(self, kind, payload=b"", fds=()):
        self.sent += 1
        self.send_bytes(message(kind, payload), fds)

    def send_bytes(self, data, fds=()):
        """The other side may have closed already, which receive() then shows."""
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            done = socket.send_fds(self.socket, [data], fds) if fds else 0
            self.socket.sendall(data[done:])

    def receive(self):
        """The next message's type and payload, or None at a close."""
        if not self._fill(9):
            return None
        kind, size, magic = struct.unpack_from("=BII", self._input)
        assert magic == MAGIC
        end = 9 + size + (kind == HAVE_MMAP_DATA)
        if not self._fill(end):
            return None
        payload, self._input = self._input[9 : 9 + size], self._input[end:]
        return kind, payload

    def expect(self, kind):
        """Skips to the next message of this type."""
        while (received := self.receive()) and received[0] != kind:
            pass
        assert received, f"the connection closed before a message of type {kind}"
        return received[1]

    def wait_for_close(self):
        while self.receive():
            pass

    def _adopt(self, connection):
        self.socket = self._owned.enter_context(connection)
        self.socket.settimeout(PATIENCE)

    def _own(self, fd):
        self._owned.callback(os.close, fd)
        return fd

    def _fill(self, size):
        while len(self._input) < size:
            try:
                data, fds, _, _ = socket.recv_fds(self.socket, 65536, 4)
            except ConnectionResetError:
                return False
            if not data:
                return False
            self._input += data
            self._fds.extend(map(self._own, fds))
        return True


class FakeConsumer(Peer):
    def __init__(self, address):
        super().__init__()
        self._adopt(socket.socket(socket.AF_UNIX))
        self.socket.connect(address)
        self.bell, self.button = map(self._owned.enter_context, socket.socketpair())
        self.bell.settimeout(PATIENCE)
        self.queue = None
        self.regions = {}  # id -> fd
        self._applied = 0

    def say_hello(self, **fields):
        self.expect(CONFIG)
        self.send(
            HELLO, hello(**fields), [self.button.fileno()] * (fields.get("delivery") != STORE)
        )

    def join(self, **fields):
        self.say_hello(**fields)
        _, _, record_bytes, release_slots, _ = struct.unpack("=IQIIq", self.expect(WELCOME))
        if record_bytes:
            self.queue_fd = self._fds.popleft()
            self.queue = Queue(self.queue_fd, record_bytes, release_slots)
        return self

    def take(self):
        """The next frame's loan and record. Sets `metas` to those that the record holds."""
        queue = self.queue
        wait_until(lambda: queue[WRITTEN] != queue[TAKEN], "a record")
        begin = queue[TAKEN]
        (size,) = struct.unpack("=Q", queue.read(begin, 8))
        data = queue.read(begin + 8, size)
        record = Record(*_RECORD.unpack_from(data))
        self.metas = data[_RECORD.size + 4 :]
        queue[TAKEN] = loan = begin + 8 + -(-size // 8) * 8
        self.send(WAKE)
        while self._applied < record.messages_before:
            self._applied += 1
            kind, payload = self.receive()
            if kind == REGION:
                self.regions[struct.unpack_from("=Q", payload)[0]] = self._fds.popleft()
        return loan, record

    def pixels(self, record):
        return os.pread(self.regions[record.region], record.size, record.offset + record.plane0)

    def release(self, loan):
        queue = self.queue
        queue[SLOTS + 8 * (queue[RELEASES] % queue.release_slots)] = loan
        queue[RELEASES] += 1
        self.send(WAKE)

    def last_word(self):
        """The reason and the text of End, once the producer has closed."""
        end = self.expect(END)
        self.wait_for_close()
        return end[0], end[21:].decode()


class FakeProducer(Peer):
    SHAPE = (32768, 512)
    REGION_FRAMES = 8

    def __init__(self, address):
        super().__init__()
        self.listener = self._owned.enter_context(socket.socket(socket.AF_UNIX))
        self.listener.bind(address)
        self.listener.listen()
        self.listener.settimeout(PATIENCE)
        self.frames = 0

    def accept(self):
        self._adopt(self.listener.accept()[0])

    def greet(self, **fields):
        self.send(CONFIG, greeting(**fields))

    def read_hello(self):
        self.hello = self.expect(HELLO)
        self.doorbell = self._fds.popleft()

    def welcome(self, shape=SHAPE, fd=None, more=b""):
        honest = self.memfd(SLOTS + 8 * self.SHAPE[1] + self.SHAPE[0])
        self.queue = Queue(honest, *self.SHAPE)
        self.send(WELCOME, pack("IQIIq", 1, 0, *shape, 0) + more, [fd or honest])
        self.sent = 0

    def add_region(self, id=1, size=REGION_FRAMES * FRAME_BYTES, fd=None):
        self.region, self.region_fd = id, fd or self.memfd(self.REGION_FRAMES * FRAME_BYTES)
        self.send(REGION, pack("QQ64x", id, size), [self.region_fd])

    def set_format(self, caps=CAPS):
        self.send(FORMAT, counted(caps))

    def post(self, metas=b"", more=b"", **lies):
        number, offset = self.frames, self.frames % self.REGION_FRAMES * FRAME_BYTES
        self.frames += 1
        os.pwrite(self.region_fd, pixels(number), offset)
        place = (
            self.sent,
            number,
            self.region,
            offset,
            FRAME_BYTES,
            0,
            0,
            0,
            0,
            WIDTH * 4,
            0,
            0,
            0,
        )
        record = Record(*place, False, number, *[NONE] * 6, 0)._replace(**lies)
        self.post_bytes(_RECORD.pack(*record) + counted(metas) + more)

    def post_bytes(self, record, size=None):
        entry = pack("Q", len(record) if size is None else size) + record + bytes(-len(record) % 8)
        self.queue.write(self.queue[WRITTEN], entry)
        self.queue[WRITTEN] += len(entry)
        with contextlib.suppress(BrokenPipeError):
            os.write(self.doorbell, b"!")  # without a fence, consumer_asleep cannot be trusted

    def end(self, reason, why=""):
        self.send(END, pack("BQQ", reason, self.frames, self.frames) + counted(why))

    STEPS = (accept, greet, read_hello, welcome, add_region, set_format, post)

    def go_through(self, last):
        """Takes the honest steps of a connection, up to and including the one called `last`."""
        for step in self.STEPS:
            step(self)
            if step.__name__ == last:
                return
        raise ValueError(last)
