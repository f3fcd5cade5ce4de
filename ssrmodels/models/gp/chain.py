"""A Markov chain over kernels, scales of the target, forms of the features, and the labels' noise levels.

The model is z ~ N(0, σ² (K + diag(noise))), with σ² integrated out. Every continuous parameter is a function of a
standard normal θ, which Crank-Nicolson steps move, so that only the likelihood decides whether a step is taken.
"""

import ctypes
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import lapack
from scipy.special import logsumexp, softmax

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import compiled
from ssrmodels.models.gp import labels, target
from ssrmodels.models.gp.covariance import SUMS, Blocks, Sampled, combine, terms
from ssrmodels.models.gp.labels import DEGREES
from ssrmodels.models.gp.views import View

# The mean and standard deviation of each parameter's logarithm. The first nine are the kernel's sizes.
PRIORS = {
    "linear": (-0.8, 1.5),
    "additive": (-4.0, 2.0),
    "smooth": (-1.7, 2.0),
    "drift": (-3.5, 2.0),
    "rough": (-3.5, 2.0),
    "smooth rate": (-1.8, 1.5),
    "rough rate": (-0.5, 1.2),
    "noise": (-3.0, 2.5),
    "noise growth": (-1.5, 2.0),
    "spread": (0.5, 0.4),  # How much the features' relevances differ.
    "detail": (0.1, 0.4),  # How much one feature's relevance differs among the kernel's parts.
    "tilt": (0.0, 0.5),  # How closely relevance follows the view's hints.
}
_NOISE, _GROWTH, _SPREAD, _DETAIL, _TILT, _SHARED = range(7, 13)
_OWN = 4  # A feature's θs: one for all of the kernel, then the linear, the additive and the other parts'.
_POWER_MOVE = _SPREAD + 1

# Compiled code is handed LAPACK's Cholesky as an argument, because it could not be cached with an address in it.
_CHOLESKY = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
)


@dataclass(frozen=True, eq=False)
class Draw:
    """One state of a chain, with the log density of each label given the others."""

    sizes: Floats
    weights: Floats
    power: int
    levels: Integers
    densities: Floats


def usual_kernel(view: View) -> Sampled:
    """A kernel for when no label says more: the priors' medians, but curved enough to tell rows apart."""
    logs = PRIORS | view.priors | {"smooth": (0.0, 0.0), "smooth rate": (0.3, 0.0), "noise": (-2.5, 0.0)}
    weights = np.zeros(view.firsts[-1])
    weights[view.firsts[:-1]] = softmax(view.hints)
    return Sampled(np.exp([[mean for mean, _ in logs.values()][:_SPREAD]]), np.tile(weights, (1, SUMS, 1)))


class _State(NamedTuple):
    terms: Floats  # (4, blocks, pairs), the upper triangle row by row.
    z: Floats  # (powers, labels)
    gains: Floats  # Each power's log prior and log Jacobian.
    priors: Floats
    hints: Floats
    odds: Floats
    firsts: Integers
    theta: Floats
    choices: Integers  # Each feature's form, and last the target's power.
    factors: Floats  # A label's noise is factor · noise + extra.
    extras: Floats
    sizes: Floats
    weights: Floats  # (2, 4, blocks), not yet adding up to 1: one set is the state's, and one the proposal's.
    sums: Floats  # (2, 4, pairs), likewise.
    scratch: Floats
    values: Floats
    noise: Floats
    matrix: Floats  # The Cholesky factor, with z solved in a last column.
    call: Any  # LAPACK's arguments: which triangle, the order, and its status.


