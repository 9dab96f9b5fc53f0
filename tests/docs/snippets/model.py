# ruff: noqa: F401
import torch

import cudaipc

addresses = ["/tmp/clip", "/tmp/clip"]
steps = [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]
results = []
model = results.append

# SNIPPET

assert results and all(isinstance(result, torch.Tensor) for result in results)
