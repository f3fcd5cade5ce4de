"""Walk a table of problems, starting each from its neighbour's solution."""

from typing import Any

import numpy as np

from ssrmodels.core.arrays import Floats
from ssrmodels.core.dual import Table
from ssrmodels.core.jit import compiled, inner
from ssrmodels.solvers.active_set import minimise, price
from ssrmodels.solvers.factor import close_up, remove
from ssrmodels.solvers.pairs import pair_steps
from ssrmodels.solvers.state import (
    State,
    allocate,
    catch_up,
    lay_out,
    note_move,
    value_of,
)

# The largest violation left, as a share of the targets' spread.
TOLERANCE = 1e-9
_NONE = np.int64(2**62 + 2**61)


def walk(
    Q: Floats, table: Table, start: Floats | None = None, scale: float = 0.0, rough: float = 0.0
) -> tuple[Floats, Floats]:
    """Multipliers of shape (lines, cells, n), and the solver's own (intercept, tube) for each problem.

    Q has shape (1 or lines, n, n). `start` is a feasible point of the first problem. `scale` replaces the
    targets' spread in the tolerance, and a positive `rough` accepts violations up to that size.
    Nothing here says that a problem was solved: the optimality check decides that.
    """
    lines, cells, n = table.shape
    lines = max(lines, len(Q))
    beta, guess = np.empty((lines, cells, n)), np.empty((lines, cells, 2))
    beta[0, 0] = 0 if start is None else start
    _walk(Q, *table, scale, rough, *allocate(n), beta, guess)
    return beta, guess


@compiled
def _walk(
    Qs: Floats,
    zs: Floats,
    lowers: Floats,
    uppers: Floats,
    epsilons: Floats,
    budgets: Floats,
    balanced: bool,
    total: float,
    scale: float,
    rough: float,
    numbers_memory: Any,
    floats: Floats,
    R: Floats,
    integers: Any,
    betas: Floats,
    guess: Floats,
) -> None:
    state = lay_out(numbers_memory, floats, R, integers)
    numbers, (lines, cells, n) = state.numbers, betas.shape
    numbers.balanced, numbers.by_pairs, numbers.total = balanced, balanced, total
    for i in range(n):
        state.beta[i] = betas[0, 0, i]
    centre, spread = 0.0, 1.0
    for line in range(lines):
        Q = Qs[line % len(Qs)]
        if line < len(Qs):
            _take_matrix(state, Q)
        for turn in range(cells):
            # Every other line runs backwards, so that no problem is far from the one before.
            cell = cells - 1 - turn if line % 2 else turn
            lower = lowers[line % lowers.shape[0], cell % lowers.shape[1]]
            upper = uppers[line % uppers.shape[0], cell % uppers.shape[1]]
            numbers.epsilon = epsilons[line % epsilons.shape[0], cell % epsilons.shape[1], 0]
            numbers.budget = budgets[line % budgets.shape[0], cell % budgets.shape[1], 0]
            if turn == 0 or zs.shape[1] > 1:
                centre, spread = _take_targets(
                    state, zs[line % zs.shape[0], cell % zs.shape[1]], lower, upper
                )
            _carry(state, lower, upper)
            solved = _solve(state, Q, TOLERANCE * (scale if scale > 0 else spread), rough)
            # What rounding leaves of a zero must not count as a support vector.
            noise = 0.01 * TOLERANCE * spread / numbers.d
            for i in range(n):
                real = abs(state.beta[i]) > min(noise, 1e-9 * (upper[i] - lower[i]))
                betas[line, cell, i] = state.beta[i] if real else 0.0
                state.beta[i] = state.beta[i] if solved else 0.0
            guess[line, cell, 0], guess[line, cell, 1] = numbers.b + centre, numbers.tube
            if not solved:
                numbers.b, numbers.tube, numbers.by_pairs = 0.0, 0.0, balanced
                _take_matrix(state, Q)


