"""Tune one `GridCV` on every split's labels at once.

A pilot's fits take a microsecond each, so a search for each split would spend its time in Python. The inner folds of
all the splits are just more splits of the same rows, and one pass over the grid serves them all.
"""

from typing import Any

import numpy as np

from ssrmodels.core.folds import assign_folds, split
from ssrmodels.core.grid import size, values_at
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.splits import Splits
from ssrmodels.models.svr import SupportVectorModel
from ssrmodels.search.grid_cv import GridCV
from ssrmodels.search.scoring import Job, contenders, is_fast, score


def shares_a_kernel(search: Any) -> bool:
    """Whether this is a `GridCV` whose kernel does not depend on which rows are labelled."""
    if type(search) is not GridCV or not isinstance(search.cv, int) or search.scaling() is True:
        return False
    model, swept = search.estimator, {axis.name: axis.values for axis in search.grid()}
    return (
        isinstance(model, SupportVectorModel)
        and is_fast(model)
        and not model.semi_supervised
        and None not in swept.get("sigma2", [model.sigma2])
    )


def best_models(search: GridCV, outer: Splits, folds: list[int]) -> list[Any] | None:
    """The unfitted model that the search picks on each split, with so many folds. None if any fit fails."""
    rows, axes = outer.labelled, search.grid()
    X, parts, scalings, labels, held_by, first = outer.X[rows], [], [], [], [], 0
    for y, cv in zip(np.where(outer.weight > 0, outer.y, np.nan)[:, rows], folds, strict=True):
        fold = assign_folds(y, None if outer.groups is None else outer.groups[rows], cv, search.random_state)
        part, scaling = split(X, y, None, fold, bool(search.scaling()), final=False)
        parts.append(part)
        scalings.append([scaling.centre, scaling.spread])
        labels.append(y[part.labelled])
        held_by.append(fold + first)
        first += len(part)
    y, weight, labelled = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("y", "weight", "labelled")
    )
    inner = Splits(X, y, weight, labelled, np.concatenate(held_by), final=False)
    job = Job(inner, np.concatenate(labels), None, Scaling(*np.concatenate(scalings, axis=1)))

    cells, starts = np.arange(size(axes)), np.cumsum([0, *map(len, labels[:-1])])
    errors = np.empty((len(cells), len(outer)))
    for path in score(search.estimator, axes, cells, job, strict=False):
        if path.errors:
            return None
        errors[path.cells] = np.add.reduceat(np.square(path.held_out - job.labels), starts, axis=1)
    return [search.model_at(values_at(axes, contenders(cells, column)[0])) for column in errors.T]
