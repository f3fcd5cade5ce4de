"""The optimality check. It shares nothing with the solvers, and trusts nothing that they report.

With d = max Q_ii, r = z - Qβ - b, and ε the fixed epsilon plus the budget's multiplier,

    kkt = max( max_i |dβ_i - clip(soft(dβ_i + r_i, ε), d·lower_i, d·upper_i)|,  d |Σβ - total| ) / std(z)

and a budget adds its own excess and complementary slackness. The multipliers come from the residuals, as
minimisers of the primal loss, never from testing β against its bounds.
"""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.jit import compiled_unless_quick, inner
from ssrmodels.core.kernels import Gram
from ssrmodels.core.lanes import bare, blocks, filled, larger, largest, read, room_for, smaller, total, where
from ssrmodels.solvers.table import Table, entry

KKT_LIMIT = 1e-6


@dataclass(frozen=True, eq=False)
class Optimality:
    """For each problem of a table: Qβ, its intercept, its budget's multiplier, and its residual."""

    product: Floats
    intercept: Floats
    tube: Floats
    kkt: Floats


def check(table: Table, Q: Floats | Gram, beta: Floats, guess: Floats) -> Optimality:
    """Judge `beta`, of shape (lines, cells, n), from Qβ computed afresh. Q has shape (1 or lines, n, n).

    `guess` holds a rough intercept and tube for each problem. It affects only the time taken.
    """
    if isinstance(Q, Gram):
        product, diagonal = beta @ Q, Q.diagonal()[None]
    else:
        product = (beta.reshape(len(Q), -1, beta.shape[2]) @ Q).reshape(beta.shape)
        diagonal = Q.diagonal(axis1=1, axis2=2).copy()
    found = np.empty((3, *beta.shape[:2]))
    _check(beta, product, guess, diagonal[:, None], *table, room_for(8, beta.shape[2]), found)
    return Optimality(product, *found)


@inner
def _minimisers(
    slope: float, above: Floats, up: Floats, below: Floats, down: Floats, n: int, t: float, near: float
) -> tuple[float, float]:
    """The interval that minimises slope·t + Σ up_i max(above_i - t, 0) - Σ down_i max(t - below_i, 0).

    It walks from `t`, one kink at a time, and takes kinks within `near` as one. `down` is never positive.
    """
    for _ in range(2 * n + 2):
        back, front = t - near, t + near
        lefts = rights = sizes = filled(0.0)
        for i in blocks(0, n):
            high, low, rise, fall = above[i], below[i], up[i], down[i]
            lefts = lefts + (where(high >= back, rise, 0.0) + where(low < back, fall, 0.0))
            rights = rights + (where(high > front, rise, 0.0) + where(low <= front, fall, 0.0))
            sizes = sizes + (where(high > t, rise, 0.0) - where(low < t, fall, 0.0))
        left, right, flat = slope - total(lefts), slope - total(rights), 1e-12 * (abs(slope) + total(sizes))
        if (left < -flat) & (right > flat):
            break
        before = after = filled(-inf)
        for i in blocks(0, n):
            high, low = where(up[i] > 0, above[i], t), where(down[i] < 0, below[i], t)
            before = larger(larger(where(high < back, high, -inf), where(low < back, low, -inf)), before)
            after = larger(-smaller(where(high > front, high, inf), where(low > front, low, inf)), after)
        behind, ahead = largest(before), -largest(after)
        if (right < -flat) & (ahead < inf):
            t = ahead
        elif (left > flat) & (behind > -inf):
            t = behind
        else:
            return where(left >= -flat, behind, t), where(right <= flat, ahead, t)
    return t, t


@inner
def _middle(ends: tuple[float, float]) -> float:
    low, high = ends
    return where(low > -inf, where(high < inf, 0.5 * (low + high), low), where(high < inf, high, 0.0))


