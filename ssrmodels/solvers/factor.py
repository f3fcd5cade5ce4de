"""The factors U'DU of Q on the free rows, kept up to date as rows come and go.

U is upper triangular, and its diagonal of ones is not stored. A row that leaves makes a hole: its row of U and its
entry of D⁻¹ are zero, so it affects nothing until the factor is closed up. Past the last place, D⁻¹ is zero too.
"""

from ssrmodels.core.arrays import Floats
from ssrmodels.core.jit import inner
from ssrmodels.core.lanes import WIDTH, append, block_at, blocks, filled, larger, smaller, total, where
from ssrmodels.solvers.state import MOVING, State


@inner
def extend(state: State, Q: Floats, old: int, new: int) -> None:
    """Grow the factor by up to four panels of rows. A panel has a lane for each of its rows."""
    U, panels, rows, inverse, ridge = state.U, state.panels, state.rows, state.inverse, state.numbers.ridge
    # Adding 11' changes nothing where Σβ is fixed, and keeps the equality's multiplier well determined.
    shift, every, height = state.numbers.d * state.numbers.balanced, block_at(0), new + 4
    for j in range(new - old):
        source, top, lane = Q[rows[old + j]], (j >> 3) * height, j & 7
        for i in range(new if lane == 0 else 0):
            panels[top + i][every] = 0.0
        for i in range(old + j + 1):
            panels[top + i][lane] = source[rows[i]] + shift
    for first in range(0, new, 4):
        top = 0
        for start in range(old, new, WIDTH):
            at, columns, stop = top + first, block_at(start), smaller(start + WIDTH, new)
            a, b, c, d = (
                panels[at][every],
                panels[at + 1][every],
                panels[at + 2][every],
                panels[at + 3][every],
            )
            for k in range(first if first < stop else 0):
                x, row = panels[top + k][every], U[k]
                a, b = a - row[first] * x, b - row[first + 1] * x
                c, d = c - row[first + 2] * x, d - row[first + 3] * x
            for i in range(first, smaller(first + 4, stop)):
                panels[top + i][every], row = a, U[i]
                if i >= start:
                    # Rounding can push a dependent row's pivot below the ridge.
                    inverse[i] = 1 / larger(panels[top + i][i - start] + ridge, ridge)
                row[columns] = where(columns > i, a * inverse[i], 0.0)
                a, b, c = b - row[i + 1] * a, c - row[i + 2] * a, d - row[i + 3] * a
            top += height


@inner
def forward(U: Floats, start: int, stop: int, side: Floats) -> None:
    """Finish solving U'x = side, in place. The entries before `start` are solved."""
    for first in range(start, stop, WIDTH):
        block = block_at(first)
        rest = where(block < stop, side[block], 0.0)
        for k in range(first):
            rest -= side[k] * U[k][block]
        side[block] = rest
        for k in range(first, smaller(first + WIDTH, stop) - 1):
            rest -= side[k] * U[k][block]
            side[block] = rest


@inner
def backward(state: State, top: int) -> None:
    """Solve DU·step = residual for the four places before `top`, given those from `top` on and zeros before it."""
    U, step, inverse, side = state.U, state.step, state.inverse, state.residual
    a, b, c, d = U[top - 1], U[top - 2], U[top - 3], U[top - 4]
    sa = sb = sc = sd = filled(0.0)
    for j in blocks(top, where(top < state.numbers.size, state.numbers.size, 0)):
        x = step[j]
        sa, sb, sc, sd = sa + a[j] * x, sb + b[j] * x, sc + c[j] * x, sd + d[j] * x
    xa = side[top - 1] * inverse[top - 1] - total(sa)
    xb = side[top - 2] * inverse[top - 2] - total(sb) - b[top - 1] * xa
    xc = side[top - 3] * inverse[top - 3] - total(sc) - c[top - 1] * xa - c[top - 2] * xb
    xd = side[top - 4] * inverse[top - 4] - total(sd) - d[top - 1] * xa - d[top - 2] * xb - d[top - 3] * xc
    step[top - 1], step[top - 2], step[top - 3], step[top - 4] = xa, xb, xc, xd


@inner
def remove(state: State, count: int) -> None:
    """Take out the `listed` places, by rotating their rows of the factor into those after them.

    These are Gentleman's rotations, which need no square root.
    """
    numbers, U, inverse, places, weight = state.numbers, state.U, state.inverse, state.listed, state.speed
    u, ones, signs = state.residual, state.ones, state.signs
    first = size = numbers.size
    for k in range(count):
        place = places[k]
        row, first, own = state.rows[place], smaller(place, first), inverse[place]
        numbers.positive -= state.sign[row] > 0
        numbers.negative -= state.sign[row] < 0
        u[place], ones[place], signs[place] = own * u[place], own * ones[place], own * signs[place]
        weight[k], inverse[place], state.sign[row] = own, 0.0, 0.0
    for j in range(first + 1, size):
        for k in range(count if inverse[j] > 0 else 0):
            place = places[k]
            if place > j:
                continue
            stays, goes, before = U[j], U[place], weight[k]
            lead = goes[j]
            share = lead * inverse[j]
            weight[k] = after = before + lead * share
            kept, gained, back = before / after, share / after, lead / before
            inverse[j] *= kept
            for i in blocks(j + 1, size):
                x, w = stays[i], goes[i]
                stays[i], goes[i] = where(i > j, kept * x + gained * w, 0.0), w - lead * x
            u[j], u[place] = u[j] + back * u[place], u[place] - share * u[j]
            ones[j], ones[place] = ones[j] + back * ones[place], ones[place] - share * ones[j]
            signs[j], signs[place] = signs[j] + back * signs[place], signs[place] - share * signs[j]
    for k in range(count):
        goes = U[places[k]]
        for i in blocks(places[k], size):
            goes[i] = 0.0


@inner
def close_up(state: State, joining: int) -> None:
    """Drop the holes at the end, and the others once they are many or `joining` rows need their room."""
    numbers, U, places, inverse = state.numbers, state.U, state.listed, state.inverse
    size, live = numbers.size, numbers.positive + numbers.negative
    while size > 0 and inverse[size - 1] == 0:
        size -= 1
    if size - live > live >> 4 or size + joining > state.n:
        count, first = 0, 0
        for block in blocks(0, size):
            count = append(places, count, block, inverse[block] > 0)
        while first < count and places[first] == first:
            first += 1
        for i in range(count):
            source, target = U[places[i]], U[i]
            for j in range(larger(i + 1, first), count):
                target[j] = source[places[j]]
            state.rows[i] = state.rows[places[i]]
        for k in range(MOVING):
            vector = state.by_place[k]
            for i in range(first, count):
                vector[i] = vector[places[i]]
        for block in blocks(count, size):
            inverse[block] = where(block < count, inverse[block], 0.0)
        size = count
    numbers.size = size


@inner
def forget(state: State) -> None:
    state.numbers.size = state.numbers.positive = state.numbers.negative = 0
    for i in blocks(0, state.n):
        state.sign[i] = state.inverse[i] = 0.0
