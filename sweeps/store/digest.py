"""A few numbers that tell one sample from another, whatever the last bits of its floats.

Stored results depend on every constant here.
"""

import zlib
from functools import lru_cache
from typing import Any

import numpy as np

PARTS = ("X", "y", "X_test", "y_test", "groups", "sample_weight")
_TOLERANCE = 5e-11
_ROWS_AT_ONCE = 1 << 14


def digest(**parts: Any) -> np.ndarray:
    """A number for each of `PARTS`: 0 for one that is None, and NaN for one that is not known."""
    return np.array([_part(parts[name]) if name in parts else np.nan for name in PARTS])


def differing(first: np.ndarray, second: np.ndarray) -> list[str]:
    """The parts that are known to differ. Either side may hold several digests, as rows."""
    apart = np.abs(np.atleast_2d(first)[:, None] - np.atleast_2d(second)) > _TOLERANCE
    return [PARTS[at] for at in np.flatnonzero(apart.any(axis=(0, 1)))]


def same(first: np.ndarray, second: np.ndarray) -> bool:
    return not differing(first, second)


def _part(values: Any) -> float:
    if values is None:
        return 0.0
    if hasattr(values, "indptr"):
        places = np.r_[values.shape, values.indptr, values.indices].astype("<i8")
        return _numbers(values.data) + zlib.crc32(places.tobytes()) / 2**32
    if hasattr(values, "select_dtypes"):
        numeric = ["number", "bool"]
        words = repr(values.select_dtypes(exclude=numeric).astype(str).to_numpy().tolist()).encode()
        numbers = values.select_dtypes(numeric).to_numpy(float, na_value=np.nan)
        return _numbers(numbers) + (numbers.shape != values.shape) * zlib.crc32(words) / 2**32
    return _numbers(values)


def _numbers(values: np.ndarray) -> float:
    """A fixed random projection, of each column in units of its own spread."""
    if not values.size:
        return 0.0
    X = np.asarray(values, dtype=float).reshape(len(values), -1)
    rows, columns = X.shape
    down, origin = _weights(rows + 3), np.nan_to_num(X[0])
    moved, spread, gaps = np.zeros((3, columns))
    for start in range(0, rows, _ROWS_AT_ONCE):
        piece = X[start : start + _ROWS_AT_ONCE] - origin
        weights, missing = down[start : start + len(piece)], np.isnan(piece)
        if missing.any():
            piece[missing] = 0
            gaps += weights @ missing
        moved += weights @ piece
        spread += np.abs(piece).sum(axis=0)
    # Far from the origin, rounding is a share of the values and not of their spread.
    spread, size = spread / rows, np.maximum(spread / rows, np.abs(origin))
    size[size == 0] = 1
    place = 100 * down[-2:] @ [origin / size, np.log(size)]
    each = (moved / (spread + 1e-3 * size) + gaps) / np.sqrt(rows) + place + down[-3]
    return float(each @ _weights(columns) / np.sqrt(columns))


@lru_cache(maxsize=16)
def _weights(count: int) -> np.ndarray:
    """Between 0.5 and 1 in size, and of either sign. NumPy never changes a bit generator's raw stream."""
    centred = np.random.PCG64(0).random_raw(count) / 2**64 - 0.5
    return centred + np.copysign(0.5, centred)
