"""Repeated random splits and outer folds of one table of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sweeps.datasets.rows import LazyRows, Rows, as_rows, check_count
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
    time: Any = None,
    sample_weight: Any = None,
    encode: bool = True,
    keep: Sequence[Any] = (),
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
    time : a date or number for each row, a column's name, or True for the rows' order. The latest rows are then
        tested, and the earlier ones train, in their order.
    sample_weight : a weight for each row, or a column's name. It counts in fitting, and not in the test metrics.
    encode : False hands a DataFrame to the methods as it is, with its names and its text.
    keep : columns to use although they seem to repeat the target.
    """
    if not (isinstance(test, float | np.floating) and 0 < test < 1):
        check_count("test, unless it is a share between 0 and 1,", test)
    rows = _rows(X, y, groups, sample_weight=sample_weight, time=time, encode=encode, keep=keep)
    draw = Resampling(rows, RandomSplit(test), labels, unlabeled, scale)
    return DataSet(draw, design="fixed" if _is_timed(rows) else "resampling")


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
    time: Any = None,
    sample_weight: Any = None,
    encode: bool = True,
    keep: Sequence[Any] = (),
) -> DataSet:
    """Nested cross-validation: each labelled row is tested once in every `folds` replications.

    The data set has `folds * repeats` replications, or the sweep's number if that is less.
    With `time`, the rows are cut into `folds + 1` periods, and each but the first is tested on those before it.
    The other parameters are those of `splits`.
    """
    check_count("folds", folds, least=2)
    check_count("repeats", repeats)
    rows = _rows(X, y, groups, sample_weight=sample_weight, time=time, encode=encode, keep=keep)
    if _is_timed(rows) and repeats > 1:
        raise SweepError("Folds in time order would be the same in every repeat. Leave out repeats.")
    draw = Resampling(rows, OuterFolds(folds), labels, unlabeled, scale)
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

    def period(self, sizes: np.ndarray, replication: int) -> slice:
        """Which moments to test, given each one's number of labelled rows."""
        return slice(-self.tested(sizes[::-1], replication).stop, None)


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

    def period(self, sizes: np.ndarray, replication: int) -> slice:
        if len(sizes) <= self.folds:
            raise SweepError(
                f"folds={self.folds} needs labels from more times than that, but there are {len(sizes)}."
            )
        cuts = np.arange(1, self.folds + 2) * len(sizes) // (self.folds + 1)
        return slice(*cuts[replication % self.folds :][:2])


@dataclass(frozen=True)
class Split:
    """Row numbers, ascending or in time order. `labelled` is the part of `train` whose targets the models see."""

    train: np.ndarray
    labelled: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Resampling:
    table: Rows | LazyRows
    scheme: RandomSplit | OuterFolds
    labels: int | None
    unlabeled: int | None
    scale: Any

    def __post_init__(self) -> None:
        if self.labels is not None:
            check_count("labels", self.labels)
        if self.unlabeled is not None:
            check_count("unlabeled", self.unlabeled, least=0)
        is_transformer = hasattr(self.scale, "fit_transform") and not isinstance(self.scale, type)
        if not (is_transformer or isinstance(self.scale, bool)):
            raise SweepError(
                f"scale must be True, False or a transformer such as PCA(5), not {self.scale!r}."
            )

    @property
    def rows(self) -> Rows:
        return self.table.rows if isinstance(self.table, LazyRows) else self.table

    def split(self, streams: Streams, replication: int) -> Split:
        """The rows of one replication. Fewer labels or unlabelled rows are a subset of more."""
        rows = self.rows
        known = ~np.isnan(rows.y)
        groups = np.arange(len(known)) if rows.groups is None else rows.groups
        sizes = np.bincount(groups[known], minlength=groups.max() + 1)
        # Labelled groups have a generator of their own, so that more unlabelled rows change no test set.
        first, second = streams(self.scheme.stream(replication)).spawn(2)
        order = first.permutation(np.flatnonzero(sizes))
        if rows.time is None:
            is_barred = is_tested = np.isin(groups, order[self.scheme.tested(sizes[order], replication)])
        else:
            moments, counts = np.unique(rows.time[known], return_counts=True)
            period = moments[self.scheme.period(counts, replication)]
            is_tested = known & np.isin(rows.time, period)
            is_barred = (rows.time >= period[0]) | np.isin(groups, groups[is_tested])

        rank = np.zeros(len(sizes), dtype=int)
        rank[order] = np.arange(len(order))
        candidates = np.flatnonzero(known & ~is_barred)
        if not len(candidates):
            raise SweepError(
                "Every earlier label is in one of the groups that are tested later. Leave out groups."
            )
        if self.labels is not None and self.labels > len(candidates):
            raise SweepError(
                f"labels={self.labels} is more than the {len(candidates)} labelled training rows. "
                "Keep fewer labels, or test on fewer rows."
            )
        labelled = candidates[np.argsort(rank[groups[candidates]], kind="stable")][: self.labels]
        shuffled = second.permutation(np.flatnonzero(~is_barred))
        others = shuffled[~np.isin(shuffled, labelled)][: self.unlabeled]
        parts = np.union1d(labelled, others), np.sort(labelled), np.flatnonzero(known & is_tested)
        return Split(*(p if rows.time is None else p[np.argsort(rows.time[p], kind="stable")] for p in parts))

    def __call__(self, streams: Streams, replication: int) -> Sample:
        rows, split = self.rows, self.split(streams, replication)
        by_position = rows.X.iloc if isinstance(rows.X, pd.DataFrame) else rows.X
        X, X_test = by_position[split.train], by_position[split.test]
        if self.scale is not False:
            X, X_test = _scaled(self.scale, X, X_test)
        y = np.where(np.isin(split.train, split.labelled), rows.y[split.train], np.nan)
        groups, weights = (
            None if each is None else each[split.train] for each in (rows.groups, rows.sample_weight)
        )
        hidden = int(np.isfinite(rows.y).sum()) - len(split.labelled) - len(split.test)
        return Sample(X, y, X_test, rows.y[split.test], groups, n_hidden=hidden, sample_weight=weights)


def _scaled(scale: Any, X: Any, X_test: Any) -> tuple[Any, Any]:
    # Importing scikit-learn takes a second, which a script that only reads its results need not wait for.
    from sklearn.base import clone
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler(with_mean=not sparse.issparse(X)) if scale is True else clone(scale)
    if scale is True and isinstance(X, pd.DataFrame):
        numbers, X, X_test = X.select_dtypes("number").columns, X.copy(), X_test.copy()
        if len(numbers):
            X[numbers], X_test[numbers] = _scaled(
                True, X[numbers].to_numpy(float), X_test[numbers].to_numpy(float)
            )
        return X, X_test
    return scaler.fit_transform(X), scaler.transform(X_test)


def _rows(X: Any, y: Any, groups: Any, **options: Any) -> Rows | LazyRows:
    if not isinstance(X, Rows | LazyRows):
        keep = options.pop("keep")
        return as_rows(X, y, groups, keep=[keep] if np.ndim(keep) == 0 else keep, **options)
    if any(given is not None for given in (y, groups, options["time"], options["sample_weight"])):
        raise SweepError(
            "These rows bring their own targets and groups. Leave out y, groups, time and sample_weight."
        )
    return X


def _is_timed(rows: Rows | LazyRows) -> bool:
    return isinstance(rows, Rows) and rows.time is not None
