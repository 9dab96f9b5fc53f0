"""A Ray cluster of two nodes, each in a network of its own, and the models that run on it.

Ray's workers import this module. Start the cluster only within networks.own_network().
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

HEAD, OTHER = "10.9.0.1", "10.9.0.2"
STORE_BYTES = 100 << 20


def environment(home):
    """Even with its statistics off, Ray asks which cloud it is in, unless it finds this file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONPATH": f"{Path(__file__).parent}:{os.environ.get('PYTHONPATH', '')}",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_prestart_worker_first_driver": "0",
        "RAY_enable_worker_prestart": "0",
    }


def start():
    """This process is the head's driver."""
    import ray

    assert not subprocess.check_output(["ip", "route"]), "Ray must find no way out"
    for command in (
        "netns add other",
        "link add name link type veth peer name link netns other",
        f"address add {HEAD}/24 dev link",
        "link set dev link up",
        f"-n other address add {OTHER}/24 dev link",
        "-n other link set dev link up",
        "-n other link set dev lo up",
    ):
        subprocess.run(["ip", *command.split()], check=True)
    options = {"num_cpus": 2, "object_store_memory": STORE_BYTES, "include_dashboard": False}
    head = ray.init("local", _node_ip_address=HEAD, _temp_dir="/run/ray", **options)
    address = head.address_info["gcs_address"]
    join = [f"--address={address}", f"--node-ip-address={OTHER}", "--disable-usage-stats"]
    join += ["--num-cpus=2", f"--object-store-memory={STORE_BYTES}"]
    ray_start = [sys.executable, "-m", "ray.scripts.scripts", "start"]
    in_other = ["nsenter", "--net=/run/netns/other"]
    subprocess.run([*in_other, *ray_start, *join], stdout=sys.stderr, check=True)


def bytes_between_nodes():
    (link,) = json.loads(subprocess.check_output(["ip", "-j", "-s", "link", "show", "dev", "link"]))
    return link["stats64"]["rx"]["bytes"] + link["stats64"]["tx"]["bytes"]


def pictures(device):
    return np.from_dlpack


class DiesOnce:
    """Gives each frame's mean. On the head node it is killed at its third batch, once."""

    def __init__(self, folder, device):
        import ray

        self.folder, self.node, self.calls = folder, ray.util.get_node_ip_address(), 0
        (folder / f"model {self.node} {device} {os.getpid()}").touch()
        # Neither node may finish the work before the other has begun.
        while len({path.name.split()[1] for path in folder.glob("model *")}) < 2:
            time.sleep(0.05)

    def __call__(self, batch):
        self.calls += 1
        if (self.node, self.calls) == (HEAD, 3) and not (self.folder / "killed").exists():
            (self.folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        means = np.from_dlpack(batch).mean(axis=(2, 3, 4))
        return {"means": means, "node": [self.node] * len(means)}
