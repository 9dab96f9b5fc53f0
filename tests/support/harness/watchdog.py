"""Every wait has a deadline, far beyond what a loaded machine needs."""

import os
import time

PATIENCE = float(os.environ.get("CUDAIPC_TEST_PATIENCE", "30"))


class Hang(AssertionError):
    """Something that had to happen did not."""


def wait_until(condition, what, timeout=PATIENCE):
    """Polls `condition` and returns its first true result. `what` may be a function."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Hang(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result
