"""cudaipcoverlay. Each test is the camera and the detector, and reads what a viewer has drawn."""

import time

import numpy as np
import pytest

import cudaipc
import workers
from harness import QUICK, quoted, require_words, wait_until
from harness.stamps import FORMATS
from workers import in_child, is_stamped, stamped, subscriber

pytestmark = pytest.mark.transports(*QUICK, "gpu-mmap")
on_the_host = pytest.mark.transports("host")

ROI, ANALYTICS = "GstVideoRegionOfInterestMeta", "GstAnalyticsRelationMeta"
PATIENT = "max-wait-ms=600000"
WIDTH, HEIGHT = 160, 120  # Lines are then 2 pixels thick, and labels 10 high.
BLANK = np.full((HEIGHT, WIDTH, 3), 9, np.uint8)
# A label picks its colour. These draw no text.
COLOURS = {"": (64, 255, 64), "  ": (255, 160, 48), "   ": (255, 128, 128)}


def region(x, y, width, height, label="", **more):
    return {"x": x, "y": y, "width": width, "height": height, "type": label, **more}


def detections(*boxes):
    keys = ("x", "y", "width", "height", "label")
    entries = [{"__name__": "detection", **dict(zip(keys, box, strict=False))} for box in boxes]
    return {ANALYTICS: {"entries": entries}}


class Scene:
    def __init__(self, lab, overlay=PATIENT, before="", source="io-mode=import", camera=True):
        self.results = cudaipc.Publisher(lab.folder / "results", wait_for_clients=1)
        if camera:
            self.camera = workers.publisher(lab, width=WIDTH, height=HEIGHT, wait_for_clients=1)
        drawn = lab.folder / "drawn"
        self.viewer = lab.process("viewer").launch(
            f"{lab.src(f'delivery=lossless buffer-size=64 {source}')} ! {before} "
            f"cudaipcoverlay name=overlay results={quoted(self.results.address)} {overlay} ! "
            + lab.sink("wait-for-clients=1 max-stall-ms=-1", drawn)
        )
        self.drawn = subscriber(lab, address=drawn, buffer_size=64)
        self.count = 0
        lab.scene = self  # The viewer would take a publisher that went with the test for a crash.

    def send(self, **options):
        """Publishes a frame of any pixels, and returns its id."""
        frame = self.camera.acquire()
        self.camera.publish(frame, **options)
        return frame.id

    def draw(self, meta):
        """A blank frame with these results, as an array and its metas."""
        with cudaipc.Subscriber(self.camera.address) as frames:
            self.viewer.wait_until(lambda: self.camera.num_clients == 2, "the detector")
            self.camera.publish(BLANK)
            frame = next(each for each in frames if each.index == self.count)
        self.count += 1
        self.results.publish(None, source=frame, meta=meta)
        shown = self.drawn.get()
        assert shown.source == frame.id and np.array_equal(frame.download(), BLANK)
        return np.asarray(shown.download()), shown.meta

    def stats(self):
        return self.viewer.get("overlay", "ipc-stats")

    def warning(self):
        return self.viewer.wait_until(lambda: self.viewer.seen("warning"), "a warning")[0]["text"]


def painted(boxes):
    """The picture that (x, y, width, height, label) make, painted one over another."""
    picture, labels = BLANK.copy(), []
    for x, y, width, height, label in boxes:
        left, top = max(x, 0), max(y, 0)
        inside = picture[top : max(y + height, 0), left : max(x + width, 0)]
        if inside.size:
            inside[:2] = inside[-2:] = inside[:, :2] = inside[:, -2:] = COLOURS[label]
            length = 6 * len(label) + 1 if label else 0
            labels.append((min(left, WIDTH - length), max(top - 10, 0), length, label))
    for x, y, length, label in labels:
        picture[y : y + 10, x : x + length] = COLOURS[label]
    return picture


