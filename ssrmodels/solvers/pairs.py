"""A first-order start: steps on pairs of multipliers, with the second-order choice of Fan, Chen and Lin.

A pair step costs O(n) however many rows are free, so it finds most of the active set cheaply. With a narrow
kernel it often reaches the optimum itself.
"""

from math import inf

from ssrmodels.core.arrays import Floats
from ssrmodels.core.jit import inner
from ssrmodels.core.lanes import blocks, filled, larger, largest, read, smaller, tag_of, tagged, total, where
from ssrmodels.solvers.state import State

# With no factor in use, its vectors hold what a rise, and then a fall, of β_i costs: in any case, at β_i ≥ 0, and
# at β_i ≤ 0. A negative row falls as any does.
_ANY, _POSITIVE, _NEGATIVE, _FALL = 1, 2, 3, 3
_MOST_SURVEYS = 10_000


@inner
def pair_steps(state: State, Q: Floats, rough: float) -> bool:
    """Step until optimal (True), or until active-set steps would be cheaper (False).

    A positive `rough` stops once the largest violation has fallen to that value.
    """
    numbers, n, beta, r, diagonal = state.numbers, state.n, state.beta, state.product, state.diagonal
    for k in blocks(0, n):
        r[k] = state.z[k] - r[k]
    _set_costs(state, 0, n)
    _survey(state)
    goal, slack, rates = larger(numbers.tolerance, rough), numbers.slack, state.speed
    length, step_cost, columns = larger(n >> 2, 8), 40 + 0.5 * n, numbers.columns
    spent, solved, kind, quiet, i, j, change = 0.0, False, _ANY, 0, 0, 0, 0.0
    rates[_ANY] = rates[_POSITIVE] = rates[_NEGATIVE] = numbers.b
    for _ in range(_MOST_SURVEYS):
        for _ in range(length):
            # With the budget spent, only pairs of one sign, or pairs that release some, may move.
            tight = (slack <= 1e-13 * numbers.budget) & (numbers.budget < inf)
            quiet = where(kind == _ANY, 0, quiet)
            kind = where(tight, where(kind == _POSITIVE, _NEGATIVE, _POSITIVE), _ANY)
            rise, fall = state.by_place[kind], state.by_place[_FALL + where(kind == _POSITIVE, kind, _ANY)]
            # A tag costs the last bits, so rates are measured from the last one seen.
            first, second, last, best = Q[i], Q[j], rates[kind], filled(-inf)
            for k in blocks(0, n):
                r[k] -= change * (read(first, k, columns) - read(second, k, columns))
                best = larger(tagged(r[k] - rise[k] - last, k), best)
            i, change = tag_of(largest(best)), 0.0
            rate, first, own, best, widest = (
                r[i] - rise[i],
                Q[i],
                diagonal[i] + numbers.ridge,
                filled(0),
                filled(0),
            )
            for k in blocks(0, n):
                gap = larger(rate - (r[k] - fall[k]), 0.0)
                widest = larger(gap, widest)
                best = larger(
                    tagged(gap * gap / abs(own + diagonal[k] - 2 * read(first, k, columns)), k), best
                )
            rates[kind] = where(rate > -inf, rate, last)
            if largest(widest) <= goal:
                quiet += 1
                solved = (not tight) | (quiet > 1)
                if solved:
                    break
                continue
            quiet, j = 0, smaller(tag_of(largest(best)), n - 1)
            top, bottom = where(beta[i] >= 0, state.upper[i], 0.0), where(beta[j] <= 0, state.lower[j], 0.0)
            change = larger((rate - r[j] + fall[j]) / abs(own + diagonal[j] - 2 * first[j]), 0.0)
            change = smaller(smaller(top - beta[i], beta[j] - bottom), change)
            spends, releases = (beta[i] >= 0) & (beta[j] <= 0), (beta[i] < 0) & (beta[j] > 0)
            change = smaller(where(spends, slack / 2, inf), change)
            slack += where(spends, -2.0, where(releases, 2.0, 0.0)) * change
            beta[i] = where(change >= top - beta[i], top, beta[i] + change)
            beta[j] = where(change >= beta[j] - bottom, bottom, beta[j] - change)
            _set_costs(state, i, i + 1)
            _set_costs(state, j, j + 1)
        spent += length * step_cost
        free, changed = _survey(state)
        # Rough nanoseconds to free or pin one row, and to factor. Costs are counted, never timed, so results repeat.
        swapping, factoring = 150 + 0.5 * n + free * (20 + 0.12 * free), free * free * (2 + 0.012 * free)
        if solved | ((changed * swapping < length * step_cost) & (spent > factoring)):
            break
    first, second = Q[i], Q[j]
    for k in blocks(0, n):
        r[k] = state.z[k] - r[k] + change * (read(first, k, columns) - read(second, k, columns))
        for row in range(_ANY, _FALL + _NEGATIVE):
            state.by_place[row][k] = 0.0
    numbers.b, numbers.tube, numbers.slack = rates[_ANY], 0.0, slack
    numbers.tight = (kind != _ANY) & (slack <= 1e-13 * numbers.budget)
    if numbers.tight:
        top, bottom = rates[_POSITIVE], rates[_NEGATIVE]
        numbers.b, numbers.tube = (top + bottom) / 2, larger((top - bottom) / 2, 0.0)
    return solved


@inner
def _survey(state: State) -> tuple[float, float]:
    """The number of free rows, and of rows that have been freed, pinned or turned since the last survey."""
    free = changed = filled(0.0)
    for k in blocks(0, state.n):
        value = state.beta[k]
        size = where((value == state.upper[k]) | (value == state.lower[k]), 2.0, 1.0)
        status = where(value > 0, size, where(value < 0, -size, 0.0))
        free, changed = free + where(abs(status) == 1, 1, 0), changed + where(status != state.step[k], 1, 0)
        state.step[k] = status
    return total(free), total(changed)


@inner
def _set_costs(state: State, start: int, stop: int) -> None:
    epsilon, costs = state.numbers.epsilon, state.by_place
    for k in blocks(start, stop):
        value = state.beta[k]
        costs[_POSITIVE][k] = rising = where((value >= 0) & (value < state.upper[k]), epsilon, inf)
        costs[_NEGATIVE][k] = where(value < 0, -epsilon, inf)
        costs[_ANY][k] = where(value < 0, -epsilon, rising)
        costs[_FALL + _POSITIVE][k] = where(value > 0, epsilon, -inf)
        costs[_FALL + _ANY][k] = where(value > 0, epsilon, where(value > state.lower[k], -epsilon, -inf))
