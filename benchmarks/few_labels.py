"""Accuracy with few labels

The suite is 35 real data sets: the [UCI sets](data.md#public-data) but `cooling`, Corn's protein and oil, and 21 tables
from R packages, which `benchmarks/suite.py` names. Each draw takes 30 or 100 labels at random (Corn: at most 60), and
up to 250 other rows that are both unlabelled and tested. A figure is the geometric mean, over the sets, of a ratio of
mean test MSEs on the same draws: four at 30 labels and two at 100. `sweeps compare`, with its default models, and the
intervals have only the first draw, and so has CatBoost on Corn. A few large gains pull a geometric mean down, so the
median set stands beside it. `GPAverage`'s priors were set on 17 of these sets and 21 others.

- The peers are `RidgeCV`, scikit-learn's Gaussian process (Matérn 5/2 and white noise, with a length for each feature
  up to 25), and the default `ExtraTreesRegressor` and CatBoost.
- On spectra, PLS has SNV, a derivative and its number of components chosen by cross-validation. There are two draws.
- Intervals are set against CV+ around `GridAverageCV(SVR())` by the interval score: the width, plus 20 times any miss.
- Suggested rows come from a pool of up to 200, and are tested on other rows, in eight draws.
"""

import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.figure import Figure
from benchmarks.suite import SPECTRA, SUITE, Draw, best_pls, cv_plus, load, peers
from ssrmodels import GPAverage, rows_to_label
from sweeps.compare import compare

DRAWS = {30: 4, 100: 2}
OURS = ("GPAverage", "sweeps compare")


def run() -> Iterator[Figure]:
    with Parallel(n_jobs=-1) as parallel:
        for labels in DRAWS:
            jobs = [(job, name, labels) for name in SUITE for job in (_peers, _average, _compare)]
            found = parallel(delayed(job)(name, labels) for job, name, labels in jobs)
            yield from _suite_figures(pd.DataFrame([row for rows in found for row in rows]), labels)
            ratios = parallel(delayed(_over_pls)(name, labels) for name in SPECTRA)
            yield _figure(f"GPAverage over PLS on spectra, {labels} labels", pd.Series(ratios, SPECTRA), 0.85)
        ratios = parallel(delayed(_suggested_over_random)(name) for name in SUITE)
        yield _figure("15 suggested labels after 15 random, over 30 random", pd.Series(ratios, SUITE), 0.8)


def _suite_figures(rows: pd.DataFrame, labels: int) -> Iterator[Figure]:
    table = rows.set_index(["set", "draw", "method"]).unstack()

    def over(metric: str, ours: str, peer: str) -> pd.Series:
        means = table[metric][[ours, peer]].dropna().groupby("set").mean()
        return means[ours] / means[peer]

    for ours in filter(table["mse"].columns.__contains__, OURS):
        work = f"{ours}, {labels} labels"
        ratios = pd.DataFrame({peer: over("mse", ours, peer) for peer in peers(1)})
        for peer in ratios:
            yield _figure(f"{work}, over {peer}", ratios[peer], 0.68)
        best = ratios.max(axis=1)
        yield _figure(f"{work}, over each set's best peer", best, 0.88)
        yield Figure(
            f"{work}, on its worst set",
            best.max(),
            "× the best peer's MSE",
            at_most=1.5,
            detail=best.idxmax(),
        )
        covered = 100 * table["covered"][ours].mean()
        yield Figure(f"{work}, 90% intervals cover", covered, "%", at_least=87, at_most=95)
        yield _figure(f"{work}, interval score over CV+'s", over("score", ours, "CV+"), 0.85, "× the score")
    faster = over("seconds", "CatBoost", "GPAverage")
    detail = f"median {faster.median():.2f}, least {faster.min():.2f}; {table['seconds']['GPAverage'].median():.2f} s"
    yield Figure(
        f"GPAverage, {labels} labels, speed against CatBoost", gmean(faster), at_least=1, detail=detail
    )


