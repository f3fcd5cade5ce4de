"""Semi-supervised kernel regression: a local average over the labelled and the unlabelled rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from ssrmodels.core.arrays import Floats
from ssrmodels.core.kernels import Kernel, squared_distances
from ssrmodels.core.model import Model
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.harmonic import Geometry, fixed_points
from ssrmodels.models.kernel_model import moments

_LEAST_MASS = 1e-20
_ENTRIES_AT_ONCE = 1 << 20


class SSKR(Model):
    """f(x) = (Σ_L W y + λ Σ_U W f) / (Σ_L W + λ Σ_U W),  W = exp(-|x - x_i|² / sigma2),  λ = unlabeled_weight

    On the unlabelled rows U, f is this formula's fixed point. λ = 0 gives Nadaraya and Watson's estimator.
    After Wang et al. (2006).

    Parameters:
        sigma2: the width of W. By default it follows Scott's rule.
        unlabeled_weight: what an unlabelled row counts for, beside a labelled one.

    After `fit`: `pseudo_labels_` and `sigma2_`.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "sigma2": Parameter(+1, powers_of_two(-5, 8), optional=True),
        "unlabeled_weight": Parameter(+1, (0.0, *powers_of_two(-6, 0, 3)), path=True, closed=True),
    }
    semi_supervised: ClassVar[bool] = True
    most_rows = 15_000

    def __init__(self, sigma2: float | None = None, unlabeled_weight: float = 0.125) -> None:
        self.sigma2, self.unlabeled_weight = sigma2, unlabeled_weight

    def memory(self, rows: int) -> int:
        return 4 * 8 * rows**2

    def seconds(self, labelled: int, unlabelled: int, features: int) -> float:
        return 1.5e-5 + 2e-10 * (labelled + unlabelled) ** 2 + 1e-9 * unlabelled**2 + 1.3e-12 * unlabelled**3

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows of X. NaN in y marks an unlabelled row, and a label's weight multiplies its W."""
        return self._fit(X, y, sample_weight)

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        X_L, X_U = splits.X[splits.labelled], splits.X[splits.unlabelled]
        kernel, weights = Kernel("rbf", self.sigma2 or _scott(splits)), np.ravel(self.unlabeled_weight)
        y, held = splits.y[:, splits.labelled], np.flatnonzero(splits.fold >= 0)
        X_held, fold = X_L[held], splits.fold[held]
        f, held_out = np.empty((cells, len(splits), len(X_U))), np.empty((cells, len(X_L)))

        if len(X_U):
            labels = _label_averages(kernel, splits, X_U)
            f[:] = labels.values
            if (used := weights > 0).any():
                geometry = splits.shared("geometry", lambda: Geometry(squared_distances(X_U, X_U)))
                W = kernel.of_distances(geometry.squared.copy())
                np.fill_diagonal(W, 0)
                mass = np.exp(labels.log_mass) / weights[used, None, None]
                f[used] = fixed_points(W, geometry, mass, labels.values)

        if len(held):
            own = fold, np.arange(len(held))
            labels = _label_averages(kernel, splits, X_held)
            labels, others = _Average(labels.values[own], labels.log_mass[own]), None
            if len(X_U):
                others = _average(kernel, squared_distances(X_held, X_U), f)
                others = _Average(others.values[:, *own], others.log_mass)
            held_out[:, held] = _blend(weights, labels, others)
        counts = splits.weight[-1, splits.labelled]
        final = _LocalAverages(kernel, weights, np.vstack([X_L, X_U]), y[-1], counts, f[:, -1].copy())
        return Fits(held_out, final, attributes={"pseudo_labels_": final.f[0], "sigma2_": kernel.sigma2})


@dataclass(frozen=True, eq=False)
class _LocalAverages:
    """`rows` holds the labelled rows, then the unlabelled ones."""

    kernel: Kernel
    weights: Floats
    rows: Floats
    y: Floats
    sample_weight: Floats
    f: Floats

    def __call__(self, X: Floats) -> Floats:
        out, step = np.empty((len(self.weights), len(X))), max(1, _ENTRIES_AT_ONCE // len(self.rows))
        for start in range(0, len(X), step):
            near, others = np.vsplit(squared_distances(self.rows, X[start : start + step]), [len(self.y)])
            out[:, start : start + step] = _blend(
                self.weights,
                _average(self.kernel, near.T, self.y, self.sample_weight),
                _average(self.kernel, others.T, self.f) if self.weights.any() and len(others) else None,
            )
        return out


@dataclass(frozen=True, eq=False)
class _Average:
    values: Floats
    log_mass: Floats


def _weights(kernel: Kernel, squared: Floats) -> tuple[Floats, Floats]:
    """W over each row's largest, and the logarithm of that. Far from every column, the nearest still counts."""
    nearest = squared.min(axis=1)
    excess = np.subtract(squared, nearest[:, None], order="C")
    return kernel.of_distances(excess), -nearest / kernel.sigma2


def _average(
    kernel: Kernel, squared: Floats, values: Floats, sample_weight: Floats | None = None
) -> _Average:
    """Weighted means (..., rows) of `values` (..., columns)."""
    W, log_largest = _weights(kernel, squared)
    mass = W.sum(axis=1) if sample_weight is None else W @ sample_weight
    sums = (values if sample_weight is None else values * sample_weight) @ W.T
    return _Average(sums / mass, np.log(mass) + log_largest)


def _label_averages(kernel: Kernel, splits: Splits, X: Floats) -> _Average:
    """Each split's weighted mean of its own labels, at the rows of X."""
    trains = splits.weight[:, splits.labelled]
    y = splits.y[:, splits.labelled] * trains
    squared = squared_distances(splits.X[splits.labelled], X).T
    W, log_largest = _weights(kernel, squared)
    sums, mass, log_largest = y @ W.T, trains @ W.T, np.tile(log_largest, (len(y), 1))
    # Where a split holds out nearly all of a row's weight, the rest may have underflowed.
    for split in np.flatnonzero((mass < _LEAST_MASS).any(axis=1)):
        rows, known = np.flatnonzero(mass[split] < _LEAST_MASS), np.flatnonzero(trains[split])
        W, log_largest[split, rows] = _weights(kernel, squared[np.ix_(rows, known)])
        sums[split, rows], mass[split, rows] = W @ y[split, known], W @ trains[split, known]
    return _Average(sums / mass, np.log(mass) + log_largest)


def _blend(weights: Floats, labels: _Average, others: _Average | None) -> Floats:
    """The estimator's formula, for each λ in `weights`, from the averages over both kinds of row."""
    if others is None:
        return labels.values
    with np.errstate(divide="ignore"):
        share = special.expit(np.log(weights)[:, None] + others.log_mass - labels.log_mass)
    return labels.values + share * (others.values - labels.values)


def _scott(splits: Splits) -> float:
    """Twice the square of Scott's bandwidth, for the features' mean variance."""
    rows, features = splits.X.shape
    rows = max(rows, splits.weight.max(axis=0).sum() + splits.unlabelled.sum())
    return 2 * float(moments(splits)[1].mean() * rows ** (-2 / (features + 4))) or 1.0
