"""What every model with a kernel shares: choosing the kernel, making its matrix, and reading new rows."""

import copy
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg
from sklearn.utils import Tags

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.kernels import KERNELS, RADIAL, Expansion, Kernel
from ssrmodels.core.model import Model
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.splits import Splits

_MOST_CHECKED = 500
# A matrix that was stored in single precision, or as text, is right to about this share.
_ROUNDING = 1e-6


class KernelModel(Model):
    """A model with `kernel`, `sigma2` and `degree`.

    A `shift_invariant` model has a free intercept, so its linear kernel is taken about the features' mean.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "sigma2": Parameter(+1, powers_of_two(-2, 14, 2), optional=True),
        "degree": Parameter(-1, integer=True, high=30),
        "kernel": Parameter(choices=KERNELS, function=True),
    }
    shift_invariant: ClassVar[bool] = False

    kernel: Any = "rbf"
    sigma2: float | None = None
    degree: int = 3

    @property
    def precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    @property
    def default_scale(self) -> bool | str:
        """A user's kernel is meant for the features as they are."""
        return "target" if self.precomputed or callable(self.kernel) else True

    @property
    def coef_(self) -> Floats:
        """The slopes of a linear kernel's fit, of shape (1, features)."""
        functions = getattr(self, "_functions", None)
        if not isinstance(functions, Expansion) or functions.kernel.name != "linear":
            raise AttributeError("coef_ exists only after a fit with kernel='linear'.")
        return functions.slopes()

    def default_grid(self) -> dict[str, tuple[Any, ...]]:
        grid = super().default_grid()
        return {name: values for name, values in grid.items() if name != "sigma2" or self._has_width()}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows of X. NaN in y marks an unlabelled row, and a weight multiplies a label's loss."""
        return self._fit(X, y, sample_weight)

    def kernel_on(self, splits: Splits) -> Kernel:
        """The kernel. Without a `sigma2` it sums the features' variances, or for the Laplacian their roots."""
        if not self._has_width():
            centred = self.kernel == "linear" and self.shift_invariant and not self.overrides("dual")
            # `set_params` changes a Gaussian process kernel in place, which must not reach a finished fit.
            own = copy.deepcopy(self.kernel) if hasattr(self.kernel, "get_params") else self.kernel
            return Kernel(own, origin=moments(splits)[0] if centred else 0.0)
        power = 0.5 if self.kernel == "laplacian" else 1
        return Kernel(
            self.kernel, self.sigma2 or float((moments(splits)[1] ** power).sum()) or 1.0, self.degree
        )

    def gram(self, splits: Splits, kernel: Kernel) -> Floats:
        """A new matrix K(X, X). All kernel widths of a search share one matrix of distances."""
        X = splits.X
        if self.precomputed:
            return make_convex(X.copy(), "The precomputed kernel")
        if callable(kernel.name):
            return checked_gram(kernel, X)
        if len(splits) > 1 and (metric := kernel.metric(X.shape[1])):
            return kernel.of_distances(splits.shared(metric, lambda: kernel.distances(X, X)).copy())
        return kernel(X, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.precomputed
        return tags

    def _has_width(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel in (*RADIAL, "poly")

    def _training_rows(self, X: Floats, rows: Integers) -> Floats:
        if self.precomputed and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"With kernel='precomputed', X must be the square matrix among all rows, not of shape {X.shape}."
            )
        self._columns = rows if self.precomputed and len(rows) < len(X) else None
        if not self.precomputed:
            return X[rows]
        return X if self._columns is None else X[np.ix_(rows, rows)]  # No fit keeps it, or writes to it.

    def _new_rows(self, X: Any) -> Floats:
        X = self._features(X, reset=False)
        return X if self._columns is None else X[:, self._columns]

    def _fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        super()._fit(X, y, sample_weight, groups)
        if isinstance(functions := self._functions, Expansion):
            self.sigma2_ = functions.kernel.sigma2 if self._has_width() else None
            self.intercept_ = functions.intercept.copy()
            if (
                functions.kernel.name == "linear"
            ):  # It may be taken about the mean. This goes with the plain x'z.
                self.intercept_ -= (functions.slopes() * functions.kernel.origin).sum()
        return self


def make_convex(K: Floats, name: str) -> Floats:
    """Raise unless a user's matrix is symmetric, and positive semi-definite as far as a sample of rows shows.

    Where it fails only by rounding, as one of single precision does, its diagonal is raised that much, in place.
    """
    step, probe = -(-len(K) // _MOST_CHECKED), np.sin(np.arange(1.0, len(K) + 1))
    block = K[::step, ::step].copy()
    if not np.abs(K @ probe - probe @ K).max() <= _ROUNDING * np.abs(block).max() * math.sqrt(len(K)):
        raise ValueError(f"{name} must be a symmetric matrix of finite numbers.")
    size = abs(block.trace())
    block.flat[:: len(block) + 1] += 1e-14 * size + 1e-300
    if linalg.lapack.dpotrf(block.T, lower=True, clean=False)[1]:
        shortfall = -linalg.eigvalsh(block, subset_by_index=(0, 0))[0]
        if shortfall > _ROUNDING * size:
            raise ValueError(
                f"{name} is not positive semi-definite, so the problem is not convex. "
                "A kernel measures similarity: distances, and the sigmoid, are not kernels."
            )
        K.flat[:: len(K) + 1] += 2 * math.sqrt(step) * abs(shortfall)
    return K


def checked_gram(kernel: Kernel, X: Floats) -> Floats:
    """K(X, X) for a user's function, which must be a kernel, and the same one whatever rows it is given."""
    K = kernel(X, X)
    corner = K[:2, -3:].copy()
    make_convex(K, "kernel(X, X)")
    if np.abs(kernel(X[:2], X[-3:]) - corner).max() > 1e-5 * K.diagonal().max():
        raise ValueError(
            "kernel(A, B) gives the same two rows another value when the other rows change. "
            "Fix its width or scaling beforehand, and do not take it from A or B."
        )
    return K


def moments(splits: Splits) -> tuple[Floats, Floats]:
    """Each feature's mean and variance."""

    def compute() -> tuple[Floats, Floats]:
        weight = splits.weight.max(axis=0)
        weight[splits.unlabelled] = weight.sum() / len(splits.labelled)
        weight /= weight.sum()
        offsets = splits.X - splits.X[0]  # A constant feature then has a variance of exactly zero.
        mean = weight @ offsets
        return splits.X[0] + mean, weight @ np.square(offsets - mean)

    return splits.shared("moments", compute)
