import torch

import cudaipc

addresses = ["/tmp/cam0", "/tmp/cam1"]
frames = [cudaipc.FrameStore("/tmp/clip")[index] for index in range(2)]
prepare = cudaipc.Transform(width=640, height=640)
inputs = []


def model(tensor):
    inputs.append(tensor)
    return torch.tensor([[200.0, 200.0, 400.0, 400.0]])


# SNIPPET

assert [tensor.shape for tensor in inputs] == [(2, 3, 640, 640)]
