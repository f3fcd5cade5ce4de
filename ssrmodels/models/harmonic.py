"""Fixed points of a weighted average over a graph, for many systems that differ only on the diagonal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ssrmodels.core.arrays import Floats, Integers

# The labels' least share of a row's weight. Without it, a cluster that no label reaches has no fixed point.
_LEAST_SHARE = 1e-10
_TOLERANCE = 1e-7
_LEAST_KEPT = 1e-8
_CLUSTERS = 40
# In a graph with fewer rows, or a lower mean degree, factoring is faster than iterating on clusters.
_LEAST_ROWS, _LEAST_DEGREE = 200, 10

# Maps residuals, and the systems that they belong to, to steps and to the systems' matrices times those.
Preconditioner = Callable[[Floats, Integers], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Geometry:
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


def fixed_points(W: Floats, geometry: Geometry, mass: Floats, g: Floats) -> Floats:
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
