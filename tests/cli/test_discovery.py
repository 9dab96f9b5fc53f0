"""Finding streams: `cudaipc list`, cudaipc.streams() and the device provider."""

import contextlib
import json
import os
import re
import shutil
import socket
import time

import pytest

import cudaipc
from harness import require_words, tools, wait_until
from workers import SHAPE, publisher, stamped, subscriber

pytestmark = pytest.mark.transports("host")


def camera(lab, name):
    producer = lab.producer("limit=3", address=lab.folder / name)
    producer.wait_for_stat("published", 3)
    return producer


def listing(lab, *arguments, **how):
    output = tools.run(lab, "cudaipc", "list", "--json", "--timeout=30", *arguments, **how).stdout
    return [json.loads(line) for line in output.splitlines()]


def states(lab, timeout):
    found = cudaipc.streams(lab.folder, timeout=timeout)
    return {os.path.basename(stream.address): stream.state for stream in found}


def test_a_stream_is_listed_with_its_caps_rate_and_age(lab):
    with publisher(lab, history=2) as out, subscriber(lab, delivery="latest"):
        wait_until(lambda: out.num_clients == 1, "the consumer")
        [waiting] = cudaipc.streams(lab.folder, timeout=30)
        assert (waiting.state, waiting.rate, waiting.frame_age) == ("live", None, None)
        began = time.monotonic()
        for number in range(3):
            time.sleep(0.01)
            out.publish(stamped(number, SHAPE))
        time.sleep(0.05)
        [found], [row] = cudaipc.streams(lab.folder, timeout=30), listing(lab, lab.folder)
        for stream in (vars(found), row):
            assert 0.05 <= stream.pop("frame_age") <= time.monotonic() - began
            assert 0 <= stream.pop("rate") <= 100 and "RGB" in stream.pop("caps")
            assert stream == {
                "address": lab.address,
                "state": "live",
                "problem": None,
                "transport": "host",
                "published": 3,
                "history": 2,
                "num_clients": 1,
            }
        assert out.num_clients == 1


def test_each_state_is_shown_as_such(lab):
    camera(lab, "live")
    camera(lab, "frozen").freeze()
    camera(lab, "stale").kill()
    with publisher(lab, address=lab.folder / "ended") as out:
        out.finish()
        wanted = {name: name for name in ("ended", "frozen", "live", "stale")}
        wait_until(lambda: states(lab, 0.2) == wanted, "each state")
    problems = [stream.problem for stream in cudaipc.streams(lab.folder, timeout=0.2)]
    assert "frozen" in problems[0] and "has gone" in problems[-1]


def test_a_frozen_producer_delays_no_other(lab):
    camera(lab, "a").freeze()
    camera(lab, "b")
    arguments = ["list", lab.folder, "--json", "--timeout=86400"]
    with tools.running(lab, "cudaipc", *arguments, status=130) as child:
        assert json.loads(tools.read_line(child))["address"].endswith("/b")


def test_only_sockets_with_our_lock_file_are_connected_to(lab):
    (lab.folder / "database.lock").write_text("1234\n")
    (lab.folder / "folder.lock").mkdir()
    for name in ("file", "file.lock", "alone.lock", "link.lock"):
        (lab.folder / name).touch()
    (lab.folder / "link").symlink_to("plain")
    with contextlib.ExitStack() as stack:
        others = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(3)]
        for other, name in zip(others, ("plain", "database", "folder"), strict=True):
            other.bind(str(lab.folder / name))
            other.listen()
            other.setblocking(False)
        assert cudaipc.streams(lab.folder) == [] and listing(lab, lab.folder) == []
        for other in others:
            with pytest.raises(BlockingIOError):
                other.accept()


def test_more_streams_than_are_asked_at_once_are_all_listed(lab):
    for number in range(300):
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(lab.folder / f"{number:03}"))
        (lab.folder / f"{number:03}.lock").touch()
    with publisher(lab):
        assert list(states(lab, 30).values()) == ["stale"] * 300 + ["live"]


def test_the_folders_come_from_the_arguments_or_the_environment(lab):
    folders = [lab.folder / name for name in ("a", "b")]
    for folder in folders:
        folder.mkdir()
        camera(lab, f"{folder.name}/cam")
    env = {"CUDAIPC_FOLDERS": f"{folders[1]}:{lab.folder}/absent:{folders[0]}"}
    for rows in (listing(lab, env=env), listing(lab, "a", "b", "a")):
        assert sorted(row["address"] for row in rows) == [f"{each}/cam" for each in folders]
    error = tools.run(lab, "cudaipc", "list", "absent", status=1).stderr
    require_words(error, '"absent"', "No such file")
    with pytest.raises(cudaipc.AddressError, match="Not a directory"):
        cudaipc.streams(folders[0] / "cam")
    with pytest.raises(cudaipc.InvalidArgument):
        cudaipc.streams(lab.folder, timeout=float("nan"))


def test_an_odd_name_stays_text_and_can_be_opened(lab):
    address = lab.folder / os.fsdecode(b'a\n\x1b[2J"\xff')
    with publisher(lab, address=address):
        [found] = cudaipc.streams(lab.folder, timeout=30)
        assert found.address == str(address)
        table = tools.run(lab, "cudaipc", "list", lab.folder, "--timeout=30").stdout.splitlines()
        assert len(table) == 2 and table[1].isprintable() and "RGB 64x48" in table[1]
        assert len(listing(lab, lab.folder)) == 1


def read_until(child, pattern):
    """The lines up to the first that matches."""
    text = ""
    while not re.search(pattern, line := tools.read_line(child)):
        text += line
    return text + line


def test_watch_reports_streams_as_they_come_change_and_go(lab):
    arguments = ["list", lab.folder, "--watch", "--json", "--timeout=0.2"]
    with tools.running(lab, "cudaipc", *arguments) as watcher:
        producer = camera(lab, "cam")
        read_until(watcher, '"live".*NV12')
        for change, state in (
            (producer.freeze, "frozen"),
            (producer.thaw, "live"),
            (producer.kill, "stale"),
            (lambda: camera(lab, "cam").finish(), "gone"),
        ):
            change()
            read_until(watcher, f'/cam","state":"{state}"')


@pytest.mark.skipif(not shutil.which("gst-device-monitor-1.0"), reason="needs that program")
def test_the_device_monitor_shows_streams_as_they_come_and_go(lab):
    first = camera(lab, "first")
    command = ["stdbuf", "-oL", "gst-device-monitor-1.0", "--follow", "Video/Source"]
    env = {"CUDAIPC_FOLDERS": str(lab.folder), "GST_DEBUG_NO_COLOR": "1"}
    with tools.start(lab, *command, env=env) as monitor:
        shown = read_until(monitor, "gst-launch")
        require_words(shown, f"{lab.folder}/first", "NV12", "memory:CUDAMemory", "state = live")
        assert re.search(rf"cudaipcsrc2 address=\W?{lab.folder}/first", shown)
        second = camera(lab, "second")
        read_until(monitor, "name +: .*/second")
        first.freeze()
        read_until(monitor, "state = frozen")
        for producer, end in ((second, second.finish), (first, first.kill)):
            end()
            read_until(monitor, "Device removed")
            name = read_until(monitor, "name +:")
            assert name.strip().endswith("first" if producer is first else "second")
