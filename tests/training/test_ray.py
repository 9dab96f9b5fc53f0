"""cudaipc.ray on two nodes. Their cluster is slow to start, so one test makes all the checks."""

import functools
import importlib
import json
import os
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

import clips
import cudaipc
import ray_cluster
import workers
from clip_checks import OPTIONS, expected, require_clip
from harness.watchdog import PATIENCE
from networks import own_network
from videos import host_only
from workers import needs

EXAMPLE = workers.SUPPORT.parents[1] / "examples/embed_videos.py"
SMALL = ("h264", "hevc-10-bit", "vp9", "mirrored-90")
LARGE, LARGE_FILES = "hd-untagged", 400


def make_videos(folder, large_files=0):
    """Returns the name of the clip that each file is a copy of."""
    (folder / "more").mkdir(parents=True)
    names = {folder / f"{name}{clips.path(name).suffix}": name for name in SMALL}
    names |= {folder / f"more/{number}.mp4": LARGE for number in range(large_files)}
    for path, name in names.items():
        shutil.copyfile(clips.path(name), path)
    (folder / "labels.csv").write_text("Not a video.\n")
    (folder / "more/loop").symlink_to(folder)
    return {str(path): name for path, name in names.items()}


def each_result_comes_once_although_a_worker_is_killed(folder):
    names = make_videos(folder / "videos", LARGE_FILES)
    before = ray_cluster.bytes_between_nodes()
    rows = cudaipc.ray.map_clips(
        cudaipc.ray.read_clips(folder / "videos", 3),
        functools.partial(ray_cluster.DiesOnce, folder),
        cudaipc.Transform(**OPTIONS),
        batch_size=3,
    ).take_all()
    traffic = ray_cluster.bytes_between_nodes() - before

    lengths = {path: len(clips.reference(name).frames) for path, name in names.items()}
    wanted = [(path, [n, n + 1, n + 2]) for path in names for n in range(0, lengths[path], 3)]
    assert sorted((row["path"], list(row["frames"])) for row in rows) == sorted(wanted)
    mean = functools.cache(lambda name, index: expected(name, [index], **OPTIONS).mean())
    for row in rows:
        means = [mean(names[row["path"]], int(index)) for index in row["frames"]]
        assert np.abs(row["means"] - means).max() < 1e-4
        assert row["start"] == pytest.approx(row["frames"][0] / 25)

    # Ray may give all that is left to the worker that survives, whose results cross the network.
    assert (folder / "killed").exists() and ray_cluster.OTHER in {row["node"] for row in rows}
    assert [path.name.split()[2] for path in folder.glob("model *")] == ["cpu"] * 3
    pixels = LARGE_FILES * 3 * 1280 * 720
    print(f"{traffic} bytes crossed for {len(rows)} clips, and {pixels} pixels")
    assert 0 < traffic < pixels / 100


def rows_of_ones_own_keep_their_columns_and_bad_ones_are_skipped_or_raise(folder):
    import ray.data

    path, crop = str(clips.path("h264")), [9, 9, 70, 50]
    rows = [
        {"path": path, "times": [n / 25, 1], "crop": crop if n % 2 else None, "flip": n > 2, "n": n}
        for n in range(8)
    ]
    for number in (1, 4, 5):
        rows[number]["path"] = str(folder / "missing.mp4")
    run = functools.partial(
        cudaipc.ray.map_clips,
        ray.data.from_items(rows, override_num_blocks=1),
        ray_cluster.pictures,
        cudaipc.Transform(**OPTIONS),
        batch_size=2,
        actors=1,
    )
    found = run(on_error="skip").take_all()
    assert [row["n"] for row in found] == [0, 2, 3, 6, 7]
    for row, n in ((row, row["n"]) for row in found):
        require_clip(row["result"], "h264", [n, 25], crop if n % 2 else None, n > 2)
    with pytest.raises(Exception, match=r"NoSuchFile.*missing\.mp4"):
        run().take_all()


def files_are_found_and_cut_into_clips(folder):
    def starts(*arguments, **options):
        rows = cudaipc.ray.read_clips(*arguments, **options).take_all()
        return sorted(list(row["frames"]) for row in rows)

    os.chdir(clips.path("h264").parent)
    assert starts(clips.path("h264").name, 2, 17, step=15) == [[0, 17], [15, 32], [30, 47]]
    assert starts(clips.path("folder-cluttered"), 3, 2) == [[0, 2, 2]]
    odd = [clips.path("name-not-utf8"), folder / "missing.mp4", clips.path("h264-single-frame")]
    assert starts(odd, 1, on_error="skip") == [[0]]
    with pytest.raises(Exception, match="UTF-8: rename"):
        starts(odd[:1], 1)
    with pytest.raises(cudaipc.NoSuchFile):
        starts(folder / "missing", 1)

    for suffix in (*cudaipc.ray._SUFFIXES, b".MOV", b".txt", b".jpg", b""):
        (folder / os.fsdecode(b"a" + suffix)).touch()
    (folder / ".hidden.mp4").touch()
    probed = subprocess.run(
        ["cudaipc", "probe", folder, "--json"], capture_output=True, check=False
    )
    paths = [json.loads(line)["path"].encode() for line in probed.stdout.splitlines()]
    assert paths == cudaipc.ray._list_videos(folder)


def the_example_embeds_a_folder(folder):
    import pyarrow.parquet

    names = make_videos(folder / "videos")
    (folder / "videos/empty.mp4").touch()
    # Another process would be another job, for which Ray starts all its workers anew.
    sys.argv[1:] = str(folder / "videos"), str(folder / "embeddings")
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    rows = pyarrow.parquet.read_table(folder / "embeddings").to_pylist()
    assert sorted((row["path"], row["frames"][0]) for row in rows) == [
        (path, first) for path in sorted(names) for first in (0, 16, 32)
    ]
    for row in rows[::3]:
        options = {"width": 224, "height": 224, "fit": "crop"}
        clip = expected(names[row["path"]], row["frames"], **options)
        quarters = clip.reshape(8, 3, 2, 112, 2, 112).mean(axis=(0, 3, 5))
        assert np.abs(row["embedding"] - quarters.ravel()).max() < 1e-3


def check_on_two_nodes(lab):
    importlib.import_module("cudaipc.ray")
    ray_cluster.start()
    for check in (
        each_result_comes_once_although_a_worker_is_killed,
        rows_of_ones_own_keep_their_columns_and_bad_ones_are_skipped_or_raise,
        files_are_found_and_cut_into_clips,
        the_example_embeds_a_folder,
    ):
        (folder := lab.folder / check.__name__).mkdir()
        check(folder)


@needs("ray")
@needs("torch")
@host_only
@pytest.mark.timeout(22 * PATIENCE)
def test_two_nodes_decode_for_themselves(lab):
    env = ray_cluster.environment(lab.folder)
    child = workers.start(lab, check_on_two_nodes, env=env, wrap=own_network())
    print(child.finish(timeout=20 * PATIENCE), end="")
