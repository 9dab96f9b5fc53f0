"""Places that differ from a plain Linux machine: NFS, gVisor and time namespaces."""

import os
import subprocess
import sys
import time

import pytest

import workers
from harness import require_all_frames, require_words
from workers import Program

pytestmark = pytest.mark.transports("host")


def with_quirks(lab):
    library = lab.runtime.build / "tests/support/quirks/libquirks.so"
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"}


def test_a_producer_starts_where_a_lock_needs_a_writable_file(lab):
    lab.producer("num-buffers=3", "wait-for-clients=1", env=with_quirks(lab))
    consumer = lab.consumer("delivery=lossless")
    consumer.wait_for_eos()
    require_all_frames(consumer, 3)


@pytest.mark.transports("sim-legacy")
@workers.in_child
def test_a_kernel_that_misreports_its_peers_does_not_make_a_consumer_pass_for_the_producer(lab):
    options = "wait-for-clients=1 max-stall-ms=-1"
    producer = lab.producer("num-buffers=1", options, env=with_quirks(lab))
    with workers.subscriber(lab) as frames:
        (frame,) = frames
        # Only for a consumer in its own process may a legacy producer end while a frame is held.
        time.sleep(0.5)
        assert not producer.seen("eos")
        frame.release()
    producer.wait_for_eos()


def test_a_producer_warns_where_it_cannot_apply_perms_to_an_abstract_address(lab):
    producer = lab.producer("limit=0", address=f"@{lab.folder.name}", env=with_quirks(lab))
    warning = producer.wait_until(lambda: producer.seen("warning"), "a warning")[0]
    require_words(warning["text"], "perms", "path")


READ_CLOCK_TIME = """
import sys, cudaipc
frame = cudaipc.Subscriber(sys.argv[1], connection_timeout=0).get()
print(frame.clock_time)
"""


@pytest.mark.parametrize("seconds", [-60, 3600])
def test_a_frames_clock_time_is_on_the_clock_of_the_consumers_time_namespace(lab, seconds):
    unshare = ["unshare", *["-Ur"] * (os.getuid() != 0), "-Tf", f"--monotonic={seconds}"]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine has no time namespaces")
    with workers.publisher(lab) as out:
        due = time.monotonic_ns()
        out.publish(workers.stamped(0, workers.SHAPE), clock_time=due)
        reader = Program(lab, *unshare, sys.executable, "-c", READ_CLOCK_TIME, lab.address)
        assert int(reader.finish()) == due + seconds * 10**9
