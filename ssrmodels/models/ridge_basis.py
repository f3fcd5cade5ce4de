"""The least-squares core of the twin regressors. One decomposition serves every ridge."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ssrmodels.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class RidgeBasis:
    """G = [A 1] with A = U diag(values) V', where A is the kernel matrix, or X for the linear kernel.

    Every array's first axis runs over some splits. Their weights enter as `scale`, the roots, on the rows of G. They
    are on a kernel's columns too, so that a weight of 2 equals a repeated row, and a weight of 0 an absent one.

    GG' + cI is diagonal in U but for the column of ones, which the Sherman-Morrison formula adds.
    Working from A, not from G'G, keeps small ridges accurate.
    """

    U: Floats  # (splits, rows, rank)
    values: Floats  # (splits, 1, rank)
    V: Floats  # (splits, rows or features, rank)
    scale: Floats  # (splits, 1, rows)

    @classmethod
    def of_kernel(cls, K: Floats, weight: Floats) -> RidgeBasis:
        scale, found = np.sqrt(weight), []
        for roots in scale:
            train = np.flatnonzero(roots)
            own = K.take(train, 0).take(train, 1)
            own *= roots[train] * roots[train, None]
            values, vectors, failed = linalg.lapack.dsyevd(own.T, lower=True, overwrite_a=True)
            if failed:
                raise linalg.LinAlgError("The kernel matrix could not be decomposed.")
            first = np.searchsorted(values, 2e-16 * values[-1], side="right")
            found.append((train, values[first:], vectors[:, first:]))
        rank = max(len(values) for _, values, _ in found)
        U, spectra = np.zeros((*scale.shape, rank)), np.zeros((len(scale), 1, rank))
        for k, (train, values, vectors) in enumerate(found):
            U[k, train, rank - len(values) :], spectra[k, 0, rank - len(values) :] = vectors, values
        return cls(U, spectra, U * scale[:, :, None], scale[:, None])

    @classmethod
    def of_features(cls, X: Floats, weight: Floats) -> RidgeBasis:
        scale = np.sqrt(weight)
        U, values, Vt = np.linalg.svd(X * scale[:, :, None], full_matrices=False)
        return cls(U, values[:, None], Vt.mT, scale[:, None])

    def last(self) -> RidgeBasis:
        return RidgeBasis(self.U[-1:], self.values[-1:], self.V[-1:], self.scale[-1:])

    @property
    def unscale(self) -> Floats:
        """1 / scale, and 0 on absent rows."""
        return 1 / np.where(self.scale > 0, self.scale, np.inf)

    def root(self, ridges: Floats) -> Floats:
        """F with FF' = H = G (G'WG + cI)⁻¹ G', of shape (splits, ridges, rows, rank + 1)."""
        diagonal, w, q = self._inverse(ridges)
        shares, unscale = self.values**2 / diagonal, self.unscale
        used = shares.max(axis=(0, 1)) > 1e-18
        F = np.empty((*w.shape, used.sum() + 1))
        np.multiply(
            (self.U[..., used] * unscale.mT)[:, None], np.sqrt(shares[:, :, None, used]), out=F[..., :-1]
        )
        F[..., -1] = w * np.sqrt(ridges / q) * unscale
        return F

    def regress(self, ridges: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """(w, b) = (G'WG + cI)⁻¹ G'Wt for each ridge c and its own row t of `targets`."""
        diagonal, w, q = self._inverse(ridges)
        targets = targets * self.scale
        intercept = np.vecdot(w, targets)[..., None] / q
        rest = targets - intercept * self.scale
        return (rest @ self.U * (self.values / diagonal)) @ self.V.mT, intercept[..., 0]

    def _inverse(self, ridges: Floats) -> tuple[Floats, Floats, Floats]:
        """The eigenvalues of AA' + cI, its inverse w applied to the ones, and q = 1 + 1'w.

        Here and above, `ridges` has shape (splits, ridges, 1).
        """
        inside = self.scale @ self.U
        outside = self.scale - inside @ self.U.mT
        outside -= outside @ self.U @ self.U.mT  # A small ridge would magnify what one projection leaves.
        diagonal = self.values**2 + ridges
        shrunk = inside / diagonal
        w = shrunk @ self.U.mT + outside / ridges
        return diagonal, w, 1 + shrunk @ inside.mT + outside @ outside.mT / ridges
