"""wait() with many subscribers, changing sets and threads."""

import contextlib
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import cudaipc
import workers
from harness import wait_until
from harness.watchdog import PATIENCE
from workers import SHAPE, in_child, is_stamped, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")


class Counting:
    """Stands in front of a subscriber's native object, and counts the calls to it."""

    def __init__(self, native):
        self.native, self.calls = native, 0

    def __getattr__(self, name):
        self.calls += 1
        return getattr(self.native, name)


def connect(lab, out):
    clients = out.num_clients
    frames = subscriber(lab, address=out.address, buffer_size=8)
    wait_until(lambda: out.num_clients > clients, "the subscriber")
    return frames


def test_a_frame_costs_no_call_on_an_idle_subscriber(lab):
    idle = [subscriber(lab, address=lab.folder / f"idle-{number}") for number in range(5)]
    with publisher(lab) as out, connect(lab, out) as busy:
        assert cudaipc.wait([*idle, busy], timeout=0) == []
        for each in idle:
            each._native = Counting(each._native)
        for number in range(20):
            out.publish(stamped(number, SHAPE))
            assert cudaipc.wait([*idle, busy], PATIENCE) == [busy]
            assert is_stamped(busy.get(0), number)
        assert [each._native.calls for each in idle] == [0] * 5


def test_wait_gives_just_the_ready_in_order_whatever_the_set(lab):
    choose = random.Random(5)
    with contextlib.ExitStack() as stack:
        outs = [stack.enter_context(publisher(lab, address=lab.folder / name)) for name in "abcde"]
        cameras = [stack.enter_context(connect(lab, out)) for out in outs]
        unread, closed = dict.fromkeys(cameras, 0), []
        for step in range(200):
            which = choose.randrange(len(outs))
            if step % 25 == 24:  # Its successor is likely to get the same fd.
                closed.append(cameras[which])
                cameras[which].close()
                wait_until(lambda out=outs[which]: not out.num_clients, "the subscriber to leave")
                outs[which].close()
                outs[which] = stack.enter_context(publisher(lab, address=outs[which].address))
                cameras[which] = stack.enter_context(connect(lab, outs[which]))
                unread |= {closed[-1]: 1, cameras[which]: 0}
            elif unread[cameras[which]] < 4:
                outs[which].publish(stamped(step, SHAPE))
                unread[cameras[which]] += 1
            watched = choose.choices(cameras + closed[-1:], k=choose.randrange(7))
            due = [each for each in dict.fromkeys(watched) if unread[each]]
            wait_until(lambda: cudaipc.wait(iter(watched), 0) == due, f"step {step}")  # noqa: B023
            for each in due:
                if not each.closed and choose.random() < 0.5:
                    each.get(0)
                    unread[each] -= 1


def test_wait_keeps_no_dropped_subscriber_connected(lab):
    with publisher(lab) as out:
        assert cudaipc.wait([connect(lab, out)], timeout=0) == []
        wait_until(lambda: not out.num_clients, "the subscriber to leave")


@in_child
def test_a_forked_childs_wait_leaves_its_parents_alone(lab):
    with publisher(lab) as out, connect(lab, out) as frames:
        out.publish(stamped(0, SHAPE))
        frames.get()
        assert cudaipc.wait([frames], timeout=0.05) == []
        if (child := os.fork()) == 0:
            status = 1
            try:
                assert cudaipc.wait([frames], timeout=0) == [frames]
                with pytest.raises(cudaipc.Forked):
                    frames.get()
                status = len(cudaipc.wait([], timeout=0))
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        out.publish(stamped(1, SHAPE))
        assert cudaipc.wait([frames], PATIENCE) == [frames]


def test_a_get_whose_frame_another_thread_takes_first_times_out(lab):
    class Overtaken(Counting):
        def stats(self):
            frames._native = self.native
            assert is_stamped(frames.get(0), 0)

    with publisher(lab) as out, connect(lab, out) as frames:
        out.publish(stamped(0, SHAPE))
        assert cudaipc.wait([frames], PATIENCE) == [frames]
        frames._native = Overtaken(frames._native)
        with pytest.raises(cudaipc.Timeout):
            frames.get(0)


@in_child
def test_threads_that_share_a_subscriber_get_each_frame_once(lab):
    def take_all(_):
        indices = []
        with contextlib.suppress(cudaipc.EndOfStream):
            while cudaipc.wait([frames], PATIENCE):
                with contextlib.suppress(cudaipc.Timeout):
                    indices.append(frames.get(0).index)
        return indices

    sys.setswitchinterval(1e-5)
    workers.start_producer(lab, 1000)
    with subscriber(lab) as frames, ThreadPoolExecutor(4) as pool:
        taken = [index for indices in pool.map(take_all, range(4)) for index in indices]
    assert sorted(taken) == list(range(1000))
