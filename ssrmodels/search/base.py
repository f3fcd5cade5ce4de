"""What every search offers its caller, and a sweep: checks, a cost, and the evaluation of cells."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.folds import assign_folds, split
from ssrmodels.core.grid import Axis, axes_of, positions, size
from ssrmodels.core.labels import is_semi_supervised, targets, visible
from ssrmodels.core.model import FitError, Model, Regressor
from ssrmodels.core.parameters import declared
from ssrmodels.core.scaling import Scaling
from ssrmodels.search.evaluation import Evaluation, evaluate
from ssrmodels.search.scoring import Job, Scored, is_fast, score

MOST_CELLS = 10_000_000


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
        param_grid: Mapping[str, Any] | None = None,
        cv: Any = 10,
        scale: bool | str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator, self.param_grid, self.cv = estimator, param_grid, cv
        self.scale, self.random_state = scale, random_state

    @property
    def semi_supervised(self) -> bool:
        return is_semi_supervised(self.estimator)

    def scaling(self) -> bool | str:
        """What is standardised: features and targets (True), "target", or nothing."""
        if self.scale not in (None, True, False, "target"):
            raise ValueError(f"scale must be True, False, 'target' or None, not {self.scale!r}.")
        return self.param_grid is None if self.scale is None else self.scale

    def grid(self) -> tuple[Axis, ...]:
        """The checked grid that is cross-validated."""
        axes = axes_of(self.estimator, self.param_grid, is_fast(self.estimator))
        if size(axes) > MOST_CELLS:
            raise ValueError(f"The grid has {size(axes):,} cells, and the limit is {MOST_CELLS:,}.")
        return axes

    def axes(self) -> tuple[Axis, ...]:
        """The grid whose cells a sweep stores."""
        return self.grid()

    def check(self, X: Any, y: Any, groups: Any = None) -> None:
        """Raise a ValueError that names whatever would stop every fit."""
        X = np.asarray(X, dtype=float)
        if X.ndim != 2 or not X.size:
            raise ValueError(f"X must be a table with a row for each sample, not of shape {X.shape}.")
        for row, column in np.argwhere(~np.isfinite(X))[:1]:
            what = "NaN" if np.isnan(X[row, column]) else "infinite"
            raise ValueError(f"X is {what} in row {row}, column {column}. Features must be finite.")
        X, y, groups = visible(self, X, targets(y), groups)
        assign_folds(y, groups, self.cv, 0)
        for search in searches_in(self):
            search.scaling()
            search._check_fixed(search.grid())
        for part in (self.estimator, *self.estimator.get_params(deep=True).values()):
            if isinstance(part, Model):
                part.check_size(len(y) if part.semi_supervised else int(np.isfinite(y).sum()))

    def workload(
        self, n_labelled: int, n_unlabelled: int, n_features: int, n_cells: int | None = None
    ) -> Workload:
        folds = self.cv if isinstance(self.cv, int) else 10
        splits = min(folds, n_labelled) + 1
        cells = n_cells if n_cells and self.axes() else size(self.grid())
        unlabelled = n_unlabelled if self.semi_supervised else 0
        shape, rows = (n_labelled, unlabelled, n_features), n_labelled + unlabelled
        if is_fast(self.estimator):
            each = Workload(1, self.estimator.seconds(*shape), self.estimator.memory(rows))
            helper = self.estimator.helper() if hasattr(self.estimator, "helper") and unlabelled else None
            inner, repeats = ([] if helper is None else _outermost(helper)), splits
        else:
            each = Workload(
                1, 2e-3 + 1e-7 * rows * (n_features + min(rows, 2000) / 10), 200 * rows * n_features
            )
            inner, repeats = _outermost(self.estimator), splits * cells
        nested = [search.workload(*shape) for search in inner]
        return Workload(
            splits * cells + repeats * sum(load.fits for load in nested),
            3e-3 + splits * cells * each.seconds + repeats * sum(load.seconds for load in nested),
            each.memory + 32 * rows * n_features + sum(load.memory for load in nested),
        )

    def evaluate(
        self, X: Any, y: Any, X_test: Any, groups: Any = None, cells: Any = None, strict: bool = False
    ) -> Evaluation:
        """Cross-validate some cells (ascending; by default all), and predict `X_test` with each.

        A fit that fails is recorded as such, or raised if `strict`.
        """
        y, X_test = targets(y), np.asarray(X_test, dtype=float)
        job = self._prepare(np.asarray(X, dtype=float), y, groups, final=True)
        cells = np.arange(size(self.axes())) if cells is None else np.asarray(cells, dtype=np.intp)
        return evaluate(self._scored(job, cells, strict), cells, job, X_test, y, strict)

    def _scored(self, job: Job, cells: Integers, strict: bool) -> Iterator[Scored]:
        return score(self.estimator, self.grid(), cells, job, strict)

    def _inputs(self, X: Any, reset: bool) -> Any:
        """Another library's regressor gets X as it came, since it may want column names, text or gaps."""
        if is_fast(self.estimator) or self.scaling() is True:
            return self._features(X, reset)
        X = X if hasattr(X, "shape") else check_array(X, dtype=None, ensure_all_finite=False)
        if reset and len(X.shape) == 2:
            self.n_features_in_ = X.shape[1]
        return X

    def _prepare(self, X: Any, y: Floats, groups: Any, final: bool) -> Job:
        X, y, groups = visible(self, X, y, groups)
        if is_fast(self.estimator):
            self.estimator.check_size(len(y))
        fold = assign_folds(y, groups, self.cv, self.random_state)
        features = Scaling.of(X) if self.scaling() is True else None
        X = X.copy() if features is None else features.apply(X)
        splits, target = split(X, y, groups, fold, bool(self.scaling()), final)
        return Job(splits, y[splits.labelled], features, target)

    def _check_fixed(self, axes: tuple[Axis, ...]) -> None:
        swept, values = {axis.name for axis in axes}, self.estimator.get_params(deep=True)
        for name, parameter in declared(self.estimator).items():
            if name not in swept and name in values:
                parameter.check(name, values[name])

    def _summarise(self, axes: tuple[Axis, ...], scored: list[Scored], job: Job, y: Floats) -> Floats:
        """Set `cv_results_` and `folds_`, and return each cell's error. Raise if no cell has one."""
        cv_mse, cv_se = np.empty((2, size(axes)))
        for path in scored:
            cv_mse[path.cells], cv_se[path.cells] = path.cv_mse, path.cv_se
        if np.isnan(cv_mse).all():
            raise FitError(
                f"Every cell of the grid failed. The first: {next(iter(scored[0].errors.values()))}"
            )
        self.cv_results_: dict[str, np.ndarray] = {}
        for axis, index in zip(axes, positions(axes, np.arange(size(axes))), strict=True):
            numeric = all(isinstance(value, int | float) for value in axis.values)
            values = np.array(axis.values) if numeric else np.fromiter(axis.values, dtype=object)
            self.cv_results_[axis.name] = values[index]
        self.cv_results_.update(cv_mse=cv_mse, cv_se=cv_se)
        self.folds_ = np.full(len(y), -1)
        self.folds_[~np.isnan(y)] = job.splits.fold
        return cv_mse


def searches_in(estimator: Any) -> list[Search]:
    """Every search in an estimator, itself included."""
    return [
        part for part in (estimator, *estimator.get_params(deep=True).values()) if isinstance(part, Search)
    ]


def _outermost(estimator: Any) -> list[Search]:
    return searches_in(estimator)[:1]
