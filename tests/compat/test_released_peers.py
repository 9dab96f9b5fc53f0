"""Producers and consumers of the release and of today, in elements, C and Python, work together.

Each producer serves consumers of every kind and of both ages at once.
"""

import itertools
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from builds import environment
from harness import NO_GPU, QUICK, tools, wait_until
from peer import FRAMES, HEIGHT, WIDTH, pixels, value_of
from workers import Program

pytestmark = [pytest.mark.released, pytest.mark.transports(*NO_GPU)]

HERE = Path(__file__).parent
AGES = ("old", "new")
KINDS = ("elements", "c", "python")
CONSUMERS = list(itertools.product(AGES, KINDS))
STORE_READERS = list(itertools.product(AGES, ("c", "python")))
PERIOD = 40_000_000
REGION = "GstVideoRegionOfInterestMeta"
BOXES = 60

each_age = pytest.mark.parametrize("age", AGES)
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="session")
def c_peers(tmp_path_factory, release, today):
    """peer.c, built with the header and the library of each age."""
    programs = {age: tmp_path_factory.mktemp(age) / "peer" for age in AGES}
    for age, build in zip(AGES, (release, today), strict=True):
        linking = [build.library, f"-Wl,-rpath,{build.library.parent}", "-o", programs[age]]
        include = f"-I{build.sources / 'lib/include'}"
        subprocess.run(["cc", "-Wall", "-Werror", include, HERE / "peer.c", *linking], check=True)
    return programs


@pytest.fixture
def peers(lab, release, today, c_peers):
    return Peers(lab, {"old": release, "new": today}, c_peers)


class Peers:
    """Starts a lab's processes from the build of either age."""

    def __init__(self, lab, builds, c_peers):
        self.lab = lab
        self.builds = builds
        self.c_peers = c_peers

    def environment(self, age):
        return environment(self.lab, self.builds[age], self.builds[age])

    def program(self, age, kind, *arguments):
        command = [self.c_peers[age]] if kind == "c" else [sys.executable, HERE / "peer.py"]
        return Program(self.lab, *command, *arguments, env=self.environment(age))

    def produce(self, age, kind, *, clients=0, history=0, metas=(), stamp="", address=None):
        address = address or self.lab.address
        if kind != "elements":
            mode = self.lab.transport.mode
            return self.program(age, kind, "produce", address, mode, clients, history, *metas)
        sink = f"wait-for-clients={clients} max-stall-ms=-1"
        if history:
            sink += f" history={history} linger=true memory-budget={256 << 20}"
        caps = self.lab.caps("RGB", WIDTH, HEIGHT, rate="25/1")
        how = {"caps": caps, "address": address, "env": self.environment(age)}
        return self.lab.producer(f"num-buffers={FRAMES} {stamp}", sink, **how)

    def subscribe(self, age, kind, delivery="lossless", address=None):
        address = address or self.lab.address
        if kind != "elements":
            return self.program(age, kind, "subscribe", address, delivery)
        source = f"delivery={delivery} timestamps=original"
        return self.lab.consumer(source, "record=true", address=address, env=self.environment(age))

    def subscribe_all(self, delivery="lossless", address=None):
        """What each consumer received."""
        started = {each: self.subscribe(*each, delivery, address) for each in CONSUMERS}
        return self.received(started)

    def received(self, consumers):
        """Each consumer's frames, as peer.py describes them."""
        # A lossless producer goes at the pace of the slowest, so all output is read at once.
        with ThreadPoolExecutor(len(consumers)) as pool:
            frames = pool.map(self._frames_of, consumers.values(), (kind for _, kind in consumers))
            return dict(zip(consumers, frames, strict=True))

    def _frames_of(self, consumer, kind):
        if kind == "elements":
            # This also requires right pixels.
            final = consumer.finish_at_eos()
            assert final["src"]["skipped-metas"] == final["src"]["skipped-events"] == 0
            return [(each["number"], each["pts"], True, each["metas"]) for each in consumer.frames]
        output = consumer.finish()
        if kind == "c" and "('" in output:
            file = self.lab.folder / f"output-{consumer.pid}"
            file.write_text(output)
            output = self.program("old", "python", "parse", file).finish()
        return [value_of(line) for line in output.splitlines()]


def right(number):
    return (number, number * PERIOD, True)


def without_metas(frames):
    return [frame and frame[:3] for frame in frames]


