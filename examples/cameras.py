"""Feeds many live cameras to one PyTorch model, in batches. Cameras may come and go.

gst-launch-1.0 videotestsrc is-live=true ! cudaipcsink2 address=/tmp/cam0 &
python cameras.py /tmp/cam0 /tmp/cam1
"""

import contextlib
import sys

import torch

import cudaipc

model = torch.nn.AdaptiveAvgPool3d(1)  # Stands in for a network: each picture's brightness.
prepare = cudaipc.Transform(width=224, height=224, fit="crop")

with (
    contextlib.suppress(KeyboardInterrupt),
    cudaipc.LiveBatcher(sys.argv[1:], transform=prepare) as cameras,
):
    for batch in cameras:
        results = model(torch.from_dlpack(batch)).flatten().tolist()
        for address, frame, result in zip(batch.addresses, batch.frames, results, strict=True):
            if frame is not None:
                print(f"{address!s} frame {frame.index}: {255 * result:.1f}", flush=True)
