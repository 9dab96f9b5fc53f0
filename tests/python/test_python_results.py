"""Streams of tensors and of results, and the frames that they name as their source."""

import ctypes
import pickle

import numpy as np
import pytest

import cudaipc
import workers
from harness import GPU, QUICK, peers
from workers import SHAPE, in_child, needs, stamped, subscriber

ROI = "GstVideoRegionOfInterestMeta"
BOX = {"x": 1, "y": 2, "width": 3, "height": 4}
on_the_host = pytest.mark.transports("host")


def publisher(lab, name="socket", **options):
    # A legacy producer's close() waits for frames that are held, as a test's own may still be.
    options = {"ipc_mode": lab.transport.mode, "max_stall_ms": 100} | options
    return cudaipc.Publisher(lab.folder / name, **options)


def linked(lab, name="socket", reading=None, **options):
    out = publisher(lab, name, wait_for_clients=1, **options)
    return out, subscriber(lab, address=out.address, **reading or {})


def values(frame):
    return np.asarray(frame.download())


def strided_views(whole):
    """Each has the shape (n, 3, 4, 2)."""
    yield whole[:5, :3, :4, :2]
    yield whole[::-2, 2::-1, ::2, 1::3][:, :, :4]
    yield whole[:2, :4, :3, :5].transpose(3, 2, 1, 0)
    yield np.broadcast_to(whole[0, 0, :4, :1], (5, 3, 4, 2))
    yield whole[:1, :3, :4, :2].copy()
    yield whole[:0, :3, :4, :2]


class OnGpu:
    """A DLPack tensor with the type and strides of `view`, in a frame that holds its base."""

    def __init__(self, view, base, frame):
        self._view, self._frame = view, frame
        self._shift = frame.data_ptr() - base.ctypes.data

    def __dlpack_device__(self):
        return self._frame.__dlpack_device__()

    def __dlpack__(self, stream):
        writable = np.asarray(cudaipc._array.WritableView(self._view))
        capsule = writable.__dlpack__()
        pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.restype, pointer_of.argtypes = (
            ctypes.c_void_p,
            [ctypes.py_object, ctypes.c_char_p],
        )
        tensor = pointer_of(capsule, b"dltensor")
        ctypes.c_uint64.from_address(tensor).value += self._shift
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.__dlpack_device__()
        return capsule


@pytest.mark.sanitize
@in_child
def test_a_tensor_of_any_strides_and_rows_arrives_dense(lab):
    for dtype in "uint8", "float16", "int32", "float64", "complex128":
        whole = np.arange(6 * 5 * 8 * 5).reshape(6, 5, 8, 5).astype(dtype)
        holder = publisher(lab, "holder", dtype=dtype, shape=whole.shape, history=1)
        holder.publish(whole)
        held = cudaipc.FrameStore(holder.address)[0].copy()
        holder.close()
        for mode in {lab.transport.mode, "host"}:
            out, frames = linked(lab, dtype=np.dtype(dtype), shape=(5, 3, 4, 2), ipc_mode=mode)
            for view in strided_views(whole):
                in_place = lab.transport.cuda and np.shares_memory(view, whole)
                for given in [view] + ([OnGpu(view, whole, held)] if in_place else []):
                    out.publish(given)
                    with frames.get() as frame:
                        assert (frame.format, frame.dtype, frame.planes) == ("tensor", dtype, ())
                        assert frame.shape == view.shape and np.array_equal(values(frame), view)
            out.close()


@needs("torch")
@pytest.mark.transports("host", *GPU)
@in_child
def test_each_type_of_pytorch_is_written_and_read_in_place(lab):
    import torch

    names = "bool int8 int64 uint16 float16 bfloat16 float64 complex32 complex128 float8_e4m3fn"
    names += " float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2"
    for name in names.split():
        dtype = getattr(torch, name)
        out, frames = linked(lab, dtype=dtype, shape=(6, 16))
        blank = out.acquire()
        canvas = torch.from_dlpack(blank)
        assert canvas.dtype == dtype
        wanted = canvas.view(torch.uint8).random_(0, 2 if name == "bool" else 256).clone()
        out.publish(blank, rows=4)
        out.publish(wanted.view(dtype)[1::2])
        for part in wanted[:4], wanted[1::2]:
            frame = frames.get()
            tensor = torch.from_dlpack(frame)
            assert (tensor.dtype, tensor.data_ptr()) == (dtype, frame.data_ptr())
            assert torch.equal(tensor.view(torch.uint8), part)
        assert (out.stats.copied, frames.stats.copied) == (1, 0)
        del canvas, tensor, frame
        out.close()


