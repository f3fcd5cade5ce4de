"""The search that averages its cells."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.grid import Axis, size
from ssrmodels.core.kernels import Expansion, Kernel
from ssrmodels.core.labels import targets
from ssrmodels.core.splits import Fits, Functions
from ssrmodels.search.base import Search
from ssrmodels.search.scoring import Job, Scored, pooled, score

_NEGLIGIBLE = 1e-12
# Two cells are alike if their held-out predictions differ, in mean square, by this share of the least error.
_ALIKE = 0.003
_MOST_COMPARED = 2048


class GridAverageCV(Search):
    """Average the predictions of every cell, with weights proportional to cv_mse^(-l/6) for l labels.

    Cells that predict alike share one such weight, so a flat stretch of the grid does not outvote the rest.
    With few labels, picking one cell is itself a large source of error; with many, the weights close in on the
    best cell. It takes `GridCV`'s arguments. After `fit`: `cv_results_`, `weights_` (in its order) and `folds_`.
    In a sweep it is one cell, whose held-out predictions are the weighted mean of its cells'.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """NaN in y marks an unlabelled row. Rows of one group stay on one side of every fold."""
        axes = self.grid()
        self._check_fixed(axes)
        X, y = self._inputs(X, reset=True), targets(y)
        job = self._prepare(X, y, groups, final=True)
        scored = self._all_cells(job)
        self.weights_ = _weights(self._summarise(axes, scored, job, y), scored, job.labels)
        self._mixture, self._x, self._y = _mixture(scored, self.weights_), job.features, job.target
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = self._inputs(X, reset=False)
        return self._y.undo(self._mixture(X if self._x is None else self._x.apply(X))[0])

    def axes(self) -> tuple[Axis, ...]:
        self.grid()
        return ()

    def _all_cells(self, job: Job, strict: bool = False) -> list[Scored]:
        axes = self.grid()
        paths = score(self.estimator, axes, np.arange(size(axes)), job, strict)
        return [replace(path, fits=replace(path.fits, confirm=None, bounds=None)) for path in paths]

    def _scored(self, job: Job, cells: Integers, strict: bool) -> Iterator[Scored]:
        scored = self._all_cells(job, strict)
        cv_mse = np.empty(size(self.grid()))
        for path in scored:
            cv_mse[path.cells] = path.cv_mse
        if np.isnan(cv_mse).all():
            nothing, errors = (
                np.full((1, len(job.labels)), np.nan),
                {0: next(iter(scored[0].errors.values()))},
            )
            yield Scored(cells, Fits(nothing, None), nothing, cv_mse[:1], cv_mse[:1], errors)
            return
        weights = _weights(cv_mse, scored, job.labels)
        held_out = sum(_mean(weights[path.cells], path.held_out) for path in scored) + np.zeros((1, 1))
        residuals = [path.fits.kkt[weights[path.cells] > 0] for path in scored if path.fits.kkt is not None]
        kkt = np.concatenate(residuals).max(keepdims=True) if residuals else None
        yield Scored(
            cells, Fits(held_out, _mixture(scored, weights), kkt=kkt), held_out, *pooled(held_out, job), {}
        )


@dataclass(frozen=True, eq=False)
class _Mixture:
    parts: list[tuple[Floats, Functions]]

    def __call__(self, X: Any) -> Floats:
        return sum(_mean(weights, functions(X)) for weights, functions in self.parts) + np.zeros((1, 1))


def _weights(cv_mse: Floats, scored: list[Scored], labels: Floats) -> Floats:
    errors = np.maximum(np.nan_to_num(cv_mse, nan=np.inf, posinf=np.inf), 1e-300)
    weights = (errors.min() / errors) ** (len(labels) / 6)
    weights[weights < _NEGLIGIBLE] = 0
    used = np.flatnonzero(weights)
    residuals = np.empty((len(used), len(labels)))
    for path in scored:
        own = weights[path.cells] > 0
        residuals[np.searchsorted(used, path.cells[own])] = path.held_out[own] - labels
    weights[used] /= _copies(residuals / np.sqrt(errors.min() * len(labels)))
    return weights / weights.sum()


def _copies(residuals: Floats) -> Floats:
    """How many cells predict like each one, itself included. In a huge grid, a fixed sample estimates it."""
    others = residuals
    if len(residuals) > _MOST_COMPARED:
        others = np.random.default_rng(0).choice(residuals, _MOST_COMPARED, replace=False)
    each = np.full((1, len(others)), len(residuals) / len(others))
    return np.maximum(Kernel("rbf", _ALIKE).expand(each, others, residuals)[0], 1)


def _mixture(scored: list[Scored], weights: Floats) -> _Mixture:
    parts: list[tuple[Floats, Functions]] = []
    for path in scored:
        own, functions = weights[path.cells], path.fits.functions
        if functions is None or not own.any():
            continue
        if isinstance(functions, Expansion):  # A mean of expansions in one kernel is a single expansion.
            coef, intercept = _mean(own, functions.coef)[None], _mean(own, functions.intercept)[None]
            own, functions = np.ones(1), replace(functions, coef=coef, intercept=intercept)
        parts.append((own, functions))
    return _Mixture(parts)


def _mean(weights: Floats, values: Floats) -> Floats:
    """A weighted sum in which a failed cell's NaN has no part."""
    return weights[weights > 0] @ values[weights > 0]
