"""A predictor whose mask is wherever the red of its input is above ImageNet's mean."""

import torch


def load_video_frames(video_path, image_size, offload_video_to_cpu, compute_device):
    raise NotImplementedError(f"The predictor's own loader was given {video_path!r}")


class VideoPredictor:
    image_size = 64

    def __init__(self, device):
        self.device = torch.device(device)

    @torch.inference_mode()
    def init_state(self, video_path, offload_video_to_cpu=False, offload_state_to_cpu=False):
        images, height, width = load_video_frames(
            video_path=video_path,
            image_size=self.image_size,
            offload_video_to_cpu=offload_video_to_cpu,
            compute_device=self.device,
        )
        state = {"images": images, "num_frames": len(images), "size": (height, width)}
        self._mask(state, 0)
        return state | {"offload_state_to_cpu": offload_state_to_cpu}

    @torch.inference_mode()
    def add_new_points_or_box(self, state, frame_idx, obj_id, points, labels):
        state["clicked"] = frame_idx, [obj_id], self._mask(state, frame_idx)
        return state["clicked"]

    @torch.inference_mode()
    def propagate_in_video(self, state, reverse=False):
        clicked, objects, _ = state["clicked"]
        yield state["clicked"]
        for index in range(state["num_frames"])[clicked :: -1 if reverse else 1][1:]:
            yield index, objects, self._mask(state, index)

    def _mask(self, state, index):
        return state["images"][index].to(self.device).float().unsqueeze(0)[:, :1]


def build_sam2_video_predictor(config_file, ckpt_path=None, device="cuda"):
    return VideoPredictor(device)
