"""The tests run against the GStreamer that was asked for."""

import os

import pytest

from harness.runtime import gstreamer_version

WANTED = os.environ.get("CUDAIPC_GSTREAMER")


@pytest.mark.skipif(not WANTED, reason="CUDAIPC_GSTREAMER is not set")
def test_the_selected_gstreamer_is_the_one_that_runs():
    assert gstreamer_version().startswith(f"{WANTED}.")
