"""What the active-set solver carries from one problem to the next."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import inner

_NUMBERS = np.dtype(
    [
        (name, np.float64)
        for name in ("epsilon", "budget", "total", "b", "tube", "tolerance", "d", "ridge", "shift", "drift")
    ]
    + [(name, np.intp) for name in ("size", "stale", "balanced", "tight", "by_pairs")]
)
RESIDUAL, ONES, SIGNS = 0, 1, 2
# Enough for any matrix that can be held.
_INDEX_BITS = 0xFFFF


class State(NamedTuple):
    """Each β_i is pinned at a cap or at zero (`sign` 0), or free with a known sign.

    `product` is Q times `counted`, which lags behind `beta` on the first `stale` rows of `moved`.
    `drift` estimates its rounding error.
    `sides` holds the free rows' residuals, ones and signs, each multiplied by the inverse of R'.
    """

    numbers: Any
    z: Floats
    lower: Floats
    upper: Floats
    beta: Floats
    counted: Floats
    product: Floats
    sign: Floats
    step: Floats
    diagonal: Floats
    offsets: Floats
    sides: Floats
    R: Floats
    call: Floats
    rows: Integers
    moved: Integers
    keys: Integers


def allocate(n: int) -> tuple[Any, Floats, Floats, Integers]:
    """The memory behind a `State`. Pages of the factor that are never used cost nothing."""
    # A width that is an odd number of cache lines spreads a column over the whole cache.
    width = (n + 8) // 8 * 8 | 8
    return np.zeros(1, _NUMBERS), np.zeros((19, width)), np.empty((n, width)), np.empty((3, 3 * n), np.intp)


@partial(inner, inline="always")  # Numba cannot return a record.
def lay_out(numbers: Any, floats: Floats, R: Floats, integers: Integers) -> State:
    n = len(R)
    return State(
        numbers[0], floats[0, :n], floats[1, :n], floats[2, :n], floats[3, :n], floats[4, :n], floats[5, :n],
        floats[6, :n], floats[7, :n], floats[8, :n], floats[9:15], floats[15:18], R, floats[18],
        integers[0], integers[1], integers[2, :n],
    )  # fmt: skip


@inner
def keyed(value: float, row: int) -> Any:
    """An integer that sorts as a positive value does, and ends in its row. Their maximum vectorises."""
    return (np.float64(value).view(np.int64) & ~_INDEX_BITS) | row


@inner
def value_of(key: int) -> float:
    return np.int64(key & ~_INDEX_BITS).view(np.float64)


@inner
def row_of(key: int) -> int:
    return key & _INDEX_BITS


@inner
def note_move(state: State, row: int) -> None:
    state.moved[state.numbers.stale] = row
    state.numbers.stale += 1


@inner
def catch_up(state: State, Q: Floats) -> None:
    """Bring `product` up to date with the noted moves, four rows of Q to a pass."""
    beta, counted, product, moved = state.beta, state.counted, state.product, state.moved
    change = state.offsets[0]
    count, distance = 0, 0.0
    for k in range(state.numbers.stale):
        row = np.uintp(moved[k])
        difference, counted[row] = beta[row] - counted[row], beta[row]
        moved[np.uintp(count)], change[np.uintp(count)] = row, difference
        distance += abs(difference)
        count += difference != 0
    state.numbers.drift += 1e-16 * state.numbers.d * distance
    state.numbers.stale = 0
    last = count - 1
    for k in range(0, count, 4):
        a, b, c, d = (
            Q[moved[k]],
            Q[moved[min(k + 1, last)]],
            Q[moved[min(k + 2, last)]],
            Q[moved[min(k + 3, last)]],
        )
        wa, wb = change[k], change[k + 1] if k + 1 < count else 0.0
        wc, wd = change[k + 2] if k + 2 < count else 0.0, change[k + 3] if k + 3 < count else 0.0
        for i in range(len(product)):
            product[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
