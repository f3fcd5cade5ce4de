"""The rows that models learn from, their folds, and one model fitted to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ssrmodels.core.labels import fit_on
from sweeps.compare.groups import means
from sweeps.compare.order import autocorrelation
from sweeps.compare.preparation import Preparation

_INNER_BLOCKS = 10


@dataclass(frozen=True)
class Training:
    """Encoded rows, with NaN in `y` where unlabelled.

    Rows of one of the `samples` share one label, and those of one of the `groups` stay in one fold. If
    `ordered`, the groups are numbered in time order. `folds` has the fold that tests each row, or -1, and
    `trains` (folds, rows) the rows that each fold learns from.
    """

    X: np.ndarray
    y: np.ndarray
    samples: np.ndarray
    groups: np.ndarray
    ordered: bool
    folds: np.ndarray
    trains: np.ndarray

    @property
    def labelled(self) -> np.ndarray:
        return np.isfinite(self.y)

    @property
    def inner_folds(self) -> int:
        return min(5, *(len(np.unique(self.groups[rows & self.labelled])) for rows in self.trains))

    def lesson(self, fold: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The X, y and groups that one fold learns from, or else the final model, with a row for each sample.

        Scans are averaged, since three copies of a label would tell a model that there is no noise.
        """
        rows = np.arange(len(self.y)) if fold is None else np.flatnonzero(self.trains[fold])
        X, samples = self.X[rows], self.samples[rows]
        first = rows[np.unique(samples, return_index=True)[1]]
        if len(first) == len(rows):
            X = self.X[first]
        else:
            with np.errstate(invalid="ignore"):
                X = means(np.nan_to_num(X), samples) / means(np.isfinite(X).astype(float), samples)
        y, groups, known = self.y[first], self.groups[first], self.labelled[first]
        if self.ordered:
            # Tuning holds out stretches of time too.
            place = np.unique(groups[known], return_inverse=True)[1]
            groups[known] = place * _INNER_BLOCKS // (place.max() + 1)
        return X, y, groups

    def units(self, rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Codes for these rows under which their errors are about independent: the groups, or runs of them."""
        units = np.unique(self.groups[rows], return_inverse=True)[1]
        count = units.max() + 1
        if not self.ordered or count < 8:
            return units
        memory = min(autocorrelation(means(errors, units)), 0.999)
        if memory * np.sqrt(count) < 1.5:
            return units
        return units * max(4, round(count * (1 - memory) / (1 + memory))) // count


@dataclass(frozen=True)
class PreparedModel:
    """A model, and the preparation that was fitted with it."""

    preparation: Preparation
    model: Any

    @classmethod
    def of(
        cls, preparation: Preparation, model: Any, X: np.ndarray, y: np.ndarray, groups: Any = None
    ) -> PreparedModel:
        preparation = clone(preparation)
        return cls(preparation, fit_on(clone(model), preparation.fit_transform(X), y, groups))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict(self.preparation.transform(X))

    def bounded(self, X: np.ndarray) -> np.ndarray:
        """The predictions and the model's own bounds (3, rows), which are NaN if it gives none."""
        X, values = self.preparation.transform(X), np.full((3, len(X)), np.nan)
        values[0] = self.model.predict(X)
        if hasattr(self.model, "predict_bounds"):
            values[1:] = self.model.predict_bounds(X)
        return values
