"""PyTorch, CuPy and JAX on a real GPU, and PyTorch on the CPU. `pytest -rP` shows the figures."""

import logging
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cudaipc
import reference
import workers
from harness import GPU, quoted
from pictures import require_reference
from workers import SHAPE, SUPPORT, in_child, is_stamped, needs, publisher, stamped, subscriber

pytestmark = [pytest.mark.transports(*GPU), needs("torch")]
mmap_only = pytest.mark.transports("gpu-mmap")
cpu_too = pytest.mark.transports("host", "gpu-mmap")

SLEEP_CYCLES = 20_000_000  # About 10 ms.
FULL_HD = (1080, 1920, 3)


def require_kernels():
    """The fallback to plain copies gives the same pixels, and only a warning."""

    def check(record):
        assert "kernels" not in record.getMessage(), record.getMessage()
        return True

    logging.getLogger("cudaipc").addFilter(check)


def sent(lab, tensor):
    """What a consumer gets when `tensor` is published."""
    out = publisher(lab, address="out", wait_for_clients=1)
    with out, subscriber(lab, address="out") as frames:
        out.publish(tensor)
        return frames.get().download()


def assert_numbered(images):
    wrong = [n for n, image in enumerate(images) if not np.array_equal(image, stamped(n, SHAPE))]
    assert images and not wrong, f"wrong frames: {wrong}"


@needs("cupy")
@in_child
def test_torch_and_cupy_point_into_the_shared_region_and_outlive_it_all(lab):
    import cupy
    import torch

    producer = workers.start_producer(lab, 40, stay=True, width=37, height=21)
    with subscriber(lab, max_held=4) as frames:
        frame = frames.get()
        tensor, array = torch.from_dlpack(frame), cupy.from_dlpack(frame)
        assert tensor.is_cuda and not frame.copied and frames.stats.held == 1
        assert tensor.data_ptr() == array.data.ptr == frame.data_ptr()
        del frame
        kept = [torch.from_dlpack(frames.get()) for _ in range(39)]
        assert frames.stats.copied == 36
    del frames
    if lab.transport.mode == "mmap":  # The driver promises nothing of a dead legacy producer.
        producer.kill()
    assert np.array_equal(array.get(), stamped(0, (21, 37, 3)))
    for number, each in enumerate([tensor, *kept]):
        assert np.array_equal(each.cpu(), stamped(number, (21, 37, 3))), number


@in_child
def test_no_frame_is_wrong_behind_a_long_torch_kernel(lab):
    import torch

    def on_default_stream(frame):
        torch.cuda._sleep(SLEEP_CYCLES)
        return torch.from_dlpack(frame).clone()

    def on_side_stream(frame):
        with torch.cuda.stream(side):
            return on_default_stream(frame)

    def named_at_release(frame):
        tensor = torch.from_dlpack(frame)
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLEEP_CYCLES)
            result = tensor.clone()
        frame.release(stream=side)
        return result

    side = torch.cuda.Stream()
    for read, max_held in [
        (on_default_stream, 8),
        (on_side_stream, 8),
        (on_side_stream, 0),
        (named_at_release, 8),
    ]:
        lab.producer("num-buffers=30", "wait-for-clients=1 max-stall-ms=-1", caps=lab.caps("RGB"))
        with subscriber(lab, max_held=max_held, buffer_size=1) as frames:
            results = list(map(read, frames))
        torch.cuda.synchronize()
        lab.finish()
        assert_numbered([result.cpu() for result in results])
    assert cudaipc._streams.lasting(side.cuda_stream, 0) == side.cuda_stream


@needs("cupy")
@mmap_only
@in_child
def test_no_frame_is_wrong_behind_a_long_cupy_kernel_on_a_stream_that_is_dropped(lab):
    import cupy

    source = (
        'extern "C" __global__ void spin(long long n) { n += clock64(); while (clock64() < n); }'
    )
    spin = cupy.RawKernel(source, "spin")
    results = cupy.zeros((60, *SHAPE), cupy.uint8)
    spin((1,), (1,), (cupy.int64(1),))
    cupy.cuda.Device().synchronize()
    workers.start_producer(lab, len(results))
    for frame in subscriber(lab, buffer_size=1):
        with cupy.cuda.Stream(non_blocking=True):
            array = cupy.from_dlpack(frame)
            spin((1,), (1,), (cupy.int64(SLEEP_CYCLES),))
            results[frame.index] = array
        del array, frame
    cupy.cuda.Device().synchronize()
    assert_numbered(list(results.get()))

    assert np.array_equal(sent(lab, results[3, ::-1, ::-1]), stamped(3, SHAPE)[::-1, ::-1])


