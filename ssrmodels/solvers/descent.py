"""The active-set method's inner loop: Newton steps over the free rows, pinning those that meet a bound."""

import numpy as np

from ssrmodels.arrays import Floats, Integers
from ssrmodels.jit import inner
from ssrmodels.solvers.factor import backward, dot, remove, subtract
from ssrmodels.solvers.state import ONES, RESIDUAL, SIGNS, State, note_move

# With fewer free rows than this a step is cheap, and pinning several rows at once gains nothing.
_BOLD_FROM = 48


@inner
def descend(state: State, bold: bool) -> bool:
    """Reach the optimum over the rows that stay free, and say whether β moved.

    The step is R⁻¹u. A `bold` one runs past the first bound and pins several rows; the next step then makes
    up the `deficit` that this leaves in the sums.
    """
    numbers, beta, sign, rows, R = state.numbers, state.beta, state.sign, state.rows, state.R
    size, budgeted = numbers.size, numbers.budget < np.inf
    u, ones, signs = state.sides[RESIDUAL, :size], state.sides[ONES, :size], state.sides[SIGNS, :size]
    step, ratios, blockers = state.step[:size], state.offsets[0], state.keys
    deficit, slack, positive = numbers.total, numbers.budget, 0
    for i in range(len(beta)):
        deficit -= beta[i]
        slack -= abs(beta[i])
    for k in range(size):
        positive += sign[rows[k]] > 0
    negative, moved, released = size - positive, False, False
    while positive + negative > 0:
        # The budget constrains the free rows only where it says more than the equality does.
        separate = budgeted and (not numbers.balanced or (positive > 0 and negative > 0))
        bound = separate and numbers.tight
        # On a singular matrix `signs` is huge, and one projection leaves too much rounding error.
        for _ in range(1 + bound):
            _project(state, u, ones, signs, deficit, slack, bound)
        # A row that the constraints leave no freedom only fixes a multiplier; its step is rounding error.
        alone, split = positive + negative == 1 and (numbers.balanced or bound), numbers.balanced and bound
        still = alone or (split and positive == 1), alone or (split and negative == 1)
        reach, blocked = _find_blockers(state, u, step, still)

        spending = dot(signs, u) if separate else 0.0
        spent = separate and not numbers.tight and spending > 0 and reach * spending > slack
        if spent:
            reach, blocked = max(slack, 0.0) / spending, 0
        if blocked > 1:
            several = bold and reach > 0 and positive + negative > _BOLD_FROM and (bound or not budgeted)
            blocked = _earliest(
                blockers[:blocked], ratios, step, 0.2 * dot(u, u) / numbers.d if several else 0.0
            )
            reach = ratios[blockers[blocked - 1]]
        if reach > 0:
            for k in range(size):
                u[k] *= 1 - reach
                row = rows[k]
                if row >= 0 and not still[0 if sign[row] > 0 else 1]:
                    value, edge = beta[row] + reach * step[k], _limit(state, row, step[k])
                    beta[row], moved = min(value, edge) if step[k] > 0 else max(value, edge), True
            deficit, slack = deficit * (1 - reach), slack - reach * spending
            for k in blockers[: max(blocked - 1, 0)]:
                overshoot = (reach - ratios[k]) * step[k]
                deficit, slack = deficit + overshoot, slack + sign[rows[k]] * overshoot
                for j in range(k + 1):
                    u[j] += R[j, k] * overshoot if rows[j] >= 0 else 0.0

        if spent:
            numbers.tight = True
        elif blocked:
            for k in blockers[:blocked]:
                row = rows[k]
                positive, negative = positive - (sign[row] > 0), negative - (sign[row] < 0)
                beta[row], sign[row] = _limit(state, row, step[k]), 0.0
                note_move(state, row)
            remove(R, rows, size, blockers[:blocked], state.sides[: 3 if budgeted else 2])
        elif numbers.tight and numbers.tube < 0 and not released:
            subtract(u, -numbers.tube, signs)
            numbers.tight, numbers.tube, released = False, 0.0, True
        else:
            break
    numbers.tube = max(numbers.tube, 0.0)
    return moved


@inner
def _find_blockers(state: State, u: Floats, step: Floats, still: tuple[bool, bool]) -> tuple[float, int]:
    """Compute the step, and list in `keys` the rows that it would take past a bound.

    Return the share of the step that is open, and the number of those rows. `offsets` gets each one's share.
    """
    reach, blocked, top = 1.0, 0, len(step)
    while top > 0 and reach > 0:  # Rows just freed come last, so a wrong guess is found early.
        start = backward(state.R, state.rows, top, u, step)
        for k in range(start, top):
            row = state.rows[k]
            if row >= 0 and not still[0 if state.sign[row] > 0 else 1]:
                room = abs(_limit(state, row, step[k]) - state.beta[row])
                if room < abs(step[k]):
                    ratio = state.offsets[0, k] = room / abs(step[k])
                    state.keys[blocked], reach, blocked = k, min(reach, ratio), blocked + 1
        top = start
    return reach, blocked


@inner
def _limit(state: State, row: int, move: float) -> float:
    """The bound that a free row meets when it moves in this direction."""
    if state.sign[row] > 0:
        return state.upper[row] if move > 0 else 0.0
    return 0.0 if move > 0 else state.lower[row]


@inner
def _project(
    state: State, u: Floats, ones: Floats, signs: Floats, deficit: float, slack: float, bound: bool
) -> None:
    """Move the multipliers so that the step R⁻¹u meets the equality, and the budget if that is `bound`."""
    numbers = state.numbers
    shift = widen = 0.0
    if numbers.balanced and bound:
        a, cross, c = dot(ones, ones), dot(ones, signs), dot(signs, signs)
        first, second = dot(ones, u) - deficit, dot(signs, u) - slack
        widen = (a * second - cross * first) / (a * c - cross * cross)
        shift = (first - cross * widen) / a
    elif numbers.balanced:
        shift = (dot(ones, u) - deficit) / dot(ones, ones)
    elif bound:
        widen = (dot(signs, u) - slack) / dot(signs, signs)
    if numbers.balanced:
        subtract(u, shift, ones)
    if bound:
        subtract(u, widen, signs)
    numbers.b += shift
    numbers.tube += widen


@inner
def _earliest(places: Integers, ratios: Floats, step: Floats, allowance: float) -> int:
    """Move the rows that block first to the front, in order, and return their number.

    There is at least one. More are taken while the squares of their overshoots stay within `allowance`.
    """
    a, b, c = 0.0, 0.0, 0.0
    for first in range(len(places)):
        best = first
        for k in range(first + 1, len(places)):
            best = k if ratios[places[k]] < ratios[places[best]] else best
        places[first], places[best] = places[best], places[first]
        reach, speed = ratios[places[first]], step[places[first]] ** 2
        if first and a * reach * reach - 2 * b * reach + c >= allowance:
            return first
        if allowance == 0:
            return 1
        a, b, c = a + speed, b + speed * reach, c + speed * reach * reach
    return len(places)
