"""Choosing each unit's cell, from its cross-validation errors alone."""

import numpy as np
import pyarrow as pa

from ssrmodels.core.selection import contenders, is_first
from sweeps.plan.layout import Layout


def errors(table: pa.Table) -> np.ndarray:
    """`cv_mse`, with infinity for the cells that failed."""
    return table["cv_mse"].fill_null(np.inf).to_numpy()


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
