"""The least-squares core of the twin regressors. One decomposition serves every ridge."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ssrmodels.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class RidgeBasis:
    """G = [A 1] with A = U diag(values) V', where A is the kernel matrix, or X for the linear kernel.

    Sample weights enter as `scale`, their roots, on the rows of G. They are on a kernel's columns too, so that a
    weight of 2 equals a repeated row.

    GG' + cI is diagonal in U but for the column of ones, which the Sherman-Morrison formula adds.
    Working from A, not from G'G, keeps small ridges accurate.
    """

    U: Floats
    values: Floats
    V: Floats
    scale: Floats

    @classmethod
    def of_kernel(cls, K: Floats, weight: Floats) -> "RidgeBasis":
        """K is overwritten."""
        scale = np.sqrt(weight)
        K *= scale
        K *= scale[:, None]
        values, U = linalg.eigh(K.T, driver="evd", overwrite_a=True, check_finite=False)
        kept = values > 2e-16 * values[-1]
        U = np.ascontiguousarray(U[:, kept])
        return cls(U, values[kept], U * scale[:, None], scale)

    @classmethod
    def of_features(cls, X: Floats, weight: Floats) -> "RidgeBasis":
        scale = np.sqrt(weight)
        U, values, Vt = linalg.svd(X * scale[:, None], full_matrices=False, check_finite=False)
        return cls(U, values, Vt.T, scale)

    def root(self, ridges: Floats) -> Floats:
        """F with FF' = H = G (G'WG + cI)⁻¹ G', of shape (ridges, l, rank + 1)."""
        diagonal, w, q = self._inverse(ridges)
        shares = self.values**2 / diagonal
        used = shares.max(axis=0) > 1e-18
        ones, U = w * np.sqrt(ridges / q)[:, None] / self.scale, self.U[:, used] / self.scale[:, None]
        return np.concatenate([U * np.sqrt(shares[:, None, used]), ones[:, :, None]], axis=2)

    def regress(self, ridges: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """(w, b) = (G'WG + cI)⁻¹ G'Wt for each ridge c and its own row t of `targets`."""
        diagonal, w, q = self._inverse(ridges)
        targets = targets * self.scale
        intercept = (w * targets).sum(axis=1) / q
        rest = targets - intercept[:, None] * self.scale
        return (rest @ self.U * (self.values / diagonal)) @ self.V.T, intercept

    def _inverse(self, ridges: Floats) -> tuple[Floats, Floats, Floats]:
        """The eigenvalues of AA' + cI, its inverse w applied to the ones, and q = 1 + 1'w."""
        inside = self.scale @ self.U
        outside = self.scale - self.U @ inside
        outside -= self.U @ (outside @ self.U)  # A small ridge would magnify what one projection leaves.
        diagonal = self.values**2 + ridges[:, None]
        w = (inside / diagonal) @ self.U.T + outside / ridges[:, None]
        return diagonal, w, 1 + (inside**2 / diagonal).sum(axis=1) + outside @ outside / ridges
