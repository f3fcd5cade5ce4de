"""The least-squares core of the twin regressors. One decomposition serves every ridge."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ssrmodels.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class RidgeBasis:
    """G = [A 1] with A = U diag(values) V', where A is the kernel matrix, or X for the linear kernel.

    GG' + cI is diagonal in U but for the column of ones, which the Sherman-Morrison formula adds.
    Working from A, not from G'G, keeps small ridges accurate.
    """

    U: Floats
    values: Floats
    V: Floats

    @classmethod
    def of_kernel(cls, K: Floats) -> "RidgeBasis":
        values, U = linalg.eigh(K.T, driver="evd", overwrite_a=True, check_finite=False)
        kept = values > 2e-16 * values[-1]
        U = np.ascontiguousarray(U[:, kept])
        return cls(U, values[kept], U)

    @classmethod
    def of_features(cls, X: Floats) -> "RidgeBasis":
        U, values, Vt = linalg.svd(X, full_matrices=False, check_finite=False)
        return cls(U, values, Vt.T)

    def root(self, ridges: Floats) -> Floats:
        """F with FF' = H = G (G'G + cI)⁻¹ G', of shape (ridges, l, rank + 1)."""
        diagonal, w, q = self._inverse(ridges)
        shares = self.values**2 / diagonal
        used = shares.max(axis=0) > 1e-18
        ones = w * np.sqrt(ridges / q)[:, None]
        return np.concatenate([self.U[:, used] * np.sqrt(shares[:, None, used]), ones[:, :, None]], axis=2)

    def regress(self, ridges: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """(w, b) = (G'G + cI)⁻¹ G't for each ridge c and its own row t of `targets`."""
        diagonal, w, q = self._inverse(ridges)
        intercept = (w * targets).sum(axis=1) / q
        return ((targets - intercept[:, None]) @ self.U * (self.values / diagonal)) @ self.V.T, intercept

    def _inverse(self, ridges: Floats) -> tuple[Floats, Floats, Floats]:
        """The eigenvalues of AA' + cI, its inverse w applied to the ones, and q = 1 + 1'w."""
        inside = self.U.sum(axis=0)
        outside = 1 - self.U @ inside
        outside -= self.U @ (outside @ self.U)  # A small ridge would magnify what one projection leaves.
        diagonal = self.values**2 + ridges[:, None]
        w = (inside / diagonal) @ self.U.T + outside / ridges[:, None]
        return diagonal, w, 1 + (inside**2 / diagonal).sum(axis=1) + outside @ outside / ridges
