"""Where a stored parameter value lies on its axis of the grid."""

import numpy as np
import pandas as pd

from sweeps.store.manifest import AxisEntry, Value


def is_numeric(axis: AxisEntry) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in axis["values"])


def ascending(axis: AxisEntry) -> list[Value]:
    """The values in the order in which they are shown."""
    return sorted(axis["values"], key=float) if is_numeric(axis) else axis["values"]  # type: ignore[arg-type]


def positions(stored: pd.Series, values: list[Value]) -> np.ndarray:
    """The index in `values` of each stored value. sweep.json holds an infinite one as text."""
    index = {value: i for i, value in enumerate(values)}
    found = stored.to_numpy(dtype=object, na_value=None)
    return np.array([index[value if value in index else str(value)] for value in found], int)
