"""Producer and consumer in namespaces of their own, sharing only the socket's folder."""

import functools
import subprocess

import pytest

from harness import QUICK, require_all_frames, require_words

NAMESPACES = ["--pid", "--ipc", "--mount", "--net", "--fork", "--kill-child", "--mount-proc"]
ENTER = (
    "mount -t tmpfs tmpfs /dev/shm && "
    'exec setpriv --bounding-set=-all --inh-caps=-all --no-new-privs "$@"'
)


@functools.cache
def find_container():
    """A command that runs its arguments as PID 1 with no capabilities, or why there is none."""
    reason = ""
    for user in ([], ["--user", "--map-root-user"]):
        command = ["unshare", *user, *NAMESPACES, "sh", "-c", ENTER, "sh"]
        try:
            probe = subprocess.run(
                [*command, "cat", "/proc/1/status"], capture_output=True, text=True, check=False
            )
        except FileNotFoundError as error:
            return None, str(error)
        if "Name:\tcat" in probe.stdout and "CapEff:\t0000000000000000" in probe.stdout:
            return command, ""
        reason = probe.stderr.strip()
    return None, reason


@pytest.fixture
def container():
    command, reason = find_container()
    if command is None:
        pytest.skip(f"cannot make namespaces here: {reason}")
    return command


@pytest.mark.transports(*QUICK, "gpu-mmap")
def test_frames_cross_between_containers(lab, container):
    sink = "wait-for-clients=2 max-stall-ms=-1"
    producer = lab.producer("num-buffers=50", sink, wrap=container)
    sources = [f"delivery=lossless io-mode={mode}" for mode in ("copy", "import")]
    for consumer in [lab.consumer(source, "hold=2", wrap=container) for source in sources]:
        consumer.wait_for_eos()
        require_all_frames(consumer, 50)
    assert producer.stats()["copied"] == 0


@pytest.mark.transports("sim-legacy", "gpu-legacy")
def test_legacy_mode_between_containers_is_an_error_with_the_remedy(lab, container):
    lab.producer("limit=1", wrap=container)
    require_words(lab.consumer(wrap=container).wait_for_error(), "namespace", "mmap")


@pytest.mark.transports(*QUICK)
def test_a_restarted_container_takes_over_the_socket_although_its_pid_is_the_same(lab, container):
    consumer = lab.consumer("reconnect=on-error io-mode=import", "hold=2", wrap=container)
    for first in (0, 100):
        producer = lab.producer(f"first={first} limit=1", wrap=container)
        consumer.wait_for_number(first)
        producer.kill()
    assert consumer.recheck()["changed"] == 0
