"""The tests run against the GStreamer that was asked for."""

import os
import subprocess

import pytest

WANTED = os.environ.get("CUDAIPC_GSTREAMER")


@pytest.mark.skipif(not WANTED, reason="CUDAIPC_GSTREAMER is not set")
def test_the_selected_gstreamer_is_the_one_that_runs():
    shown = subprocess.run(
        ["gst-launch-1.0", "--version"], capture_output=True, text=True, check=True
    )
    assert f"GStreamer {WANTED}." in shown.stdout
