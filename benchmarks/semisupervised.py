"""Semi-supervised grids

Each model's default grid is cross-validated over 10 folds, with 20 labelled and 500 unlabelled rows, by `GridCV.fit`
on one thread. The plain loop makes a fresh fit of the same estimator for each fold and cell, and predicts the
held-out rows. So that it finishes, it is timed on one fold and multiplied by the number of folds, which are all the
same size. `S3LSSVR` and `S3KRR` have a 3-nearest-neighbour pilot here: with their default pilot, which the plain
loop would tune again for every cell, the ratio is larger.

The rows lie along a spiral, or fill Friedman's five-dimensional cube. The cube is `SSKR`'s worst case: under a narrow
kernel each row hangs on one label, so the folds' systems differ too much to share a factorisation.

`COREG`'s single fit, with its defaults on the spiral, is timed against a version that refits scikit-learn's
`KNeighborsRegressor` for each candidate. Both stop after 5 rounds, and must predict the same values.
"""

import runpy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits

from benchmarks.figure import Figure, once, seconds
from ssrmodels import COREG, S3KRR, S3LSSVR, SSKR, GridCV, LapRLS, LapSVR, Model, warm_up
from sweeps.datasets import synthetic

_REFERENCES = Path(__file__).parents[1] / "tests/ssrmodels/models/semi_supervised_references.py"


def run() -> Iterator[Figure]:
    pilot = KNeighborsRegressor(3)
    with threadpool_limits(1):
        warm_up()
        for model in (LapRLS(), LapSVR(), S3LSSVR(pilot=pilot), S3KRR(pilot=pilot), SSKR(), COREG()):
            yield from (_grid(model, function) for function in ("spiral", "friedman"))
        yield _coreg(*_rows("spiral"))


def _rows(function: str) -> tuple[np.ndarray, np.ndarray]:
    sample = synthetic(function, rows=520, labels=20).draw(np.random.default_rng, 0)
    X = np.asarray(sample.X)
    return (X - X.mean(axis=0)) / X.std(axis=0), np.asarray(sample.y)


def _grid(model: Model, function: str) -> Figure:
    X, y = _rows(function)
    search = GridCV(model, scale=False).fit(X, y)
    cells = ParameterGrid({axis.name: axis.values for axis in search.grid().axes})
    held = search.folds_ == 0
    # A graph model keeps its held-out rows, as unlabelled ones.
    rows = ~held | isinstance(model, LapRLS | LapSVR)
    X_train, y_train = X[rows], np.where(held, np.nan, y)[rows]

    def one_fold() -> None:
        for cell in cells:
            clone(model).set_params(**cell).fit(X_train, y_train).predict(X[held])

    ours, plain = seconds(lambda: search.fit(X, y)), search.cv * seconds(one_fold)
    detail = f"{len(cells)} cells: {ours * 1e3:.0f} ms against {plain:.2f} s for the plain loop"
    return Figure(
        f"{type(model).__name__}, default grid, {function}", plain / ours, at_least=10, detail=detail
    )


def _coreg(X: np.ndarray, y: np.ndarray) -> Figure:
    model, naive_coreg = COREG(max_iter=5), runpy.run_path(str(_REFERENCES))["naive_coreg"]
    naive, expected = once(lambda: naive_coreg(X, y, X, rounds=5))
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-9)
    ours = seconds(lambda: model.fit(X, y).predict(X))
    detail = f"{ours * 1e3:.2f} ms against {naive:.2f} s refitting scikit-learn's neighbours"
    return Figure("COREG, one fit and its predictions", naive / ours, at_least=20, detail=detail)
