"""What would give a wrong result in silence: ids, the target in disguise, marks for gaps, and wild values."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.readers.table import Table, fold

_ID = re.compile(
    r"(.* )?(id|identifier|uuid|barcode)( (no|nr|number|code|#))?|id [a-z ]+"
    r"|(sample|specimen|record|serial|row) ?(id|no|nr|number|name|code|#)?"
)
# These also name real quantities (NO, a refractive index), so their values must look like ids too.
_MAYBE_ID = re.compile(r"no|nr|num|number|#|index|idx|code|key|obs|case|(unnamed:|column) \d+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = rf"(?i)\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?:\d\d|\d\d?[-. ]+{_MONTH}[-., ]+\d|{_MONTH}[-. ]+\d"
_GAP_MARK = re.compile(r"-?99+(\.9+)?|-[1-9]00+|.*e\+\d+")


def is_id(table: Table, name: str) -> bool:
    cells = table.columns[name]
    is_first = name == next(iter(table.columns))
    head = [str(cell) for cell in cells[:20].to_pylist() if cell not in ("", None)]
    if _ID.fullmatch(_spaced(name)):
        return True
    # Most columns hold measurements, which this settles at a glance.
    if any(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", cell) for cell in head):
        return False
    words = table.words(name)
    if words.isna().any() or words.nunique() < 0.95 * len(words):
        return False
    if not table.is_numeric(name):
        return len(words) > 3 and not words.str.contains(DATE).all()
    if not words.str.fullmatch(r"\d+").all():
        return is_first and bool(words.str.fullmatch(r"\d+[A-Za-z]?").all())
    values = words.astype(float).to_numpy()
    dense = np.ptp(values) < 2 * len(values) and (len(values) >= 20 or np.all(np.abs(np.diff(values)) == 1))
    serial = is_first and table.width is not None and np.median(values) >= 1e5
    return bool(dense or serial or _MAYBE_ID.fullmatch(_spaced(name)))


def best_id(table: Table, ids: Sequence[str]) -> str:
    """Of the ids that tell most rows apart, a name says more than a row number does."""
    return min(
        ids, key=lambda n: (-table.words(n).nunique(), not _ID.fullmatch(_spaced(n)), table.is_numeric(n))
    )


def _spaced(name: str) -> str:
    """SampleID and sample_id as "sample id"."""
    return fold(re.sub(r"(?<=[a-z])(?=I[Dd]\b|No\b|Name\b)|[_.-]", " ", name))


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


def refuse_stray_zeros(table: Table, name: str, values: np.ndarray, apart: float) -> None:
    """Stop at a pile of 0, -1 or -9, as people type for "not measured", that is `apart` deviations from the rest."""
    for mark in (0, -1, -9):
        if len(rows := np.flatnonzero(values == mark)) < 2:
            continue
        others = values[np.isfinite(values) & (values != mark)]
        if len(np.unique(others)) < 5 or others.min() < mark < others.max():
            continue
        if np.abs(others - mark).min() > apart * others.std() or (
            mark < 0 < others.min() and np.any(others % 1)
        ):
            raise SweepError(
                f"{table.place(rows[0], name)}: {mark} looks like a mark for a gap, as it fills {len(rows)} rows "
                f"and the other values run from {others.min():g} to {others.max():g}. Clear those cells, or pass "
                f"--missing {mark} if no column has a real {mark}. If they were measured, pass --keep {name!r}."
            )


def wild_values(X: np.ndarray) -> dict[int, int]:
    """The rows with a value far beyond the rest of its column, as by a slipped decimal point, and that column."""
    found: dict[int, int] = {}
    for j, column in enumerate(X.T):
        values = np.sort(column[np.isfinite(column)])
        ends = min(2, len(values) // 12) + len(values) // 100
        core = values[ends : len(values) - ends]
        if np.count_nonzero(np.diff(core)) < 8:
            continue
        low, high = core[0] - 2 * np.ptp(core), core[-1] + 2 * np.ptp(core)
        if core[0] >= 0:
            # The long tail of a skewed column is ordinary on a logarithmic scale.
            high = max(high, core[-1] * np.sqrt(core[-1] / core[core > 0][0]))
        found |= dict.fromkeys(np.flatnonzero((column < low) | (column > high)).tolist(), j)
    return found


def bins_target(name: str, words: pd.Series, target: str, y: np.ndarray) -> bool:
    """Whether classes named after the target, such as "Oil" beside "Oil %", are ranges of its values."""
    if not (fold(name) in fold(target) or fold(target) in fold(name)) or min(len(name), len(target)) < 3:
        return False
    ranges = pd.Series(y).groupby(words).agg(["min", "max"]).dropna().sort_values("min").to_numpy()
    return len(ranges) > 1 and bool(np.all(ranges[:-1, 1] <= ranges[1:, 0]))


def leak_error(name: str, target: str, how: str) -> SweepError:
    return SweepError(
        f"The column {name!r} {how} the target {target!r}, which would make every model look good. "
        f"Leave it out with --drop {name!r}, or pass --keep {name!r} if it really is known beforehand."
    )
