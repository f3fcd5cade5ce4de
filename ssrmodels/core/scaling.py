"""Standardisation, for models, searches and data sets alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ssrmodels.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Scaling:
    """Subtract `centre`, and divide by `spread`."""

    centre: Any = 0.0
    spread: Any = 1.0

    @classmethod
    def of(cls, values: Floats, axis: int = 0, where: Any = True, weight: Floats | None = None) -> Scaling:
        if weight is None:
            centre, spread = values.mean(axis, where=where), values.std(axis, where=where)
        else:
            shares = np.broadcast_to(weight * where, values.shape)
            centre = np.average(values, axis, shares)
            spread = np.sqrt(np.average(np.square(values - np.expand_dims(centre, axis)), axis, shares))
        # What is constant but for rounding stays constant.
        return cls(centre, np.where(spread > 1e-13 * np.abs(centre), spread, 1.0))

    def apply(self, values: Floats) -> Floats:
        return (values - self.centre) / self.spread

    def undo(self, values: Floats, split: Any = -1) -> Floats:
        """Back to the user's units, for targets that were scaled split by split."""
        return values * self.spread[split] + self.centre[split]
