"""Decodes, transforms and shares the video at argv[1] with an installed wheel and nothing else."""

import ctypes
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import cudaipc


def bytes_of(frame):
    with frame.download() as pixels:
        return ctypes.string_at(pixels.data_ptr(), math.prod(pixels.shape))


path = sys.argv[1]
with cudaipc.Video(path) as video, cudaipc.Video(path, device="cpu") as on_host:
    decoded = [bytes_of(frame) for frame in video]
    assert len(decoded) == len(video) > 0 and any(decoded[0])
    assert video.batch([0, 0], transform=cudaipc.Transform(width=32, height=16)).shape[2:] == (
        16,
        32,
    )
    batch = on_host.batch([0], transform=cudaipc.Transform(dtype="uint8", layout="HWC"))
    assert ctypes.string_at(batch.data_ptr(), len(decoded[0])) == bytes_of(on_host[0])
    decoder = video.decoder

# The decoder's library throws this, and the engine and the extension must catch it.
try:
    cudaipc.Video(__file__)
except cudaipc.BadFile as error:
    assert "holds no video" in str(error)
else:
    raise AssertionError("a text was taken for a video")

probed = json.loads(subprocess.check_output(["cudaipc", "probe", path, "--json"]))
assert probed["frames"] == len(decoded)
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    address = f"{folder}/socket"
    with subprocess.Popen(["cudaipc", "serve", path, address], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            with cudaipc.FrameStore(address) as store:
                assert [bytes_of(store[index]) for index in range(len(store))] == decoded
            subprocess.run(["cudaipc", "snapshot", address, f"{folder}/frame.png"], check=True)
            assert Path(folder, "frame.png").read_bytes().startswith(b"\x89PNG")
        finally:
            server.terminate()

mapped = Path("/proc/self/maps").read_text()
assert not [name for name in ("libgst", "libavcodec", "libhwy") if name in mapped]
print(f"The wheel decoded ({decoder}), transformed and shared {len(decoded)} frames.")
