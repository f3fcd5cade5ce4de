"""The optimality check. It shares nothing with the solvers, and trusts nothing that they report.

With d = max Q_ii, r = z - Qβ - b, and ε the fixed epsilon plus the budget's multiplier,

    kkt = max( max_i |dβ_i - clip(soft(dβ_i + r_i, ε), d·lower_i, d·upper_i)|,  d |Σβ - total| ) / std(z)

and a budget adds its own excess and complementary slackness. The multipliers come from the residuals, as
minimisers of the primal loss, never from testing β against its bounds.
"""

from dataclasses import dataclass

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.dual import Problem, Table
from ssrmodels.core.jit import compiled, inner

KKT_LIMIT = 1e-6


@dataclass(frozen=True, eq=False)
class Verdict:
    """For each problem of a table: its intercept, its budget's multiplier, and its residual."""

    intercept: Floats
    tube: Floats
    kkt: Floats


def check(table: Table, diagonal: Floats, beta: Floats, product: Floats, guess: Floats) -> Verdict:
    """Judge `beta`, of shape (lines, cells, n), given `product` = Qβ and Q's diagonal for each line.

    `guess` holds a rough intercept and tube for each problem. It affects only the time taken.
    """
    found = np.empty((3, *beta.shape[:2]))
    _check(*table, diagonal, beta, product, guess, np.empty((3, beta.shape[2])), found)
    return Verdict(*found)


def check_one(problem: Problem, beta: Floats, product: Floats, guess: Floats) -> Verdict:
    """`check` for a single problem. The verdict's arrays have shape (1, 1)."""
    diagonal = np.array(problem.Q.diagonal(), ndmin=2)
    return check(Table.of(problem), diagonal, beta[None, None], product[None, None], guess[None, None])


@inner
def _minimisers(
    slope: float, above: Floats, up: Floats, below: Floats, down: Floats, t: float, near: float
) -> tuple:
    """The interval that minimises slope·t + Σ up_i max(above_i - t, 0) - Σ down_i max(t - below_i, 0).

    It walks from `t`, one kink at a time, and takes kinks within `near` as one. `down` is never positive.
    """
    for _ in range(2 * len(up) + 2):
        left, right, size = slope, slope, abs(slope)
        behind, ahead, back, front = -np.inf, np.inf, t - near, t + near
        for i in range(len(up)):
            high, low, rise, fall = above[i], below[i], up[i], down[i]
            left -= (rise if high >= back else 0.0) + (fall if low < back else 0.0)
            right -= (rise if high > front else 0.0) + (fall if low <= front else 0.0)
            size += (rise if high > t else 0.0) - (fall if low < t else 0.0)
        flat = 1e-12 * size
        if left < -flat and right > flat:
            break
        for i in range(len(up)):
            high, low = above[i] if up[i] > 0 else t, below[i] if down[i] < 0 else t
            behind = _larger(
                behind, _larger(high if high < back else -np.inf, low if low < back else -np.inf)
            )
            ahead = _smaller(
                ahead, _smaller(high if high > front else np.inf, low if low > front else np.inf)
            )
        if right < -flat and ahead < np.inf:
            t = ahead
        elif left > flat and behind > -np.inf:
            t = behind
        else:
            return (behind if left >= -flat else t), (ahead if right <= flat else t)
    return t, t


@inner
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@inner
def _smaller(a: float, b: float) -> float:
    return a if a < b else b


@inner
def _middle(ends: tuple[float, float]) -> float:
    low, high = ends
    if np.isinf(low):
        return 0.0 if np.isinf(high) else high
    return low if np.isinf(high) else 0.5 * (low + high)


@inner
def _spread(z: Floats, lower: Floats, upper: Floats) -> float:
    """std(z) over the rows that take part. For constant targets it is their size, or else 1."""
    count, total = 0.0, 0.0
    for i in range(len(z)):
        count += 1.0 if upper[i] > lower[i] else 0.0
        total += z[i] if upper[i] > lower[i] else 0.0
    mean, squares = total / max(count, 1.0), 0.0
    for i in range(len(z)):
        squares += (z[i] - mean) ** 2 if upper[i] > lower[i] else 0.0
    spread = np.sqrt(squares / max(count, 1.0))
    if spread > 1e-13 * abs(mean):
        return max(spread, 1e-6 * abs(mean))  # Targets far from zero carry that much more rounding.
    return abs(mean) if mean != 0 else 1.0


@compiled
def _check(
    zs: Floats,
    lowers: Floats,
    uppers: Floats,
    epsilons: Floats,
    budgets: Floats,
    balanced: bool,
    total: float,
    diagonals: Floats,
    betas: Floats,
    products: Floats,
    guess: Floats,
    scratch: Floats,
    found: Floats,
) -> None:
    above, below, caps = scratch[0], scratch[1], scratch[2]
    n = len(above)
    for line in range(betas.shape[0]):
        d = 0.0
        for entry in diagonals[line % len(diagonals)]:
            d = max(d, entry)
        d = d if d > 0 else 1.0
        for cell in range(betas.shape[1]):
            z = zs[line % zs.shape[0], cell % zs.shape[1]]
            lower = lowers[line % lowers.shape[0], cell % lowers.shape[1]]
            upper = uppers[line % uppers.shape[0], cell % uppers.shape[1]]
            epsilon = epsilons[line % epsilons.shape[0], cell % epsilons.shape[1], 0]
            budget = budgets[line % budgets.shape[0], cell % budgets.shape[1], 0]
            beta, product = betas[line, cell], products[line, cell]
            b, tube = guess[line, cell, 0], guess[line, cell, 1]
            scale = _spread(z, lower, upper)
            near = 2e-9 * scale
            for i in range(n):
                above[i] = z[i] - product[i] - epsilon
                below[i] = z[i] - product[i] + epsilon
                caps[i] = 0.0

            if budget == np.inf:
                tube = 0.0
            elif balanced:
                top = _middle(_minimisers((budget + total) / 2, above, upper, below, caps, b + tube, near))
                bottom = _middle(_minimisers((total - budget) / 2, above, caps, below, lower, b - tube, near))
                b, tube = (top + bottom) / 2, max((top - bottom) / 2, 0.0)
            else:
                for i in range(n):
                    caps[i] = upper[i] if above[i] + below[i] > 0 else -lower[i]
                    above[i], below[i] = max(above[i], -below[i]), 0.0
                tube = max(_minimisers(budget, above, caps, below, below, tube, near)[0], 0.0)
            if not balanced:
                b = 0.0
            elif tube == 0:
                b = _middle(_minimisers(total, above, upper, below, lower, b, near))

            worst, net, used = 0.0, 0.0, 0.0
            width = epsilon + tube
            for i in range(n):
                step = d * beta[i] + (z[i] - product[i] - b)
                shrunk = _larger(step - width, 0.0) + _smaller(step + width, 0.0)
                caps[i] = abs(d * beta[i] - _smaller(_larger(shrunk, d * lower[i]), d * upper[i]))
                net += beta[i]
                used += abs(beta[i])
            # As integers, sizes keep their order, NaN is largest, and the loop vectorises.
            largest = np.int64(0)
            for i in range(n):
                largest = max(largest, np.float64(caps[i]).view(np.int64))
            worst = np.int64(largest).view(np.float64)
            if balanced:
                worst = _larger(d * abs(net - total), worst)
            if budget < np.inf:
                worst = _larger(abs(min(tube, d * (budget - used))), worst)
            found[0, line, cell], found[1, line, cell] = b, tube
            found[2, line, cell] = worst / scale
