"""How far a sweep has come, and why cells failed."""

import textwrap

import pandas as pd

from ssrmodels.core.names import listing
from sweeps.summary.printing import formats
from sweeps.summary.printing.layout import one_line, plain_layout
from sweeps.summary.printing.table import Table
from sweeps.summary.sql import connect
from sweeps.summary.view import ResultsView

_MOST_ROWS = 30


def failed_cells(view: ResultsView) -> pd.Series:
    """The count for each data set and method that has any."""
    with connect(view) as connection:
        sql = "SELECT dataset, method, count(*) AS n FROM cells WHERE status = 'failed' GROUP BY ALL"
        return connection.sql(sql).df().set_index(["dataset", "method"])["n"]


def failure_table(view: ResultsView) -> Table:
    """Errors that differ only in their numbers are one cause. A metric that raised is listed too."""
    with connect(view) as connection:
        frame = connection.sql(
            r"""
            SELECT method, status, count(*) AS cells, count(DISTINCT (dataset, replication)) AS replications,
                   count(DISTINCT dataset) AS datasets, min(error) AS error
            FROM cells WHERE error IS NOT NULL
            GROUP BY method, status, regexp_replace(error, '\d[\d.,]*(e[-+]?\d+)?', '#', 'g')
            ORDER BY cells DESC, method, min(error)
            """
        ).df()
    rows = [
        (
            view.labels(row.method),
            row.cells,
            row.replications,
            textwrap.shorten(row.error, 300, placeholder=" …"),
        )
        for row in frame.head(_MOST_ROWS).itertuples()
    ]
    notes = ["Each cause is shown by one of its errors." if rows else "No cell failed."]
    if (frame["status"] == "ok").any():
        notes.append("Where only testing failed, tuning could still choose the cell.")
    if len(frame) > _MOST_ROWS:
        notes.append(f"These are the commonest {_MOST_ROWS} of {len(frame):,} causes.")
    header = "Method", "Cells", "Replications", "Cause"
    return Table(frame, (plain_layout(f"Failures by cause{view.caveat}", header, rows, notes),), view.labels)


def strays(view: ResultsView) -> list[str]:
    names = [
        one_line(part.store.folder.describe(name)) for part in view.parts for name in part.store.strays()
    ]
    return [f"No part of these results, and not counted: {listing(names, 20)}."] if names else []


def status(view: ResultsView) -> str:
    stores = [part.store for part in view.parts]
    running = any(store.is_running() for store in stores)
    with connect(view) as connection:
        sql = "SELECT dataset, method, count(*), count(*) FILTER (status = 'failed') FROM cells GROUP BY ALL"
        found = {(dataset, method): counts for dataset, method, *counts in connection.sql(sql).fetchall()}
    rows: list[tuple] = []
    for (dataset, method), replications in view.planned.items():
        stored, failed = found.get((dataset, method), (0, 0))
        rows.append(
            (dataset, method, stored, replications * view.manifest["methods"][method]["cells"], failed)
        )
    stored, planned, failed = (sum(row[i] for row in rows) for i in (2, 3, 4))
    state = "running" if running else "finished" if view.finished and stored == planned else "stopped"
    parts = [
        f"{view.location}: {state}, with {stored:,} of {planned:,} cells ({100 * stored // max(planned, 1)}%), "
        f"{failed:,} failed.{' Run it again to continue.' if state == 'stopped' else ''}",
        formats.text(plain_layout("", ("Data set", "Method", "Stored", "Planned", "Failed"), rows)),
    ]
    if len((failures := failure_table(view)).frame):
        parts.append(failures.to_text())
    if failed:
        parts.append("`sweeps replay` shows a traceback, and `sweeps run --retry-failed` tries them again.")
    return "\n\n".join([*parts, *strays(view)])
