"""Cells that failed, counted by method and by cause."""

import textwrap

import pandas as pd

from sweeps.summary.printing.layout import Entry, Layout, Row, number
from sweeps.summary.printing.table import Table
from sweeps.summary.source import Source
from sweeps.summary.sql import connect

_MOST_ROWS = 30


def failed_cells(source: Source) -> pd.Series:
    """The count for each data set and method that has any."""
    with connect(source) as connection:
        sql = "SELECT dataset, method, count(*) AS n FROM cells WHERE status = 'failed' GROUP BY ALL"
        return connection.sql(sql).df().set_index(["dataset", "method"])["n"]


def failure_table(source: Source) -> Table:
    """Errors that differ only in their numbers are one cause. A metric that raised is listed too."""
    with connect(source) as connection:
        frame = connection.sql(
            r"""
            SELECT method, status, count(*) AS cells, count(DISTINCT (dataset, replication)) AS replications,
                   count(DISTINCT dataset) AS datasets, min(error) AS error
            FROM cells WHERE error IS NOT NULL
            GROUP BY method, status, regexp_replace(error, '\d[\d.,]*(e[-+]?\d+)?', '#', 'g')
            ORDER BY cells DESC, method, min(error)
            """
        ).df()
    rows = tuple(
        Row((Entry(row.method), number(f"{row.cells:,}"), number(f"{row.replications:,}"), Entry(cause)))
        for row in frame.head(_MOST_ROWS).itertuples()
        for cause in [textwrap.shorten(row.error, 300, placeholder=" …")]
    )
    notes = ["Each cause is shown by one of its errors." if rows else "No cell failed."]
    if (frame["status"] == "ok").any():
        notes.append("Where only a metric failed, the cell's other figures stand.")
    if len(frame) > _MOST_ROWS:
        notes.append(f"These are the commonest {_MOST_ROWS} of {len(frame):,} causes.")
    header = "Method", "Cells", "Replications", "Cause"
    return Table(frame, (Layout(f"Failures by cause{source.marks}", header, rows, tuple(notes)),))
