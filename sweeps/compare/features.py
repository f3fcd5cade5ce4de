"""Columns as a matrix of numbers, made in the same way for the training file and for later ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.readers.table import Table, fold, some


@dataclass(frozen=True)
class Feature:
    """A number column, or a text column that becomes one indicator for each of its `levels`."""

    name: str
    levels: tuple[str, ...] | None = None

    @property
    def stem(self) -> str:
        """The name but for its numbers, which a spectrum's channels share."""
        return re.sub(r"\d+([.,]\d+)?", "0", self.name)

    @property
    def headings(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}={level}" for level in self.levels]


def categories(table: Table, name: str) -> pd.Series:
    """A text column's cells, with "Steel" and "steel " as one, and 4 and 4.0 too."""
    words = table.words(name)
    folded = {word: fold(word).removesuffix(".0") for word in words.dropna().unique()}
    return words.map(folded).astype("str")


def encode(table: Table, features: Sequence[Feature]) -> np.ndarray:
    """The matrix, with NaN for a gap. A category never seen before has no indicator set."""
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
            words = categories(table, name)
            indicators = pd.Index(feature.levels).get_indexer(words)[:, None] == range(len(feature.levels))
            blocks.append(np.where(words.isna().to_numpy()[:, None], np.nan, indicators))
    return np.column_stack(blocks)


def positions(features: Sequence[Feature]) -> dict[Feature, slice]:
    """Where each feature stands in the matrix."""
    ends = np.cumsum([len(feature.headings) for feature in features])
    return {f: slice(int(end) - len(f.headings), int(end)) for f, end in zip(features, ends, strict=True)}
