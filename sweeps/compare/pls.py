"""Partial least squares, the chemist's baseline, with one pass serving every number of components."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ssrmodels import Model, Parameter
from ssrmodels.core.splits import Fits, Splits


class PLS(Model):
    """PLS1 on centred data, as scikit-learn's `PLSRegression(scale=False)`.

    Components beyond the rank of the data change nothing.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {"n_components": Parameter(-1, path=True, integer=True)}
    most_rows = 10_000_000

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def memory(self, rows: int) -> int:
        return 1000 * rows

    def seconds(self, labelled: int, unlabelled: int, features: int) -> float:
        return 3e-5 + 3e-9 * labelled * features

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        counts, held_out = np.ravel(self.n_components), np.empty((cells, len(splits.labelled)))
        for number, (y, weight) in enumerate(zip(splits.y, splits.weight, strict=True)):
            X, y = splits.X[weight > 0], y[weight > 0]
            slopes = _slopes(X - X.mean(axis=0), y - y.mean(), counts.max())[counts]
            planes = _Planes(slopes, X.mean(axis=0), y.mean())
            held_out[:, splits.fold == number] = planes(splits.X[splits.labelled[splits.fold == number]])
        return Fits(held_out, planes if splits.final else None)


@dataclass(frozen=True, eq=False)
class _Planes:
    slopes: np.ndarray
    origin: np.ndarray
    height: float

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.slopes @ (X - self.origin).T + self.height


def _slopes(X: np.ndarray, y: np.ndarray, most: int) -> np.ndarray:
    """The coefficients for 0 to `most` components, by Dayal and MacGregor's recurrence, which leaves X whole."""
    slopes, rotations, loadings = np.zeros((3, most + 1, X.shape[1]))
    covariance = X.T @ y
    floor = 1e-20 * np.vdot(X, X) * (y @ y)
    for k in range(most):
        if covariance @ covariance <= floor:
            break
        rotations[k] = covariance - (loadings[:k] @ covariance) @ rotations[:k]
        scores = X @ rotations[k]
        size = scores @ scores
        loadings[k], step = scores @ X / size, rotations[k] @ covariance / size
        covariance = covariance - loadings[k] * step * size
        slopes[k + 1 :] += step * rotations[k]
    return slopes
