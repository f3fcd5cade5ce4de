"""What the active-set solver carries from one problem to the next."""

from typing import Any, NamedTuple

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import inner
from ssrmodels.core.lanes import WIDTH, blocks, read, room_for, smaller, where

_REAL = ("epsilon", "budget", "total", "b", "tube", "deficit", "slack", "tolerance", "d", "ridge", "drift")
_WHOLE = ("columns", "size", "positive", "negative", "balanced", "tight", "by_pairs")
_NUMBERS = np.dtype([(name, np.float64) for name in _REAL] + [(name, np.int64) for name in _WHOLE])
# The first vectors of a `State` have an entry for each place in the factor, and move with it.
MOVING = 7
_VECTORS, _PANELS = 23, 4 * WIDTH


class State(NamedTuple):
    """Each β_i is pinned at a cap or at zero (`sign` 0), or free with a known sign and a place in the factor.

    By place: `rows`; `inverse`, the factor's D⁻¹; the `residual`, `ones` and `signs`, each multiplied by the inverse
    of U'; the `value` of β, between `low` and `high`. `by_place` is these seven vectors as a matrix.
    By row: the problem, `beta`, and `product`, which is Q times `counted`.
    Among the `numbers`: Q's `columns`, which may be more than n; what the sums lack (`deficit`, `slack`);
    and the rounding error in `product` (`drift`).
    """

    numbers: Any
    n: int
    by_place: Floats
    U: Floats
    panels: Floats
    rows: Integers
    listed: Integers
    chosen: Integers
    inverse: Floats
    residual: Floats
    ones: Floats
    signs: Floats
    value: Floats
    low: Floats
    high: Floats
    step: Floats
    speed: Floats
    z: Floats
    lower: Floats
    upper: Floats
    beta: Floats
    product: Floats
    counted: Floats
    sign: Floats
    diagonal: Floats


def allocate(n: int) -> tuple[Any, Floats, Floats, Floats, Integers, Integers, Integers]:
    """The memory behind a `State`. Pages of the factor that are never used cost nothing."""
    memory = room_for(_VECTORS + _PANELS + n + 4, n)
    panels, U = memory[_VECTORS : _VECTORS + _PANELS].reshape(-1, WIDTH), memory[_VECTORS + _PANELS :]
    rows, listed, chosen = np.zeros((3, n + 2 * WIDTH), np.int64)
    return np.zeros(1, _NUMBERS), memory, U, panels, rows, listed, chosen


@inner
def catch_up(state: State, Q: Floats, count: int) -> None:
    """Add to `product` the `listed` rows of Q times their `step`s, four to a pass."""
    listed, change, product, n, last = (
        state.listed,
        state.step,
        state.product,
        state.numbers.columns,
        count - 1,
    )
    distance = 0.0
    for k in range(0, count, 4):
        a, b = Q[listed[k]], Q[listed[smaller(k + 1, last)]]
        c, d = Q[listed[smaller(k + 2, last)]], Q[listed[smaller(k + 3, last)]]
        wa, wb = change[k], where(k + 1 < count, change[k + 1], 0.0)
        wc, wd = where(k + 2 < count, change[k + 2], 0.0), where(k + 3 < count, change[k + 3], 0.0)
        distance += abs(wa) + abs(wb) + abs(wc) + abs(wd)
        for i in blocks(0, state.n):
            qa, qb, qc, qd = read(a, i, n), read(b, i, n), read(c, i, n), read(d, i, n)
            product[i] += (wa * qa + wb * qb) + (wc * qc + wd * qd)
    state.numbers.drift += 1e-16 * state.numbers.d * distance
