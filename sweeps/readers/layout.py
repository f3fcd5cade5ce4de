"""Where the table stands among a file's rows: titles above it, its header, notes and totals below."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweeps.errors import SweepError
from sweeps.readers.numbers import MISSING, is_number, rough_values
from sweeps.readers.rows import Rows
from sweeps.readers.table import ReadOptions, distinct_names

_HEAD = 200  # Rows in which a header is looked for.
_SAMPLE = 30  # Rows that show what each column holds.
_SIDE = 20  # Columns looked at on each side of a wide table.
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|median|std\.?|st\.?dev)\s*:?", re.I)


@dataclass(frozen=True)
class Layout:
    """The table's columns as text. `width` is set when there is no header, so that names are positions."""

    columns: dict[str, pa.Array]
    lines: np.ndarray
    notes: tuple[str, ...]
    width: int | None


def lay_out(rows: Rows, options: ReadOptions, *, spaced: bool = False, unit: str = "line") -> Layout:
    """Find the table. In `spaced` rows an empty cell leaves no trace, so every row must be complete."""
    if not len(rows):
        raise SweepError("It is empty.")
    marks = MISSING | {mark.strip().casefold() for mark in options.missing}
    profile = _Profile(rows, marks, spaced)
    header, first = _find_header(rows, profile, options.header, unit)
    last = _find_end(rows, first, profile)
    if last <= first:
        raise SweepError("It has a header but no rows.")
    skipped = [int(rows.lines[i]) for i in (*range(first), *range(last, len(rows))) if i != header]
    notes = [f"skipped as a title, units, a note or a total: {unit} {_spans(skipped)}"] if skipped else []
    if header is None:
        notes.append("no header, so the columns are numbered from 1")

    body = rows.take(slice(first, last))
    names = None if header is None else profile.names(rows.row(header))
    width = profile.width if names is None else len(names)
    cells = _columns(body, width, spaced, unit)
    columns = {}
    given = [str(j + 1) for j in range(width)] if names is None else names
    for j, (name, column) in enumerate(zip(distinct_names(given), cells, strict=True)):
        if (names is not None and names[j]) or pc.any(pc.not_equal(column, "")).as_py():
            columns[name] = column
    return Layout(columns, body.lines, tuple(notes), width if names is None else None)


