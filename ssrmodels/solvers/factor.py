"""A Cholesky factor R'R of Q on the free rows, kept up to date as rows come and go.

R is upper triangular. Beside it travel a few right-hand sides, already multiplied by the inverse of R'.
A row that leaves is marked -1 in `rows`, and its place is closed up before the next rows join.
"""

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from ssrmodels.arrays import Floats, Integers
from ssrmodels.jit import inner

_PANEL = 96
# Below this many multiplications, a call into BLAS costs more than it saves.
_WORTH_BLAS = 6000


def _blas(name: str, arguments: int) -> types.ExternalFunction:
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
    for start in range(old, new, _PANEL):
        stop = min(start + _PANEL, new)
        for j in range(start, stop):
            source = Q[rows[j]]
            for i in range(j + 1):
                R[i, j] = source[np.uintp(rows[i])] + shift
            R[j, j] += ridge
        first = 0
        if start * start * (stop - start) > _WORTH_BLAS and stop - start > 1:
            _eliminate(R, start, stop, call)
            first = start
        for i in range(first, stop):
            if i >= start:
                # Rounding can push a dependent row's pivot below the ridge.
                R[i, i] = np.sqrt(max(R[i, i], ridge))
            inverse = 1 / R[i, i]
            if stop - start == 1:
                if i < start:
                    R[i, start] *= inverse
                    value = R[i, start]
                    for k in range(i + 1, stop):
                        R[k, start] -= value * R[i, k]
                continue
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
    for i in range(first, stop):
        if i >= start:
            side[i] /= R[i, i]
        value = side[i]
        for j in range(np.uintp(max(i + 1, start)), np.uintp(stop)):
            side[j] -= value * R[i, j]


@inner
def remove(R: Floats, rows: Integers, size: int, place: int, sides: Floats) -> None:
    """Take one row out, by rotating its part of the factor into the rows after it."""
    rows[place] = -1
    for j in range(place + 1, size):
        if rows[j] < 0:
            continue
        kept, lost = R[j, j], R[place, j]
        length = np.sqrt(kept * kept + lost * lost)
        cos, sin = kept / length, lost / length
        R[j, j] = length
        for k in range(np.uintp(j + 1), np.uintp(size)):
            R[j, k], R[place, k] = cos * R[j, k] + sin * R[place, k], cos * R[place, k] - sin * R[j, k]
        for k in range(len(sides)):
            kept, lost = sides[k, j], sides[k, place]
            sides[k, j], sides[k, place] = cos * kept + sin * lost, cos * lost - sin * kept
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
