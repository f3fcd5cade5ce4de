"""A Markov chain over kernels, scales of the target, forms of the features, and the labels' noise levels.

The model is z ~ N(0, σ² (K + diag(noise))), with σ² integrated out. Every continuous parameter is a function of a
standard normal θ, which Crank-Nicolson steps move, so that only the likelihood decides whether a step is taken.
"""

import ctypes
from dataclasses import dataclass

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import lapack

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import compiled
from ssrmodels.models.gp import target
from ssrmodels.models.gp.covariance import SUMS, combine, terms
from ssrmodels.models.gp.views import View

# The mean and standard deviation of each parameter's logarithm.
PRIORS = {
    "linear": (-1.0, 2.0),
    "additive": (-2.5, 2.0),
    "smooth": (-1.0, 2.0),
    "drift": (-4.0, 2.0),
    "rough": (-3.0, 2.0),
    "smooth rate": (-1.5, 1.5),
    "rough rate": (-0.7, 1.0),
    "noise": (-3.0, 2.5),
    "spread": (0.5, 0.4),  # How much the blocks' relevances differ.
    "detail": (0.0, 0.4),  # How much a block's relevance differs among the kernel's parts.
    "tilt": (0.0, 0.5),  # How much a block's relevance follows the view's hint.
}
_NOISE, _SPREAD, _DETAIL, _TILT, _SHARED = range(7, 12)
_DEGREES = 4.0  # Of σ²'s inverse gamma prior.
# A label's noise is factor · noise + extra. The first two levels are ordinary, and the rest are mistakes.
FACTORS = np.array([1.0, 5.0, 50.0, 50.0, 50.0, 50.0, 50.0])
EXTRAS = np.array([0.0, 0.0, 0.0, 4.0, 4e2, 4e4, 4e8])
CHANCES = np.array([0.9, 0.09, 0.004, 0.003, 0.002, 0.0007, 0.0003])
ORDINARY = 2
K = dict(jitter=1e-8)

_CHOLESKY = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
)


@dataclass(frozen=True, eq=False)
class Draw:
    """One state of a chain, with each label's leave-one-out log density and prediction of z under it."""

    sizes: Floats
    weights: Floats
    noise: float
    power: int
    levels: Integers
    densities: Floats
    held_out: Floats


class Chain:
    def __init__(self, view: View, blocks: list[Floats], z: Floats, slopes: Floats, rng: np.random.Generator):
        rows, features = z.shape[1], len(view.odds)
        self.rng, self.z, self.slopes, self.draws = rng, z, slopes, list[Draw]()
        below = np.flatnonzero(np.tri(rows))
        self.terms = terms(blocks, blocks).take(below, axis=2)
        self.view = view
        self.priors = np.array(list((PRIORS | view.priors).values()))
        self.gains = slopes.sum(axis=1) + np.log(target.PRIOR[: len(z)])
        self.theta = np.zeros(_SHARED + 4 * features)
        self.choices = np.append(view.odds.argmax(axis=1), min(view.power, len(z) - 1))
        self.levels = np.where(np.abs(z[self.choices[-1]]) > 10, len(CHANCES) - 2, 0)
        self.weights, self.sizes = np.zeros((2, SUMS, len(blocks))), np.zeros(_SHARED)
        self.sums, self.values = np.zeros((2, SUMS, len(below))), np.empty(len(below))
        self.matrix = np.zeros((rows + 1, rows + 1))
        self.call = np.array([ord("U") * 0x01010101, rows + 1, 0], dtype=np.intc)
        self.shared = np.r_[: _SPREAD + 1, -1]

    def run(self, sweeps: int, keep: int) -> None:
        """Make some sweeps, and keep `keep` states that are evenly spaced among them."""
        kept = set(np.linspace(sweeps - 1, -1, keep, endpoint=False).round().astype(int))
        rng, features, rows = self.rng, len(self.choices) - 1, len(self.levels)
        moves = _SPREAD + 2 + features
        normals, uniforms = rng.normal(size=(sweeps, len(self.theta))), rng.random((sweeps, moves, 4))
        for sweep in range(sweeps):
            self._sweep(normals[sweep], uniforms[sweep])
            if sweep % 3 and sweep not in kept:
                continue
            factor = self.matrix[:rows, :rows].T
            inverse = lapack.dpotri(factor)[0]
            power, noise = self.choices[-1], self.sizes[_NOISE]
            densities, held_out = redraw_levels(inverse, self.z[power], noise, self.levels, rng)
            if sweep in kept:
                weights = self.weights[0] / self.weights[0].sum(axis=1, keepdims=True)
                densities += self.slopes[power]
                sizes, levels = self.sizes[:_NOISE].copy(), self.levels.copy()
                self.draws.append(Draw(sizes, weights, noise, power, levels, densities, held_out))

    def _sweep(self, normals, uniforms):
        _sweep(
            _CHOLESKY,
            self.call,
            self.terms,
            self.z,
            self.gains,
            self.priors,
            self.view.hints,
            self.view.odds,
            self.view.firsts,
            FACTORS[self.levels],
            EXTRAS[self.levels],
            self.theta,
            self.theta.copy(),
            self.choices,
            self.weights,
            self.sizes,
            np.empty(_SHARED),
            self.sums,
            self.values,
            self.matrix,
            normals,
            uniforms,
        )


