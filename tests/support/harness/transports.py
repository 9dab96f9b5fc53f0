"""The back ends that the suite runs over."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Transport:
    name: str
    driver: str  # "none", "sim" or "gpu"
    mode: str  # the sink's ipc-mode

    @property
    def cuda(self):
        return self.mode != "host"

    @property
    def memory(self):
        """Caps that name only the transport's own kind of memory."""
        return "video/x-raw(memory:CUDAMemory)" if self.cuda else "video/x-raw"


TRANSPORTS = {
    transport.name: transport
    for transport in (
        Transport("host", "none", "host"),
        Transport("sim-mmap", "sim", "mmap"),
        Transport("sim-legacy", "sim", "legacy"),
        Transport("gpu-mmap", "gpu", "mmap"),
        Transport("gpu-legacy", "gpu", "legacy"),
    )
}

# Selections for @pytest.mark.transports(*NAMES).
SIMULATED = ("sim-mmap", "sim-legacy")
GPU = ("gpu-mmap", "gpu-legacy")
CUDA = SIMULATED + GPU
NO_GPU = ("host", *SIMULATED)
QUICK = ("host", "sim-mmap")  # for behaviour that does not depend on the kind of memory
