"""What every search offers its caller, and a sweep: checks, a cost, and the evaluation of cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_consistent_length

from ssrmodels.core import limits
from ssrmodels.core.arrays import Floats, Integers, weights
from ssrmodels.core.folds import count_splits, divide
from ssrmodels.core.grid import Grid
from ssrmodels.core.labels import (
    GRIDS,
    fit_arguments,
    fit_on,
    is_semi_supervised,
    last_layer,
    parts,
    targets,
    visible,
)
from ssrmodels.core.model import FitError, Model, Regressor, is_fast
from ssrmodels.core.rows import Standardiser, as_table, check_columns, is_pairwise, take
from ssrmodels.core.scoring import Criterion
from ssrmodels.core.selection import best
from ssrmodels.search.candidates import default_grid, last_step, product_of
from ssrmodels.search.evaluation import Evaluation, evaluate
from ssrmodels.search.fitting import Steps
from ssrmodels.search.inner import following, outermost
from ssrmodels.search.job import Data, Job
from ssrmodels.search.scaled import Scaled, ScaledOnAllRows
from ssrmodels.search.scoring import Scored, score


@dataclass(frozen=True)
class Workload:
    """One replication's number of fits, a pilot's included, with its rough time and peak bytes."""

    fits: int
    seconds: float
    memory: int


class Search(Regressor):
    """Cross-validation of one estimator over a grid. Folds divide the labelled rows."""

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        cv: Any = 10,
        scale: bool | str | None = None,
        random_state: Any = 0,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.param_grid, self.cv = estimator, param_grid, cv
        self.scale, self.random_state, self.scoring, self.n_jobs = scale, random_state, scoring, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            own = get_tags(self.estimator).input_tags
            tags.input_tags.pairwise, tags.input_tags.sparse = own.pairwise, own.sparse
            tags.input_tags.allow_nan = own.allow_nan
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        raise NotImplementedError

    @property
    def semi_supervised(self) -> bool:
        """Whether the estimator, or one that the grid puts in its place, uses unlabelled rows."""
        return any(
            map(is_semi_supervised, (self.estimator, *parts([vars(self).get(name) for name in GRIDS])))
        )

    def criterion(self) -> Criterion:
        return Criterion.of(self.scoring)

    def scaling(self) -> bool | str:
        """What is standardised: features and targets (True), "target", or nothing."""
        if self.scale not in (None, True, False, "target"):
            raise ValueError(f"scale must be True, False, 'target' or None, not {self.scale!r}.")
        if self.scale is None:
            default = all(vars(self).get(name) is None for name in GRIDS)
            return default and getattr(last_layer(self.estimator), "default_scale", True)
        if self.scale != "target" and self.scale and is_pairwise(self.estimator):
            raise ValueError("A precomputed kernel has no features to scale. Use scale='target'.")
        return self.scale if self.scale == "target" else bool(self.scale)

    def grid(self) -> Grid:
        """The checked grid that is cross-validated."""
        return vars(self).get("_fixed_grid") or self._candidates()

    def stored_grid(self) -> Grid:
        """The grid whose cells a sweep stores."""
        return self.grid()

    def model_at(self, values: dict[str, Any]) -> Any:
        """A new estimator with these parameters, which scales as the search does."""
        model = self._unscaled_at(values)
        if self.scaling() is True and self.semi_supervised and not is_semi_supervised(model):
            return ScaledOnAllRows(model)
        return Scaled(model, self.scaling()) if self.scaling() else model

    def refit(self, cell: int, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Any:
        """The estimator of one stored cell, fitted on all the rows."""
        return fit_on(self.model_at(self.grid().values_at(cell)), as_table(X), y, groups, sample_weight)

    def check(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> None:
        """Raise a ValueError that names whatever would stop every fit."""
        X = as_table(X)
        if not X.shape or 0 in X.shape or (len(X.shape) != 2 and last_step(self.estimator)[0] == ""):
            raise ValueError(f"X must be a table with a row for each sample, not of shape {X.shape}.")
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f":
            for row, column in np.argwhere(~np.isfinite(X) if _refuses_gaps(self.estimator) else np.isinf(X))[
                :1
            ]:
                what = "NaN" if np.isnan(X[row, column]) else "infinite"
                raise ValueError(f"X is {what} in row {row}, column {column}. Features must be finite.")
        grid, data = self.grid(), self._job(X, y, groups, sample_weight, final=True).data
        for part in parts(self.estimator):
            if isinstance(part, Search):
                part.scaling(), part.criterion(), part.grid()
            if isinstance(part, Model):
                part.check_size(len(data.y) if part.semi_supervised else int(np.isfinite(data.y).sum()))
        if not any(hasattr(value, "fit") for axis in grid.axes for value in axis.values):
            model = self._unscaled_at({})
            pilots = [
                part.helper() for part in parts(model) if hasattr(part, "helper") and np.isnan(data.y).any()
            ]
            for each in (model, *pilots):
                rows = np.flatnonzero(visible(each, data.y, weights(None, data.y)))
                own = data.of_rows(rows)
                fit_arguments(each, own.X, own.y, own.groups, own.weight)

    def workload(
        self, n_labelled: int, n_unlabelled: int, n_features: int, n_cells: int | None = None
    ) -> Workload:
        splits = count_splits(self.cv, n_labelled) + 1
        cells = n_cells if n_cells and self.stored_grid().axes else self.grid().size
        unlabelled = n_unlabelled if self.semi_supervised else 0
        shape, rows = (n_labelled, unlabelled, n_features), n_labelled + unlabelled
        prefix, _, last = last_step(self.estimator)
        if is_fast(last):
            each = Workload(1, last.seconds(*shape) + 4e-5 * bool(prefix), last.memory(rows))
            helper = last.helper() if hasattr(last, "helper") and unlabelled else None
            inner, repeats = outermost(helper), splits
        else:
            seconds = 2e-3 + 1e-7 * rows * (n_features + min(rows, 2000) / 10)
            each = Workload(1, seconds, 200 * rows * n_features)
            inner, repeats = outermost(self.estimator), splits * cells
        nested = [search.workload(*shape) for search in inner]
        return Workload(
            splits * cells + repeats * sum(load.fits for load in nested),
            3e-3 + splits * cells * each.seconds + repeats * sum(load.seconds for load in nested),
            each.memory + 32 * rows * n_features + sum(load.memory for load in nested),
        )

    def evaluate(
        self,
        X: Any,
        y: Any,
        X_test: Any,
        groups: Any = None,
        sample_weight: Any = None,
        cells: Any = None,
        strict: bool = False,
        confirm: bool = True,
    ) -> Evaluation:
        """Cross-validate some stored cells (ascending; by default all), and predict `X_test` with each.

        A fit that fails is recorded as such, or raised if `strict`. With `confirm`, OSQP repeats the finalists.
        """
        job = self._job(X, y, groups, sample_weight, final=True)
        cells = np.arange(self.stored_grid().size) if cells is None else np.asarray(cells, dtype=np.intp)
        read = partial(self._inputs, reset=False)
        return evaluate(self._scored(job, cells, strict), cells, job, as_table(X_test), read, strict, confirm)

    def _candidates(self) -> Grid:
        given = default_grid(self.estimator) if self.param_grid is None else self.param_grid
        return product_of(self.estimator, given)

    def _scored(self, job: Job, cells: Integers, strict: bool) -> Iterator[Scored]:
        return score(self.grid(), cells, job, strict)

    def _cores(self) -> int:
        if self.n_jobs is None:
            return 1
        if not isinstance(self.n_jobs, Integral) or not self.n_jobs:
            raise ValueError(f"n_jobs must be a number of cores, or -1 for all of them, not {self.n_jobs!r}.")
        return int(self.n_jobs) if self.n_jobs > 0 else max(1, limits.cpus() + 1 + int(self.n_jobs))

    def _unscaled_at(self, values: dict[str, Any]) -> Any:
        model = clone(self.estimator)
        if values:
            model.set_params(**{name: clone(value, safe=False) for name, value in values.items()})
        return following(model, self.random_state, self.scoring)

    def _inputs(self, X: Any, reset: bool) -> Any:
        """Another library's regressor gets X as it came, since it may want column names, text or gaps."""
        if is_fast(self.estimator):
            return self._features(X, reset)
        X = as_table(X)
        if reset or self.scaling() is True:
            check_columns(self, X, reset)
        return X

    def _job(self, X: Any, y: Any, groups: Any, sample_weight: Any, final: bool) -> Job:
        X, y = self._inputs(X, reset=True), targets(y)
        if groups is not None or X.shape[0] != len(y):
            check_consistent_length(X, y, groups)
        if (pairwise := is_pairwise(self.estimator)) and X.shape != (len(y), len(y)):
            raise ValueError(f"A precomputed kernel must be square, with a row for each of y, not {X.shape}.")
        weight = weights(sample_weight, y)
        seen = visible(self, y, weight)
        folds = divide(X, np.where(weight > 0, y, np.nan), groups, self.cv, self.random_state, seen)
        if is_fast(self.estimator):
            self.estimator.check_size(int(seen.sum()))
        if sample_weight is not None:
            fit_arguments(self.estimator, X, np.zeros(len(y)), None, weight)
        columns, scale = seen if pairwise else None, self.scaling()
        # Our models keep the rows that they are given. Others get a copy for each fit.
        X = take(X, seen, columns) if is_fast(self.estimator) or not seen.all() else X
        groups = None if groups is None else np.asarray(groups)[seen]
        given = None if sample_weight is None else weight[seen]
        features = Standardiser.of(X, given) if scale is True else Standardiser()
        data = Data(features.transform(X), y[seen], groups, given, bool(scale), pairwise, self._cores())
        read = Steps(columns, [features] if scale is True else [])
        job = Job(data, seen, folds, final, self.criterion(), read, self._unscaled_at)
        if folds:
            job.criterion.check(job.truth)
        elif not final or self.grid().size > 1 or self.stored_grid().axes != self.grid().axes:
            raise ValueError(
                "cv has no splits. Only a sweep can do without, and only for a grid of one cell."
            )
        return job

    def _summarise(self, grid: Grid, scored: Iterable[Scored], job: Job) -> Floats:
        """Set the attributes that all searches have, and return each cell's error. Raise if no cell has one."""
        cv, causes = losses_of(scored, grid.size)
        errors = cv[job.criterion.key]
        if np.isnan(errors).all():
            raise FitError(f"Every cell of the grid failed. The first: {causes[min(causes)]}")
        results: dict[str, Any] = {}
        params: list[dict[str, Any]] = [{} for _ in range(grid.size)]
        for axis, index in zip(grid.axes, grid.positions(np.arange(grid.size)), strict=True):
            numeric = set(map(type, axis.values)) in ({int}, {float})
            values: Any = np.array(axis.values) if numeric else np.fromiter(axis.values, dtype=object)
            column: Any = values[index] if index.min() >= 0 else np.ma.array(values[index], mask=index < 0)
            results[axis.name] = results[f"param_{axis.name}"] = column
            for cell, position in zip(params, index.tolist(), strict=True):
                if position >= 0:
                    cell[axis.name] = axis.values[position]
        results |= {"cv_se" if name == "mse_se" else f"cv_{name}": values for name, values in cv.items()}
        ranks = np.where(np.isnan(errors), np.inf, errors)
        scores = job.criterion.scores(errors, job.truth)
        self.cv_results_: dict[str, Any] = results | {
            "params": params,
            "mean_test_score": scores,
            "rank_test_score": np.searchsorted(np.sort(ranks), ranks) + 1,
        }
        self.folds_, self.n_splits_ = job.by_row(job.held[1], -1), len(job.folds)
        self.best_index_ = best(errors)
        self.best_params_ = grid.values_at(self.best_index_)
        self.best_score_ = float(scores[self.best_index_])
        return errors


def _refuses_gaps(estimator: Any) -> bool:
    """Whether that is certain. The tags of a wrapper, or of a user's class, may not say."""
    plain = type(estimator).__module__.startswith("sklearn.") and len(list(parts(estimator))) == 1
    return is_fast(estimator) or (plain and not get_tags(estimator).input_tags.allow_nan)


def losses_of(scored: Iterable[Scored], size: int) -> tuple[dict[str, Floats], dict[int, str]]:
    """Each loss over a whole grid, and why the cells that failed did."""
    cv: dict[str, Floats] = {}
    causes = {}
    for path in scored:
        causes.update({int(path.cells[k]): text for k, text in path.errors.items()})
        cv = cv or {name: np.empty(size) for name in path.cv}
        for name, values in path.cv.items():
            cv[name][path.cells] = values
    return cv, causes
