import os
from pathlib import Path

import pytest


def need(*files):
    """Skip the test unless these public files are in the folder that SWEEPS_DATA names."""
    folder = os.environ.get("SWEEPS_DATA")
    for file in files:
        if not folder or not Path(folder, file.name).exists():
            pytest.skip(f"needs {file.name} in the folder that SWEEPS_DATA names")