@in_child
def test_a_graph_capture_survives_what_another_thread_does_with_frames(lab):
    import torch

    def use_frames():
        for max_held in (8, 0):
            with subscriber(lab, max_held=max_held, address=f"{lab.address}-{max_held}") as frames:
                for _ in range(10):
                    frame = frames.get()
                    torch.from_dlpack(frame)
                    assert is_stamped(frame) and is_stamped(frame.copy(), frame.index)
        assert np.array_equal(sent(lab, stamped(5, SHAPE)), stamped(5, SHAPE))
        with cudaipc.BatchReader([lab.address]) as reader:
            reader.submit([[0, 1, 2]])
            return torch.from_dlpack(reader.get())

    workers.start_store(lab, 3)
    for max_held in (8, 0):
        workers.start_producer(lab, 10, stay=True, address=f"{lab.address}-{max_held}")
    count, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    with ThreadPoolExecutor() as other, torch.cuda.graph(graph):
        count += 1
        batch = other.submit(use_frames).result()
        count += 2
    graph.replay()
    assert count.item() == 3
    assert_numbered(list(batch[0].cpu()))


@needs("jax")
@mmap_only
@in_child
def test_jax_takes_frames_and_batches_and_publishes_its_own(lab):
    import jax

    workers.start_store(lab, 4)
    frame = cudaipc.FrameStore(lab.address)[3]
    array = jax.numpy.from_dlpack(frame)
    assert array.unsafe_buffer_pointer() == frame.data_ptr()
    assert np.array_equal(array, stamped(3, SHAPE))
    with cudaipc.BatchReader([lab.address]) as reader:
        reader.submit([[0, 1, 2]])
        assert_numbered(list(np.asarray(jax.numpy.from_dlpack(reader.get()))[0]))
    assert np.array_equal(sent(lab, 255 - array), 255 - stamped(3, SHAPE))


@pytest.mark.transports("host", *GPU)
@in_child
def test_torch_publishes_with_any_strides_on_any_stream(lab):
    import torch

    require_kernels()
    cuda = lab.transport.cuda
    device, stream = ("cuda", torch.cuda.Stream()) if cuda else ("cpu", None)

    def late(array):
        """A tensor that a busy stream has yet to write."""
        source = torch.from_numpy(array).to(device)
        tensor = torch.zeros_like(source)
        if cuda:
            torch.cuda._sleep(SLEEP_CYCLES)
        return tensor.copy_(source)

    for format, shape in [("RGB", (21, 301, 3)), ("RGBA", (48, 64, 4))]:
        rows, columns, channels = shape
        out = publisher(lab, format=format, width=columns, height=rows, wait_for_clients=1)
        with out, subscriber(lab) as frames, torch.cuda.stream(stream):
            for whole, view in [
                (shape, lambda x: x),
                ((2 * rows, columns, channels), lambda x: x[::2]),
                ((rows, 2 * columns, channels), lambda x: x[:, 1::2]),
                ((channels, rows, columns), lambda x: x.swapaxes(0, 1).swapaxes(1, 2)),
            ]:
                array = stamped(9, whole)
                tensor = late(array)
                out.publish(view(tensor))
                tensor.zero_()
                assert np.array_equal(frames.get().download(), view(array)), (format, whole)
            frame = out.acquire()
            torch.from_dlpack(frame).copy_(late(stamped(4, shape)))
            out.publish(frame)
            assert is_stamped(frames.get(), 4)

    planar = stamped(2, (2, 24, 32), dtype="int16")
    planes = [late(stamped(1, (48, 64, 1), dtype="int16"))[:, :, 0], late(planar).permute(1, 2, 0)]
    with publisher(lab, format="P010_10LE", wait_for_clients=1) as out, subscriber(lab) as frames:
        out.publish(planes)
        for plane, got in zip(planes, frames.get().planes, strict=True):
            assert torch.equal(torch.from_dlpack(got).view(torch.int16).squeeze(2), plane.squeeze())


