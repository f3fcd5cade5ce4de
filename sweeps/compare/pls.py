"""Partial least squares, the chemist's baseline, with one pass serving every number of components."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from ssrmodels import Model, Parameter
from ssrmodels.core.splits import Fits, Splits
from sweeps.compare.preparation import treat

TREATMENTS = ("centre", "snv", "sg1", "snv,sg1", "sg2", "snv,sg2")


class PLS(Model):
    """PLS1 on centred data, as scikit-learn's `PLSRegression(scale=False)`.

    Components beyond the rank of the data change nothing. The columns `spectrum` first go through the
    `treatment`, a list of steps, and are then scaled back to the variance that they had.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "n_components": Parameter(-1, path=True, integer=True),
        "treatment": Parameter(choices=TREATMENTS),
    }
    most_rows = 10_000_000

    def __init__(
        self, n_components: int = 2, treatment: str = "centre", spectrum: Sequence[int] = (), window: int = 11
    ) -> None:
        self.n_components, self.treatment, self.spectrum, self.window = (
            n_components,
            treatment,
            spectrum,
            window,
        )

    def memory(self, rows: int) -> int:
        return 1000 * rows

    def seconds(self, labelled: int, unlabelled: int, features: int) -> float:
        return 3e-5 + 3e-9 * labelled * features

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        counts, held_out = np.ravel(self.n_components), np.empty((cells, len(splits.labelled)))
        channels, treated = list(self.spectrum), partial(_treated, self.spectrum, self.treatment, self.window)
        rows, gains = treated(splits.X), np.ones(splits.X.shape[1])
        if channels:
            gains[channels] = np.sqrt(
                splits.X[:, channels].var(0).sum() / (rows[:, channels].var(0).sum() or 1)
            )
        for number, (y, weight) in enumerate(zip(splits.y, splits.weight, strict=True)):
            X, y = rows[weight > 0], y[weight > 0]
            slopes = _slopes((X - X.mean(axis=0)) * gains, y - y.mean(), int(counts.max()))[counts] * gains
            heights = y.mean() - slopes @ X.mean(axis=0)[:, None]
            held_out[:, splits.fold == number] = (
                slopes @ rows[splits.labelled[splits.fold == number]].T + heights
            )
        return Fits(held_out, partial(_planes, treated, slopes, heights) if splits.final else None)


def _treated(spectrum: Sequence[int], treatment: str, window: int, X: np.ndarray) -> np.ndarray:
    X = X.copy()
    X[:, list(spectrum)] = treat(X[:, list(spectrum)], treatment.split(","), window)
    return X


def _planes(treated: Callable, slopes: np.ndarray, heights: np.ndarray, X: np.ndarray) -> np.ndarray:
    return slopes @ treated(X).T + heights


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
