"""Columns that would give a wrong result in silence: the target in disguise, and numbers that stand for gaps."""

import re

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.readers.table import Table, fold

_GAP_MARK = re.compile(r"-?99+(\.9+)?|-[1-9]00+|.*e\+\d+")


def refuse_gap_marks(table: Table, name: str, values: np.ndarray) -> None:
    """Stop at a number such as -999 that stands far from the rest of its column, as loggers write for a gap."""
    for extreme in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if not _GAP_MARK.fullmatch(mark := str(extreme).removesuffix(".0")):
            continue
        rows, others = np.flatnonzero(values == extreme), values[np.isfinite(values) & (values != extreme)]
        if len(np.unique(others)) > 4 and (
            extreme < 0 <= others.min() or np.abs(others - extreme).min() > 2 * np.ptp(others)
        ):
            raise SweepError(
                f"{table.place(rows[0], name)}: {mark} looks like a mark for a gap, as the other values run from "
                f"{others.min():g} to {others.max():g}. Pass --missing {mark} if it is one, or else --keep {name!r}."
            )


def copies_target(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether x is the target again: in other units, as a logarithm, or rounded."""
    both = ~np.isnan(x) & ~np.isnan(y)
    x, y = x[both], y[both]
    if len(x) < 5 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    if np.array_equal(x, y):
        return True
    pairs = [(x, y), (x, np.log(y))] if y.min() > 0 else [(x, y)]
    pairs += [(np.log(x), y)] if x.min() > 0 else []
    fits = [np.corrcoef(a, b)[0, 1] ** 2 for a, b in pairs]
    if max(fits) > 1 - 1e-6:
        return len(np.unique(y)) > 2
    # Rounding moves no value by more than half of the last digit kept.
    step = max(_last_digit(x), _last_digit(y)) if fits[0] > 0.9 else 0
    return bool(np.abs(x - y).max() <= step * 0.500001)


def _last_digit(values: np.ndarray) -> float:
    return next((10.0**-d for d in range(9) if np.allclose(values, values.round(d), rtol=1e-13, atol=0)), 0)


def bins_target(name: str, words: pd.Series, target: str, y: np.ndarray) -> bool:
    """Whether classes named after the target, such as "Oil" beside "Oil %", are ranges of its values."""
    if not (fold(name) in fold(target) or fold(target) in fold(name)) or min(len(name), len(target)) < 3:
        return False
    ranges = pd.Series(y).groupby(words).agg(["min", "max"]).dropna().sort_values("min").to_numpy()
    return len(ranges) > 1 and bool(np.all(ranges[:-1, 1] <= ranges[1:, 0]))


def repeats(name: str, target: str, how: str) -> SweepError:
    return SweepError(
        f"The column {name!r} {how} the target {target!r}, which would make every model look good. "
        f"Leave it out with --drop {name!r}, or pass --keep {name!r} if it really is known beforehand."
    )
