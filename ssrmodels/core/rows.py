"""Features in whatever form they came: an array, a DataFrame, sparse rows, or a kernel's matrix."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import validate_data

from ssrmodels.core.arrays import Floats
from ssrmodels.core.scaling import Scaling


def take(X: Any, rows: Any, columns: Any = None) -> Any:
    """A copy of some rows, given by numbers or a mask; of a kernel's matrix, perhaps only some `columns`."""
    if type(X) is np.ndarray:
        # These are several times faster than indexing.
        if not isinstance(rows, slice):
            X = (
                X.take(rows, axis=0)
                if rows.dtype != bool
                else X.copy()
                if rows.all()
                else X.compress(rows, axis=0)
            )
        return X if columns is None else X[:, columns]
    # A slice, or a mask that is true throughout, may give a view.
    X = own_copy(_safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows))
    return X if columns is None else _safe_indexing(X, columns, axis=1)


def own_copy(X: Any) -> Any:
    """For code that we did not write, which may overwrite its input."""
    return X.copy() if type(X) is np.ndarray else copy.deepcopy(X)


def as_table(X: Any) -> Any:
    """X with a `shape`, and with NaN for whatever a mask hides."""
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(float), np.nan)
    if hasattr(X, "shape"):
        return X
    table = np.asarray(X)
    # NumPy would turn the numbers that stand beside text into text.
    return table if table.dtype.kind in "biufc" else np.asarray(X, dtype=object)


def check_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Note a table's columns on an estimator, or hold a later table to them."""
    # scikit-learn's check takes longer than a small fit.
    plain = type(X) is np.ndarray and not hasattr(estimator, "feature_names_in_")
    if plain and X.ndim == 2 and (reset or X.shape[1] == estimator.n_features_in_):
        estimator.n_features_in_ = X.shape[1]
    elif len(X.shape) == 2:
        validate_data(estimator, X, reset=reset, skip_check_array=True)


def is_pairwise(estimator: Any) -> bool:
    """Whether X is a kernel's matrix, whose columns are the training rows."""
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Scales the numbers among the features, and keeps their form. Gaps stay, and sparse rows are not centred."""

    scaling: Scaling | None = None
    columns: Any = None

    @classmethod
    def of(cls, X: Any, weight: Floats | None = None) -> Standardiser:
        """A row of no weight has no label, and counts once."""
        weight = None if weight is None else np.where(weight > 0, weight, 1.0)
        if sparse.issparse(X):
            X = sparse.csr_array(X, dtype=float)
            share = np.full(X.shape[0], 1 / X.shape[0]) if weight is None else weight / weight.sum()
            mean, square = share @ X, share @ X.power(2)
            variance = square - mean**2
            return cls(Scaling(0.0, np.sqrt(np.where(variance > 1e-12 * square, variance, 1.0))))
        columns = None
        if hasattr(X, "iloc") and X.ndim == 2:
            columns = [k for k, kind in enumerate(X.dtypes) if kind.kind in "biuf"]
        try:
            values = _numbers(X, columns)
        except TypeError, ValueError:  # Text, which the estimator's own steps must encode.
            return cls()
        present: Any = np.isfinite(values)
        if present.all():
            present = True
        else:
            values, present = np.where(present, values, 0), present | ~present.any(axis=0)
        return cls(Scaling.of(values, 0, present, None if weight is None else weight[:, None]), columns)

    def transform(self, X: Any) -> Any:
        if self.scaling is None:
            return X
        if sparse.issparse(X):
            if np.any(self.scaling.centre):
                return self.scaling.apply(X.toarray())
            return X.multiply(1 / self.scaling.spread).asformat("csr")
        if self.columns is None or not hasattr(X, "iloc"):
            return self.scaling.apply(_numbers(X, None))
        scaled = X.copy()
        scaled.isetitem(self.columns, self.scaling.apply(_numbers(X, self.columns)))
        return scaled


def _numbers(X: Any, columns: Any) -> np.ndarray:
    return (
        np.asarray(X, dtype=float) if columns is None else X.iloc[:, columns].to_numpy(float, na_value=np.nan)
    )
