"""Runs a model over many videos on a Ray cluster. Only this module needs Ray.

Each actor decodes for itself, so only the names of clips and the results cross the network. Every
node must therefore find the files at the same paths.
"""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy
import ray.data

from . import _options
from ._batch import Batch
from ._clip import MOST_FRAMES, Clip
from ._clip_decoder import FILE_ERRORS, ClipDecoder, log_skipped, skips
from ._errors import BadFile, InvalidArgument, NoSuchFile
from ._transform import Transform, native_of
from ._video import Video
from ._video_options import Path, check_options, encode_path

__all__ = ["map_clips", "read_clips"]

# `cudaipc probe` has the same list.
_SUFFIXES = b"""
    .264 .265 .3gp .asf .avi .dv .flv .h264 .h265 .hevc .ivf .m2ts .m2v .m4v .mkv .mov .mp4 .mpeg
    .mpg .mts .mxf .nut .obu .ogv .ts .vob .webm .wmv .y4m
""".split()
_FILES_IN_A_TASK = 256
_TASKS_FOR_A_CPU = 4
# Decoding overlaps the model only within a call, but a call is also what a lost actor repeats.
_BATCHES_IN_A_CALL = 16
_BATCHES_AHEAD = 3

Columns = dict[str, Any]
Model = Callable[[Batch], Any]


