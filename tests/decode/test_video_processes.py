"""cudaipc.Video in other processes: pickles, fork(), PyTorch's DataLoader and the exit."""

import os
import pickle
import sys
import threading
import warnings

import pytest
from PIL import Image

import clips
import cudaipc
import videos
from harness.watchdog import PATIENCE
from pictures import array_of
from videos import everywhere, host_only, pictures_of, pixels, require_frames, require_same
from workers import Program, in_child, in_fork, needs


@everywhere
@in_child
def test_a_pickle_has_the_path_and_the_options_and_no_frames(lab):
    os.chdir(lab.folder)
    videos.copy_of(lab, "rotated-90")
    with cudaipc.Video("clip.mp4", format="BGR", upright=False) as video:
        timestamps, saved = video.timestamps, pickle.dumps(video)
    os.chdir("/")
    copy = pickle.loads(saved)
    assert len(saved) < 1000 and (len(copy), copy.timestamps) == (48, timestamps)
    require_same(pixels(copy[7]), pictures_of("rotated-90")[7][..., ::-1])


@host_only
@in_child
def test_a_copy_in_another_process_refuses_a_file_that_has_changed(lab):
    path = videos.copy_of(lab, "h264")
    video = cudaipc.Video(path)
    saved = pickle.dumps(video)
    videos.replace(path, "hevc")
    with pytest.raises(cudaipc.StreamChanged, match=r"clip\.mp4.*new Video"):
        pickle.loads(saved)[0]
    assert isinstance(in_fork(lambda: video[0].index), cudaipc.StreamChanged)


@host_only
@in_child
def test_a_copy_of_a_folders_video_minds_its_pictures_and_no_other_file(lab):
    def paint(number, level):
        Image.new("RGB", (16, 16), (level,) * 3).save(path := folder / f"{number}.png")
        os.utime(path, (level, level))

    (folder := lab.folder / "pictures").mkdir()
    for number in range(3):
        paint(number, 10)
    saved = pickle.dumps(cudaipc.Video(folder))
    (folder / "labels.txt").touch()
    assert (pixels(pickle.loads(saved)[1]) == 10).all()

    paint(1, 20)
    with pytest.raises(cudaipc.StreamChanged, match="new Video"):
        pickle.loads(saved)[0]
    assert (pixels(cudaipc.Video(folder)[1]) == 20).all()

    for number in range(3):
        paint(number, 30)
    with cudaipc.BatchDecoder() as decoder:
        decoder.submit([folder], [[2]])
        assert (array_of(decoder.get()) == 30).all()


@host_only
@in_child
def test_a_copy_does_not_repeat_the_warning(lab):
    with pytest.warns(cudaipc.DamagedFileWarning):
        video = cudaipc.Video(clips.path("cut-off-mkv"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert pickle.loads(pickle.dumps(video))[0].index == 0


@everywhere
@in_child
def test_a_forked_child_opens_the_video_again(lab):
    video, closed = cudaipc.Video(clips.path("h264")), cudaipc.Video(clips.path("h264"))
    closed.close()
    require_frames(in_fork(lambda: pixels(video[::9])), "h264", range(0, 48, 9))
    assert isinstance(in_fork(lambda: closed[0]), cudaipc.Closed)
    assert in_fork(video.close) is None
    frames = iter(video)
    assert next(frames).index == 0
    assert isinstance(in_fork(lambda: next(frames).index), cudaipc.Forked)
    if lab.transport.cuda:
        error = in_fork(lambda: video[0].index)
        assert isinstance(error, cudaipc.Forked) and "CUDA was started before" in str(error)
    require_frames(frames, "h264", range(1, 48))


@host_only
@in_child
def test_a_child_that_is_forked_while_its_parent_decodes_can_decode(lab):
    def keep_decoding():
        while not done.is_set():
            list(cudaipc.Video(videos.copy_of(lab, "hevc")))

    video, done = cudaipc.Video(clips.path("h264")), threading.Event()
    thread = threading.Thread(target=keep_decoding)
    thread.start()
    try:
        for index in range(0, 48, 3):
            require_frames([in_fork(lambda i=index: pixels(video[i]))], "h264", [index])
    finally:
        done.set()
        thread.join()


class Frames:
    def __init__(self, video):
        self.video = video

    def __len__(self):
        return len(self.video)

    def __getitem__(self, index):
        return pixels(self.video[index])


@needs("torch")
@videos.with_torch
@pytest.mark.parametrize("method", ["fork", "spawn"])
@in_child
def test_dataloader_workers_read_a_video(lab, method):
    from torch.utils.data import DataLoader

    frames = Frames(cudaipc.Video(clips.path("h264")))
    options = {"num_workers": 2, "multiprocessing_context": method, "timeout": 4 * PATIENCE}
    batches = list(DataLoader(frames, batch_size=12, **options))
    require_frames([each.numpy() for batch in batches for each in batch], "h264", range(48))


@everywhere
def test_a_program_may_exit_while_frames_are_held_and_being_decoded(lab):
    script = """
import cudaipc, sys, threading
video, decoder = cudaipc.Video(sys.argv[1]), cudaipc.BatchDecoder()
def read():
    while True:
        list(reversed(video))
threading.Thread(target=read, daemon=True).start()
frames = iter(video)
frame = next(frames)
for _ in range(20):
    decoder.submit([sys.argv[1]], [range(48)])
print(frame.index)
"""
    program = Program(lab, sys.executable, "-c", script, clips.path("h264"))
    assert (program.finish(), program.stderr) == ("0\n", "")


@host_only
def test_an_exit_handler_can_join_a_thread_that_waits_for_a_frame(lab):
    program = Program(lab, lab.runtime.build / "tests/capi/video-exit", clips.path("h264"))
    assert "The process is exiting" in program.finish()
