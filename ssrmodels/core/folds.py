"""Divide the rows into folds: by a number, by a scikit-learn splitter, or as a list of splits says."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.rows import take


@dataclass(frozen=True, eq=False)
class Fold:
    """The labelled rows that one split holds out, and in order those that it trains on.

    `rest` says that they are all the other rows. They need then not be listed.
    """

    test: Integers
    train: Integers | None = None
    rest: bool = True


def divide(X: Any, y: Floats, groups: Any, cv: Any, random_state: Any, seen: Flags) -> list[Fold]:
    """The folds, numbering the `seen` rows alone. An unlabelled row of a held-out group is not trained on."""
    known, codes = ~np.isnan(y), _codes_of_labelled_groups(y, groups)
    place, spare = np.cumsum(seen) - 1, seen & ~known
    if isinstance(cv, Integral):
        labelled, fold = np.flatnonzero(known), assign_folds(y, groups, cv, random_state)
        tests = [labelled[fold == number] for number in range(int(cv))]
        if codes is None or (codes[spare] < 0).all():
            return [Fold(place[test]) for test in tests]
        pairs = [(labelled[fold != number], test) for number, test in enumerate(tests)]
    else:
        pairs = _given(X, y, groups, cv)
    forward = all(len(train) and len(test) and train.max() < test.min() for train, test in pairs)
    places_spare = any(spare[train].any() or spare[test].any() for train, test in pairs)
    folds = []
    for number, (train, listed) in enumerate(pairs):
        held = known & (np.bincount(listed, minlength=len(y)) > 0)
        train, test = train[seen[train]], np.flatnonzero(held)
        if not len(test):
            continue
        if spare.any() and not places_spare:
            train = np.sort(np.append(train, np.flatnonzero(spare[: test[0]] if forward else spare)))
        if held[train].any():
            raise ValueError(f"Split {number} of cv trains on a row that it holds out.")
        if codes is not None:
            related = np.isin(codes[train], codes[test], kind="table")
            if not forward and known[train[related]].any():
                raise ValueError(
                    f"Split {number} of cv puts rows of one group on both sides. "
                    "Give cv a number of folds, or a splitter for groups such as GroupKFold."
                )
            train = train[~related]
        if not known[train].any():
            raise ValueError(f"Split {number} of cv has no labelled row to train on.")
        rest = len(train) == np.count_nonzero(seen) - len(test) and np.bincount(train).max() == 1
        folds.append(
            Fold(place[test], None if rest and (train[1:] > train[:-1]).all() else place[train], bool(rest))
        )
    if pairs and not folds:
        raise ValueError("cv holds out no labelled row.")
    return folds


def assign_folds(y: Floats, groups: Any, count: Any, random_state: Any) -> Integers:
    """The fold of each labelled row. It depends on their number, their groups and the seed alone."""
    if count < 2:
        raise _not_a_cv(count)
    known = ~np.isnan(y)
    member = np.arange(known.sum()) if groups is None else group_codes(np.asarray(groups)[known])
    sizes = np.bincount(member)
    if len(sizes) < count:
        have = f"labelled rows (n_samples={len(sizes)})" if groups is None else "labelled groups"
        raise ValueError(
            f"Too few labels: {count} folds need at least {count}, and there are {len(sizes)} {have}. "
            "Use fewer folds."
        )
    order = np.random.default_rng(as_seed(random_state)).permutation(len(sizes))
    fold = np.empty(len(sizes), dtype=np.intp)
    fold[order[np.argsort(-sizes[order], kind="stable")]] = np.arange(len(sizes)) % count
    return fold[member]


def as_seed(random_state: Any) -> int:
    given = isinstance(random_state, Integral)
    return int(random_state if given else check_random_state(random_state).randint(2**31))


def count_splits(cv: Any, labels: int) -> int:
    """How many splits to expect, for an estimate of time."""
    if isinstance(cv, Integral):
        return min(int(cv), labels)
    try:
        return cv.get_n_splits(np.empty((labels, 1))) if hasattr(cv, "split") else len(cv)
    except AttributeError, TypeError, ValueError:  # It depends on the groups.
        return min(10, labels)


def group_codes(groups: np.ndarray) -> Integers:
    """Number the groups in order of first appearance, so that their names change nothing."""
    codes = _codes(groups)
    if (codes < 0).any():
        raise _missing_group()
    return codes


def _codes(groups: np.ndarray) -> Integers:
    """The groups' numbers, and -1 for a missing value."""
    if groups.dtype.kind in "biu":
        _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[codes]
    names = groups.tolist()
    # NaN differs from itself, and pandas' NA compares as neither true nor false.
    present = (name for name in dict.fromkeys(names) if name is not None and str(name == name) == "True")
    numbers = {name: number for number, name in enumerate(present)}
    return np.array([numbers.get(name, -1) for name in names], dtype=np.intp)


def _codes_of_labelled_groups(y: Floats, groups: Any) -> Integers | None:
    """A number for each row's group, or -1 if none of its rows has a label."""
    if groups is None:
        return None
    codes, known = _codes(np.asarray(groups)), ~np.isnan(y)
    if (codes[known] < 0).any():
        raise _missing_group()
    return np.where(np.isin(codes, codes[known], kind="table"), codes, -1)


def _given(X: Any, y: Floats, groups: Any, cv: Any) -> list[tuple[Integers, Integers]]:
    """A splitter divides the labelled rows, unless it was made for all the rows, as a `PredefinedSplit` may be."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise _not_a_cv(cv)
    if not hasattr(cv, "split"):
        return _checked(cv, len(y))
    rows = np.flatnonzero(~np.isnan(y))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # The splits are checked for it.
        given = cv.split(take(X, rows), y[rows], None if groups is None else np.asarray(groups)[rows])
        pairs = _checked(given, len(y))
    if any(side.max(initial=0) >= len(rows) for pair in pairs for side in pair):
        return pairs
    return [(rows[train], rows[test]) for train, test in pairs]


def _checked(pairs: Iterable[Any], rows: int) -> list[tuple[Integers, Integers]]:
    numbers, checked = np.arange(rows), []
    for number, pair in enumerate(pairs):
        try:
            train, test = (numbers[np.asarray(side) if len(side) else []] for side in pair)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Split {number} of cv must be (training rows, test rows), as numbers below {rows}: {error}"
            ) from None
        checked.append((train, test))
    return checked


def _missing_group() -> ValueError:
    return ValueError("groups has a missing value on a labelled row. Give that row a group of its own.")


def _not_a_cv(cv: Any) -> ValueError:
    return ValueError(
        f"cv must be a number of folds, at least 2, a scikit-learn splitter or a list of splits, not {cv!r}."
    )
