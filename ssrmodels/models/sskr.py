"""Semi-supervised kernel regression: a local average over the labelled and the unlabelled rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg, special

from ssrmodels.arrays import Floats
from ssrmodels.kernels import Kernel, squared_distances
from ssrmodels.models.base import Model
from ssrmodels.parameters import Parameter, powers_of_two
from ssrmodels.splits import Fits, Splits

# The labels' least share of a row's weight. Without it, a cluster that no label reaches has no fixed point.
_LEAST_SHARE = 1e-10
_TOLERANCE = 1e-7
_LEAST_KEPT = 1e-8
_MOST_STEPS = 40
_ENTRIES_AT_ONCE = 1 << 20


class SSKR(Model):
    """f(x) = (Σ_L W y + λ Σ_U W f) / (Σ_L W + λ Σ_U W),  W = exp(-|x - x_i|² / sigma2),  λ = unlabeled_weight

    On the unlabelled rows U, f is this formula's fixed point. λ = 0 gives Nadaraya and Watson's estimator.
    After Wang et al. (2006). The default `sigma2` follows Scott's rule. After `fit`: `pseudo_labels_`, `sigma2_`.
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
        return 5e-5 + 1e-9 * (labelled + unlabelled) ** 2 + 2e-12 * unlabelled**3

    def fit_path(self, splits: Splits, cells: int) -> Fits:
        X_L, X_U = splits.X[splits.labelled], splits.X[splits.unlabelled]
        kernel, weights = Kernel("rbf", self.sigma2 or _scott(splits.X)), np.ravel(self.unlabeled_weight)
        y, trains = splits.y[:, splits.labelled], splits.weight[:, splits.labelled] > 0
        to_labelled = splits.shared("to labelled", lambda: squared_distances(X_L, splits.X).T)
        LU = to_labelled[splits.unlabelled].T

        f = np.empty((cells, len(splits), len(X_U)))
        if len(X_U):
            averages = [
                _average(kernel, LU[train].T, labels[None, train])
                for labels, train in zip(y, trains, strict=True)
            ]
            mass, g = (
                np.exp([each.log_mass for each in averages]),
                np.vstack([each.values for each in averages]),
            )
            f[:] = g
            if weights.any():
                W = kernel.of_distances(
                    splits.shared("among unlabelled", lambda: squared_distances(X_U, X_U))
                )
                np.fill_diagonal(W, 0)
                degree, work = W.sum(axis=1), np.empty_like(W)
                for cell in np.flatnonzero(weights):
                    f[cell] = _fixed_points(W, degree, mass / weights[cell], g, work)

        held_out = np.empty((cells, len(X_L)))
        for split in range(len(splits) - splits.final):
            held, train = splits.fold == split, trains[split]
            near = to_labelled[splits.labelled[held]][:, train]
            held_out[:, held] = _blend(kernel, weights, near, y[split, train], LU[held], f[:, split])
        final = _LocalAverages(kernel, weights, np.vstack([X_L, X_U]), y[-1], f[:, -1].copy())
        return Fits(held_out, final, attributes={"pseudo_labels_": final.f[0], "sigma2_": kernel.sigma2})


@dataclass(frozen=True, eq=False)
class _LocalAverages:
    """`rows` holds the labelled rows, then the unlabelled ones."""

    kernel: Kernel
    weights: Floats
    rows: Floats
    y: Floats
    f: Floats

    def __call__(self, X: Floats) -> Floats:
        out, step = np.empty((len(self.weights), len(X))), max(1, _ENTRIES_AT_ONCE // len(self.rows))
        for start in range(0, len(X), step):
            near, others = np.vsplit(squared_distances(self.rows, X[start : start + step]), [len(self.y)])
            out[:, start : start + step] = _blend(self.kernel, self.weights, near.T, self.y, others.T, self.f)
        return out


@dataclass(frozen=True, eq=False)
class _Average:
    values: Floats
    log_mass: Floats


def _average(kernel: Kernel, squared: Floats, values: Floats) -> _Average:
    """Weighted means (k, rows) of `values` (k, columns). Far from every column, the nearest still counts."""
    nearest = squared.min(axis=1)
    W = kernel.of_distances(squared - nearest[:, None])
    mass = W.sum(axis=1)
    return _Average(values @ W.T / mass, np.log(mass) - nearest / kernel.sigma2)


def _blend(
    kernel: Kernel, weights: Floats, to_labelled: Floats, y: Floats, to_others: Floats, f: Floats
) -> Floats:
    """The estimator's formula, for each λ in `weights`, from squared distances to both kinds of row."""
    labels = _average(kernel, to_labelled, y[None])
    if not f.size or not weights.any():
        return labels.values
    others = _average(kernel, to_others, f)
    with np.errstate(divide="ignore"):
        share = special.expit(np.log(weights)[:, None] + others.log_mass - labels.log_mass)
    return labels.values + share * (others.values - labels.values)


def _fixed_points(W: Floats, degree: Floats, mass: Floats, g: Floats, work: Floats) -> Floats:
    """Solve (diag(degree + mass) - W) f = mass · g for each split's row of `mass` and `g`.

    The splits differ only on the diagonal, so one factor, made in `work`, preconditions them all.
    """
    mass = np.maximum(mass, _LEAST_SHARE * degree + 1e-60)
    centre, most = g.mean(axis=1, keepdims=True), mass.max(axis=0)
    np.fill_diagonal(np.negative(W, out=work), degree + most)
    factor = linalg.lapack.dpotrf(work.T, lower=True, clean=False, overwrite_a=True)[0]

    def precondition(rows: Floats) -> Floats:
        return linalg.lapack.dpotrs(factor, rows.T, lower=True)[0].T

    if len(g) == 1:
        return centre + precondition(mass * (g - centre))
    # A split that lacks nearly all of some row's mass would lose the rest to cancellation.
    alone = (mass < _LEAST_KEPT * most).any(axis=1)
    f, active = np.zeros(g.shape) + centre, np.flatnonzero(~alone)
    residual = (mass * (g - centre))[active]
    # By the maximum principle, f's error is at most the largest residual / mass.
    allowed = _TOLERANCE * np.abs(g - centre).max(axis=1, keepdims=True) * mass
    (direction, image), previous = np.zeros((2, *residual.shape)), np.ones((len(active), 1))
    for _ in range(_MOST_STEPS):  # Conjugate gradients
        unfinished = (np.abs(residual) > allowed[active]).any(axis=1)
        if not unfinished.all():
            active, residual, direction, image, previous = (
                array[unfinished] for array in (active, residual, direction, image, previous)
            )
        if not len(active):
            break
        step = precondition(residual)
        size = np.vecdot(residual, step)[:, None]
        # `image` is the factored matrix times `direction`, which spares a product with W.
        direction, image = step + size / previous * direction, residual + size / previous * image
        product = image - (most - mass[active]) * direction
        length = size / np.vecdot(direction, product)[:, None]
        f[active] += length * direction
        residual, previous = residual - length * product, size
    for split in (*active, *np.flatnonzero(alone)):
        f[split] = _fixed_points(W, degree, mass[[split]], g[[split]], work)
    return f


def _scott(X: Floats) -> float:
    """Twice the square of Scott's bandwidth, for the features' mean variance."""
    rows, features = X.shape
    return 2 * float((X - X[0]).var(axis=0).mean()) * rows ** (-2 / (features + 4)) or 1.0
