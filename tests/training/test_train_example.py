"""examples/train.py learns which way stripes move, which no single frame shows."""

import sys

import workers
from networks import own_network
from videos import host_only, with_torch
from workers import Program, needs

EXAMPLES = workers.SUPPORT.parents[1] / "examples"

pytestmark = needs("torch")


def require_learning(lab, *launcher):
    Program(lab, sys.executable, EXAMPLES / "make_videos.py", "videos").finish()
    env = lab.environment() | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    lines = Program(lab, *launcher, EXAMPLES / "train.py", "videos", env=env).finish().splitlines()
    assert lines[-1].endswith(": 16 of 16 held-out videos are right"), lines


@with_torch
def test_it_learns_alone(lab):
    require_learning(lab, sys.executable)


@host_only
def test_it_learns_under_torchrun(lab):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
    require_learning(lab, *own_network(), *torchrun, "--nproc-per-node=2")
