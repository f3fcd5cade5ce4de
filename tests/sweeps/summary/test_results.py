"""Results that stay open while their folder changes."""

import pandas as pd
import pytest

from ssrmodels import SVR, GridCV
from sweeps import Sweep, SweepError
from sweeps.datasets import synthetic
from tests.sweeps.summary import scripted


def run(out, C=(1, 4), replications=2, epsilon=0.1, more=(), **options):
    methods = {name: GridCV(SVR(epsilon=epsilon), {"C": C}) for name in ("SVR", *more)}
    sweep = Sweep({"sine": synthetic("sine", rows=20)}, methods, replications=replications, folds=3)
    return sweep.run(out, executor="serial", **options)


def test_open_results_keep_to_the_sweep_that_they_were_opened_on(tmp_path):
    first, untouched = run(tmp_path / "a"), run(tmp_path / "b")
    second = run(tmp_path / "a", C=(0.5, 4, 8), replications=3, more=["other"])
    assert (len(first.cells), len(second.cells)) == (4, 18)
    columns = ["replication", "C", "cv_mse"]
    pd.testing.assert_frame_equal(first.cells[columns], untouched.cells[columns], check_dtype=False)
    assert str(first.gap()) == str(untouched.gap())


def test_open_results_never_mix_with_redone_cells(tmp_path):
    first = run(tmp_path)
    run(tmp_path, epsilon=0.2, redo="SVR")
    with pytest.raises(SweepError, match="'SVR' was redone"):
        first.gap()


def test_a_grid_widened_by_a_run_that_stopped_leaves_nothing_tuned(tmp_path):
    scripted.run(scripted.scripted(None, {"A": {"C": [1, 4]}}, 2), tmp_path)
    results = scripted.interrupted(scripted.scripted(None, {"A": {"C": [1, 4, 16]}}, 2), tmp_path)
    assert len(results.cells) == 4
    assert results.table().frame[["n", "unfinished"]].values.tolist() == [[0, 2]]
