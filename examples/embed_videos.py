"""Embeds every clip of a folder of videos, on all GPUs of a Ray cluster, and writes Parquet files.

python embed_videos.py /shared/videos /shared/embeddings

With no cluster running, it starts one on this machine.
"""

import sys
from typing import Any

import torch

import cudaipc
import cudaipc.ray


class Embedder:
    """Each actor makes one."""

    def __init__(self, device: str) -> None:
        # Stands in for a network: the mean colour of each quarter of a clip.
        self.model = torch.nn.AdaptiveAvgPool3d((1, 2, 2)).to(device)

    def __call__(self, batch: cudaipc.Batch) -> dict[str, Any]:
        clips = torch.from_dlpack(batch)  # (clips, frames, 3, 224, 224)
        with torch.inference_mode():
            return {"embedding": self.model(clips.transpose(1, 2)).flatten(1)}


videos, destination = sys.argv[1:]
prepare = cudaipc.Transform(width=224, height=224, fit="crop")
clips = cudaipc.ray.read_clips(videos, frames=8, stride=2, on_error="skip")
cudaipc.ray.map_clips(clips, Embedder, prepare, on_error="skip").write_parquet(destination)
