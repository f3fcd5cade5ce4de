"""Averaged grids, curves and sheets

Every search has its default grid and 10 folds, and all methods see the same samples. Each figure is a ratio of
mean test MSEs, to that of `GridCV(SVR())`. The brackets hold a 95% bootstrap interval over the replications.
The weighting and the default grids were developed on seeds 0 and 1; these figures use another.

- Seok's two examples: 20 labels, noise of variance 0.1, 200 replications.
- The 13 UCI sets: 30 labels, 30% of the rows tested but at most 500, 30 random splits of each. The figure is the
  median of their ratios. It is left out unless `SWEEPS_DATA` is set, so that the benchmark downloads nothing unasked.
- Spiral, sheet and Friedman's function ([defined here](data.md#simulations)): 20 labels, 500 unlabelled rows,
  500 fresh test rows, noise of standard deviation 0.1 (Friedman: 1), 30 replications.
"""

import os
from collections.abc import Iterator, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.figure import Figure
from ssrmodels import SVR, GPAverage, GridAverageCV, GridCV, LapRLS, LapSVR
from ssrmodels.core.labels import fit_on
from sweeps.datasets import UCI_SETS, splits, synthetic, uci
from sweeps.spec.data import DataSet

SEED = 31415


def run(seed: int = SEED) -> Iterator[Figure]:
    tuned, averaged = GridCV(SVR()), GridAverageCV(SVR())
    graphs = {
        "GPAverage()": GPAverage(),
        "GridCV(LapRLS())": GridCV(LapRLS()),
        "GridCV(LapSVR())": GridCV(LapSVR()),
    }
    with threadpool_limits(1):
        for number, function in enumerate(("sine", "decay"), start=1):
            base, errors = _errors(synthetic(function, labels=20, sd=0.1**0.5), [tuned, averaged], 200, seed)
            yield _ratio(f"GridAverageCV(SVR()), Seok's Example {number}", base, errors, at_most=0.75)
        if os.environ.get("SWEEPS_DATA"):
            yield _real_data([tuned, averaged], seed)
        for function, sd, goal in (("spiral", 0.1, 0.25), ("sheet", 0.1, 0.5), ("friedman", 1, 1.1)):
            data = synthetic(function, rows=520, labels=20, sd=sd, test=500)
            base, *others = _errors(data, [tuned, *graphs.values()], 30, seed)
            for name, errors in zip(graphs, others, strict=True):
                yield _ratio(f"{name}, {function}", base, errors, at_most=goal)


def _errors(data: DataSet, searches: Sequence, replications: int, seed: int) -> np.ndarray:
    errors = np.empty((len(searches), replications))
    for replication in range(replications):
        sample = data.draw(lambda k: np.random.default_rng([seed, k]), replication)
        for row, search in enumerate(searches):
            fit_on(search.set_params(random_state=replication), sample.X, sample.y, sample.groups)
            errors[row, replication] = np.mean((search.predict(sample.X_test) - sample.y_test) ** 2)
    return errors


def _ratio(work: str, base: np.ndarray, errors: np.ndarray, at_most: float) -> Figure:
    resampled = np.random.default_rng(0).integers(len(base), size=(2000, len(base)))
    low, high = np.quantile(errors[resampled].sum(axis=1) / base[resampled].sum(axis=1), [0.025, 0.975])
    detail = f"MSE {errors.mean():.3g} against {base.mean():.3g} [{low:.2f}, {high:.2f}]"
    return Figure(work, errors.mean() / base.mean(), "× SVR's MSE", at_most=at_most, detail=detail)


def _real_data(searches: Sequence, seed: int) -> Figure:
    ratios = {}
    for name in UCI_SETS:
        source = uci(name)
        data = splits(source, labels=30, unlabeled=0, test=min(500, round(0.3 * len(source.rows.y))))
        base, errors = _errors(data, searches, 30, seed).mean(axis=1)
        ratios[name] = errors / base
    detail = ", ".join(f"{name} {ratios[name]:.2f}" for name in sorted(ratios, key=ratios.__getitem__))
    median = float(np.median(list(ratios.values())))
    return Figure("GridAverageCV(SVR()), median UCI set", median, "× SVR's MSE", at_most=0.96, detail=detail)
