"""The grid search that picks one cell."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ssrmodels.core.arrays import Floats
from ssrmodels.core.grid import size, values_at
from ssrmodels.core.labels import fit_on, targets, visible
from ssrmodels.core.model import Regressor
from ssrmodels.core.scaling import Scaling
from ssrmodels.core.splits import Fits
from ssrmodels.search.base import Search
from ssrmodels.search.scoring import contenders, score, with_values


def _has_bounds(wrapper: Any) -> bool:
    return hasattr(wrapper.estimator, "predict_bounds")


class GridCV(Search):
    """Pick the cell with the least pooled cross-validation error, and fit it on all rows.

    Ties, within a relative 1e-6, go to the most regularised cell. With no `param_grid` the model's default
    grid is used, on standardised data. `scale` is True (features and targets), "target", or False.

    After `fit`: `best_params_`, `best_estimator_`, `cv_results_` (a column for each parameter, `cv_mse` and
    `cv_se`; NaN where a fit failed), `best_index_`, and `folds_` (each row's fold; -1 if unlabelled).
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """NaN in y marks an unlabelled row. Rows of one group stay on one side of every fold."""
        axes = self.grid()
        self._check_fixed(axes)
        X, y = self._inputs(X, reset=True), targets(y)
        job, cells = self._prepare(X, y, groups, final=False), np.arange(size(axes))
        nothing = Fits(np.empty(0), None)
        scored = [
            replace(path, fits=nothing, held_out=nothing.held_out)
            for path in score(self.estimator, axes, cells, job, strict=False)
        ]
        self.best_index_ = int(contenders(cells, self._summarise(axes, scored, job, y))[0])
        self.best_params_ = values_at(axes, self.best_index_)
        self.best_estimator_ = fit_on(self.model_at(self.best_params_), X, y, groups)
        return self

    def model_at(self, values: dict[str, Any]) -> Any:
        """A new estimator with these parameters, which scales as the search does."""
        model = with_values(self.estimator, values)
        return Scaled(model, self.scaling()) if self.scaling() else model

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.best_estimator_.predict(self._inputs(X, reset=False))

    @available_if(_has_bounds)
    def predict_bounds(self, X: Any) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        return self.best_estimator_.predict_bounds(self._inputs(X, reset=False))


class Scaled(Regressor):
    """An estimator on standardised targets, and with `scale=True` features, that answers in the user's units.

    After `fit`, `estimator_` is the fitted estimator, whose own attributes are in standardised units.
    """

    def __init__(self, estimator: Any, scale: bool | str = True) -> None:
        self.estimator, self.scale = estimator, scale

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        y = targets(y)
        seen, labels, _ = visible(self, self._features(X, reset=True) if self.scale is True else X, y, groups)
        self._x = Scaling.of(seen) if self.scale is True else None
        self._y = Scaling.of(labels[~np.isnan(labels), None])
        self.estimator_ = clone(self.estimator)
        fit_on(self.estimator_, self._inputs(X), self._y.apply(y), groups)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._y.undo(np.ravel(self.estimator_.predict(self._inputs(X))))

    @available_if(_has_bounds)
    def predict_bounds(self, X: Any) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        lower, upper = self.estimator_.predict_bounds(self._inputs(X))
        return self._y.undo(lower), self._y.undo(upper)

    def _inputs(self, X: Any) -> Any:
        return X if self._x is None else self._x.apply(self._features(X, reset=False))
