"""cudaipc.torch.ModelView of a file, and the helper that gives it to SAM 2."""

import os
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import clips
import cudaipc
import videos
import workers
from videos import host_only, pictures_of, require_same, with_torch
from workers import in_child, in_fork, needs

pytestmark = needs("torch")

SIZE = 64


def require_image(image, picture):
    """SAM 2's own loader resizes with Pillow, which rounds between its two passes."""
    from cudaipc.torch import IMAGENET_MEAN, IMAGENET_STD

    found = 255 * (image.cpu().numpy().transpose(1, 2, 0) * IMAGENET_STD + IMAGENET_MEAN)
    require_same(found, Image.fromarray(picture).resize((SIZE, SIZE)), levels=2)


def require_view(view, indices, name="h264"):
    for index in indices:
        require_image(view[index], pictures_of(name)[index])


class CountingVideo(cudaipc.Video):
    """Notes what it is asked for."""

    def __init__(self, path):
        super().__init__(path)
        self.alone, self.runs = [], []

    def __getitem__(self, index):
        self.alone.append(index)
        return super().__getitem__(index)

    def frames(self, indices):
        self.runs.append(indices)
        return super().frames(indices)


def stand_in_predictor(lab):
    sys.path.insert(0, str(workers.SUPPORT / "stand_ins"))
    from sam2.build_sam import build_sam2_video_predictor

    return build_sam2_video_predictor("", device="cuda:0" if lab.transport.cuda else "cpu")


@with_torch
@in_child
def test_a_view_takes_a_video_a_file_or_a_folder_and_closes_only_its_own(lab):
    from cudaipc.torch import ModelView

    path = clips.path("h264")
    for source in (path, str(path), bytes(path), cudaipc.Video(path, format="native")):
        with ModelView(source, SIZE) as view:
            assert (len(view), view.video_height, view.video_width) == (48, 160, 192)
            assert view[0].is_cuda == lab.transport.cuda
            require_view(view, [30, -1, 2])
            with pytest.raises(IndexError, match=r"h264\.mp4"):
                view[48]
        assert view.store.closed == (view.store is not source)
    view = ModelView(path, SIZE)
    for images, step in ((view, 1), (reversed(view), -1)):
        for image, picture in zip(images, pictures_of("h264")[::step], strict=True):
            require_image(image, picture)

    view = ModelView(clips.path("rotated-90"), SIZE)
    assert (view.video_height, view.video_width) == (192, 160)
    require_image(view[3], videos.turned(pictures_of("h264")[3], 90, False))
    folder = clips.path("folder-png")
    require_image(ModelView(folder, SIZE)[-1], np.array(Image.open(folder / "frame_100.png")))


@host_only
@in_child
def test_a_name_that_is_no_file_is_still_a_stores_address(lab):
    from cudaipc.torch import ModelView

    os.chdir(lab.folder)
    abstract = videos.copy_of(lab, "h264", f"@{lab.folder.name}").name
    before_its_producer = ModelView(lab.address, SIZE)
    workers.start_store(lab, 3)
    for view in (before_its_producer, ModelView(abstract), ModelView(lab.address, SIZE)):
        assert isinstance(view.store, cudaipc.FrameStore)
    assert len(view.images) == 3 and view.images[1] is view[1]


@with_torch
@pytest.mark.parametrize("step", [1, -1])
@in_child
def test_reading_in_order_decodes_ahead_past_frames_that_are_skipped(lab, step):
    from cudaipc.torch import ModelView

    video, order = CountingVideo(clips.path("h264")), range(48)[::step]
    require_view(ModelView(video, SIZE), [index for index in order if index not in (8, 9, 38)])
    assert video.alone == [order[0]] and video.runs == [order[1:17], order[17:]]


@with_torch
@in_child
def test_any_walk_from_any_thread_gives_the_right_frames(lab):
    from cudaipc.torch import ModelView

    def walk(seed):
        chance, index = random.Random(seed), 0
        for _ in range(12):
            step = chance.choice([1, 1, -1, -1, 0, 3, -7, 20])
            for _ in range(chance.randint(1, 6)):
                index = (index + step) % 48
                require_view(view, [index - chance.choice([0, 48])])

    view = ModelView(clips.path("h264"), SIZE, cache_size=2)
    walk(0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(walk, range(1, 4)))
    video = CountingVideo(clips.path("h264"))
    require_view(ModelView(video, SIZE), [5, 40, 20, 22])
    assert not video.runs