class Chain:
    """A chain on one view. z and `slopes`, of shape (powers, labels), are those of `Warps.labels`."""

    def __init__(self, view: View, X: Floats, z: Floats, slopes: Floats, rng: np.random.Generator) -> None:
        self.view, self.z, self.slopes, self.rng = view, z, slopes, rng
        self.blocks: Blocks = view.coordinates(X)
        self.theta = np.zeros(_SHARED + _OWN * len(view.odds))
        self.choices = np.append(view.odds.argmax(axis=1), len(z) - 1 if view.logarithm else 0)
        self.levels = labels.first_levels(z[self.choices[-1]])
        self.draws: list[Draw] = []

    def run(self, sweeps: int, keep: int) -> None:
        """Go on for some sweeps, and keep up to `keep` draws from their last three quarters."""
        state, n, rng = self._state(), len(self.levels), self.rng
        each = max(2, sweeps * 3 // (4 * keep))
        rounds, moves = -(-sweeps // each), _POWER_MOVE + len(self.choices)
        self.draws = []
        for number in range(rounds):
            state.factors[:], state.extras[:] = labels.FACTORS[self.levels], labels.EXTRAS[self.levels]
            now = _sweeps(
                _CHOLESKY, state, rng.normal(size=(each, len(self.theta))), rng.random((each, moves, 4))
            )
            power, inverse = self.choices[-1], lapack.dpotri(state.matrix[:n, :n].T, lower=True)[0]
            densities = (
                labels.redraw(inverse, self.z[power], state.noise, self.levels, rng) + self.slopes[power]
            )
            if number >= rounds // 4:
                weights = state.weights[now] / state.weights[now].sum(axis=1, keepdims=True)
                self.draws.append(
                    Draw(state.sizes[:_SPREAD].copy(), weights, power, self.levels.copy(), densities)
                )

    def score(self) -> float:
        """The log density of each label given the others, summed. The harmonic mean takes it out of the kernel too."""
        densities = np.array([draw.densities for draw in self.draws])
        return (np.log(len(densities)) - logsumexp(-densities, axis=0)).sum()

    def _state(self) -> _State:
        view, n = self.view, len(self.levels)
        pairs = np.flatnonzero(np.tri(n).T)
        table = np.empty((SUMS, len(self.blocks), len(pairs)))
        for j, block in enumerate(self.blocks):
            table[:, j] = terms([block], [block])[:, 0].take(pairs, axis=1)
        return _State(
            terms=table,
            z=self.z,
            gains=self.slopes.sum(axis=1) + np.log(target.CHANCES[: len(self.z)]),
            priors=np.array(list((PRIORS | view.priors).values())),
            hints=view.hints,
            odds=view.odds,
            firsts=view.firsts,
            theta=self.theta,
            choices=self.choices,
            factors=np.empty(n),
            extras=np.empty(n),
            sizes=np.empty(_SHARED),
            weights=np.zeros((2, SUMS, len(self.blocks))),
            sums=np.zeros((2, SUMS, len(pairs))),
            scratch=np.empty((3, _SHARED)),
            values=np.empty(len(pairs)),
            noise=np.empty(n),
            matrix=np.zeros((n + 1, n + 1)),
            call=np.array([ord("L") * 0x01010101, n + 1, 0], dtype=np.intc),
        )


@compiled
def _sweeps(cholesky: Any, s: _State, normals: Floats, uniforms: Floats) -> np.intp:
    """Propose each move once a sweep. Returns which set of weights is the state's, whose factor is left in place."""
    theta, choices, saved, features = s.theta, s.choices, s.scratch[0], len(s.odds)
    now, moves = np.intp(0), uniforms.shape[1]
    _weigh(s, now, now, now, features)
    score = _evidence(cholesky, s, now)
    for step in range(len(uniforms) * moves):
        sweep, move = divmod(step, moves)
        u, feature = uniforms[sweep, move], move - _POWER_MOVE - 1
        slot = feature if feature >= 0 else features
        choice, bonus = choices[slot], 0.0
        options = s.firsts[slot + 1] - s.firsts[slot] if feature >= 0 else len(s.gains)
        reach = min(1.0, 0.15 * 10.0 ** u[1])
        if move == _POWER_MOVE or (feature >= 0 and options > 1 and u[2] < 0.4):
            start = count = 0
            choices[slot] = (choice + 1 + int(u[3] * (options - 1))) % options
            bonus = s.odds[slot, choices[slot]] - s.odds[slot, choice] if feature >= 0 else 0.0
        elif feature >= 0:
            start, count = _SHARED + _OWN * feature, _OWN
        else:
            start, count, reach = move, _SHARED - _SPREAD if move == _SPREAD else 1, 0.6 * reach
        for k in range(count):
            saved[k] = theta[start + k]
            theta[start + k] = np.sqrt(1 - reach**2) * saved[k] + reach * normals[sweep, start + k]
        new = 1 - now if move == _SPREAD or feature >= 0 else now
        if new != now:
            _weigh(s, now, new, max(feature, 0), feature + 1 if feature >= 0 else features)
        proposed = _evidence(cholesky, s, new)
        if proposed + bonus - score > np.log(u[0]):
            score, now = proposed, new
        else:
            choices[slot] = choice
            for k in range(count):
                theta[start + k] = saved[k]
    _evidence(cholesky, s, now)
    return now


@compiled
def _weigh(s: _State, old: int, new: int, first: int, last: int) -> None:
    """Make one set of weights and sums from the other, with the features from `first` to `last` weighed anew."""
    for k in range(_SPREAD, _SHARED):
        s.sizes[k] = np.exp(s.priors[k, 0] + s.priors[k, 1] * s.theta[k])
    spread, detail, tilt = s.sizes[_SPREAD], s.sizes[_DETAIL], s.sizes[_TILT]
    afresh = last - first == len(s.odds)
    for part in range(SUMS):
        weights, total, before = s.weights[new, part], s.sums[new, part], s.sums[old, part]
        for c in range(len(weights)):
            weights[c] = 0.0 if afresh else s.weights[old, part, c]
        for p in range(len(total)):
            total[p] = 0.0 if afresh else before[p]
        for j in range(first, last):
            own = s.theta[_SHARED + _OWN * j :]
            log = spread * own[0] + detail * own[1 + min(part, 2)] + tilt * s.hints[j]
            for c in range(s.firsts[j], s.firsts[j + 1]):
                weight = np.exp(min(log, 15.0)) if c == s.firsts[j] + s.choices[j] else 0.0
                change, weights[c], term = weight - weights[c], weight, s.terms[part, c]
                if change != 0:
                    for p in range(len(total)):
                        total[p] += change * term[p]


@compiled
def _evidence(cholesky: Any, s: _State, which: int) -> float:
    """The labels' log likelihood, but for a constant."""
    sizes, scaled, totals, matrix, n = s.sizes, s.scratch[1], s.scratch[2], s.matrix, len(s.noise)
    for k in range(_SPREAD):
        sizes[k] = np.exp(s.priors[k, 0] + s.priors[k, 1] * s.theta[k])
    sizes[_NOISE] += 1e-8 * (1 + sizes[0] + sizes[2])  # Any less, and rounding could break the factorisation.
    for part in range(SUMS):
        totals[part] = 0.0
        for weight in s.weights[which, part]:
            totals[part] += weight
    scaled[0], scaled[1], scaled[2] = sizes[0] / totals[0], sizes[1] / totals[1], sizes[2]
    scaled[3], scaled[4] = sizes[3] / totals[0], sizes[4]
    scaled[5], scaled[6] = sizes[5] / totals[2], sizes[6] / totals[3]
    combine(scaled, s.sums[which], s.values)
    power, start = s.choices[-1], 0
    for i in range(n):
        row, values = matrix[i, i:], s.values[start:]
        for j in range(n - i):
            row[j] = values[j]
        s.noise[i] = sizes[_NOISE] * (1 + sizes[_GROWTH] * s.sums[which, 0, start] / totals[0])
        row[0] += s.factors[i] * s.noise[i] + s.extras[i]
        matrix[i, n], start = s.z[power, i], start + n - i
    matrix[n, n], at = 1e300, s.call.ctypes.data
    cholesky(at, at + 4, matrix.ctypes.data, at + 4, at + 8)
    misfit, score = DEGREES, s.gains[power]
    for i in range(n):
        misfit += matrix[i, n] ** 2
        score -= np.log(matrix[i, i])
    return -np.inf if s.call[2] else score - (n + DEGREES) / 2 * np.log(misfit)
