"""Walk a table of problems, starting each from its neighbour's solution."""

from math import inf, sqrt
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import compiled_unless_quick, inner
from ssrmodels.core.lanes import (
    append,
    bare,
    blocks,
    filled,
    larger,
    largest,
    read,
    record,
    room_for,
    smaller,
    tag_of,
    tagged,
    total,
    where,
    write,
)
from ssrmodels.solvers.active_set import minimise, price
from ssrmodels.solvers.factor import forget
from ssrmodels.solvers.pairs import pair_steps
from ssrmodels.solvers.state import State, allocate, catch_up
from ssrmodels.solvers.table import Table, entry

# The largest violation left, as a share of the targets' spread.
TOLERANCE = 1e-9
# Rows that begin on a cache line are quicker to read. That pays for a copy of a small matrix on a long path.
_MOST_ALIGNED = 1000
# After the vectors of a `State`: the next problem's bounds, and a copy of its `_CURRENT` four at a line's first cell.
_CURRENT, _NEXT, _FIRST = 10, 17, 19


def walk(
    Q: Floats, table: Table, start: Floats | None = None, scale: float = 0.0, rough: float = 0.0
) -> tuple[Floats, Floats]:
    """Multipliers of shape (lines, cells, n), and the solver's own (intercept, tube) for each problem.

    Q has shape (1 or lines, n, n). `start` is a feasible point of the first problem. `scale` replaces the
    targets' spread in the tolerance, and a positive `rough` accepts violations up to that size.
    Nothing here says that a problem was solved: the optimality check decides that.
    """
    lines, cells, n = table.shape
    lines, done = max(lines, len(Q)), 0
    beta, guess = np.empty((lines, cells, n)), np.empty((lines, cells, 2))
    beta[0, 0] = 0 if start is None else start
    if n <= _MOST_ALIGNED and lines * cells >= 20 * len(Q):
        Q, given = room_for(len(Q) * n, n).reshape(len(Q), n, -1), Q
        Q[..., :n] = given
    while done < lines * cells:  # A problem that is left unsolved may have spoilt the state.
        done = _walk(beta, guess, Q, *table, float(scale), float(rough), done, *allocate(n))
    return beta, guess


@compiled_unless_quick(lambda betas, *_: 5e-5 * betas.size + 1e-5 * betas.shape[2] ** 2)
def _walk(
    betas: Floats,
    guess: Floats,
    Qs: Floats,
    zs: Floats,
    lowers: Floats,
    uppers: Floats,
    presents: Floats,
    epsilons: Floats,
    budgets: Floats,
    balanced: bool,
    net: float,
    scale: float,
    rough: float,
    done: int,
    numbers_memory: Any,
    vectors: Floats,
    U: Floats,
    panels: Floats,
    rows: Integers,
    listed: Integers,
    chosen: Integers,
) -> int:
    """Go on after the problems that are `done`, until one is left unsolved. Return how many are done then."""
    numbers, v, (lines, cells, n) = record(numbers_memory), bare(vectors), betas.shape
    state = State(
        numbers, n, v, bare(U), bare(panels), bare(rows), bare(listed), bare(chosen),
        v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10], v[11], v[12], v[13], v[14], v[15], v[16],
    )  # fmt: skip
    numbers.balanced, numbers.by_pairs, numbers.total, numbers.columns = balanced, balanced, net, Qs.shape[2]
    for i in blocks(0, where(done == 0, n, 0)):
        state.beta[i] = read(entry(betas, 0, 0), i, n)
    centre, spread, drift, b, tube = 0.0, 1.0, inf, 0.0, 0.0
    for number in range(done, lines * cells):
        line, cell = divmod(number, cells)
        Q, new_line = bare(Qs[smaller(line, len(Qs) - 1)]), (number == done) | (cell == 0)
        if (number == done) | (new_line & (len(Qs) > 1)):
            _take_matrix(state, Q)
        # A line starts from the first solution of the one before, since a path is quicker in its own direction.
        if (cell == 0) & (number > done):
            _copy(v, _FIRST, _CURRENT, where(number - cells >= done, n, 0))
            numbers.drift = where(numbers.drift < inf, drift, inf)
            numbers.b, numbers.tube = b, tube
            forget(state)
        lower, upper, present = entry(lowers, line, cell), entry(uppers, line, cell), entry(presents, line, 0)
        for i in blocks(0, n):
            own, low, high = read(present, i, n), read(lower, i, n), read(upper, i, n)
            v[_NEXT][i], v[_NEXT + 1][i] = own * low, own * high
        numbers.epsilon, numbers.budget = entry(epsilons, line, cell)[0], entry(budgets, line, cell)[0]
        _carry(state, v[_NEXT], v[_NEXT + 1])
        if new_line | (zs.shape[1] > 1):
            centre, spread = _take_targets(state, entry(zs, line, cell))
        solved = _solve(state, Q, TOLERANCE * where(scale > 0, scale, spread), rough)
        if cell == 0:
            _copy(v, _CURRENT, _FIRST, n)
            drift, b, tube = numbers.drift, numbers.b, numbers.tube
        # What rounding leaves of a zero must not count as a support vector.
        noise, out, found = (
            0.01 * TOLERANCE * spread / numbers.d,
            entry(betas, line, cell),
            entry(guess, line, cell),
        )
        for i in blocks(0, n):
            real = abs(state.beta[i]) > smaller(1e-9 * (state.upper[i] - state.lower[i]), noise)
            write(out, i, n, where(real, state.beta[i], 0.0))
        found[0], found[1] = numbers.b + centre, numbers.tube
        if not solved & (abs(numbers.b + numbers.tube + numbers.drift) < inf):
            return number + 1
    return lines * cells