def redraw_levels(
    inverse: Floats, z: Floats, noise: float, levels: Integers, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw each label's noise level in turn, given the upper triangle of (K + diag(noise))⁻¹, which is spoilt.

    Returns each label's log density and prediction, given the other labels.
    """
    inverse = inverse + np.triu(inverse, 1).T
    inverse = np.ascontiguousarray(inverse.T)
    alpha, out = inverse @ z, np.empty((3, len(z)))
    order = np.argsort(
        -np.square(alpha) / inverse.diagonal()
    )  # A mistake goes before the neighbours it misleads.
    variances = FACTORS * noise + EXTRAS
    _redraw(
        inverse,
        alpha,
        z,
        z @ alpha,
        variances,
        CHANCES,
        levels,
        order,
        rng.random(len(z)),
        np.empty(len(CHANCES)),
        out,
    )
    return out[0], out[1]


@compiled
def _redraw(inverse, alpha, z, fit, variances, chances, levels, order, uniforms, odds, out):
    n = len(z)
    for i in order:
        precision, residual = inverse[i, i], alpha[i] / inverse[i, i]
        latent = max(1 / precision - variances[levels[i]], 0.0)
        others = _DEGREES + max(fit - alpha[i] * residual, 0.0)
        total = 0.0
        for level in range(len(odds)):
            variance = (latent + variances[level]) * others
            total += (
                chances[level] / np.sqrt(variance) * (1 + residual**2 / variance) ** (-(n + _DEGREES) / 2)
            )
            odds[level] = total
        out[0, i], out[1, i] = np.log(total + 1e-300), z[i] - residual
        level = 0
        while level < len(odds) - 1 and odds[level] <= uniforms[i] * total:
            level += 1
        if level != levels[i]:
            change = (variances[level] - variances[levels[i]]) / (precision * (latent + variances[level]))
            levels[i], step, column = level, change * alpha[i], out[2]
            fit -= step * alpha[i]
            for j in range(n):
                column[j] = inverse[i, j]
            for j in range(n):
                alpha[j] -= step * column[j]
                weight = change * column[j]
                for k in range(n):
                    inverse[j, k] -= weight * column[k]


@compiled
def _sweep(
    cholesky,
    call,
    terms,
    z,
    gains,
    priors,
    hints,
    odds,
    firsts,
    factors,
    extras,
    theta,
    trial,
    choices,
    weights,
    sizes,
    scaled,
    sums,
    values,
    matrix,
    normals,
    uniforms,
):
    features, n = len(odds), z.shape[1]
    best, now = -np.inf, 0
    moves = len(uniforms)
    for step in range(moves + 2):
        move = step - 1
        # The first pass scores the present state, and the last leaves its factor in `matrix`.
        start = stop = 0
        slot, choice, bonus = features, choices[features], 0.0
        if 0 <= move < moves:
            u = uniforms[move]
            if move <= _SPREAD:
                start, stop = move, (move + 1 if move < _SPREAD else _SHARED)
            elif move == _SPREAD + 1:
                choices[features] = (choice + 1 + int(u[2] * (len(gains) - 1))) % len(gains)
            else:
                slot = move - _SPREAD - 2
                choice, start = choices[slot], _SHARED + 4 * slot
                stop = start + 4
                forms = firsts[slot + 1] - firsts[slot]
                if forms > 1 and u[2] < 0.4:
                    choices[slot] = (choice + 1 + int(u[3] * (forms - 1))) % forms
                    bonus, stop = odds[slot, choices[slot]] - odds[slot, choice], start
            reach = min(1.0, 0.15 * 10.0 ** u[1]) * (0.6 if move <= _SPREAD else 1.0)
            for k in range(start, stop):
                trial[k] = np.sqrt(1 - reach**2) * theta[k] + reach * normals[k]
        for k in range(_SHARED):
            sizes[k] = np.exp(priors[k, 0] + priors[k, 1] * trial[k])
        sizes[_NOISE] += 1e-8 * (1 + sizes[0] + sizes[2])
        whole = move == -1 or move == _SPREAD
        changed = whole or slot < features
        new = 1 - now if changed else now
        if changed:
            for part in range(SUMS):
                for c in range(weights.shape[2]):
                    weights[new, part, c] = weights[now, part, c]
                total = sums[new, part]
                before = sums[now, part]
                for p in range(len(total)):
                    total[p] = 0.0 if whole else before[p]
                for j in range(0 if whole else slot, features if whole else slot + 1):
                    own = _SHARED + 4 * j
                    log = (
                        sizes[_SPREAD] * trial[own]
                        + sizes[_DETAIL] * trial[own + 1 + min(part, 2)]
                        + sizes[_TILT] * hints[j]
                    )
                    for c in range(firsts[j], firsts[j + 1]):
                        weight = np.exp(min(log, 15.0)) if c == firsts[j] + choices[j] else 0.0
                        change = weight if whole else weight - weights[now, part, c]
                        weights[new, part, c] = weight
                        if change != 0:
                            term = terms[part, c]
                            for p in range(len(total)):
                                total[p] += change * term[p]
        t0 = t1 = t2 = t3 = 0.0
        for c in range(weights.shape[2]):
            t0 += weights[new, 0, c]
            t1 += weights[new, 1, c]
            t2 += weights[new, 2, c]
            t3 += weights[new, 3, c]
        scaled[0], scaled[1], scaled[2], scaled[3] = sizes[0] / t0, sizes[1] / t1, sizes[2], sizes[3] / t0
        scaled[4], scaled[5], scaled[6] = sizes[4], sizes[5] / t2, sizes[6] / t3
        combine(scaled, sums[new], values)
        for i in range(n):
            row, packed = matrix[i], values[i * (i + 1) // 2 :]
            for j in range(i + 1):
                row[j] = packed[j]
            row[i] += factors[i] * sizes[_NOISE] + extras[i]
            matrix[n, i] = z[choices[features], i]
        matrix[n, n] = 1e300
        at = call.ctypes.data
        cholesky(at, at + 4, matrix.ctypes.data, at + 4, at + 8)
        fit, score = _DEGREES, gains[choices[features]]
        for i in range(n):
            fit += matrix[n, i] ** 2
            score -= np.log(matrix[i, i])
        score -= (n + _DEGREES) / 2 * np.log(fit)
        if move == -1 or move == moves or (call[2] == 0 and score + bonus - best > np.log(uniforms[move, 0])):
            best, now = score if call[2] == 0 else -np.inf, new
            for k in range(start, stop):
                theta[k] = trial[k]
        else:
            choices[slot] = choice
            for k in range(start, stop):
                trial[k] = theta[k]
    for part in range(SUMS):
        for c in range(weights.shape[2]):
            weights[0, part, c] = weights[now, part, c]