@host_only
@in_child
def test_a_frame_that_cannot_be_decoded_fails_only_for_who_asks_for_it(lab):
    from cudaipc.torch import ModelView

    whole = ModelView(clips.path("folder-jpeg"), SIZE)
    view = ModelView(videos.with_broken_frame(lab, 4), SIZE, cache_size=0)
    assert all(view[index].equal(whole[index]) for index in (1, 2, 3, 5, 6, 2, 3))
    with pytest.raises(cudaipc.FrameFailed):
        view[4]
    assert view[5].equal(whole[5]) and view.exception is None


@host_only
@in_child
def test_a_view_that_is_decoding_ahead_can_be_pickled_and_forked(lab):
    from cudaipc.torch import ModelView

    view = ModelView(clips.path("h264"), SIZE)
    require_view(view, range(3))
    require_view(pickle.loads(pickle.dumps(view)), range(2, 6))
    assert in_fork(lambda: require_view(view, range(3, 8))) is None
    require_view(view, range(3, 8))


@host_only
@in_child
def test_images_lists_every_frame_and_storing_none_frees_one(lab):
    from cudaipc.torch import ModelView

    view = ModelView(clips.path("h264"), SIZE)
    first = view[7]
    assert len(view.images) == 48 and view.images[7] is first and view.images[6:9][1] is first
    assert all(image is not None for image in view.images)
    view.images[7] = None
    assert view[7] is not first and view[7].equal(first)
    with pytest.raises(TypeError, match="only None"):
        view.images[7] = first


@with_torch
@in_child
def test_sam_2_tracks_through_a_file_in_both_directions(lab):
    from cudaipc.torch import ModelView, init_sam2_state

    predictor, path = stand_in_predictor(lab), clips.path("h264")
    wanted = ModelView(path, SIZE)
    require_view(wanted, range(48))
    for video in (path, cudaipc.Video(path), ModelView(path, SIZE)):
        state = init_sam2_state(predictor, video, offload_state_to_cpu=True)
        assert (state["num_frames"], state["size"]) == (48, (160, 192))
        assert state["offload_state_to_cpu"] and state["images"][0].device == predictor.device
        predictor.add_new_points_or_box(state, 20, 1, [[0, 0]], [1])
        masks = {
            index: mask
            for reverse in (False, True)
            for index, _, mask in predictor.propagate_in_video(state, reverse)
        }
        assert all(masks[index][0, 0].equal(wanted[index][0]) for index in range(48))
    view = init_sam2_state(predictor, path, offload_video_to_cpu=True)["images"]
    assert view[0].device.type == "cpu"
    view.close()
    assert view.store.closed


@host_only
@in_child
def test_the_helper_leaves_sam_2_as_it_was_and_refuses_what_cannot_work(lab):
    from cudaipc.torch import ModelView, init_sam2_state

    predictor, path = stand_in_predictor(lab), clips.path("h264")
    module = sys.modules[type(predictor).__module__]
    loader = module.load_video_frames

    class Derived(type(predictor)):
        def init_state(self, video_path):
            with pytest.raises(NotImplementedError, match="another call's path"):
                super().init_state("another call's path")
            return super().init_state(video_path)

    assert init_sam2_state(Derived("cpu"), path)["num_frames"] == 48
    for given, video, options, kind, words in (
        (predictor, path, {"colour": 1}, TypeError, "colour"),
        (predictor, lab.folder / "missing.mp4", {}, FileNotFoundError, "missing.mp4"),
        (predictor, ModelView(path, 32), {}, cudaipc.InvalidArgument, "64, not 32"),
        (object(), path, {}, TypeError, "build_sam2_video_predictor"),
    ):
        with pytest.raises(kind, match=words):
            init_sam2_state(given, video, **options)
        assert module.load_video_frames is loader
