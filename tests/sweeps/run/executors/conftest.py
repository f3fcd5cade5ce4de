import subprocess

import pytest

from tests.sweeps.run.executors.study import COMMAND, write_study


@pytest.fixture(scope="session")
def serial_results(tmp_path_factory):
    root = tmp_path_factory.mktemp("serial")
    study = write_study(root, root / "marks")
    subprocess.run([*COMMAND, "--executor", "serial"], cwd=study, check=True, capture_output=True)
    return study / "results/sine"
