"""Writes a small data set for train.py: videos of stripes that move up or down.

python make_videos.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

VIDEOS, FRAMES = 40, 24

chance = np.random.default_rng(0)
for label, direction in (("down", 1), ("up", -1)):
    folder = Path(sys.argv[1], label)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(VIDEOS):
        width, height = 2 * chance.integers(24, 40, 2)
        period, phase = chance.uniform(16, 24), chance.uniform(0, 24)
        with (folder / f"{number}.y4m").open("wb") as file:
            file.write(f"YUV4MPEG2 W{width} H{height} F25:1 C420\n".encode())
            for frame in range(FRAMES):
                rows = np.arange(height)[:, None] + phase - 1.5 * direction * frame
                luma = chance.normal(
                    128 + 70 * np.sin(2 * np.pi * rows / period), 8, (height, width)
                )
                file.write(b"FRAME\n" + luma.clip(16, 235).astype(np.uint8).tobytes())
                file.write(bytes([128]) * int(width * height // 2))
