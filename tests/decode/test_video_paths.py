"""cudaipc.Video opens the file that it is given and no other, and says what is wrong with it."""

import ctypes
import os
import shutil
import socket
import warnings
import wave
from pathlib import Path

import pytest

import clips
import cudaipc
import videos
from harness import require_words
from videos import everywhere, host_only, pixels, require_frames, require_same
from workers import in_child

NOBODY = 65534


def refusal(path, kind):
    with pytest.raises(kind) as raised:
        cudaipc.Video(path)
    require_words(str(raised.value), os.path.basename(path))
    return str(raised.value)


@host_only
@in_child
def test_a_path_is_text_bytes_or_path_like_and_has_no_nul(lab):
    path = videos.copy_of(lab, "h264", os.fsdecode(b"caf\xe9 \xff.mp4"))
    for form in (path, str(path), bytes(path)):
        video = cudaipc.Video(form)
        require_frames([video[3]], "h264", [3])
        assert video.path == os.fspath(form) and repr(video).isprintable()
    with pytest.raises(cudaipc.NoSuchFile, match="caf"):
        cudaipc.Video(bytes(path) + b"\xfe")
    with pytest.raises(cudaipc.InvalidArgument, match="NUL"):
        cudaipc.Video(f"{path}\0.txt")
    with path.open("rb") as file:
        for other in (file, file.fileno(), None):
            with pytest.raises(TypeError, match="path must be"):
                cudaipc.Video(other)


@pytest.mark.sanitize
@host_only
@in_child
def test_what_is_not_a_video_is_refused_with_the_reason(lab):
    os.chdir(lab.folder)
    Path("nothing.mp4").touch()
    Path("notes.mp4").write_text("These are the notes of the meeting.\n" * 200)
    Path("headless.mp4").write_bytes(clips.path("h264").read_bytes()[:2000])
    Path("folder").mkdir()
    Path("dangling").symlink_to("gone")
    os.mkfifo("fifo")
    with wave.open("sound.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")

    for missing in ("missing.mp4", "dangling", "no/such/folder.mp4"):
        assert refusal(missing, FileNotFoundError) == refusal(missing, cudaipc.NoSuchFile)
    refusal("", cudaipc.Error)
    require_words(refusal("nothing.mp4", cudaipc.BadFile), "empty")
    for name in ("notes.mp4", "headless.mp4", "sound.wav", "folder", "fifo", "socket"):
        refusal(name, cudaipc.BadFile)


@host_only
@in_child
def test_a_file_that_may_not_be_read_is_refused_with_the_reason(lab):
    path = videos.copy_of(lab, "h264")
    cudaipc.Video(clips.path("hevc"))  # The library is loaded while this user may still read it.
    path.chmod(0)
    if os.geteuid() == 0:
        os.seteuid(NOBODY)
    try:
        require_words(refusal(path, PermissionError), "permission")
    finally:
        os.seteuid(os.getuid())


@host_only
@in_child
def test_a_name_that_ffmpeg_would_interpret_is_only_a_name(lab):
    os.chdir(lab.folder)
    for decoy in ("a", "b"):
        videos.copy_of(lab, "hevc-ts", decoy)
    for picture in clips.path("folder-jpeg-padded").iterdir():
        shutil.copy(picture, lab.folder)
    for name in ("concat:a|b", "file:a", "cache:a", "pipe:0", "-", "%05d.jpg", "*.jpg"):
        refusal(name, cudaipc.NoSuchFile)
        videos.copy_of(lab, "h264", name)
        video = cudaipc.Video(name)
        assert (video.codec, len(video)) == ("h264", 48), name
        require_frames([video[20]], "h264", [20])
    shutil.copy("00003.jpg", "%5d.jpg")
    assert len(cudaipc.Video("%5d.jpg")) == 1