class _Profile:
    """What the table's columns hold, judged from rows well inside it."""

    def __init__(self, rows: Rows, marks: frozenset[str], spaced: bool) -> None:
        self.marks, self.spaced = marks, spaced
        picked = np.unique(np.linspace(min(len(rows) // 2, _HEAD), len(rows) - 1, _SAMPLE).astype(int))
        sample = [rows.row(i) for i in picked]
        self.width = Counter(map(len, sample)).most_common(1)[0][0]
        used = sorted({j for row in sample for j, cell in enumerate(row[: self.width]) if cell})
        self.n_used = len(used)
        looked_at = sorted({*used[:_SIDE], *used[-_SIDE:]})
        cells = np.array(
            [[row[j] if j < len(row) else "" for j in looked_at] for row in sample], dtype=object
        )
        values = rough_values(cells.ravel()).reshape(cells.shape)
        filled = np.array([[cell.casefold() not in marks for cell in row] for row in cells])
        numeric = np.isfinite(values).sum(axis=0) * 2 > filled.sum(axis=0)
        self.numeric = [j for j, holds_numbers in zip(looked_at, numeric, strict=True) if holds_numbers]
        self.values = values[:, numeric]

    def names(self, row: list[str]) -> list[str]:
        """A header's cells, lined up with the columns."""
        row = [" ".join(cell.split()) for cell in row]
        if row[0] == "#" and self.spaced and len(row) == self.width + 1:
            return row[1:]
        if self.spaced and len(row) == self.width - 1:  # R and pandas leave the row names unnamed.
            return ["", *row]
        return [row[0].removeprefix("# "), *row[1:]]

    def is_heading(self, row: list[str]) -> bool:
        """Whether the row is unlike the data. Wavelengths make a header of numbers."""
        cells = [row[j] if j < len(row) else "" for j in self.numeric]
        words = sum(cell.casefold() not in self.marks and not is_number(cell) for cell in cells)
        if not any(map(is_number, cells)):
            return words > 0 or not self.numeric
        numbers = rough_values(cells)
        known = np.isfinite(numbers)
        steps = np.diff(numbers[known])
        low, high = np.nanmin(self.values, axis=0), np.nanmax(self.values, axis=0)
        outside = np.mean(((numbers < 2 * low - high) | (numbers > 2 * high - low))[known]) > 0.5
        ordered = bool(np.all(steps > 0) or np.all(steps < 0))
        even = len(steps) >= 2 and ordered and np.allclose(steps, steps[0])
        if words:
            return words * 2 > len(cells) or bool(outside) or even
        like_rows = np.mean(np.all(np.diff(self.values[:, known], n=2, axis=1) == 0, axis=1)) > 0.5
        return len(steps) >= 4 and ordered and (bool(outside) or (even and not like_rows))

    def is_remark(self, row: list[str]) -> bool:
        """Whether the row is prose or a total, which may stand above or below the table."""
        filled = [cell for cell in row if cell]
        if filled[0].startswith("# ") or (filled[0].startswith("#") and len(row) != self.width):
            return True
        if self.spaced:
            return len(row) != self.width and sum(map(is_number, row)) * 2 <= len(row)
        # A lone word may be the id of a row with no values, unless it stands where numbers belong.
        prose = " " in filled[0] or len(row) < self.width or row.index(filled[0]) in self.numeric
        lone = len(filled) == 1 and self.n_used > 1 and filled[0].casefold() not in self.marks
        return lone and prose and not is_number(filled[0])


def _find_header(rows: Rows, profile: _Profile, line: int | None, unit: str) -> tuple[int | None, int]:
    """The header's index, if there is one, and the index of the first row of data."""
    if line == 0:
        return None, 0
    if line is not None:
        if line not in rows.lines:
            raise SweepError(f"There is nothing on {unit} {line} to serve as the header.")
        header = int(np.searchsorted(rows.lines, line))
        return header, _after_units(rows, header, profile)

    # The header is the heading with most names that stands above the first full row of data.
    named: dict[int, int] = {}
    for i in range(min(len(rows), _HEAD)):
        row = profile.names(rows.row(i))
        filled = [cell for cell in row if cell]
        if profile.spaced and len(row) != profile.width:
            continue
        if profile.is_heading(row):
            if len(filled) * 2 > profile.n_used or len(row) > 1 == profile.n_used - len(filled):
                named[i] = len({*filled}) if len(filled) > 1 or profile.n_used == 1 else 0
            if not profile.numeric:
                break
        elif named or (len(filled) * 2 > profile.n_used and len(filled) > 2):
            break
    if not named or not max(named.values()):
        return None, next((i for i in range(len(rows)) if not profile.is_remark(rows.row(i))), 0)
    *rivals, header = [i for i, count in named.items() if count == max(named.values())]
    if rivals and rows.lines[rivals[-1]] + 1 == rows.lines[header]:
        if not _is_units(rows.row(header)):
            raise SweepError(
                f"Either {unit} {rows.lines[rivals[-1]]} or {unit} {rows.lines[header]} could be the header. "
                "Say which with --header."
            )
        header = rivals[-1]
    return header, _after_units(rows, header, profile)


def _is_units(row: list[str]) -> bool:
    return any(re.fullmatch(r"[(\[].*[)\]]|%|°.|\w{1,4}/\w{1,4}|[-=]{2,}", cell) for cell in row)


def _after_units(rows: Rows, header: int, profile: _Profile) -> int:
    """Skip one row of units, or a rule, under the header: words over most number columns, and no number."""
    if header + 1 < len(rows):
        row = rows.row(header + 1)
        words = sum(j < len(row) and row[j].casefold() not in profile.marks for j in profile.numeric)
        dashes = set(row) <= {"", "-"}
        if not any(map(is_number, row)) and (
            words * 2 > max(len(profile.numeric), 2) or _is_units(row) or dashes
        ):
            return header + 2
    return header + 1


def _find_end(rows: Rows, first: int, profile: _Profile) -> int:
    last = len(rows)
    while last > first:
        row = rows.row(last - 1)
        if not (profile.is_remark(row) or _TOTAL.fullmatch(next(cell for cell in row if cell))):
            break
        last -= 1
    # A last row called "average" is data if earlier rows are called so too.
    labels = {row[0].casefold() for row in map(rows.row, range(last, len(rows))) if row[0]}
    if labels and labels & set(pc.utf8_lower(rows.take(slice(first, last)).column(0)).to_pylist()):
        return len(rows)
    return last


def _columns(body: Rows, width: int, spaced: bool, unit: str) -> list[pa.Array]:
    """The body's columns, once it is sure that no row has slipped sideways."""

    def refuse(i: int, cure: str) -> SweepError:
        return SweepError(
            f"{unit.capitalize()} {body.lines[i]} has {body.widths[i]} cells, but the table has {width} "
            f"columns. {cure}"
        )

    if spaced and (uneven := np.flatnonzero(body.widths != width)).size:
        raise refuse(uneven[0], "Where spaces divide the cells, write ? in a gap and quote text with spaces.")
    longer = np.flatnonzero(body.widths > width)
    for i in longer.tolist():
        # One long row among even ones has a separator too many, even if its last cell is blank.
        if any(body.row(i)[width:]) or len(longer) * 2 < len(body):
            raise refuse(i, "Quote cells that hold the separator, and give every column a name.")
    columns = [body.column(j) for j in range(width)]
    # Some programs leave off the blank cells that end a row, but then they write no such cell at all.
    if (shorter := np.flatnonzero(body.widths < width)).size:
        blanks = pc.sum(pc.equal(columns[-1], "")).as_py()
        if len(shorter) == 1 or len(shorter) < blanks < len(body):
            raise refuse(shorter[0], "Add the separators that it lacks.")
    return columns


def _spans(lines: list[int]) -> str:
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