@in_child
def test_held_tensors_never_change_and_a_history_keeps_each_with_its_rows(lab):
    def tensor(number):
        return np.full((number % 4, 100), number, np.float32)

    out, frames = linked(lab, reading={"max_held": 3}, dtype="float32", shape=(3, 100), history=5)
    held = []
    for number in range(40):
        out.publish(tensor(number))
        held.append(frames.get())
    assert [frame.copied for frame in held] == [False] * 3 + [True] * 37
    assert all(np.array_equal(values(frame), tensor(frame.index)) for frame in held)
    store = cudaipc.FrameStore(out.address)
    assert all(np.array_equal(values(store[index]), tensor(index)) for index in range(35, 40))
    assert store[39].id == held[39].id and store.width == 0
    with pytest.raises(cudaipc.NoSuchFrame):
        store[34]


@on_the_host
@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (np.zeros((4, 3), np.float32), r"are float16 with shape \(4, 3\), but .* float32"),
        (np.zeros((5, 3), np.float16), r"this one is float16 with shape \(5, 3\)"),
        (np.zeros((4, 2), np.float16), r"this one is float16 with shape \(4, 2\)"),
        (np.zeros(12, np.float16), r"this one is float16 with shape \(12\)"),
        (np.zeros([1] * 9, np.float16), "8 dimensions at most"),
    ],
)
def test_a_tensor_of_the_wrong_type_or_shape_is_refused_and_nothing_is_lost(lab, wrong, words):
    out, frames = linked(lab, dtype="float16", shape=(4, 3))
    with pytest.raises(cudaipc.InvalidArgument, match=words):
        out.publish(wrong)
    blank = out.acquire()
    with pytest.raises(cudaipc.InvalidArgument, match="rows must be from 0 to 4, not 5"):
        out.publish(blank, rows=5)
    out.publish(blank, rows=0)
    frame = frames.get()
    assert (frame.index, np.asarray(frame).shape) == (0, (0, 3))
    for needs_video in lambda: frame.convert("RGB"), lambda: cudaipc.Transform()(frame):
        with pytest.raises(cudaipc.InvalidArgument, match="has tensors where video is needed"):
            needs_video()


@on_the_host
@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"dtype": "int8"}, TypeError, "dtype and shape for tensors"),
        ({"format": "RGB", "width": 2}, TypeError, "format, width and height for video"),
        ({"dtype": "int8", "shape": (2,), "width": 2}, TypeError, "or none of them"),
        ({"dtype": "int8", "shape": (2, 0)}, cudaipc.InvalidArgument, "size in shape"),
        ({"dtype": "int8", "shape": [1] * 9}, cudaipc.InvalidArgument, "8 dimensions at most"),
        ({"dtype": "int16", "shape": (1 << 30,)}, cudaipc.InvalidArgument, "past the limit"),
        ({"colorimetry": "bt709"}, cudaipc.InvalidArgument, "Only video"),
    ],
)
def test_options_that_describe_no_stream_are_refused(lab, options, error, words):
    with pytest.raises(error, match=words):
        publisher(lab, **options)


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK, "gpu-mmap")
@in_child
def test_a_result_names_its_frame_has_its_times_and_takes_no_shared_memory(lab):
    camera, pictures = linked(lab, "camera", format="RGB", width=SHAPE[1], height=SHAPE[0])
    features, tensors = linked(lab, "features", dtype="uint8", shape=(2,))
    out, results = linked(lab, reading={"max_held": 1}, history=20)
    held = []
    for number in range(20):
        camera.publish(stamped(number, SHAPE), pts=number + 7, duration=5)
        with pictures.get() as picture:
            features.publish(np.zeros(2, np.uint8), source=picture)
            sources = [
                picture,
                picture.copy(),
                tensors.get(),
                pickle.loads(pickle.dumps(picture.id)),
            ]
        out.publish(None, source=sources[number % 4], meta={ROI: [BOX]}, duration=9)
        held.append(result := results.get())
        assert result.source == picture.id == (picture.id.stream, number) and not picture.source
        assert result.id.stream != picture.id.stream and result.duration == 9
        if number % 4 != 3:
            assert (result.pts, result.clock_time) == (picture.pts, picture.clock_time)
    assert all(each.meta == {ROI: [BOX]} and not each.copied for each in held)
    assert (out.stats.transport, out.stats.bytes, results.stats.imports) == ("host", 0, 0)
    kept = cudaipc.FrameStore(out.address)[3].copy()
    assert (kept.source, kept.meta, kept.format) == (held[3].source, held[3].meta, "empty")
    with pytest.raises(BufferError, match=r"frame\.meta"):
        np.from_dlpack(kept)