@host_only
@in_child
def test_a_playlist_opens_none_of_the_files_that_it_names(lab):
    os.chdir(lab.folder)
    part = videos.copy_of(lab, "h264-ts", "part.ts")
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
    playlists = {
        "relative.m3u8": hls.format(part.name),
        "absolute.m3u8": hls.format(part),
        "list.ffconcat": f"ffconcat version 1.0\nfile {part.name}\n",
    }
    libc, opens = ctypes.CDLL(None), 0x20
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(part), opens) > 0
        for name, text in playlists.items():
            for filename in (name, f"{name}.mp4"):
                Path(filename).write_text(text)
                refusal(filename, cudaipc.BadFile)
        assert events.read(4096) is None
        assert len(cudaipc.Video(part)) == 48 and events.read(4096)


@everywhere
@pytest.mark.parametrize("change", ["replaced", "overwritten", "deleted"])
@in_child
def test_a_file_that_changes_while_it_is_open_is_noticed(lab, change):
    path = videos.copy_of(lab, "h264")
    video = cudaipc.Video(path)
    first = video[0]
    if change == "replaced":
        videos.replace(path, "hevc")
    elif change == "overwritten":
        videos.copy_of(lab, "hevc")
    else:
        path.unlink()
    for read in (lambda: video[1], lambda: video[40], lambda: video[20:22], lambda: list(video)):
        with pytest.raises(cudaipc.StreamChanged, match=r"clip\.mp4"):
            read()
    require_frames([first], "h264", [0])
    if change != "deleted":
        require_frames(cudaipc.Video(path)[40:42], "hevc", [40, 41])


@host_only
@in_child
def test_a_relative_path_keeps_its_file_when_the_working_directory_changes(lab):
    for name in ("h264", "hevc"):
        (lab.folder / name).mkdir()
        videos.copy_of(lab, name, f"{name}/clip.mp4")
    os.chdir(lab.folder / "h264")
    video = cudaipc.Video("clip.mp4")
    os.chdir(lab.folder / "hevc")
    require_frames([video[9]], "h264", [9])
    require_frames([cudaipc.Video("clip.mp4")[9]], "hevc", [9])


@everywhere
@in_child
def test_a_file_that_is_cut_off_gives_its_frames_and_one_warning(lab):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(cudaipc.Video(clips.path("h264"))) == 48 and not caught
        video = cudaipc.Video(clips.path("cut-off-mp4"), format="native")
        digests = list(map(videos.digest_of, video))
    assert digests == [each.digest for each in clips.reference("cut-off-mp4").frames]
    assert [(each.category, each.filename) for each in caught] == [
        (cudaipc.DamagedFileWarning, __file__)
    ]
    require_words(str(caught[0].message), "cut-off-mp4.mp4")


@pytest.mark.sanitize
@everywhere
@in_child
def test_a_frame_that_cannot_be_decoded_fails_alone_and_is_not_the_end(lab):
    whole = cudaipc.Video(clips.path("folder-jpeg"))
    video = cudaipc.Video(videos.with_broken_frame(lab, 4))
    frames = video.frames([3, 4, 5])
    require_same(pixels(next(frames)), pixels(whole[3]), levels=0)
    for read in (frames.__next__, lambda: video[4], lambda: video[2:6], lambda: list(video)):
        with pytest.raises(cudaipc.FrameFailed, match="pictures") as raised:
            read()
        assert not isinstance(raised.value, IndexError)
    require_same(pixels(next(frames)), pixels(whole[5]), levels=0)
    require_same(pixels(video[5:]), pixels(whole[5:]), levels=0)


@host_only
@in_child
def test_an_open_folder_outlives_a_new_file_and_notices_a_changed_picture(lab):
    folder = shutil.copytree(clips.path("folder-png"), lab.folder / "pictures")
    video, whole = cudaipc.Video(folder), cudaipc.Video(clips.path("folder-png"))
    (folder / "labels.csv").touch()
    require_same(pixels(video[2]), pixels(whole[2]), levels=0)
    (folder / "frame_7.png").write_bytes(b"Another picture.")
    with pytest.raises(cudaipc.StreamChanged, match=r"frame_7\.png"):
        video[2]
