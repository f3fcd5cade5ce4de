"""The estimator."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from ssrmodels.core import limits
from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.kernels import KERNELS, Kernel
from ssrmodels.core.labels import targets
from ssrmodels.core.model import Regressor
from ssrmodels.core.parameters import Parameter
from ssrmodels.models.gp import stored
from ssrmodels.models.gp.coordinates import Coordinates
from ssrmodels.models.gp.covariance import Fixed
from ssrmodels.models.gp.mixture import Mixture, Processes
from ssrmodels.models.gp.sampling import Sample, sample
from ssrmodels.models.gp.target import Warps
from ssrmodels.models.gp.views import View, spectrum_columns, views
from ssrmodels.models.kernel_model import checked_gram

_MOST_SEEN = 1500


class GPAverage(Regressor):
    """An average of Gaussian processes, whose kernels are drawn from their posterior. It has nothing to tune.

    Give it raw features. It draws each feature's relevance and scale, the target's scale and each label's noise along
    with the kernel, treats spectra, and follows a curve or a sheet that the unlabelled rows trace.

    Parameters:
        spectrum: the columns of a spectrum in channel order, by position or name; "auto" finds them; None for none.
        n_draws: how many kernels to average. The time of a fit grows in proportion.
        kernel: None to draw kernels. A kernel's name or a function k(A, B) gives one plain Gaussian process on the
            features as they are, and on the standardised target.
        sigma2: that kernel's width.
        degree: its degree. Matérn's smoothness is degree - ½.
        noise: its noise, as a share of the target's variance.
        random_state: the seed of the draws.

    After `fit`: `relevance_` (features,), which adds up to 1; `spectrum_`, the columns taken as one; `views_`, the
    weight of each way of looking at the features; and for each row, NaN where it has no label, `suspicion_`, the
    chance that its label is a mistake, and `held_out_` and `held_out_std_`, its prediction from the other labels.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "noise": Parameter(+1),
        "sigma2": Parameter(+1),
        "degree": Parameter(-1, integer=True, high=30),
        "kernel": Parameter(
            choices=tuple(name for name in KERNELS if name != "precomputed"), function=True, optional=True
        ),
        "n_draws": Parameter(integer=True, high=10_000),
    }
    semi_supervised: ClassVar[bool] = True
    most_rows: ClassVar[int] = 10_000

    def __init__(
        self,
        spectrum: Any = "auto",
        n_draws: int = 48,
        *,
        kernel: Any = None,
        sigma2: float = 1.0,
        degree: int = 3,
        noise: float = 0.1,
        random_state: Any = 0,
    ) -> None:
        self.spectrum, self.n_draws, self.random_state = spectrum, n_draws, random_state
        self.kernel, self.sigma2, self.degree, self.noise = kernel, sigma2, degree, noise

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the rows of X. NaN in y marks an unlabelled row."""
        for name, parameter in self.parameters.items():
            parameter.check(name, getattr(self, name))
        X, y = self._features(X, reset=True), targets(y)
        check_consistent_length(X, y)
        rows = _in_order(X, y, np.flatnonzero(~np.isnan(y)))
        limits.require(type(self).__name__, len(rows), self.most_rows, 3 * 8 * len(rows) ** 2)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        with limits.blas_threads(max(len(rows), 64), 1000):
            if self.kernel is None:
                found = sample(self._views(X, ~np.isnan(y), rng), X[rows], y[rows], self.n_draws, rng)
            else:
                found, self.spectrum_ = self._fixed(X[rows], y[rows]), np.arange(0)
            self._mixture, self.views_ = found.mixture, found.views
            self.suspicion_, self.held_out_, self.held_out_std_ = np.full((3, len(y)), np.nan)
            self.suspicion_[rows] = found.suspicion
            self.held_out_[rows], self.held_out_std_[rows] = found.mixture.held_out()
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Each row's mean, and if asked the standard deviation of a new label there, noise included."""
        X = self._features(X, reset=False)
        return (self._mixture.mean(X), self._mixture.std(X)) if return_std else self._mixture.mean(X)

    def predict_quantiles(self, X: Any, levels: Any) -> Floats:
        """Quantiles of a new label at each row, of shape (rows, levels)."""
        X, levels = self._features(X, reset=False), np.asarray(levels, dtype=float).ravel()
        if not (len(levels) and np.all((levels > 0) & (levels < 1))):
            raise ValueError(f"levels must lie between 0 and 1, such as [0.05, 0.95], not {levels.tolist()}.")
        return self._mixture.quantiles(X, levels)

    def predict_bounds(self, X: Any) -> tuple[Floats, Floats]:
        """The lower and upper ends of each row's central 90% interval."""
        lower, upper = self.predict_quantiles(X, [0.05, 0.95]).T
        return lower, upper

    @property
    def relevance_(self) -> Floats:
        check_is_fitted(self)
        if self.kernel is not None:
            raise AttributeError("relevance_ exists only where the kernels are drawn, with kernel=None.")
        return self._mixture.relevance.copy()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The fit, for `numpy.savez`. From it `from_arrays` predicts the same in any later release."""
        check_is_fitted(self)
        if self.kernel is not None:
            raise ValueError("Only drawn kernels are stored as arrays. A fixed kernel needs just its rows.")
        return stored.flatten(self._mixture, "mixture")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """A model that predicts, and has `relevance_`, as the one that gave these arrays."""
        model = cls()
        model._mixture = stored.restore(arrays, "mixture")
        model.n_features_in_ = model._mixture.limits.shape[1]
        return model

    def _views(self, X: Floats, known: Flags, rng: np.random.Generator) -> list[View]:
        """The views, from a bounded number of rows."""
        kinds = (_in_order(X, known, np.flatnonzero(kind)) for kind in (known, ~known))
        rows = np.concatenate([kind[np.sort(rng.permutation(len(kind))[:_MOST_SEEN])] for kind in kinds])
        self.spectrum_ = spectrum_columns(
            self.spectrum, X[rows], list(getattr(self, "feature_names_in_", []))
        )
        return views(X[rows], known[rows], self.spectrum_)

    def _fixed(self, X: Floats, y: Floats) -> Sample:
        kernels, one = Fixed(Kernel(self.kernel, self.sigma2, self.degree), self.noise), np.ones(1)
        if callable(self.kernel):
            checked_gram(kernels.kernel, X[:1000])
        warps, shares = Warps.straight(y.mean(), y.std() or 1.0), np.full((1, X.shape[1]), 1 / X.shape[1])
        part = Processes(Coordinates([]), kernels, [X], warps.forth(y), kernels.variances([X])[1], shares)
        mixture = Mixture(
            [part], warps, np.zeros(1, dtype=np.intp), one, one, one, one, np.zeros((3, X.shape[1]))
        )
        return Sample(mixture, {"plain": 1.0}, np.zeros(len(y)))


def _in_order(X: Floats, y: np.ndarray, rows: Integers) -> Integers:
    """Rows sorted by their values, so that the order in which they came does not change the draws."""
    return rows[np.lexsort([*X[rows, :: X.shape[1] // 32 + 1].T, y[rows]])]