@inner
def _solve(state: State, Q: Floats, tolerance: float, rough: float) -> bool:
    """Pair steps go first until they fail to finish a problem. From then on the factor is kept."""
    numbers, solved = state.numbers, False
    for attempt in range(3):
        changed, used = _make_feasible(state)
        if solved and not changed:
            break
        stale = 0
        for i in range(len(Q)):
            state.moved[np.uintp(stale)] = i
            stale += state.beta[i] != state.counted[i]
        numbers.stale = stale
        catch_up(state, Q)
        # Rounding in Qβ puts a floor under the violations that can be told from zero.
        numbers.tolerance = max(tolerance, 1e-16 * numbers.d * used)
        numbers.tight = used >= numbers.budget * (1 - 1e-12)
        numbers.tube *= numbers.tight
        if value_of(max(price(state), 0)) <= numbers.tolerance:
            return True
        if numbers.by_pairs:
            _forget_factor(state)
            numbers.by_pairs = pair_steps(state, Q, rough)
            if numbers.by_pairs:
                return True
        solved = minimise(state, Q, _free_the_rest(state), attempt == 0)
        # Bold steps can end with the sums a little off, which the next attempt looks for.
    return solved


@inner
def _take_matrix(state: State, Q: Floats) -> None:
    numbers = state.numbers
    numbers.stale, numbers.drift, largest = 0, 0.0, 0.0
    for i in range(len(Q)):
        largest = max(largest, Q[i, i])
        state.diagonal[i], state.counted[i], state.product[i] = Q[i, i], 0.0, 0.0
        note_move(state, i)
    numbers.d = largest if largest > 0 else 1.0
    numbers.ridge = 1e-12 * numbers.d
    # Adding 11' changes nothing where Σβ is fixed, and keeps the equality's multiplier well determined.
    numbers.shift = numbers.d if numbers.balanced else 0.0
    _forget_factor(state)


