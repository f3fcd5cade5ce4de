"""How long does a chemist wait?

The file holds 530 simulated spectra of 700 channels, 30 of them labelled. `sweeps compare` is timed as a new process,
from its start to its predictions and report.

scikit-learn can fit four of its models: PLS, kernel ridge regression, SVR, and S3VR as an SVR with sample weights. It
runs the same nested search on centred spectra, with the same grids and outer folds, through `GridSearchCV`. For S3VR
it is helped by hand: each kernel matrix is computed once, and each split's pilot is shared by all cells. Its time is
that of the search alone, and is set against our whole command for those four models.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks.figure import Figure, seconds
from benchmarks.spectra import spectra
from sweeps import load
from sweeps.compare import stored
from sweeps.compare.models import catalogue
from sweeps.compare.preparation import Preparation

INNER = KFold(5, shuffle=True, random_state=0)
OURS = catalogue(700, 5, Preparation())
EPSILON = OURS["SVR"].estimator.epsilon


def searches() -> dict[str, GridSearchCV]:
    def kernel(name: str, model: Any, **penalty: Any) -> tuple[Any, dict[str, Any]]:
        grid = penalty | {"gamma": 1 / np.array(OURS[name].param_grid["sigma2"])}
        scaled = TransformedTargetRegressor(model, transformer=StandardScaler(), check_inverse=False)
        return scaled, {f"regressor__{key}": values for key, values in grid.items()}

    search = partial(GridSearchCV, cv=INNER, scoring="neg_mean_squared_error", error_score="raise")
    ridges = 1 / np.array(OURS["KRR"].param_grid["C"])
    return {
        "PLS": search(PLSRegression(scale=False), OURS["PLS"].param_grid),
        "KRR": search(*kernel("KRR", KernelRidge(kernel="rbf"), alpha=ridges)),
        "SVR": search(*kernel("SVR", SVR(epsilon=EPSILON), C=OURS["SVR"].param_grid["C"])),
    }


def s3vr(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Tune on the labelled rows `train` and every unlabelled row, and predict the rows `test`."""
    grid, unlabelled = OURS["S3VR"].param_grid, np.flatnonzero(np.isnan(y))
    kernels = {sigma2: rbf_kernel(X, gamma=1 / sigma2) for sigma2 in grid["sigma2"]}
    cells = list(product(grid["sigma2"], grid["C1"], grid["C2"]))

    def predictions(known: np.ndarray, held: np.ndarray, cells: list[tuple[Any, Any, Any]]) -> np.ndarray:
        pseudo = searches()["SVR"].fit(X[known], y[known]).predict(X[unlabelled])
        rows, centre, spread = np.r_[known, unlabelled], y[known].mean(), y[known].std()
        z, found = (np.r_[y[known], pseudo] - centre) / spread, []
        for sigma2, C1, C2 in cells:
            K, weight = kernels[sigma2][:, rows], np.where(np.isnan(y[rows]), C2, C1)
            found.append(SVR(kernel="precomputed", epsilon=EPSILON).fit(K[rows], z, weight).predict(K[held]))
        return np.array(found) * spread + centre

    errors = sum(
        ((predictions(train[known], train[held], cells) - y[train[held]]) ** 2).sum(axis=1)
        for known, held in INNER.split(train)
    )
    return predictions(train, test, [cells[np.argmin(errors)]])[0]


def nested(X: np.ndarray, y: np.ndarray, folds: np.ndarray) -> pd.Series:
    """Each model's mean squared error over the outer folds."""
    errors = []
    for fold in range(folds.max() + 1):
        train, test = np.flatnonzero(np.isfinite(y) & (folds != fold)), np.flatnonzero(folds == fold)
        Z = (X - X[folds != fold].mean(axis=0)) / np.sqrt(X[folds != fold].var(axis=0).mean())
        found = {name: search.fit(Z[train], y[train]).predict(Z[test]) for name, search in searches().items()}
        found["S3VR"] = s3vr(Z, y, train, test)
        errors.append({name: np.mean((values - y[test]) ** 2) for name, values in found.items()})
    return pd.DataFrame(errors).mean()


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        spectra()[0].to_csv(Path(scratch, "nir.csv"), index=False)

        def command(line: str) -> float:
            words = [sys.executable, "-m", "sweeps.cli", *line.split()]
            return seconds(lambda: subprocess.run(words, cwd=scratch, check=True, capture_output=True), 1e-9)

        compare = "compare nir.csv --target protein"
        command(f"{compare} --unlabelled 10 --out warm")  # The solver is compiled once for each installation.
        yield Figure(
            "`sweeps compare`, 530 × 700, every model", command(f"{compare} --out all"), "s", at_most=15
        )
        yield Figure("`sweeps predict`, the same file", command("predict all nir.csv"), "s")
        ours = command(f"{compare} --models PLS,KRR,SVR,S3VR --preprocess centre --out four")
        our_errors = load(Path(scratch, "four")).selected.groupby("method").mse.mean()
        rows = pd.read_parquet(Path(scratch, "four", stored.TRAINING))

    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        errors = nested(rows.filter(like=": ").to_numpy(), rows.target.to_numpy(), rows.fold.to_numpy())
    theirs = time.perf_counter() - start
    both = ", ".join(
        f"{name} {our_errors[name] ** 0.5:.2f} and {errors[name] ** 0.5:.2f}" for name in errors.index
    )
    detail = f"{ours:.1f} s against {theirs:.0f} s; the RMSEs are {both}"
    yield Figure("the same nested search through scikit-learn", theirs / ours, at_least=10, detail=detail)
