"""Transform's interface: its refusals, its boxes, its memory and its order on the GPU."""

import concurrent.futures
import itertools
import multiprocessing
import pickle
import sys

import numpy as np
import pytest

import cudaipc
import reference
import workers
from harness import wait_until
from pictures import array_of, frame_of, noise_frame, require_reference, rgb_frame
from workers import SHAPE, SimulatedGpu, in_child, needs, publisher, stamped, subscriber

host_only = pytest.mark.transports("host")
simulated = pytest.mark.transports("sim-mmap")
AS_STAMPED = {"layout": "HWC", "dtype": "uint8"}


def black(lab, width=40, height=30):
    return rgb_frame(lab, np.zeros((height, width, 3), np.uint8))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"width": 0}, "width"),
        ({"height": 40_000}, "height.*32768"),
        ({"fit": "pad"}, "fit.*letterbox"),
        ({"format": "NV12"}, "format.*GRAY"),
        ({"layout": "NCHW"}, "layout.*CHW"),
        ({"dtype": "float64"}, "dtype.*float16"),
        ({"filter": "lanczos"}, "filter.*bicubic"),
        ({"std": 0}, "std above 0"),
        ({"mean": float("nan")}, "finite"),
        ({"mean": (1, 2)}, "mean.*3 channels"),
        ({"std": 1e-6, "dtype": "float16"}, "too large"),
        ({"mean": 0.5, "dtype": "uint8"}, "uint8.*float"),
        ({"pad": 256}, "pad.*255"),
        ({"rotate": 45}, "rotate.*90"),
    ],
)
def test_an_impossible_option_is_refused_by_name(options, words):
    with pytest.raises(cudaipc.InvalidArgument, match=words):
        cudaipc.Transform(**options)


@host_only
@pytest.mark.parametrize(
    ("crop", "words"),
    [
        ((0, 5, 5, 5, 9), "empty"),
        ((0, 9, 5, 5, 9), "empty"),
        ((0, 40, 0, 50, 9), "outside its 40x30 frame"),
        ((0, 0, 0, float("inf"), 9), "not finite"),
        ((0, float("nan"), 0, 9, 9), "not finite"),
        ((1, 0, 0, 9, 9), "no frame 1"),
        ((-1, 0, 0, 9, 9), "position"),
        ((0.5, 0, 0, 9, 9), "position"),
        ((0, 0, 9, 9), "five numbers"),
    ],
)
def test_a_bad_crop_is_refused_with_its_row(lab, crop, words):
    with pytest.raises(cudaipc.InvalidArgument, match=f"Row 1: .*{words}"):
        cudaipc.Transform(width=8, height=8)([black(lab)], crops=[(0, 0, 0, 9, 9), crop])


@host_only
def test_frames_that_cannot_make_a_batch_are_refused_with_their_row(lab):
    frame, transform = black(lab), cudaipc.Transform()
    with pytest.raises(cudaipc.InvalidArgument, match=r"Row 1: It is 20x30.*40x30.*width"):
        transform([frame, black(lab, 20)])
    with pytest.raises(TypeError, match=r"frames\[1\].*ndarray"):
        transform([frame, np.zeros(SHAPE)])
    with pytest.raises(cudaipc.InvalidArgument, match=r"Row 1: rotate"):
        transform([frame, frame], rotate=[0, 1])
    components = reference.random_components(np.random.default_rng(0), "NV12", 40, 30)
    with pytest.raises(cudaipc.InvalidArgument, match=r"Row 1: .*bt7090.*unknown"):
        transform([frame, frame_of(lab, "NV12", components, colorimetry="bt7090")])
    with pytest.raises(cudaipc.InvalidArgument, match=r"format must be.*RGBA.*NV12"):
        frame.convert("NV12")
    frame.release()
    with pytest.raises(cudaipc.Closed, match=r"frames\[0\]"):
        transform(frame)


@host_only
def test_an_output_past_a_limit_is_refused_before_any_memory_is_taken(lab):
    frame = black(lab)
    with pytest.raises(cudaipc.InvalidArgument, match=r"Row 0: .*limit of 1.* GiB"):
        cudaipc.Transform(width=32768, height=32768)(frame)
    with pytest.raises(cudaipc.InvalidArgument, match=r"Row 85: .*limit of 16.* GiB"):
        cudaipc.Transform(width=4096, height=4096)([frame] * 100)
    with pytest.raises(cudaipc.InvalidArgument, match=r"Row 65535: .*Split"):
        cudaipc.Transform(width=1, height=1)([frame] * 70_000)


@simulated
@in_child
def test_frames_on_different_devices_are_refused_with_their_row(lab):
    frame = black(lab)
    with pytest.raises(cudaipc.InvalidArgument, match=r"Row 2: .*the host.*GPU 0"):
        cudaipc.Transform()([frame, frame, frame.download()])


