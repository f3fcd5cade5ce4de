"""A user's SQL, answered as a DataFrame or in print."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Number

import duckdb
import pandas as pd
import pyarrow as pa

from sweeps.errors import SweepError
from sweeps.store.manifest import Table as Stored
from sweeps.summary.printing import formats
from sweeps.summary.printing.layout import Entry, Layout, Row, number
from sweeps.summary.printing.table import Table
from sweeps.summary.source import Source
from sweeps.summary.sql import connect

_VIEWS: tuple[Stored, ...] = ("cells", "selected", "predictions", "timings")
_MOST_ROWS = 10_000


@contextmanager
def _answer(source: Source, sql: str) -> Iterator[duckdb.DuckDBPyRelation | None]:
    # Opening a table checks each of its files, so only those that the query mentions are opened.
    mentioned = [view for view in _VIEWS if view in sql.lower()]
    with connect(source, mentioned or _VIEWS, bounded=False) as connection:
        yield connection.sql(sql)


def frame(source: Source, sql: str) -> pd.DataFrame:
    with _answer(source, sql) as relation:
        return pd.DataFrame() if relation is None else relation.df()


def printed(source: Source, sql: str, format: str) -> Iterator[str]:
    """CSV streams, at any length. The other formats are for reading, and refuse what nobody could."""
    with _answer(source, sql) as relation:
        if relation is None:
            return
        reader = relation.to_arrow_reader(_MOST_ROWS + 1)
        if format == "csv":
            yield formats.csv(_objects(reader.schema.empty_table()))
            yield from (formats.csv(_objects(batch), header=False) for batch in reader)
            return
        rows: list[tuple] = []
        for batch in reader:
            rows += _objects(batch).itertuples(index=False, name=None)
            if len(rows) > _MOST_ROWS:
                raise SweepError(
                    f"The answer has over {_MOST_ROWS:,} rows. Add a LIMIT, or use --format csv."
                )
    layout = Layout("", tuple(reader.schema.names), tuple(Row(tuple(map(_entry, row))) for row in rows))
    table = Table(pd.DataFrame(), (layout,))
    yield table.to_text(width=10**9) + "\n" if format == "text" else table.render(format)


def _objects(batch: pa.RecordBatch | pa.Table) -> pd.DataFrame:
    """Python's own values, so that a null does not turn a column of integers into floats."""
    columns = {i: pd.Series(column.to_pylist(), dtype=object) for i, column in enumerate(batch.columns)}
    return pd.DataFrame(columns).set_axis(batch.schema.names, axis=1)


def _entry(value: object) -> Entry:
    if isinstance(value, float):
        return number(f"{value:.6g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-"))
    if isinstance(value, Number) and not isinstance(value, bool):
        return number(str(value))
    return Entry("" if value is None else str(value))