@pytest.mark.transports("host")
@each_kind
@each_age
def test_a_peer_runs_the_library_of_its_own_age_and_no_other(peers, age, kind):
    peer = peers.produce(age, kind)
    wait_until(Path(peers.lab.address).exists, "the socket")
    mapped = Path(f"/proc/{peer.pid}/maps").read_text().splitlines()
    folders = {Path(line[line.index("/") :]).parent for line in mapped if "/libcudaipc" in line}
    assert folders == {peers.builds[age].library.parent}


@each_kind
@each_age
def test_lossless_consumers_get_every_frame(peers, age, kind):
    peers.produce(age, kind, clients=len(CONSUMERS))
    for consumer, frames in peers.subscribe_all().items():
        assert without_metas(frames) == [right(number) for number in range(FRAMES)], consumer


@each_kind
@each_age
def test_latest_consumers_get_right_frames_in_order_up_to_the_last(peers, age, kind):
    peers.produce(age, kind, clients=len(CONSUMERS))
    for consumer, frames in peers.subscribe_all("latest").items():
        numbers = sorted({frame[0] for frame in frames} | {FRAMES - 1})
        assert without_metas(frames) == [right(number) for number in numbers], consumer


@pytest.mark.parametrize("history", [10, -1], ids=["bounded", "whole"])
@each_kind
@each_age
def test_stores_read_a_history_in_any_order(peers, age, kind, history):
    peers.produce(age, kind, history=history)
    kept = range(FRAMES - history if history > 0 else 0, FRAMES)
    order = random.Random(1).sample(2 * list(range(FRAMES + 1)), 2 * FRAMES)
    address = peers.lab.address
    readers = {each: peers.program(*each, "fetch", address, *order) for each in STORE_READERS}
    for reader, (length, *frames) in peers.received(readers).items():
        assert length == FRAMES, reader
        assert without_metas(frames) == [right(i) if i in kept else None for i in order], reader


@pytest.mark.transports("host")
@pytest.mark.parametrize("history", [10, -1], ids=["bounded", "whole"])
@pytest.mark.parametrize(("age", "reader"), [("old", "new"), ("new", "old")])
def test_a_batch_reader_gathers_a_history(peers, age, reader, history):
    assert peers.produce(age, "c", history=history).line() == "done"
    gathering = peers.program(reader, "python", "gather", peers.lab.address, 29, 20, 25, 25)
    assert gathering.finish() == "True\n"


@pytest.mark.transports(*QUICK)
@each_age
def test_tags_and_custom_events_arrive_between_the_same_frames(peers, age):
    peers.produce(age, "elements", clients=2, stamp="event-interval=3")
    wanted = []
    for number in range(FRAMES):
        wanted += [("tag", number), ("custom", number)] * (number % 3 == 0) + [("frame", number)]
    for consumer in [peers.subscribe(each, "elements") for each in AGES]:
        consumer.finish_at_eos()
        assert story(consumer) == wanted


def story(consumer):
    told = []
    for each in consumer.seen("frame", "stream-event"):
        if each["event"] == "frame":
            told.append(("frame", each["number"]))
        elif each["type"] == "tag":
            told.append(("tag", int("".join(filter(str.isdigit, each["content"]["taglist"])))))
        elif each.get("name") == "stamp":
            told.append(("custom", each["content"]["number"]))
    return told


def box(number):
    label = ["person", "traffic light", 'café, "quoted";'][number % 3]
    detection = {"__name__": "detection", "label": label, "score": number / 64, "class": number}
    track = {"__name__": "track", "id": 2**40 + number, "lost": False, "speed": [0.1, -2.5]}
    place = {"x": number % 30, "y": number % 20, "width": 1 + number % 7, "height": 1}
    params = [detection, track][: number % 3] if number else [{"__name__": "empty"}]
    region = {"type": label, "id": number, "parent-id": number - 1, **place}
    return region | {"params": params} if params else region


METAS = {REGION: [box(number) for number in range(BOXES)], "Results": {"count": BOXES}}


def metas_as_text(peers, address):
    """METAS as the release gives them to C, and so as a C program publishes them."""
    peers.produce("old", "python", clients=1, metas=[repr(METAS)], address=address)
    first = value_of(peers.subscribe("old", "c", address=address).finish().splitlines()[0])
    return [bytes.fromhex(text).decode() for _, text, _ in first[3]]


def produce_boxes(peers, age, kind, address, clients=0, history=0):
    if kind != "elements":
        metas = metas_as_text(peers, f"{address}-text") if kind == "c" else [repr(METAS)]
        peers.produce(age, kind, clients=clients, history=history, metas=metas, address=address)
        return
    # stampsrc makes only two regions, so the sink gets these from a source.
    lab, feed = peers.lab, f"{address}-feed"
    peers.produce("old", "python", clients=1, metas=[repr(METAS)], address=feed)
    source = lab.src("delivery=lossless timestamps=original", feed)
    sink = lab.sink(f"wait-for-clients={clients} max-stall-ms=-1 history={history}", address)
    linger = " linger=true" * (history > 0)
    lab.process("relay", env=peers.environment(age)).launch(f"{source} ! {sink}{linger}")


