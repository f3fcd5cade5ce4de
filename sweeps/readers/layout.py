"""Where the table stands among a file's rows: titles above it, its header, and notes below."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweeps.errors import SweepError
from sweeps.readers import alignment
from sweeps.readers.cells import MISSING, UNCOMPUTED, Cells, is_number, rough_values, shapes
from sweeps.readers.statistics import find_statistics
from sweeps.readers.table import ReadOptions, Table, distinct_names, some

_HEAD = 200  # Rows in which a header is looked for.
_SAMPLE = 30  # Rows that show what each column holds.
_SIDE = 20  # Columns looked at on each side of a wide table.


@dataclass(frozen=True)
class Sheet:
    """The cells of a text file, or of a workbook's sheet, which has no `separator`.

    `quoted` says whether every row starts with a quotation mark. `hidden` holds the lines that are out of view.
    """

    source: str
    cells: Cells
    separator: str | None = None
    quoted: bool = False
    hidden: Collection[int] = ()
    notes: tuple[str, ...] = ()

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"


def lay_out(sheet: Sheet, options: ReadOptions, unit: str | None = None) -> Table:
    """Find the table. Its notes name each line that is not empty, and is neither the header nor a row."""
    rows, unit = sheet.cells, unit or sheet.unit
    if not len(rows):
        raise SweepError("It is empty.")
    profile = _Profile(rows, MISSING | options.marks | {UNCOMPUTED}, sheet.separator == " ")
    header, first = _find_header(rows, profile, options.header, unit)
    last = len(rows)
    while last > first and profile.is_remark(rows.row(last - 1)):
        last -= 1
    skipped = {
        "a title, units or a note": [i for i in (*range(first), *range(last, len(rows))) if i != header]
    }
    kept = np.arange(first, last)
    if header is not None:
        skipped["the header again"] = _copies(rows, kept, rows.row(header))
        kept = np.setdiff1d(kept, skipped["the header again"], assume_unique=True)
    hidden = np.isin(rows.lines[kept], list(sheet.hidden))
    statistics = find_statistics(rows.take(kept), profile.numeric, profile.textual, hidden)
    skipped |= {"a statistic of other rows": [*kept[statistics]], "hidden": [*kept[hidden & ~statistics]]}
    body = rows.take(kept[~hidden & ~statistics])
    notes = [*sheet.notes, *(skipped_note(rows, which, why, unit) for why, which in skipped.items() if which)]
    if not len(body):
        raise SweepError("It has a header but no rows." + "".join(f" ({note})" for note in notes))

    if header is None:
        notes.append("no header, so the columns are numbered from 1")
        names = [str(j + 1) for j in range(profile.width)]
    else:
        names = profile.names(rows.row(header))
        if sheet.separator and alignment.has_row_names(body, len(names), sheet.separator, sheet.quoted):
            notes.append(
                "the header is one cell short, so the first column holds row names, as R writes them"
            )
            names.insert(0, "")
    columns = {
        name: cells
        for name, given, cells in zip(
            distinct_names(names), names, alignment.columns(body, names, sheet.separator), strict=True
        )
        if (given and header is not None) or pc.any(pc.not_equal(cells, "")).as_py()
    }
    formulas = {} if sheet.separator else {n: pc.index(c, UNCOMPUTED).as_py() for n, c in columns.items()}
    return Table(
        sheet.source,
        columns,
        body.lines,
        options,
        unit=unit,
        notes=tuple(notes),
        width=profile.width if header is None else None,
        doubt_points=sheet.separator == ";",
        uncomputed={name: row for name, row in formulas.items() if row >= 0},
    )


def _copies(rows: Cells, among: np.ndarray, header: list[str]) -> list[int]:
    """The rows that repeat the header, as where several exports were pasted together."""
    j = next(j for j in reversed(range(len(header))) if header[j])
    alike = pc.equal(rows.take(among).column(j), header[j]).to_numpy(zero_copy_only=False)
    has_words = not all(map(is_number, filter(None, header))) or len(header) > _SIDE
    return [i for i in among[alike] if has_words and rows.row(i) == header]


def skipped_note(rows: Cells, which: list[int], why: str, unit: str) -> str:
    spans = []
    for run in np.split(which, np.flatnonzero(np.diff(rows.lines[which]) > 1) + 1):
        start, end = rows.lines[run[[0, -1]]]
        label = next(filter(None, rows.row(run[0])))[:24]
        spans.append(f"{start} ({label!r})" if start == end else f"{start}-{end} ({label!r}, ...)")
    return f"skipped as {why}: {unit} {some(spans, 12)}"


class _Profile:
    """What the table's columns hold, judged from rows well inside it."""

    def __init__(self, rows: Cells, marks: frozenset[str], spaced: bool) -> None:
        self.rows, self.marks, self.spaced = rows, marks, spaced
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
        self.textual = [
            j for j, cells in zip(looked_at, filled.T, strict=True) if j not in self.numeric and cells.any()
        ]
        self.values = values[:, numeric]

    def names(self, row: list[str]) -> list[str]:
        """A header's cells, lined up with the columns."""
        row = [" ".join(cell.split()) for cell in row]
        if row[0] == "#" and self.spaced and len(row) == self.width + 1:
            return row[1:]
        if self.spaced and len(row) == self.width - 1:  # R and pandas leave the row names unnamed.
            return ["", *row]
        return [row[0].removeprefix("# "), *row[1:]]

    def is_heading(self, row: list[str], below: list[str]) -> bool:
        """Whether the row is unlike the data. Wavelengths make a header of numbers."""
        cells = [row[j] if j < len(row) else "" for j in self.numeric]
        words = sum(
            (cell == "Na" or cell.casefold() not in self.marks) and not is_number(cell) for cell in cells
        )
        if not any(map(is_number, cells)):
            return words > 0 or not self.numeric
        numbers = rough_values(cells)
        known = np.isfinite(numbers)
        steps = np.diff(numbers[known])
        low, high = np.nanmin(self.values, axis=0), np.nanmax(self.values, axis=0)
        # In a sorted table the first rows lie outside the others too, but each is near the next.
        following = rough_values(below[j] if j < len(below) else "" for j in self.numeric)
        far = ((numbers < 2 * low - high) | (numbers > 2 * high - low)) & ~(
            abs(numbers - following) <= high - low
        )
        outside = np.mean(far[known]) > 0.5
        ordered = bool(np.all(steps > 0) or np.all(steps < 0))
        even = len(steps) >= 2 and ordered and np.allclose(steps, steps[0])
        if words:
            return words * 2 > len(cells) or bool(outside) or even
        like_rows = np.mean(np.isclose(np.diff(self.values[:, known], n=2, axis=1), 0).all(axis=1)) > 0.5
        return len(steps) >= 4 and ordered and (bool(outside) or (even and not like_rows))

    def is_sample(self, row: list[str], by_length: bool = False) -> bool:
        """Whether the row's first words are like those in rows that hold numbers, as S1 is like S2.

        Where those follow no pattern, `by_length` lets any words pass that are not much longer.
        """
        j = next(j for j, cell in enumerate(row) if cell)
        if j not in self.textual or not self.numeric:
            return False
        ends = self.rows.take(np.unique(np.r_[: min(_HEAD, len(self.rows)), -_HEAD:0] % len(self.rows)))
        labels = ends.column(j).filter(np.isfinite(rough_values(ends.column(self.numeric[0]).to_pylist())))
        known = shapes(labels).unique().to_pylist()
        if shapes(pa.array([row[j]]))[0].as_py() in known:
            return True
        is_free = len(known) * 2 > len(labels)
        return by_length and is_free and len(row[j]) <= 1.5 * pc.max(pc.utf8_length(labels)).as_py()

    def is_remark(self, row: list[str]) -> bool:
        """Whether the row is prose, which may stand above or below the table."""
        filled = [cell for cell in row if cell]
        if self.is_sample(row, by_length=len(row) == self.width and not filled[0].startswith("#")):
            return False
        if filled[0].startswith("# ") or (filled[0].startswith("#") and len(row) != self.width):
            return True
        if self.spaced:
            return len(row) != self.width and sum(map(is_number, row)) * 2 <= len(row)
        # A lone word may be the id of a row with no values, unless it stands where numbers belong.
        prose = " " in filled[0] or len(row) < self.width or row.index(filled[0]) in self.numeric
        lone = len(filled) == 1 and self.n_used > 1 and filled[0].casefold() not in self.marks
        return lone and prose and not is_number(filled[0])


def _find_header(rows: Cells, profile: _Profile, line: int | None, unit: str) -> tuple[int | None, int]:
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
        if profile.is_heading(row, rows.row(i + 1) if i + 1 < len(rows) else []) and not (
            named and profile.is_sample(row)
        ):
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
    words = (cell for cell in row if cell.casefold() not in MISSING)
    return any(re.fullmatch(r"[(\[].*[)\]]|%|°.|\w{1,4}/\w{1,4}|[-=]{2,}", cell) for cell in words)


def _after_units(rows: Cells, header: int, profile: _Profile) -> int:
    """Skip one row of units, or a rule, under the header: words over most number columns, and no number."""
    if header + 1 < len(rows):
        row = rows.row(header + 1)
        words = sum(j < len(row) and row[j].casefold() not in profile.marks for j in profile.numeric)
        dashes = set(row) <= {"", "-"}
        like_units = words * 2 > max(len(profile.numeric), 2) or _is_units(row) or dashes
        if like_units and not any(map(is_number, row)) and not profile.is_sample(row):
            return header + 2
    return header + 1
