"""Stream ordering, on the simulated GPU. test_python_gpu.py repeats it with real libraries."""

import contextlib
import ctypes
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import cudaipc
import workers
from harness import SIMULATED, wait_until
from harness.watchdog import PATIENCE
from workers import SHAPE, SimulatedGpu, in_child, is_stamped, publisher, stamped, subscriber

pytestmark = pytest.mark.transports(*SIMULATED)

DELAY = 0.02
DEFAULT_STREAM, PER_THREAD_STREAM = 1, 2


def read_late(gpu, array, how):
    """Queues a slow read of a frame or a batch, and says so in the way that `how` names."""
    stream = {"default": DEFAULT_STREAM, "per-thread": PER_THREAD_STREAM}.get(how) or gpu.stream()
    # The address is taken on another stream, so that it orders nothing.
    address = array.data_ptr(PER_THREAD_STREAM if how == "per-thread" else None)
    if how == "second-release":
        tensor = array.__dlpack__()
        array.release()
    elif how != "release":
        array.__dlpack__(stream={"default": None, "untold": -1}.get(how, stream))
    gpu.delay(stream, DELAY)
    result = gpu.queue_download(address, array.shape, stream)
    if how == "destroyed":
        gpu.call("cuStreamDestroy_v2", stream)
    array.release(stream=stream if how.endswith("release") else None)
    if how == "second-release":
        del tensor
        with pytest.raises(cudaipc.Closed, match="too late"):
            array.release(stream=stream)
    return result


@pytest.mark.parametrize(
    "how", ["default", "side", "per-thread", "untold", "destroyed", "release", "second-release"]
)
@in_child
def test_a_dropped_frame_is_not_reused_while_a_stream_reads_it(lab, how):
    gpu = SimulatedGpu()
    for max_held in (8, 0):  # With 0, every frame is a copy, whose memory is recycled too.
        producer = workers.start_producer(lab, 24)
        with subscriber(lab, max_held=max_held, buffer_size=1) as frames:
            results = [read_late(gpu, frame, how) for frame in frames]
        gpu.synchronize()
        producer.finish()
        assert np.array_equal(results, [stamped(number, SHAPE) for number in range(24)])


def drop_a_frame_after_its_stream(lab):
    workers.start_producer(lab, 1)
    gpu = SimulatedGpu()
    result = read_late(gpu, subscriber(lab).get(), "destroyed")
    gpu.synchronize()
    assert np.array_equal(result, stamped(0, SHAPE))


def test_a_stream_that_has_been_destroyed_is_never_touched(lab):
    """The simulated driver reports that, where the real one may crash."""
    worker = workers.start(lab, drop_a_frame_after_its_stream, env={"CUDAIPC_SIM_TRACE": "1"})
    worker.finish()
    assert "cuStreamQuery" not in worker.stderr and "cuEventRecord" not in worker.stderr


@pytest.mark.parametrize("how", ["default", "side", "second-release"])
@in_child
def test_a_dropped_batch_is_not_reused_while_a_stream_reads_it(lab, how):
    gpu = SimulatedGpu()
    workers.start_store(lab, 12)
    results = []
    with cudaipc.BatchReader([lab.address]) as reader:
        for number in range(12):
            reader.submit([[number]])
            results.append(read_late(gpu, reader.get(), how)[0, 0])
            time.sleep(DELAY / 4)  # By then only the stream still needs the batch.
    gpu.synchronize()
    assert np.array_equal(results, [stamped(number, SHAPE) for number in range(12)])


@in_child
def test_an_acquired_frame_is_announced_and_copied_only_once_it_is_written(lab):
    gpu = SimulatedGpu()
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        for number, stream in enumerate([DEFAULT_STREAM, gpu.stream()] * 2):
            frame = out.acquire()
            gpu.delay(stream, DELAY)
            gpu.queue_upload(frame.data_ptr(stream), stamped(number, SHAPE), stream)
            if number >= 2:
                assert is_stamped(frame.copy(), number)
            out.publish(frame)
            assert is_stamped(frames.get(), number)


@pytest.mark.parametrize("as_planes", [False, True])
@in_child
def test_an_edited_copy_is_published_only_once_it_is_written(lab, as_planes):
    gpu = SimulatedGpu()
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        out.publish(stamped(0, SHAPE))
        original = frames.get()
        for number, stream in enumerate([DEFAULT_STREAM, gpu.stream()], 1):
            copy = original.copy()
            gpu.delay(stream, 10 * DELAY)
            gpu.queue_upload(copy.data_ptr(stream), stamped(number, SHAPE), stream)
            out.publish(copy.planes if as_planes else copy)
            assert is_stamped(frames.get(), number)


@in_child
def test_other_threads_run_while_a_copy_waits_for_the_frames_writer(lab):
    gpu = SimulatedGpu()
    out = publisher(lab)
    frame, stream = out.acquire(), gpu.stream()
    # The write outlasts the watchdog, so this thread hangs if the other keeps the GIL.
    gpu.delay(stream, 100 * PATIENCE)
    gpu.queue_upload(frame.data_ptr(stream), stamped(1, SHAPE), stream)
    download = ThreadPoolExecutor(1).submit(frame.download)
    wait_until(lambda: download.running() or download.done(), "the other thread")
    time.sleep(0.2)
    os._exit(download.done())


class DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class LateTensor:
    """A GPU tensor from before DLPack 1.0, like `view` of `whole`, that is still being written."""

    def __init__(self, gpu, whole, view):
        self.gpu, self.stream, self.address = gpu, gpu.stream(), gpu.allocate(whole.nbytes)
        gpu.delay(self.stream, DELAY)
        gpu.queue_upload(self.address, whole, self.stream)
        shape, strides = ((ctypes.c_int64 * 3)(*each) for each in (view.shape, view.strides))
        offset = view.ctypes.data - whole.ctypes.data
        self.tensor = DlTensor(self.address, (2, 0), 3, (1, 8, 1, 0), shape, strides, offset)

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, stream):
        event = ctypes.c_void_p()
        self.gpu.call("cuEventCreate", ctypes.byref(event), 0)
        self.gpu.call("cuEventRecord", event, self.stream)
        self.gpu.call("cuStreamWaitEvent", stream, event, 0)
        make = ctypes.pythonapi.PyCapsule_New
        make.restype = ctypes.py_object
        return make(ctypes.byref(self.tensor), b"dltensor", None)


@pytest.mark.parametrize("to_host", [False, True])
@in_child
def test_publish_copies_a_gpu_tensor_after_its_stream_and_before_returning(lab, to_host):
    gpu = SimulatedGpu()
    mode = "host" if to_host else lab.transport.mode
    out = cudaipc.Publisher(lab.address, format="RGB", width=64, height=48, ipc_mode=mode)
    whole = stamped(5, (96, 64, 3))
    planar = whole.reshape(6, 48, 64)[1:4].transpose(1, 2, 0)
    with out, subscriber(lab) as frames:
        wait_until(lambda: out.num_clients, "the subscriber")
        for view in (whole[:48], whole[::2], whole[::-2, ::-1, ::-1], planar):
            tensor = LateTensor(gpu, whole, view)
            out.publish(tensor)
            gpu.queue_upload(tensor.address, np.zeros_like(whole), gpu.stream())
            assert np.array_equal(frames.get().download(), view)


@in_child
def test_publish_takes_a_torch_tensor_that_is_not_on_the_current_gpu(lab):
    """With a stand-in for PyTorch, which refuses to export such a tensor."""
    current = [1]

    class Tensor(LateTensor):
        is_cuda = True

        def __dlpack__(self, stream):
            if current[-1] != 0:
                raise BufferError("the tensor is not on the current GPU")
            return super().__dlpack__(stream)

    @contextlib.contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    cuda = SimpleNamespace(current_device=lambda: current[-1], device=device)
    sys.modules["torch"] = SimpleNamespace(Tensor=Tensor, cuda=cuda)
    pixels = stamped(0, SHAPE)
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        out.publish(Tensor(SimulatedGpu(), pixels, pixels))
        assert is_stamped(frames.get()) and current == [1]


def exported_address(capsule):
    get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
    get_pointer.restype, get_pointer.argtypes = ctypes.c_void_p, (ctypes.py_object, ctypes.c_char_p)
    return DlTensor.from_address(get_pointer(capsule, b"dltensor")).data


@in_child
def test_jax_gets_a_copy_just_where_its_write_would_reach_other_processes(lab):
    """JAX is stood in for by its call: it names a stream of its own, and no version."""
    gpu = SimulatedGpu()
    workers.start_store(lab, 1)
    frame, stream = cudaipc.FrameStore(lab.address)[0], gpu.stream()
    assert exported_address(frame.__dlpack__(stream=stream)) == frame.data_ptr()
    sys.modules["jax"] = SimpleNamespace()
    for source in (frame, frame.planes[0]):
        capsule = source.__dlpack__(stream=stream)
        address = exported_address(capsule)
        assert (address != frame.data_ptr()) == (lab.transport.mode == "legacy")
        pixels = gpu.queue_download(address, SHAPE, stream)
        gpu.synchronize()
        assert np.array_equal(pixels, stamped(0, SHAPE))
    for options in ({}, {"stream": -1}, {"stream": stream, "copy": False}):
        assert exported_address(frame.__dlpack__(**options)) == frame.data_ptr()


@pytest.mark.parametrize("kind", ["frame", "batch"])
@in_child
def test_as_tensor_covers_a_stream_that_it_is_never_told_of(lab, kind):
    """With a stand-in for PyTorch, whose tensor is the capsule."""
    cuda = SimpleNamespace(is_initialized=lambda: False)
    dtypes = dict.fromkeys(["float32", "float16", "bfloat16"])
    sys.modules["torch"] = SimpleNamespace(from_dlpack=lambda capsule: capsule, cuda=cuda, **dtypes)
    from cudaipc.torch import as_tensor

    def batches():
        workers.start_store(lab, 12)
        with cudaipc.BatchReader([lab.address]) as reader:
            for number in range(12):
                reader.submit([[number]])
                yield reader.get()
                time.sleep(DELAY / 4)  # By then only the stream still needs the batch.

    def read(source):
        tensor = as_tensor(source)
        source.release()
        gpu.delay(side, DELAY)
        return gpu.queue_download(exported_address(tensor), SHAPE, side)

    gpu = SimulatedGpu()
    side = gpu.stream()
    if kind == "frame":
        workers.start_producer(lab, 12)
    results = list(map(read, subscriber(lab, buffer_size=1) if kind == "frame" else batches()))
    gpu.synchronize()
    assert np.array_equal(results, [stamped(number, SHAPE) for number in range(12)])
