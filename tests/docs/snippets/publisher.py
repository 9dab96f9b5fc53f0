import torch

import cudaipc.torch

w, h, pts = 64, 48, 0
tensor = result = torch.zeros(h, w, 3, dtype=torch.uint8)
out = cudaipc.Publisher("/tmp/rgb", format="RGB", width=w, height=h)
frame = cudaipc.Publisher("/tmp/nv12", format="NV12", width=w, height=h).acquire()

# SNIPPET
