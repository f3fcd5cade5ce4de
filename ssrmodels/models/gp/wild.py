"""Values and rows that lie so far from the rest that they must not set a scale, or be worth a measurement."""

import numpy as np

from ssrmodels.core.arrays import Flags, Floats
from ssrmodels.core.kernels import squared_distances

_NEIGHBOURS = 5
_MOST_COMPARED = 500
_LEAST_FOR_A_PATTERN = 12


def tamed(values: Floats, fence: float = 3.0) -> Floats:
    """Each column, drawn in to `fence` spans outside its middle nine tenths. One that is nearly constant stays."""
    ordered, cut = np.sort(values, axis=0), (len(values) + 12) // 20
    low, high = ordered[cut], ordered[-1 - cut]
    margin = np.where(high > low, fence * (high - low), np.inf)
    return np.clip(values, low - margin, high + margin)


def wild_rows(X: Floats) -> Flags:
    """Rows that a gulf parts from the rest: in a column, in distance to their neighbours, or from the usual pattern."""
    X = X[:, ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)]  # A rare category is no fault.
    wild = np.asarray((_past_a_gulf(X) | _past_a_gulf(-X)).any(axis=1))
    others = np.flatnonzero(~wild)[:: len(X) // _MOST_COMPARED + 1]
    if X.shape[1] < 2 or len(others) < 4 * _NEIGHBOURS:
        return wild
    usual = tamed(X - X[others[0]])
    U = (X - X[others[0]] - usual.mean(axis=0)) / usual.std(axis=0)
    parts = (squared_distances(U[others], part) for part in np.array_split(U, len(U) // 4096 + 1))
    reach = np.concatenate([np.partition(part, _NEIGHBOURS, axis=0)[_NEIGHBOURS] for part in parts])
    # Each half of the rows is set against the other half's principal components, which it has had no part in.
    off, half = np.zeros(len(U)), np.isin(np.arange(len(U)), others[::2])
    for rows in (half, ~half) if X.shape[1] >= _LEAST_FOR_A_PATTERN else ():
        basis = U[others[~rows[others]]]
        axes = np.linalg.svd(basis, full_matrices=False)[2][: min(basis.shape) // 4]
        off[rows] = np.square(U[rows] - U[rows] @ axes.T @ axes).sum(axis=1)
    return wild | _past_a_gulf(np.sqrt(np.column_stack([reach + 0.1, off + 1e-6])), 0.0).any(axis=1)


def _past_a_gulf(X: Floats, start: float | None = None) -> Flags:
    """The values in a column's top fifth that lie past a gap of twice the span from `start` to the gap.

    Several different values past it are a population of their own, unless the gap is ten times wider still.
    """
    ordered, first = np.sort(X, axis=0), max(4, len(X) * 4 // 5)
    if first >= len(X):
        return np.zeros(X.shape, dtype=bool)
    below, above = ordered[first - 1 : -1], ordered[first:]
    span = below - (ordered[len(X) // 20] if start is None else start)
    several = np.cumsum((above > below)[::-1], axis=0)[::-1] >= _NEIGHBOURS
    gulf = (above - below > np.where(several, 20, 2) * span) & (span > 0)
    return np.where(gulf, above, np.inf).min(axis=0) <= X
