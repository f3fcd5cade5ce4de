"""A primal active-set method for one `Dual`, from whatever feasible point the state holds.

It steps to the optimum over the free rows, pinning each row that meets a bound on the way. There it updates
Qβ and frees a block of the worst violators. The factor carries a tiny ridge, which sends a step along a
singular direction straight to a bound; since residuals are exact, the ridge does not bias the solution.
"""

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.jit import inner
from ssrmodels.solvers.descent import descend
from ssrmodels.solvers.factor import (
    close_up,
    extend,
    forward,
)
from ssrmodels.solvers.state import (
    ONES,
    RESIDUAL,
    SIGNS,
    State,
    catch_up,
    keyed,
    note_move,
    row_of,
    value_of,
)


@inner
def minimise(state: State, Q: Floats, joining: int, bold: bool) -> bool:
    """Whether the optimum was reached within the budget of rounds.

    The first `joining` entries of `rows` after the factor's own are free rows that it still lacks.
    """
    numbers, n = state.numbers, len(state.beta)
    afresh, progress = True, True
    for attempt in range(200 + 20 * n):
        old = numbers.size
        numbers.size = new = old + joining
        extend(state.R, state.rows, old, new, Q, numbers.shift, numbers.ridge, state.call)
        _set_sides(state, old, new, 0 if afresh else old)
        progress = descend(state, bold and attempt < 12)
        numbers.size = close_up(state.R, state.rows, numbers.size, state.sides, state.keys)
        for k in range(numbers.size):
            note_move(state, state.rows[k])
        catch_up(state, Q)
        worst = price(state)
        if value_of(worst) <= numbers.tolerance:
            return True
        inside = 0
        for k in range(numbers.size):
            row = np.uintp(state.rows[k])
            inside, state.keys[row] = max(inside, state.keys[row]), 0
        afresh = value_of(inside) > 0.5 * numbers.tolerance
        # One row at a time cannot cycle where a block might.
        block = 1 + max(numbers.size - 12, 0) // 5 + n // 200
        joining = _free_violators(state, worst, block if progress else 1)
    return False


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
        sides[RESIDUAL, k] = 0.0
    for k in range(unsolved, new):
        row = state.rows[k]
        sides[RESIDUAL, k] = state.z[row] - state.product[row] - numbers.b - tube * state.sign[row]
    for k in range(old, new):
        sides[ONES, k], sides[SIGNS, k] = 1.0, state.sign[state.rows[k]]
    forward(state.R, unsolved, new, sides[RESIDUAL], unsolved)
    if numbers.balanced:
        forward(state.R, old, new, sides[ONES], 0)
    if numbers.budget < np.inf:
        forward(state.R, old, new, sides[SIGNS], 0)
