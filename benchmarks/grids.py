"""Grids on real data

Each model's default grid is cross-validated by `GridCV.fit`, on one thread, on standardised UCI sets. Our time
includes the kernels, the optimality checks and the final fit. The peer is the faster of libsvm, called directly on
precomputed kernels at its default tolerance, and oneDAL, where it installs and the set has 1,000 rows.

There are 10 folds. Past 700 rows both sides take only three of them, except for `LapSVR`, whose folds share a costly
kernel. The peer is timed on one fold and its kernels are not counted. Past 300 rows it fits a third of the cells or, in
a large grid, a ninth. Its time is scaled up, and it is stopped once it is 60 times slower, so 60 is a lower bound.

`S3VR` and `LapSVR` keep a fifth of the labels. `S3VR` has a fixed SVR as its pilot, and the peer is given the
pseudo-labels. For `LapSVR` the peer is libsvm on the graph's kernel, whose making is counted on both sides.

The solver's constants were chosen on auto-mpg, concrete, airfoil, red-wine, servo and wisconsin. Yacht and heating are
fresh. `NuSVR` stops at 1,000 rows, and the others at 1,600. `python -m benchmarks.grids` takes every model up to
abalone and power-plant, of 4,177 and 5,000 rows, which is far slower.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

import numpy as np
from sklearn.model_selection import ParameterGrid
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.data import SETS, standardised
from benchmarks.figure import Figure, once, over_sets, seconds
from ssrmodels import S3VR, SVR, GridCV, LapSVR, Model, NuSVR, warm_up
from ssrmodels.core.kernels import Kernel
from ssrmodels.core.splits import Splits

_MOST = 60


def _loop(search: GridCV, X: np.ndarray, y: np.ndarray, most: float, onedal: bool) -> float:
    """The peer's seconds for the whole grid, or `most` if they are more."""
    model, known = search.estimator, np.isfinite(y)
    labelled, train = np.flatnonzero(known), ~np.isin(np.arange(len(y)), search.cv[0][1])
    cells = list(ParameterGrid({axis.name: axis.values for axis in search.grid().axes}))
    stride = 1 if len(y) <= 300 else 3 if len(cells) < 200 else 9
    # A diagonal pattern meets every value of every parameter about equally often.
    sampled = [
        c for c in cells if sum(axis.values.index(c[axis.name]) for axis in search.grid().axes) % stride == 0
    ]
    if isinstance(model, S3VR):
        y = np.where(known, y, model.pilot.fit(X[train], y[train]).predict(X))
    total, factor = 0.0, len(search.cv) * len(cells) / len(sampled)

    def kernel_of(cell: dict) -> tuple[float, float]:
        return cell["sigma2"], cell.get("graph_weight", 0)

    splits, rows = Splits(X, y[None], known[None], labelled, labelled), train & np.isfinite(y)
    for (sigma2, graph_weight), group in groupby(sorted(sampled, key=kernel_of), kernel_of):
        if graph_weight:
            making, (K, _) = once(
                partial(LapSVR(graph_weight=graph_weight)._deformed, Kernel("rbf", sigma2), splits)
            )
            K, total = K[np.ix_(train[known], train[known])], total + making
        elif not onedal:
            K = peers.rbf(X[rows], X[rows], sigma2)
        fit: Callable = (
            partial(peers.onedal, X[rows], y[rows], sigma2)
            if onedal
            else partial(peers.libsvm_on_matrix, K, y[rows])
        )
        for cell in group:
            weight = {"weight": np.where(known, cell["C1"], cell["C2"])[rows]} if "C2" in cell else {}
            total += factor * once(partial(fit, cell.get("C", 1.0), cell.get("nu", 0), **weight))[0]
            if total > most:
                return most
    return total


def measure(model: Model, name: str) -> tuple[float, float]:
    """Our seconds, and the peer's."""
    X, y = standardised(name, SETS[name])
    if model.semi_supervised:
        y[len(y) // 5 :] = np.nan
    fold = np.where(np.isfinite(y), np.arange(len(y)) % 10, -1)
    count = 10 if len(y) <= 700 or isinstance(model, LapSVR) else 3
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]
    search = GridCV(model, cv=folds, scale=False)
    ours = seconds(lambda: search.fit(X, y), patience=0.1)
    assert np.isfinite(search.cv_results_["cv_mse"]).all()
    theirs = _loop(search, X, y, _MOST * ours, onedal=False)
    if len(y) > 1000 and "oneDAL" in peers.on_features() and not isinstance(model, LapSVR):
        theirs = _loop(search, X, y, theirs, onedal=True)
    return ours, theirs


GOALS = ((SVR(), 40), (NuSVR(), 30), (S3VR(pilot=SVR()), 30), (LapSVR(), 20))


def run(most_rows: int = 1600) -> Iterator[Figure]:
    warm_up()
    with threadpool_limits(1):
        for model, goal in GOALS:
            most = 1000 if isinstance(model, NuSVR) and most_rows < max(SETS.values()) else most_rows
            times = {name: measure(model, name) for name, rows in SETS.items() if rows <= most}
            yield from over_sets(type(model).__name__, times, goal, 5)


if __name__ == "__main__":
    print(*run(max(SETS.values())), sep="\n")