@pytest.mark.sanitize
@in_child
def test_boxes_that_overlap_or_leave_the_picture_equal_the_reference(lab):
    random, scene = np.random.default_rng(0), Scene(lab)
    huge = 2**31 - 1
    edges = [(-huge, -huge, huge, huge, ""), (huge, 5, huge, 9, ""), (-5, -5, huge, huge, "   ")]
    for count in 0, 1, 20, 61:
        places = random.integers([-40, -40, -3, -3], [WIDTH + 9, HEIGHT + 9, 70, 70], (count, 4))
        boxes = [(*map(int, each), str(random.choice(list(COLOURS)))) for each in places] + edges
        assert np.array_equal(scene.draw(detections(*boxes))[0], painted(boxes)), count
    # More than one launch takes, and a region that no int can hold.
    boxes = [(x, y, 5, 5, "") for x in range(0, WIDTH, 8) for y in range(0, HEIGHT, 8)]
    regions = [region(*box) for box in boxes] + [region(2**32 - 1, 0, 2**32 - 1, 9)]
    assert np.array_equal(scene.draw({ROI: regions})[0], painted(boxes))


@pytest.mark.parametrize("source", ["io-mode=import", "io-mode=copy"])
@in_child
def test_every_format_gets_the_colour_only_at_the_box_and_never_in_shared_memory(lab, source):
    names = [name for name in FORMATS if name != "VUYA" or lab.runtime.gstreamer_version >= (1, 26)]
    caps = [lab.caps(name, 61, 45) for name in names]
    lab.producer(f"num-buffers={len(caps)}", "wait-for-clients=2 max-stall-ms=-1", caps=caps)
    scene = Scene(lab, source=source, camera=False)
    touched = np.zeros((46, 62), bool)
    touched[20:40, 10:50] = touched[10:20, 10:30] = True
    touched[22:38, 12:48] = False
    for frame in subscriber(lab):
        scene.results.publish(None, source=frame, meta={ROI: [region(10, 20, 40, 20, "   ")]})
        shown = scene.drawn.get()
        assert shown.format == frame.format and is_stamped(frame)
        for number, plane in enumerate(shown.download().planes):
            changed = (
                np.asarray(plane) != stamped(frame.index, plane.shape, number, plane.dtype)
            ).any(2)
            allowed = touched[:: 1 + (len(changed) < 45), :: 1 + (changed.shape[1] < 61)]
            assert not (changed & ~allowed[: len(changed), : changed.shape[1]]).any(), frame
        colour = np.asarray(shown.convert("RGB").download())[14, 18].astype(int)
        wanted = (
            np.dot(COLOURS["   "], [0.299, 0.587, 0.114])
            if "GRAY" in frame.format
            else COLOURS["   "]
        )
        assert np.abs(colour - wanted).max() <= 2, frame
    assert frame.format == names[-1]


@in_child
def test_a_label_is_drawn_as_the_characters_that_it_has(lab):
    def ink(label, **more):
        picture, _ = scene.draw({ROI: [region(0, 10, 9, 9, label, **more)]})
        rows = (picture[:10] == 0).all(2)
        return [rows[1:9, x : x + 5] for x in range(1, (picture[0] != 9).any(1).sum() - 1, 6)]

    scene = Scene(lab)
    (letter,) = ink("T")
    assert letter[0].all() and letter[:7, 2].all() and letter.sum() == 11
    hostile = "<b>%s\x1b[2J\n\u732b&{0}"
    glyphs = ink(hostile)
    assert len(glyphs) == len(hostile)
    blocks = [i for i, glyph in enumerate(glyphs) if glyph[:7].all()]
    assert blocks == [i for i, character in enumerate(hostile) if not " " <= character <= "~"]
    assert np.array_equal(ink("a", params=[{"score": 0.874}]), ink("a 87%"))
    ascii = [chr(code) for code in range(32, 127)]
    drawn = [glyph.tobytes() for i in range(0, 95, 25) for glyph in ink("".join(ascii[i : i + 25]))]
    assert len(set(drawn)) == 95
    assert len(ink("x" * 900)) == WIDTH // 6 + 1


@in_child
def test_boxes_are_attached_as_detections_too_and_draw_false_draws_nothing(lab):
    scene = Scene(lab, f"{PATIENT} draw=false")
    given = [region(1, 2, 30, 40, "dog", params=[{"confidence": 0.5}]), region(5, 6, 7, 8, "cat")]
    picture, meta = scene.draw({ROI: given, "Note": {"a": 1}, **detections((5, 6, 7, 8, "cat"))})
    assert np.array_equal(picture, BLANK) and meta["Note"] == {"a": 1}
    assert [each["type"] for each in meta[ROI]] == ["dog", "cat"]
    keys = ("label", "x", "y", "width", "height", "confidence")
    found = [tuple(map(entry.get, keys)) for entry in meta[ANALYTICS]["entries"]]
    assert found == [("cat", 5, 6, 7, 8, 1), ("dog", 1, 2, 30, 40, 0.5)]


