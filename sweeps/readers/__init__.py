"""Tables from files as people save them: format -> rows of text -> layout -> typed columns."""

import warnings
from collections.abc import Iterable
from os import PathLike

import pandas as pd

from sweeps.readers.formats import open_table
from sweeps.readers.joining import open_samples
from sweeps.readers.table import ReadOptions, Table

__all__ = ["ReadOptions", "Table", "open_samples", "open_table", "read_table"]


def read_table(
    path: str | PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    text: Iterable[str] = (),
    missing: Iterable[str | float] | str | float = (),
    sheet: str | int | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    transpose: bool | None = None,
) -> pd.DataFrame:
    """Read a CSV or one of its relatives, a whitespace table, Excel, Parquet, ARFF or LIBSVM text.

    Number columns come back as floats and the others as strings, with NaN in the gaps. A file with no
    header gets the names "1", "2", ... A word in a number column raises `SweepError`, with its place.
    A warning names the lines that were skipped, such as a title, a row of means or hidden rows.

    `columns` picks columns, and `text` names those to keep as text even if they hold numbers. `missing`
    adds marks for a missing value. The rest is worked out from the file unless given: `sheet` (a name, or a
    number from 1), `header` (its line from 1, or 0 for none), `separator`, `decimal` and `encoding`.
    `transpose=True` reads a file whose samples stand in columns.
    """
    table = open_table(path, ReadOptions(missing, sheet, header, separator, decimal, encoding, transpose))
    if skipped := [note for note in table.notes if note.startswith(("skipped", "the header is"))]:
        warnings.warn(f"{table.source}: {'; '.join(skipped)}", stacklevel=2)
    names = table.names if columns is None else table.find_all(columns)
    as_text = set(table.find_all(text))
    return pd.DataFrame(
        {
            name: table.words(name, as_categories=True) if name in as_text else table.values(name)
            for name in names
        }
    )
