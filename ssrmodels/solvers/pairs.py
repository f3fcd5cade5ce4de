"""A first-order start: steps on pairs of multipliers, with the second-order choice of Fan, Chen and Lin.

A pair step costs O(n) however many rows are free, so it finds most of the active set cheaply. With a narrow
kernel it often reaches the optimum itself.
"""

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.jit import inner
from ssrmodels.solvers.state import State, keyed, row_of, value_of

# Rows of `offsets`: what a rise, and then a fall, of β_i costs; in any case, at β_i ≥ 0, and at β_i ≤ 0.
_ANY, _POSITIVE, _NEGATIVE, _FALL = 0, 1, 2, 3


@inner
def pair_steps(state: State, Q: Floats, rough: float) -> bool:
    """Step until optimal (True), or until active-set steps would be cheaper (False).

    A positive `rough` stops once the largest violation has fallen to that value.
    """
    numbers, beta, r, diagonal = state.numbers, state.beta, state.product, state.diagonal
    n, before = len(beta), state.step
    slack = numbers.budget
    for i in range(n):
        r[i] = state.z[i] - r[i]
        slack -= abs(beta[i])
        _set_offsets(state, i)
        before[i] = _status(state, i)
    goal = max(numbers.tolerance, rough)
    length, step_cost = max(n // 4, 8), 40 + 0.5 * n
    spent, solved, kind, quiet = 0.0, False, _ANY, 0
    # Rates are compared as positive numbers, so they are measured from below the last one seen.
    floors, rates = state.call[:3], state.call[3:6]
    for k in range(3):
        floors[k], rates[k] = np.inf, numbers.b
    i = j = 0
    change = 0.0
    while not solved:
        for _ in range(length):
            # With the budget spent, only pairs of one sign, or pairs that release some, may move.
            tight = slack <= 1e-13 * numbers.budget and numbers.budget < np.inf
            last, kind = kind, (_NEGATIVE if kind == _POSITIVE else _POSITIVE) if tight else _ANY
            quiet = quiet if last != _ANY else 0
            rise, fall = state.offsets[kind], state.offsets[_FALL + (kind if kind == _POSITIVE else _ANY)]
            first, second, floor, best = Q[i], Q[j], floors[kind], 0
            for k in range(n):
                r[k] -= change * (first[k] - second[k])
                best = max(best, keyed(r[k] - rise[k] - floor, k))
            change = 0.0
            if best == 0:
                floor = r[0]
                for k in range(n):
                    floor = min(floor, r[k])
                floor -= numbers.epsilon + 1e3 * goal
                for k in range(n):
                    best = max(best, keyed(r[k] - rise[k] - floor, k))
            i = row_of(best)
            rate, first, widest, best = r[i] - rise[i], Q[i], 0, 0
            own = diagonal[i] + numbers.ridge
            for k in range(n):
                gap = rate - (r[k] - fall[k])
                widest = max(widest, keyed(gap, 0))
                best = max(best, keyed(gap * abs(gap) / abs(own + diagonal[k] - 2 * first[k]), k))
            if rate > -np.inf:
                floors[kind], rates[kind] = rate - 4 * max(value_of(widest), goal), rate
            if rate == -np.inf or value_of(widest) <= goal:
                quiet += 1
                solved = not tight or quiet > 1
                if solved:
                    break
                continue
            quiet, j = 0, row_of(best)
            top = state.upper[i] if beta[i] >= 0 else 0.0
            bottom = state.lower[j] if beta[j] <= 0 else 0.0
            change = (rate - r[j] + fall[j]) / abs(own + diagonal[j] - 2 * first[j])
            change = min(change, top - beta[i], beta[j] - bottom)
            if beta[i] >= 0 and beta[j] <= 0:
                change = min(change, slack / 2)
                slack -= 2 * change
            elif beta[i] < 0 and beta[j] > 0:
                slack += 2 * change
            beta[i] = top if change >= top - beta[i] else beta[i] + change
            beta[j] = bottom if change >= beta[j] - bottom else beta[j] - change
            _set_offsets(state, i)
            _set_offsets(state, j)
        spent += length * step_cost
        free, changed = 0, 0
        for k in range(n):
            status = _status(state, k)
            free += abs(status) == 1
            changed += status != before[k]
            before[k] = status
        if changed * _swap_cost(free, n) < length * step_cost and spent > _factor_cost(free):
            break
    first, second = Q[i], Q[j]
    for k in range(n):
        r[k] = state.z[k] - r[k] + change * (first[k] - second[k])
        state.counted[k] = beta[k]
    numbers.b, numbers.tube = rates[_ANY], 0.0
    numbers.tight = kind != _ANY and slack <= 1e-13 * numbers.budget
    if numbers.tight:
        top, bottom = rates[_POSITIVE], rates[_NEGATIVE]
        numbers.b, numbers.tube = (top + bottom) / 2, max((top - bottom) / 2, 0.0)
    return solved


@inner
def _factor_cost(free: int) -> float:
    """Rough nanoseconds to factor the free rows. Costs are counted, never timed, so results repeat."""
    return free * free * (2.0 + 0.012 * free)


@inner
def _swap_cost(free: int, n: int) -> float:
    """Rough nanoseconds for the active-set method to free or pin one row."""
    return 150 + 0.5 * n + free * (20 + 0.12 * free)


@inner
def _status(state: State, i: int) -> float:
    value = state.beta[i]
    size = 2.0 if value == state.upper[i] or value == state.lower[i] else 1.0
    return size if value > 0 else -size if value < 0 else 0.0


@inner
def _set_offsets(state: State, i: int) -> None:
    value, epsilon, offsets = state.beta[i], state.numbers.epsilon, state.offsets
    offsets[_POSITIVE, i] = epsilon if 0 <= value < state.upper[i] else np.inf
    offsets[_NEGATIVE, i] = -epsilon if value < 0 else np.inf
    offsets[_ANY, i] = min(offsets[_POSITIVE, i], offsets[_NEGATIVE, i])
    offsets[_FALL + _POSITIVE, i] = epsilon if value > 0 else -np.inf
    offsets[_FALL + _ANY, i] = epsilon if value > 0 else -epsilon if value > state.lower[i] else -np.inf
