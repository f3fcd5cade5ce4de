"""The real data that the speed topics share."""

import numpy as np

from sweeps.datasets import uci

SETS = {
    "servo": 167,
    "wisconsin": 194,
    "yacht": 308,
    "auto-mpg": 392,
    "heating": 768,
    "concrete": 1030,
    "airfoil": 1503,
    "red-wine": 1599,
    "abalone": 4177,
    "power-plant": 5000,
}


def standardised(name: str, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A UCI set's features and targets, shuffled, and cut to `rows`."""
    found = uci(name).rows
    order = np.random.default_rng(0).permutation(len(found.y))[:rows]
    X, y = np.asarray(found.X, dtype=float)[order], np.asarray(found.y, dtype=float)[order]
    X = X[:, X.std(axis=0) > 0]
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0)), (y - y.mean()) / y.std()
