"""A Cholesky factor R'R of Q on the free rows, kept up to date as rows come and go.

R is upper triangular. Beside it travel a few right-hand sides, already multiplied by the inverse of R'.
A row that leaves is marked -1 in `rows`, and its place is closed up before the next rows join.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.core.jit import inner

_PANEL = 96
# Below this many multiplications, a call into BLAS costs more than it saves.
_WORTH_BLAS = 6000


def _blas(name: str, arguments: int) -> Any:
    # A named symbol, unlike a function pointer, survives in Numba's cache.
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    llvmlite.binding.add_symbol(f"ssrmodels_{name}", address)
    return types.ExternalFunction(f"ssrmodels_{name}", types.void(*[types.uintp] * arguments))


_dtrsm, _dsyrk = _blas("dtrsm", 11), _blas("dsyrk", 10)
_LETTERS = tuple(ord(letter) for letter in "RLTN")


@inner
def subtract(out: Floats, weight: float, row: Floats) -> None:
    for i in range(len(out)):
        out[i] -= weight * row[i]


@inner
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inner
def extend(
    R: Floats, rows: Integers, old: int, new: int, Q: Floats, shift: float, ridge: float, call: Floats
) -> None:
    """Grow the factor of Q + shift·11' + ridge·I from `old` to `new` rows. `call` is scratch for BLAS."""
    if new == old + 1:
        # The unused lower triangle holds the new column, so that it is contiguous.
        source, column = Q[np.uintp(rows[old])], R[old]
        for i in range(new):
            column[i] = source[np.uintp(rows[i])] + shift
        column[old] += ridge
        forward(R, 0, old, column, 0)
        for i in range(old):
            R[i, old] = column[i]
        R[old, old] = np.sqrt(max(column[old] - dot(column[:old], column), ridge))
        return
    for start in range(old, new, _PANEL):
        stop = min(start + _PANEL, new)
        for j in range(start, stop):
            source = Q[rows[j]]
            for i in range(j + 1):
                R[i, j] = source[np.uintp(rows[i])] + shift
            R[j, j] += ridge
        first = 0
        if start * start * (stop - start) > _WORTH_BLAS:
            _eliminate(R, start, stop, call)
            first = start
        for i in range(first, stop):
            if i >= start:
                # Rounding can push a dependent row's pivot below the ridge.
                R[i, i] = np.sqrt(max(R[i, i], ridge))
            inverse = 1 / R[i, i]
            for j in range(max(i + 1, start), stop):
                R[i, j] *= inverse
            for k in range(i + 1, stop):
                weight = R[i, k]
                for j in range(np.uintp(max(k, start)), np.uintp(stop)):
                    R[k, j] -= weight * R[i, j]


@inner
def _eliminate(R: Floats, start: int, stop: int, call: Floats) -> None:
    """Solve the new columns against the old factor, and take them from the new corner."""
    numbers = call[2:].view(np.int32)
    call[0], call[1] = 1.0, -1.0
    numbers[0], numbers[1], numbers[2] = stop - start, start, R.shape[1]
    letters = call[4:].view(np.uint8)
    letters[0], letters[1], letters[2], letters[3] = _LETTERS
    one, minus_one = call.ctypes.data, call[1:].ctypes.data
    width, height, stride = numbers.ctypes.data, numbers[1:].ctypes.data, numbers[2:].ctypes.data
    right, lower = letters.ctypes.data, letters[1:].ctypes.data
    transposed, plain = letters[2:].ctypes.data, letters[3:].ctypes.data
    columns, corner = R[0, start:].ctypes.data, R[start, start:].ctypes.data
    # BLAS reads memory by columns, so it sees every block transposed.
    _dtrsm(right, lower, transposed, plain, width, height, one, R.ctypes.data, stride, columns, stride)
    _dsyrk(lower, plain, width, height, minus_one, columns, stride, one, corner, stride)


@inner
def forward(R: Floats, start: int, stop: int, side: Floats, first: int) -> None:
    """Finish solving R'x = side, in place. Entries before `start` are solved, and zero before `first`."""
    if stop == start + 1:
        total = side[start]
        for i in range(np.uintp(first), np.uintp(start)):
            total -= side[i] * R[i, start]
        side[start] = total / R[start, start]
        return
    for i in range(first, stop):
        value = side[i] = side[i] * (1 / R[i, i] if i >= start else 1.0)
        for j in range(np.uintp(max(i + 1, start)), np.uintp(stop)):
            side[j] -= value * R[i, j]


@inner
def backward(R: Floats, rows: Integers, top: int, side: Floats, out: Floats) -> int:
    """Solve Rx = side for the four entries before `top`, given those from `top` on. Return where they start.

    Rows that have left get zero. Four rows to a pass share their reads of x, and keep memory busy.
    """
    a, b, c, d = max(top - 1, 0), max(top - 2, 0), max(top - 3, 0), max(top - 4, 0)
    sa, sb, sc, sd = side[a], side[b], side[c], side[d]
    for j in range(np.uintp(top), np.uintp(len(out))):
        x = out[j]
        sa, sb, sc, sd = sa - R[a, j] * x, sb - R[b, j] * x, sc - R[c, j] * x, sd - R[d, j] * x
    xa = sa * (1 / R[a, a] if rows[a] >= 0 else 0.0)
    xb = (sb - R[b, a] * xa) * (1 / R[b, b] if rows[b] >= 0 else 0.0)
    xc = (sc - R[c, a] * xa - R[c, b] * xb) * (1 / R[c, c] if rows[c] >= 0 else 0.0)
    out[d] = (sd - R[d, a] * xa - R[d, b] * xb - R[d, c] * xc) * (1 / R[d, d] if rows[d] >= 0 else 0.0)
    out[c] = xc  # Near the start the indices coincide, and the last one written is the right one.
    out[b] = xb
    out[a] = xa
    return d


@inner
def remove(R: Floats, rows: Integers, size: int, places: Integers, sides: Floats) -> None:
    """Take rows out, by rotating their part of the factor into the rows after them."""
    first = size
    for place in places:
        rows[place], first = -1, min(first, place)
    for j in range(first + 1, size):
        if rows[j] < 0:
            continue
        for place in places:
            if place > j:
                continue
            kept, lost = R[j, j], R[place, j]
            length = np.sqrt(kept * kept + lost * lost)
            cos, sin = kept / length, lost / length
            R[j, j] = length
            stays, goes = R[j, j + 1 : size], R[place, j + 1 : size]
            for k in range(len(stays)):
                stays[k], goes[k] = cos * stays[k] + sin * goes[k], cos * goes[k] - sin * stays[k]
            for k in range(len(sides)):
                kept, lost = sides[k, j], sides[k, place]
                sides[k, j], sides[k, place] = cos * kept + sin * lost, cos * lost - sin * kept
    for place in places:
        for k in range(len(sides)):
            sides[k, place] = 0.0


@inner
def close_up(R: Floats, rows: Integers, size: int, sides: Floats, places: Integers) -> int:
    """Move the remaining rows together, and return their number. `places` is scratch."""
    count, first = 0, size
    for i in range(size):
        if rows[i] >= 0:
            places[count] = i
            count += 1
        else:
            first = min(first, i)
    if first < count:
        for i in range(count):
            source = places[i]
            for j in range(np.uintp(max(i, first)), np.uintp(count)):
                R[i, j] = R[source, np.uintp(places[j])]
            rows[i] = rows[source]
            for k in range(len(sides)):
                sides[k, i] = sides[k, source]
    return count
