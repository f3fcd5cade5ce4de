"""Text split into cells: CSV and its relatives, and whitespace tables."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from sweeps.errors import SweepError
from sweeps.readers.cells import Cells, is_number

WHITESPACE = " "
_NAMED = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}
_SAMPLE_LINES = 40
_SAMPLE_CELLS = 40


def split(text: str, separator: str | None) -> tuple[Cells, str]:
    """The rows of `text`, and the separator that divides them."""
    lines = io.StringIO(text).readlines()
    # Excel's own way to name the separator.
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        separator, lines[0] = separator or declared[1], "\n"
    separator = _NAMED.get(separator, separator) if separator else _separator(lines)
    if len(separator) != 1:
        raise SweepError(f"The separator must be one character, 'tab' or 'space', not {separator!r}.")
    return Cells.pack(_records(lines, separator)), separator


def _records(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() for line in lines]
    # A last line of our own is swallowed only if a quotation is still open, which would lose rows.
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row and reader.line_num > len(lines):
                raise csv.Error("a quotation mark is never closed")
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise SweepError(
            f"Line {line} cannot be split into cells ({error}). Check its quotation marks."
        ) from None


def _separator(lines: list[str]) -> str:
    """The separator that cuts most rows alike, into most numbers."""
    filled = [line for line in lines if line.strip()]
    # Titles are at the top and notes at the foot, so the middle speaks for the table.
    start = max(0, (len(filled) - _SAMPLE_LINES) // 2)
    sample = filled[start : start + _SAMPLE_LINES]
    cuts = {separator: _cut(sample, separator) for separator in "\t;|,"}
    usable = [separator for separator, rows in cuts.items() if len(rows) * 3 > len(sample)]
    if not usable:
        return WHITESPACE if len(_cut(sample, WHITESPACE)) * 3 > len(sample) else ","
    best = max(usable, key=lambda s: sum(len(cell) for row in cuts[s] for cell in row if is_number(cell)))
    # "18.0  8  307.0<tab>name" and "1,5 2,5" are whitespace tables, although a separator occurs in them.
    runs = sum(any(map(_is_run, row)) for row in cuts[best])
    spaced = sum(is_number(cell) for row in _cut(sample, WHITESPACE) for cell in row)
    plain = sum(is_number(cell) for row in cuts[best] for cell in row)
    return WHITESPACE if runs * 2 > len(cuts[best]) and spaced * 2 > plain else best


def _cut(sample: list[str], separator: str) -> list[list[str]]:
    """The first cells of those rows that have one of the two commonest widths above 1."""
    rows = []
    for line in sample:
        with suppress(SweepError):
            rows += [row for _, row in _records([line], separator) if len(row) > 1]
    common = dict(Counter(map(len, rows)).most_common(2))
    return [[cell.strip() for cell in row[:_SAMPLE_CELLS]] for row in rows if len(row) in common]


def _is_run(cell: str) -> bool:
    parts = cell.split()
    return len(parts) > 1 and not is_number(cell) and all(map(is_number, parts[:2]))
