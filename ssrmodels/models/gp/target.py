"""The scales on which the target may be modelled: Box-Cox powers of it, each standardised."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from ssrmodels.core.arrays import Floats, Integers

POWERS = np.array([1.0, 0.75, 0.5, 0.25, 0.0])
PRIOR = np.array([0.5, 0.1, 0.12, 0.08, 0.2])
K = dict(top=1.5, fence=3.0)


def centre_and_scale(values: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column, once its wild values are drawn in."""
    tamed = np.clip(values, *fences(values))
    return tamed.mean(axis=0), (tamed - tamed[0]).std(axis=0)


def fences(values: Floats) -> tuple[Floats, Floats]:
    """The limits past which a column's value is wild. A column that is nearly constant has none."""
    ordered, cut = np.sort(values, axis=0), (len(values) + 12) // 20
    low, high = ordered[cut], ordered[-1 - cut]
    margin = np.where(high > low, K["fence"] * (high - low), np.inf)
    return low - margin, high + margin


@dataclass(frozen=True, eq=False)
class Warps:
    """z = (boxcox((y - origin) / unit, power) - centre) / scale, for each of `powers`.

    Past `top`, a little above the labels, the way back is a straight line, so that no far row is exponentiated.
    No value comes back below `floor`.
    """

    powers: Floats
    centres: Floats
    scales: Floats
    origin: float
    unit: float
    top: float = np.inf
    floor: float = -np.inf

    @classmethod
    def plain(cls, y: Floats) -> Self:
        """Only the standardised target."""
        return cls(np.ones(1), -np.ones(1), np.ones(1), y.mean(), y.std() or 1.0)

    @classmethod
    def of(cls, y: Floats) -> Self:
        centre, scale = centre_and_scale(y)
        if not scale:
            return cls(np.ones(1), -np.ones(1), np.ones(1), y[0], 1e-12 * abs(y[0]) or 1e-150)
        least = y.min()
        origin = 0.0 if least > 0 else least - (0.2 if least == 0 else 1) * scale
        unit = np.median(y) - origin
        centres, scales = centre_and_scale(boxcox((y[:, None] - origin) / unit, POWERS))
        tamed = np.clip(y, *fences(y))
        skewed = np.mean(((tamed - centre) / scale) ** 3) > 0
        floor = least / 2 if least >= 0 and skewed else -np.inf
        return cls(POWERS, centres, scales, origin, unit, K["top"] * (tamed.max() - origin) / unit, floor)

    def labels(self, y: Floats) -> tuple[Floats, Floats]:
        """z and log dz/dy, each of shape (powers, labels)."""
        v, powers, scales = (y - self.origin) / self.unit, self.powers[:, None], self.scales[:, None]
        if len(powers) == 1:
            return v[None], np.zeros((1, len(y)))
        return (boxcox(v, powers) - self.centres[:, None]) / scales, (powers - 1) * np.log(v) - np.log(scales)

    def back(self, z: Floats, which: Integers) -> Floats:
        """Values of y, from z of shape (draws, ...) and each draw's position in `powers`."""
        out = np.empty_like(z)
        for k in np.unique(which):
            power, t = self.powers[k], z[which == k] * self.scales[k] + self.centres[k]
            if power == 1:
                out[which == k] = t + 1
            else:
                edge = boxcox(self.top, power)
                inside = np.clip(t, -(1 - 1e-6) / power if power else -30, edge)
                out[which == k] = inv_boxcox(inside, power) + np.maximum(t - edge, 0) * self.top ** (
                    1 - power
                )
        return np.maximum(self.origin + self.unit * out, self.floor)
