"""The scales on which the target may be modelled: Box-Cox powers of it, each standardised."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from ssrmodels.core.arrays import Floats, Integers
from ssrmodels.models.gp.wild import tamed

POWERS = np.array([1.0, 0.75, 0.5, 0.25, 0.0])
CHANCES = np.array([0.5, 0.1, 0.12, 0.08, 0.2])
TOP, FENCE = 1.5, 1.0


@dataclass(frozen=True, eq=False)
class Warps:
    """z = (boxcox(v, power) - centre) / scale, where v = (y - origin) / unit, for each of `powers`.

    Past v = `top`, somewhat above the labels, the way back is a straight line, so that no far row's prediction is
    exponentiated. No value comes back below `floor`.
    """

    powers: Floats
    centres: Floats
    scales: Floats
    origin: float
    unit: float
    top: float = np.inf
    floor: float = -np.inf

    @classmethod
    def straight(cls, centre: float, scale: float) -> Self:
        return cls(np.ones(1), -np.ones(1), np.ones(1), centre, scale)

    @classmethod
    def of(cls, y: Floats) -> Self:
        least, usual = y.min(), tamed(y, FENCE)
        if least == y.max():
            return cls.straight(least, 1e-12 * abs(least) or 1e-100)
        span = np.ptp(usual)
        unusual = (usual - usual.mean()) / span
        origin = 0.0 if least > 0 else least - (0.2 if least == 0 else 1) * span * unusual.std()
        unit = np.median(y) - origin
        warped = tamed(boxcox((y[:, None] - origin) / unit, POWERS), FENCE)
        # Zero is taken for a bound only if the labels are skewed as a bound skews them.
        bounded = least >= 0 and np.mean(unusual**3) > 0
        floor = least / 100 if bounded else -np.inf
        top = TOP * np.exp(warped[:, -1].max())
        return cls(POWERS, warped.mean(axis=0), warped.std(axis=0), origin, unit, top, floor)

    def labels(self, y: Floats) -> tuple[Floats, Floats]:
        """z and log dz/dv, each of shape (powers, labels)."""
        v = np.clip((y - self.origin) / self.unit, 1e-300, self.top)
        return self.forth(y), (self.powers[:, None] - 1) * np.log(v) - np.log(self.scales)[:, None]

    def forth(self, y: Floats) -> Floats:
        """z, of shape (powers, values)."""
        v = (y - self.origin) / self.unit
        inside, beyond = np.clip(v, 1e-300, self.top), np.maximum(v - self.top, 0)
        t = [v - 1 if p == 1 else boxcox(inside, p) + beyond * self.top ** (p - 1) for p in self.powers]
        return (t - self.centres[:, None]) / self.scales[:, None]

    def back(self, z: Floats, which: Integers) -> Floats:
        """Values of y, from z of shape (draws, ...) and each draw's position in `powers`."""
        v = np.empty_like(z)
        for k in np.unique(which):
            p, t = self.powers[k], z[which == k] * self.scales[k] + self.centres[k]
            if p == 1:
                v[which == k] = t + 1
            else:
                edge = boxcox(self.top, p)
                inside = np.clip(t, -(1 - 1e-9) / p if p else -600, edge)
                v[which == k] = inv_boxcox(inside, p) + np.maximum(t - edge, 0) * self.top ** (1 - p)
        return np.maximum(self.origin + self.unit * v, self.floor)
