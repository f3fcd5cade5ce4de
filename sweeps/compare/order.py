"""Whether the rows are a series in time, and what follows from that."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.linear_model import RidgeCV

from sweeps.errors import SweepError
from sweeps.readers import Table

# In standard errors of an autocorrelation. By chance, one shuffled series in 400 passes it.
_BEYOND_CHANCE = 2.8
_CLOCK = r"(\d\d?)[:.](\d\d)(?:[:.](\d\d)(?:\.\d+)?)?"


@dataclass(frozen=True)
class Timeline:
    """Each row's date or number, and the column that gave it. Without them, time is the order of the file."""

    name: str | None = None
    times: np.ndarray | None = None

    def ranks(self, rows: np.ndarray) -> np.ndarray:
        """Where these rows stand in time. A file that is in order also tells the rows of one day apart."""
        if self.times is None:
            return rows.astype(float)
        ranks = rankdata(self.times.astype(float))
        way = np.unique(np.sign(np.diff(ranks)))
        return ranks[rows] if {-1, 1} <= set(way) else rows * (-1.0 if -1 in way else 1.0)


ROW_ORDER = Timeline()


def dates(words: pd.Series) -> pd.Series | None:
    """A column as dates, if all its filled cells are dates of one spelling.

    Where 03/04 could be March or April, the reading wins under which the dates jump least from row to row.
    """
    filled = words.dropna()
    if filled.empty or not re.search(r"\d\D+\d|[^\W\d]{3}\W+\d", first := filled.iloc[0]):
        return None
    spellings = {"ISO8601"} if re.match(r"\d{4}-\d\d", first) else _spellings(first)
    readings = (pd.to_datetime(words, format=each, errors="coerce", utc=True) for each in sorted(spellings))
    whole = [reading.dt.tz_localize(None) for reading in readings if reading.count() == len(filled)]
    return min(whole, key=lambda reading: reading.diff().dt.total_seconds().abs().sum(), default=None)


def _spellings(example: str) -> set[str]:
    """The formats that a date such as this one may have, with the day first or the month."""
    day, clock = re.fullmatch(r"(.*?)((?:,? +\d\d?:\d\d.*)?)", example, re.DOTALL).groups()  # type: ignore[union-attr]
    hour = "%I" if re.search("(?i)[ap]m", clock) else "%H"
    fields = iter((hour, "%M", "%S", "%f"))
    clock = re.sub("(?i)[ap]m", "%p", re.sub(r"\d+", lambda _: next(fields, ""), clock))
    parts = re.findall(r"\d+|[^\W\d]+", day)
    named = any(part.isalpha() for part in parts)
    if len(parts) != 3 and not (named and len(parts) == 2):
        return set()
    found = set()
    for numbers in (("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%y", "%m", "%d")):
        codes = [code for code in numbers if not (code == "%m" and named) and (code, len(parts)) != ("%d", 2)]
        spelled = [
            ("%b" if len(part) == 3 else "%B") if part.isalpha() else codes.pop(0) if codes else ""
            for part in parts
        ]
        spelled = ["%Y" if (c, len(p)) == ("%y", 4) else c for c, p in zip(spelled, parts, strict=True)]
        if all(spelled) and {"%y", "%Y"} & set(spelled) and {"%m", "%b", "%B"} & set(spelled):
            found.add(re.sub(r"\d+|[^\W\d]+", "{}", re.sub("[{}%]", "", day)).format(*spelled) + clock)
    return found


def timeline(table: Table, asked: str | None) -> Timeline | None:
    """The time that `--time` names, or else the most detailed column of dates that most rows have."""
    if asked is not None:
        if table.lookup(asked) is None and asked in ("rows", "none"):
            return ROW_ORDER if asked == "rows" else None
        return _named(table, table.find(asked))
    found = {name: dates(table.words(name)) for name in table.names if not table.is_numeric(name)}
    usable = {n: days for n, days in found.items() if days is not None and days.count() >= 0.8 * len(days)}
    name = max(usable, key=lambda name: usable[name].nunique(), default=None)
    if name is None or usable[name].nunique() < 3:
        return None
    return Timeline(name, usable[name].ffill().bfill().to_numpy())