@pytest.mark.transports("host", "sim-mmap", "gpu-mmap")
@in_child
def test_no_crops_give_an_empty_batch_where_the_frames_lie(lab):
    frame = black(lab)
    batch = cudaipc.Transform(width=8, height=6)([frame], crops=np.zeros((0, 5)))
    assert (array_of(batch).shape, batch.device) == ((0, 3, 6, 8), frame.device)


@host_only
def test_a_box_around_what_the_model_sees_maps_back_to_where_it_is_in_the_frame(lab):
    picture = np.zeros((90, 160, 3), np.uint8)
    picture[32:52, 72:100] = 255
    frame = rgb_frame(lab, picture)
    for fit, rotate, flip, crop in itertools.product(
        ("stretch", "letterbox", "crop"),
        (0, 90, 180, 270),
        (False, True),
        (None, (50, 20, 130, 70)),
    ):
        transform = cudaipc.Transform(
            width=400, height=320, fit=fit, rotate=rotate, flip=flip, pad=0
        )
        batch = transform(frame, crops=crop and [(0, *crop)])
        rows, columns = np.nonzero(np.asarray(batch)[0, 0] > 0.5)
        box = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
        batch.release()
        for boxes in (box, np.array(box)):
            assert np.allclose(batch.to_source(0, boxes), [[72, 32, 100, 52]], atol=0.4), transform
        assert np.allclose(batch.to_source(0, [(-999, -999, 999, 999)]), [crop or (0, 0, 160, 90)])
    with pytest.raises(cudaipc.InvalidArgument, match="no row 1"):
        batch.to_source(1, box)
    with pytest.raises(cudaipc.InvalidArgument, match="not 6 numbers"):
        batch.to_source(0, np.zeros((2, 6)))


@needs("torch")
@pytest.mark.transports("host", "gpu-mmap")
@in_child
def test_pytorch_takes_every_dtype_and_gets_boxes_back_as_tensors(lab):
    import torch

    frame, rgb = noise_frame(lab, np.random.default_rng(1), "NV12", 3840, 16)
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.uint8):
        batch = cudaipc.Transform(width=64, height=8, dtype=dtype)(frame)
        tensor = torch.from_dlpack(batch)
        assert (tensor.dtype, str(tensor.device)) == (dtype, frame.device)
        found = tensor[0].float().cpu().numpy()
        require_reference(found, rgb, width=64, height=8, dtype=batch.dtype)
    boxes = torch.tensor([[0, 1, 63.25, 2]], dtype=torch.float16, device=frame.device)
    mapped = batch.to_source(0, boxes)
    assert mapped.device == boxes.device and mapped.tolist() == [[0, 2, 3795, 4]]


@needs("torch")
@pytest.mark.transports("gpu-mmap")
@in_child
def test_a_stream_that_is_being_captured_is_refused_and_its_graph_survives(lab):
    import torch

    frame, transform = black(lab), cudaipc.Transform()
    graph, count = torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda")
    with torch.cuda.graph(graph):
        with pytest.raises(cudaipc.InvalidArgument, match="CUDA graph"):
            transform(frame, stream=torch.cuda.current_stream())
        count += 1
    graph.replay()
    assert count.item() == 1


def prepare_in_worker(transform, address):
    return np.asarray(transform(cudaipc.FrameStore(address)[3])).copy()


def send_prepared(pipe, transform, address):
    pipe.send(prepare_in_worker(transform, address))


@host_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_transform_works_after_pickling_and_after_a_fork(lab):
    workers.start_store(lab, 4)
    transform = cudaipc.Transform(**AS_STAMPED, flip=True)
    wanted = stamped(3, SHAPE)[None, :, ::-1]
    assert np.array_equal(
        prepare_in_worker(pickle.loads(pickle.dumps(transform)), lab.address), wanted
    )
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=send_prepared, args=(theirs, transform, lab.address)
    )
    child.start()
    theirs.close()
    assert np.array_equal(ours.recv(), wanted)
    child.join()


@pytest.mark.sanitize
@in_child
def test_threads_share_a_transform_and_its_frames_and_batches_outlive_it(lab):
    workers.start_store(lab, 6)
    frames = list(cudaipc.FrameStore(lab.address))
    orders = np.random.default_rng(2).integers(0, 6, (60, 3))
    with (
        cudaipc.Transform(**AS_STAMPED) as transform,
        concurrent.futures.ThreadPoolExecutor(4) as pool,
    ):
        batches = list(pool.map(lambda order: transform([frames[i] for i in order]), orders))
    for batch, order in zip(batches, orders, strict=True):
        assert np.array_equal(array_of(batch), [stamped(int(i), SHAPE) for i in order])
    with pytest.raises(cudaipc.Closed):
        transform(frames)


