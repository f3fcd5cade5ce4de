"""Searches

Each search runs `SVR`'s default grid of 108 cells on the first 200 rows of standardised UCI sets, on one thread. The
peer is `GridSearchCV` over scikit-learn's `SVR`, with the same splitter and loss. It is timed on the first two splits,
and scaled up. The callable kernel is a Laplacian, with 12 values of C and 9 of ε.

Other libraries' regressors get the same grid, folds and cores on both sides.

For `n_jobs=2`, the yardstick is the rate at which two separate processes each finish the same search.
"""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.data import standardised
from benchmarks.figure import Figure, once, over_sets, seconds
from ssrmodels import SVR, GridCV, warm_up

SETS = ("yacht", "auto-mpg", "concrete")
C, WIDTHS = (np.array(SVR().default_grid()[name]) for name in ("C", "sigma2"))
FOLDS = KFold(10, shuffle=True, random_state=0)
_TIMED_SPLITS = 2


def laplacian(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return np.exp(cdist(A, B, "cityblock") / -A.shape[1])


def _against_scikit_learn(
    name: str, cv: Any = FOLDS, scoring: Any = None, kernel: Any = "rbf", pipeline: bool = False
) -> tuple[float, float]:
    X, y = standardised(name, 200)
    models = [SVR(kernel=kernel), svm.SVR(kernel=kernel)]
    grids = [{"C": C, "sigma2": WIDTHS}, {"C": C, "gamma": 1 / WIDTHS}]
    if callable(kernel):
        grids = [{"C": C, "epsilon": np.linspace(0.02, 0.34, 9)}] * 2
    if pipeline:
        models = [make_pipeline(StandardScaler(), model) for model in models]
        grids = [{f"svr__{key}": values for key, values in grid.items()} for grid in grids]
    ours = seconds(partial(GridCV(models[0], grids[0], cv=cv, scoring=scoring).fit, X, y))
    splits, score = list(cv.split(X)), f"neg_mean_{'absolute' if scoring else 'squared'}_error"
    # The middle splits, since a forward splitter's grow.
    timed = splits[(len(splits) - _TIMED_SPLITS) // 2 :][:_TIMED_SPLITS]
    peer = GridSearchCV(models[1], grids[1], cv=timed, scoring=score, refit=False)
    return ours, once(partial(peer.fit, X, y))[0] * len(splits) / _TIMED_SPLITS


def _other_library(model: Any, grid: dict[str, Any], n_jobs: int) -> tuple[float, float]:
    X, y = standardised("concrete", 1000)
    arguments = {"cv": KFold(5), "scoring": "neg_mean_squared_error", "n_jobs": n_jobs}
    searches = [kind(model, grid, **arguments) for kind in (GridCV, GridSearchCV)]
    # The first round starts the processes.
    ours, theirs = np.min(
        [[once(partial(search.fit, X, y))[0] for search in searches] for _ in range(3)], axis=0
    )
    return ours, theirs


def _one_search(name: str, n_jobs: int) -> float:
    X, y = standardised(name)
    with threadpool_limits(1):
        return seconds(partial(GridCV(SVR(), n_jobs=n_jobs).fit, X, y), patience=3)


def run() -> Iterator[Figure]:
    warm_up()
    with threadpool_limits(1):
        for work, goal, options in (
            ("selecting on MAE", 20, {"scoring": "mae"}),
            ("a loss given as a function", 20, {"scoring": mean_absolute_error}),
            ("a callable kernel", 20, {"kernel": laplacian}),
            ("a repeated splitter", 20, {"cv": RepeatedKFold(n_splits=5, n_repeats=4, random_state=0)}),
            ("a forward splitter", 20, {"cv": TimeSeriesSplit(10)}),
            ("a pipeline", 50, {"pipeline": True}),
        ):
            yield from over_sets(
                work, {name: _against_scikit_learn(name, **options) for name in SETS}, goal, goal / 2
            )
        others: dict[str, tuple[Any, Any]] = {
            "ridge": (make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": np.logspace(-3, 3, 20)}),
            "libsvm": (svm.SVR(), {"C": [0.3, 1, 3], "gamma": [0.03, 0.3]}),
            "forest": (RandomForestRegressor(10, random_state=0), {"max_depth": [4, 8, 16]}),
        }
        for cores in 1, 2:
            times = {name: _other_library(*search, cores) for name, search in others.items()}
            yield from over_sets(f"another library's regressor, n_jobs={cores}", times, 1, 1)
    for name in "auto-mpg", "concrete":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            apart = np.mean(list(pool.map(_one_search, [name] * 2, [1] * 2))) / 2
        together = _one_search(name, 2)
        detail = f"{together:.3g} s a search, against {apart:.3g} s"
        yield Figure(
            f"n_jobs=2 on {name}, of two processes' rate", 100 * apart / together, "%", 90, detail=detail
        )
