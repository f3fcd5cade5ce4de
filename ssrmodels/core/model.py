"""The scikit-learn side of every model. A model itself only says how to fit a path of cells on some splits."""

import copy
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from ssrmodels.core import limits
from ssrmodels.core.arrays import Floats
from ssrmodels.core.kernels import KERNELS, Kernel
from ssrmodels.core.labels import targets, visible
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.splits import Fits, Splits


class FitError(ValueError):
    """No solver reached a fit that passes the optimality check."""


class Regressor(RegressorMixin, BaseEstimator):
    """What models and searches share: how features are read, and a score over the labelled rows."""

    # scikit-learn reads the signature anew for each `get_params`, which a pilot calls thousands of times.
    _get_param_names: Any = classmethod(cache(BaseEstimator._get_param_names.__func__))  # type: ignore[arg-type]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the labelled rows."""
        y = targets(y)
        known = ~np.isnan(y)
        weight = None if sample_weight is None else np.asarray(sample_weight)[known]
        return r2_score(y[known], self.predict(X)[known], sample_weight=weight)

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
        return validate_data(self, X, reset=reset, dtype=np.float64)


class Model(Regressor):
    """A regressor whose grid searches share work. A subclass declares `parameters` and writes `fit_path`.

    The order of `parameters` breaks ties: among equally good cells, the first parameter's most regularised
    value wins, then the second's. `most_rows` is the size limit, and BLAS gets its threads from `parallel_from` rows.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {}
    semi_supervised: ClassVar[bool] = False
    most_rows: ClassVar[int] = 20_000
    parallel_from: ClassVar[float] = 4_000

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        """Fit every split, for `cells` cells. Each path parameter of `self` has shape (cells, 1), or is None."""
        raise NotImplementedError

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
        X = self._features(X, reset=False)
        return self._functions(X)[0]

    def along(self, path: Mapping[str, Any], cells: int = 1) -> Self:
        """A shallow copy whose path parameters are columns: those of `path`, or else this model's own value."""
        model = copy.copy(self)
        for name, parameter in self.parameters.items():
            if parameter.path and (value := path.get(name, getattr(self, name))) is not None:
                column = np.empty((cells, 1), dtype=np.intp if parameter.integer else float)
                column[:, 0] = value
                setattr(model, name, column)
        return model

    def _fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        for name, parameter in self.parameters.items():
            parameter.check(name, getattr(self, name))
        X, y = self._features(X, reset=True), targets(y)
        known = ~np.isnan(y)
        weight = known.astype(float)
        if sample_weight is not None:
            weight *= _check_sample_weight(sample_weight, y, ensure_non_negative=True)
            if not weight.any():
                raise ValueError("Every labelled row has a sample weight of zero.")
        X, y, groups = visible(self, X, y, groups)
        given = np.arange(len(known)) if len(y) == len(known) else np.flatnonzero(known)
        self.check_size(len(y))
        labelled = np.flatnonzero(known[given])
        splits = Splits(
            X.copy(),
            np.where(known[given], y, 0)[None],
            weight[None, given],
            labelled,
            np.full(len(labelled), -1),
            groups=None if groups is None else np.asarray(groups),
        )
        with limits.blas_threads(len(y), self.parallel_from):
            fits = self.along({}).fit_path(splits, 1)
        if fits.errors:
            raise FitError(f"{type(self).__name__}: {fits.errors[0]}.")
        assert fits.functions is not None
        self._functions, self._bounds = fits.functions, fits.bounds
        self.__dict__.update(fits.attributes)
        if "support_" in fits.attributes:
            self.support_ = given[fits.attributes["support_"]]
        for name, values in (fits.learned | fits.widths).items():
            setattr(self, f"{name}_", float(values[0]))
        if fits.kkt is not None:
            self.kkt_ = float(fits.kkt[0])
        return self


class KernelModel(Model):
    """A model with `kernel`, `sigma2` and `degree`.

    A `shift_invariant` model has a free intercept, so its linear kernel is taken about the features' mean.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "sigma2": Parameter(+1, powers_of_two(-2, 14, 2), optional=True),
        "degree": Parameter(-1, integer=True),
        "kernel": Parameter(choices=KERNELS),
    }
    shift_invariant: ClassVar[bool] = False

    kernel: str = "rbf"
    sigma2: float | None = None
    degree: int = 3

    def kernel_on(self, splits: Splits) -> Kernel:
        """The kernel. Without a `sigma2` it takes the sum of the features' variances."""
        if self.kernel == "linear":
            return Kernel("linear", origin=_moments(splits)[0] if self.shift_invariant else 0.0)
        return Kernel(self.kernel, self.sigma2 or _moments(splits)[1] or 1.0, self.degree)


def _moments(splits: Splits) -> tuple[Floats, float]:
    def compute() -> tuple[Floats, float]:
        weight = splits.weight.max(axis=0) + splits.unlabelled
        weight /= weight.sum()
        offsets = splits.X - splits.X[0]  # A constant feature then has a variance of exactly zero.
        mean = weight @ offsets
        return splits.X[0] + mean, float((weight @ np.square(offsets - mean)).sum())

    return splits.shared("moments", compute)
