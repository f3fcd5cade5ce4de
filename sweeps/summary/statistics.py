"""Paired tests within a data set, and rank tests across data sets.

`scipy.stats` takes longer to import than a table takes to make, so the t-test makes do with `scipy.special`.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike
from scipy import special

from ssrmodels.core.arrays import Floats
from ssrmodels.core.selection import TIE, tied

ALPHA = 0.05
POWER = 0.8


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


def differences(a: ArrayLike, b: ArrayLike) -> Floats:
    """a - b where both are finite, and 0 where they tie."""
    first, second = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    complete = np.isfinite(first) & np.isfinite(second)
    first, second = first[complete], second[complete]
    return np.where(tied(np.maximum(first, second), np.minimum(first, second)), 0.0, first - second)


def paired(a: ArrayLike, b: ArrayLike, overlap: float = 0.0, alpha: float = ALPHA) -> Paired:
    """Student's paired t-test of a - b, over the pairs in which both are finite.

        se² = (1/n + overlap) sd²

    `overlap` is 0 for independent replications. For repeated splits of the same rows it is
    n_test / n_train, which gives the corrected resampled t-test of Nadeau and Bengio.
    The interval and p are NaN when there is no spread to test against.
    """
    d = differences(a, b)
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


def wilcoxon(d: Floats) -> tuple[float, float]:
    """The signed-rank test's p, and the side of zero on which the ranks lie. Zeros are left out."""
    d = d[d != 0]
    if not len(d):
        return 1.0, 0.0
    return float(scipy.stats.wilcoxon(d).pvalue), float(np.sign(np.sign(d) @ scipy.stats.rankdata(abs(d))))


def mean_and_error(values: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and its standard error. NaN is left out, and infinity is not."""
    columns = pd.DataFrame(values)
    with np.errstate(invalid="ignore"):
        return columns.mean().to_numpy(), columns.sem().to_numpy()


def holm(p: ArrayLike) -> Floats:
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


def ranks(losses: Floats) -> Floats:
    """1 for the least. Ties share the mean of their places, and are runs of close neighbours."""
    order = np.argsort(losses)
    level = np.empty(len(order))
    level[order] = np.cumsum(np.append(False, ~tied(losses[order][1:], losses[order][:-1])))
    return pd.Series(level).rank().to_numpy()


def friedman(ranked: Floats) -> tuple[float, float]:
    """χ² and p, for ranks of shape (independent data sets, methods). Of two methods it is the sign test."""
    if not np.ptp(ranked, axis=1).any():
        return 0.0, 1.0
    if ranked.shape[1] == 2:
        return tuple(scipy.stats.chisquare((ranked == 1).sum(axis=0)))
    return tuple(scipy.stats.friedmanchisquare(*ranked.T))


def critical_difference(blocks: int, methods: int) -> float:
    """Mean ranks that are further apart than this differ by Nemenyi's test."""
    spread = math.sqrt(methods * (methods + 1) / (12 * blocks))
    return float(scipy.stats.studentized_range.ppf(1 - ALPHA, methods, np.inf)) * spread