@on_the_host
def test_a_result_for_an_unknown_frame_is_refused_and_so_is_a_payload(lab):
    out, results = linked(lab)
    camera = workers.publisher(lab, address=lab.folder / "camera")
    frame = camera.acquire()
    for error, words, call in [
        (cudaipc.InvalidArgument, "no frame of a stream", lambda: out.publish(None, source=frame)),
        (
            cudaipc.InvalidArgument,
            "stream",
            lambda: out.publish(None, source=cudaipc.FrameId(0, 1)),
        ),
        (TypeError, "a Frame or a FrameId", lambda: out.publish(None, source=3)),
        (cudaipc.InvalidArgument, "publish None", lambda: out.publish(np.zeros(1))),
        (cudaipc.InvalidArgument, "only for tensors", lambda: out.publish(None, rows=1)),
        (cudaipc.InvalidArgument, "nothing to acquire", out.acquire),
    ]:
        with pytest.raises(error, match=words):
            call()
    camera.publish(frame)
    out.publish(None, source=frame)
    result = results.get()
    assert (result.index, result.source) == (0, frame.id)


@on_the_host
def test_a_whole_history_of_results_keeps_to_its_budget(lab):
    out = publisher(lab, history=-1, memory_budget=100_000)
    with pytest.raises(cudaipc.OutOfMemory, match="full after 9 frames"):
        for _ in range(20):
            out.publish(None, meta={"Note": {"data": bytes(10_000)}})
    assert cudaipc.FrameStore(out.address)[8].meta["Note"]["data"] == bytes(10_000)


@on_the_host
def test_a_consumer_of_results_that_is_killed_costs_the_others_nothing(lab):
    out, results = linked(lab)
    victim = lab.process().launch(f"{lab.src()} ! fakesink")
    victim.wait_until(lambda: out.num_clients == 2, "both consumers")
    victim.freeze()
    for number in range(10):
        if number == 5:
            victim.kill()
        out.publish(None)
        assert results.get().index == number


@pytest.mark.transports(*QUICK, "gpu-mmap")
@in_child
def test_results_and_empty_tensors_pass_a_relay_with_their_source(lab):
    for name, kind, payload in [
        ("results", {}, None),
        ("tensors", {"dtype": "int8", "shape": (4, 2)}, np.zeros((0, 2), np.int8)),
    ]:
        out = publisher(lab, name, wait_for_clients=1, **kind)
        relayed = f"{out.address}-relayed"
        sink = lab.sink("wait-for-clients=1", relayed)
        lab.process().launch(f"{lab.src('delivery=lossless', out.address)} ! {sink}")
        with subscriber(lab, address=relayed) as frames:
            out.publish(payload, source=cudaipc.FrameId(5, 6), meta={"Note": {"a": 1}})
            frame = frames.get()
        assert (frame.source, frame.meta) == ((5, 6), {"Note": {"a": 1}})
        assert payload is None or frame.shape == (0, 2)
        out.close()


@on_the_host
def test_an_array_in_a_meta_arrives_as_an_array_also_through_a_relay(lab):
    arrays = [
        np.arange(24, dtype=np.float16).reshape(2, 3, 4).transpose(2, 0, 1),
        np.arange(3, dtype=">i4"),
        np.zeros((0, 4), np.complex64),
        np.array(True),
    ]
    out = publisher(lab, wait_for_clients=1)
    lab.process().launch(f"{lab.src()} ! {lab.sink('wait-for-clients=1', lab.folder / 'relayed')}")
    wrong = cudaipc.meta_array(arrays[1]) | {"type": "object_"}
    out.publish(None, meta={"Arrays": {"all": [*map(cudaipc.meta_array, arrays)], "wrong": wrong}})
    fields = subscriber(lab, address=lab.folder / "relayed").get().meta["Arrays"]
    for found, wanted in zip(fields["all"], arrays, strict=True):
        assert found.dtype.name == wanted.dtype.name and np.array_equal(found, wanted)
    assert fields["wrong"] == wrong
    with pytest.raises(cudaipc.InvalidArgument, match="takes numbers"):
        cudaipc.meta_array(["text"])
    out.close()


@on_the_host
@pytest.mark.parametrize("delivery", [peers.LOSSLESS, peers.STORE])
@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ({}, "only results"),
        ({"dtype": "int8", "shape": (2,)}, "tensors"),
        ({"format": "GRAY8", "width": 2, "height": 2}, "GRAY8 video"),
    ],
)
def test_a_consumer_of_the_first_release_is_told_why_it_cannot_read(lab, kind, words, delivery):
    with publisher(lab, history=1, **kind), peers.FakeConsumer(lab.address) as old:
        old.say_hello(delivery=delivery)
        reason, text = old.last_word()
    assert reason == peers.REFUSED and f"has {words}" in text and "Update the consumer" in text


@on_the_host
def test_a_consumer_of_the_first_release_is_evicted_when_the_caps_turn_grey(lab):
    producer = lab.producer("limit=1 frames-per-caps=1", caps=[lab.caps("RGB"), lab.caps("GRAY8")])
    with peers.FakeConsumer(lab.address) as old:
        old.join().take()
        producer.allow(2)
        reason, text = old.last_word()
    assert reason == peers.EVICTED and "has GRAY8 video" in text