@in_child
def test_the_gather_kernels_are_exact_at_every_alignment(lab):
    import torch

    require_kernels()
    side = torch.cuda.Stream()
    # Units of 16, 4 and 1 bytes, with and without padding; 70 frames take two launches.
    for format, shape in [
        ("RGB", (48, 64, 3)),
        ("RGB", (3, 4, 3)),
        ("RGB", (210, 37, 3)),
        ("RGBA", (130, 36, 4)),
        ("RGBA", (130, 37, 4)),
    ]:
        options = {"format": format, "height": shape[0], "width": shape[1]}
        out = publisher(lab, history=-1, memory_budget=64 << 20, **options)
        with out, cudaipc.BatchReader([lab.address] * 2) as reader:
            frames = np.array([stamped(number, shape) for number in range(10)])
            for frame in frames:
                out.publish(frame)
            all_ids = np.random.default_rng(2).integers(0, 10, (6, 2, 35))
            results = []
            with torch.cuda.stream(side):
                for ids in all_ids:
                    reader.submit(ids)
                    batch = torch.from_dlpack(reader.get())
                    torch.cuda._sleep(SLEEP_CYCLES)
                    results.append(batch.clone())
                    del batch
                assert np.array_equal(torch.stack(results).cpu(), frames[all_ids]), options


@mmap_only
@in_child
def test_a_full_hd_batch_is_exact(lab):
    import torch

    require_kernels()
    caps = lab.caps("RGB", 1920, 1080)
    lab.producer("num-buffers=24", f"history=-1 linger=true memory-budget={1 << 30}", caps=caps)
    ids = np.random.default_rng(3).permutation(24).reshape(6, 4)
    wanted = torch.from_numpy(np.array([[stamped(int(i), FULL_HD) for i in row] for row in ids]))
    wanted, spare = wanted.cuda(), wanted.cuda()

    def median_us(step):
        times = []
        for _ in range(50):
            began = time.perf_counter()
            step()
            torch.cuda.synchronize()
            times.append(time.perf_counter() - began)
        return 1e6 * statistics.median(times)

    with cudaipc.BatchReader([lab.address] * 6, connection_timeout=0) as reader:

        def gather():
            reader.submit(ids)
            return torch.from_dlpack(reader.get())

        assert torch.equal(gather(), wanted)
        batch_us, copy_us = median_us(gather), median_us(lambda: spare.copy_(wanted))
        assert torch.equal(gather(), wanted)
    print(f"6 x 4 batch of 1080p RGB: {batch_us:.0f} us; one device copy: {copy_us:.0f} us")


def fingerprint(frame):
    """A sum of the frame's bytes, each with a weight of its own."""
    import torch

    samples = torch.cat([torch.from_dlpack(plane).reshape(-1) for plane in frame.planes])
    words = samples.view(torch.int64)
    return (words * torch.arange(1, 2 * len(words), 2, device=words.device)).sum()


def print_fingerprints(lab, seed):
    import torch

    store = cudaipc.FrameStore(lab.address, connection_timeout=0)
    torch.zeros(1, device="cuda")
    order = random.Random(seed).sample(range(len(store)), len(store))
    began = time.perf_counter()
    frames = {index: store[index] for index in order}
    assert not any(frame.copied for frame in frames.values())
    sums = {index: fingerprint(frame) for index, frame in frames.items()}
    sums = torch.stack([sums[index] for index in range(len(store))]).tolist()
    print(time.perf_counter() - began, *sums)
    sys.stdin.read()


@mmap_only
@in_child
def test_eight_processes_read_one_decode_of_a_thousand_frames(lab):
    import torch

    clip = SUPPORT / "data/clip-1080p.mp4"
    repeats, count, frame_bytes = 9, 9 * 120, 1920 * 1080 * 3 // 2
    demux = f"filesrc location={quoted(clip)} ! qtdemux"
    decode = "h264parse ! nvh264dec ! video/x-raw(memory:CUDAMemory),format=NV12"
    readers = [workers.start(lab, print_fingerprints, seed=seed) for seed in range(8)]
    joined = " ".join(f"{demux} ! queue ! joined." for _ in range(repeats))
    sink = lab.sink(f"history=-1 linger=true memory-budget={8 << 30}")
    producer = lab.process("decoder", plugins="both")
    producer.launch(f"concat name=joined ! {decode} ! {sink} {joined}")

    # The reference is a decode of its own, which does not pass through the product.
    raw = lab.folder / "reference.nv12"
    reference = lab.process("reference", plugins="stock")
    reference.launch(f"{demux} ! h264parse ! nvh264dec ! video/x-raw ! filesink location={raw}")
    reference.finish_at_eos()
    words = torch.from_numpy(np.fromfile(raw, np.int64)).reshape(120, -1).cuda()
    weights = torch.arange(1, 2 * words.shape[1], 2, device="cuda")
    wanted = (words * weights).sum(1).tolist()
    assert len(set(wanted)) == 120

    producer.wait_for_stat("published", count)
    reports = [reader.line().split() for reader in readers]
    for _, *sums in reports:
        assert list(map(int, sums)) == wanted * repeats
    stats = producer.stats()
    ratio = stats["gpu-bytes"] / (count * frame_bytes)
    slowest = max(float(seconds) for seconds, *_ in reports)
    print(f"{count} frames: {ratio:.3f}x one copy in {stats['regions']} regions")
    print(f"the slowest of 8 readers took {slowest:.2f} s")
    assert ratio <= 1.1


