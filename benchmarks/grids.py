"""Grids on real data

Each model's default grid is cross-validated over 10 folds by `GridCV.fit`, on one thread, on standardised UCI sets.
Our time includes the kernels, the optimality checks and the final fit. The peer is the faster of libsvm, called
directly on precomputed kernels at its default tolerance, and oneDAL, where it installs and the set has 1,000 rows.

So that it finishes, the peer is timed on one fold, and past 1,000 rows on a third of the cells or, in a large grid,
a ninth. Its time is scaled up, and its kernels are not counted.
It is stopped once it is 60 times slower, so 60 is a lower bound.

`S3VR` and `LapSVR` keep a fifth of the labels. `S3VR` has a fixed SVR as its pilot, and the peer is given the
pseudo-labels. For `LapSVR` the peer is libsvm on the graph's kernel, whose making is counted on both sides.

The solver's constants were chosen on auto-mpg, concrete, airfoil, red-wine and abalone. The other sets are fresh.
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
from ssrmodels import S3VR, SVR, GridCV, LapSVR, Model, NuSVR
from ssrmodels.core.kernels import Kernel
from ssrmodels.core.splits import Splits

_MOST = 60


def _loop(search: GridCV, X: np.ndarray, y: np.ndarray, most: float, onedal: bool) -> float:
    """The peer's seconds for the whole grid, or `most` if they are more."""
    model, known = search.estimator, np.isfinite(y)
    labelled, train = np.flatnonzero(known), search.folds_ != 0
    cells = list(ParameterGrid({axis.name: axis.values for axis in search.grid().axes}))
    stride = 1 if len(y) <= 1000 else 3 if len(cells) < 200 else 9
    # A diagonal pattern meets every value of every parameter about equally often.
    sampled = [
        c for c in cells if sum(axis.values.index(c[axis.name]) for axis in search.grid().axes) % stride == 0
    ]
    if isinstance(model, S3VR):
        y = np.where(known, y, model.pilot.fit(X[train], y[train]).predict(X))
    total, factor = 0.0, search.cv * len(cells) / len(sampled)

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
    search = GridCV(model, scale=False)
    ours = seconds(lambda: search.fit(X, y))
    assert np.isfinite(search.cv_results_["cv_mse"]).all()
    theirs = _loop(search, X, y, _MOST * ours, onedal=False)
    if len(y) > 1000 and "oneDAL" in peers.on_features() and not isinstance(model, LapSVR):
        theirs = _loop(search, X, y, theirs, onedal=True)
    return ours, theirs


MODELS = (SVR(), NuSVR(), S3VR(pilot=SVR()), LapSVR())


def run() -> Iterator[Figure]:
    with threadpool_limits(1):
        for model in MODELS:
            yield from over_sets(type(model).__name__, {name: measure(model, name) for name in SETS}, 30, 5)
