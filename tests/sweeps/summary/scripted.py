"""Real sweeps of a regressor whose errors the test dictates, so that the right answers are known."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import ClassVar
from zlib import crc32

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

import sweeps
from ssrmodels import GridCV
from ssrmodels.core.parameters import Parameter
from tests.sweeps.sweeping import drive, run

GRID = {"sigma2": [1.0, 4.0], "C": [0.25, 4.0, 64.0]}
AWKWARD = ["a_b & <i>50%</i> {x}", "=1+1", "[1] *x* | $y$ \\z #~^", "_ν-σ² -- 中 'é\""]


def luck(*keys):
    """A number between -1 and 1 that depends on the keys alone."""
    return np.sin(crc32(repr(keys).encode()))


def bowl(cell):
    """Least inside the grid, with luck that methods share and luck of each cell's own."""
    shape = 1 + 0.05 * np.log(cell.C / 4) ** 2 + 0.1 * np.log(cell.sigma2) ** 2
    shared = 0.05 * 3.0 ** (cell.dataset % 5) * np.exp(0.4 * luck(cell.dataset, cell.replication))
    return shape * shared * np.exp(0.1 * luck(cell.method) + 0.2 * luck(*vars(cell).values()))


class Scripted(RegressorMixin, BaseEstimator):
    """Its test MSE is `error(cell)`, and its CV error is proportional to that with `cell.test` false."""

    parameters: ClassVar = {
        "sigma2": Parameter(regularises=1),
        "C": Parameter(regularises=-1),
        "nu": Parameter(regularises=1, closed=True, high=1),
    }

    def __init__(self, method="", error=bowl, sigma2=1.0, C=1.0, nu=0.5, other=0):
        self.method, self.error = method, error
        self.sigma2, self.C, self.nu, self.other = sigma2, C, nu, other

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        dataset, replication, test, noise, rest = np.asarray(X).T
        where = {"dataset": int(dataset[0]), "replication": int(replication[0]), "method": self.method}
        values = {"sigma2": self.sigma2, "C": self.C, "nu": self.nu, "other": self.other}
        held_out, tested = (self.error(SimpleNamespace(**where, **values, test=t)) for t in (False, True))
        return rest + noise * (1 + np.sqrt(np.where(test, tested, held_out)))


@dataclass(frozen=True)
class Draw:
    """Eight training rows and four test rows, which tell `Scripted` where they are from."""

    dataset: int
    hidden: int = 0

    def __call__(self, streams, replication):
        rng, test = streams(replication), np.arange(12) >= 8
        y, noise = rng.normal(size=(2, 12))
        y[test], noise[test] = y[0] + np.arange(4), [1, -1, -1, 1]
        X = np.c_[np.tile([self.dataset, replication], (12, 1)), test, noise, y - noise]
        return sweeps.Sample(X[~test], y[~test], X[test], y[test], n_hidden=self.hidden)


def scripted(datasets=None, methods=None, replications=6, error=bowl, **settings):
    """`datasets` maps names to options of `DataSet`, and `methods` maps names to grids."""
    data = {}
    for number, (name, options) in enumerate((datasets or {"d": {}}).items()):
        options = dict(options)
        data[name] = sweeps.DataSet(Draw(number, options.pop("hidden", 0)), **options)
    searches = {
        name: GridCV(Scripted(name, error), grid, scale=False) if grid else Scripted(name, error)
        for name, grid in (methods or {"A": {}, "B": {}}).items()
    }
    return sweeps.Sweep(data, searches, replications, folds=2, **settings)


def interrupted(sweep, out):
    """The folder after Ctrl-C, once the sweep is recorded and before it has computed anything."""

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        drive(patch, stop)
        with pytest.raises(KeyboardInterrupt):
            run(sweep, out)
    return sweeps.load(out)