def pictures():
    """Noise overshoots most, and edges ring."""
    noise = np.random.default_rng(4).integers(0, 256, (270, 480, 3), np.uint8)
    return [noise, noise // 128 * 255, stamped(1, (270, 480, 3))]


@cpu_too
@in_child
def test_the_model_view_matches_pillows_bicubic_resize(lab):
    import torch
    from PIL import Image

    from cudaipc.torch import IMAGENET_MEAN, IMAGENET_STD, ModelView

    worst = 0
    for format, arrange in [
        ("RGB", lambda rgb: rgb),
        ("BGRx", lambda rgb: rgb[:, :, [2, 1, 0, 0]]),
        ("GBR", lambda rgb: [rgb[:, :, 1], rgb[:, :, 2], rgb[:, :, 0]]),
    ]:
        with publisher(lab, format=format, width=480, height=270, history=3) as out:
            for picture in pictures():
                out.publish(arrange(picture))
            out.finish()
            for size in (100, 384, 1024) if format == "RGB" else (100,):
                view = ModelView(lab.address, size)
                assert (len(view), view.video_height, view.video_width) == (3, 270, 480)
                for index, picture in enumerate(pictures()):
                    image = view[index]
                    assert (image.shape, image.dtype) == ((3, size, size), torch.float32)
                    assert image.is_cuda == lab.transport.cuda and image.is_contiguous()
                    plain = image.cpu().numpy().transpose(1, 2, 0) * IMAGENET_STD + IMAGENET_MEAN
                    wanted = Image.fromarray(picture).resize((size, size), Image.Resampling.BICUBIC)
                    worst = max(worst, np.abs(plain * 255 - np.asarray(wanted)).mean())
    print(f"the worst mean absolute error against Pillow: {worst:.3f} / 255")
    assert worst <= 1


@pytest.mark.transports("host")
@in_child
def test_the_model_view_keeps_a_bounded_cache_and_closes_only_its_own_store(lab):
    from cudaipc.torch import ModelView

    workers.start_store(lab, 5)
    view = ModelView(cudaipc.FrameStore(lab.address), 8, cache_size=2)
    first, second = view[0], view[1]
    assert view[0] is first and view[2] is view[2]
    assert view[0] is first and view[1] is not second and view[1].equal(second)
    assert len(list(view)) == 5
    with pytest.raises(IndexError):
        view[5]
    with view, ModelView(lab.address) as other:
        pass
    assert other.store.closed and not view.store.closed
    with pytest.raises(cudaipc.Closed):
        view[0]


@cpu_too
@in_child
def test_the_model_view_takes_nv12_a_height_and_width_and_a_dtype(lab):
    import torch

    from cudaipc.torch import IMAGENET_MEAN, IMAGENET_STD, ModelView

    components = reference.random_components(np.random.default_rng(5), "NV12", 97, 55)
    with publisher(lab, format="NV12", width=97, height=55, history=1) as out:
        out.publish(reference.planes_of("NV12", components))
        image = ModelView(lab.address, (30, 70), dtype=torch.float16)[0]
    assert image.dtype == torch.float16
    options = {"filter": "bicubic", "antialias": True, "mean": IMAGENET_MEAN, "std": IMAGENET_STD}
    rgb = reference.rgb_of("NV12", components)
    require_reference(image.cpu().numpy(), rgb, width=70, height=30, dtype="float16", **options)
