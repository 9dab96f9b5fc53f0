"""Finds a target in any cameras, publishes its box, and saves the 5 s before it enters a zone.

gst-launch-1.0 videotestsrc is-live=true pattern=ball ! cudaipcsink2 address=/tmp/cam0 history=180 &
python analytics.py /tmp/cam0 /tmp/cam1 /tmp/cam2 /tmp/cam3 &
gst-launch-1.0 cudaipcsrc2 address=/tmp/cam0 ! video/x-raw \\
  ! cudaipcoverlay results=/tmp/cam0.results ! videoconvert ! autovideosink
"""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import cudaipc

ZONE = 0.8  # It is the part of each picture that lies right of this.
SAVE = 'cudaipc cat --last 5 -- "$0" | ffmpeg -v error -y -i - -pix_fmt yuv420p "file:$1"'


def detect(picture: torch.Tensor) -> list[list[int]]:
    """Stands in for a network: one box of x0, y0, x1 and y1 around all that is nearly white."""
    y, x = torch.nonzero(picture.amin(dim=0) > 0.9, as_tuple=True)
    return [[int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1]] if len(x) else []


def save(address: str, name: str) -> None:
    if subprocess.call(["bash", "-o", "pipefail", "-c", SAVE, address, name]) == 0:
        print(f"saved {name}", flush=True)


prepare = cudaipc.Transform(width=320, height=320, fit="letterbox")
with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
    results = [stack.enter_context(cudaipc.Publisher(f"{each}.results")) for each in sys.argv[1:]]
    recorder = stack.enter_context(ThreadPoolExecutor())
    was_in_zone = [False] * len(results)
    for batch in stack.enter_context(cudaipc.LiveBatcher(sys.argv[1:], transform=prepare)):
        pictures = torch.from_dlpack(batch)
        for row, (address, frame) in enumerate(zip(sys.argv[1:], batch.frames, strict=True)):
            if frame is None:
                continue
            boxes = [list(map(round, box)) for box in batch.to_source(row, detect(pictures[row]))]
            regions = [
                {"type": "target", "x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0}
                for x0, y0, x1, y1 in boxes
            ]
            results[row].publish(None, source=frame, meta={"GstVideoRegionOfInterestMeta": regions})
            is_in_zone = any(x1 > ZONE * frame.width for _, _, x1, _ in boxes)
            if is_in_zone and not was_in_zone[row]:
                recorder.submit(save, address, f"{Path(address).name}-{frame.index}.mp4")
            was_in_zone[row] = is_in_zone