@compiled_unless_quick(lambda betas, *_: 1e-5 * betas.size)
def _check(
    betas: Floats,
    products: Floats,
    guess: Floats,
    diagonals: Floats,
    zs: Floats,
    lowers: Floats,
    uppers: Floats,
    presents: Floats,
    epsilons: Floats,
    budgets: Floats,
    balanced: bool,
    net: float,
    scratch: Floats,
    found: Floats,
) -> None:
    v, (lines, cells, n) = bare(scratch), betas.shape
    z, r, lower, upper, above, below, caps, zeros = v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]
    for line in range(lines):
        d, diagonal, present = 0.0, entry(diagonals, line, 0), entry(presents, line, 0)
        for k in range(n):
            d = larger(diagonal[k], d)
        d = where(d > 0, d, 1.0)
        for cell in range(cells):
            targets, low, high = entry(zs, line, cell), entry(lowers, line, cell), entry(uppers, line, cell)
            epsilon, budget = entry(epsilons, line, cell)[0], entry(budgets, line, cell)[0]
            beta, product, rough = (
                entry(betas, line, cell),
                entry(products, line, cell),
                entry(guess, line, cell),
            )
            for i in blocks(0, n):
                own, target, fitted = read(present, i, n), read(targets, i, n), read(product, i, n)
                lower[i], upper[i] = own * read(low, i, n), own * read(high, i, n)
                z[i], r[i], above[i], below[i] = (
                    target,
                    target - fitted,
                    target - fitted - epsilon,
                    target - fitted + epsilon,
                )
            b, tube, scale = rough[0], rough[1], _spread(z, lower, upper, n)
            near = 2e-9 * scale

            if budget == inf:
                tube = 0.0
            elif balanced:
                top = _middle(_minimisers((budget + net) / 2, above, upper, below, zeros, n, b + tube, near))
                bottom = _middle(
                    _minimisers((net - budget) / 2, above, zeros, below, lower, n, b - tube, near)
                )
                b, tube = (top + bottom) / 2, larger((top - bottom) / 2, 0.0)
            else:
                for i in blocks(0, n):
                    caps[i], above[i] = where(r[i] > 0, upper[i], -lower[i]), abs(r[i]) - epsilon
                tube = larger(_minimisers(budget, above, caps, zeros, zeros, n, tube, near)[0], 0.0)
            if not balanced:
                b = 0.0
            elif tube == 0:
                b = _middle(_minimisers(net, above, upper, below, lower, n, b, near))

            width, misses, sums, sizes, broken = epsilon + tube, filled(0), filled(0), filled(0), filled(0)
            for i in blocks(0, n):
                value = read(beta, i, n)
                step = d * value + (r[i] - b)
                shrunk = larger(step - width, 0.0) + smaller(step + width, 0.0)
                misses = larger(abs(d * value - smaller(larger(shrunk, d * lower[i]), d * upper[i])), misses)
                sums, sizes, broken = sums + value, sizes + abs(value), broken + 0 * (step + width)
            worst = largest(misses)
            if balanced:
                worst = larger(d * abs(total(sums) - net), worst)
            if budget < inf:
                worst = larger(abs(smaller(d * (budget - total(sizes)), tube)), worst)
            # A maximum passes over NaN, which a sum keeps.
            found[0, line, cell], found[1, line, cell] = b, tube
            found[2, line, cell] = worst / scale + total(broken)


@inner
def _spread(z: Floats, lower: Floats, upper: Floats, n: int) -> float:
    """std(z) over the rows that take part. For constant targets it is their size, or else 1."""
    count = sums = squares = filled(0.0)
    for i in blocks(0, n):
        count, sums = count + where(upper[i] > lower[i], 1, 0), sums + where(upper[i] > lower[i], z[i], 0.0)
    rows = larger(total(count), 1.0)
    mean = total(sums) / rows
    for i in blocks(0, n):
        squares = squares + where(upper[i] > lower[i], (z[i] - mean) * (z[i] - mean), 0.0)
    spread = sqrt(total(squares) / rows)
    if spread > 1e-13 * abs(mean):
        return larger(spread, 1e-6 * abs(mean))  # Targets far from zero carry that much more rounding.
    return where(mean != 0, abs(mean), 1.0)