@inner
def _solve(state: State, Q: Floats, tolerance: float, rough: float) -> bool:
    """Pair steps go first until they fail to finish a problem. From then on the factor is kept."""
    numbers, beta, counted, solved = state.numbers, state.beta, state.counted, False
    for attempt in range(3):
        changed, used = _make_feasible(state)
        if solved & (not changed):
            break
        count = 0
        for i in blocks(0, state.n):
            count = append(state.listed, count, i, beta[i] != counted[i])
        for k in range(count):
            state.step[k] = beta[state.listed[k]] - counted[state.listed[k]]
        catch_up(state, Q, count)
        # Rounding in Qβ puts a floor under the violations that can be told from zero.
        numbers.tolerance = larger(1e-16 * numbers.d * used, tolerance)
        numbers.tight = used >= numbers.budget * (1 - 1e-12)
        numbers.tube *= numbers.tight
        pinned, free = price(state)
        if larger(pinned, free) <= numbers.tolerance:
            return True
        if numbers.by_pairs:
            numbers.by_pairs = pair_steps(state, Q, rough)
            if numbers.by_pairs:
                return True
        solved = minimise(state, Q, attempt == 0)
        # Bold steps can end with the sums a little off, which the next attempt looks for.
        for i in blocks(0, state.n):
            counted[i] = beta[i]
    return solved


@inner
def _take_matrix(state: State, Q: Floats) -> None:
    numbers, d = state.numbers, 0.0
    for i in range(state.n):
        state.diagonal[i], d = Q[i][i], larger(Q[i][i], d)
    numbers.d = where(d > 0, d, 1.0)
    numbers.ridge, numbers.drift = 1e-12 * numbers.d, inf
    forget(state)


@inner
def _take_targets(state: State, z: Floats) -> tuple[float, float]:
    """Store the targets, centred if an intercept absorbs that. Return their centre and their spread."""
    count = sums = squares = filled(0.0)
    for i in blocks(0, state.n):
        state.z[i], counts = read(z, i, state.n), where(state.upper[i] > state.lower[i], 1.0, 0.0)
        count, sums = count + counts, sums + counts * state.z[i]
    rows = larger(total(count), 1.0)
    mean = total(sums) / rows
    centre = mean * state.numbers.balanced
    for i in blocks(0, state.n):
        offset = where(state.upper[i] > state.lower[i], state.z[i] - mean, 0.0)
        squares, state.z[i] = squares + offset * offset, state.z[i] - centre
    return centre, larger(larger(sqrt(total(squares) / rows), 1e-6 * abs(mean)), 1e-290)


