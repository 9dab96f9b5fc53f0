"""Grey, Bayer and every type of tensor are byte-exact between GStreamer, C and Python."""

import contextlib
import ctypes
from dataclasses import dataclass

import numpy as np
import pytest

import cudaipc
import workers
from harness import GPU, QUICK, quoted
from harness.watchdog import PATIENCE
from reference import BAYER, GREY
from workers import Program, in_child

# fmt: off
ELEMENT_BYTES = {
    **dict.fromkeys(["bool", "int8", "uint8", "float4_e2m1fn_x2"], 1),
    **{f"float8_{kind}": 1 for kind in ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2",
                                        "e5m2fnuz", "e8m0fnu")},
    **dict.fromkeys(["int16", "uint16", "float16", "bfloat16"], 2),
    **dict.fromkeys(["int32", "uint32", "float32", "complex32"], 4),
    **dict.fromkeys(["int64", "uint64", "float64", "complex64"], 8),
    "complex128": 16,
}
# fmt: on
SHAPES = [(5,), (4, 7), (3, 1, 50), (2, 3, 1, 2, 1, 2, 1, 3), ()]
WIDTH, HEIGHT = 36, 5  # GStreamer does not pad such rows.


@dataclass
class Stream:
    name: str
    media: str
    fields: str
    dtype: str
    shape: tuple
    frames: list


def streams():
    random = np.random.default_rng(0)
    for name, depth in (GREY | BAYER).items():
        media, size = "video/x-raw" if name in GREY else "video/x-bayer", 1 + (depth > 8)
        fields = f"format={name},width={WIDTH},height={HEIGHT},framerate=0/1"
        frames = [random.bytes(WIDTH * HEIGHT * size) for _ in range(3)]
        yield Stream(name, media, fields, f"uint{8 * size}", (HEIGHT, WIDTH, 1), frames)
    for number, (name, size) in enumerate(ELEMENT_BYTES.items()):
        shape = SHAPES[number % len(SHAPES)]
        fields = f"type={name},dims=(int)<{','.join(map(str, shape))}>,dims-order=row-major"
        # The last has a row less.
        rows = [shape[0], shape[0], shape[0] - 1] if shape else [1] * 3
        frames = [random.bytes(count * int(np.prod(shape[1:])) * size) for count in rows]
        yield Stream(name, "tensor/strided", fields, name, shape, frames)


def relay_in_python(lab, stream, source, destination):
    with contextlib.ExitStack() as opened:
        frames = opened.enter_context(
            workers.subscriber(lab, address=source, connection_timeout=PATIENCE)
        )
        out = None
        for wanted in stream.frames:
            with frames.get(timeout=PATIENCE) as frame:
                # A copy keeps the CUDA context for the next stream, and that is slow to make again.
                lab.kept = frame.copy()
                copy = frame.download()
                assert ctypes.string_at(copy.data_ptr(), len(wanted)) == wanted, stream.name
                assert (frame.dtype, frame.shape[1:]) == (stream.dtype, stream.shape[1:])
                assert np.prod(frame.shape) * len(stream.frames[0]) == np.prod(stream.shape) * len(
                    wanted
                )
                if out is None:
                    kind = {"format": frame.format, "width": WIDTH, "height": HEIGHT}
                    if frame.format == "tensor":
                        kind = {"dtype": frame.dtype, "shape": frame.shape}
                    how = {
                        "ipc_mode": lab.transport.mode,
                        "wait_for_clients": 1,
                        "max_stall_ms": -1,
                    }
                    out = opened.enter_context(cudaipc.Publisher(destination, **kind, **how))
                out.publish(frame)
        assert next(frames, None) is None


def test_the_list_has_every_type_of_the_library(tmp_path):
    with pytest.raises(cudaipc.InvalidArgument, match="Use one of:") as refusal:
        cudaipc.Publisher(tmp_path / "socket", dtype="text", shape=(1,))
    assert set(str(refusal.value).partition("Use one of:")[2].split()) == set(ELEMENT_BYTES)


@pytest.mark.sanitize
@pytest.mark.transports(*QUICK, *GPU)
@pytest.mark.parametrize("first", ["c", "python"])
@in_child
def test_each_is_exact_from_gstreamer_through_c_and_python_and_back(lab, first):
    def address(stream, stage):
        return str(lab.folder / f"{stream.name}-{stage}")

    def sink(stream, stage):
        options = "wait-for-clients=1 max-stall-ms=-1 async=false enable-last-sample=false"
        return lab.sink(options, address(stream, stage), f"{stream.name}-{stage}")

    def source(stream, stage, io_mode):
        options = f"delivery=lossless io-mode={io_mode}"
        return lab.src(options, address(stream, stage), f"from-{stream.name}-{stage}")

    feeds, ends = [], []
    for stream in (cases := list(streams())):
        (lab.folder / f"{stream.name}.in").write_bytes(b"".join(stream.frames))
        feeds.append(
            f"filesrc location={stream.name}.in blocksize={len(stream.frames[0])} ! "
            f"capsfilter caps={quoted(f'{stream.media},{stream.fields}')} ! {sink(stream, 0)}"
        )
        # A relay in the transport's own memory, and then a download.
        feeds.append(
            f"{source(stream, 2, 'import' if first == 'c' else 'copy')} ! {sink(stream, 3)}"
        )
        ends.append(
            f"{source(stream, 3, 'import')} ! {stream.media} ! "
            f"filesink location={stream.name}.out async=false"
        )
    feeder = lab.process("feeder").launch(" ".join(feeds))
    recorder = lab.process("recorder").launch(" ".join(ends))
    in_c = int(first != "c")
    pairs = [address(stream, in_c + end) for stream in cases for end in (0, 1)]
    relay = Program(
        lab, lab.runtime.build / "tests/capi/c-peer", "relay", lab.transport.mode, *pairs
    )
    for stream in cases:
        relay_in_python(lab, stream, address(stream, 1 - in_c), address(stream, 2 - in_c))
    relay.finish()
    recorder.finish_at_eos()
    feeder.finish_at_eos()
    for stream in cases:
        written = (lab.folder / f"{stream.name}.out").read_bytes()
        assert written == b"".join(stream.frames), stream.name


@pytest.mark.transports("host")
@pytest.mark.parametrize(
    ("caps", "size", "words"),
    [
        (
            "tensor/strided,type=float32,dims=(int)<4,3>",
            13,
            "not a tensor of float32 with shape (4, 3)",
        ),
        (
            "tensor/strided,type=float32,dims=(int)<4,3>",
            60,
            "not a tensor of float32 with shape (4, 3)",
        ),
        ("tensor/strided,type=string,dims=(int)<4>", 4, "is not supported. Use one of"),
        ("tensor/strided,type=int8,dims=(int)<2,2>,dims-order=col-major", 4, "must be row-major"),
        ("application/x-cudaipc-results", 4, "has only metas"),
    ],
)
def test_the_sink_refuses_a_buffer_or_caps_that_are_no_tensor_of_its_own(lab, caps, size, words):
    source = f"fakesrc sizetype=fixed sizemax={size} ! capsfilter caps={quoted(caps)}"
    assert words in lab.process().launch(f"{source} ! {lab.sink()}").wait_for_error()
