"""Fit the cells of a grid on every fold, and pool their held-out errors."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.folds import group_codes
from ssrmodels.core.grid import Axis, Path, paths
from ssrmodels.core.labels import fit_on, rows_of
from ssrmodels.core.model import FitError, is_fast
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.splits import Fits, Splits

# Cross-validation errors within this share of the least are ties.
TIE = 1e-6


@dataclass(frozen=True, eq=False)
class Job:
    """A search's data, ready to fit. `features` and `target` say how X and each split's y were scaled."""

    splits: Splits
    labels: Floats
    features: Scaling | None
    target: Scaling

    def inputs(self, X: Any) -> Any:
        return X if self.features is None else self.features.apply(X)


@dataclass(frozen=True, eq=False)
class Scored:
    """The cells of one path, in the user's units. A failed cell has NaN, and its cause in `errors`."""

    cells: Integers
    fits: Fits
    held_out: Floats
    cv_mse: Floats
    cv_se: Floats
    errors: dict[int, str]


def score(
    estimator: Any, axes: tuple[Axis, ...], cells: Integers, job: Job, strict: bool
) -> Iterator[Scored]:
    """Score the cells, path by path. A failure is raised if `strict`, and otherwise spoils only its own cell."""
    variants: dict[tuple[int, ...], Any] = {}
    for path in paths(axes, cells):
        # Cells with the same nested values get the same inner estimators, and so share a pilot's work.
        nested = {name: value for name, value in path.fixed.items() if "__" in name}
        key = tuple(map(id, nested.values()))
        if not is_fast(estimator):
            model = with_values(estimator, path.fixed)
        else:
            if key not in variants:
                variants[key] = with_values(estimator, nested) if nested else estimator
            model = copy.copy(variants[key])
            vars(model).update({name: value for name, value in path.fixed.items() if name not in nested})
        yield from _score_path(model, path, job, strict)


def with_values(estimator: Any, values: dict[str, Any]) -> Any:
    return clone(estimator).set_params(**{name: clone(value, safe=False) for name, value in values.items()})


def pooled(held_out: Floats, job: Job) -> tuple[Floats, Floats]:
    """The mean squared error of each row of `held_out`, and its standard error. A group counts as one draw."""
    squared = np.square(held_out - job.labels)
    count = squared.shape[1]
    mean = squared.sum(axis=1) / count
    deviations = squared - mean[:, None]
    if (groups := job.splits.groups) is not None:
        codes = job.splits.shared("group codes", lambda: group_codes(groups[job.splits.labelled]))
        deviations = np.array([np.bincount(codes, row) for row in deviations])
    draws = deviations.shape[1]
    return mean, np.sqrt(np.einsum("ij,ij->i", deviations, deviations) * (draws / (draws - 1))) / count


def contenders(cells: Integers, cv_mse: Floats) -> Integers:
    """Positions of the cells that selection could pick, however low the errors of cells not seen here.

    They tie with the least error, and beat every more regularised cell that does. The first is the pick.
    """
    valid = np.flatnonzero(np.isfinite(cv_mse))
    if not len(valid):
        return valid
    tied = valid[cv_mse[valid] <= cv_mse[valid].min() * (1 + TIE)]
    tied = tied[np.argsort(cells[tied])]
    return tied[np.append(True, cv_mse[tied[1:]] < np.minimum.accumulate(cv_mse[tied])[:-1])]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _score_path(model: Any, path: Path, job: Job, strict: bool) -> Iterator[Scored]:
    count = len(path.cells)
    try:
        if is_fast(model):
            fits = model.fit_grid(job.splits, path.varied, count)
        else:
            fits = _fit_split_by_split(model, job.splits)
    except Exception as error:
        if strict:
            raise
        if count > 1:
            for k in range(count):
                alone = {name: column[k : k + 1] for name, column in path.varied.items()}
                yield from _score_path(model, Path(path.cells[k : k + 1], path.fixed, alone), job, strict)
            return
        fits = Fits(np.full((1, len(job.labels)), np.nan), None, errors={0: describe(error)})
    held_out = job.target.undo(fits.held_out, job.splits.fold)
    cv_mse, cv_se = pooled(held_out, job)
    errors = dict(fits.errors)
    if errors or not np.isfinite(cv_mse).all():
        for k in np.flatnonzero(~np.isfinite(cv_mse)).tolist():
            errors.setdefault(k, "a held-out prediction is NaN or infinite")
        if strict:
            raise FitError(next(iter(errors.values())))
        cv_mse[list(errors)] = cv_se[list(errors)] = np.nan
    yield Scored(path.cells, fits, held_out, cv_mse, cv_se, errors)


@dataclass(frozen=True, eq=False)
class _Predictions:
    estimator: Any

    def __call__(self, X: Any) -> Floats:
        return np.asarray(self.estimator.predict(X), dtype=float).reshape(1, -1)


@dataclass(frozen=True, eq=False)
class _Bounds:
    estimator: Any

    def __call__(self, X: Any) -> Floats:
        return np.stack(self.estimator.predict_bounds(X))[:, None]


def _fit_split_by_split(estimator: Any, splits: Splits) -> Fits:
    """The plain loop, for any regressor."""
    held_out, unlabelled = np.empty((1, len(splits.labelled))), splits.unlabelled
    for number, (y, weight) in enumerate(zip(splits.y, splits.weight, strict=True)):
        rows, held = (weight > 0) | unlabelled, splits.fold == number
        groups = None if splits.groups is None else splits.groups[rows]
        fitted = fit_on(
            clone(estimator), rows_of(splits.X, rows), np.where(weight > 0, y, np.nan)[rows], groups
        )
        if held.any():
            held_out[:, held] = _Predictions(fitted)(rows_of(splits.X, splits.labelled[held]))
    if not splits.final:
        return Fits(held_out, None)
    support = getattr(fitted, "support_", None)
    return Fits(
        held_out,
        _Predictions(fitted),
        _Bounds(fitted) if hasattr(fitted, "predict_bounds") else None,
        n_support=None if support is None else np.array([len(support)]),
    )
