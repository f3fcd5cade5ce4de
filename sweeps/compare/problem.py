"""A file and a request as a regression problem: the rows to learn from, their groups, and the folds."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

from sweeps.compare.columns import Roles, assign_roles
from sweeps.compare.features import categories, encode
from sweeps.compare.preparation import Preparation, plan_preparation
from sweeps.compare.request import Request
from sweeps.datasets.rows import Rows
from sweeps.errors import SweepError
from sweeps.readers import Table

LEAST_GROUPS = 6
_MANY_LABELS = 300


@dataclass(frozen=True)
class Problem:
    """`X` encodes every row of the table. `training` holds those to learn from, whose places are `used`.

    `grouping` names the column that groups the rows, if any does. `spare` are the places of the labelled rows
    that neither are in use nor share a group with one that is.
    """

    table: Table
    roles: Roles
    X: np.ndarray
    training: Rows
    used: np.ndarray
    spare: np.ndarray
    grouping: str | None
    preparation: Preparation

    @property
    def n_labelled(self) -> int:
        return int(np.isfinite(self.training.y).sum())

    @property
    def n_unlabelled(self) -> int:
        return len(self.training.y) - self.n_labelled

    @property
    def n_groups(self) -> int:
        assert self.training.groups is not None
        return len(np.unique(self.training.groups[np.isfinite(self.training.y)]))

    @property
    def outer_folds(self) -> int:
        return min(self.n_groups, 10 if self.n_labelled <= _MANY_LABELS else 5)

    @property
    def inner_folds(self) -> int:
        return min(5, self.n_groups - math.ceil(self.n_groups / self.outer_folds))


def pose(table: Table, request: Request) -> Problem:
    roles = assign_roles(table, request)
    X, labelled = encode(table, roles.features), np.isfinite(roles.y)
    grouping = roles.group or _repeated_id(table, roles)
    groups = _named_groups(table, grouping, roles) if grouping else _copies(X, roles.y)

    preparation = plan_preparation(roles.features, request.preprocess, request.window)

    def at_most(count: int, rows: np.ndarray) -> np.ndarray:
        return np.random.default_rng(request.seed).permutation(np.flatnonzero(rows))[:count]

    known = at_most(request.labelled, labelled)
    unknown = at_most(request.unlabelled, ~labelled & (np.isnan(X).mean(axis=1) <= 0.5))
    used = np.union1d(known, unknown[~_wild(X[unknown], X[known], preparation)])
    spare = np.flatnonzero(labelled & ~np.isin(groups, groups[used]))
    headings = tuple(f"x{j}" for j in range(X.shape[1]))
    training = Rows(X[used], roles.y[used], headings, pd.factorize(groups[used])[0])
    problem = Problem(table, roles, X, training, used, spare, grouping, preparation)
    if problem.n_groups < LEAST_GROUPS:
        what = f"values of {grouping!r}" if grouping else "different rows"
        is_guess = grouping not in (None, roles.group) and request.id is None
        cure = f" If {grouping!r} does not name samples, pass it to --text or --drop." * is_guess
        raise SweepError(
            f"Only {problem.n_groups} {what} have a value of {roles.target!r}. Comparing models takes at "
            f"least {LEAST_GROUPS}, and 20 or more to tell much.{cure}"
        )
    return problem


def _wild(X: np.ndarray, labelled: np.ndarray, preparation: Preparation) -> np.ndarray:
    """Rows so far out, as by a slip of the decimal point, that scaling by them would squash all the others."""
    fitted = clone(preparation).fit(labelled)
    sizes, usual = (np.linalg.norm(fitted.transform(rows), axis=1) for rows in (X, labelled))
    return sizes > 3 * usual.max()


def _repeated_id(table: Table, roles: Roles) -> str | None:
    """The id that repeats most among the labelled rows: repeat scans of a sample must not test each other."""
    counts = {}
    for name in roles.ids:
        ids = categories(table, name)[np.isfinite(roles.y)].dropna()
        if ids.duplicated().any() and (name == roles.id or ids.nunique() >= LEAST_GROUPS):
            counts[name] = ids.nunique()
    return min(counts, key=counts.__getitem__, default=None)


def _named_groups(table: Table, name: str, roles: Roles) -> np.ndarray:
    codes = pd.factorize(categories(table, name))[0]
    if (blank := np.flatnonzero((codes < 0) & np.isfinite(roles.y))).size:
        raise SweepError(f"{table.place(blank[0], name)}: this labelled row has no group. Fill it in.")
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _copies(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A group for each row, shared by labelled rows that are copies of each other."""
    groups, labelled = np.arange(len(y)), np.flatnonzero(np.isfinite(y))
    first: dict[bytes, int] = {}
    groups[labelled] = [first.setdefault(np.append(X[i], y[i]).tobytes(), i) for i in labelled.tolist()]
    return groups
