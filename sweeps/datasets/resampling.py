"""Repeated random splits and outer folds of one table of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.datasets.arguments import check_count
from sweeps.datasets.rows import Rows, Source, as_rows
from sweeps.errors import SweepError
from sweeps.spec.data import DataSet, Sample, Streams


def splits(
    X: Any,
    y: Any = None,
    *,
    test: float = 0.3,
    labels: int | None = None,
    unlabeled: int | None = None,
    groups: Any = None,
    scale: Any = False,
) -> DataSet:
    """A fresh random split of the rows in each replication.

    Parameters
    ----------
    X, y : features and targets; or a DataFrame and its target's name; or `uci(...)` or `corn(...)` alone.
        A row whose target is NaN is an unlabelled training row, and is never tested.
    test : the share of the labelled rows to test on, or their number.
    labels : how many training rows keep their label (by default all). The others become unlabelled.
    unlabeled : the most unlabelled rows to keep (by default all).
    groups : a value for each row, or a column's name. A group is never on both sides of a split or a fold.
    scale : True standardises the features, and a scikit-learn transformer is applied in that step's place.
        Either is fitted on the replication's training features alone.
    """
    if not (isinstance(test, float | np.floating) and 0 < test < 1):
        check_count("test, unless it is a share between 0 and 1,", test)
    draw = Resampling(_table(X, y, groups), RandomSplit(test), labels, unlabeled, scale)
    return DataSet(draw, design="resampling")


def outer_folds(
    X: Any,
    y: Any = None,
    *,
    folds: int = 5,
    repeats: int = 1,
    labels: int | None = None,
    unlabeled: int | None = None,
    groups: Any = None,
    scale: Any = False,
) -> DataSet:
    """Nested cross-validation: each labelled row is tested once in every `folds` replications.

    The data set has `folds * repeats` replications, or the sweep's number if that is less.
    The other parameters are those of `splits`.
    """
    check_count("folds", folds, least=2)
    check_count("repeats", repeats)
    draw = Resampling(_table(X, y, groups), OuterFolds(folds), labels, unlabeled, scale)
    return DataSet(draw, design="resampling", replications=folds * repeats)


@dataclass(frozen=True)
class RandomSplit:
    test: float

    def stream(self, replication: int) -> int:
        return replication

    def tested(self, sizes: np.ndarray, replication: int) -> slice:
        """Which of the shuffled groups to test, given each one's number of labelled rows."""
        wanted = self.test * sizes.sum() if self.test < 1 else self.test
        if len(sizes) < 2 or wanted >= sizes.sum():
            raise SweepError(
                f"test={self.test} leaves nothing to train on: there are {sizes.sum()} labelled rows, "
                f"in {len(sizes)} groups."
            )
        return slice(int(np.abs(sizes.cumsum()[:-1] - wanted).argmin()) + 1)


@dataclass(frozen=True)
class OuterFolds:
    folds: int

    def stream(self, replication: int) -> int:
        return replication // self.folds

    def tested(self, sizes: np.ndarray, replication: int) -> slice:
        if len(sizes) < self.folds:
            raise SweepError(
                f"folds={self.folds} needs as many labelled rows or groups, but there are {len(sizes)}."
            )
        return slice(replication % self.folds, None, self.folds)


@dataclass(frozen=True)
class Split:
    """Row numbers, each ascending. `labelled` is the part of `train` whose targets the models see."""

    train: np.ndarray
    labelled: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Resampling:
    table: Rows | Source
    scheme: RandomSplit | OuterFolds
    labels: int | None
    unlabeled: int | None
    scale: Any

    def __post_init__(self) -> None:
        if self.labels is not None:
            check_count("labels", self.labels)
        if self.unlabeled is not None:
            check_count("unlabeled", self.unlabeled, least=0)
        if isinstance(self.scale, bool):
            if isinstance(self.table, Rows):
                _refuse_gaps(self.table)
        elif isinstance(self.scale, type) or not hasattr(self.scale, "fit_transform"):
            raise SweepError(
                f"scale must be True, False or a transformer such as PCA(5), not {self.scale!r}."
            )

    @property
    def rows(self) -> Rows:
        return self.table.rows if isinstance(self.table, Source) else self.table

    def split(self, streams: Streams, replication: int) -> Split:
        """The rows of one replication. Fewer labels or unlabelled rows are a subset of more."""
        rows = self.rows
        known = ~np.isnan(rows.y)
        groups = np.arange(len(known)) if rows.groups is None else rows.groups
        sizes = np.bincount(groups[known], minlength=groups.max() + 1)
        # Labelled groups have a generator of their own, so that more unlabelled rows change no test set.
        first, second = streams(self.scheme.stream(replication)).spawn(2)
        order = first.permutation(np.flatnonzero(sizes))
        is_tested = np.isin(groups, order[self.scheme.tested(sizes[order], replication)])

        rank = np.zeros(len(sizes), dtype=int)
        rank[order] = np.arange(len(order))
        candidates = np.flatnonzero(known & ~is_tested)
        if self.labels is not None and self.labels > len(candidates):
            raise SweepError(
                f"labels={self.labels} is more than the {len(candidates)} labelled training rows. "
                "Keep fewer labels, or test on fewer rows."
            )
        labelled = candidates[np.argsort(rank[groups[candidates]], kind="stable")][: self.labels]
        shuffled = second.permutation(np.flatnonzero(~is_tested))
        others = shuffled[~np.isin(shuffled, labelled)][: self.unlabeled]
        return Split(np.union1d(labelled, others), np.sort(labelled), np.flatnonzero(known & is_tested))

    def __call__(self, streams: Streams, replication: int) -> Sample:
        rows, split = self.rows, self.split(streams, replication)
        X, X_test = rows.X[split.train], rows.X[split.test]
        if self.scale is not False:
            from sklearn.base import clone
            from sklearn.preprocessing import StandardScaler

            scaler = StandardScaler() if self.scale is True else clone(self.scale)
            X, X_test = scaler.fit_transform(X), scaler.transform(X_test)
        y = np.where(np.isin(split.train, split.labelled), rows.y[split.train], np.nan)
        groups = None if rows.groups is None else rows.groups[split.train]
        hidden = int(np.isfinite(rows.y).sum()) - len(split.labelled) - len(split.test)
        return Sample(X, y, X_test, rows.y[split.test], groups, n_hidden=hidden)


def _table(X: Any, y: Any, groups: Any) -> Rows | Source:
    if not isinstance(X, Rows | Source):
        return as_rows(X, y, groups)
    if y is not None or groups is not None:
        raise SweepError("These rows bring their own targets and groups. Leave out y and groups.")
    return X


def _refuse_gaps(rows: Rows) -> None:
    gaps = np.argwhere(np.isnan(rows.X))
    if len(gaps):
        raise SweepError(
            f"The column {rows.columns[gaps[0, 1]]!r} has no value at position {gaps[0, 0]}. Drop such rows, "
            "or fill them in each replication with scale=make_pipeline(SimpleImputer(), StandardScaler())."
        )
