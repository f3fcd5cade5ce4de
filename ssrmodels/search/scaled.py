"""The estimator that a search refits when it standardises."""

from typing import Any, Self

from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ssrmodels.core.arrays import Floats, Integers, weights
from ssrmodels.core.labels import fit_on, predict_with, targets, visible
from ssrmodels.core.model import Regressor
from ssrmodels.core.rows import Standardiser, as_table, check_columns, is_pairwise, take
from ssrmodels.core.scaling import Scaling
from ssrmodels.search.inner import in_units


def has_bounds(wrapper: Any) -> bool:
    return hasattr(wrapper.estimator, "predict_bounds")


class Scaled(Regressor):
    """An estimator on standardised targets, and with `scale=True` features, that answers in the user's units.

    After `fit`, `estimator_` is the fitted estimator, whose own attributes are in standardised units. Where it
    has `support_`, `support_vectors_`, `coef_` or `intercept_`, so has this, in the user's units.
    """

    def __init__(self, estimator: Any, scale: bool | str = True) -> None:
        self.estimator, self.scale = estimator, scale

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_pairwise(self.estimator)
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        X, y = as_table(X), targets(y)
        weight = weights(sample_weight, y)
        trained, weighted = weight > 0, sample_weight is not None
        self._x = Standardiser()
        if self.scale is True:
            seen = visible(self, y, weight)
            self._x = Standardiser.of(take(X, seen), weight[seen] if weighted else None)
        self._y = Scaling.of(y[trained, None], weight=weight[trained, None] if weighted else None)
        X = self._inputs(X, reset=True)
        self.estimator_ = fit_on(
            in_units(clone(self.estimator), self._y, 0), X, self._y.apply(y), groups, sample_weight
        )
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._y.undo(predict_with(self.estimator_, self._inputs(X)))

    @available_if(has_bounds)
    def predict_bounds(self, X: Any) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        lower, upper = self.estimator_.predict_bounds(self._inputs(X))
        return self._y.undo(lower), self._y.undo(upper)

    @property
    def support_(self) -> Integers:
        return self.estimator_.support_

    @property
    def support_vectors_(self) -> Floats:
        return self.estimator_.support_vectors_ * self._features_by.spread + self._features_by.centre

    @property
    def coef_(self) -> Floats:
        return self.estimator_.coef_ * self._y.spread[0] / self._features_by.spread

    @property
    def intercept_(self) -> Floats:
        shift = (self.coef_ * self._features_by.centre).sum() if hasattr(self, "coef_") else 0.0
        return self._y.undo(self.estimator_.intercept_) - shift

    @property
    def _features_by(self) -> Scaling:
        return self._x.scaling or Scaling()

    def _inputs(self, X: Any, reset: bool = False) -> Any:
        X = as_table(X)
        if self.scale is True:
            check_columns(self, X, reset)
        return self._x.transform(X)


class ScaledOnAllRows(Scaled):
    """For a supervised cell of a grid that has semi-supervised ones too, all on the same scaled features."""

    semi_supervised = True
