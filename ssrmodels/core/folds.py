"""Divide the labelled rows into folds, and scale each split from its own labels."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.splits import Splits


def assign_folds(y: Floats, groups: Any, cv: Any, random_state: Any) -> Integers:
    """The fold of each labelled row. It depends on their number, their groups and the seed alone."""
    known = ~np.isnan(y)
    count, groups = int(known.sum()), None if groups is None else np.asarray(groups)[known]
    if hasattr(cv, "split"):
        return _from_splitter(cv, y[known], groups)
    if not isinstance(cv, Integral) or int(cv) < 2:
        raise ValueError(f"cv must be a number of folds, at least 2, or a scikit-learn splitter, not {cv!r}.")
    member = np.arange(count) if groups is None else group_codes(groups)
    sizes = np.bincount(member)
    if len(sizes) < int(cv):
        have = (
            f"{count} labelled rows (n_samples={count})"
            if groups is None
            else f"{len(sizes)} labelled groups"
        )
        raise ValueError(
            f"Too few labels: {cv} folds need at least {cv}, and there are {have}. Use fewer folds."
        )
    seed = (
        random_state
        if isinstance(random_state, Integral)
        else check_random_state(random_state).randint(2**31)
    )
    order = np.random.default_rng(int(seed)).permutation(len(sizes))
    fold = np.empty(len(sizes), dtype=np.intp)
    fold[order[np.argsort(-sizes[order], kind="stable")]] = np.arange(len(sizes)) % int(cv)
    return fold[member]


def group_codes(groups: np.ndarray) -> Integers:
    """Number the groups in order of first appearance, so that their names change nothing."""
    codes: dict[Any, int] = {}
    names = groups.tolist()
    if any(name is None or name != name for name in names):
        raise ValueError("groups has a missing value on a labelled row. Give that row a group of its own.")
    return np.array([codes.setdefault(name, len(codes)) for name in names], dtype=np.intp)


def split(X: Any, y: Floats, groups: Any, fold: Integers, scale: bool, final: bool) -> tuple[Splits, Scaling]:
    """One split for each fold, and one with every label if `final`. Held-out labels are erased."""
    labelled = np.flatnonzero(~np.isnan(y))
    trains = np.zeros((fold.max() + 1 + final, len(y)), dtype=bool)
    trains[:, labelled] = fold != np.arange(len(trains))[:, None]
    values = np.where(trains, y, 0)
    scaling = Scaling(np.zeros(len(trains)), np.ones(len(trains)))
    if scale:
        scaling = Scaling.of(values, axis=1, where=trains)
        values = np.where(trains, scaling.apply(values.T).T, 0)
    groups = None if groups is None else np.asarray(groups)
    return Splits(X, values, trains.astype(float), labelled, fold, final, groups), scaling


def _from_splitter(cv: Any, y: Floats, groups: Any) -> Integers:
    fold, times = np.zeros((2, len(y)), dtype=np.intp)
    whole = True
    for number, (train, test) in enumerate(cv.split(y[:, None], y, groups)):
        fold[test], times[test], whole = number, times[test] + 1, whole and len(train) + len(test) == len(y)
    if not whole or (times != 1).any():
        raise ValueError(f"cv must hold out each labelled row once, and train on the rest; {cv!r} does not.")
    return fold