@inner
def _carry(state: State, lower: Floats, upper: Floats) -> None:
    """Move β into new bounds. Each row scales with its cap, if any row is at one, and Qβ as most rows do."""
    numbers, beta, growth = state.numbers, state.beta, state.step
    balance, votes, most, least = filled(0.0), filled(0.0), filled(0.0), filled(-inf)
    for i in blocks(0, state.n):
        value = beta[i]
        old, new = where(value > 0, state.upper[i], state.lower[i]), where(value > 0, upper[i], lower[i])
        growth[i] = own = where(value != 0, new / old, 0.0)
        balance += where(value != 0, where(value == old, 4.0, -1.0), 0.0)
        capped = (value == old) & (own > 0)
        most, least = larger(where(capped, own, 0.0), most), larger(where(capped, -own, -inf), least)
    # Pair steps do better from an unscaled start when few rows are at a cap.
    ratio, other = largest(most), -largest(least)
    scaled = ((numbers.by_pairs == 0) | (total(balance) > 0)) & (ratio > 0)
    for i in blocks(0, where(scaled & (other < ratio), state.n, 0)):
        votes += where(growth[i] == ratio, 1.0, where(growth[i] == other, -1.0, 0.0))
    ratio, follow = where(scaled, where(total(votes) > 0, ratio, other), 1.0), 1.0 * scaled
    # Scaling Qβ also scales its rounding error, so now and then it is computed afresh.
    kept = where(ratio * numbers.drift < numbers.tolerance, ratio, 0.0)
    numbers.drift = where(kept > 0, kept * numbers.drift, 0.0)
    gone = filled(0.0)
    for i in blocks(0, state.n):
        value, low, high = beta[i], lower[i], upper[i]
        at_cap = (value == state.upper[i]) | (value == state.lower[i])
        wanted = where(at_cap, where(value > 0, high, low), value * growth[i])
        beta[i] = smaller(larger(where(follow * growth[i] > 0, wanted, value), low), high)
        state.counted[i], state.product[i] = kept * value, kept * state.product[i]
        state.lower[i], state.upper[i] = low, high
        gone = larger(where(where(state.sign[i] > 0, high, low) == 0, abs(state.sign[i]), 0.0), gone)
    if largest(gone) > 0:
        forget(state)


@inner
def _copy(vectors: Floats, source: int, target: int, n: int) -> None:
    """Copy the bounds, β and Qβ."""
    for k in range(4):
        for i in blocks(0, n):
            vectors[target + k][i] = vectors[source + k][i]


@inner
def _make_feasible(state: State) -> tuple[bool, float]:
    """Move multipliers until both sum constraints hold. Return whether it had to, and Σ|β|."""
    numbers, beta, changed = state.numbers, state.beta, False
    for attempt in range(2):
        sums = sizes = filled(0.0)
        for i in blocks(0, state.n):
            sums, sizes = sums + beta[i], sizes + abs(beta[i])
        net, used = total(sums), total(sizes)
        numbers.deficit, numbers.slack = numbers.total - net, numbers.budget - used
        uneven = (net - numbers.total) * numbers.balanced
        over = larger(used - numbers.budget, abs(uneven))
        if (over <= 1e-14 * used) | (attempt > 0):
            break
        changed = over > 1e-13 * used
        if numbers.budget == inf and _absorb(state, uneven):
            continue
        lean = where(numbers.balanced != 0, uneven, over * net / used)
        for side in range(1, -2, -2):
            _shrink(state, 1.0 * side, (over + side * lean) / 2, 1e-15 * used)
    return changed, used


@inner
def _absorb(state: State, excess: float) -> bool:
    """Take `excess` from the free rows, each by its room, if they have enough."""
    side, caps, rooms = where(excess < 0, 1.0, -1.0), state.upper if excess < 0 else state.lower, filled(0.0)
    for i in blocks(0, state.n):
        room = side * (where(state.sign[i] == side, caps[i], 0.0) - state.beta[i])
        state.step[i] = where(state.sign[i] != 0, room, 0.0)
        rooms += state.step[i]
    share = excess / total(rooms)
    for i in blocks(0, where(abs(share) < 0.999, state.n, 0)):
        state.beta[i] -= share * state.step[i]
    return abs(share) < 0.999


@inner
def _shrink(state: State, side: float, excess: float, noise: float) -> None:
    """Take `excess` from the rows of one sign: the free rows first, then those nearest to release."""
    beta, free, sums = state.beta, state.step, filled(0.0)
    if excess <= noise:
        return
    for i in blocks(0, state.n):
        inside = (side * beta[i] > 0) & (state.lower[i] < beta[i]) & (beta[i] < state.upper[i])
        free[i] = where(inside, beta[i], 0.0)
        sums += abs(free[i])
    share, excess = smaller(excess / total(sums), 1.0), excess - total(sums)
    for i in blocks(0, state.n):
        beta[i] -= share * free[i]
    while excess > noise:
        keys = filled(-inf)
        for i in blocks(0, state.n):
            push = tagged(side * (state.product[i] - state.z[i]), i)
            keys = larger(where(side * beta[i] > 0, push, -inf), keys)
        if largest(keys) == -inf:
            return
        nearest = tag_of(largest(keys))
        taken = smaller(abs(beta[nearest]), excess)
        beta[nearest] -= side * taken
        excess -= taken
