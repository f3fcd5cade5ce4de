"""Columns as a matrix of numbers: the one encoding, for data sets, for `compare`, and for the files that it predicts.

Stored models and stored results depend on it, so the order of the indicators must not change.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sweeps.errors import SweepError
from sweeps.readers.cells import MISSING, last_digit
from sweeps.readers.table import Table, fold, some


@dataclass(frozen=True)
class Feature:
    """A number column, or a column of categories that becomes one indicator for each of its `levels`."""

    name: str
    levels: tuple[Any, ...] | None = None

    @property
    def stem(self) -> str:
        """The name but for its numbers, which a spectrum's channels share."""
        return re.sub(r"\d+([.,]\d+)?", "0", self.name)

    @property
    def headings(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}={level}" for level in self.levels]

    def indicators(self, words: pd.Series) -> np.ndarray:
        """(rows, levels). A gap is NaN in all of them, and a category never seen before sets none."""
        assert self.levels is not None
        indicators = pd.Index(self.levels).get_indexer(words)[:, None] == range(len(self.levels))
        return np.where(words.isna().to_numpy()[:, None], np.nan, indicators)


def categories(table: Table, name: str) -> pd.Series:
    """A text column's cells, with "Steel" and "steel " as one, and 4 and 4.0 too."""
    return _folded(table.words(name, as_categories=True))


def encode(table: Table, features: Sequence[Feature]) -> np.ndarray:
    """The matrix of a file's rows, with NaN for a gap."""
    names = [table.lookup(feature.name) for feature in features]
    absent = [feature.name for feature, name in zip(features, names, strict=True) if name is None]
    if absent and not (table.sparse and all(name.isdigit() for name in absent)):
        raise SweepError(
            f"{table.source} lacks {len(absent)} of the {len(features)} columns that the model needs: "
            f"{some(absent, 20)}. It has: {some(table.names)}."
        )
    blocks = []
    for feature, name in zip(features, names, strict=True):
        if name is None:
            blocks.append(np.zeros(len(table)))
        elif feature.levels is None:
            blocks.append(table.numbers(name))
        else:
            # Whether a word such as None is a category was settled by the training file.
            words = _folded(table.verbatim(name))
            gaps = (MISSING - set(feature.levels)) | set(map(fold, table.options.marks))
            blocks.append(feature.indicators(words.mask(words.isin(gaps))))
    return np.column_stack(blocks)


def positions(features: Sequence[Feature]) -> dict[Feature, slice]:
    """Where each feature stands in the matrix."""
    ends = np.cumsum([len(feature.headings) for feature in features])
    return {f: slice(int(end) - len(f.headings), int(end)) for f, end in zip(features, ends, strict=True)}


def equal_columns(X: Any, y: np.ndarray) -> np.ndarray:
    """The columns of a dense or sparse matrix that equal y, to single precision, wherever y is known."""
    known = np.flatnonzero(~np.isnan(y))
    columns = np.arange(X.shape[1] if len(known) else 0)
    # The largest targets alone rule out nearly every column, so that little of a sparse matrix is made dense.
    for rows in known[np.argsort(-np.abs(y[known]))[:8]], known:
        part = X[:, columns][rows] if len(rows) > 8 else X[rows][:, columns]
        part = part.toarray() if sparse.issparse(part) else part
        columns = columns[np.isclose(part, y[rows, None], rtol=2e-7, atol=0).all(axis=0)]
    return columns


def copies_target(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether x is the target again: in other units, as a logarithm, or rounded."""
    both = ~np.isnan(x) & ~np.isnan(y)
    x, y = x[both], y[both]
    if len(x) < 5 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    if np.array_equal(x, y):
        return True
    pairs = [(x, y), (x, np.log(y))] if y.min() > 0 else [(x, y)]
    pairs += [(np.log(x), y)] if x.min() > 0 else []
    fits = [np.corrcoef(a, b)[0, 1] ** 2 for a, b in pairs]
    if max(fits) > 1 - 1e-6:
        return len(np.unique(y)) > 2
    # Rounding moves no value by more than half of the last digit kept.
    step = max(last_digit(x), last_digit(y)) if fits[0] > 0.7 else 0
    return bool(np.abs(x - y).max() <= step * 0.500001)


def _folded(words: pd.Series) -> pd.Series:
    return words.map({word: fold(word).removesuffix(".0") for word in words.dropna().unique()}).astype("str")