@simulated
@pytest.mark.sanitize
@in_child
def test_a_dropped_frame_is_not_overwritten_until_the_kernel_has_read_it(lab):
    gpu, transform = SimulatedGpu(), cudaipc.Transform(**AS_STAMPED)
    stream = gpu.stream()
    with publisher(lab, wait_for_clients=1) as out, subscriber(lab) as frames:
        batches = []
        for number in range(12):
            out.publish(stamped(number, SHAPE))
            gpu.delay(stream, 0.03)
            batches.append(transform(frames.get(), stream=stream))
        for number, batch in enumerate(batches):
            assert np.array_equal(array_of(batch)[0], stamped(number, SHAPE))
        wait_until(lambda: frames.stats.held == 0, "the frames to go back")


@simulated
@in_child
def test_a_writable_frame_is_read_after_the_work_that_writes_it(lab):
    gpu, frame = SimulatedGpu(), black(lab, SHAPE[1], SHAPE[0]).copy()
    writer = gpu.stream()
    gpu.delay(writer, 0.2)
    gpu.queue_upload(frame.data_ptr(writer), stamped(5, SHAPE), writer)
    batch = cudaipc.Transform(**AS_STAMPED)(frame, stream=gpu.stream())
    assert np.array_equal(array_of(batch)[0], stamped(5, SHAPE))


@simulated
@pytest.mark.sanitize
@in_child
def test_a_host_that_runs_ahead_reuses_memory_in_stream_order(lab):
    workers.start_store(lab, 30)
    gpu, transform = SimulatedGpu(), cudaipc.Transform(**AS_STAMPED)
    maker, default = gpu.stream(), 1
    results, addresses = [], set()
    for frame in cudaipc.FrameStore(lab.address):
        batch = transform(frame, stream=maker)
        addresses.add(address := batch.data_ptr())
        gpu.delay(default, 0.02)
        results.append(gpu.queue_download(address, SHAPE, default))
        batch.release()
    gpu.synchronize()
    assert all(np.array_equal(found, stamped(i, SHAPE)) for i, found in enumerate(results))
    assert len(addresses) <= 3


def publish_on_request(lab):
    with publisher(lab, history=1, max_stall_ms=-1) as out:
        for number, _ in enumerate(sys.stdin):
            out.publish(stamped(number, SHAPE))


@simulated
@pytest.mark.parametrize("kind", ["LiveBatcher", "BatchReader"])
@in_child
def test_a_readers_frames_are_not_overwritten_while_its_kernel_waits(lab, kind):
    """The kernel waits for the memory of an earlier batch, which a slow stream still reads."""
    gpu, transform = SimulatedGpu(), cudaipc.Transform(width=64, height=48, **AS_STAMPED)
    producer, default, results = workers.start(lab, publish_on_request), 1, []
    with getattr(cudaipc, kind)([lab.address], transform=transform) as reader:
        for number in range(12):
            producer.child.stdin.write(b"publish\n")
            if kind == "BatchReader":
                reader.submit([[number]])
            batch = reader.get()
            address = batch.data_ptr(default)
            gpu.delay(default, 0.05)
            results.append(gpu.queue_download(address, SHAPE, default))
            del batch
        gpu.synchronize()
    assert all(np.array_equal(found, stamped(i, SHAPE)) for i, found in enumerate(results))


@host_only
def test_batches_of_varying_sizes_settle_on_a_few_blocks(lab):
    frame, transform = black(lab), cudaipc.Transform(width=32, height=32)
    counts = np.random.default_rng(3).integers(1, 100, 300)
    addresses = [transform([frame] * count).data_ptr() for count in counts]
    assert len(set(addresses[100:])) <= 6


@pytest.mark.sanitize
@in_child
def test_a_batch_reader_with_a_transform_mixes_sizes_formats_and_memories(lab):
    random = np.random.default_rng(4)
    streams = [("NV12", 64, 48, lab.transport.mode), ("YUY2", 33, 90, lab.transport.mode)]
    streams.append(("P010_10LE", 51, 21, "host"))
    outs, pictures = [], []
    for name, width, height, mode in streams:
        options = {"format": name, "width": width, "height": height, "ipc_mode": mode}
        outs.append(cudaipc.Publisher(lab.folder / name, history=3, max_stall_ms=100, **options))
        components = [reference.random_components(random, name, width, height) for _ in range(3)]
        for each in components:
            outs[-1].publish(reference.planes_of(name, each))
        pictures.append([reference.rgb_of(name, each) for each in components])
    options = {"width": 40, "height": 32, "fit": "letterbox", "dtype": "float16"}
    with cudaipc.Transform(**options) as transform:
        reader = cudaipc.BatchReader([out.address for out in outs], transform=transform)
    for ids in random.integers(0, 3, (4, 3, 2)):
        reader.submit(ids)
        batch = reader.get()
        assert (batch.shape, batch.device != "cpu") == ((3, 2, 3, 32, 40), lab.transport.cuda)
        found = array_of(batch)
        for stream, column in np.ndindex(ids.shape):
            require_reference(
                found[stream, column], pictures[stream][ids[stream, column]], **options
            )
        assert batch.to_source((1, 1), [(0, 0, 40, 32)]) == [[0, 0, 33, 90]]
    reader.close()
    for out in outs:
        out.close()
