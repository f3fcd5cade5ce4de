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


LEAKY = np.random.default_rng(0).normal(size=(20, 2))
MISTAKES = {
    "'SVR', on the data set 'spoiled': X is NaN in row 3, column 0": spoiled("X", put(3, np.nan)),
    "X is infinite in row 20": spoiled("X", put(20, np.inf)),
    "X_test is infinite in row 1": spoiled("X_test", put(1, -np.inf)),
    "X_test is NaN in row 4": spoiled("X_test", put(4, np.nan)),
    "y_test is NaN or infinite in row 0": spoiled("y_test", lambda y: np.ma.masked_greater(y, -9)),
    "groups has a gap": spoiled("groups", lambda _: [None, *range(23)]),
    "sample_weight has the shape": spoiled("sample_weight", lambda _: [1, 2]),
    "y is infinite in row 2": spoiled("y", put(2, np.inf)),
    "y_test is NaN or infinite in row 5": spoiled("y_test", put(5, np.nan)),
    "'SVR', on the data set 'spoiled'.*label": spoiled("y", put(slice(1, None), np.nan)),
    r"X\[:, None\]": spoiled("X", np.ravel),
    "one value for each of 24 rows": spoiled("y", lambda y: y[:5]),
    "X has 1 features, but X_test has 2": spoiled("X_test", lambda X: np.hstack([X, X])),
    "X must be a dense array of real numbers": spoiled("X", lambda X: np.full(X.shape, "n/a")),
    "groups has the shape": spoiled("groups", lambda _: [1, 2]),
    "the same columns, in the same order": {"data": {"frames": frames}},
    "column 1 of X is the target itself": {"data": {"leak": Sample(LEAKY, LEAKY[:, 1], LEAKY, LEAKY[:, 1])}},
    "gave a tuple, not a Sample": {"data": {"pair": lambda rng: (1, 2)}},
    r"ZeroDivisionError.*test_definition.py, line \d+": {"data": {"broken": lambda rng: 1 / 0}},
    "two different samples from the same seed": {"data": {"loose": lambda _: sine(np.random.default_rng())}},
    "'table' is a ndarray": {"data": {"table": np.zeros((3, 2))}},
    "data must be a dictionary": {"data": [sine]},
    "methods must be a dictionary with at least one": {"methods": {}},
    "'mine' is <class": method(SVR),
    "'mine'.*grid for C is empty": method(GridCV(SVR(), {"C": []})),
    "'mine'.*is empty": method(GridCV(SVR(), {})),
    "'mine'.*gamma": method(GridCV(SVR(), {"gamma": [1]})),
    r"'mine'.*\bC\b.*-1": method(GridCV(SVR(), {"C": [1, -1]})),
    "'mine'.*nu.*1.5": method(GridCV(NuTWSVR(), {"nu": [1.5]})),
    "'mine'.*epsilon": method(SVR(epsilon=-1)),
    "'mine'.*no SVR parameter 'cost'": method(S3VR(pilot=GridCV(SVR(), {"cost": [1]}))),
    "replications must be a whole number": {"replications": 0},
    "folds must be a whole number of at least 2": {"folds": 1},
    "seed must be a whole number": {"seed": None},
    "solver must be": {"solver": "smo"},
    "no baseline 'SRV'. Did you mean 'SVR'": {"baseline": "SRV"},
    "no column to show 'mape'": {"show": ["mape"]},
    "label of 'SVR' must be text": {"labels": {"SVR": 1}},
    "'bias' has no better end": {"metrics": {"bias": Metric(np.dot, None)}, "scoring": "bias"},
    "Give published as": {"published": {"sine": {"SVR": 0.1}}},
    "'MSE' belongs to another column": {"metrics": {"MSE": Metric(np.subtract)}},
    "as Metric": {"metrics": {"worst": max}},
    "The metric 'each': it gave 48 numbers": {"metrics": {"each": Metric(np.subtract)}},
    "the limit is 10,000,000": {"replications": 10**12},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_refused_before_any_executor_starts(message, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "sweeps.run.executors.Executor.run", lambda *_, **__: pytest.fail("an executor was started")
    )
    with pytest.raises(SweepError, match=message) as caught:
        small(**MISTAKES[message]).run(tmp_path / "out")
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [{"executor": "dask"}, {"workers": 0}, {"timeout": -1}])
def test_a_bad_option_is_refused_before_anything_is_written(options, tmp_path):
    with pytest.raises(SweepError, match=next(iter(options))):
        small().run(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
