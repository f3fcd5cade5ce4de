"""The search that averages its cells."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.grid import Grid
from ssrmodels.core.kernels import Expansion, Kernel
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.selection import best
from ssrmodels.core.splits import Fits
from ssrmodels.search.base import Search, losses_of
from ssrmodels.search.fitting import NO_STEPS, Fitted
from ssrmodels.search.job import Job
from ssrmodels.search.scoring import Scored, judged, score

_NEGLIGIBLE = 1e-12
# Two cells are alike if their held-out predictions differ, in mean square, by this share of the least error.
_ALIKE = 0.003
_MOST_COMPARED = 2048


class GridAverageCV(Search):
    """Average the predictions of every cell, with weights proportional to cv_mse^(-l/6) for l labels.

    Cells that predict alike share one such weight, so a flat stretch of the grid does not outvote the rest.
    With few labels, picking one cell is itself a large source of error; with many, the weights close in on the
    best cell. In a sweep it is one cell, whose held-out predictions are the weighted mean of its cells'.

    Parameters:
        estimator: one of this package's models, or any scikit-learn regressor or pipeline.
        param_grid: a dict from parameter names to lists of values, or a list of such dicts. By default the
            model's own grid.
        cv: a number of folds, a scikit-learn splitter, or a list of (training rows, test rows).
        scale: True standardises features and targets, and "target" the targets alone. By default a search
            scales only if it has no `param_grid`.
        random_state: the seed of the folds, and of whatever in the estimator has none.
        scoring: the loss behind the weights, as for `GridCV`. One that grows as |error|^p has the power -l/(3p).
        n_jobs: how many cores to use; -1 for all.

    After `fit`: `cv_results_`, `folds_` and `n_splits_` as for `GridCV`; `weights_`, in the order of
    `cv_results_`; and `best_index_`, `best_params_` and `best_score_`, of the cell that `GridCV` would pick.
    """

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """NaN in y marks an unlabelled row. Rows of one group stay on one side of every fold."""
        grid, job = self.grid(), self._job(X, y, groups, sample_weight, final=True)
        scored = self._all_cells(grid, job)
        self.weights_ = _weights(self._summarise(grid, scored, job), scored, job)
        self._mixture, self._read = _mixture(scored, self.weights_), job.features
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "weights_")
        return self._mixture(self._read(self._inputs(X, reset=False)))[0]

    def stored_grid(self) -> Grid:
        return Grid()

    def refit(self, cell: int, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Any:
        return clone(self).fit(X, y, groups, sample_weight)

    def _all_cells(self, grid: Grid, job: Job, strict: bool = False) -> list[Scored]:
        paths = []
        for path in score(grid, np.arange(grid.size), job, strict):
            assert path.final is not None
            lean = replace(path.final.fits, confirm=None, bounds=None)
            paths.append(replace(path, final=replace(path.final, fits=lean)))
        return paths

    def _scored(self, job: Job, cells: Integers, strict: bool) -> Iterator[Scored]:
        grid = self.grid()
        scored = self._all_cells(grid, job, strict)
        cv, causes = losses_of(scored, grid.size)
        held_out, kkt, mixture = np.full((1, len(job.truth.y)), np.nan), np.full(1, np.nan), None
        errors = {0: causes[min(causes)]} if len(causes) == grid.size else {}
        if not errors:
            weights = _weights(cv[job.criterion.key], scored, job)
            held_out[0] = sum(_mean(weights[path.cells], path.held_out) for path in scored)
            kkt[0] = np.fmax.reduce(np.concatenate([path.kkt[weights[path.cells] > 0] for path in scored]))
            mixture = _mixture(scored, weights)
        final = Fitted(slice(0, 1), held_out, Fits(held_out, mixture), Scaling([0.0], [1.0]), NO_STEPS)
        yield Scored(cells, held_out, judged(held_out, errors, job), errors, kkt, final)


@dataclass(frozen=True, eq=False)
class _Mixture:
    """Fits, with weights that sum to one."""

    parts: list[tuple[Floats, Fitted]]

    def __call__(self, X: Any) -> Floats:
        total, steps, rows = np.zeros((1, X.shape[0])), NO_STEPS, X
        for weights, final in self.parts:
            assert final.fits.functions is not None
            if final.steps is not steps:
                steps, rows = final.steps, final.steps(X)
            total += _mean(weights, final.target.undo(final.fits.functions(rows)))
        return total


def _weights(losses: Floats, scored: list[Scored], job: Job) -> Floats:
    """Up to a constant, mse^(-l/2) is a normal likelihood and mae^(-l) a Laplace one. Weights take its cube root."""
    truth, leader = job.truth, best(losses)
    errors = np.concatenate([path.held_out[path.cells == leader] for path in scored])[0] - truth.y
    floor, degree = _shape(errors, job)
    excess = np.maximum(np.nan_to_num(losses - floor, nan=np.inf, posinf=np.inf), 1e-300)
    weights = (excess.min() / excess) ** (_labels(job) / (3 * degree))
    weights[weights < _NEGLIGIBLE] = 0
    used = np.flatnonzero(weights)
    residuals = np.empty((len(used), len(truth.y)))
    for path in scored:
        own = weights[path.cells] > 0
        residuals[np.searchsorted(used, path.cells[own])] = path.held_out[own] - truth.y
    weights[used] /= _copies(residuals * np.sqrt(truth.share / max(errors**2 @ truth.share, 1e-300)))
    return weights / weights.sum()


def _labels(job: Job) -> float:
    """How many labels are held out. Whole-number weights count as repeats of their rows."""
    rows, weight = np.unique(job.held[0]), job.data.weight
    return len(rows) if weight is None or (weight % 1).any() else weight[rows].sum()


def _shape(errors: Floats, job: Job) -> tuple[float, float]:
    """The loss of perfect predictions, and the power of the errors by which it grows from there."""
    if job.criterion.key != "loss":
        return 0.0, {"mse": 2.0, "mae": 1.0}[job.criterion.key]
    floor, half, whole = (
        job.criterion.loss(job.truth.y + share * errors, job.truth)[0] for share in (0, 0.5, 1)
    )
    if not np.isfinite(floor):
        raise ValueError(
            f"To weigh cells by {job.criterion.name}, it must be finite for perfect predictions."
        )
    return floor, float(
        np.clip(np.log2((whole - floor) / (half - floor)), 1, 4)
    ) if floor < half < whole else 1.0


def _copies(residuals: Floats) -> Floats:
    """How many cells predict like each one, itself included. In a huge grid, a fixed sample estimates it."""
    others = residuals
    if len(residuals) > _MOST_COMPARED:
        others = np.random.default_rng(0).choice(residuals, _MOST_COMPARED, replace=False)
    each = np.full((1, len(others)), len(residuals) / len(others))
    return np.maximum(Kernel("rbf", _ALIKE).expand(each, others, residuals)[0], 1)


def _mixture(scored: list[Scored], weights: Floats) -> _Mixture:
    parts = []
    for path in scored:
        own, final = weights[path.cells], path.final
        assert final is not None
        if not own.any():
            continue
        if isinstance(functions := final.fits.functions, Expansion):  # Their mean is a single expansion.
            coef, intercept = (
                _mean(own / own.sum(), each)[None] for each in (functions.coef, functions.intercept)
            )
            own, functions = own.sum(keepdims=True), replace(functions, coef=coef, intercept=intercept)
        parts.append((own, replace(final, held_out=np.empty(0), fits=Fits(np.empty(0), functions))))
    return _Mixture(parts)


def _mean(weights: Floats, values: Floats) -> Floats:
    """A weighted sum in which a failed cell's NaN has no part."""
    return weights[weights > 0] @ values[weights > 0]
