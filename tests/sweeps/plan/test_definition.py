"""Mistakes are refused by name, before anything starts or is written."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ssrmodels import S3VR, SVR, GridCV, NuTWSVR
from sweeps import Metric, Sample, SweepError
from tests.sweeps.sweeping import sine, small


def spoiled(field, change):
    def generator(rng):
        sample = sine(rng)
        return replace(sample, **{field: change(np.array(getattr(sample, field)))})

    return {"data": {"spoiled": generator}}


def put(where, value):
    def change(array):
        array[where] = value
        return array

    return change


def method(search):
    return {"methods": {"mine": search}}


def frames(rng):
    table = pd.DataFrame(rng.normal(size=(9, 2)), columns=["a", "b"])
    return Sample(table, table.a, table[["b", "a"]], table.a)


MISTAKES = {
    "'spoiled': X is NaN or infinite in row 3, column 0": spoiled("X", put(3, np.nan)),
    "X is NaN or infinite in row 20": spoiled("X", put(20, np.inf)),
    "X_test is NaN or infinite in row 1": spoiled("X_test", put(1, -np.inf)),
    "y is infinite in row 2": spoiled("y", put(2, np.inf)),
    "y_test is NaN or infinite in row 5": spoiled("y_test", put(5, np.nan)),
    "'SVR', on the data set 'spoiled'.*label": spoiled("y", put(slice(1, None), np.nan)),
    r"X\[:, None\]": spoiled("X", np.ravel),
    "one value for each of 24 rows": spoiled("y", lambda y: y[:5]),
    "X has 1 features, but X_test has 2": spoiled("X_test", lambda X: np.hstack([X, X])),
    "X must be a dense array of real numbers": spoiled("X", lambda X: np.full(X.shape, "n/a")),
    "groups has the shape": spoiled("groups", lambda _: [1, 2]),
    "the same columns, in the same order": {"data": {"frames": frames}},
    "gave a tuple, not a Sample": {"data": {"pair": lambda rng: (1, 2)}},
    r"ZeroDivisionError.*test_definition.py, line \d+": {"data": {"broken": lambda rng: 1 / 0}},
    "two different samples from the same seed": {"data": {"loose": lambda _: sine(np.random.default_rng())}},
    "'table' is a ndarray": {"data": {"table": np.zeros((3, 2))}},
    "data must be a dictionary": {"data": [sine]},
    "methods must be a dictionary with at least one": {"methods": {}},
    "'mine' is <class": method(SVR),
    "'mine'.*grid for C is empty": method(GridCV(SVR(), {"C": []})),
    "'mine'.*is empty": method(GridCV(SVR(), {})),
    "'mine'.*no parameter 'gamma'": method(GridCV(SVR(), {"gamma": [1]})),
    r"'mine'.*\bC\b.*-1": method(GridCV(SVR(), {"C": [1, -1]})),
    "'mine'.*nu.*1.5": method(GridCV(NuTWSVR(), {"nu": [1.5]})),
    "'mine'.*epsilon": method(SVR(epsilon=-1)),
    "'mine'.*no parameter 'cost'": method(S3VR(pilot=GridCV(SVR(), {"cost": [1]}))),
    "replications must be a whole number": {"replications": 0},
    "folds must be a whole number of at least 2": {"folds": 1},
    "seed must be a whole number": {"seed": None},
    "solver must be": {"solver": "smo"},
    "baseline: there is no 'SRV'. Did you mean 'SVR'": {"baseline": "SRV"},
    "show: there is no 'rmse'": {"show": ["rmse"]},
    "Give published as": {"published": {"sine": {"SVR": 0.1}}},
    "'MSE' belongs to another column": {"metrics": {"MSE": Metric(np.subtract)}},
    "as Metric": {"metrics": {"worst": max}},
    "The metric 'each': it gave 48 numbers": {"metrics": {"each": Metric(np.subtract)}},
    "the limit is 10,000,000": {"replications": 10**12},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_refused_before_any_executor_starts(message, tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.run.runner.execute", lambda *_, **__: pytest.fail("an executor was started"))
    with pytest.raises(SweepError, match=message) as caught:
        small(**MISTAKES[message]).run(tmp_path / "out")
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [{"executor": "dask"}, {"workers": 0}, {"timeout": -1}])
def test_a_bad_option_is_refused_before_anything_is_written(options, tmp_path):
    with pytest.raises(SweepError, match=next(iter(options))):
        small().run(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
