import torch
from sam2.build_sam import build_sam2_video_predictor

predictor = build_sam2_video_predictor("", device="cuda" if torch.cuda.is_available() else "cpu")

# SNIPPET
