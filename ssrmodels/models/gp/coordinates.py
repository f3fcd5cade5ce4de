"""Fitted maps from rows to blocks of coordinates. They hold only plain data, so that a fit can be stored."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.signal import savgol_filter

from ssrmodels.core.arrays import Flags, Floats, Integers
from ssrmodels.core.kernels import squared_distances
from ssrmodels.models.gp.covariance import Blocks
from ssrmodels.models.gp.wild import tamed

SOFT = 3.0
_NEAREST = 4


@dataclass(frozen=True, eq=False)
class Form:
    """Columns as one standardised block: "plain", by "rank", or as their "log".

    Past `low` and `high`, some way outside the labelled rows, a coordinate grows only as a logarithm does.
    """

    columns: Integers
    kind: str
    knots: Floats
    centre: Floats
    scale: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, X: Floats, known: Flags, columns: Integers, kind: str = "plain") -> Self:
        values, knots = X[:, columns], np.empty(0)
        if kind == "log":
            least = values.min()
            knots = np.array([least / 4, 0] if least > 0 else [0, np.quantile(values[values > 0], 0.25)])
        elif kind == "rank":
            distinct, counts = np.unique(values, return_counts=True)
            knots = np.array([distinct, np.cumsum(counts) - counts / 2])
        usual = tamed(_shaped(values, kind, knots))
        centre, span = usual.mean(axis=0), np.ptp(usual, axis=0)
        scale = span * ((usual - centre) / span).std(axis=0) * np.sqrt(len(columns))
        seen = (usual[known] - centre) / scale
        return cls(columns, kind, knots, centre, scale, seen.min(axis=0) - SOFT, seen.max(axis=0) + SOFT)

    def __call__(self, X: Floats) -> Blocks:
        u = (_shaped(X[:, self.columns], self.kind, self.knots) - self.centre) / self.scale
        return [_softened(u, self.low, self.high)]


@dataclass(frozen=True, eq=False)
class Treatment:
    """A spectrum's channels, after SNV if asked, and after a Savitzky-Golay derivative of some `order`."""

    columns: Integers
    snv: bool
    order: int
    window: int

    def __call__(self, X: Floats) -> Blocks:
        S = X[:, self.columns]
        if self.snv:
            S = S - S.mean(axis=1, keepdims=True)
            S /= S.std(axis=1, keepdims=True) + 1e-300
        return [savgol_filter(S, self.window, 2, deriv=self.order, axis=1) if self.order else S]


@dataclass(frozen=True, eq=False)
class Components:
    """Principal components of `source`'s block. Each of `loadings` makes a block, from the columns at its start."""

    source: Form | Treatment
    centre: Floats
    starts: Integers
    loadings: list[Floats]

    def __call__(self, X: Floats) -> Blocks:
        S = self.source(X)[0] - self.centre
        pairs = zip(self.starts, self.loadings, strict=True)
        return [_softened(S[:, start : start + len(M)] @ M, -8, 8) for start, M in pairs]


@dataclass(frozen=True, eq=False)
class Unrolled:
    """A row's place along a curve or a sheet, from those of its nearest `anchors`, and its distance from them."""

    source: Form
    stretch: Floats
    anchors: Floats
    places: Floats
    reach: float

    def __call__(self, X: Floats) -> Blocks:
        squared = squared_distances(self.source(X)[0] * self.stretch, self.anchors) / self.reach**2
        nearest = np.argpartition(squared, _NEAREST, axis=1)[:, :_NEAREST]
        squared = np.take_along_axis(squared, nearest, axis=1)
        weights = (squared + 1e-6) ** -2
        places = np.vecmat(weights / weights.sum(axis=1, keepdims=True), self.places[nearest])
        away = np.arcsinh(np.maximum(np.sqrt(squared.min(axis=1)) - 1, 0))
        return [*places.T[:, :, None], away[:, None]]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The blocks of some maps, side by side. Without a map, the rows as they are."""

    maps: list[Form | Components | Unrolled]

    def __call__(self, X: Floats) -> Blocks:
        return [block for each in self.maps for block in each(X)] or [X]


def _shaped(values: Floats, kind: str, knots: Floats) -> Floats:
    if kind == "log":
        return np.log(np.maximum(values, knots[0]) + knots[1])
    return np.interp(values, knots[0], knots[1]) if kind == "rank" else values


def _softened(u: Floats, low: Floats | float, high: Floats | float) -> Floats:
    inside = np.clip(u, low, high)
    return inside + np.arcsinh(u - inside)
