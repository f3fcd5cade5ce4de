"""Sheets whose samples stand in columns, as spectrometers export them, with the variables down the first one."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from sweeps.errors import SweepError
from sweeps.readers.alignment import check_widths
from sweeps.readers.cells import Cells, is_number
from sweeps.readers.layout import Sheet, lay_out, skipped_note
from sweeps.readers.statistics import find_statistics
from sweeps.readers.table import ReadOptions, Table


def variable_names(sheet: Sheet) -> list[str]:
    """The cells of the first column that could name variables: none that repeats, and no row numbers."""
    columns = (sheet.cells.column(j).to_pylist() for j in range(sheet.cells.widths.max(initial=0)))
    counts = Counter(next(filter(any, columns), []))
    has_row_numbers = {"1", "2", "3"} <= counts.keys()
    return [name for name, count in counts.items() if count == 1 and not (has_row_numbers and name.isdigit())]


def lay_out_transposed(sheet: Sheet, options: ReadOptions) -> Table:
    """The table with a row for each sample. Their names, if the sheet has any, become its `id`."""
    rows = sheet.cells
    if len(rows) < 2:
        raise SweepError("It has too few rows to be read transposed.")
    filled = np.add.reduceat(pc.not_equal(rows.cells, "").to_numpy(zero_copy_only=False), rows.starts)
    top = int(np.argmax(filled * 2 > filled.max()))
    if options.header:
        top = min(int(np.searchsorted(rows.lines, options.header)), len(rows) - 1)
    width, names = int(np.median(rows.widths[top:])), rows.row(top)
    names = [""] * (len(names) == width - 1) + names
    corner = next((j for j in range(width) if any(rows.take(slice(top, None)).column(j).to_pylist())), 0)

    def is_variable(i: int) -> bool:
        label = "".join(rows.row(i)[corner : corner + 1])
        # Lab values may stand above the samples' names too, and are told from a title by their numbers.
        if i < top:
            return filled[i] > 2 and any(map(is_number, rows.row(i)))
        return (bool(label) and (filled[i] > 1 or rows.widths[i] == width)) or any(
            map(is_number, rows.row(i))
        )

    others = [*range(top + 1, len(rows)), *range(top)]
    kept = np.array([i for i in others if is_variable(i)], dtype=int)
    check_widths(rows.take(kept), width, sheet.separator)
    sums = find_statistics(
        rows.take(kept), range(corner + 1, width), [corner], np.zeros(len(kept), dtype=bool)
    )
    skipped = {
        "a title, units or a note": sorted({*others} - {*kept}),
        "a statistic of other rows": [*kept[sums]],
    }
    notes = [*sheet.notes, "the samples stand in columns, so the table is read transposed"]
    notes += [skipped_note(rows, which, why, sheet.unit) for why, which in skipped.items() if which]
    variables = [rows.row(i) for i in kept[~sums]]

    has_ids = options.header != 0 and not is_number(names[corner])
    has_ids &= all(name.isdigit() or not is_number(name) for name in names[corner + 1 :])
    # Above wavelengths the corner cell names them, as "nm" does, and says nothing of the samples.
    if has_ids and (not names[corner] or any(is_number(row[corner]) for row in variables[:1])):
        names[corner] = "sample"
    cells = Cells.pack(enumerate([names, *variables])).transposed()
    turned = Sheet(sheet.source, cells, notes=tuple(notes))
    table = lay_out(turned, replace(options, header=int(cells.lines[0])), "column")
    return replace(
        table, options=options, doubt_points=sheet.separator == ";", id=table.names[0] if has_ids else None
    )
