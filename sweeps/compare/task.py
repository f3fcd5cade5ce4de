"""A file and a request as a task: the rows to learn from, and folds that mimic the way it will be used."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from sweeps.compare import groups, order
from sweeps.compare.checks import wild_values
from sweeps.compare.columns import Request, Roles, assign_roles
from sweeps.compare.folds import Evidence, Folds, find_samples, make_folds
from sweeps.compare.groups import LEAST_SAMPLES
from sweeps.compare.order import Timeline
from sweeps.compare.preparation import Preparation, plan_preparation
from sweeps.compare.training import Training
from sweeps.errors import SweepError
from sweeps.readers import Table
from sweeps.readers.features import categories, encode, positions


@dataclass(frozen=True)
class Encoded:
    """A table's columns in their roles. `X` has every row, and `sequence` lists them in an order of their own.

    Drawing from that sequence makes a sorted file give the same result as a shuffled one.
    """

    table: Table
    roles: Roles
    X: np.ndarray
    preparation: Preparation
    sequence: np.ndarray

    @classmethod
    def of(cls, table: Table, roles: Roles, request: Request) -> Encoded:
        X = encode(table, roles.features)
        preparation = plan_preparation(X, roles.features, request.preprocess, request.window)
        # Rows with one label, or none, are told apart by their first features, whatever the units of those.
        leading = preparation.treated(X)[:, preparation.spectrum[:3] or slice(8)]
        sequence = np.lexsort((np.nansum(X, axis=1), *leading.T[::-1], roles.y))
        return cls(table, roles, X, preparation, sequence)

    @property
    def blank(self) -> np.ndarray:
        return np.isnan(self.X).all(axis=1)

    @property
    def filled(self) -> np.ndarray:
        return np.isnan(self.X).mean(axis=1) <= 0.5

    def at_most(self, count: int, rows: np.ndarray, seed: int) -> np.ndarray:
        """The places of a random sample of the flagged rows."""
        places = self.sequence[rows[self.sequence]]
        return places[np.sort(np.random.default_rng(seed).permutation(len(places))[:count])]

    def grouping(self, rows: np.ndarray) -> str | None:
        """The column that `--group` names, or else the id that repeats most among these rows."""
        counts = {}
        for name in self.roles.ids:
            ids = categories(self.table, name)[rows].dropna()
            if ids.duplicated().any() and (name == self.roles.id or ids.nunique() >= LEAST_SAMPLES):
                counts[name] = ids.nunique()
        return self.roles.group or min(counts, key=counts.__getitem__, default=None)

    def codes(self, name: str) -> np.ndarray:
        """A code for each value of a column. Each blank on an unlabelled row has one of its own."""
        codes = pd.factorize(categories(self.table, name))[0]
        if (blank := np.flatnonzero((codes < 0) & np.isfinite(self.roles.y))).size:
            raise SweepError(
                f"{self.table.place(blank[0], name)}: this labelled row has no group. Fill it in."
            )
        return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


@dataclass(frozen=True)
class Task:
    """`training` holds the rows to learn from, whose places in the file are `used`.

    `grouping` names the column that groups them, if any does. `stale` are the places of labels that only repeat the
    last lab value, `aside` maps those of suspect rows to the reason, and `spare` are those of the other labelled rows
    that are free to check the result.
    """

    data: Encoded
    training: Training
    used: np.ndarray
    grouping: str | None
    folds: Folds
    stale: np.ndarray
    aside: Mapping[int, str]
    spare: np.ndarray


def pose(table: Table, request: Request, target: str, suspects: Mapping[int, str] | None = None) -> Task:
    """`suspects` are labelled rows to set aside, by their places, with the reasons."""
    data = Encoded.of(table, assign_roles(table, request, target), request)
    _check_labels(data.roles)
    y, labelled, places = data.roles.y, np.isfinite(data.roles.y), np.arange(len(table))
    timeline = order.timeline(table, request.time)
    runs, stale = _runs(data, timeline) if request.time != "none" else (places, places < 0)
    timeline = timeline or (order.ROW_ORDER if stale.any() else None)
    aside = _wild_rows(data) | dict(suspects or {})
    usable = labelled & ~data.blank & ~stale & ~np.isin(places, list(aside))
    known = data.at_most(request.labelled, usable, request.seed)
    new = data.at_most(max(request.unlabelled, 1000), ~labelled & data.filled, request.seed)
    _check_count(data.roles, None, len(known), request)

    named = data.grouping(labelled)
    grouping = named or groups.batch_column(_columns(data), known, new)
    others = tuple(f for f in data.roles.features if f.name != grouping or f.levels is None)
    if 0 < len(others) < len(data.roles.features):
        data = Encoded.of(table, replace(data.roles, features=others), request)
    views = clone(data.preparation).fit(data.X[known]).views(data.X[np.r_[known, new]])
    rows = Evidence(known, new, [v[: len(known)] for v in views], [v[len(known) :] for v in views], y[known])
    codes = data.codes(grouping) if grouping else places
    samples, together = find_samples(rows, runs[known], codes[known])
    _check_count(data.roles, named, (together if named else samples).max() + 1, request)
    folds = make_folds(rows, together, grouping is not None, timeline, request.time, request.seed)

    # Scaling by a row that is far out, as by a slip of the decimal point, would squash all the others.
    tame = np.linalg.norm(rows.new_views[0], axis=1) <= 3 * np.linalg.norm(rows.views[0], axis=1).max()
    unknown = data.at_most(request.unlabelled, np.isin(places, new[tame]), request.seed)
    used, own = np.r_[known, unknown], len(y) + np.arange(len(unknown))
    training = Training(
        data.X[used],
        y[used],
        np.r_[samples, own],
        np.r_[folds.groups, own],
        folds.timeline is not None,
        np.r_[folds.tests, np.full(len(unknown), -1)],
        np.pad(folds.trains, ((0, 0), (0, len(unknown))), constant_values=True),
    )
    # Rows that are near those in use, in time or otherwise, would flatter the result.
    is_free = not folds.timeline and (grouping is not None or folds.groups.max() >= 0.9 * len(known))
    spare = np.flatnonzero(usable & ~np.isin(codes, codes[known]) & is_free)
    return Task(data, training, used, grouping, folds, np.flatnonzero(stale), aside, spare)


def _check_labels(roles: Roles) -> None:
    if len(values := np.unique(roles.y[np.isfinite(roles.y)])) < 2:
        found = f"is always {values[0]:g}" if len(values) else "is empty"
        cure = " `sweeps suggest` says which rows to measure first." * (not len(values))
        raise SweepError(f"The target {roles.target!r} {found}, so there is nothing to learn from.{cure}")


def _check_count(roles: Roles, grouping: str | None, count: int, request: Request) -> None:
    if count < LEAST_SAMPLES:
        what = f"values of {grouping!r}" if grouping else "different rows"
        is_guess = grouping not in (None, roles.group) and request.id is None
        cure = f" If {grouping!r} does not name samples, pass it to --text or --drop." * is_guess
        raise SweepError(
            f"Only {count} {what} have a value of {roles.target!r}. Comparing models takes at "
            f"least {LEAST_SAMPLES}, and 20 or more to tell much.{cure}"
        )


def _wild_rows(data: Encoded) -> dict[int, str]:
    """The labelled rows with a feature that is wildly out of range."""
    headings = [heading for feature in data.roles.features for heading in feature.headings]
    found = {
        row: f"{headings[j]} is {data.X[row, j]:g}, far from the rest"
        for row, j in wild_values(data.X).items()
    }
    return {row: reason for row, reason in sorted(found.items()) if np.isfinite(data.roles.y[row])}


def _runs(data: Encoded, timeline: Timeline | None) -> tuple[np.ndarray, np.ndarray]:
    """A code for each run of one lab value, and flags on the rows where a log only holds the last one."""
    y = data.roles.y
    runs, stale = np.arange(len(y)), np.zeros(len(y), dtype=bool)
    rows = np.flatnonzero(np.isfinite(y))
    rows = rows[np.argsort((timeline or order.ROW_ORDER).ranks(rows), kind="stable")]
    if (held := order.held_values(y[rows])).any():
        runs[rows] = rows[np.maximum.accumulate(np.where(held, 0, np.arange(len(rows))))]
        steps = np.linalg.norm(np.diff(clone(data.preparation).fit_transform(data.X[rows]), axis=0), axis=1)
        # Repeat scans change when the value does. The sensors of a log take no notice of the lab.
        stale[rows] = held & (np.median(steps[~held[1:]]) < 1.5 * np.median(steps[held[1:]]))
    return runs, stale


def _columns(data: Encoded) -> Iterator[tuple[str, pd.Series]]:
    """Every column that could name batches."""
    for feature, at in positions(data.roles.features).items():
        if feature.levels:
            yield feature.name, categories(data.table, feature.name)
        elif at.start not in data.preparation.spectrum:
            yield feature.name, pd.Series(data.X[:, at.start])
    for name, reason in data.roles.left_out.items():
        if reason != "another target":
            yield name, data.table.words(name)
