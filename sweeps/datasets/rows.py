"""A table of numbers to resample, made from arrays or a DataFrame."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sweeps.errors import SweepError

MAX_CATEGORIES = 100


@dataclass(frozen=True, eq=False)
class Rows:
    """Features (n, d) and their names, targets (n,) with NaN where unlabelled, and optional group codes."""

    X: np.ndarray
    y: np.ndarray
    columns: tuple[str, ...]
    groups: np.ndarray | None = None


@dataclass(frozen=True)
class Source:
    """Rows that are read on first use. They then travel with this object, so workers need no file."""

    read: Callable[..., Rows]
    arguments: tuple[str, ...]

    @cached_property
    def rows(self) -> Rows:
        return self.read(*self.arguments)


def as_rows(X: Any, y: Any, groups: Any = None) -> Rows:
    """`y` and `groups` are each one value for each row, or the name of a column of the DataFrame `X`."""
    if y is None:
        raise SweepError("The target is missing. Pass its values, or the name of its column, as y.")
    if sparse.issparse(X):
        raise SweepError("X is a sparse matrix, and the models need a dense one. Pass X.toarray().")
    if np.ndim(X) not in (1, 2):
        raise SweepError(
            f"X must be an array or a DataFrame of rows and columns, but has {np.ndim(X)} dimensions. "
            "sweeps.read_table reads one from a file."
        )
    table, indexed = pd.DataFrame(X).infer_objects(), isinstance(X, pd.DataFrame | pd.Series)
    target, table = _take(table, y, "y", indexed)
    values = _numbers(target, "The target")
    if np.isnan(values).all() and len(values):
        raise SweepError("The target has no value in any row.")
    codes = None
    if groups is not None:
        names, table = _take(table, groups, "groups", indexed)
        codes = pd.factorize(names)[0]
        if (codes < 0).any():
            raise SweepError(f"Row {names.index[codes < 0][0]} has no group. Give every row one.")
    if table.empty:
        raise SweepError(f"X has {table.shape[0]} rows and {table.shape[1]} features; it needs some of each.")
    if isinstance(target.name, str) and target.name in table.columns:
        raise SweepError(
            f"y is named {target.name!r}, like a column of X that has other values. If y was made from that "
            "column, drop it from X, or the models would see the answer. If not, rename y."
        )
    features = _features(table)
    if isinstance(X, pd.DataFrame) and np.ndim(y):
        # splits(frame, frame["price"].to_numpy()) must not hand the target to the models as a feature.
        known = ~np.isnan(values)
        features = features.loc[:, (features.to_numpy(float)[known] != values[known, None]).any(axis=0)]
    if features.empty:
        raise SweepError("X has no feature besides the target.")
    return Rows(features.to_numpy(float, copy=True), values, tuple(map(str, features.columns)), codes)


def _take(table: pd.DataFrame, given: Any, what: str, indexed: bool) -> tuple[pd.Series, pd.DataFrame]:
    """The column that `given` names or holds, and the table without it."""
    if np.ndim(given) == 0:
        found = list(table.columns).count(given)
        if found != 1:
            known = ", ".join(map(str, table.columns[:20])) + (", ..." if table.shape[1] > 20 else "")
            raise SweepError(f"{what}={given!r} must name one column of X, but names {found}. X has {known}.")
        return table[given], table.drop(columns=given)
    if np.shape(given) not in ((len(table),), (len(table), 1)):
        raise SweepError(
            f"{what} has shape {np.shape(given)}. It needs one value for each of {len(table)} rows."
        )
    column = pd.DataFrame(given).iloc[:, 0]
    if indexed and isinstance(given, pd.Series | pd.DataFrame):
        if not column.index.equals(table.index):
            raise SweepError(f"X and {what} have different indexes. Align them, or pass {what}.to_numpy().")
        known_rows = column.notna().to_numpy()
        own = table.get(column.name)
        if isinstance(own, pd.Series) and own[known_rows].tolist() == column[known_rows].tolist():
            table = table.drop(columns=column.name)
    return column.set_axis(table.index), table


def _features(table: pd.DataFrame) -> pd.DataFrame:
    """Runs of plain numbers are taken whole, since spectra have thousands of columns."""
    parts = []
    for plain, run in groupby(
        range(table.shape[1]), key=[_is_plain(kind) for kind in table.dtypes].__getitem__
    ):
        part = table.iloc[:, list(run)]
        if plain and not np.isinf(numbers := part.to_numpy(float)).any():
            parts.append(pd.DataFrame(numbers, index=part.index, columns=part.columns))
        else:
            parts += [_encode(column) for _, column in part.items()]
    return pd.concat(parts, axis=1)


def _is_plain(kind: Any) -> bool:
    return isinstance(kind, np.dtype) and kind.kind in "biuf"


def _numbers(column: pd.Series, what: str, cure: str = "") -> np.ndarray:
    if column.dtype.kind in "mMc":
        raise SweepError(f"{what} holds {column.dtype} values. Turn them into real numbers, or drop them.")
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    wrong = column[~np.isfinite(values) & column.notna().to_numpy()]
    if len(wrong):
        raise SweepError(
            f"{what} has '{wrong.iloc[0]}' in row {wrong.index[0]}, which is no finite number.{cure}"
        )
    return values


def _encode(column: pd.Series) -> pd.DataFrame:
    """Numbers as they are, and categories as indicators. A stray word among numbers is an error."""
    what = f"The column {column.name!r}"
    is_category = isinstance(column.dtype, pd.CategoricalDtype) or (
        column.dtype.kind == "O" and pd.to_numeric(column, errors="coerce").isna().all()
    )
    if not is_category:
        cure = ' Correct it, or if the column holds codes, convert it with astype("category").'
        return pd.DataFrame(
            {column.name: _numbers(column, what, cure if column.dtype.kind == "O" else "")},
            index=column.index,
        )
    levels = column.nunique()
    if levels > min(MAX_CATEGORIES, max(2, len(column) // 2)):
        raise SweepError(
            f"{what} has {levels} different texts in {len(column)} rows, too many for categories. "
            "Drop it, or pass it as groups."
        )
    return pd.get_dummies(column, prefix=str(column.name), prefix_sep="=", dtype=float)
