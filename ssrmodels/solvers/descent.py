"""The active-set method's inner loop: Newton steps over the free rows, pinning those that meet a bound."""

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import inner
from ssrmodels.solvers.factor import backward, dot, remove, subtract
from ssrmodels.solvers.state import ONES, RESIDUAL, SIGNS, State, keyed, note_move, row_of, value_of

# With fewer free rows than this a step is cheap, and pinning several rows at once gains nothing.
_BOLD_FROM = 48
_CHUNK = 32
# Rows of `offsets`, which here has an entry for each place in the factor.
_STEP, _SPEED, _VALUE, _LOW, _HIGH = range(5)


@inner
def descend(state: State, bold: bool) -> bool:
    """Reach the optimum over the rows that stay free, and say whether β moved.

    The step is R⁻¹u. A `bold` one runs past the first bound and pins several rows; the next step then makes
    up the `deficit` that this leaves in the sums.
    """
    numbers, beta, sign, rows, R = state.numbers, state.beta, state.sign, state.rows, state.R
    size, budgeted = numbers.size, numbers.budget < np.inf
    u, ones, signs = state.sides[RESIDUAL, :size], state.sides[ONES, :size], state.sides[SIGNS, :size]
    work, blockers = state.offsets, state.keys
    step, speed, value, low, high = work[_STEP, :size], work[_SPEED], work[_VALUE], work[_LOW], work[_HIGH]
    deficit, slack, positive = numbers.total, numbers.budget, 0
    for i in range(len(beta)):
        deficit -= beta[i]
        slack -= abs(beta[i])
    for k in range(size):
        row = np.uintp(rows[k])
        positive += sign[row] > 0
        value[k], low[k], high[k] = (
            beta[row],
            state.lower[row] * (sign[row] < 0),
            state.upper[row] * (sign[row] > 0),
        )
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
        fastest = _find_step(state, u, still)
        blockers[0] = row_of(fastest)
        blocked = int(fastest > 0 and speed[blockers[0]] > 1)
        reach = 1 / speed[blockers[0]] if blocked else 1.0

        spending = dot(signs, u) if separate else 0.0
        spent = separate and not numbers.tight and spending > 0 and reach * spending > slack
        if spent:
            reach, blocked = max(slack, 0.0) / spending, 0
        if positive + negative > _BOLD_FROM and blocked and bold and reach > 0 and (bound or not budgeted):
            blocked = _earliest(blockers, speed, step, 0.2 * dot(u, u) / numbers.d)
            reach = 1 / speed[blockers[blocked - 1]]
        if reach > 0:
            for k in range(size):
                u[k] *= 1 - reach
                value[k] = min(max(value[k] + reach * step[k], low[k]), high[k])
            moved |= positive * (not still[0]) + negative * (not still[1]) > 0
            deficit, slack = deficit * (1 - reach), slack - reach * spending
            for k in blockers[: max(blocked - 1, 0)]:
                overshoot = (reach - 1 / speed[k]) * step[k]
                deficit, slack = deficit + overshoot, slack + sign[rows[k]] * overshoot
                for j in range(k + 1):
                    u[j] += R[j, k] * overshoot if rows[j] >= 0 else 0.0

        if spent:
            numbers.tight = True
        elif blocked:
            for k in blockers[:blocked]:
                row = rows[k]
                positive, negative = positive - (sign[row] > 0), negative - (sign[row] < 0)
                beta[row], sign[row] = high[k] if step[k] > 0 else low[k], 0.0
                note_move(state, row)
            remove(R, rows, size, blockers[:blocked], state.sides[: 3 if budgeted else 2])
        elif numbers.tight and numbers.tube < 0 and not released:
            subtract(u, -numbers.tube, signs)
            numbers.tight, numbers.tube, released = False, 0.0, True
        else:
            break
    for k in range(size):
        if rows[k] >= 0:
            beta[np.uintp(rows[k])] = value[k]
    numbers.tube = max(numbers.tube, 0.0)
    return moved


@inner
def _find_step(state: State, u: Floats, still: tuple[bool, bool]) -> int:
    """Compute the step, and each row's speed: its move over its room. One above 1 meets a bound.

    Return the key of the fastest row. `still` keeps the positive rows, or the negative ones, where they are.
    """
    size, work = len(u), state.offsets
    step, speed, value, low, high = work[_STEP, :size], work[_SPEED], work[_VALUE], work[_LOW], work[_HIGH]
    fastest, top = 0, size
    while top > 0:
        # Rows just freed come last, so a wrong guess is found before most of the work is done.
        start, least = top, 0 if still[0] or still[1] else max(top - _CHUNK, 0)
        while start > least:
            start = backward(state.R, state.rows, start, u, step)
        if still[0] or still[1]:
            for k in range(size):
                step[k] = 0.0 if still[0 if high[k] > 0 else 1] else step[k]
        for k in range(np.uintp(start), np.uintp(top)):
            move = step[k]
            room = high[k] - value[k] if move > 0 else value[k] - low[k]
            speed[k] = abs(move) / (abs(room) + 1e-300 * (move == 0))
            fastest = max(fastest, keyed(speed[k], np.intp(k)))
        top = 0 if value_of(fastest) == np.inf else start
    return fastest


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
def _earliest(places: Integers, speed: Floats, step: Floats, allowance: float) -> int:
    """List the rows that block first, in order, and return their number.

    There is at least one. More are taken while the squares of their overshoots stay within `allowance`.
    """
    count = 0
    for k in range(len(step)):
        places[count] = k
        count += speed[k] > 1
    a, b, c = 0.0, 0.0, 0.0
    for first in range(count):
        best = first
        for k in range(first + 1, count):
            best = k if speed[places[k]] > speed[places[best]] else best
        places[first], places[best] = places[best], places[first]
        reach, weight = 1 / speed[places[first]], step[places[first]] ** 2
        if first and a * reach * reach - 2 * b * reach + c >= allowance:
            return first
        a, b, c = a + weight, b + weight * reach, c + weight * reach * reach
    return count
