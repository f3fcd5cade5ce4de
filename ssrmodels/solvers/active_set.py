"""A primal active-set method for one `Dual`, from whatever feasible point the state holds.

It steps to the optimum over the free rows, pinning each row that meets a bound on the way. There it updates
Qβ and frees a block of the worst violators. The factor carries a tiny ridge, which sends a step along a
singular direction straight to a bound; since residuals are exact, the ridge does not bias the solution.
"""

import numpy as np

from ssrmodels.arrays import Floats
from ssrmodels.jit import inner
from ssrmodels.solvers.factor import close_up, dot, extend, forward, remove, subtract
from ssrmodels.solvers.pairs import factor_cost
from ssrmodels.solvers.state import State, catch_up, keyed, note_move, row_of, value_of

_RESIDUAL, _ONES, _SIGNS = 0, 1, 2


@inner
def minimise(state: State, Q: Floats, joining: int) -> bool:
    """Whether the optimum was reached within the budget of rounds.

    The first `joining` entries of `rows` after the factor's own are free rows that it still lacks.
    """
    numbers, n = state.numbers, len(state.beta)
    afresh, progress = True, True
    for _ in range(200 + 20 * n):
        old = numbers.size
        numbers.size = new = old + joining
        extend(state.R, state.rows, old, new, Q, numbers.shift, numbers.ridge, state.call)
        numbers.work += factor_cost(new) - factor_cost(old)
        _set_sides(state, old, new, 0 if afresh else old)
        progress = _descend(state)
        numbers.size = close_up(state.R, state.rows, numbers.size, state.sides, state.keys)
        for k in range(numbers.size):
            note_move(state, state.rows[k])
        catch_up(state, Q)
        worst = price(state)
        if value_of(worst) <= numbers.tolerance:
            return True
        afresh = False
        for k in range(numbers.size):
            afresh |= value_of(max(state.keys[state.rows[k]], 0)) > 0.5 * numbers.tolerance
            state.keys[state.rows[k]] = 0
        # One row at a time cannot cycle where a block might.
        joining = _free_violators(state, worst, _block_size(numbers.size, n) if progress else 1)
    return False


@inner
def _block_size(free: int, n: int) -> int:
    return 1 + free // 4 + n // 64


@inner
def price(state: State) -> int:
    """Key each row by how fast moving it would lower the objective, and return the largest key."""
    beta, keys = state.beta, state.keys
    b, tube, worst = state.numbers.b, state.numbers.epsilon + state.numbers.tube, 0
    for i in range(len(beta)):
        r, value = state.z[i] - state.product[i] - b, beta[i]
        up = r - (tube if value >= 0 else -tube) if value < state.upper[i] else 0.0
        down = -r - (tube if value <= 0 else -tube) if value > state.lower[i] else 0.0
        key = keyed(up if up > down else down, i)
        keys[i] = key
        worst = max(worst, key)
    state.numbers.work += 60 + 0.5 * len(beta)
    return worst


@inner
def _free_violators(state: State, worst: int, most: int) -> int:
    """Put up to `most` of the worst violators after the factor's rows, and return their number."""
    numbers, keys = state.numbers, state.keys
    chosen = state.rows[numbers.size :]
    count = 0
    if most == 1 and keys[row_of(worst)] == worst:
        chosen[0], count = worst, 1
    else:
        least = keyed(max(numbers.tolerance, 0.01 * value_of(worst)), 0)
        for i in range(len(keys)):
            chosen[count] = keys[i]
            count += keys[i] > least
        while count > most:
            # The mean of the keys is near the geometric mean of the violations.
            base, offset = chosen[0], 0.0
            for k in range(count):
                offset += chosen[k] - base
            least, before, count = base + int(np.floor(offset / count)), count, 0
            for k in range(before):
                chosen[count] = chosen[k]
                count += chosen[k] > least
    for k in range(count):
        row = chosen[k] = row_of(chosen[k])
        leaning = state.beta[row] if state.beta[row] != 0 else state.z[row] - state.product[row] - numbers.b
        state.sign[row] = 1.0 if leaning > 0 else -1.0
    return count


