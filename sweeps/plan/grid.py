"""A method's grid as the store sees it: an identity and typed values for each cell."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import isfinite, prod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sweeps.errors import SweepError
from sweeps.fingerprints.objects import identity
from sweeps.store.manifest import Value

if TYPE_CHECKING:
    from ssrmodels.search import Axis


@dataclass(frozen=True)
class Grid:
    """A cell is a flat index into the product of the axes. The lower it is, the more regularised."""

    axes: tuple["Axis", ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def positions(self, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each axis, which of its values each cell has."""
        return np.unravel_index(cells, self.shape) if self.axes else ()

    def points(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's identity: a sum of hashes of its values, so the rest of the grid has no say in it."""
        total = np.zeros(len(cells), dtype=np.uint64)
        for hashes, position in zip(self._hashes, self.positions(cells), strict=True):
            total += hashes[position]
        return (total >> np.uint64(1)).astype(np.int64)

    def cells(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`, with -1 for a point that is not in this grid."""
        return self._index.get_indexer(points)

    def paths(self) -> np.ndarray:
        """All the cells, in rows that each share their work."""
        order = sorted(range(len(self.axes)), key=lambda i: self.axes[i].path)
        length = prod(len(axis.values) for axis in self.axes if axis.path)
        return np.arange(self.size).reshape(self.shape).transpose(order).reshape(-1, length)

    @cached_property
    def _hashes(self) -> list[np.ndarray]:
        hashes = [[_hash(axis, value) for value in axis.values] for axis in self.axes]
        for axis, of_axis in zip(self.axes, hashes, strict=True):
            if len(set(of_axis)) < len(of_axis):
                raise SweepError(f"the grid lists a value of {axis.name} twice.")
        return [np.array(of_axis, dtype=np.uint64) for of_axis in hashes]

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.points(np.arange(self.size)))


def _hash(axis: "Axis", value: Any) -> int:
    # To our models C=1 is C=1.0. To others it may not be: max_features=1 is one feature, and 1.0 is all.
    if axis.direction and isinstance(value, int | np.integer):
        value = float(value)
    return int.from_bytes(sha256(f"{axis.name}={identity(value)}".encode()).digest()[:8])


def plain(value: Any) -> Value:
    """A parameter's value as a column can hold it."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__name__", None) or " ".join(repr(value).split())


def column_type(values: Iterable[Any], stored: str | None = None) -> str:
    """The narrowest type that holds these values, and those of a column already stored."""
    aliases = {bool: "bool", int: "int64", float: "double"}
    kinds = {aliases.get(type(v), "string") for v in map(plain, values) if v is not None}
    kinds |= {stored} if stored else set()
    if kinds == {"int64", "double"}:
        return "double"
    return kinds.pop() if len(kinds) == 1 else "string"


def typed(values: Iterable[Any], alias: str) -> pa.Array:
    """Values as a column. Each is cast by Arrow, just as a stored column is when its type widens."""
    kind = pa.type_for_alias(alias)
    return pa.array([pa.scalar(plain(value)).cast(kind, safe=False) for value in values], kind)


def for_json(values: pa.Array) -> list[Value]:
    """JSON has no infinity, so that is written as text."""
    return [str(v) if isinstance(v, float) and not isfinite(v) else v for v in values.to_pylist()]
