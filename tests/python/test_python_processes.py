"""Stores and their frames in other processes: pickles, fork() and PyTorch's DataLoader."""

import contextlib
import ctypes
import pickle

import numpy as np
import pytest

import cudaipc
import workers
from harness import NO_GPU, QUICK, wait_until
from harness.watchdog import PATIENCE
from workers import SHAPE, in_child, in_fork, is_stamped, needs, publisher, stamped

host_only = pytest.mark.transports("host")
cpu_and_gpu = pytest.mark.transports("host", "gpu-mmap", "gpu-legacy")
OTHER_VIDEOS = {
    "length": {"frames": 5},
    "caps": {"width": 32},
    "content": {"content_id": "other"},
}


@contextlib.contextmanager
def serving(lab, frames=3, first=0, finish=True, **options):
    options = {"history": -1, "memory_budget": 8 << 20, "content_id": "clip"} | options
    with publisher(lab, **options) as out:
        for number in range(first, first + frames):
            out.publish(stamped(number, out.acquire().shape))
        if finish:
            out.finish()
        yield out


def camera(lab, **options):
    return serving(lab, finish=False, history=8, content_id="", **options)


@host_only
@pytest.mark.parametrize("other", OTHER_VIDEOS)
@pytest.mark.parametrize("state", ["unread", "read", "closed", "lost"])
def test_a_pickled_store_takes_the_same_video_again_and_no_other(lab, state, other):
    with serving(lab):
        store = cudaipc.FrameStore(lab.address)
        if state != "unread":
            store[0]
        if state == "closed":
            store.close()
        if state != "lost":
            saved = pickle.dumps(store)
    if state == "lost":
        saved = pickle.dumps(store)
    with serving(lab, first=50, **OTHER_VIDEOS[other]):
        for use in (len, lambda each: each[0]):
            with pytest.raises(cudaipc.StreamChanged, match="another video"):
                use(pickle.loads(pickle.dumps(pickle.loads(saved))))
    with serving(lab):
        assert [is_stamped(frame) for frame in pickle.loads(saved)] == [True] * 3


@host_only
def test_a_pickled_store_knows_of_an_end_that_it_never_asked_for(lab):
    with serving(lab, finish=False, content_id="") as out:
        store = cudaipc.FrameStore(lab.address)
        store[0]
        out.finish()
        # The answer takes one round trip, which a busy machine may not make in time.
        first = pickle.dumps(cudaipc.FrameStore(lab.address))
        wait_until(lambda: pickle.dumps(store) == first, "the end to be known")
    with serving(lab, 5, content_id=""), pytest.raises(cudaipc.StreamChanged):
        pickle.loads(first)[0]


@host_only
def test_a_pickled_store_follows_a_camera_but_a_pickled_frame_does_not(lab):
    with camera(lab):
        store = cudaipc.FrameStore(lab.address)
        early, late, saved = map(pickle.dumps, (store[0], store[2], store))
        assert is_stamped(pickle.loads(early), 0)
    with camera(lab, frames=1, first=50):
        assert is_stamped(pickle.loads(saved)[0], 50)
        for frame in (early, late):
            with pytest.raises(cudaipc.StreamChanged, match="restarted"):
                wait_until(lambda frame=frame: not is_stamped(pickle.loads(frame), 0), "the loss")


@host_only
def test_a_store_with_no_producer_yet_can_be_pickled(lab):
    saved = pickle.dumps(cudaipc.FrameStore(lab.address, connection_timeout=0))
    with serving(lab):
        assert is_stamped(pickle.loads(saved)[2], 2)


@host_only
def test_a_store_that_version_1_0_pickled_still_loads(lab, monkeypatch):
    saved = (
        b"cfunctools\npartial\n(ccudaipc\nFrameStore\ntR(ccudaipc\nFrameStore\n(t(dVmax_held\nI8\n"
        b"sVconnection_timeout\nI5\nsVcuda_device_id\nI-1\nsNtb(Vsocket\ntR."
    )
    monkeypatch.chdir(lab.folder)
    with serving(lab):
        assert is_stamped(pickle.loads(saved)[1], 1)