@on_the_host
def test_results_join_the_entries_and_relations_that_a_frame_has_already(lab):
    def related(label):
        meta = detections((1, 2, 3, 4, label), (5, 6, 7, 8, label))
        meta[ANALYTICS]["relations"] = [{"from": 0, "to": 1, "type": 4}]
        return meta

    scene = Scene(lab)
    scene.results.publish(None, source=scene.send(meta=related("own")), meta=related("new"))
    found = scene.drawn.get().meta[ANALYTICS]
    assert [entry["label"] for entry in found["entries"]] == ["own", "own", "new", "new"]
    assert [(each["from"], each["to"]) for each in found["relations"]] == [(0, 1), (2, 3)]


def notes_of(frames, count):
    return [frames.get().meta.get("Note", {}).get("of") for _ in range(count)]


@on_the_host
@pytest.mark.parametrize(
    ("hold", "wanted"),
    [(0, [None, 1, None, None, None, 5, 6]), (80, [None, 1, 1, 1, None, 5, 6])],
)
@pytest.mark.parametrize("lateness", [0, 10**9])
def test_a_result_is_only_on_its_own_frame_unless_it_is_held(lab, hold, wanted, lateness):
    scene = Scene(
        lab, f"{PATIENT} hold-ms={hold}", before="videoconvert ! video/x-raw,format=BGRx !"
    )
    start = time.monotonic_ns()
    times = [start + number * 40_000_000 for number in range(7)]
    ids = [scene.send(clock_time=due) for due in times]
    for number in 1, 5, 6:
        # Another camera's results, for the same and for later indices, change nothing.
        for index in number - 1, number + 1, 99:
            other = cudaipc.FrameId(ids[0].stream ^ 1, index)
            scene.results.publish(None, source=other, meta={"Note": {"of": -1}})
        meta = {"Note": {"of": number}}
        due = times[number] + lateness
        scene.results.publish(None, source=ids[number], clock_time=due, meta=meta)
    assert notes_of(scene.drawn, 7) == wanted
    held = wanted.count(1) - 1
    assert scene.stats() == {"matched": 3, "held": held, "unmatched": 4 - held, "skipped-metas": 0}


@on_the_host
def test_frames_go_on_without_late_results_and_the_wait_is_reported_as_latency(lab):
    scene = Scene(lab, "max-wait-ms=50", source="processing-deadline=0")
    start = time.monotonic_ns()
    first = scene.send()
    assert notes_of(scene.drawn, 1) == [None] and time.monotonic_ns() - start >= 50_000_000
    scene.results.publish(None, source=first, meta={"Note": {"of": 0}})
    scene.send()
    assert notes_of(scene.drawn, 1) == [None]
    assert scene.viewer.command("latency", element="overlay")["min-latency"] == 50_000_000


@on_the_host
def test_a_wait_ends_when_the_detector_goes_and_its_successor_is_followed(lab):
    scene = Scene(lab)
    scene.results.publish(None, source=scene.send(), meta={"Note": {"of": 0}})
    scene.send()
    scene.results.close("it has crashed")
    assert notes_of(scene.drawn, 2) == [0, None]
    require_words(scene.warning(), "it has crashed")
    with cudaipc.Publisher(scene.results.address) as results:
        scene.viewer.wait_until(lambda: results.num_clients, "the reconnection")
        results.publish(None, source=scene.send(), meta={"Note": {"of": 2}})
        assert notes_of(scene.drawn, 1) == [2]


@on_the_host
@pytest.mark.parametrize("how", ["flush", "stop"])
def test_a_frame_that_waits_blocks_neither_a_flush_nor_a_stop(lab, how):
    scene = Scene(lab)
    scene.send()
    scene.viewer.wait_until(lambda: scene.viewer.stats("src")["received"], "the frame")
    if how == "stop":
        assert scene.viewer.set_state("null")
        return
    scene.viewer.command("flush")
    scene.results.publish(None, source=scene.send(), meta={"Note": {"of": 1}})
    assert notes_of(scene.drawn, 1) == [1]


