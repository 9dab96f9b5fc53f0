"""Runs programs that would look beyond this machine, such as Ray, where they can reach nothing."""

import functools
import subprocess

import pytest

NAMESPACES = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
# There is no route and no name server. `ip netns` keeps further networks under /run.
ENTER = """
ip link set lo up && hostname localhost && ip link add name one type veth peer name other &&
ip link delete one && { [ ! -e /etc/resolv.conf ] || mount --bind /dev/null /etc/resolv.conf; } &&
mount -t tmpfs tmpfs /run && exec "$@"
"""


@functools.cache
def _find():
    reason = ""
    for user in ([], ["--user", "--map-root-user"]):
        command = ["unshare", *user, *NAMESPACES, "sh", "-c", ENTER, "sh"]
        try:
            tried = subprocess.run([*command, "true"], capture_output=True, text=True, check=False)
        except FileNotFoundError as error:
            return None, str(error)
        if tried.returncode == 0:
            return command, ""
        reason = tried.stderr.strip()
    return None, reason


def own_network():
    """The start of a command line. Whatever its program starts ends with it."""
    command, reason = _find()
    if command is None:
        pytest.skip(f"needs a network namespace with veth devices: {reason}")
    return command
