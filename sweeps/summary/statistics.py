"""Paired tests within a data set, and rank tests across data sets.

The distributions come from `scipy.special`, because importing `scipy.stats` takes longer than a table does.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05
POWER = 0.8
# Two solvers, or two models that reduce to each other, agree to about this relative difference.
TIE = 1e-6


@dataclass(frozen=True)
class Paired:
    """The mean of a - b over complete pairs. `below`, `ties` and `above` count a < b, a = b and a > b."""

    difference: float
    sd: float
    se: float
    lower: float
    upper: float
    p: float
    pairs: int
    below: int
    ties: int
    above: int


def paired(a: ArrayLike, b: ArrayLike, overlap: float = 0.0, alpha: float = ALPHA) -> Paired:
    """Student's paired t-test of a - b, over the pairs in which both are finite.

        se² = (1/n + overlap) sd²

    `overlap` is 0 for independent replications. For repeated splits of the same rows it is
    n_test / n_train, which gives the corrected resampled t-test of Nadeau and Bengio.
    The interval and p are NaN when there is no spread to test against.
    """
    first, second = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    complete = np.isfinite(first) & np.isfinite(second)
    first, second = first[complete], second[complete]
    d = first - second
    d[np.abs(d) <= TIE * np.maximum(np.abs(first), np.abs(second))] = 0.0
    n = len(d)
    mean = float(d.mean()) if n else math.nan
    sd = float(d.std(ddof=1)) if n > 1 else math.nan
    se = half = p = math.nan
    if n > 1 and not d.any():
        se, half, p = 0.0, 0.0, 1.0
    # The same difference every time means that the replications were copies, which is no evidence.
    elif sd > TIE * abs(mean):
        se = sd * math.sqrt(1 / n + overlap)
        half = se * float(special.stdtrit(n - 1, 1 - alpha / 2))
        p = 2 * float(special.stdtr(n - 1, -abs(mean) / se))
    counts = int((d < 0).sum()), int((d == 0).sum()), int((d > 0).sum())
    return Paired(mean, sd, se, mean - half, mean + half, p, n, *counts)


def mean_and_error(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's mean and its standard error, leaving out NaN. They need one value, and two."""
    n = np.isfinite(values).sum(axis=0)
    mean = np.nansum(values, axis=0) / np.where(n > 0, n, np.nan)
    return mean, np.sqrt(np.nansum((values - mean) ** 2, axis=0) / np.where(n > 1, n * (n - 1), np.nan))


def holm(p: ArrayLike) -> NDArray[np.float64]:
    """Holm's adjusted p-values. A NaN stays NaN, and does not count as a test."""
    values = np.asarray(p, dtype=float)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)))
    return adjusted


def replications_needed(difference: float, sd: float, overlap: float = 0.0, alpha: float = ALPHA) -> float:
    """The least n at which `paired` has 80% power, if this difference and sd are the true ones.

    Infinite when no n does: however many splits are drawn, their se stays above sd √overlap.
    """

    def enough(n: float) -> bool:
        t = special.stdtrit(n - 1, 1 - alpha / 2) + special.stdtrit(n - 1, POWER)
        return bool(abs(difference) >= t * sd * math.sqrt(1 / n + overlap))

    low, high = 1, 2**40
    if not enough(high):
        return math.inf
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def ranks(losses: ArrayLike) -> NDArray[np.float64]:
    """Ranks along the last axis: 1 for the least, with ties sharing the mean of their places."""
    values = np.asarray(losses, dtype=float)
    ordered = np.sort(values, axis=-1)
    # Ties are runs of close neighbours, which keeps "tied with" transitive.
    steps = ~np.isclose(ordered[..., 1:], ordered[..., :-1], rtol=TIE, atol=0)
    level = (steps[..., None, :] & (ordered[..., None, 1:] <= values[..., :, None])).sum(axis=-1)
    own, other = level[..., :, None], level[..., None, :]
    return (other < own).sum(axis=-1) + ((other == own).sum(axis=-1) + 1) / 2


@dataclass(frozen=True)
class Friedman:
    """Mean ranks that differ by more than `critical_difference` differ by Nemenyi's test."""

    mean_ranks: NDArray[np.float64]
    blocks: int
    statistic: float
    p: float
    critical_difference: float


def friedman(losses: ArrayLike) -> Friedman:
    """Friedman's test, corrected for ties, on losses of shape (independent data sets, methods)."""
    r = ranks(losses)
    n, k = r.shape
    centred = r - (k + 1) / 2
    spread = float((centred**2).sum())
    statistic = (k - 1) * float((centred.sum(axis=0) ** 2).sum()) / spread if spread else 0.0
    critical = _range_quantile(k) * math.sqrt(k * (k + 1) / (12 * n))
    return Friedman(r.mean(axis=0), n, statistic, float(special.chdtrc(k - 1, statistic)), critical)


def _range_quantile(k: int) -> float:
    """The 95% point of the range of k standard normals, from P(q) = k ∫ φ(z) (Φ(z + q) - Φ(z))^(k-1) dz."""
    z, q = np.linspace(-8, 8, 161), np.linspace(2, 9, 1401)
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    inside = special.ndtr(z + q[:, None]) - special.ndtr(z)
    return float(np.interp(1 - ALPHA, k * np.trapezoid(density * inside ** (k - 1), z), q))
