"""Semi-supervised kernel regression: a local average over the labelled and the unlabelled rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, special

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.kernels import Kernel, squared_distances
from ssrmodels.core.model import Model
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.splits import Fits, Splits
from ssrmodels.models.kernel_model import moments

_LEAST_MASS = 1e-20
_ENTRIES_AT_ONCE = 1 << 20
# The labels' least share of a row's weight. Without it, a cluster that no label reaches has no fixed point.
_LEAST_SHARE = 1e-10
_TOLERANCE = 1e-7
_LEAST_KEPT = 1e-8
_CLUSTERS = 40
# In a graph with fewer rows, or a lower mean degree, factoring is faster than iterating on clusters.
_LEAST_ROWS, _LEAST_DEGREE = 200, 10

# Maps residuals, and the systems that they belong to, to steps and to the systems' matrices times those.
Preconditioner = Callable[[Floats, Integers], tuple[Floats, Floats]]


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
                geometry = splits.shared("geometry", lambda: _Geometry(squared_distances(X_U, X_U)))
                W = kernel.of_distances(geometry.squared.copy())
                np.fill_diagonal(W, 0)
                mass = np.exp(labels.log_mass) / weights[used, None, None]
                f[used] = _fixed_points(W, geometry, mass, labels.values)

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


@dataclass(frozen=True, eq=False)
class _Geometry:
    """Squared distances among some rows. Every kernel width shares them, and the clusters."""

    squared: Floats

    @cached_property
    def clusters(self) -> Floats:
        """Indicators (rows, clusters) of the nearest of some well-spread rows."""
        centres, gaps = [0], self.squared[0]
        while len(centres) < _CLUSTERS and gaps.any():
            centres.append(int(gaps.argmax()))
            gaps = np.minimum(gaps, self.squared[centres[-1]])
        nearest = self.squared[centres].argmin(axis=0)
        return (nearest[:, None] == np.unique(nearest)).astype(float)


def _fixed_points(W: Floats, geometry: _Geometry, mass: Floats, g: Floats) -> Floats:
    """Solve f = (mass · g + W f) / (mass + W 1), for `mass` of shape (cells, splits, n) and `g` (splits, n).

    Each way of solving takes the systems that the one before left unfinished. The last always finishes.
    """
    degree, centre = W.sum(axis=1), g.mean(axis=1, keepdims=True)
    mass = np.maximum(mass, _LEAST_SHARE * degree + 1e-60)
    offsets = g - centre
    # By the maximum principle, f's error is at most the largest residual / mass.
    allowed = _TOLERANCE * np.abs(offsets).max(axis=1, keepdims=True) * mass
    systems = _Systems(W, degree, *(each.reshape(-1, len(W)) for each in (mass, mass * offsets, allowed)))
    left = np.arange(len(systems.mass))
    if len(W) >= _LEAST_ROWS and degree.mean() >= _LEAST_DEGREE:
        left = systems.by_clusters(geometry.clusters)
    for cell in np.unique(left // len(g)):
        for system in systems.by_one_factor(left[left // len(g) == cell]):
            systems.f[system] = systems.factored(systems.mass[system])(systems.sides[[system]])
    return centre + systems.f.reshape(mass.shape)


class _Systems:
    """(diag(degree + mass[k]) - W) f[k] = sides[k], to residuals of at most allowed[k]."""

    def __init__(self, W: Floats, degree: Floats, mass: Floats, sides: Floats, allowed: Floats) -> None:
        self.W, self.degree, self.mass, self.sides, self.allowed = W, degree, mass, sides, allowed
        self.f, self.residual, self._work = np.zeros(mass.shape), sides.copy(), np.empty_like(W)

    def by_clusters(self, P: Floats) -> Integers:
        """Precondition by the diagonal, and then solve exactly for the clusters' levels. Nothing is cubic."""
        diagonal, WP = self.degree + self.mass, self.W @ P
        coarse = np.linalg.inv((diagonal @ P)[:, :, None] * np.eye(P.shape[1]) - P.T @ WP)

        def levels(sums: Floats, chosen: Integers) -> Floats:
            return (sums[:, None] @ coarse[chosen])[:, 0]

        def precondition(residual: Floats, chosen: Integers) -> tuple[Floats, Floats]:
            own = diagonal[chosen]
            step = residual / own
            step += levels(step @ WP, chosen) @ P.T
            return step, own * step - step @ self.W

        every = np.arange(len(diagonal))
        start = levels(self.sides @ P, every)
        self.f[:] = start @ P.T
        self.residual += start @ WP.T - diagonal * self.f
        return self._iterate(every, precondition, most_steps=len(self.W) // 20)

    def by_one_factor(self, chosen: Integers) -> Integers:
        """Precondition the splits of one cell by the factor of their largest masses."""
        most = self.mass[chosen].max(axis=0)
        # A split that lacks nearly all of some row's mass would lose the rest to cancellation.
        alone = (self.mass[chosen] < _LEAST_KEPT * most).any(axis=1)
        if np.count_nonzero(~alone) < 3:
            return chosen
        solve, shared = self.factored(most), chosen[~alone]

        def precondition(residual: Floats, chosen: Integers) -> tuple[Floats, Floats]:
            step = solve(residual)
            return step, residual - (most - self.mass[chosen]) * step

        return np.append(chosen[alone], self._iterate(shared, precondition, most_steps=40))

    def factored(self, mass: Floats) -> Callable[[Floats], Floats]:
        """A solver for one diagonal, valid until the next call."""
        matrix = np.negative(self.W, out=self._work)
        np.fill_diagonal(matrix, self.degree + mass)
        factor = linalg.lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)[0]
        return lambda rows: linalg.lapack.dpotrs(factor, rows.T, lower=True)[0].T

    def _iterate(self, active: Integers, precondition: Preconditioner, most_steps: int) -> Integers:
        """Conjugate gradients on the `active` systems at once. Returns those that did not converge."""
        residual = self.residual[active]
        (direction, image), previous = np.zeros((2, *residual.shape)), np.ones((len(active), 1))
        for _ in range(most_steps):
            unfinished = ~(np.abs(residual) <= self.allowed[active]).all(axis=1)
            if not unfinished.all():
                active, residual, previous = active[unfinished], residual[unfinished], previous[unfinished]
                direction, image = direction[unfinished], image[unfinished]
            if not len(active):
                break
            step, product = precondition(residual, active)
            size = np.vecdot(residual, step)[:, None]
            direction, image = step + size / previous * direction, product + size / previous * image
            length = size / np.vecdot(direction, image)[:, None]
            self.f[active] += length * direction
            residual, previous = residual - length * image, size
        self.residual[active] = residual
        return active
