"""Follows an object through a video file with SAM 2, from a click on one frame.

python track.py clip.mp4 FRAME X Y configs/sam2.1/sam2.1_hiera_t.yaml sam2.1_hiera_tiny.pt
"""

import sys

import torch
from sam2.build_sam import build_sam2_video_predictor

from cudaipc.torch import init_sam2_state

path, clicked, x, y, config, checkpoint = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
predictor = build_sam2_video_predictor(config, checkpoint, device=device)

# It returns at once, and holds a few frames at a time however long the video is.
state = init_sam2_state(predictor, path)
predictor.add_new_points_or_box(
    state, frame_idx=int(clicked), obj_id=1, points=[[float(x), float(y)]], labels=[1]
)
for reverse in (False, True):
    for index, _, masks in predictor.propagate_in_video(state, reverse=reverse):
        print(f"frame {index}: {int((masks[0] > 0).sum())} pixels", flush=True)
