"""A user's study, with its own estimator, neighbouring module and data files, for runs in real processes.

Marks in a folder outside the study steer its estimator. They change when it works, and never its results.
"""

import sys
import time
from contextlib import contextmanager

import pandas as pd

COMMAND = [sys.executable, "-m", "sweeps.cli", "run", "sine.py"]

SCRIPT = """
import os, time
from pathlib import Path
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
import sweeps.plan.blocks
from ssrmodels import S3VR, SVR, GridCV, NuTWSVR
from sweeps import Sample, Sweep
import curves

# Many trials, however cheap.
sweeps.plan.blocks._LEAST_SECONDS = sweeps.plan.blocks._DRIVER_SECONDS = 1e-9
MARKS = {marks!r}
TABLE = np.random.default_rng(0).uniform(size=(200_000, 1))

def sine(rng):
    X = TABLE[rng.choice(len(TABLE), 30)]
    truth = curves.wave(X[:, 0]) + np.loadtxt(Path(__file__).parent / "offset.txt")
    y = truth + rng.normal(0, np.loadtxt("../data/noise.txt"), 30)
    y[15:] = np.nan
    return Sample(X, y, X_test=X, y_test=truth)

class Shrunk(RegressorMixin, BaseEstimator):
    def __init__(self, factor=1.0):
        self.factor = factor

    def fit(self, X, y):
        if os.path.exists(MARKS + "/slow"):
            os.makedirs(MARKS + "/working", exist_ok=True)
            time.sleep(0.1)
        while os.path.exists(MARKS + "/hold"):
            os.makedirs(MARKS + "/held", exist_ok=True)
            time.sleep(0.05)
        self.mean_ = self.factor * y.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)

svr = GridCV(SVR(), {{"C": [0.5, 4.0], "sigma2": [0.1, 1.0]}})
sweep = Sweep(
    data={{"sine": sine}},
    methods={{
        "SVR": svr,
        "S3VR": GridCV(S3VR(pilot=svr), {{"C1": [1.0, 8.0], "C2": [0.1, 1.0]}}),
        "twin": GridCV(NuTWSVR(), {{"C1": [0.1, 1.0], "nu": [0.2, 0.5]}}),
        "shrunk": GridCV(Shrunk(), {{"factor": [0.9, 1.0]}}),
    }},
    replications=12, folds=3,
)

if __name__ == "__main__":
    sweep.run("results/sine")
"""


def write_study(parent, marks):
    files = {
        "study/sine.py": SCRIPT.format(marks=str(marks)),
        "study/curves.py": "import numpy as np\n\ndef wave(x):\n    return np.sin(np.pi * x)\n",
        "study/offset.txt": "1.0",
        "data/noise.txt": "0.3",
    }
    for name, text in files.items():
        (parent / name).parent.mkdir(parents=True, exist_ok=True)
        (parent / name).write_text(text)
    return parent / "study"


@contextmanager
def held(node):
    """Meanwhile, one of the study's methods waits on this node. Yields whether any has begun to."""
    marks = node.disk / "marks"
    marks.mkdir()
    marks.chmod(0o777)
    (marks / "hold").touch()
    yield (marks / "held").exists
    marks.rename(node.disk / f"marks-{time.monotonic_ns()}")


def assert_equal_results(folder, expected):
    for table, keys in (
        ("cells", ["method", "replication", "point"]),
        ("selected", ["method", "replication"]),
    ):
        ours, theirs = (
            pd.read_parquet(path / table)
            .drop(columns=["solver", "kkt", "finalist", "seconds"], errors="ignore")
            .sort_values(keys, ignore_index=True)
            for path in (folder, expected)
        )
        assert (theirs.status == "ok").all()
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6, atol=1e-9)


def hosts_that_worked(folder):
    return {host for file in folder.glob("timings/*.parquet") for host in _hosts_in(file)}


def _hosts_in(file):
    try:
        return pd.read_parquet(file).host
    except FileNotFoundError:  # A running sweep has replaced it.
        return []
