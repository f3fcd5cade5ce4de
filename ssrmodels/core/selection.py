"""The tie rule. A unit is a set of cells to choose among, and a lower cell is a more regularised one."""

from typing import Any

import numpy as np

from ssrmodels.core.arrays import Flags, Floats, Integers

# Errors within this share of the least are ties.
TIE = 1e-6


def tied(error: Any, least: Any) -> Any:
    """Whether errors tie with the least one, which a loss of the user's may make negative."""
    return error <= least + TIE * np.abs(least)


def best(errors: Floats) -> int:
    """The choice among one unit's cells, in their order. NaN marks a failed cell."""
    errors = np.where(np.isnan(errors), np.inf, errors)
    return int(np.argmax(tied(errors, errors.min())))


def contenders(unit: Integers, cell: Integers, error: Floats) -> Integers:
    """The rows that could be chosen, whatever other cells their units gain, in order of unit and cell.

    They tie with their unit's least error, and beat every more regularised cell that does. NaN or infinity
    marks a failed cell, and a unit whose cells all failed keeps its first.
    """
    if not len(unit):
        return np.empty(0, dtype=np.intp)
    local, error = unit - unit.min(), np.where(np.isnan(error), np.inf, error)
    least = np.full(local.max() + 1, np.inf)
    np.minimum.at(least, local, error)
    rows = np.flatnonzero(tied(error, least[local]))
    rows = rows[np.lexsort((cell[rows], unit[rows]))]
    # Ranked so that a unit's errors all lie below the unit's before it, one running minimum serves all units.
    rank = np.unique(error[rows], return_inverse=True)[1] - local[rows].astype(np.int64) * len(rows)
    return rows[np.append(True, rank[1:] < np.minimum.accumulate(rank)[:-1])]


def choose(unit: Integers, cell: Integers, error: Floats) -> Integers:
    """The chosen row of each unit, in order of unit."""
    rows = contenders(unit, cell, error)
    return rows[is_first(unit[rows])]


def is_first(unit: Integers) -> Flags:
    """Marks the first row of each unit, among rows in order of unit."""
    return np.diff(unit, prepend=-1) != 0
