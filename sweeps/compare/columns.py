"""Which column is the target, the id or the group, which are features, and why the others are not."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.compare import checks
from sweeps.errors import SweepError
from sweeps.readers.features import Feature, categories, copies_target
from sweeps.readers.table import Table, fold, some

MAX_CATEGORIES = 50


@dataclass(frozen=True)
class Request:
    """The options of `sweeps compare`, under the same names.

    `features`, `drop`, `keep` and `text` each hold names, ranges ("1100:2498") or patterns ("abs_*").
    """

    targets: Sequence[str]
    models: Sequence[str] = ()
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    text: Sequence[str] = ()
    id: str | None = None
    group: str | None = None
    time: str | None = None
    preprocess: Sequence[str] = ()
    window: int = 11
    labelled: int = 2000
    unlabelled: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("targets", "models", "features", "drop", "keep", "text", "preprocess"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))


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


def assign_roles(table: Table, request: Request, target: str) -> Roles:
    """The roles when predicting one of the request's targets, which need not have any value yet."""
    target = table.find(target)
    kept, as_text = set(_expand(table, request.keep)), set(_expand(table, request.text))
    y = _target_values(table, target)
    if target not in kept:
        checks.refuse_gap_marks(table, target, y)
        checks.refuse_stray_zeros(table, target, y, apart=2)
    id_column, group = (None if name is None else table.find(name) for name in (request.id, request.group))
    time = request.time and table.lookup(request.time)
    if target in (id_column, group, time):
        raise SweepError(f"The target {target!r} cannot also be the id, the group or the time.")
    barred = dict.fromkeys(table.find_all(request.targets), "another target")
    barred |= {time: "the time"} if time and time not in kept else {}
    named = {table.lookup(name) for name in request.features}
    wanted = {*_expand(table, request.features), *kept} if request.features else set(table.names)
    dropped = {*_expand(table, request.drop), *barred}
    asked = kept | named | as_text
    columns = [name for name in table.names if name not in (target, id_column, group)]
    ids = [
        name for name in columns if name not in asked and name not in dropped and checks.is_id(table, name)
    ]
    wanted -= dropped
    others = _measured(table, [name for name in columns if name in wanted and name not in ids], np.isnan(y))

    features, left_out = [], {}
    for name in columns:
        if name not in wanted:
            left_out[name] = barred.get(name, "as asked")
        elif name in ids:
            left_out[name] = "a row number or an id"
        elif name in as_text or not table.is_numeric(name):
            words = categories(table, name)
            if name not in kept and checks.bins_target(name, words, target, y):
                raise checks.leak_error(name, target, "sorts the rows into classes of")
            reason = _unusable(words, y, others, name in kept) or _no_categories(name, words, name in asked)
            if reason:
                left_out[name] = reason
            else:
                features.append(Feature(name, tuple(sorted(words.dropna().unique()))))
        elif reason := _unusable_numbers(table, name, target, y, others, name in kept):
            left_out[name] = reason
        else:
            features.append(Feature(name))

    if not features:
        reasons = some([f"{name} ({reason})" for name, reason in left_out.items()]) or "there are no others"
        raise SweepError(f"No column is left to predict {target!r} from: {reasons}. --keep forces one in.")
    if id_column is not None:
        ids.insert(0, id_column)
    elif ids:
        id_column = checks.best_id(table, ids)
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
    return table.numbers(target)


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


def _measured(table: Table, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """Those of the rows that have a value in any of these columns. A row with only an id is yet to be measured."""
    blank = rows.copy()
    for name in names:
        if blank.any():
            blank &= table.words(name).isna().to_numpy()
    return rows & ~blank


def _unusable(values: pd.Series, y: np.ndarray, others: np.ndarray, kept: bool) -> str | None:
    filled, labelled = values.notna().to_numpy(), ~np.isnan(y)
    if not labelled.any() and others.any():
        return "mostly blank" if filled[others].mean() < 0.5 else "constant" if values.nunique() < 2 else None
    if not filled[labelled].any():
        return "blank on every labelled row" if filled.any() else "empty"
    if kept:
        return None
    if filled[labelled].mean() < 0.5:
        return "mostly blank on the labelled rows"
    if others.any() and filled[others].mean() < 0.5:
        return "filled on labelled rows, but mostly blank on the others"
    return "constant" if values.nunique() == 1 else None


def _unusable_numbers(
    table: Table, name: str, target: str, y: np.ndarray, others: np.ndarray, kept: bool
) -> str | None:
    try:
        values = table.numbers(name, or_text=True)
    except SweepError:
        # A word such as "<LOD" does not matter in an assay that is left out anyway.
        if reason := _unusable(table.words(name), y, others, kept):
            return reason
        raise
    if not kept and copies_target(values, y):
        raise checks.leak_error(name, target, "repeats")
    reason = _unusable(pd.Series(values), y, others, kept)
    if not (kept or reason):
        checks.refuse_gap_marks(table, name, values)
        # A feature is often set to zero on purpose, so that takes more.
        checks.refuse_stray_zeros(table, name, values, apart=8)
    return reason


def _no_categories(name: str, words: pd.Series, asked: bool) -> str | None:
    count = words.nunique()
    if asked and count > 10 * MAX_CATEGORIES:
        raise SweepError(f"The column {name!r} has {count} categories; the limit is {10 * MAX_CATEGORIES}.")
    if asked:
        return None
    if words.dropna().str.match(checks.DATE).all():
        return "dates or times"
    return "text with too many different values" if count > min(MAX_CATEGORIES, len(words) // 2) else None
