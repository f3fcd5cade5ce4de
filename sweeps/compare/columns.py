"""Which column is the target, the id or the group, which are features, and why the others are not."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.compare.features import Feature, categories
from sweeps.compare.request import Request
from sweeps.errors import SweepError
from sweeps.readers.table import Table, fold, some

MAX_CATEGORIES = 50

_ID = re.compile(r"(.* )?(id|uuid|barcode)|(sample|specimen|record|serial|row)( (no|nr|number|name|code|#))?")
# These also name real quantities (NO, a refractive index), so their values must look like ids too.
_MAYBE_ID = re.compile(r"no|nr|num|number|#|index|idx|code|key|obs|case|(unnamed:|column) \d+")
_GAP_MARK = re.compile(r"-?99+(\.9+)?|-[1-9]00+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"(?i)\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?:\d\d|\d\d?[-. ]+{_MONTH}[-., ]+\d|{_MONTH}[-. ]+\d"


@dataclass(frozen=True)
class Roles:
    """`left_out` maps a column to the reason. `y` is the target's values, NaN where unlabelled.

    `ids` lists every column that names rows or samples, and `id` is the one that the predictions carry.
    """

    target: str
    y: np.ndarray
    id: str | None
    ids: tuple[str, ...]
    group: str | None
    features: tuple[Feature, ...]
    left_out: dict[str, str]


def assign_roles(table: Table, request: Request) -> Roles:
    target = table.find(request.target)
    kept, as_text = set(_expand(table, request.keep)), set(_expand(table, request.text))
    y = _target_values(table, target)
    if target not in kept:
        _refuse_gap_marks(table, target, y)
    id_column, group = (None if name is None else table.find(name) for name in (request.id, request.group))
    if target in (id_column, group):
        raise SweepError(f"The target {target!r} cannot also be the id or the group.")
    named = {table.lookup(name) for name in request.features}
    wanted = {*_expand(table, request.features), *kept} if request.features else set(table.names)
    dropped = set(_expand(table, request.drop))
    asked = kept | named | as_text
    no_ids = asked | dropped

    features, left_out, ids = [], {}, [id_column] if id_column else []
    for name in table.names:
        if name in (target, id_column, group):
            continue
        is_id = name not in no_ids and _is_id(table, name)
        ids += [name] * is_id
        if name in dropped or name not in wanted:
            left_out[name] = "as asked"
        elif is_id:
            left_out[name] = "a row number or an id"
        elif name in as_text or not table.is_numeric(name):
            words = categories(table, name)
            if name not in kept and _bins_target(name, words, target, y):
                raise _repeats(name, target, "sorts the rows into classes of")
            if reason := _unusable(words, y, name in kept) or _no_categories(name, words, name in asked):
                left_out[name] = reason
            else:
                features.append(Feature(name, tuple(sorted(words.dropna().unique()))))
        elif reason := _unusable_numbers(table, name, target, y, name in kept):
            left_out[name] = reason
        else:
            features.append(Feature(name))

    if not features:
        reasons = some([f"{name} ({reason})" for name, reason in left_out.items()]) or "there are no others"
        raise SweepError(f"No column is left to predict {target!r} from: {reasons}. --keep forces one in.")
    if id_column is None and ids:
        # Of the ids that tell rows apart, a name says more than a row number does.
        id_column = min(
            ids,
            key=lambda name: (
                -table.words(name).nunique(),
                not _ID.fullmatch(_spaced(name)),
                table.is_numeric(name),
            ),
        )
        del left_out[id_column]
    return Roles(target, y, id_column, tuple(ids), group, tuple(features), left_out)


def _target_values(table: Table, target: str) -> np.ndarray:
    if not table.is_numeric(target) and target not in table.declared:
        words = table.words(target).dropna()
        alike = [name for name in table.names if fold(target) in fold(name) and table.is_numeric(name)]
        hint = f" Did you mean {alike[0]!r}?" if alike else ""
        raise SweepError(
            f"{table.place(words.index[0], target)}: {words.iloc[0]!r} is not a number. The target must hold "
            f"numbers, with a blank wherever the value is unknown.{hint}"
        )
    y = table.numbers(target)
    if len(values := np.unique(y[~np.isnan(y)])) < 2:
        found = f"is always {values[0]:g}" if len(values) else "is empty"
        raise SweepError(f"The target {target!r} {found}, so there is nothing to learn from.")
    return y


def _expand(table: Table, choices: Sequence[str]) -> list[str]:
    """The columns meant by names, lists (a,b), ranges (first:last) and patterns (abs_*)."""
    names, found = table.names, []
    for choice in choices:
        for part in [choice] if table.lookup(choice) else map(str.strip, choice.split(",")):
            if table.lookup(part) is None and ":" in part:
                first, last = sorted(names.index(table.find(end.strip())) for end in part.split(":", 1))
                found += names[first : last + 1]
            else:
                pattern = (
                    [] if table.lookup(part) else [n for n in names if fnmatch.fnmatch(fold(n), fold(part))]
                )
                found += pattern or [table.find(part)]
    return found


def _spaced(name: str) -> str:
    """SampleID and sample_id as "sample id"."""
    return fold(re.sub(r"(?<=[a-z])(?=I[Dd]\b|No\b|Name\b)|[_.-]", " ", name))


def _is_id(table: Table, name: str) -> bool:
    cells = table.columns[name]
    is_first = name == next(iter(table.columns))
    head = [str(cell) for cell in cells[:20].to_pylist() if cell not in ("", None)]
    # Most columns hold measurements, which this settles at a glance.
    if any(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", cell) for cell in head) and _spaced(name) != "id":
        return False
    if _ID.fullmatch(_spaced(name)) or _spaced(name).replace(" ", "") == "sampleid":
        return True
    words = table.words(name)
    if words.isna().any() or words.nunique() < 0.95 * len(words):
        return False
    if not table.is_numeric(name):
        return len(words) > 3 and not words.str.contains(_DATE).all()
    if not words.str.fullmatch(r"\d+").all():
        return is_first and bool(words.str.fullmatch(r"\d+[A-Za-z]?").all())
    values = words.astype(float).to_numpy()
    dense = np.ptp(values) < 2 * len(values) and (len(values) >= 20 or np.all(np.abs(np.diff(values)) == 1))
    serial = is_first and table.width is not None and np.median(values) >= 1e5
    return bool(dense or serial or _MAYBE_ID.fullmatch(_spaced(name)))


def _unusable(values: pd.Series, y: np.ndarray, kept: bool) -> str | None:
    filled, labelled = values.notna().to_numpy(), ~np.isnan(y)
    if not filled[labelled].any():
        return "blank on every labelled row" if filled.any() else "empty"
    if kept:
        return None
    if filled[labelled].mean() < 0.5:
        return "mostly blank on the labelled rows"
    if not labelled.all() and filled[~labelled].mean() < 0.5:
        return "filled on labelled rows, but mostly blank on the others"
    return "constant" if values.nunique() == 1 else None


def _unusable_numbers(table: Table, name: str, target: str, y: np.ndarray, kept: bool) -> str | None:
    try:
        values = table.numbers(name, or_text=True)
    except SweepError:
        # A word such as "<LOD" does not matter in an assay that is left out anyway.
        if reason := _unusable(table.words(name), y, kept):
            return reason
        raise
    if not kept and _copies_target(values, y):
        raise _repeats(name, target, "repeats")
    reason = _unusable(pd.Series(values), y, kept)
    if not (kept or reason):
        _refuse_gap_marks(table, name, values)
    return reason


def _refuse_gap_marks(table: Table, name: str, values: np.ndarray) -> None:
    """Stop at a number such as -999 that stands far from the rest of its column, as loggers write for a gap."""
    for extreme in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if not _GAP_MARK.fullmatch(mark := f"{extreme:.12g}"):
            continue
        rows, others = np.flatnonzero(values == extreme), values[np.isfinite(values) & (values != extreme)]
        if len(np.unique(others)) > 4 and (
            extreme < 0 <= others.min() or np.abs(others - extreme).min() > 2 * np.ptp(others)
        ):
            raise SweepError(
                f"{table.place(rows[0], name)}: {mark} looks like a mark for a gap, as the other values run from "
                f"{others.min():g} to {others.max():g}. Pass --missing {mark} if it is one, or else --keep {name!r}."
            )


def _no_categories(name: str, words: pd.Series, asked: bool) -> str | None:
    count = words.nunique()
    if asked and count > 10 * MAX_CATEGORIES:
        raise SweepError(f"The column {name!r} has {count} categories; the limit is {10 * MAX_CATEGORIES}.")
    if asked:
        return None
    if words.dropna().str.match(_DATE).all():
        return "dates or times"
    return "text with too many different values" if count > min(MAX_CATEGORIES, len(words) // 2) else None


def _copies_target(x: np.ndarray, y: np.ndarray) -> bool:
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


def _bins_target(name: str, words: pd.Series, target: str, y: np.ndarray) -> bool:
    """Whether classes named after the target, such as "Oil" beside "Oil %", are ranges of its values."""
    if not (fold(name) in fold(target) or fold(target) in fold(name)) or min(len(name), len(target)) < 3:
        return False
    ranges = pd.Series(y).groupby(words).agg(["min", "max"]).dropna().sort_values("min").to_numpy()
    return len(ranges) > 1 and bool(np.all(ranges[:-1, 1] <= ranges[1:, 0]))


def _repeats(name: str, target: str, how: str) -> SweepError:
    return SweepError(
        f"The column {name!r} {how} the target {target!r}, which would make every model look good. "
        f"Leave it out with --drop {name!r}, or pass --keep {name!r} if it really is known beforehand."
    )
