"""Somebody deletes a running producer's socket."""

import os
import shutil
from pathlib import Path

import pytest

from harness import require_all_frames, require_words, step

pytestmark = [pytest.mark.transports("host"), pytest.mark.sanitize]


def wait_for_warning(producer, *words):
    def found():
        texts = [each["text"] for each in producer.seen("warning")]
        return [text for text in texts if all(word in text for word in words)]

    return producer.wait_until(found, f"a warning with {words}")[0]


@pytest.mark.parametrize("how", ["deleted", "deleted with its lock", "renamed"])
def test_an_idle_producer_makes_its_socket_again_and_says_so(lab, how):
    producer = lab.producer("limit=0", "perms=0660")
    early = lab.join(producer, "delivery=lossless")
    for frames in (3, 6):
        step(producer, [early], frames)
        if how == "renamed":
            os.rename(lab.address, lab.address + ".old")
        else:
            os.unlink(lab.address)
        if how == "deleted with its lock":
            os.unlink(lab.address + ".lock")
        lab.consumer().wait_for_number(frames - 1)
    require_words(wait_for_warning(producer, "deleted"), lab.address, "made again")
    assert Path(lab.address).stat().st_mode & 0o777 == 0o660
    require_all_frames(early, 6)


def test_a_producer_whose_folder_is_deleted_comes_back_with_the_folder(lab):
    folder = lab.folder / "run"
    folder.mkdir()
    producer = lab.producer("limit=1", address=folder / "socket")
    shutil.rmtree(folder)
    wait_for_warning(producer, "no new consumer can connect", "does not exist")
    folder.mkdir()
    lab.consumer(address=folder / "socket").wait_for_frames(1)


def test_a_producer_leaves_its_address_to_a_replacement_that_was_quicker(lab):
    old = lab.producer("limit=1")
    old.freeze()
    os.unlink(lab.address)
    os.unlink(lab.address + ".lock")
    lab.producer("limit=1 first=100")
    old.thaw()
    wait_for_warning(old, "in use by another producer")
    old.finish()
    lab.consumer().wait_for_number(100)
