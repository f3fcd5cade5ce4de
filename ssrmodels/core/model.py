"""The scikit-learn side of every model. A model itself only says how to fit a path of cells on some splits."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ssrmodels.core import limits
from ssrmodels.core.arrays import Floats, Integers, weights
from ssrmodels.core.labels import targets
from ssrmodels.core.parameters import Parameter, gamma_advice, signature_of
from ssrmodels.core.splits import Fits, Splits

# A search never calls the first of these methods. It calls the others once for many fits, or with all folds at once.
_BYPASSED = ("fit", "_fit", "_features", "predict", "predict_bounds", "set_params", "__setattr__")
_SHARED = ("along", "targets", "helper", "default_pilot", "kernel_on", "gram", "matrix")
# Two fits are the same if their predictions differ by this share of the targets' spread.
_SAME = 1e-3


class FitError(ValueError):
    """No solver reached a fit that passes the optimality check."""


class Regressor(RegressorMixin, BaseEstimator):
    """What models and searches share: how features are read, and a score over the labelled rows."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the labelled rows."""
        y = targets(y)
        known = ~np.isnan(y)
        weight = None if sample_weight is None else np.asarray(sample_weight)[known]
        return r2_score(y[known], self.predict(X)[known], sample_weight=weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Any, reset: bool) -> Floats:
        if not reset:
            check_is_fitted(self)
        # scikit-learn's validation takes longer than a small fit, so a clean array goes around it.
        if (
            type(X) is np.ndarray
            and (X.ndim, X.dtype) == (2, np.float64)
            and X.size
            and not hasattr(self, "feature_names_in_")
            and (reset or X.shape[1] == self.n_features_in_)
            and np.isfinite(X.sum())
        ):
            self.n_features_in_: int = X.shape[1]
            return X
        if sparse.issparse(X):
            # Kernels work on dense rows, of which a fit holds a few copies.
            limits.require("Making sparse features dense", X.shape[0], X.shape[0], 3 * 8 * math.prod(X.shape))
            X = X.toarray()
        if np.ma.is_masked(X):
            raise ValueError(
                "X has masked values. Features must be complete: fill the gaps, or drop their rows."
            )
        return validate_data(self, X, reset=reset, dtype=np.float64)