def _named(table: Table, name: str) -> Timeline:
    words = table.words(name)
    if (blank := np.flatnonzero(words.isna())).size:
        raise SweepError(f"{table.place(blank[0], name)}: this row has no time. Fill it in.")
    if (days := dates(words)) is not None:
        return Timeline(name, days.to_numpy())
    if table.is_numeric(name):
        return Timeline(name, table.numbers(name))
    if words.str.fullmatch(_CLOCK).all():
        hours = words.str.extract(_CLOCK).fillna("0").to_numpy(float) @ [1, 1 / 60, 1 / 3600]
        # A clock that goes back has passed midnight.
        return Timeline(name, hours + 24 * np.cumsum(np.diff(hours, prepend=hours[0]) < -12))
    raise SweepError(
        f"The column {name!r} holds neither numbers nor dates of one spelling, such as 2024-03-31, so it "
        "cannot be the time. If the file is in time order, pass --time rows."
    )


def held_values(y: np.ndarray) -> np.ndarray:
    """Which of these labels, in order, only repeat the one before, if far more do than chance explains."""
    same = np.r_[False, y[1:] == y[:-1]]
    fresh = y[~same]
    chance = np.sum((np.unique(fresh, return_counts=True)[1] / len(fresh)) ** 2)
    held = same.mean() > max(0.3, 3 * chance) and len(fresh) >= 6 and not is_sorted(y)
    return same & held


def is_sorted(values: np.ndarray) -> bool:
    """Whether most steps go one way, as in a file that is sorted by these values, perhaps in parts."""
    steps = np.sign(np.diff(values))
    count = np.count_nonzero(steps)
    return bool(abs(steps.sum()) >= np.clip(3 * np.sqrt(count), 0.5 * count, 0.75 * count) > 0)


def autocorrelation(series: np.ndarray) -> float:
    """Of neighbours' ranks, so that no outlier counts. It is 0 on average in a shuffled series."""
    ranks = rankdata(series) - (len(series) + 1) / 2
    return float(ranks[1:] @ ranks[:-1] / (ranks @ ranks) + 1 / len(ranks)) if ranks.any() else 0.0


def residuals(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What a quick linear fit leaves of y. A drift shows in that even where the features hide it in y."""
    y = np.clip(y, *np.quantile(y, [0.03, 0.97]))
    fit = RidgeCV(X.shape[1] * np.logspace(-4, 3, 8)).fit(X, y)
    return y - fit.predict(X)


def drifts(X: np.ndarray, y: np.ndarray) -> bool:
    """Whether neighbouring rows share errors that the features do not explain."""
    return autocorrelation(residuals(X, y)) * np.sqrt(len(y)) > _BEYOND_CHANCE


def is_series(X: np.ndarray, y: np.ndarray) -> bool:
    """Whether these labelled rows are like their neighbours in the file, other than by a sort on a column."""
    if is_sorted(y):
        return False
    if keys := [column for column in X.T[:100] if is_sorted(column)]:
        # What a sort by a feature explains is no sign of time. A sort by class shows in one indicator, but moves all.
        classes = [column for column in X.T[:100] if len(np.unique(column)) == 2]
        curves = [np.vander(key, 4) for key in (np.linspace(-1, 1, len(y)), *keys[:3])]
        basis = np.column_stack([*curves, *classes])
        X, y = (values - basis @ np.linalg.lstsq(basis, values)[0] for values in (X, y))
    if drifts(X, y):
        return True
    components = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0].T[:3]
    target, *features = (autocorrelation(series) * np.sqrt(len(y)) for series in (y, *components))
    return bool(target > _BEYOND_CHANCE or (target > 1 and max(features) > _BEYOND_CHANCE + 0.5))
