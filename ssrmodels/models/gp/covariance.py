"""The kernel that is sampled. With u_j a row's coordinates in block j, and r_j = |u_j - u'_j|:

    k = 1 + a₀ L + a₁ A + (a₂ + a₃ L) Matérn₅⸝₂(√(g₀ S)) + a₄ exp(-g₁ R),     noise = s₀ (1 + s₁ L(x, x))

    L = Σ w₀ⱼ u_j·u'_j     A = Σ w₁ⱼ Matérn₃⸝₂(r_j)     S = Σ w₂ⱼ r_j²     R = Σ w₃ⱼ r_j

Its parts are linear, additive, smooth, linear with slopes that drift, and rough like a forest of trees. The weights of
each of the four sums add up to 1.
"""

from dataclasses import dataclass

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.jit import compiled
from ssrmodels.core.kernels import Kernel, exp_of_negative, squared_distances

SUMS = 4
Blocks = list[Floats]
_TILE = 1 << 16


@dataclass(frozen=True, eq=False)
class Sampled:
    """Some draws of the kernel. sizes: (draws, 9), the a's, the g's and the s's. weights: (draws, 4, blocks)."""

    sizes: Floats
    weights: Floats

    def __call__(self, A: Blocks, B: Blocks) -> Floats:
        """The matrices k(A, B), of shape (draws, rows of A, rows of B)."""
        used = np.flatnonzero(self.weights.any(axis=(0, 1)))
        weights = np.ascontiguousarray(self.weights[:, :, used].transpose(1, 0, 2))
        out = np.empty((len(self.sizes), len(A[0]), len(B[0])))
        step = max(1, _TILE // (len(B[0]) * len(used)), 4096 // len(B[0]))
        for start in range(0, len(A[0]), step):
            rows = slice(start, start + step)
            sums = weights @ terms([A[j][rows] for j in used], [B[j] for j in used])
            for draw, sizes in enumerate(self.sizes):
                combine(sizes.copy(), sums[:, draw].copy(), out[draw, rows].reshape(-1))
        return out

    def variances(self, A: Blocks) -> tuple[Floats, Floats]:
        """k(x, x) and the noise, each of shape (draws, rows)."""
        L = self.weights[:, 0] @ np.array([np.vecdot(block, block) for block in A])
        a0, a1, a2, a3, a4, _, _, s0, s1 = self.sizes.T[:, :, None]
        return 1 + a1 + a2 + a4 + (a0 + a3) * L, s0 * (1 + s1 * L)


@dataclass(frozen=True, eq=False)
class Fixed:
    """A user's kernel, as a single draw on a single block."""

    kernel: Kernel
    noise: float

    def __call__(self, A: Blocks, B: Blocks) -> Floats:
        return self.kernel(A[0], B[0])[None]

    def variances(self, A: Blocks) -> tuple[Floats, Floats]:
        return self.kernel.diagonal(A[0])[None], np.full((1, len(A[0])), self.noise)


def terms(A: Blocks, B: Blocks) -> Floats:
    """Each block's term in each of the four sums, of shape (4, blocks, pairs of rows)."""
    out = np.empty((SUMS, len(A), len(A[0]), len(B[0])))
    for j, (a, b) in enumerate(zip(A, B, strict=True)):
        if a.shape[1] == 1:
            np.multiply(a, b.T, out=out[0, j])
            np.square(np.subtract(a, b.T, out=out[2, j]), out=out[2, j])
        else:
            np.matmul(a, b.T, out=out[0, j])
            squared = squared_distances(a, b)
            # The root of a rounding error is large, and would part a row from itself.
            out[2, j] = np.where(squared > 1e-11, squared, 0)
    _rough_terms(out[2].reshape(-1), out[3].reshape(-1), out[1].reshape(-1))
    return out.reshape(SUMS, len(A), -1)


@compiled
def _rough_terms(squared: Floats, distances: Floats, matern: Floats) -> None:
    for p in range(len(squared)):
        distances[p] = r = np.sqrt(squared[p])
        matern[p] = (1 + 1.5 * r) * exp_of_negative(-1.5 * r)


@compiled
def combine(sizes: Floats, sums: Floats, out: Floats) -> None:
    """The kernel's values, from the four sums."""
    a0, a1, a2, a3, a4, g0, g1 = sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6]
    L, A, S, R = sums[0], sums[1], sums[2], sums[3]
    for p in range(len(out)):
        r = np.sqrt(5 * g0 * abs(S[p]))
        smooth = (1 + r + r * r * (1 / 3)) * exp_of_negative(-r)
        out[p] = 1 + a0 * L[p] + a1 * A[p] + (a2 + a3 * L[p]) * smooth + a4 * exp_of_negative(-g1 * abs(R[p]))