@inner
def _take_targets(state: State, z: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """Store the targets, centred if an intercept absorbs that. Return their centre and their spread."""
    count, mean, squares = 1e-300, 0.0, 0.0
    for i in range(len(z)):
        count += 1.0 if upper[i] > lower[i] else 0.0
        mean += z[i] if upper[i] > lower[i] else 0.0
    mean /= count
    centre = mean if state.numbers.balanced else 0.0
    for i in range(len(z)):
        state.z[i] = z[i] - centre
        squares += (z[i] - mean) ** 2 if upper[i] > lower[i] else 0.0
    return centre, max(np.sqrt(squares / count), 1e-6 * abs(mean), 1e-290)


@inner
def _forget_factor(state: State) -> None:
    state.numbers.size = 0
    for i in range(len(state.sign)):
        state.sign[i] = 0.0


@inner
def _carry(state: State, lower: Floats, upper: Floats) -> None:
    """Move β into new bounds. Each row scales with its cap, if any row is at one, and Qβ as most rows do."""
    numbers, beta = state.numbers, state.beta
    capped, inside, least, most = 0, 0, _NONE, np.int64(0)
    for i in range(len(beta)):
        value = beta[i]
        at_cap = (value != 0) & ((value == state.upper[i]) | (value == state.lower[i]))
        capped += at_cap
        inside += (value != 0) & ~at_cap
        old, new = (state.upper[i], upper[i]) if value > 0 else (state.lower[i], lower[i])
        growth = state.step[i] = new / (old if old != 0 else np.inf)
        bits = np.float64(growth if at_cap else 0.0).view(np.int64)  # As integers, the extremes vectorise.
        least, most = min(least, bits if bits > 0 else _NONE), max(most, bits)
    # Pair steps do better from an unscaled start when few rows are at a cap.
    follow = not numbers.by_pairs or 4 * capped > inside
    ratio, votes, scaled = 1.0, 0, follow and most > 0
    if scaled:
        smallest, largest = np.int64(least).view(np.float64), np.int64(most).view(np.float64)
        for i in range(len(beta)):
            votes += (beta[i] != 0) * ((state.step[i] == largest) - (state.step[i] == smallest))
        ratio = largest if votes > 0 else smallest
    # Scaling Qβ also scales its rounding error, so now and then it is computed afresh.
    kept = ratio if ratio * numbers.drift < numbers.tolerance else 0.0
    numbers.drift *= kept
    for i in range(len(beta)):
        value = beta[i]
        own = state.step[i] if follow else 0.0
        at_cap = (own > 0) & ((value == state.upper[i]) | (value == state.lower[i]))
        wanted = (
            (upper[i] if value > 0 else lower[i]) if at_cap else value * (own if scaled & (own > 0) else 1.0)
        )
        beta[i] = min(max(wanted, lower[i]), upper[i])
        state.counted[i] *= kept
        state.product[i] *= kept
        state.lower[i], state.upper[i] = lower[i], upper[i]
    leaving = 0
    for k in range(numbers.size):
        row = state.rows[k]
        if (upper[row] if state.sign[row] > 0 else lower[row]) == 0:
            state.sign[row], state.keys[leaving], leaving = 0.0, k, leaving + 1
    remove(state.R, state.rows, numbers.size, state.keys[:leaving], state.sides)
    numbers.size = close_up(state.R, state.rows, numbers.size, state.sides, state.keys)


@inner
def _make_feasible(state: State) -> tuple[bool, float]:
    """Move multipliers until both sum constraints hold. Return whether it had to, and Σ|β|."""
    numbers, beta = state.numbers, state.beta
    net, used = 0.0, 0.0
    for i in range(len(beta)):
        net += beta[i]
        used += abs(beta[i])
    uneven = net - numbers.total if numbers.balanced else 0.0
    over = max(used - numbers.budget, abs(uneven))
    if over <= 1e-14 * used:
        return False, used
    if numbers.budget == np.inf and _absorb(state, uneven):
        return over > 1e-13 * used, used
    lean = uneven if numbers.balanced else over * net / used
    for side in (1.0, -1.0):
        _shrink(state, side, (over + side * lean) / 2, 1e-15 * used)
    return over > 1e-13 * used, used - over


@inner
def _absorb(state: State, excess: float) -> bool:
    """Take `excess` from the free rows, each by its room, if they have enough."""
    beta, room, side = state.beta, 0.0, 1.0 if excess < 0 else -1.0
    for k in range(state.numbers.size):
        row = state.rows[k]
        cap = state.upper[row] if excess < 0 else state.lower[row]
        state.step[k] = side * (cap * (state.sign[row] == side) - beta[row])
        room += state.step[k]
    for k in range(state.numbers.size if room > 1.001 * abs(excess) else 0):
        beta[state.rows[k]] -= excess * state.step[k] / room
    return room > 1.001 * abs(excess)


@inner
def _shrink(state: State, side: float, excess: float, noise: float) -> None:
    """Take `excess` from the rows of one sign: the free rows first, then those nearest to release."""
    beta = state.beta
    if excess <= noise:
        return
    held = 0.0
    for i in range(len(beta)):
        held += abs(beta[i]) if (side * beta[i] > 0) & (state.lower[i] < beta[i] < state.upper[i]) else 0.0
    if held > 0:
        kept = max(1 - excess / held, 0.0)
        for i in range(len(beta)):
            beta[i] *= kept if (side * beta[i] > 0) & (state.lower[i] < beta[i] < state.upper[i]) else 1.0
        excess -= held
    while excess > noise:
        nearest, least = -1, np.inf
        for i in range(len(beta)):
            pull = side * (state.z[i] - state.product[i]) if side * beta[i] > 0 else np.inf
            if pull < least:
                nearest, least = i, pull
        if nearest < 0:
            return
        taken = min(excess, abs(beta[nearest]))
        beta[nearest] -= side * taken
        excess -= taken


@inner
def _free_the_rest(state: State) -> int:
    """List, after the factor's rows, those that lie between their bounds but are not yet in it."""
    beta, count, missing = state.beta, 0, 0
    for i in range(len(beta)):
        missing += _is_left_out(state, i)
    for i in range(len(beta) if missing else 0):
        if _is_left_out(state, i):
            state.sign[i] = 1.0 if beta[i] > 0 else -1.0
            state.rows[state.numbers.size + count] = i
            count += 1
    return count


@inner
def _is_left_out(state: State, i: int) -> bool:
    value = state.beta[i]
    return (state.sign[i] == 0) & (value != 0) & (state.lower[i] < value) & (value < state.upper[i])
