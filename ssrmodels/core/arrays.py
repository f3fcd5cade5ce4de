"""The array types that pass between modules, and how sample weights are read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]


def weights(sample_weight: Any, y: Floats) -> Floats:
    """A weight for each row. It belongs to the label, so an unlabelled row gets 0 whatever was given."""
    known = ~np.isnan(y)
    if sample_weight is None:
        return known.astype(float)
    given: Floats = np.ma.filled(np.ma.asarray(sample_weight, dtype=float), np.nan)
    if given.shape not in ((), y.shape):
        raise ValueError(
            f"sample_weight must have one value for each of {len(y)} rows, not shape {given.shape}."
        )
    weight = np.where(known, given, 0.0)
    for row in np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))[:1]:
        raise ValueError(
            f"sample_weight must be finite and not negative. It is {weight[row]:g} in row {row}."
        )
    if not weight.any():
        raise ValueError("Every labelled row has a sample weight of zero.")
    # A share this small changes no fit, and the twins, which divide by it, would lose a smaller one to rounding.
    return np.where(weight > 0, np.maximum(weight, 1e-20 * weight.max()), 0.0)
