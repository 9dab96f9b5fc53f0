"""The sink's perms decide which users may connect."""

import os
import stat
from pathlib import Path

import pytest

from harness import require_words

pytestmark = pytest.mark.transports("host")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")

STRANGER = 65534


def play_as_stranger(process, group=STRANGER):
    if not process.command("become", user=STRANGER, group=group):
        pytest.skip("this machine has no second user id")
    process.set_state("playing")
    return process


@pytest.mark.parametrize(
    ("sink", "mode"), [("", 0o600), ("perms=0660", 0o660), ("perms=0666", 0o666)]
)
@pytest.mark.parametrize("umask", ["000", "077"])
def test_the_socket_has_the_mode_in_perms_whatever_the_umask(lab, sink, mode, umask):
    lab.producer("limit=0", sink, wrap=["sh", "-c", f'umask {umask} && exec "$@"', "sh"])
    assert stat.S_IMODE(Path(lab.address).stat().st_mode) == mode


@needs_root
@pytest.mark.parametrize("kind", ["path", "abstract"])
@pytest.mark.parametrize(
    ("perms", "same_group", "admitted"),
    [("0600", True, False), ("0660", True, True), ("0660", False, False), ("0666", False, True)],
)
def test_perms_admit_exactly_the_users_that_they_name(lab, kind, perms, same_group, admitted):
    lab.folder.chmod(0o755)
    address = lab.address if kind == "path" else f"@{lab.folder.name}"
    producer = lab.producer("limit=1", f"perms={perms}", address=address)
    consumer = lab.consumer(address=address, state="null")
    play_as_stranger(consumer, os.getegid() if same_group else STRANGER)
    if admitted:
        consumer.wait_for_frames(1)
    else:
        require_words(consumer.wait_for_error(), "perms")
        assert producer.stats()["sent"] == 0


@needs_root
def test_a_folder_that_the_producer_may_not_write_is_an_error_that_says_so(lab):
    lab.folder.chmod(0o755)
    producer = play_as_stranger(lab.producer(state="null"))
    require_words(producer.wait_for_error(), str(lab.folder), "permission")
