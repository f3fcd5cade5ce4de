"""A table of numbers to resample, made from arrays or a DataFrame."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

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
    if np.ndim(X) not in (1, 2):
        raise SweepError(f"X must be a table of rows and columns, but has {np.ndim(X)} dimensions.")
    table = pd.DataFrame(X).infer_objects()
    target, table = _take(table, y, "y", labelled=isinstance(X, pd.DataFrame | pd.Series))
    codes = None
    if groups is not None:
        names, table = _take(table, groups, "groups", labelled=isinstance(X, pd.DataFrame | pd.Series))
        codes = pd.factorize(names)[0]
        if (codes < 0).any():
            raise SweepError(f"Row {names.index[codes < 0][0]} has no group. Give every row one.")
    if table.empty:
        raise SweepError(f"X has {table.shape[0]} rows and {table.shape[1]} features; it needs some of each.")
    values = _numbers(target, "The target")
    features = pd.concat([_encode(column) for _, column in table.items()], axis=1)
    return Rows(features.to_numpy(float, copy=True), values, tuple(map(str, features.columns)), codes)


def _take(table: pd.DataFrame, given: Any, what: str, labelled: bool) -> tuple[pd.Series, pd.DataFrame]:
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
    if labelled and isinstance(given, pd.Series | pd.DataFrame):
        if not column.index.equals(table.index):
            raise SweepError(f"X and {what} have different indexes. Align them, or pass {what}.to_numpy().")
        # splits(frame, frame["price"]) must not hand the target to the models as a feature.
        table = table.loc[:, [name != column.name or not c.equals(column) for name, c in table.items()]]
    return column.set_axis(table.index), table


def _numbers(column: pd.Series, what: str) -> np.ndarray:
    if column.dtype.kind in "mMc":
        raise SweepError(f"{what} holds {column.dtype} values. Turn them into real numbers, or drop them.")
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    wrong = column[~np.isfinite(values) & column.notna().to_numpy()]
    if len(wrong):
        raise SweepError(f"{what} has '{wrong.iloc[0]}' in row {wrong.index[0]}, which is no finite number.")
    return values


def _encode(column: pd.Series) -> pd.DataFrame:
    """Numbers as they are, and categories as indicators. A stray word among numbers is an error."""
    what = f"The column {column.name!r}"
    is_category = isinstance(column.dtype, pd.CategoricalDtype) or (
        column.dtype.kind == "O" and pd.to_numeric(column, errors="coerce").isna().all()
    )
    if not is_category:
        return pd.DataFrame({column.name: _numbers(column, what)}, index=column.index)
    levels = column.nunique()
    if levels > min(MAX_CATEGORIES, max(2, len(column) // 2)):
        raise SweepError(
            f"{what} has {levels} different texts in {len(column)} rows, too many for categories. "
            "Drop it, or pass it as groups."
        )
    return pd.get_dummies(column, prefix=str(column.name), prefix_sep="=", dtype=float)