@on_the_host
def test_results_that_cannot_be_joined_are_warned_of_and_the_frames_go_on(lab):
    scene = Scene(lab)
    scene.results.publish(None, meta={ROI: [region(1, 1, 9, 9)]})
    assert np.array_equal(scene.draw({})[0], BLANK)
    require_words(scene.warning(), "name no frame", "source=frame")


@on_the_host
def test_a_flood_of_other_cameras_results_displaces_none_of_its_own(lab):
    scene = Scene(lab, f"{PATIENT} hold-ms=600000")
    first = scene.send()
    scene.results.publish(None, source=cudaipc.FrameId(first.stream, 1), meta={"Note": {"of": 1}})
    scene.send()
    scene.send()
    assert notes_of(scene.drawn, 2) == [None, 1]
    for index in range(2000):
        scene.results.publish(None, source=cudaipc.FrameId(first.stream ^ 1, index))
        if index % 200 == 0:
            wait_until(lambda index=index: scene.results.stats.sent > index, "the overlay")
    scene.results.publish(None, source=cudaipc.FrameId(first.stream, 9))
    assert notes_of(scene.drawn, 1) == [1]


@on_the_host
def test_results_that_are_all_of_another_camera_are_warned_of(lab):
    scene = Scene(lab)
    other = cudaipc.FrameId(scene.send().stream ^ 1, 0)
    for _ in range(256):
        scene.results.publish(None, source=other)
    require_words(scene.warning(), "other streams", "Check both addresses")


@on_the_host
def test_a_scaled_frame_gets_no_boxes_of_the_original_size(lab):
    scene = Scene(lab, before="videoscale ! video/x-raw,width=80,height=60 !")
    picture, meta = scene.draw({ROI: [region(1, 1, 30, 30)]})
    assert (picture == 9).all() and meta == {}
    require_words(scene.warning(), "size has changed", "before whatever scales")


@on_the_host
@pytest.mark.parametrize("divisor", [1, 2])
def test_a_gstreamer_detectors_boxes_count_only_if_its_pictures_have_kept_their_size(lab, divisor):
    camera = workers.publisher(lab, width=WIDTH, height=HEIGHT, wait_for_clients=2)
    results, drawn = lab.folder / "results", lab.folder / "drawn"
    scaled = f"videoscale ! video/x-raw,width={WIDTH // divisor},height={HEIGHT // divisor}"
    lab.process("detector").launch(
        f"{lab.src()} ! {scaled} ! {lab.sink('wait-for-clients=1', results)}"
    )
    viewer = lab.process("viewer").launch(
        f"{lab.src()} ! cudaipcoverlay name=overlay results={quoted(results)} {PATIENT} ! "
        + lab.sink("wait-for-clients=1", drawn)
    )
    shown = subscriber(lab, address=drawn)
    camera.publish(BLANK, meta={ROI: [region(20, 30, 40, 50)]})
    assert np.array_equal(shown.get().download(), painted([(20, 30, 40, 50, "")]))
    assert viewer.get("overlay", "ipc-stats")["matched"] == (divisor == 1)
    if divisor > 1:
        (warning,) = viewer.wait_until(lambda: viewer.seen("warning"), "a warning")
        require_words(warning["text"], "another size", "Scale back")
    camera.close()


@in_child
def test_with_no_results_it_draws_a_frames_own_boxes_but_not_into_another_branch(lab):
    camera = workers.publisher(lab, width=WIDTH, height=HEIGHT, wait_for_clients=1)
    sinks = [lab.sink("wait-for-clients=1", lab.folder / name, name) for name in ("drawn", "plain")]
    lab.process("viewer").launch(
        f"{lab.src()} ! tee name=both ! cudaipcoverlay ! {sinks[0]} async=false "
        f"both. ! {sinks[1]} async=false"
    )
    drawn, plain = (subscriber(lab, address=lab.folder / name) for name in ("drawn", "plain"))
    camera.publish(BLANK, meta={ROI: [region(20, 30, 40, 50)]})
    assert np.array_equal(drawn.get().download(), painted([(20, 30, 40, 50, "")]))
    assert np.array_equal(plain.get().download(), BLANK)
    camera.close()
