"""Today's build and the release's."""

import os
from pathlib import Path

import pytest

from builds import Build


@pytest.fixture(scope="session")
def today(runtime):
    return Build(runtime.build.resolve())


@pytest.fixture(scope="session")
def release():
    if "CUDAIPC_RELEASED_BUILD" not in os.environ:
        pytest.skip("needs the release: use ./run check-compat")
    return Build(Path(os.environ["CUDAIPC_RELEASED_BUILD"]).resolve())
