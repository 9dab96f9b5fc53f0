"""What PyTorch and JAX do with memory that they did not allocate."""

import numpy as np
import pytest

import cudaipc
import workers
from harness import GPU
from workers import SHAPE, in_child, is_stamped, needs, stamped, subscriber

SLEEP_CYCLES = 20_000_000  # About 10 ms.
COUNT = 30


@needs("torch")
@pytest.mark.transports("host", *GPU)
@in_child
def test_a_tensor_from_as_tensor_is_right_on_any_stream(lab):
    import torch

    from cudaipc.torch import as_tensor

    def read(source):
        tensor = as_tensor(source)
        assert tensor.data_ptr() == source.data_ptr()
        if side is None:
            return tensor.reshape(SHAPE).clone()
        tensor.record_stream(side)
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLEEP_CYCLES)
            return tensor.reshape(SHAPE).clone()

    def gather(number):
        reader.submit([[number]])
        return reader.get()

    side = torch.cuda.Stream() if lab.transport.cuda else None
    workers.start_producer(lab, COUNT)
    with subscriber(lab, buffer_size=1) as frames:
        results = list(map(read, frames))
    address = str(lab.folder / "store")
    workers.start_store(lab, COUNT, address=address)
    with cudaipc.BatchReader([address]) as reader:
        results += map(read, map(gather, range(COUNT)))
    if side is not None:
        side.synchronize()
    expected = [stamped(number, SHAPE) for number in range(COUNT)] * 2
    assert np.array_equal(torch.stack(results).cpu(), expected)


@needs("jax")
@pytest.mark.transports("gpu-legacy")
@in_child
def test_a_frame_that_jax_donates_stays_as_it_is_for_others(lab):
    import jax

    workers.start_store(lab, 1)
    store = cudaipc.FrameStore(lab.address)
    result = jax.jit(lambda x: x + 1, donate_argnums=0)(jax.numpy.from_dlpack(store[0]))
    assert np.array_equal(result, stamped(0, SHAPE) + 1)
    assert is_stamped(store[0])