def require_the_releases_metas(results):
    """`results` has what each consumer received from the producer of each age."""
    for age, (consumer_age, kind) in itertools.product(AGES, CONSUMERS):
        frames = results[age][consumer_age, kind]
        assert without_metas(frames) == [right(number) for number in range(FRAMES)]
        assert frames == results["old"]["old", kind], f"from {age} to {consumer_age} {kind}"


@pytest.mark.transports(*QUICK)
@each_kind
def test_many_regions_with_params_arrive_as_they_did_between_released_peers(peers, kind):
    results = {}
    for age in AGES:
        address = f"{peers.lab.address}-{age}"
        produce_boxes(peers, age, kind, address, clients=len(CONSUMERS))
        results[age] = peers.subscribe_all(address=address)
    require_the_releases_metas(results)
    last = {kind: results["new"]["old", kind][-1][3] for kind in KINDS}
    assert last["python"] == last["c"] == METAS
    regions = [meta for meta in last["elements"] if meta["kind"] == "region"]
    assert [(each["label"], each["id"], "track" in each["parameters"]) for each in regions] == [
        (each["type"], each["id"], len(each.get("params", ())) == 2) for each in METAS[REGION]
    ]


@pytest.mark.transports("host")
@each_kind
@each_age
def test_regions_in_a_history_reach_stores(peers, age, kind):
    address = peers.lab.address
    produce_boxes(peers, age, kind, address, history=FRAMES)
    readers = {each: peers.program(*each, "fetch", address, 7, 3) for each in STORE_READERS}
    for reader, frames in peers.received(readers).items():
        assert frames == [FRAMES, (*right(7), METAS), (*right(3), METAS)], reader


@pytest.mark.transports(*QUICK)
def test_every_kind_of_meta_arrives_as_it_did_between_released_peers(peers):
    results = {}
    for age in AGES:
        address = f"{peers.lab.address}-{age}"
        peers.produce(age, "elements", clients=len(CONSUMERS), stamp="metas=true", address=address)
        results[age] = peers.subscribe_all(address=address)
    require_the_releases_metas(results)
    assert all(len(frames[-1][3]) >= 7 for frames in results["new"].values())


@pytest.mark.transports("host")
@pytest.mark.parametrize(("age", "command"), [("old", "new"), ("new", "old")])
def test_the_command_reports_on_a_producer(peers, age, command):
    assert peers.produce(age, "c", history=10).line() == "done"
    program = peers.builds[command].folder / "tools/cudaipc/cudaipc"
    arguments = [program, "stat", "--json", peers.lab.address]
    report = json.loads(Program(peers.lab, *arguments, env=peers.environment(command)).finish())
    assert (report["published"], report["history"]) == (FRAMES, 10)


@pytest.mark.parametrize("options", [[], ["--on-demand", "--memory-budget=2MiB"]])
def test_released_readers_read_a_served_file_and_never_another_frame_for_a_damaged_one(
    lab, peers, options
):
    for number in range(FRAMES):
        Image.fromarray(pixels(number)).save(lab.folder / f"{number}.png")
    data = (lab.folder / "20.png").read_bytes()
    (lab.folder / "20.png").write_bytes(data[:50].ljust(len(data), b"\xff"))
    mode = f"--ipc-mode={lab.transport.mode}"
    with tools.running(lab, "cudaipc", "serve", ".", lab.address, mode, *options) as server:
        tools.read_line(server)
        damaged = peers.program("old", "python", "fetch", lab.address, 20)
        damaged.status = 1
        assert damaged.finish() == f"{FRAMES}\n" and "Frame 20, " in damaged.stderr
        indices = [21, 3, 29, *range(10)]
        for kind in ("c", "python"):
            reader = peers.program("old", kind, "fetch", lab.address, *indices, FRAMES)
            length, *frames, past_the_end = peers.received({("old", kind): reader})["old", kind]
            assert (length, past_the_end) == (FRAMES, None)
            assert [(frame[0], frame[2]) for frame in frames] == [(n, True) for n in indices]
        # That program reads its batch with NumPy.
        if not lab.transport.cuda:
            gathered = peers.program("old", "python", "gather", lab.address, *indices)
            assert gathered.finish() == "True\n"
