"""The rows that a data set draws from, made from arrays or a DataFrame, and the checks of its arguments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sweeps.errors import SweepError
from sweeps.readers.features import Feature, copies_target, equal_columns

MAX_CATEGORIES = 100


@dataclass(frozen=True, eq=False)
class Rows:
    """Features (n, d) and their names, and targets (n,) with NaN where unlabelled.

    `X` is an array, unless it was given sparse or as a DataFrame that is not to be encoded. `groups` holds a code
    for each row, and `time` its rank in time, which rows of one moment share.
    """

    X: Any
    y: np.ndarray
    columns: tuple[str, ...]
    groups: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    time: np.ndarray | None = None


@dataclass(frozen=True)
class LazyRows:
    """Rows that are read on first use. They then travel with this object, so workers need no file."""

    read: Callable[..., Rows]
    arguments: tuple[str, ...]

    @cached_property
    def rows(self) -> Rows:
        return self.read(*self.arguments)


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SweepError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_level(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise SweepError(f"{name} must be a number of at least 0, not {value!r}.")


def as_rows(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    time: Any = None,
    encode: bool = True,
    keep: Sequence[Any] = (),
) -> Rows:
    """`y`, `groups`, `sample_weight` and `time` are each one value for each row, or the name of a column of `X`."""
    if y is None:
        raise SweepError("The target is missing. Pass its values, or the name of its column, as y.")
    if np.ndim(X) not in (1, 2):
        raise SweepError(
            f"X must be an array or a DataFrame of rows and columns, but has {np.ndim(X)} dimensions. "
            "sweeps.read_table reads one from a file."
        )
    table = pd.DataFrame(index=range(X.shape[0])) if sparse.issparse(X) else pd.DataFrame(X).infer_objects()
    time = np.arange(len(table)) if time is True else None if time is False else time
    taken = {}
    for what, given in {"y": y, "groups": groups, "sample_weight": sample_weight, "time": time}.items():
        if given is not None:
            taken[what], table = _take(table, given, what, isinstance(X, pd.DataFrame | pd.Series))
            if what != "y" and (blank := taken[what].isna()).any():
                raise SweepError(f"Row {blank.idxmax()} has no value of {what}. Give every row one.")
    values = _numbers(taken["y"], "The target")
    if np.isnan(values).all() and len(values):
        raise SweepError("The target has no value in any row.")
    if isinstance(name := taken["y"].name, str) and name in table.columns and name not in keep:
        raise SweepError(
            f"y is named {name!r}, like a column of X that has other values. If y was made from that "
            "column, drop it from X, or the models would see the answer. If not, rename y."
        )
    if not len(table) or not (sparse.issparse(X) or table.shape[1]):
        raise SweepError(f"X has {table.shape[0]} rows and {table.shape[1]} features; it needs some of each.")

    if sparse.issparse(X):
        features = numbers = sparse.csr_array(X, dtype=float, copy=True)
        names = list(map(str, range(X.shape[1])))
    elif encode:
        numbers, names = _encoded(table)
        features = numbers
    else:
        features, names = table.copy(), list(map(str, table.columns))
        numbers = np.full(table.shape, np.nan)
        numeric = [kind.kind in "iuf" for kind in table.dtypes]
        numbers[:, numeric] = table.loc[:, numeric].to_numpy(float, na_value=np.nan)
    # A lone input may well be the target over again, as in a first example with y = 2x.
    if len(names) > 1 or isinstance(X, pd.DataFrame):
        if (copies := _copies(numbers, names, values, {*map(str, keep)})).size == len(names):
            raise SweepError("X has no feature besides the target.")
        if copies.size:
            others = np.delete(np.arange(len(names)), copies)
            features = features.iloc[:, others] if isinstance(features, pd.DataFrame) else features[:, others]
            names = [names[j] for j in others]
    return Rows(
        features,
        values,
        tuple(names),
        pd.factorize(taken["groups"])[0] if "groups" in taken else None,
        _weights(taken["sample_weight"]) if "sample_weight" in taken else None,
        _ranks(taken["time"]) if "time" in taken else None,
    )


def _copies(X: Any, names: list[str], y: np.ndarray, keep: set[str]) -> np.ndarray:
    """The columns that hold the target, and are no features. One that holds it in disguise is refused."""
    copies = np.array([j for j in equal_columns(X, y) if names[j] not in keep], dtype=int)
    rows = np.flatnonzero(~np.isnan(y))[:2000]
    # A copy has a value in most rows, which few columns of a sparse matrix do.
    filled = np.flatnonzero((X[rows] != 0).sum(axis=0) * 2 >= np.count_nonzero(y[rows]))
    part = X[rows][:, filled].toarray() if sparse.issparse(X) else X[np.ix_(rows, filled)]
    for j, column in zip(filled, part.T, strict=True):
        if len(names) > 1 and j not in copies and names[j] not in keep and copies_target(column, y[rows]):
            raise SweepError(
                f"The column {names[j]!r} of X repeats the target, in other units, as a logarithm or rounded, so "
                f"the models would see the answer. Drop it, or pass keep=[{names[j]!r}] if it is known beforehand."
            )
    return copies


def _weights(column: pd.Series) -> np.ndarray:
    weights = _numbers(column, "sample_weight")
    if (weights < 0).any() or not weights.any():
        raise SweepError("sample_weight must be at least 0 in every row, and above 0 in some.")
    return weights


def _ranks(column: pd.Series) -> np.ndarray:
    if not isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.kind == "O":
        if column.dtype == "str" or isinstance(column.iloc[0], str):
            moments = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
            if moments.isna().any():
                raise SweepError(
                    f"time has {column[moments.isna().to_numpy()].iloc[0]!r}, which is no date of the form "
                    "2024-12-31. Convert the column with pandas.to_datetime(..., format=...)."
                )
            column = moments
    elif isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered:
        return _ranks(column.astype(column.dtype.categories.dtype))
    return pd.factorize(column, sort=True)[0]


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


def _encoded(table: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """The matrix and its columns' names. Plain numbers are taken whole, since spectra have thousands of columns."""
    is_plain = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in table.dtypes)
    if is_plain and not np.isinf(numbers := table.to_numpy(float, copy=True)).any():
        return numbers, list(map(str, table.columns))
    blocks, names = [], []
    for _, column in table.items():
        feature = _feature(column)
        names += feature.headings
        if feature.levels is None:
            cure = ' Correct it, or if the column holds codes, convert it with astype("category").'
            blocks.append(_numbers(column, f"The column {column.name!r}", cure * (column.dtype.kind == "O")))
        else:
            # A gap among categories sets no indicator, so that any model can take the row.
            blocks.append(np.nan_to_num(feature.indicators(column)))
    return np.column_stack(blocks), names


def _numbers(column: pd.Series, what: str, cure: str = "") -> np.ndarray:
    if column.dtype.kind in "mMc":
        raise SweepError(f"{what} holds {column.dtype} values. Turn them into real numbers, or drop them.")
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    if not np.isfinite(values).all() and len(
        wrong := column[~np.isfinite(values) & column.notna().to_numpy()]
    ):
        raise SweepError(
            f"{what} has '{wrong.iloc[0]}' in row {wrong.index[0]}, which is no finite number.{cure}"
        )
    return values


def _feature(column: pd.Series) -> Feature:
    """Text without any number is categories. A stray word among numbers is an error."""
    is_text = column.dtype.kind == "O" and pd.to_numeric(column, errors="coerce").isna().all()
    if not (is_text or isinstance(column.dtype, pd.CategoricalDtype)):
        return Feature(str(column.name))
    if (levels := column.nunique()) > min(MAX_CATEGORIES, max(2, len(column) // 2)):
        raise SweepError(
            f"The column {column.name!r} has {levels} different texts in {len(column)} rows, too many for "
            "categories. Drop it, or pass it as groups or time."
        )
    return Feature(str(column.name), tuple(pd.Categorical(column).categories))
