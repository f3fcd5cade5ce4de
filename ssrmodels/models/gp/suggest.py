"""Which rows to label next: those that most lower the variance left in the pool, across the drawn kernels."""

from typing import Any

import numpy as np

from ssrmodels.core.arrays import Integers
from ssrmodels.models.gp.average import GPAverage


def rows_to_label(
    X: Any,
    y: Any,
    count: int,
    groups: Any = None,
    candidates: Any = None,
    spectrum: Any = "auto",
    random_state: Any = 0,
) -> Integers:
    """The positions of up to `count` unlabelled rows, best first."""
    X, y = np.asarray(X, dtype=float), np.array(y, dtype=float)
    known = ~np.isnan(y)
    pool = np.flatnonzero(~known if candidates is None else ~known & np.asarray(candidates))[:1000]
    groups = np.arange(len(y)) if groups is None else np.asarray(groups)
    if known.sum() < 3:
        y[:3] = 0, 1, -1
    model = GPAverage(spectrum, 12, random_state).fit(X, y)
    parts = []
    for part in model._parts:
        blocks = part.blocks(X[pool])
        white = part.kernels(blocks, part.centres) @ part.whiteners.mT
        parts.append(part.kernels(blocks, blocks) - white @ white.mT)
    left, chosen, free = np.concatenate(parts), [], ~np.isin(groups[pool], groups[known])
    while len(chosen) < count and free.any():
        variance = np.einsum("dii->di", left) + model._noise
        gain = (model._scale * np.vecdot(left, left) / variance).sum(axis=0)
        best = np.where(free, gain, -1).argmax()
        chosen.append(best)
        free &= groups[pool] != groups[pool[best]]
        left -= left[:, best, :, None] * (left[:, best] / variance[:, [best]])[:, None]
    return pool[chosen]
