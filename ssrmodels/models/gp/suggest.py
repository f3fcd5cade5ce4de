"""Which rows to label next: one by one, the row whose label would most lower the variance left in the others."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_consistent_length, check_random_state

from ssrmodels.core import limits
from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.models.gp.average import GPAverage
from ssrmodels.models.gp.chain import usual_kernel
from ssrmodels.models.gp.views import spectrum_columns, views
from ssrmodels.models.gp.wild import wild_rows

MOST_SUGGESTED = 1000
_POOL = 800
_LEAST_LABELS = 5
_DRAWS = 24


def rows_to_label(
    X: Any,
    y: Any,
    count: int,
    groups: Any = None,
    candidates: Any = None,
    spectrum: Any = "auto",
    random_state: Any = 0,
) -> Integers:
    """The positions of the unlabelled rows most worth measuring, best first, as a varied batch.

    Parameters:
        X: the features of all rows. A row with a gap, or one far from all others, is never chosen.
        y: their labels, with NaN for none. There need be no label at all.
        count: how many rows to choose. Fewer come back if fewer can be chosen.
        groups: a value for each row. At most one row of a group is chosen, and none of a group that has a label.
        candidates: a flag for each row that may be chosen. By default all may.
        spectrum, random_state: as for `GPAverage`.
    """
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= count <= MOST_SUGGESTED:
        raise ValueError(f"count must be a whole number from 1 to {MOST_SUGGESTED:,}, not {count!r}.")
    names = list(getattr(X, "columns", []))
    X = check_array(X, dtype=np.float64, ensure_all_finite=False)
    y = check_array(y, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan").ravel()
    check_consistent_length(X, y, groups, candidates)
    groups = np.arange(len(y)) if groups is None else _numbered(groups)
    known, sound = ~np.isnan(y), np.isfinite(X).all(axis=1)
    if sound.any():
        sound[sound] = known[sound] | ~wild_rows(X[sound])
    free = sound & ~np.isin(groups, groups[known]) & _flags(candidates, len(y))
    if not free.any():
        return np.arange(0)
    rng = check_random_state(random_state)
    pool = _pool(np.flatnonzero(free), groups, max(_POOL, count * 3 // 2), rng)
    rows = np.append(np.flatnonzero(known & sound), pool)
    with limits.blas_threads(len(rows), 2000):
        model = GPAverage(spectrum_columns(spectrum, X[rows], names), _DRAWS, random_state=rng)
        covariance, noise = _uncertainty(model, X[rows], y[rows])
        return pool[_greedy(covariance, noise, groups[pool], count)]


def _numbered(groups: Any) -> Integers:
    """A number for each group. A row without a group is one of its own."""
    numbers: dict[Any, int] = {}
    keys = [
        object() if str(group) in ("nan", "None", "<NA>") else group for group in np.asarray(groups).tolist()
    ]
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _flags(candidates: Any, rows: int) -> Flags:
    flags = np.ones(rows, dtype=bool) if candidates is None else np.asarray(candidates)
    if flags.dtype != bool or flags.ndim != 1:
        raise ValueError("candidates must hold True or False for each row.")
    return flags


def _pool(rows: Integers, groups: Integers, most: int, rng: np.random.RandomState) -> Integers:
    """A random sample of the rows, from as many groups as can be."""
    rows, repeats = rng.permutation(rows), np.ones(len(rows), dtype=bool)
    repeats[np.unique(groups[rows], return_index=True)[1]] = False
    return np.sort(rows[np.argsort(repeats, kind="stable")[:most]])


def _uncertainty(model: GPAverage, X: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The covariance of the unlabelled rows' true values, and their noise."""
    known = ~np.isnan(y)
    if known.sum() >= _LEAST_LABELS and np.ptp(y[known]):
        return model.fit(X, y)._mixture.covariance(X[~known])
    # Under one usual kernel it matters only where the labelled rows lie.
    view = views(X, np.ones(len(X), dtype=bool), model.spectrum)[0]
    kernel, blocks = usual_kernel(view), view.coordinates(X)
    covariance, noise = kernel(blocks, blocks)[0], kernel.variances(blocks)[1][0]
    for row in np.flatnonzero(known).tolist():
        _observe(covariance, noise, row)
    return covariance[np.ix_(~known, ~known)], noise[~known]


def _greedy(covariance: Floats, noise: Floats, groups: Integers, count: int) -> list[int]:
    chosen: list[int] = []
    free = np.ones(len(groups), dtype=bool)
    while len(chosen) < count and free.any():
        gain = np.vecdot(covariance, covariance) / (covariance.diagonal() + noise)
        chosen.append(best := int(np.where(free, gain, -np.inf).argmax()))
        free &= groups != groups[best]
        _observe(covariance, noise, best)
    return chosen


def _observe(covariance: Floats, noise: Floats, row: int) -> None:
    """Condition the covariance, in place, on a label at this row."""
    covariance -= np.outer(covariance[row], covariance[row] / (covariance[row, row] + noise[row]))
