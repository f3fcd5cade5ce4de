"""The active-set method's inner loop: Newton steps over the free rows, pinning those that meet a bound."""

from math import inf

from ssrmodels.core.arrays import Floats
from ssrmodels.core.jit import inner
from ssrmodels.core.lanes import (
    append,
    blocks,
    filled,
    larger,
    largest,
    smaller,
    tag_of,
    tagged,
    total,
    where,
)
from ssrmodels.solvers.factor import backward, remove
from ssrmodels.solvers.state import State

# With fewer free rows than this a step is cheap, and pinning several rows at once gains nothing.
_BOLD_FROM = 32
_CHUNK = 32
# The speed of a row that has no room at all.
_STUCK = 1e300


@inner
def descend(state: State, bold: bool, single: bool) -> bool:
    """Take `value` to the optimum over the rows that stay free, and say whether it moved.

    A `bold` step runs past the first bound and pins several rows. The next one makes up what that leaves in the sums.
    `single` says that the others were at their optimum before the last row joined.
    """
    numbers, u, step, speed, blockers = state.numbers, state.residual, state.step, state.speed, state.listed
    value, low, high, size = state.value, state.low, state.high, numbers.size
    balanced, budgeted = numbers.balanced != 0, numbers.budget < inf
    deficit, slack, moved, released = numbers.deficit, numbers.slack, False, False
    single, settled = single & (not budgeted), False
    for _ in range(size + 4):
        positive, negative = numbers.positive, numbers.negative
        if positive + negative <= 0:
            break
        # The budget constrains the free rows only where it says more than the equality does.
        separate = budgeted & ((not balanced) | (positive * negative > 0))
        bound = separate & (numbers.tight != 0)
        # On a singular matrix `signs` is huge, and one projection leaves too much rounding error.
        for _ in range(where(bound, 2, where(balanced, 1, 0))):
            _project(state, deficit, slack, bound)
        if settled:
            break
        # A row that the constraints leave no freedom only fixes a multiplier; its step is rounding error.
        alone, split = (positive + negative == 1) & (balanced | bound), balanced & bound
        rises, falls = not alone | (split & (positive == 1)), not alone | (split & (negative == 1))
        blockers[0] = fastest = _find_step(state, rises, falls)
        blocked = where(speed[fastest] > 1, 1, 0)
        reach = where(speed[fastest] < _STUCK, 1 / larger(speed[fastest], 1.0), 0.0)

        spending = _dots(state, state.signs, u)[1] if separate else 0.0
        spent = separate & (not bound) & (spending > 0) & (reach * spending > slack)
        if spent:
            reach, blocked = larger(slack, 0.0) / spending, 0
        if (positive + negative > _BOLD_FROM) & (blocked > 0) & bold & (reach > 0) & (bound | (not budgeted)):
            blocked = _earliest(state, 0.4 * _dots(state, u, u)[0] / numbers.d)
            reach = 1 / speed[blockers[blocked - 1]]
        if reach > 0:
            for i in blocks(0, size):
                u[i] *= 1 - reach
                value[i] = smaller(larger(value[i] + reach * step[i], low[i]), high[i])
            moved |= (rises & (positive > 0)) | (falls & (negative > 0))
            deficit, slack = deficit * (1 - reach), slack - reach * spending

        for index in range(blocked):
            k = blockers[index]
            if index < blocked - 1:
                overshoot = (reach - 1 / speed[k]) * step[k]
                deficit, slack = deficit + overshoot, slack + state.sign[state.rows[k]] * overshoot
                for j in range(k + 1):
                    u[j] += where(j < k, state.U[j][k], 1.0) * overshoot / larger(state.inverse[j], 1e-300)
            value[k] = low[k] = high[k] = where(step[k] > 0, high[k], low[k])
        if spent:
            numbers.tight = 1
        elif blocked:
            # If that row goes straight to a bound, the others are at their optimum again.
            single, settled = False, single & (blocked == 1) & (fastest == size - 1)
            remove(state, blocked)
        elif (numbers.tight != 0) & (numbers.tube < 0) & (not released):
            for i in blocks(0, size):
                u[i] += numbers.tube * state.signs[i]
            numbers.tight, numbers.tube, released = 0, 0.0, True
        else:
            break
    numbers.tube = larger(numbers.tube, 0.0)
    return moved


@inner
def _find_step(state: State, rises: bool, falls: bool) -> int:
    """Compute the step, and each place's speed: its move over its room. Return the fastest place.

    A speed above 1 meets a bound. The positive rows move only if `rises`, and the negative ones if `falls`.
    """
    step, value, low, high, size = state.step, state.value, state.low, state.high, state.numbers.size
    for i in blocks(0, size):
        step[i] = 0.0
    up, down, fastest, top = 1.0 * rises, 1.0 * falls, 0.0, (size + 3) & -4
    while (top > 0) & (fastest < 0.5 * _STUCK):
        # Rows just freed come last, so a wrong guess is found before most of the work is done.
        start, keys = where(rises & falls, larger(top - _CHUNK, 0) & -8, 0), filled(fastest)
        for place in range(top, start, -4):
            backward(state, place)
        for i in blocks(start, top):
            step[i] = move = step[i] * where(high[i] > 0, up, down)
            room = abs(where(move > 0, high[i], low[i]) - value[i])
            state.speed[i] = speed = where(move != 0, smaller(abs(move) / room, _STUCK), 0.0)
            keys = larger(tagged(speed, i), keys)
        fastest, top = largest(keys), start
    return tag_of(fastest)


@inner
def _dots(state: State, left: Floats, right: Floats) -> tuple[float, float]:
    """left'D⁻¹left and left'D⁻¹right."""
    own = other = filled(0.0)
    for i in blocks(0, state.numbers.size):
        scaled = left[i] * state.inverse[i]
        own, other = own + scaled * left[i], other + scaled * right[i]
    return total(own), total(other)


@inner
def _project(state: State, deficit: float, slack: float, bound: bool) -> None:
    """Move the multipliers so that the step meets the equality, and the budget if that is `bound`."""
    numbers, u, ones, signs = state.numbers, state.residual, state.ones, state.signs
    a, first, cross, widen = 1.0, deficit, 0.0, 0.0
    if numbers.balanced:
        a, first = _dots(state, ones, u)
    if bound:
        c, second = _dots(state, signs, u)
        cross = _dots(state, ones, signs)[1] if numbers.balanced else 0.0
        widen = (a * (second - slack) - cross * (first - deficit)) / (a * c - cross * cross)
    shift = (first - deficit - cross * widen) / a
    for i in blocks(0, numbers.size):
        u[i] = u[i] - shift * ones[i] - widen * signs[i]
    numbers.b += shift
    numbers.tube += widen


@inner
def _earliest(state: State, allowance: float) -> int:
    """List the places that block first, in order, and return their number.

    There is at least one. More are taken while the squares of their overshoots stay within `allowance`.
    """
    places, speed, count = state.listed, state.speed, 0
    for block in blocks(0, state.numbers.size):
        count = append(places, count, block, speed[block] > 1)
    a, b, c = 0.0, 0.0, 0.0
    for first in range(count):
        best = first
        for k in range(first + 1, count):
            best = where(speed[places[k]] > speed[places[best]], k, best)
        places[first], places[best] = places[best], places[first]
        reach, move = 1 / speed[places[first]], state.step[places[first]]
        if (first > 0) & (a * reach * reach - 2 * b * reach + c >= allowance):
            return first
        a, b, c = a + move * move, b + move * move * reach, c + move * move * reach * reach
    return count
