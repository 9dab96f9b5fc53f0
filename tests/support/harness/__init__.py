"""Runs real pipelines in real processes, for pytest and for the chaos runner."""

from .checks import require_all_frames, require_losses_counted, require_words
from .lab import Lab, quoted, step
from .process import Process
from .runtime import Runtime, has_gpu
from .transports import CUDA, GPU, NO_GPU, QUICK, SIMULATED, TRANSPORTS, Transport
from .watchdog import Hang, wait_until

__all__ = [
    "CUDA",
    "GPU",
    "NO_GPU",
    "QUICK",
    "SIMULATED",
    "TRANSPORTS",
    "Hang",
    "Lab",
    "Process",
    "Runtime",
    "Transport",
    "has_gpu",
    "quoted",
    "require_all_frames",
    "require_losses_counted",
    "require_words",
    "step",
    "wait_until",
]
