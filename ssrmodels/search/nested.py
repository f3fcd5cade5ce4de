"""Pseudo-labels: a pilot, tuned and fitted afresh in every split, predicts the unlabelled rows.

A pilot's fits take a microsecond each, so a search for each split would spend its time in Python. The inner folds of
all the splits are just more splits of the same rows, and where it can, one pass over the grid serves them all.
"""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone

from ssrmodels.core.arrays import Floats
from ssrmodels.core.folds import assign_folds
from ssrmodels.core.grid import Grid, Path
from ssrmodels.core.labels import fit_on, is_semi_supervised, predict_with
from ssrmodels.core.model import is_fast
from ssrmodels.core.rows import is_pairwise, take
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.selection import best
from ssrmodels.core.splits import Splits
from ssrmodels.search.grid_cv import GridCV
from ssrmodels.search.inner import in_units, with_few_folds
from ssrmodels.search.job import Data
from ssrmodels.search.scaled import Scaled
from ssrmodels.search.scoring import in_threads


def pseudo_labels(pilot: Any, splits: Splits) -> Floats:
    """Each split's targets, with its own pilot's predictions on the unlabelled rows."""
    filled, unlabelled = splits.y.copy(), splits.unlabelled
    if not unlabelled.any():
        return filled
    groups = np.arange(len(splits.X)) if splits.groups is None else splits.groups
    units = [len(set(groups[weight > 0].tolist())) for weight in splits.weight]
    grid = shared_grid(pilot) if len(splits) > 1 else None
    tuned = None if grid is None else _tuned_at_once(pilot, grid, splits, units)
    weighted = ((splits.weight != 0) & (splits.weight != 1)).any()
    semi_supervised, pairwise = is_semi_supervised(pilot), is_pairwise(pilot)

    def fill(number: int) -> None:
        y, weight = filled[number], splits.weight[number]
        rows = (weight > 0) | unlabelled if semi_supervised else weight > 0
        columns = rows if pairwise else None
        fitted = fit_on(
            tuned[number]
            if tuned
            else in_units(with_few_folds(clone(pilot), units[number]), splits.target, number),
            take(splits.X, rows, columns),
            np.where(weight > 0, y, np.nan)[rows],
            None if splits.groups is None else splits.groups[rows],
            weight[rows] if weighted else None,
        )
        y[unlabelled] = predict_with(fitted, take(splits.X, unlabelled, columns))

    # Other libraries' code may not be safe in threads.
    cores = splits.cores if is_fast(pilot.estimator if type(pilot) is GridCV else pilot) else 1
    in_threads(fill, range(len(splits)), cores)
    if not np.isfinite(filled).all():
        raise ValueError(
            f"The pilot, {type(pilot).__name__}, predicted NaN or infinity for an unlabelled row."
        )
    return filled


def shared_grid(search: Any) -> Grid | None:
    """The grid of a `GridCV`, on a built-in loss, whose kernel does not depend on which rows are labelled."""
    if type(search) is not GridCV or not isinstance(search.cv, int) or search.scaling() is True:
        return None
    model = search.estimator
    if not (is_fast(model) and getattr(model, "shares_kernel", False)) or search.criterion().key == "loss":
        return None
    grid = search.grid()
    swept = {axis.name: axis.values for axis in grid.axes}
    fixed_width = None not in swept.get("sigma2", [model.sigma2])
    return grid if fixed_width and grid.listed is None and swept.keys() <= model.parameters.keys() else None


def _tuned_at_once(search: GridCV, grid: Grid, outer: Splits, units: list[int]) -> list[Any] | None:
    """The unfitted model that the search picks on each split. None if any fit fails."""
    rows = outer.labelled
    X = take(outer.X, rows, rows if is_pairwise(search) else None)
    groups = None if outer.groups is None else outer.groups[rows]
    parts, scalings, labels, shares, held_by, first = [], [], [], [], [], 0
    for y, weight, most in zip(outer.y[:, rows], outer.weight[:, rows], units, strict=True):
        data = Data(X, np.where(weight > 0, y, np.nan), None, weight, bool(search.scaling()))
        count = max(2, min(search.cv, most))
        part, scaling = data.splits(assign_folds(data.y, groups, count, search.random_state), count, False)
        parts.append(part)
        scalings.append([scaling.centre, scaling.spread])
        labels.append(y[part.labelled])
        shares.append(weight[part.labelled])
        held_by.append(part.fold + first)
        first += count
    y, weight, labelled = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("y", "weight", "labelled")
    )
    inner = Splits(X, y, weight, labelled, np.concatenate(held_by), final=False)
    target, truth, share = Scaling(*np.concatenate(scalings, axis=1)), *map(np.concatenate, (labels, shares))
    loss = np.square if search.criterion().key == "mse" else np.abs

    errors, starts = np.empty((grid.size, len(outer))), np.cumsum([0, *map(len, labels[:-1])])

    def solved(path: Path) -> bool:
        try:
            fits = _with(search.estimator, path.fixed).fit_grid(inner, path.varied, len(path.cells))
        except ValueError:
            return False
        losses = loss(target.undo(fits.held_out, inner.fold) - truth) * share
        errors[path.cells] = np.add.reduceat(losses, starts, axis=1)
        return not fits.errors

    if not all(in_threads(solved, list(grid.paths(np.arange(grid.size)))[::-1], outer.cores)):
        return None
    models = [_with(search.estimator, grid.values_at(best(column))) for column in errors.T]
    return [Scaled(model, "target") for model in models] if search.scaling() else models


def _with(model: Any, values: dict[str, Any]) -> Any:
    vars(model := copy.copy(model)).update(values)
    return model
