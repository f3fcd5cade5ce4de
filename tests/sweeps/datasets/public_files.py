import os
from pathlib import Path

import pooch
import pytest


def need(*files):
    """Skip the test unless these public files are in the folder that SWEEPS_DATA names."""
    folder = os.environ.get("SWEEPS_DATA")
    for file in files:
        if not folder or not Path(folder, file.name).exists():
            pytest.skip(f"needs {file.name} in the folder that SWEEPS_DATA names")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """No test may reach a real address, even when a file that it expects is missing."""
    original = pooch.retrieve

    def guarded(url, *args, **options):
        assert url.startswith("http://127.0.0.1:"), f"a test tried to download {url}"
        return original(url, *args, **options)

    monkeypatch.setattr(pooch, "retrieve", guarded)
