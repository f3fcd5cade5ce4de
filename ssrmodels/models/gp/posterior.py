"""The Gaussian processes of some draws from one view, conditioned on every label."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import cholesky, lapack

from ssrmodels.core.arrays import Floats

_AT_ONCE = 1 << 22


class Posterior:
    """`blocks` maps rows to what `kernels` takes. z and `noise` have shape (draws, labels)."""

    def __init__(
        self, blocks: Callable[[Floats], list[Floats]], kernels: Any, X: Floats, z: Floats, noise: Floats
    ) -> None:
        self.blocks, self.kernels, self.centres = blocks, kernels, blocks(X)
        # Each matrix K + diag(noise) = LL' is overwritten by L⁻¹.
        self.whiteners = kernels(self.centres, self.centres)
        for matrix, diagonal in zip(self.whiteners, noise, strict=True):
            matrix.flat[:: len(X) + 1] += diagonal
            matrix[:] = lapack.dtrtri(
                cholesky(matrix.T, overwrite_a=True, check_finite=False), overwrite_c=True
            )[0].T
        white = np.matvec(self.whiteners, z)
        self.coef = np.vecmat(white, self.whiteners)
        self.misfit = np.square(white).sum(axis=1)
        self.precisions = np.einsum("dij,dij->dj", self.whiteners, self.whiteners)

    def __call__(self, X: Floats, spread: bool) -> Floats:
        """The latent mean at each row, and its variance if `spread`, of shape (2, draws, rows)."""
        out = np.zeros((2, len(self.coef), len(X)))
        step = max(256, _AT_ONCE // self.coef.size)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            blocks = self.blocks(X[rows])
            K = self.kernels(blocks, self.centres)
            out[0, :, rows] = np.matvec(K, self.coef)
            if spread:
                white = K @ self.whiteners.mT
                out[1, :, rows] = np.maximum(self.kernels.diagonal(blocks) - np.vecdot(white, white), 0)
        return out