def read_clips(
    paths: Path | Iterable[Path],
    frames: int,
    stride: int = 1,
    *,
    step: int | None = None,
    track: int | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> ray.data.Dataset:
    """A row for each clip of each video: its "path", its "frames", and its "start" in seconds.

    `paths` is a file, a folder that is searched as `cudaipc probe` does, or a list of videos.

    A clip has `frames` indices, `stride` apart. One starts every `step` frames, by default where
    the last ended, for as long as it fits. A video that is too short gives one, which repeats its
    last frame. With on_error="skip" a file that cannot be opened is logged and left out.
    """
    frames = _options.integer("frames", frames, 1, MOST_FRAMES)
    stride = _options.integer("stride", stride, 1)
    every = frames * stride if step is None else _options.integer("step", step, 1)
    span, is_skipping = (frames - 1) * stride + 1, skips(on_error)
    check_options("RGB", None, track, True, None)
    files = _list_videos(paths)

    def list_clips(row: Columns) -> Iterator[Columns]:
        try:
            path = _as_text(row["item"])
            starts = Video(path, track=track).timestamps
        except FILE_ERRORS as error:
            _skip_or_raise(is_skipping, "A video", error)
            return
        for first in range(0, max(len(starts) - span, 0) + 1, every):
            indices = [min(index, len(starts) - 1) for index in range(first, first + span, stride)]
            yield {"path": path, "frames": indices, "start": starts[first]}

    cpus = math.ceil(_resources().get("CPU", 1))
    tasks = max(_TASKS_FOR_A_CPU * cpus, len(files) // _FILES_IN_A_TASK)
    return ray.data.from_items(files, override_num_blocks=tasks).flat_map(list_clips)


def map_clips(
    clips: ray.data.Dataset,
    make_model: Callable[[str], Model],
    transform: Transform | None = None,
    *,
    batch_size: int = 16,
    actors: int | None = None,
    num_gpus: float | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    track: int | None = None,
    upright: bool = True,
    colorimetry: str | None = None,
    **ray_options: Any,
) -> ray.data.Dataset:
    """The rows of `clips`, each with a model's result for it.

    A row has the fields of a Clip: "path", "frames" or "times", and perhaps "crop" and "flip".

    Each actor calls make_model(device) once, with "cuda:0" or "cpu". It then calls that model with
    a Batch of up to `batch_size` clips, as BatchDecoder gives. The model returns an array, a tensor
    or a list with an item for each clip, which is the column "result", or a dict of such columns.

    By default there is an actor for each GPU, or in a cluster with none, for each node. `num_gpus`
    is each actor's share. `track`, `upright` and `colorimetry` are Video's, and other options are
    those of Dataset.map_batches().

    With on_error="skip" a clip that cannot be decoded is logged and left out. The model may see
    zeros in its place, and that result is dropped.
    """
    if not callable(make_model):
        raise TypeError(f"make_model must be a class or a function, not {make_model!r}")
    if transform is not None:
        native_of(transform)
    check_options("RGB", None, track, upright, colorimetry)
    batch_size = _options.integer("batch_size", batch_size, 1, MOST_FRAMES)
    reading = {"track": track, "upright": upright, "colorimetry": colorimetry}
    arguments = (make_model, transform, batch_size, skips(on_error), reading)
    gpus = _resources().get("GPU", 0)
    if num_gpus is None:
        num_gpus = 1 if gpus else 0
    if actors is None:
        # The decoders of one actor use all cores of its node.
        nodes = sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes())
        actors = max(int(gpus / num_gpus) if num_gpus else nodes, 1)
    rows = batch_size * _BATCHES_IN_A_CALL
    # One long video would otherwise be one block, and so the work of one actor.
    return clips.repartition(target_num_rows_per_block=rows).map_batches(
        _ClipMapper,
        fn_constructor_args=arguments,
        batch_size=rows,
        batch_format="numpy",
        compute=ray.data.ActorPoolStrategy(size=_options.integer("actors", actors, 1)),
        num_gpus=num_gpus,
        **ray_options,
    )


class _ClipMapper:
    """Decodes clips and runs the model on them. One actor owns it."""

    def __init__(
        self,
        make_model: Callable[[str], Model],
        transform: Transform | None,
        batch_size: int,
        is_skipping: bool,
        reading: dict[str, Any],
    ) -> None:
        # Ray shows an actor only its own GPU.
        device = "cuda:0" if ray.get_gpu_ids() else "cpu"
        self._model = make_model(device)
        self._transform = transform
        self._batch_size = batch_size
        self._is_skipping = is_skipping
        self._reading = reading | {"device": device}

    def __call__(self, rows: Columns) -> Iterator[Columns]:
        clips, size = _clips_in(rows), self._batch_size
        parts = [slice(first, first + size) for first in range(0, len(clips), size)]
        # Ray may call again after an error, and that call must not get this one's batches. The
        # decoders themselves are the process's, and stay warm.
        with contextlib.closing(ClipDecoder(self._transform, **self._reading)) as decoder:
            for part in parts[:_BATCHES_AHEAD]:
                decoder.submit(clips[part])
            for coming, part in enumerate(parts, _BATCHES_AHEAD):
                if coming < len(parts):
                    decoder.submit(clips[parts[coming]])
                batch, failures = decoder.take()
                decoder.warn_of_damaged_files()
                for error in failures.values():
                    _skip_or_raise(self._is_skipping, "A clip", error)
                if good := [row for row in range(batch.shape[0]) if row not in failures]:
                    columns = {name: values[part] for name, values in rows.items()}
                    columns |= _result_columns(self._model(batch), batch.shape[0])
                    yield {name: _select(values, good) for name, values in columns.items()}


def _resources() -> dict[str, float]:
    if not ray.is_initialized():
        ray.init()
    return dict(ray.cluster_resources())


def _list_videos(paths: Path | Iterable[Path]) -> list[bytes]:
    """Absolute paths, because a worker has another working directory."""
    if not isinstance(paths, (str, bytes, os.PathLike)):
        files = list(map(encode_path, paths))
        if not files:
            raise InvalidArgument("read_clips() needs at least one path")
    elif os.path.isdir(path := encode_path(paths)):
        # With no video file in it, it may be a folder of pictures.
        files = list(_videos_below(path, set())) or [path]
    elif os.path.exists(path):
        files = [path]
    else:
        raise NoSuchFile(f"There is no file or folder at {os.fsdecode(path)!r}. Check the path.")
    folder = os.getcwdb()
    return [os.path.join(folder, file) for file in files]


def _videos_below(folder: bytes, seen: set[bytes]) -> Iterator[bytes]:
    """Links are followed, and `seen` keeps them from leading to a folder twice."""
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder  # Opening it as a video fails too, and says why.
        return
    for entry in entries:
        if entry.name.startswith(b"."):
            continue
        if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
            yield from _videos_below(entry.path, seen)
        elif os.path.splitext(entry.name)[1].lower() in _SUFFIXES:
            yield entry.path


def _as_text(path: bytes) -> str:
    try:
        return path.decode()
    except UnicodeDecodeError:
        raise BadFile(f"Ray's tables hold only names in UTF-8: rename {path!r}") from None


def _skip_or_raise(is_skipping: bool, what: str, error: Exception) -> None:
    if not is_skipping:
        raise error
    log_skipped(what, error)


def _clips_in(rows: Columns) -> list[Clip]:
    if "path" not in rows:
        raise InvalidArgument(f"Clips need a column called 'path', but these have {list(rows)}")
    fields = [name for name in ("path", "frames", "times", "crop", "flip") if name in rows]
    return [Clip(**{name: rows[name][row] for name in fields}) for row in range(len(rows["path"]))]


def _result_columns(result: Any, count: int) -> Columns:
    named = result if isinstance(result, Mapping) else {"result": result}
    columns = {name: _on_host(values) for name, values in named.items()}
    for name, values in columns.items():
        shape = (len(values),) if isinstance(values, list) else values.shape
        if shape[:1] != (count,):
            raise InvalidArgument(
                f"The model must give an item for each of its {count} clips, but {name!r} has the "
                f"shape {shape}. For several results, return a dict."
            )
    return columns


def _on_host(values: Any) -> Any:
    if isinstance(values, list):
        return [_on_host(each) if hasattr(each, "__dlpack__") else each for each in values]
    if hasattr(values, "detach"):  # NumPy has no bfloat16.
        tensor = values.detach().cpu()
        return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    if isinstance(values, tuple):  # Its items would pass for those of as many clips.
        raise TypeError("The model returned a tuple. For several results, return a dict.")
    return values.get() if hasattr(values, "__cuda_array_interface__") else numpy.asarray(values)


def _select(values: Any, rows: list[int]) -> Any:

    return [values[row] for row in rows] if isinstance(values, list) else values[rows]
