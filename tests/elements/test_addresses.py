"""Addresses as people type them, URIs, and who owns a socket."""

import concurrent.futures
import os
import stat
import urllib.parse
from pathlib import Path

import pytest

from harness import QUICK, quoted, require_all_frames, require_words, step

pytestmark = [pytest.mark.sanitize, pytest.mark.transports("host")]


def abstract(lab):
    return f"@{lab.folder.name}"


def exchange(lab, address):
    producer = lab.producer("limit=1", address=address)
    lab.consumer(address=address).wait_for_frames(1)
    return producer


@pytest.mark.parametrize("name", ["relative", "./a b", "caméra-一", '100% "x" ! y=z'])
def test_a_relative_path_with_any_characters_is_a_socket_that_goes_with_its_sink(lab, name):
    producer = exchange(lab, name)
    assert (lab.folder / name).is_socket()
    producer.finish()
    assert not (lab.folder / name).exists()


def test_an_abstract_address_needs_no_file(lab):
    exchange(lab, abstract(lab))
    assert list(lab.folder.iterdir()) == []


def test_the_longest_path_that_a_socket_can_have_works(lab):
    exchange(lab, lab.address.ljust(107, "x"))


@pytest.mark.parametrize("side", ["producer", "consumer"])
@pytest.mark.parametrize(("length", "words"), [(300, ["long", "107"]), (0, ["empty"])])
def test_an_impossible_address_is_an_error_that_says_why(lab, side, length, words):
    process = getattr(lab, side)(state="null")
    process.set("sink" if side == "producer" else "src", "address", "x" * length)
    process.set_state("playing")
    require_words(process.wait_for_error(), *words)
    assert list(lab.folder.iterdir()) == []


def test_a_missing_folder_is_an_error_that_names_it(lab):
    producer = lab.producer(address=f"{lab.folder}/absent/socket")
    require_words(producer.wait_for_error(), f"{lab.folder}/absent", "folder")


@pytest.mark.parametrize("kind", ["file", "folder", "link", "pipe"])
def test_something_that_is_not_a_socket_is_never_removed(lab, kind):
    path, precious = Path(lab.address), lab.folder / "precious"
    precious.write_text("keep me")
    makers = {
        "file": lambda: path.hardlink_to(precious),
        "folder": path.mkdir,
        "link": lambda: path.symlink_to(precious),
        "pipe": lambda: os.mkfifo(path),
    }
    makers[kind]()
    before = path.lstat()
    producer = lab.producer()
    require_words(producer.wait_for_error(), lab.address, "not a socket")
    producer.finish()
    assert (path.lstat().st_ino, stat.S_ISSOCK(path.lstat().st_mode)) == (before.st_ino, False)
    assert precious.read_text() == "keep me"


def test_a_restart_takes_over_a_stale_socket(lab):
    lab.producer("limit=1").kill()
    assert Path(lab.address).is_socket()
    exchange(lab, lab.address)


@pytest.mark.parametrize("kind", ["path", "abstract"])
@pytest.mark.parametrize("frozen", [False, True], ids=["running", "frozen"])
def test_a_second_producer_fails_clearly_and_leaves_the_first_alone(lab, kind, frozen):
    address = lab.address if kind == "path" else abstract(lab)
    first = lab.producer("limit=0", address=address)
    early = lab.join(first, "delivery=lossless", address=address)
    if frozen:
        first.freeze()
    second = lab.producer(address=address)
    require_words(second.wait_for_error(), address, "another producer")
    second.finish()
    first.thaw()
    late = lab.join(first, "delivery=lossless", address=address)
    step(first, [early, late], 3)
    require_all_frames(early, 3)


def test_of_producers_that_start_together_on_a_stale_socket_exactly_one_wins(lab):
    lab.producer("limit=1").kill()
    rivals = [lab.producer("limit=1", state="null") for _ in range(4)]
    for rival in rivals:
        rival.expects_errors = True
    with concurrent.futures.ThreadPoolExecutor(len(rivals)) as threads:
        started = list(threads.map(lambda rival: rival.set_state("playing"), rivals))
    assert started.count(True) == 1
    lab.consumer().wait_for_frames(1)


@pytest.mark.transports(*QUICK)
@pytest.mark.parametrize(
    "pipeline",
    [
        "uridecodebin uri={uri} ! stampsink name=check",
        "uridecodebin3 uri={uri} ! stampsink name=check",
        'playbin uri={uri} video-sink="stampsink name=check"',
    ],
    ids=["uridecodebin", "uridecodebin3", "playbin"],
)
def test_a_uri_plays(lab, pipeline):
    address = f"{lab.folder}/caméra 1"
    lab.producer("is-live=true", "sync=true", address=address)
    uri = quoted(f"cudaipc://{urllib.parse.quote(address)}")
    player = lab.process().launch(pipeline.format(uri=uri))
    player.wait_until(lambda: player.command("settled"), "the player to start")
    player.wait_for_frames(3)


def test_a_uri_can_name_an_abstract_socket(lab):
    lab.producer("limit=1", address=abstract(lab))
    lab.process().launch(f"cudaipc://{abstract(lab)} ! stampsink name=check").wait_for_frames(1)
