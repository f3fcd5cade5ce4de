"""The winner as data: a training table and the settings that were chosen. Predicting fits it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import gen_batches

from ssrmodels.search.scaled import Scaled
from sweeps.compare.features import Feature
from sweeps.compare.intervals import cv_plus
from sweeps.compare.novelty import Neighbourhood, other_reasons
from sweeps.compare.preparation import Preparation

_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Settings:
    """Unfitted estimators: `final` is for all the rows, and each of `folds` for those outside one outer fold.

    `id`, `missing` and `width` describe the training file, so that later files are read alike.
    """

    target: str
    final: Any
    folds: Sequence[Any]
    preparation: Preparation
    id: str | None
    missing: Sequence[str]
    width: int | None
    features: Sequence[Feature]


@dataclass(frozen=True)
class Predictor:
    """The training rows: encoded features, target, group, outer fold and held-out prediction.

    A row's fold is the one that leaves it out of training, or -1. Unlabelled rows have NaN for the numbers.
    """

    settings: Settings
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    held_out: np.ndarray

    def predict(self, X: np.ndarray) -> pd.DataFrame:
        """The prediction, interval and flag of each encoded row."""
        labelled = np.isfinite(self.y)
        fold_fits = [self.fit(model, self.folds != k) for k, model in enumerate(self.settings.folds)]
        preparation, final = self.fit(self.settings.final, slice(None))
        usual = Neighbourhood.of(preparation.transform(self.X[labelled]), self.groups[labelled])

        prediction, far = np.empty(len(X)), np.empty(len(X), dtype=bool)
        by_fold = np.empty((len(fold_fits), len(X)))
        for rows in gen_batches(len(X), max(1, _CELLS_AT_ONCE // X.shape[1])):
            treated = preparation.treated(X[rows])
            prepared = preparation.scaled(treated)
            prediction[rows], far[rows] = final.predict(prepared), usual.excludes(prepared)
            by_fold[:, rows] = [model.predict(own.scaled(treated)) for own, model in fold_fits]
        residuals = (self.y - self.held_out)[labelled]
        lower, upper = cv_plus(by_fold, self.folds[labelled], residuals, self.groups[labelled])

        reasons = {"far from every labelled row": far}
        reasons |= other_reasons(X, self.X[labelled], self.settings.features)
        why = np.full(len(X), "", dtype=object)
        for reason, concerned in reasons.items():
            why[concerned] = reason
        return pd.DataFrame(
            {
                "prediction": prediction,
                # The folds' models set the bounds, and can all differ from the final one.
                "lower": np.minimum(lower, prediction),
                "upper": np.maximum(upper, prediction),
                "unlike_labelled": why != "",
                "why": why,
            }
        )

    def fit(self, model: Any, rows: np.ndarray | slice) -> tuple[Preparation, Scaled]:
        """The preparation and the model, both fitted on these training rows."""
        preparation = clone(self.settings.preparation)
        prepared = preparation.fit_transform(self.X[rows])
        return preparation, Scaled(model, "target").fit(prepared, self.y[rows], self.groups[rows])