class Model(Regressor):
    """A regressor whose grid searches share work. A subclass declares `parameters` and writes `fit_path`.

    The order of `parameters` breaks ties: among equally good cells, the first parameter's most regularised
    value wins, then the second's. `most_rows` is the size limit, and BLAS gets its threads from `parallel_from` rows.
    `default_scale` is what a search over the default grid standardises.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {}
    semi_supervised: ClassVar[bool] = False
    most_rows: ClassVar[int] = 20_000
    parallel_from: ClassVar[float] = 4_000

    def __new__(cls, *args: Any, **values: Any) -> Self:
        if "gamma" in values and cls._has_no_gamma():
            raise TypeError(gamma_advice("gamma", values["gamma"]))
        return super().__new__(cls)

    def set_params(self, **values: Any) -> Self:
        if "gamma" in values and self._has_no_gamma():
            raise ValueError(gamma_advice("gamma", values["gamma"]))
        return super().set_params(**values)

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        """Fit every split, for `cells` cells. Each path parameter of `self` has shape (cells, 1), or is None."""
        raise NotImplementedError

    @property
    def default_scale(self) -> bool | str:
        return True

    def default_grid(self) -> dict[str, tuple[Any, ...]]:
        return {name: parameter.grid for name, parameter in self.parameters.items() if parameter.grid}

    def memory(self, rows: int) -> int:
        """Rough peak bytes of a search on this many rows."""
        return 3 * 8 * rows**2

    def seconds(self, labelled: int, unlabelled: int, features: int) -> float:
        """Rough time of one fit along a path. It only has to be good enough to cut a sweep into trials."""
        rows = labelled + unlabelled
        return 3e-6 + 1e-9 * rows**2 + 2e-12 * rows**2 * min(labelled, 2000) + 1e-12 * features * rows**2

    def check_size(self, rows: int) -> None:
        limits.require(type(self).__name__, rows, self.most_rows, self.memory(rows))

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the rows of X. NaN in y marks an unlabelled row."""
        return self._fit(X, y)

    def predict(self, X: Any) -> Floats:
        X = self._new_rows(X)
        return self._functions(X)[0]

    def fit_grid(self, splits: Splits, path: Mapping[str, Any], cells: int) -> Fits:
        """`fit_path` for the cells of `path`. A user's own gets data that it may write to, and is checked."""
        with limits.blas_threads(len(splits.X), self.parallel_from):
            if not self.overrides("fit_path"):
                return self.along(path, cells).fit_path(splits, cells)
            fits = self.along(path, cells).fit_path(_copied(splits), cells)
            if len(splits) > 1 and cells - 1 not in fits.errors:
                self.along(path, cells).at(cells - 1)._check_alone(splits, fits.held_out[-1])
            return fits

    def overrides(self, name: str) -> bool:
        """Whether this method is the user's code."""
        return _is_users(getattr(type(self), name, None))

    def along(self, path: Mapping[str, Any], cells: int = 1) -> Self:
        """A shallow copy whose path parameters are columns: those of `path`, or else this model's own value."""
        model = self._copy()
        for name, parameter in self.parameters.items():
            if parameter.path and (value := path.get(name, getattr(self, name))) is not None:
                column = np.empty((cells, 1), dtype=np.intp if parameter.integer else float)
                column[:, 0] = value
                setattr(model, name, column)
        return model

    def at(self, cell: int) -> Self:
        """One cell of a model that `along` made, as a single fit would see it."""
        model = self._copy()
        for name, parameter in self.parameters.items():
            if parameter.path and (column := getattr(self, name)) is not None:
                model.__dict__[name] = column[cell : cell + 1].copy()
        return model

    def _copy(self) -> Self:
        # `copy.copy` goes through scikit-learn's pickling, which takes longer than a small fit.
        model = object.__new__(type(self))
        model.__dict__.update(vars(self))
        return model

    @classmethod
    def _has_no_gamma(cls) -> bool:
        names = signature_of(cls.__init__).parameters
        return "sigma2" in names and "gamma" not in names

    def _check_alone(self, splits: Splits, held_out: Floats) -> None:
        """Raise unless the first fold's predictions are those that it gets with no other fold or cell beside it."""
        held = splits.fold == 0
        first = splits.shared("first fold", lambda: _first_fold(splits))

        def alone() -> Floats:
            return self.at(0).fit_path(_copied(first), 1).held_out[0, held]

        found, allowed = alone(), _SAME * splits.y[0, splits.weight[0] > 0].std() + 1e-9
        gap = np.abs(found - held_out[held]).max(initial=0)
        # A model that does not repeat its own results cannot be checked in this way.
        if gap > allowed and np.allclose(found, alone(), rtol=0, atol=allowed):
            raise ValueError(
                f"{type(self).__name__}.fit_path gives a fold other predictions alone than among the other folds "
                f"and cells, by {gap:.3g}. A sum or mean probably runs over all splits or cells at once."
            )

    def _new_rows(self, X: Any) -> Floats:
        return self._features(X, reset=False)

    def _training_rows(self, X: Floats, rows: Integers) -> Floats:
        return X[rows]

    def _fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        for name, parameter in self.parameters.items():
            parameter.check(name, getattr(self, name))
        X, y = self._features(X, reset=True), targets(y)
        if groups is not None or len(X) != len(y):
            check_consistent_length(X, y, groups)
        weight = weights(sample_weight, y)
        given = np.flatnonzero((weight > 0) | np.isnan(y) if self.semi_supervised else weight)
        self.check_size(len(given))
        labelled = np.flatnonzero(weight[given])
        splits = Splits(
            self._training_rows(X, given),
            np.where(weight > 0, y, 0)[None, given],
            weight[None, given],
            labelled,
            np.full(len(labelled), -1),
            groups=None if groups is None else np.asarray(groups)[given],
        )
        fits = self.fit_grid(splits, {}, 1)
        if fits.errors:
            raise FitError(f"{type(self).__name__}: {fits.errors[0]}.")
        assert fits.functions is not None
        self._functions, self._bounds = fits.functions, fits.bounds
        self.__dict__.update(fits.attributes)
        if "support_" in fits.attributes:
            self.support_ = given[fits.attributes["support_"]]
            self.support_vectors_, self.n_support_ = X[self.support_], np.array([len(self.support_)])
        for name, values in (fits.learned | fits.widths).items():
            setattr(self, f"{name}_", float(values[0]))
        if fits.kkt is not None:
            self.kkt_ = float(fits.kkt[0])
        if fits.by_osqp is not None:
            self.solver_ = "osqp" if fits.by_osqp[0] else "active-set"
        return self


def is_fast(estimator: Any) -> bool:
    """Whether `fit_grid` speaks for the estimator. If a subclass has changed what it relies on, it does not."""
    kind = type(estimator)
    return (
        isinstance(estimator, Model)
        and not any(_is_users(getattr(kind, name, None)) for name in _BYPASSED + _SHARED)
        and not any(isinstance(getattr(kind, name, None), property) for name in estimator.parameters)
    )


def _is_users(method: Any) -> bool:
    # A decorator can copy a function's module, but not its globals.
    module = getattr(method, "__globals__", {}).get("__name__", "")
    return method is not None and method is not object.__setattr__ and not module.startswith("ssrmodels.")


def _copied(splits: Splits) -> Splits:
    arrays: Any = {
        name: value.copy() for name, value in vars(splits).items() if isinstance(value, np.ndarray)
    }
    return replace(splits, **arrays)


def _first_fold(splits: Splits) -> Splits:
    fold = np.where(splits.fold == 0, 0, -1)
    return replace(splits, y=splits.y[:1], weight=splits.weight[:1], fold=fold, final=False, _shared={})
