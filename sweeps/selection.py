"""Choosing each unit's cell, from its cross-validation errors alone."""

import numpy as np
import pyarrow as pa

from ssrmodels.search import TIE
from sweeps.plan.layout import Layout


def errors(table: pa.Table) -> np.ndarray:
    """`cv_mse`, with infinity for the cells that failed."""
    return table["cv_mse"].fill_null(np.inf).to_numpy()


def contenders(unit: np.ndarray, cell: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The rows that could be selected, whatever other cells their units gain, in order of unit and cell.

    They are tied with their unit's least error, and better than every more regularised cell. If the unit
    gains no more cells, the first of them is the one selected.
    """
    if not len(unit):
        return np.empty(0, dtype=int)
    local = unit - unit.min()
    least = np.full(local.max() + 1, np.inf)
    np.minimum.at(least, local, error)
    tied = np.flatnonzero(error <= least[local] * (1 + TIE))
    tied = tied[np.lexsort((cell[tied], unit[tied]))]
    # Ranked so that a unit's errors all lie below the unit's before it, one running minimum serves all units.
    rank = np.unique(error[tied], return_inverse=True)[1] - local[tied] * len(tied)
    return tied[np.r_[True, rank[1:] < np.minimum.accumulate(rank)[:-1]]]


def is_first(unit: np.ndarray) -> np.ndarray:
    """Marks the first row of each unit, among rows in order of unit."""
    return np.diff(unit, prepend=-1) != 0


class Selector:
    """Selects as cells arrive, and meanwhile keeps only each unfinished unit's contenders.

    `lacking` counts the cells that each unit waits for.
    """

    def __init__(self, layout: Layout, lacking: np.ndarray) -> None:
        self._layout = layout
        self._lacking = lacking.copy()
        self._waiting: list[pa.Table] = []

    def add(self, cells: pa.Table, counted: bool = False) -> pa.Table:
        """The selected rows of the units that these cells complete. `counted` cells were never lacking."""
        places = self._layout.locate(cells)
        if not counted:
            np.subtract.at(self._lacking, places.unit, 1)
        rows = cells.take(contenders(places.unit, places.cell, errors(cells)))
        rows = pa.concat_tables([*self._waiting, rows], promote_options="default")
        places = self._layout.locate(rows)
        order = contenders(places.unit, places.cell, errors(rows))
        complete = self._lacking[places.unit[order]] == 0
        self._waiting = [rows.take(order[~complete])]
        return rows.take(order[complete & is_first(places.unit[order])])
