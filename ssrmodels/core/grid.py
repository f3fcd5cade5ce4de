"""A parameter grid in one canonical order, and the paths along which its cells share work."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Integers
from ssrmodels.core.identity import identity


@dataclass(frozen=True)
class Axis:
    """A swept parameter, its values running from the most regularised to the least.

    `direction` is +1 if larger values regularise more, -1 if smaller ones do, and 0 if that is unknown; the
    values then ascend. Cells that differ only in `path` parameters share their work.
    """

    name: str
    values: tuple[Any, ...]
    direction: int = 0
    path: bool = False


@dataclass(frozen=True, eq=False)
class Path:
    """Cells that share `fixed` values, in an order in which each is close to the one before."""

    cells: Integers
    fixed: dict[str, Any]
    varied: dict[str, np.ndarray]

    def part(self, chosen: slice) -> Path:
        return Path(self.cells[chosen], self.fixed, {name: v[chosen] for name, v in self.varied.items()})


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells are numbered in the order of their positions on the axes, so a lower one is more regularised.

    They are the whole product of the axes, unless `listed`, of shape (axes, cells), gives their positions.
    """

    axes: tuple[Axis, ...] = ()
    listed: Integers | None = None

    @property
    def size(self) -> int:
        return math.prod(self._shape) if self.listed is None else self.listed.shape[1]

    def positions(self, cells: Any) -> tuple[Any, ...]:
        """For each axis, which of its values each cell has, or -1 if the cell leaves that parameter alone."""
        if self.listed is not None:
            return tuple(self.listed[:, cells])
        return np.unravel_index(cells, self._shape) if self.axes else ()

    def values_at(self, cell: int) -> dict[str, Any]:
        indexed = zip(self.axes, self.positions(cell), strict=True)
        return {axis.name: axis.values[index] for axis, index in indexed if index >= 0}

    def path_of(self, cells: Integers) -> Integers:
        """A number for each cell, which the cells that share their work have in common."""
        if self.listed is not None:
            return self._listed_paths[cells]
        number = np.zeros(len(cells), dtype=np.intp)
        for axis, index in zip(self.axes, self.positions(cells), strict=True):
            if not axis.path:
                number = number * len(axis.values) + index
        return number

    def paths(self, cells: Integers) -> Iterator[Path]:
        """Group the cells. A path sweeps its first parameter back and forth, and its later ones more slowly."""
        indexed = list(zip(self.axes, self.positions(cells), strict=True))
        along = [(axis, index, np.array(axis.values)) for axis, index in indexed if axis.path]
        number, rank = self.path_of(cells), np.zeros(len(cells), dtype=np.intp)
        for axis, index, _ in reversed(along):
            rank = rank * len(axis.values) + np.where(rank % 2, len(axis.values) - 1 - index, index)
        order = np.lexsort((rank, number))
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(number[order])) + 1).tolist(), len(order)]):
            own, first = order[start:stop], order[start]
            fixed = {
                a.name: a.values[index[first]] for a, index in indexed if not a.path and index[first] >= 0
            }
            varied = {a.name: values[index[own]] for a, index, values in along if index[first] >= 0}
            yield Path(cells[own], fixed, varied)

    def points(self, cells: Integers) -> np.ndarray:
        """Each cell's identity: a sum of hashes of its values, so the rest of the grid has no say in it."""
        total = np.zeros(len(cells), dtype=np.uint64)
        for hashes, position in zip(self._hashes, self.positions(cells), strict=True):
            total += hashes[position]
        return (total >> np.uint64(1)).astype(np.int64)

    def cells(self, points: np.ndarray) -> Integers:
        """The inverse of `points`, with -1 for a point that is not in this grid."""
        known, cells = self._by_point
        at = np.minimum(np.searchsorted(known, points), len(known) - 1)
        return np.where(known[at] == points, cells[at], -1)

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    @cached_property
    def _listed_paths(self) -> Integers:
        assert self.listed is not None
        along = np.array([axis.path for axis in self.axes])[:, None]
        return np.unique(np.where(along, self.listed < 0, self.listed), axis=1, return_inverse=True)[
            1
        ].ravel()

    @cached_property
    def _hashes(self) -> list[np.ndarray]:
        # Position -1 picks the zero at the end.
        return [np.array([*(_hash(a, value) for value in a.values), 0], dtype=np.uint64) for a in self.axes]

    @cached_property
    def _by_point(self) -> tuple[np.ndarray, Integers]:
        points = self.points(np.arange(self.size))
        order = np.argsort(points)
        return points[order], order


def _hash(axis: Axis, value: Any) -> int:
    # To our models C=1 is C=1.0. To others it may not be: max_features=1 is one feature, and 1.0 is all.
    if axis.direction and isinstance(value, int | np.integer):
        value = float(value)
    return int.from_bytes(sha256(f"{axis.name}={identity(value)}".encode()).digest()[:8])
