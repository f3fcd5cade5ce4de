"""Test metrics. None of them has a say in selection."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.errors import SweepError

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    """`function(y_true, y_pred)` scores one cell's test predictions, as scikit-learn's metrics do.

    `lower_is_better=None` marks a figure that is shown but never ranked. A `vectorised` function is given
    many cells' predictions at once, of shape (cells, test rows), and returns one number for each cell.
    """

    function: Callable[[Floats, Floats], Any]
    lower_is_better: bool | None = True
    vectorised: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise SweepError(f"A Metric needs a function of (y_true, y_pred), not {self.function!r}.")

    def score(self, truth: Floats, predictions: Floats) -> Floats:
        """One number for each row of `predictions`."""
        # Copies, because a function that sorts or subtracts in place would spoil every later score.
        if self.vectorised:
            scores = np.asarray(self.function(truth.copy(), predictions.copy()), dtype=float)
        else:
            scores = np.array([self.function(truth.copy(), row.copy()) for row in predictions], dtype=float)
        if scores.size != len(predictions):
            raise SweepError(f"it gave {scores.size} numbers for {len(predictions)} sets of predictions")
        return scores.reshape(len(predictions))


def _sum_of_squares(values: Floats) -> Floats:
    return np.einsum("...i,...i->...", values, values)


def _spread(values: Floats) -> Floats:
    """The sum of squares about the mean; NaN where the values are constant but for rounding."""
    mean = values.mean(axis=-1, keepdims=True)
    total = _sum_of_squares(values - mean)
    return np.where(total > values.shape[-1] * (1e-13 * mean[..., 0]) ** 2, total, np.nan)


def _mse(truth: Floats, predictions: Floats) -> Floats:
    return _sum_of_squares(predictions - truth) / len(truth)


def _mae(truth: Floats, predictions: Floats) -> Floats:
    return np.abs(predictions - truth).mean(axis=-1)


def _r(truth: Floats, predictions: Floats) -> Floats:
    products = (predictions - predictions.mean(axis=-1, keepdims=True)) @ (truth - truth.mean())
    return np.clip(products / np.sqrt(_spread(predictions)) / np.sqrt(_spread(truth)), -1, 1)


def _sse_sst(truth: Floats, predictions: Floats) -> Floats:
    return _sum_of_squares(predictions - truth) / _spread(truth)


def _ssr_sst(truth: Floats, predictions: Floats) -> Floats:
    return _sum_of_squares(predictions - truth.mean()) / _spread(truth)


BUILT_IN = {
    "mse": Metric(_mse, lower_is_better=True, vectorised=True),
    "mae": Metric(_mae, lower_is_better=True, vectorised=True),
    "r": Metric(_r, lower_is_better=False, vectorised=True),
    "sse_sst": Metric(_sse_sst, lower_is_better=True, vectorised=True),
    # It can exceed 1, and neither end is better.
    "ssr_sst": Metric(_ssr_sst, lower_is_better=None, vectorised=True),
}
