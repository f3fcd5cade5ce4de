"""A primal active-set method for one `Dual`, from whatever feasible point the state holds.

It steps to the optimum over the free rows, pinning each row that meets a bound on the way. There it updates
Qβ and frees a block of the worst violators. The factor carries a tiny ridge, which sends a step along a
singular direction straight to a bound; since residuals are exact, the ridge does not bias the solution.
"""

from math import inf

from ssrmodels.core.arrays import Floats
from ssrmodels.core.jit import inner
from ssrmodels.core.lanes import (
    WIDTH,
    append,
    block_at,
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
from ssrmodels.solvers.descent import descend
from ssrmodels.solvers.factor import close_up, extend, forward
from ssrmodels.solvers.state import State, catch_up


@inner
def minimise(state: State, Q: Floats, bold: bool) -> bool:
    """Whether the optimum was reached within the budget of rounds."""
    numbers, beta, chosen = state.numbers, state.beta, state.chosen
    afresh, joining = True, 0
    for i in blocks(0, state.n):
        inside = (beta[i] != 0) & (state.lower[i] < beta[i]) & (beta[i] < state.upper[i])
        joining = append(chosen, joining, i, inside & (state.sign[i] == 0))
    for attempt in range(200 + 20 * state.n):
        close_up(state, joining)
        # On a matrix that is not positive semi-definite, the factor can overflow.
        if (numbers.size + joining > state.n) | (not abs(numbers.b + numbers.tube + numbers.drift) < inf):
            break
        _free(state, Q, joining, afresh)
        progress = descend(state, bold & (attempt < 12), (joining == 1) & (not afresh))
        catch_up(state, Q, _take_values(state))
        worst, remaining = price(state)
        if larger(worst, remaining) <= numbers.tolerance:
            return True
        afresh = remaining > 0.5 * numbers.tolerance
        # One row at a time cannot cycle where a block might.
        most = 1 + larger(40 * (numbers.positive + numbers.negative - 3) + state.n, 0) // 200
        least = larger(0.01 * larger(worst, remaining), numbers.tolerance)
        joining = _choose(state, worst, least, where(progress, most, 1))
    return False


@inner
def price(state: State) -> tuple[float, float]:
    """How fast moving the worst pinned row, and the worst free one, would lower the objective.

    The first is tagged, and `speed` holds the same for each pinned row.
    """
    b, tube = state.numbers.b, state.numbers.epsilon + state.numbers.tube
    pinned = free = filled(0.0)
    for i in blocks(0, state.n):
        r, value, inside = state.z[i] - state.product[i] - b, state.beta[i], state.sign[i] != 0
        up = where(value < state.upper[i], r - where(value >= 0, tube, -tube), 0.0)
        down = where(value > state.lower[i], where(value <= 0, -tube, tube) - r, 0.0)
        gain = larger(up, down)
        state.speed[i] = key = tagged(where(inside, 0.0, gain), i)
        pinned, free = larger(key, pinned), larger(where(inside, gain, 0.0), free)
    return largest(pinned), largest(free)


@inner
def _choose(state: State, worst: float, least: float, most: int) -> int:
    """List up to `most` of the worst violators, none below `least`, and return their number."""
    chosen, keys, count = state.chosen, state.step, 0
    if (most == 1) | (worst <= least):
        chosen[0] = tag_of(worst)
        return where(worst > least, 1, 0)
    # Only the worst of each group of rows is ranked.
    groups = smaller(2 * most + WIDTH - 1, state.n + WIDTH - 1) & -WIDTH
    for group in range(0, groups, WIDTH):
        best = filled(0.0)
        for first in range(group, state.n, groups):
            best = larger(state.speed[block_at(first)], best)
        keys[block_at(group)] = best
    for i in blocks(0, groups):
        own, rank = keys[i], filled(0.0)
        for k in range(groups):
            rank = rank + where(keys[k] > own, 1.0, 0.0)
        count = append(chosen, count, i, (rank < most) & (own > least))
    for k in range(count):
        chosen[k] = tag_of(keys[chosen[k]])
    return count


@inner
def _free(state: State, Q: Floats, joining: int, afresh: bool) -> None:
    """Give the chosen rows places in the factor. The others' residuals are zero, unless taken `afresh`."""
    numbers, rows, beta, sign = state.numbers, state.rows, state.beta, state.sign
    old, tube = numbers.size, numbers.epsilon + numbers.tube
    numbers.size = new = old + joining
    for k in range(old, new):
        row = rows[k] = state.chosen[k - old]
        rising = where(beta[row] != 0, beta[row], state.z[row] - state.product[row] - numbers.b) > 0
        sign[row] = state.signs[k] = where(rising, 1.0, -1.0)
        state.ones[k] = 1.0
        numbers.positive += rising
        numbers.negative += not rising
    for start in range(old, new, 4 * WIDTH):
        extend(state, Q, start, smaller(start + 4 * WIDTH, new))
    for i in blocks(0, old):
        state.residual[i] = 0.0
    first = where(afresh, 0, old)
    for k in range(first, new):
        row = rows[k]
        state.residual[k] = state.z[row] - state.product[row] - numbers.b - tube * sign[row]
        state.value[k] = beta[row]
        state.low[k] = where(sign[row] < 0, state.lower[row], 0.0)
        state.high[k] = where(sign[row] > 0, state.upper[row], 0.0)
    for side in range(3):
        needed = (
            (side == 0) | ((side == 1) & (numbers.balanced != 0)) | ((side == 2) & (numbers.budget < inf))
        )
        forward(state.U, where(side == 0, first, old), where(needed, new, 0), state.by_place[1 + side])
    for i in blocks(0, new):
        # A hole stays where it is.
        live = state.inverse[i] > 0
        state.value[i] = state.counted[i] = where(live, state.value[i], 0.0)
        state.low[i], state.high[i] = where(live, state.low[i], 0.0), where(live, state.high[i], 0.0)


@inner
def _take_values(state: State) -> int:
    """Write the values that have moved into β, list their rows and their steps, and return their number."""
    numbers, listed, value, before = state.numbers, state.listed, state.value, state.counted
    count, net, used = 0, filled(0.0), filled(0.0)
    for i in blocks(0, numbers.size):
        count = append(listed, count, i, value[i] != before[i])
        net, used = net + (value[i] - before[i]), used + (abs(value[i]) - abs(before[i]))
    numbers.deficit -= total(net)
    numbers.slack -= total(used)
    for k in range(count):
        place = listed[k]
        listed[k] = row = state.rows[place]
        state.step[k], state.beta[row] = value[place] - before[place], value[place]
    return count
