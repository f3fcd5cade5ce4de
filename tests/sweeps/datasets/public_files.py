import os
from pathlib import Path

import pytest

from sweeps.datasets import download


def need(*files):
    """Skip the test unless these public files are in the folder that SWEEPS_DATA names."""
    folder = os.environ.get("SWEEPS_DATA")
    for file in files:
        if not folder or not Path(folder, file.name).exists():
            pytest.skip(f"needs {file.name} in the folder that SWEEPS_DATA names")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """No test may reach a real address, even when a file that it expects is missing."""
    original = download._download

    def guarded(file, path):
        assert file.url.startswith("http://127.0.0.1:"), f"a test tried to download {file.url}"
        original(file, path)

    monkeypatch.setattr(download, "_download", guarded)
