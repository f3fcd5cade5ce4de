"""Values and rows that lie so far from the rest that they must not set a scale, or be worth a measurement."""

import numpy as np

from ssrmodels.core.arrays import Flags, Floats
from ssrmodels.core.kernels import squared_distances

_FENCE = 3.0
_NEIGHBOURS = 5
_MOST_COMPARED = 500


def tamed(values: Floats) -> Floats:
    """Each column, drawn in to three times the span of its middle nine tenths. One that is nearly constant stays."""
    ordered, cut = np.sort(values, axis=0), (len(values) + 12) // 20
    low, high = ordered[cut], ordered[-1 - cut]
    margin = np.where(high > low, _FENCE * (high - low), np.inf)
    return np.clip(values, low - margin, high + margin)


def wild_rows(X: Floats) -> Flags:
    """Rows with a value that a gulf parts from its column, or that a gulf parts from all other rows."""
    X = X[:, ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)]  # A rare category is no fault.
    wild = (_past_a_gulf(X) | _past_a_gulf(-X)).any(axis=1)
    if X.shape[1] > 1 and len(X) > 4 * _NEIGHBOURS:
        U = (X - X[0]) / tamed(X - X[0]).std(axis=0)
        others = U[~wild][:: len(U) // _MOST_COMPARED + 1]
        if len(others) > _NEIGHBOURS:
            parts = (squared_distances(others, part) for part in np.array_split(U, len(U) // 4096 + 1))
            reach = np.concatenate([np.partition(part, _NEIGHBOURS, axis=0)[_NEIGHBOURS] for part in parts])
            wild |= _past_a_gulf(np.sqrt(np.append(reach, np.zeros(len(U) // 10 + 1)))[:, None])[: len(U), 0]
    return wild


def _past_a_gulf(X: Floats) -> Flags:
    """The values in a column's top fifth that lie past a gap of twice the span of all values below the gap."""
    ordered, first = np.sort(X, axis=0), max(4, len(X) * 4 // 5)
    if first >= len(X):
        return np.zeros(X.shape, dtype=bool)
    below, above = ordered[first - 1 : -1], ordered[first:]
    span = below - ordered[len(X) // 20]
    return np.where((above - below > 2 * span) & (span > 0), above, np.inf).min(axis=0) <= X
