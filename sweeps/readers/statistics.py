"""Rows that are no samples, but totals, means and the like of other rows. Their values tell, not their labels."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow.compute as pc

from sweeps.readers.cells import (
    MISSING,
    UNCOMPUTED,
    Cells,
    decimal_shown,
    is_number,
    last_digit,
    parse,
    plain_values,
    shapes,
    without,
)

_FOOT = 16  # The most rows of statistics under a table.
_COLUMNS = 24  # The most number columns that are checked.
_TRIES = 20  # Rows with odd labels that may fail before the search for subtotals ends.
# How seldom a sample may match as well by luck, in a row whose label is unlike the others' and in any other.
_CHANCE_IF_ODD, _CHANCE = 0.02, 1e-4
# Trying many statistics gives luck more room. These factors allow for it, and least for those that people use most:
# the sum, mean, count and standard deviation, then all the others, then sums mixed with means.
_ALLOWANCE = np.array([2, 2, 4, 4, *[30] * 12, 8])
# Values of few digits could match by luck. Where they do match, a label that claims just that statistic settles it.
_CLAIMS = {0: r"(grand |sub)?(totals?|sum|summe|gesamt)\W*", 1: r"(mean|average)\W*", 7: r"median\W*"}


def find_statistics(
    rows: Cells, numeric: Sequence[int], textual: Sequence[int], hidden: np.ndarray
) -> np.ndarray:
    """Which rows are statistics, given the columns that hold numbers and words, and the rows out of view."""
    found = np.zeros(len(rows), dtype=bool)
    if len(rows) < 3 or not numeric:
        return found
    check = _Check(rows, numeric, textual)
    # A spreadsheet's SUM counts hidden rows, and its SUBTOTAL does not.
    for ignored in (found, hidden) if hidden.any() else (found,):
        if foot := check.foot(np.flatnonzero(~ignored)):
            found[foot] = True
            break
    if textual and (subtotals := check.subtotals(np.flatnonzero(~found))):
        found[subtotals] = True
        found[check.foot(np.flatnonzero(~found))] = True
    return found


class _Check:
    def __init__(self, rows: Cells, numeric: Sequence[int], textual: Sequence[int]) -> None:
        self.rows, self.numeric = rows, numeric
        self.values = cache(self._values)
        # Each text column as codes of its labels' shapes, with -1 for a blank.
        coded = (pc.dictionary_encode(shapes(without(rows.column(j), {""}))) for j in textual[:3])
        self.labels = [labels.indices.fill_null(-1).to_numpy() for labels in coded]

    def foot(self, among: np.ndarray) -> list[int]:
        """The longest run of last rows that are statistics of those above."""
        for count in range(min(_FOOT, len(among) - 2), 0, -1):
            above, chances, odd = among[:-count], list[float](), []
            for row in among[-count:]:
                odd.append(self._is_odd(row, above))
                chance = None if odd[-1] is None else self._chance(row, above, above, bool(odd[-1]))
                # Under sure statistics a labelled row is one too, although of a kind that is not checked.
                follows = odd[-1] is not None and np.prod(chances) < _CHANCE and (odd[-1] or self.labels)
                if chance is None and not follows:
                    break
                chances.append(1.0 if chance is None else chance)
            else:
                unsure = [
                    chance > _CHANCE_IF_ODD and not is_odd
                    for chance, is_odd in zip(chances, odd, strict=True)
                ]
                needed = _CHANCE_IF_ODD if all(odd) else _CHANCE
                if np.prod(chances) < needed and not unsure[0] and sum(unsure) * 2 <= count:
                    return among[-count:].tolist()
        return []

    def subtotals(self, among: np.ndarray) -> list[int]:
        """Where the ids follow a pattern, the rows that break it and sum up those just before them, or all."""
        labels = self.labels[0][among]
        usual = labels == np.bincount(labels + 1).argmax() - 1
        samples, found = among[usual], []
        start = end = failures = 0
        for row in among[~usual] if usual.mean() > 0.4 else ():
            if (before := int(np.searchsorted(samples, row))) > end:
                start, end = end, before
            parts = [part for part in (samples[start:end], samples) if len(part) > 1]
            chances = (self._chance(row, part, samples, odd=True) for part in parts)
            if any(chance is not None and chance < _CHANCE for chance in chances):
                found.append(row)
            elif (failures := failures + 1) > _TRIES + len(found):
                break
        return found

    def _is_odd(self, row: int, above: np.ndarray) -> bool | None:
        """Whether the row's label breaks a pattern of those above. None if it follows one, as a sample's does."""
        j, label = next((j, cell) for j, cell in enumerate(self.rows.row(row)) if cell)
        odd = j in self.numeric and label.casefold() not in MISSING and not is_number(label)
        for labels in self.labels:
            seen = np.unique(labels[above[-2000:]])
            if labels[row] >= 0 and labels[row] in seen:
                return None
            has_pattern = labels[row] < 0 or len(seen) * 2 <= min(len(above), 2000)
            odd |= labels[row] not in seen and has_pattern
        return odd

    def _chance(self, row: int, of: np.ndarray, samples: np.ndarray, odd: bool) -> float | None:
        """If the row is one statistic `of` these rows, how often a sample would come as near to it."""
        cells = self.rows.row(row)
        filled = [j for j in self.numeric if j < len(cells) and is_number(cells[j])]
        if not filled:
            return None if not odd else 0.0 if UNCOMPUTED in cells else 1.0
        if not odd and len(filled) < len(self.numeric):
            return None
        filled, allowed = filled[:_COLUMNS], odd * (min(len(filled), _COLUMNS) // 3)
        chances, misses = _ALLOWANCE.astype(float), np.zeros(len(_ALLOWANCE))
        is_copy, as_near = np.ones(len(of), dtype=bool), np.array(True)
        for j in filled:
            column = self.values(j)
            chance, near = _nearness(column[row], column[of], column[samples[-2000:]])
            chances, misses = chances * np.nan_to_num(chance, nan=1.0), misses + np.isnan(chance)
            is_copy, as_near = is_copy & (column[of] == column[row]), as_near & near
            # Under a label of its own, a row may also sum up a column in some other way.
            if not (fits := misses <= allowed).any():
                return None
        label = next(filter(None, cells)).casefold()
        if any(re.fullmatch(claim, label) and not misses[k] for k, claim in _CLAIMS.items()):
            return 0.0
        # The last of two like samples is also their maximum.
        if is_copy.any() and not odd:
            return 1.0
        # Columns that move together are less evidence than their number, which the samples themselves show.
        shares = _ALLOWANCE * (as_near.sum(axis=0) - 1) / len(as_near)
        return min(1.0, np.maximum(chances * (2 * len(filled)) ** misses, shares)[fits].min())

    def _values(self, j: int) -> np.ndarray:
        cells = without(self.rows.column(j), MISSING)
        values = plain_values(cells)
        return parse(cells, decimal_shown(cells[-1000:]) or ".") if values is None else values


def _nearness(value: float, of: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each statistic, the chance of coming as near as the value does, and the samples that do.

    The chance is NaN unless the statistic rounds to the value.
    """
    of = of[np.isfinite(of)]
    if not len(of) or not np.isfinite(value) or not np.isfinite(samples).any():
        return np.array(np.nan), np.ones((len(samples), 1), dtype=bool)
    n, mean, (low, *quartiles, high) = len(of), of.mean(), np.quantile(of, [0, 0.25, 0.5, 0.75, 1])
    with np.errstate(all="ignore"):
        spread = of.std()
        sd = spread * np.sqrt(np.divide(n, n - 1))
        spreads = [spread, spread**2, sd**2, sd / n**0.5, sd / mean, 100 * sd / mean, high - low]
    statistics = np.array([of.sum(), mean, n, sd, low, high, *quartiles, *spreads])
    # The statistic may have been taken before the samples were rounded, unless they are whole numbers.
    rounding = np.full(len(statistics), last_digit(of[:100]) % 1 * 0.49)
    rounding[[0, 2, -1]] *= [2 * n**0.5, 0, 3]
    own = last_digit(np.array([value])) / 2 + 1e-9 * abs(value)
    distance = np.abs(statistics - value)
    reach = np.maximum(distance, own)
    # Outside the samples' range, only the value's own digits speak for it.
    is_inside = np.nanmin(samples) <= value <= np.nanmax(samples)
    width = 2.5 * np.nanstd(samples) if is_inside else abs(value)
    chances = np.where(distance <= own + rounding, 2 * reach / np.maximum(width, 2 * reach + 1e-300), np.nan)
    near = (np.abs(samples[:, None] - statistics) <= reach) | np.isnan(chances)
    # A row of totals often has the mean where a sum would make no sense.
    return np.append(chances, np.fmin(*chances[:2])), np.column_stack([near, near[:, 0] & near[:, 1]])