def _figure(work: str, ratios: pd.Series, at_most: float, unit: str = "× the MSE") -> Figure:
    detail = f"median {ratios.median():.2f}, lower on {(ratios < 1).sum()} of {len(ratios)}"
    return Figure(work, gmean(ratios), unit, at_most=at_most, detail=detail)


def _peers(name: str, labels: int) -> list[dict]:
    warnings.simplefilter("ignore")
    rows = []
    for number in range(DRAWS[labels]):
        draw = Draw.of(name, labels, number)
        for method, model in peers(draw.X.shape[1]).items():
            if not (method == "CatBoost" and name in SPECTRA and number):  # There a fit takes half a minute.
                start = time.process_time()
                mse = draw.mse(model.fit(draw.X, draw.y).predict(draw.X_test))
                rows.append(_row(name, number, method, mse=mse, seconds=time.process_time() - start))
    return rows


def _average(name: str, labels: int) -> list[dict]:
    first = Draw.of(name, labels, 0)
    GPAverage(n_draws=1).fit(first.X[:5], first.y[:5])  # Loads the compiled code.
    rows = [_row(name, 0, "CV+", **_intervals(first, *cv_plus(first)))]
    for number in range(DRAWS[labels]):
        draw, start = Draw.of(name, labels, number), time.process_time()
        model = GPAverage(random_state=number).fit(*draw.with_unlabelled())
        found = {"mse": draw.mse(model.predict(draw.X_test)), "seconds": time.process_time() - start}
        bounds = _intervals(draw, *model.predict_bounds(draw.X_test)) if number == 0 else {}
        rows.append(_row(name, number, "GPAverage", **found, **bounds))
    return rows


def _compare(name: str, labels: int) -> list[dict]:
    draw = Draw.of(name, labels, 0)
    X, y = draw.with_unlabelled()
    with tempfile.TemporaryDirectory() as scratch:
        # Numbered columns would be taken for a spectrum's.
        names = [
            str(1100 + 2 * j) if name in SPECTRA else f"x{chr(97 + j // 26)}{chr(97 + j % 26)}"
            for j in range(X.shape[1])
        ]
        pd.DataFrame(X, columns=names).assign(y=y).to_csv(file := Path(scratch, "file.csv"), index=False)
        found = compare(file, "y", Path(scratch, "out"), executor="serial", report=False)
    blank = found.predictions[len(draw.y) :]
    bounds = _intervals(draw, blank.lower.to_numpy(), blank.upper.to_numpy())
    return [_row(name, 0, "sweeps compare", mse=draw.mse(blank.prediction.to_numpy()), **bounds)]


def _row(name: str, number: int, method: str, **metrics: float) -> dict:
    return {"set": name, "draw": number, "method": method, **metrics}


def _intervals(draw: Draw, lower: np.ndarray, upper: np.ndarray) -> dict[str, float]:
    miss = np.abs(draw.y_test - np.clip(draw.y_test, lower, upper))
    return {"covered": np.mean(miss == 0), "score": np.mean(upper - lower + 20 * miss)}


def _over_pls(name: str, labels: int) -> float:
    draws = [Draw.of(name, labels, number) for number in range(2)]
    ours = sum(draw.mse(GPAverage().fit(*draw.with_unlabelled()).predict(draw.X_test)) for draw in draws)
    return ours / sum(draw.mse(best_pls(draw)) for draw in draws)


def _suggested_over_random(name: str) -> float:
    (X, y), errors = load(name), np.zeros(2)
    for number in range(8):
        tested, pool = np.split(
            np.random.default_rng([7, number]).permutation(len(y)), [min(250, len(y) // 3)]
        )
        pool = pool[:215]
        chosen = rows_to_label(X[pool], np.where(np.arange(len(pool)) < 15, y[pool], np.nan), 15)
        for k, rows in enumerate((np.append(pool[:15], pool[chosen]), pool[:30])):
            errors[k] += np.mean((GPAverage().fit(X[rows], y[rows]).predict(X[tested]) - y[tested]) ** 2)
    return errors[0] / errors[1]