@inner
def _set_sides(state: State, old: int, new: int, unsolved: int) -> None:
    """Extend the right-hand sides to the new rows. Residuals before `unsolved` are zero."""
    numbers, sides = state.numbers, state.sides
    tube = numbers.epsilon + numbers.tube
    for k in range(unsolved):
        sides[_RESIDUAL, k] = 0.0
    for k in range(unsolved, new):
        row = state.rows[k]
        sides[_RESIDUAL, k] = state.z[row] - state.product[row] - numbers.b - tube * state.sign[row]
    for k in range(old, new):
        sides[_ONES, k], sides[_SIGNS, k] = 1.0, state.sign[state.rows[k]]
    forward(state.R, unsolved, new, sides[_RESIDUAL], unsolved)
    if numbers.balanced:
        forward(state.R, old, new, sides[_ONES], 0)
    if numbers.budget < np.inf:
        forward(state.R, old, new, sides[_SIGNS], 0)


@inner
def _descend(state: State) -> bool:
    """Reach the optimum over the free rows, pinning those that block the way. Say whether β moved."""
    numbers, beta, sign, rows, R = state.numbers, state.beta, state.sign, state.rows, state.R
    size, budgeted = numbers.size, numbers.budget < np.inf
    u, ones, signs = state.sides[_RESIDUAL, :size], state.sides[_ONES, :size], state.sides[_SIGNS, :size]
    step = state.step[:size]
    sides = state.sides[: 3 if budgeted else 2]
    deficit, slack, positive, negative = numbers.total, numbers.budget, 0, 0
    for i in range(len(beta)):
        deficit -= beta[i]
        slack -= abs(beta[i])
    for k in range(size):
        positive += sign[rows[k]] > 0
    negative = size - positive
    moved, released = False, False
    while positive + negative > 0:
        # The budget constrains the free rows only where it says more than the equality does.
        separate = budgeted and (not numbers.balanced or (positive > 0 and negative > 0))
        bound = separate and numbers.tight
        _project(state, u, ones, signs, deficit, slack, bound)
        # A row that the constraints leave no freedom only fixes a multiplier; its step is rounding error.
        alone = positive + negative == 1 and (numbers.balanced or bound)
        split = numbers.balanced and bound
        still_up, still_down = alone or (split and positive == 1), alone or (split and negative == 1)

        reach, blocker = 1.0, -1
        for k in range(size - 1, -1, -1):
            row = rows[k]
            if row < 0:
                step[k] = 0.0
                continue
            total = 0.0
            for j in range(np.uintp(k + 1), np.uintp(size)):
                total += R[k, j] * step[j]
            move = step[k] = (u[k] - total) * (1 / R[k, k])
            if still_up if sign[row] > 0 else still_down:
                continue
            room = abs(_limit(state, row, move) - beta[row])
            if room < reach * abs(move):
                reach, blocker = room / abs(move), k
                if room == 0:  # Rows just freed come last, so a wrong guess costs little.
                    break
        numbers.work += 40 + (size - max(blocker, 0) * (reach == 0)) * (10 + 0.06 * size)
        spending = dot(signs, u) if separate else 0.0
        if separate and not numbers.tight and spending > 0 and reach * spending > slack:
            reach, blocker = max(slack, 0.0) / spending, size
        if reach > 0:
            for k in range(size):
                row = rows[k]
                if row >= 0 and not (still_up if sign[row] > 0 else still_down):
                    value, edge = beta[row] + reach * step[k], _limit(state, row, step[k])
                    beta[row] = min(value, edge) if step[k] > 0 else max(value, edge)
                    moved = True
                u[k] *= 1 - reach
            deficit, slack = deficit * (1 - reach), slack - reach * spending

        if blocker == size:
            numbers.tight = True
        elif blocker >= 0:
            row = rows[blocker]
            beta[row] = _limit(state, row, step[blocker])
            positive, negative = positive - (sign[row] > 0), negative - (sign[row] < 0)
            sign[row] = 0.0
            note_move(state, row)
            remove(R, rows, size, blocker, sides)
            numbers.work += (size - blocker) * (10 + 0.1 * (size - blocker))
        elif numbers.tight and numbers.tube < 0 and not released:
            subtract(u, -numbers.tube, signs)
            numbers.tight, numbers.tube, released = False, 0.0, True
        else:
            break
    numbers.tube = max(numbers.tube, 0.0)
    return moved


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
