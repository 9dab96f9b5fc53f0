"""Steps through the recordings of several cameras, and decodes ahead while the model runs.

python prefetch.py front.mp4 left.mp4 right.mp4
"""

import sys

import torch

import cudaipc

FRAMES, STRIDE = 4, 7  # Each step sees 4 frames of every camera, 7 apart.
AHEAD = 3  # The number of batches in flight.

paths = sys.argv[1:]
model = torch.nn.AdaptiveAvgPool3d(1)  # Stands in for a network: each picture's brightness.
prepare = cudaipc.Transform(width=224, height=224)

length = min(len(cudaipc.Video(path)) for path in paths)
span = (FRAMES - 1) * STRIDE + 1
steps = [range(first, first + span, STRIDE) for first in range(length - span + 1)]

with cudaipc.BatchDecoder(transform=prepare) as decoder:
    for indices in steps[:AHEAD]:
        decoder.submit(paths, [indices] * len(paths))
    for number, indices in enumerate(steps):
        clips = torch.from_dlpack(decoder.get())  # (cameras, FRAMES, 3, 224, 224)
        if number + AHEAD < len(steps):
            decoder.submit(paths, [steps[number + AHEAD]] * len(paths))
        results = model(clips).flatten(1).mean(1).tolist()
        print(f"frames {list(indices)}:", *(f"{255 * result:.2f}" for result in results))