@pytest.mark.transports(*NO_GPU)
@in_child
def test_a_stores_frame_is_pickled_as_a_reference_to_that_very_frame(lab):
    def restart(**options):
        producer.kill()
        with pytest.raises(cudaipc.ProducerLost):
            wait_until(lambda: not store[0], "the loss")
        return workers.start_store(lab, **options)

    producer = workers.start_store(lab, 3)
    store = cudaipc.FrameStore(lab.address)
    saved = [pickle.dumps(frame) for frame in store]
    assert max(map(len, saved)) < np.prod(SHAPE) / 10
    frames = list(map(pickle.loads, saved))
    assert all(is_stamped(frame, i) and not frame.copied for i, frame in enumerate(frames))
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(frames[0].copy())
    producer = restart(frames=3)
    assert is_stamped(pickle.loads(saved[1]), 1)
    restart(frames=4, first=50)
    with pytest.raises(cudaipc.StreamChanged):
        pickle.loads(saved[1])


@host_only
def test_pickled_frames_share_one_connection(lab):
    with serving(lab, max_clients=2):
        store = cudaipc.FrameStore(lab.address)
        assert all(map(is_stamped, [pickle.loads(pickle.dumps(store[1])) for _ in range(20)]))


@pytest.mark.transports(*NO_GPU, "gpu-mmap")
@in_child
def test_a_store_reconnects_in_a_forked_child(lab):
    producer = workers.start_store(lab, 3)
    store, closed = cudaipc.FrameStore(lab.address), cudaipc.FrameStore(lab.address)
    closed.close()
    assert len(store) == 3 and (lab.transport.cuda or is_stamped(store[0]))
    assert in_fork(lambda: [is_stamped(frame) for frame in store]) == [True] * 3
    assert isinstance(in_fork(lambda: closed[0]), cudaipc.Closed)
    assert len(store) == 3
    producer.kill()
    workers.start_store(lab, 4, first=50)
    assert isinstance(in_fork(lambda: store[0].index), cudaipc.StreamChanged)


@pytest.mark.transports("sim-mmap", "gpu-mmap")
@pytest.mark.parametrize("started_by", ["cudaipc", "another library"])
@in_child
def test_a_forked_child_is_told_that_its_parent_started_cuda(lab, started_by):
    workers.start_store(lab, 1)
    store = cudaipc.FrameStore(lab.address)
    if started_by == "cudaipc":
        store[0]
    else:
        assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    error = in_fork(lambda: store[0].index)
    assert isinstance(error, cudaipc.Forked), error
    assert "CUDA was started before a fork, in the parent" in str(error)
    assert is_stamped(store[0])


def load(dataset, **options):
    from torch.utils.data import DataLoader

    return list(DataLoader(dataset, num_workers=1, timeout=4 * PATIENCE, **options))


class Computed:
    """A data set that applies a function to each of a store's frames."""

    def __init__(self, store, function):
        self.store, self.function = store, function

    def __len__(self):
        return len(self.store)

    def __getitem__(self, index):
        return self.function(self.store[index])


@needs("torch")
@cpu_and_gpu
@in_child
def test_a_data_loaders_workers_return_frames(lab):
    workers.start_store(lab, 4)
    store = cudaipc.FrameStore(lab.address)
    for method in ("fork", "spawn") if lab.transport.cuda else ("fork",):
        batches = load(store, batch_size=2, multiprocessing_context=method)
        assert [[frame.index for frame in batch] for batch in batches] == [[0, 1], [2, 3]]
        assert all(is_stamped(frame) and not frame.copied for each in batches for frame in each)
    if not lab.transport.cuda:
        with pytest.raises(TypeError, match="cannot be pickled"):
            load(Computed(store, cudaipc.Frame.copy), multiprocessing_context="fork")


def export_twice(frame):
    return len([frame.__dlpack__(), frame.__dlpack__()])


def export_in_worker(lab):
    workers.start_store(lab, 2)
    dataset = Computed(cudaipc.FrameStore(lab.address), export_twice)
    print(*load(dataset, batch_size=None, multiprocessing_context="fork"))


@needs("torch")
@pytest.mark.transports(*QUICK)
def test_a_worker_that_exports_gpu_memory_is_warned_once(lab):
    program = workers.start(lab, export_in_worker)
    assert program.finish().split() == ["2", "2"]
    assert program.stderr.count("the DataLoader hangs") == int(lab.transport.cuda)


@needs("torch")
@host_only
@in_child
def test_a_model_view_works_in_a_forked_worker_and_is_pickled_without_its_cache(lab):
    from cudaipc.torch import ModelView

    workers.start_store(lab, 3)
    view = ModelView(lab.address, 64, cache_size=2)
    images = [view[index] for index in range(3)]
    saved = pickle.dumps(view)
    assert len(saved) < images[0].nbytes / 10 and view[2] is images[2]
    for copy in (pickle.loads(saved), load(view, batch_size=None, multiprocessing_context="fork")):
        assert len(copy) == 3 and all(copy[i].allclose(images[i], atol=1e-5) for i in range(3))
