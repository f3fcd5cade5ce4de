"""Folds that mimic the way the predictions will be used, from what the rows show of their dependence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.compare import groups, order
from sweeps.compare.order import Timeline

_MANY_LABELS = 300
_TIME_BLOCKS = 5
# Fewer groups than this show neither clusters nor a drift.
_LEAST_TESTED = 12


@dataclass(frozen=True)
class Evidence:
    """The places in the file of the labelled rows and of the rows to predict, and each one's views of features."""

    known: np.ndarray
    new: np.ndarray
    views: Sequence[np.ndarray]
    new_views: Sequence[np.ndarray]
    y: np.ndarray


@dataclass(frozen=True)
class Folds:
    """For each labelled row, its group and the fold that tests it (or -1); `trains` (folds, rows) flags the others.

    `clustered` says that the features made the groups. `timeline` is set if the rows are a series, whose groups
    are then numbered in time order, and `forward` if the folds learn from earlier rows alone.
    """

    groups: np.ndarray
    tests: np.ndarray
    trains: np.ndarray
    clustered: bool
    timeline: Timeline | None
    forward: bool


def find_samples(rows: Evidence, runs: np.ndarray, named: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labelled rows that share a lab value because they are of one sample, and the groups that they imply.

    `runs` are those of one value from row to row, and `named` the groups that a column gives.
    """
    y = rows.y
    one_value = pd.Series(y).groupby(named).transform("nunique").to_numpy() == 1
    found = [runs, groups.copies(rows.views[0], y), np.where(one_value, named, -1 - np.arange(len(y)))]
    if len(y) <= groups.MOST_COMPARED:
        found.append(groups.repeats(rows.views, y))
    samples = groups.joined(*found)
    together, named = groups.joined(samples, named), np.unique(named, return_inverse=True)[1]
    if together.max() < min(groups.LEAST_SAMPLES - 1, named.max(), samples.max()):
        # The samples cross the groups, as when several instruments scan them all. The column has the last word.
        return np.unique(samples * len(y) + named, return_inverse=True)[1], named
    return samples, together


def make_folds(
    rows: Evidence,
    together: np.ndarray,
    is_named: bool,
    timeline: Timeline | None,
    time: str | None,
    seed: int,
) -> Folds:
    """`together` are the groups known so far, `timeline` the dates if there are any, and `time` the option."""
    given, count = together, together.max() + 1
    if not is_named:
        together = _clustered(groups.separated, rows, together)
    X, y = groups.means(rows.views[0], together), groups.means(rows.y, together)
    if timeline is None and time is None and len(y) >= _LEAST_TESTED:
        by_place = np.argsort(groups.means(rows.known.astype(float), together))
        if order.is_series(X[by_place], y[by_place]):
            timeline = order.ROW_ORDER
    forward = False
    if timeline:
        known, new = timeline.ranks(rows.known), timeline.ranks(rows.new)
        later, earlier = (
            np.sum(flags) / max(len(new), 1) for flags in (new > known.max(), new < known.min())
        )
        # With no row to predict, dates promise that new files will come later.
        forward = max(later, earlier) > 0.3 if len(new) else bool(time or timeline.name)
        forward = bool(forward and len(y) >= groups.LEAST_SAMPLES and count >= 15)
        # A file with its newest rows first is the same series, read backwards.
        when = groups.means(-known if earlier > later else known, together)
        by_time = np.lexsort((np.random.default_rng(seed).random(len(y)), when))
        together = np.argsort(by_time)[together]
        tests, trains = time_folds(
            len(y), forward, len(y) >= _LEAST_TESTED and order.drifts(X[by_time], y[by_time])
        )
    else:
        if not is_named:
            together = min(together, _clustered(groups.clusters, rows, given), key=np.max)
        tests, trains = random_folds(np.bincount(together), seed)
    return Folds(
        together, tests[together], trains[:, together], together.max() + 1 < count, timeline, forward
    )


def _clustered(find: Callable[..., np.ndarray | None], rows: Evidence, together: np.ndarray) -> np.ndarray:
    """The groups, merged into the coarsest clusters that are found in any view."""
    if not _LEAST_TESTED <= together.max() + 1 <= groups.MOST_COMPARED:
        return together
    pairs = list(zip(rows.views, rows.new_views, strict=True))
    # Categories and other coarse columns make clusters too, but new rows fall into those.
    fine = np.count_nonzero(np.diff(np.sort(rows.views[0], axis=0), axis=0), axis=0) >= 10
    pairs[0] = rows.views[0][:, fine], rows.new_views[0][:, fine]
    found = (find(groups.means(known, together), new) for known, new in pairs if known.size)
    return min((cut[together] for cut in found if cut is not None), key=np.max, default=together)


def random_folds(sizes: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The fold that tests each group, given their numbers of rows, and (folds, groups) those that each trains on."""
    count = min(len(sizes), 10 if sizes.sum() <= _MANY_LABELS else 5)
    order = np.random.default_rng(seed).permutation(len(sizes))
    folds = np.empty(len(sizes), dtype=int)
    folds[order[np.argsort(-sizes[order], kind="stable")]] = np.arange(len(sizes)) % count
    return folds, folds != np.arange(count)[:, None]


def time_folds(count: int, forward: bool, drifting: bool) -> tuple[np.ndarray, np.ndarray]:
    """As `random_folds`, for groups in time order: blocks, which if `forward` learn from earlier groups alone.

    Where errors drift, a gap keeps a block's nearest neighbours from giving them away.
    """
    place = np.arange(count)
    gap = drifting * count // (8 if forward else 20)
    start = forward * (max(3, math.ceil(count / 3)) + gap)
    blocks = np.array_split(place[start:], min(_TIME_BLOCKS, count - start))
    folds = np.r_[np.full(start, -1), np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])]
    trains = [(place < block[0] - gap) | ((place > block[-1] + gap) & (not forward)) for block in blocks]
    return folds, np.array(trains)
