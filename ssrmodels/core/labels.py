"""NaN in y marks an unlabelled row. This module says who may see such rows."""

import inspect
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_consistent_length, column_or_1d

from ssrmodels.core.arrays import Floats


def is_semi_supervised(estimator: Any) -> bool:
    """Whether the estimator, or the one it wraps, has a true `semi_supervised` attribute."""
    return bool(getattr(estimator, "semi_supervised", False)) or (
        (wrapped := _wrapped(estimator)) is not None and is_semi_supervised(wrapped)
    )


def fit_on(estimator: Any, X: Any, y: Any, groups: Any = None) -> Any:
    """Fit any regressor. Only a semi-supervised one gets the unlabelled rows, and `groups` go where taken."""
    X, y, groups = visible(estimator, X, targets(y), groups)
    name = None if groups is None else _groups_argument(estimator)
    estimator.fit(X, y, **({name: groups} if name else {}))
    return estimator


def visible(estimator: Any, X: Any, y: Floats, groups: Any = None) -> tuple[Any, Floats, Any]:
    """The rows that this estimator may see."""
    if groups is not None or not isinstance(X, np.ndarray) or len(X) != len(y):
        check_consistent_length(X, y, groups)
    labelled = ~np.isnan(y)
    if labelled.all() or is_semi_supervised(estimator):
        return X, y, groups
    return rows_of(X, labelled), y[labelled], None if groups is None else np.asarray(groups)[labelled]


def rows_of(X: Any, chosen: np.ndarray) -> Any:
    return X[chosen] if isinstance(X, np.ndarray) else _safe_indexing(X, chosen)


def targets(y: Any) -> Floats:
    """y as a vector of floats, with at least one label and no infinity."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype == np.float64):
        y = y.to_numpy(na_value=np.nan) if hasattr(y, "isna") and y.isna().any(axis=None) else y
        y = column_or_1d(y, warn=True).astype(np.float64)
    if not np.isfinite(y).all():
        if np.isinf(y).any():
            raise ValueError(
                f"y contains infinity, first in row {np.isinf(y).argmax()}. NaN marks a missing label."
            )
        if np.isnan(y).all():
            raise ValueError("y has no labels: every value is NaN.")
    return y


def _wrapped(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return estimator.steps[-1][1]
    inner = getattr(estimator, "estimator", None)
    return getattr(estimator, "regressor", None) if inner is None else inner


def _groups_argument(estimator: Any) -> str | None:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _groups_argument(last)
        return inner and f"{name}__{inner}"
    if "groups" in inspect.signature(estimator.fit).parameters:
        return "groups"
    # scikit-learn's own searches hand `groups` to a splitter that asks for them.
    return "groups" if "Group" in type(getattr(estimator, "cv", None)).__name__ else None
