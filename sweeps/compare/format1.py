"""Predicting with a stored model of format 1, which has settings for each fold, and CV+ intervals.

In CV+ (Barber, Candès, Ramdas and Tibshirani, 2021), each labelled row i offers the candidates f(x) ± |r_i|, where
the model f was fitted without row i's fold, and r_i is its error on that row. The bounds are their outer quantiles.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min, pairwise_distances_chunked
from sklearn.utils import gen_batches

from ssrmodels.search.scaled import Scaled
from sweeps.compare.domain import FAR, last_reason, other_reasons, reach
from sweeps.compare.predictor import CELLS_AT_ONCE, conformal_quantile, frame
from sweeps.compare.training import PreparedModel


def fit(settings: Mapping[str, Any], table: pd.DataFrame, fold: int | None = None) -> PreparedModel:
    """One fold's model, or else the final one. `table` is the stored one, whose features follow four columns."""
    rows = table if fold is None else table[table.fold != fold]
    model = Scaled(settings["final"] if fold is None else settings["folds"][fold], "target")
    X = np.ascontiguousarray(rows.iloc[:, 4:])
    return PreparedModel.of(settings["preparation"], model, X, rows.target.to_numpy(), rows.group.to_numpy())


def predict(settings: Mapping[str, Any], table: pd.DataFrame, X: np.ndarray) -> pd.DataFrame:
    final, folds = fit(settings, table), [fit(settings, table, k) for k in range(len(settings["folds"]))]
    known = table[table.target.notna()]
    labelled, groups = known.iloc[:, 4:].to_numpy(), known.group.to_numpy()
    prepared, errors = final.preparation.transform(labelled), (known.target - known.held_out).abs().to_numpy()

    def nearest_other(distances: np.ndarray, start: int) -> np.ndarray:
        return np.where(groups[start : start + len(distances), None] == groups, np.inf, distances).min(axis=1)

    usual = np.concatenate(
        [*pairwise_distances_chunked(prepared, reduce_func=nearest_other, working_memory=64)]
    )
    prediction, lower, upper, distance = np.empty((4, len(X)))
    for rows in gen_batches(len(X), max(1, CELLS_AT_ONCE // max(labelled.shape))):
        prediction[rows] = final.predict(X[rows])
        distance[rows] = pairwise_distances_argmin_min(final.preparation.transform(X[rows]), prepared)[1]
        centres = np.column_stack([fold.predict(X[rows]) for fold in folds])[:, known.fold]
        lower[rows], upper[rows] = (
            sign * conformal_quantile(sign * centres + errors, groups) for sign in (-1, 1)
        )
    reasons = {FAR: distance > reach(usual, 4) + 1e-5} | other_reasons(X, labelled, settings["features"])
    return frame(prediction, lower, upper, last_reason(reasons, np.full(len(X), "", dtype=object)))
