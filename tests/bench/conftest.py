"""What the tests of the benchmark share."""

import pytest


@pytest.fixture
def modules(tmp_path, monkeypatch):
    """A folder whose modules the benchmark finds before the installed ones."""
    folder = tmp_path / "modules"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    return folder
