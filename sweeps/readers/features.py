"""Columns as a matrix of numbers: the one encoding, for data sets, for `compare`, and for the files that it predicts.

Stored models and stored results depend on it, so the order of the indicators must not change.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.readers.cells import MISSING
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


def _folded(words: pd.Series) -> pd.Series:
    return words.map({word: fold(word).removesuffix(".0") for word in words.dropna().unique()}).astype("str")
