"""Numbers for a sweep's cells, so that millions of them can be tracked, and selected from, in arrays.

A unit is one method on one replication of one data set: the cells among which selection chooses.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssrmodels.core.grid import Axis, Grid
from ssrmodels.core.identity import plain
from ssrmodels.core.selection import contenders, is_first
from sweeps.errors import SweepError
from sweeps.store.manifest import ColumnEntry, Value
from sweeps.store.schema import column_of, floats, typed

MOST_CELLS = 500_000_000
MOST_CELLS_IN_A_GRID = 10_000_000
MOST_UNITS = 10_000_000


@dataclass(frozen=True)
class Places:
    """For each row of a table: its unit, its cell within the grid, its number among all cells, and its loss.

    They mean something only where `active`, which is false for a row outside the sweep's definition.
    The loss is NaN if the cell failed, or is older than its column.
    """

    active: np.ndarray
    unit: np.ndarray
    cell: np.ndarray
    number: np.ndarray
    loss: np.ndarray


class Layout:
    """Units and cells are numbered by data set, then method, then replication. `losses` are what each selects on."""

    def __init__(
        self, replications: Mapping[str, int], grids: Mapping[str, Grid], losses: Sequence[str]
    ) -> None:
        self.losses = losses
        self.datasets, self.methods, self.grids = list(replications), list(grids), list(grids.values())
        self.n_units = sum(replications.values()) * len(grids)
        self.n_cells = sum(replications.values()) * sum(grid.size for grid in self.grids)
        for count, most, what in (
            (max(grid.size for grid in self.grids), MOST_CELLS_IN_A_GRID, "points in one grid"),
            (self.n_units, MOST_UNITS, "combinations of data set, method and replication"),
            (self.n_cells, MOST_CELLS, "cells"),
        ):
            if count > most:
                raise SweepError(f"This sweep has {count:,} {what}, and the limit is {most:,}. Cut it down.")
        self.replications = np.array(list(replications.values()))
        self.sizes = np.array([grid.size for grid in self.grids])
        self.first_unit = _starts(np.outer(self.replications, np.ones_like(self.sizes)))
        self._first_cell = _starts(np.outer(self.replications, self.sizes))

    def unit_sizes(self) -> np.ndarray:
        """The number of cells in each unit."""
        return np.concatenate([np.repeat(self.sizes, count) for count in self.replications])

    def first_cell(self, dataset: Any, method: Any, replication: Any) -> Any:
        return self._first_cell[dataset, method] + replication * self.sizes[method]

    def view(self, flags: np.ndarray, dataset: int, method: int) -> np.ndarray:
        """Of an array over all cells, one data set's and method's part, as (replications, grid)."""
        start, shape = self._first_cell[dataset, method], (self.replications[dataset], self.sizes[method])
        return flags[start : start + shape[0] * shape[1]].reshape(shape)

    def locate(self, table: pa.Table) -> Places:
        dataset, method = codes(table["dataset"], self.datasets), codes(table["method"], self.methods)
        replication, points = table["replication"].to_numpy(), table["point"].to_numpy()
        cell, loss = np.full(len(table), -1), np.full(len(table), np.nan)
        columns = {name: floats(table, name) for name in set(self.losses)}
        for number in np.flatnonzero(np.bincount(method + 1)[1:]).tolist():
            rows = method == number
            cell[rows], loss[rows] = (
                self.grids[number].cells(points[rows]),
                columns[self.losses[number]][rows],
            )
        return Places(
            active=(dataset >= 0) & (cell >= 0) & (replication < self.replications[dataset]),
            unit=self.first_unit[dataset, method] + replication,
            cell=cell,
            number=self.first_cell(dataset, method, replication) + cell,
            loss=loss,
        )

    def contenders(self, cells: pa.Table) -> pa.Table:
        """The rows that could be selected, whatever other cells their units gain, in order of unit and cell."""
        places = self.locate(cells)
        return cells.take(contenders(places.unit, places.cell, places.loss))


class Selector:
    """Selects among trials' contenders as they arrive. `lacking` counts the cells that each unit waits for."""

    def __init__(self, layout: Layout, lacking: np.ndarray) -> None:
        self._layout = layout
        self.lacking = lacking.copy()
        self._waiting: list[pa.Table] = []

    def add(self, rows: Sequence[pa.Table]) -> pa.Table:
        """The selected rows of the units that lack nothing. The others' contenders are kept."""
        kept = self._layout.contenders(pa.concat_tables([*self._waiting, *rows], promote_options="default"))
        unit = self._layout.locate(kept).unit
        complete = self.lacking[unit] == 0
        self._waiting = [kept.filter(~complete)]
        return kept.filter(complete & is_first(unit))


def held(axis: Axis) -> list[Value]:
    """An axis's values as a column can hold them. Where 1 and 1.0 are both there, only text tells them apart."""
    values = [plain(value) for value in axis.values]
    return [v if v is None else str(v) for v in values] if len(set(values)) < len(values) else values


def parameters(grid: Grid, cells: np.ndarray, columns: Mapping[str, ColumnEntry]) -> dict[str, pa.Array]:
    """The columns that hold some cells' values."""
    found = {}
    for axis, positions in zip(grid.axes, grid.positions(cells), strict=True):
        column = column_of(columns, "parameter", axis.name)
        # Where a grid in a list lacks the parameter, the position is -1.
        values = typed([*held(axis), None], columns[column]["type"])
        found[column] = values.take(positions % len(values))
    return found


def codes(column: pa.ChunkedArray, names: Sequence[str]) -> np.ndarray:
    """The position of each text in `names`, or -1."""
    wanted = pa.array(names, pa.string())
    found = [np.empty(0, dtype=np.int32)]
    for chunk in column.chunks:
        if isinstance(chunk, pa.DictionaryArray):
            positions = pc.index_in(chunk.dictionary, wanted).take(chunk.indices)
        else:
            positions = pc.index_in(chunk, wanted)
        found.append(positions.fill_null(-1).to_numpy())
    return np.concatenate(found)


def _starts(counts: np.ndarray) -> np.ndarray:
    return counts.cumsum().reshape(counts.shape) - counts
