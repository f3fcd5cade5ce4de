"""The reference for searches: clone, fit and predict, split by split."""

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline


def held_out(model, X, y, splits, weight=None):
    """The labels that the splits hold out, their predictions and their weights."""
    name = f"{model.steps[-1][0]}__sample_weight" if isinstance(model, Pipeline) else "sample_weight"
    rows, predictions = [], []
    for train, test in splits:
        fitted = clone(model).fit(X[train], y[train], **({} if weight is None else {name: weight[train]}))
        rows.extend(test)
        predictions.extend(fitted.predict(X[test]))
    return y[rows], np.array(predictions), None if weight is None else weight[rows]


def cell_errors(search, X, y, splits, weight=None, loss=np.square):
    errors = []
    for values in search.cv_results_["params"]:
        model = clone(search.estimator).set_params(**clone(values, safe=False))
        truth, predictions, weights = held_out(model, X, y, splits, weight)
        errors.append(np.average(loss(predictions - truth), weights=weights))
    return np.array(errors)


def splits_of(folds):
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(folds.max() + 1)]
