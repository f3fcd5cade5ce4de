"""Vector instructions for compiled code, each defined here by what it does in NumPy.

    for block in blocks(0, n):
        sums += left[block] * right[block]

Compiled, a block is eight neighbouring entries and each operation one instruction. In Python it is all the entries at
once. Both give the same bits, so a small job need not wait for the compiler. For that, a loop adds to each of its
sums once, and a vector has room for its last block. `read` and `write` serve vectors that may not.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

WIDTH = 8
# Enough for the rows of any matrix that can be held.
TAG = 0xFFFF


def room_for(rows: int, n: int) -> np.ndarray:
    """Zeroed vectors of n entries and a block to spare, each at the start of a cache line."""
    # An odd number of cache lines spreads a column over the whole cache.
    width = (n + 2 * WIDTH) // WIDTH * WIDTH | WIDTH
    memory = np.zeros(rows * width + WIDTH)
    first = -memory.ctypes.data // 8 % WIDTH
    return memory[first : first + rows * width].reshape(rows, width)


def bare(array: Any) -> Any:
    """A vector or a matrix with no length and no negative index, which makes far less code to compile."""
    return array


def record(array: Any) -> Any:
    """The first entry of a structured array."""
    return SimpleNamespace(**{name: array[name][0] for name in array.dtype.names})


def blocks(start: int, stop: int) -> Any:
    """The blocks that cover these entries. Each begins at a multiple of the width."""
    first = start & -WIDTH
    return (np.arange(first, stop + -stop % WIDTH),) if first < stop else ()


def block_at(start: int) -> Any:
    return np.arange(start, start + WIDTH)


def read(vector: Any, block: Any, length: int) -> Any:
    """`vector[block]`, with zeros past its length."""
    return np.where(block < length, vector.take(block, mode="clip"), 0.0)


def write(vector: Any, block: Any, length: int, values: Any) -> None:
    vector[block[block < length]] = values[block < length]


def filled(value: float) -> Any:
    """The start of a sum or a maximum."""
    return np.float64(value)


def where(condition: Any, yes: Any, no: Any) -> Any:
    """A choice without a branch, between numbers or between lanes."""
    return np.where(condition, yes, no) if isinstance(condition, np.ndarray) else yes if condition else no


def larger(new: Any, old: Any) -> Any:
    """The larger, or `old` if either is NaN."""
    return where(new > old, new, old)


def smaller(new: Any, old: Any) -> Any:
    return where(new < old, new, old)


def total(values: Any) -> Any:
    if np.ndim(values) == 0:
        return values
    a, b, c, d, e, f, g, h = values.reshape(-1, WIDTH).cumsum(axis=0)[-1]
    return ((a + e) + (c + g)) + ((b + f) + (d + h))


def largest(values: Any) -> Any:
    """The largest lane. None may be NaN."""
    return np.asarray(values).max()


def tagged(values: Any, block: Any) -> Any:
    """Values whose last bits are their positions, so that a maximum also says where it is. Infinity may become NaN."""
    return (values.view(np.int64) & ~TAG | block).view(np.float64)


def tag_of(value: float) -> int:
    return int(np.float64(value).view(np.int64)) & TAG


def append(positions: Any, count: int, block: Any, chosen: Any) -> int:
    """List the chosen positions after the first `count`, and return the new count. It may spoil a block more."""
    found = block[chosen]
    positions[count : count + len(found)] = found
    return count + len(found)
