"""Kernel least squares on every split, from decompositions that the splits and the penalties share."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.parameters import Parameter, powers_of_two
from ssrmodels.core.splits import Splits

# Least squares keeps gaining from a large penalty on a wide kernel, where a hinge loss has long saturated.
SQUARED_PENALTY = Parameter(-1, powers_of_two(-2, 14, 2), path=True)
_ENTRIES_AT_ONCE = 1 << 18
# At this share, predictions are still right to about a thousandth of the targets' spread.
_LEAST_SHARE = 1e-12


def least_squares(
    K: Floats, splits: Splits, z: Floats, C1: Floats, C2: Floats, free_intercept: bool, size: float = 0.0
) -> tuple[Floats, Floats, Floats]:
    """Solve (K + D) a = z - b, where D is 1/(C1·weight) on a split's labelled rows and 1/C2 on unlabelled ones.

    b is the mean label, or with `free_intercept` the value at which Σa = 0. `z` has shape (splits, n), and
    the penalties (cells,). Returns the held-out predictions (cells, labelled), and the last split's a and b.
    `size` is that of the values from which K was computed, if they were larger.
    """
    L, U = splits.labelled, np.flatnonzero(splits.unlabelled)
    means = (splits.y * splits.weight).sum(axis=1) / splits.weight.sum(axis=1)
    # The last row carries the intercept's column of ones through the same algebra as the targets.
    sides = np.vstack([z - means[:, None], np.ones(len(K))])
    K_LL, K_UL = K[np.ix_(L, L)] if len(U) else K, K[np.ix_(U, L)]
    held_out, a, b = np.empty((len(C1), len(L))), np.zeros((len(C1), len(K))), np.empty(len(C1))
    scale = np.sqrt(splits.weight.max(axis=0)[L])
    size = max(size, K.diagonal().max())
    C2 = C2 if len(U) else np.zeros_like(C2)
    for penalty in np.unique(C2):
        cells = np.flatnonzero(penalty == C2)
        # Eliminating the unlabelled rows leaves ridge regression on the labelled ones, in the kernel S.
        both = np.hstack([K_UL, sides[:, U].T])
        both = _solve_ridge(K[np.ix_(U, U)], penalty, size, both) if penalty else np.zeros_like(both)
        coupling, alone = both[:, : len(L)], both[:, len(L) :].T
        S, explained = K_LL - K_UL.T @ coupling if penalty else K_LL, alone @ K_UL
        reduced, totals = sides[:, L] - explained, alone.sum(axis=1)
        solve = _ridges(
            S * scale * scale[:, None],
            C1[cells],
            size * scale.max() ** 2,
            once=len(cells) == 1 and bool(splits.fold.max() < 0),
        )
        for split in range(len(splits)):
            held = np.flatnonzero(splits.fold == split)
            solved, shift = scale * solve(scale * reduced[[split, -1]], held), np.zeros((len(cells), 1))
            if free_intercept:
                sums = solved @ reduced[-1] + totals[[split, -1]]
                shift = sums[:, :1] / sums[:, 1:]
            a_L = solved[:, 0] - shift * solved[:, 1]
            rest = explained[split, held] + shift * reduced[-1, held] + means[split]
            held_out[cells[:, None], held] = a_L @ S[held].T + rest
        a[cells[:, None], L], a[cells[:, None], U] = a_L, alone[-2] - shift * alone[-1] - a_L @ coupling.T
        b[cells] = means[-1] + shift[:, 0]
    return held_out, a, b


def _ridges(S: Floats, C: Floats, size: float, once: bool) -> Callable[[Floats, Integers], Floats]:
    """A solver of (S + I/C) a = t without the rows `held`, which overwrites S. It maps t (k, l) to a (cells, k, l)."""
    if once:
        return lambda t, held: _solve_ridge(S, C[0], size, t.T).T[None]
    values, V = linalg.eigh(S.T, driver="evd", overwrite_a=True, check_finite=False)
    _check_rounding(max(values[0], 0) + 1 / C.max(), C.max(), size)
    inverse = 1 / (np.maximum(values, 0) + 1 / C[:, None, None])

    def solve(t: Floats, held: Integers) -> Floats:
        spectral = inverse * (t @ V)
        if len(held):
            # With H the whole inverse, dropping the rows F leaves H - H[:, F] H[F, F]⁻¹ H[F, :].
            rows = V[held]
            step = max(1, _ENTRIES_AT_ONCE // rows.size)
            for first in range(0, len(C), step):
                scaled, some = inverse[first : first + step] * rows, spectral[first : first + step]
                some -= np.linalg.solve(scaled @ rows.T, rows @ some.mT).mT @ scaled
        a = (spectral.reshape(-1, len(V)) @ V.T).reshape(spectral.shape)
        a[..., held] = 0
        return a

    return solve


def _solve_ridge(K: Floats, C: float, size: float, sides: Floats) -> Floats:
    """(K + I/C)⁻¹ sides. K is overwritten."""
    K.flat[:: len(K) + 1] += 1 / C
    factor, failed = linalg.lapack.dpotrf(K.T, lower=True, clean=False, overwrite_a=True)
    _check_rounding(0.0 if failed else factor.diagonal().min() ** 2, C, size)
    return linalg.cho_solve((factor, True), sides, check_finite=False)


def _check_rounding(least: float, C: float, size: float) -> None:
    """Raise if rounding in a kernel of this size could be felt beside the least eigenvalue of K + I/C."""
    if not least > _LEAST_SHARE * size:
        raise ValueError(
            f"A penalty of {C:g} times the kernel's values is too large for rounding. "
            "Lower it, or scale the features."
        )
