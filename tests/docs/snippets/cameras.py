import sys


def model(tensor):
    assert tensor.shape == (2, 3, 640, 640)
    sys.exit()  # A batcher would wait for its cameras for ever.


# SNIPPET

raise AssertionError("The model was never called.")
