"""Small sweeps, and ways to compare what they store."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

from ssrmodels import SVR, GridCV
from sweeps import Sample, Sweep
from sweeps.run.executors import Executor
from sweeps.store import Store

ROOT = Path(__file__).parents[2]
KEYS = ["dataset", "method", "replication", "point"]


def sine(rng):
    X = rng.uniform(size=(24, 1))
    truth = 1 + np.sin(np.pi * X[:, 0])
    y = truth + rng.normal(0, 0.3, 24)
    y[12:] = np.nan
    return Sample(X, y, X_test=X, y_test=truth)


class Shifted(RegressorMixin, BaseEstimator):
    """Predicts the mean plus `shift`, and fails if that is above `limit`. `idle` changes nothing."""

    def __init__(self, shift=0.0, idle=0, limit=100.0):
        self.shift, self.idle, self.limit = shift, idle, limit

    def fit(self, X, y):
        if self.shift > self.limit:
            raise RuntimeError(f"a shift of {self.shift} is too far")
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_ + self.shift)


def svr(C=(0.25, 1, 4), **fixed):
    return GridCV(SVR(**fixed), {"C": list(C), "sigma2": [0.1, 1.0]})


def small(**settings):
    defaults = {"data": {"sine": sine}, "methods": {"SVR": svr()}, "replications": 3, "folds": 3}
    return Sweep(**defaults | settings)


def run(sweep, out, **options):
    return sweep.run(out, **{"executor": "serial", "progress": False} | options)


def computed(sweep, out, **options):
    """Run a sweep, and count the cells that it computed."""
    before = len(Store(out).manifest["runs"]) if Path(out, "sweep.json").exists() else 0
    return sum(entry["cells"] for entry in run(sweep, out, **options).manifest["runs"][before:])


def drive(patch, function):
    """Let `function(work, units, commit)` stand in for the executor. It is given a block for each unit."""

    def run(executor, work, take, commit, seconds, inline=False):
        units = []
        for block in iter(lambda: take(1), None):
            if block.witness:
                commit(work.run(block))
                continue
            for part in block.parts:
                alone = (
                    replace(part, replications=part.replications[[i]]) for i in range(len(part.replications))
                )
                units += [replace(block, parts=(each,)) for each in alone]
        if units:
            function(work, units, commit)

    patch.setattr(Executor, "run", run)


def raw(out, table):
    """A table as pandas reads it from the bare files."""
    frame = pd.read_parquet(Path(out, table))
    return frame.sort_values([key for key in KEYS if key in frame], ignore_index=True)


def sql(statement):
    with duckdb.connect() as connection:
        return connection.sql(statement).df()


def content(out):
    return {path: path.read_bytes() for path in Path(out).rglob("*") if path.is_file()}


def assert_equal_results(out, clean, without=()):
    """The active cells, the selections and their predictions are a clean run's, none lost or doubled."""
    ours, theirs = Store(out), Store(clean)
    for table in ("cells", "selected"):
        found, expected = (s.read(table).to_pandas().sort_values(KEYS) for s in (ours, theirs))
        assert not found.duplicated(KEYS).any()
        columns = expected.columns.drop(["solver", "kkt", "finalist", "n_support", *without])
        columns = [column for column in columns if not column.startswith("fit_")]
        found, expected = (frame[frame.active][columns].reset_index(drop=True) for frame in (found, expected))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5, atol=1e-6, check_dtype=False)
    assert not ours.read("predictions", KEYS).to_pandas().duplicated().any()
    found, expected = ours.predictions(), theirs.predictions()
    assert found.select(KEYS) == expected.select(KEYS)
    for column in ("prediction", "held_out"):
        for left, right in zip(found[column].to_pylist(), expected[column].to_pylist(), strict=True):
            np.testing.assert_allclose(left, right, atol=1e-5)
    assert ours.read("timings")["cells"].to_numpy().sum() >= len(ours.read("cells", ["point"]))


def command(*arguments, cwd=None):
    """The installed `sweeps` command, as a process."""
    program = shutil.which("sweeps", path=Path(sys.executable).parent)
    start = [program] if program else [sys.executable, "-m", "sweeps.cli"]
    return subprocess.run(
        [*start, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=600
    )
