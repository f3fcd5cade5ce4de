"""What a fit leaves: Gaussian processes conditioned on every label, and the mixture of their predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr, ndtri

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.model import FitError
from ssrmodels.models.gp.coordinates import Coordinates
from ssrmodels.models.gp.covariance import Blocks, Fixed, Sampled
from ssrmodels.models.gp.target import Warps

_AT_ONCE = 1 << 21
_NODES, _MASS = np.polynomial.hermite_e.hermegauss(5)
_MASS /= _MASS.sum()
_HALVINGS = 20
_MOST_SHUFFLED = 60


@dataclass(frozen=True, eq=False)
class Processes:
    """The draws from one view. z and `noise` have shape (draws, labels), and `shares` (blocks, columns)."""

    coordinates: Coordinates
    kernels: Sampled | Fixed
    centres: Blocks
    z: Floats
    noise: Floats
    shares: Floats

    @cached_property
    def whiteners(self) -> Floats:
        """L⁻¹ for each draw, where LL' = K + diag(noise)."""
        matrices = self.kernels(self.centres, self.centres)
        for matrix, noise in zip(matrices, self.noise, strict=True):
            matrix.flat[:: len(matrix) + 1] += noise
            factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
            if failed:
                raise FitError("The kernel's matrix is not positive definite. Give a larger `noise`.")
            matrix[:] = lapack.dtrtri(factor, overwrite_c=True)[0].T
        return matrices

    @cached_property
    def coef(self) -> Floats:
        return np.vecmat(np.matvec(self.whiteners, self.z), self.whiteners)

    def __getstate__(self) -> dict[str, Any]:
        """All but the large matrices, which only variances need."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"coef": self.coef}

    def held_out(self) -> tuple[Floats, Floats]:
        """The mean and variance at each labelled row, given the other labels."""
        variance = 1 / np.einsum("dij,dij->dj", self.whiteners, self.whiteners)
        return self.z - self.coef * variance, np.maximum(variance - self.noise, 0)

    def at(self, X: Floats, spread: bool) -> Floats:
        """The mean, and if `spread` the variance and the noise, of shape (1 or 3, draws, rows)."""
        blocks = self.coordinates(X)
        K = self.kernels(blocks, self.centres)
        if not spread:
            return np.matvec(K, self.coef)[None]
        white, (prior, noise) = K @ self.whiteners.mT, self.kernels.variances(blocks)
        return np.array([np.matvec(K, self.coef), np.maximum(prior - np.vecdot(white, white), 0), noise])

    def sensitivity(self) -> Floats:
        """For each column, the mean squared change in the prediction when its blocks are shuffled among rows."""
        rows = np.random.default_rng(0).permutation(self.z.shape[1])[:_MOST_SHUFFLED]
        blocks, changes = [block[rows] for block in self.centres], np.zeros(self.shares.shape[1])

        def mean(blocks: Blocks) -> Floats:
            return np.matvec(self.kernels(blocks, self.centres), self.coef).mean(axis=0)

        before, (kinds, kind) = mean(blocks), np.unique(self.shares, axis=0, return_inverse=True)
        for number, share in enumerate(kinds):
            moved = [np.roll(block, int(k == number), axis=0) for block, k in zip(blocks, kind, strict=True)]
            changes += share * np.mean((mean(moved) - before) ** 2)
        return changes


@dataclass(frozen=True, eq=False)
class Mixture:
    """Equally weighted draws. In each, a new label's z is a mixture of normals, with `factors` times the noise.

    powers: each draw's position in the warps. scales: its σ². typical: a usual standard deviation of its z, with which
    the mean is taken back to y, so that a mean needs no variances. limits: (3, columns), the labelled rows' least and
    greatest values, and the doubt that each unit beyond them adds to z's standard deviation.
    """

    parts: list[Processes]
    warps: Warps
    powers: Integers
    scales: Floats
    typical: Floats
    factors: Floats
    chances: Floats
    limits: Floats

    @cached_property
    def relevance(self) -> Floats:
        changes = sum(len(part.z) * part.sensitivity() for part in self.parts) + np.full(
            self.limits.shape[1], 1e-300
        )
        return changes / changes.sum()

    def held_out(self) -> tuple[Floats, Floats]:
        """Each labelled row's mean and standard deviation, given the other labels but the same kernels."""
        each = [(*part.held_out(), part.kernels.variances(part.centres)[1]) for part in self.parts]
        z, variance, noise = np.concatenate(each, axis=1)
        return self._mean_of(z), self._std_of(z, self._sds(variance, noise))

    def mean(self, X: Floats) -> Floats:
        return np.concatenate([self._mean_of(self._at(part, False)[0]) for part in self._pieces(X)])

    def _mean_of(self, z: Floats) -> Floats:
        return self._nodes(z, self.typical[:, None]).mean(axis=0) @ _MASS

    def std(self, X: Floats) -> Floats:
        return np.concatenate([self._std_of(*self._normals(part)) for part in self._pieces(X)])

    def _std_of(self, z: Floats, sds: Floats) -> Floats:
        y = (
            self._nodes(z, np.sqrt(np.tensordot(self.chances, sds**2, 1))) - self.warps.origin
        ) / self.warps.unit
        return (
            np.sqrt(np.square(y - (y.mean(axis=0) @ _MASS)[:, None]).mean(axis=0) @ _MASS) * self.warps.unit
        )

    def _sds(self, variance: Floats, noise: Floats, doubt: Floats | float = 0.0) -> Floats:
        """The normals' standard deviations, of shape (factors, draws, rows)."""
        return np.sqrt(self.scales[:, None] * (variance + self.factors[:, None, None] * noise) + doubt)

    def quantiles(self, X: Floats, levels: Floats) -> Floats:
        pieces = map(self._normals, self._pieces(X))
        return np.vstack([np.column_stack([self._quantile(*each, p) for p in levels]) for each in pieces])

    def covariance(self, X: Floats) -> tuple[Floats, Floats]:
        """The covariance of some rows' true values, within and among the draws, and their noise, in the warps' unit."""
        z, _, noise = self._at(X, True)
        low, high = (self.warps.back(z + step, self.powers) / self.warps.unit for step in (-0.25, 0.25))
        slopes = 2 * (high - low + 1e-6) * np.sqrt(self.scales)[:, None]
        total, each = np.zeros((len(X), len(X))), iter(slopes)
        for part in self.parts:
            blocks = part.coordinates(X)
            whites = part.kernels(blocks, part.centres) @ part.whiteners.mT
            for matrix, white, slope in zip(part.kernels(blocks, blocks), whites, each, strict=False):
                total += (matrix - white @ white.T) * np.outer(slope, slope)
        among = (high + low - np.mean(high + low, axis=0)) / 2
        return (total + among.T @ among) / len(z), np.mean(noise * slopes**2, axis=0)

    def _quantile(self, z: Floats, sds: Floats, level: float) -> Floats:
        ends = self.warps.back((z + sds * ndtri(level)).transpose(1, 0, 2), self.powers)
        low, high = ends.min(axis=(0, 1)), ends.max(axis=(0, 1))
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            below = (
                self.chances @ ndtr((self.warps.forth(middle)[self.powers] - z) / sds).mean(axis=1) < level
            )
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return (low + high) / 2

    def _normals(self, X: Floats) -> tuple[Floats, Floats]:
        z, variance, noise = self._at(X, True)
        # The coordinates hold a far row back, so the kernels alone would be too sure of it.
        low, high, rate = self.limits
        doubt = np.square(np.clip((X - np.clip(X, low, high)) * rate, -1e100, 1e100)).sum(axis=1)
        return z, self._sds(variance, noise, doubt)

    def _nodes(self, z: Floats, sd: Floats) -> Floats:
        return self.warps.back(z[:, :, None] + sd[:, :, None] * _NODES, self.powers)

    def _at(self, X: Floats, spread: bool) -> Floats:
        return np.concatenate([part.at(X, spread) for part in self.parts], axis=1)

    def _pieces(self, X: Floats) -> Iterator[Floats]:
        step = int(np.clip(_AT_ONCE // (len(self.powers) * self.parts[0].z.shape[1]), 256, 2048))
        return (X[start : start + step] for start in range(0, len(X), step))
