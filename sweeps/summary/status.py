"""How far a sweep has come, and why cells failed."""

from itertools import product

from sweeps.summary.printing import formats
from sweeps.summary.printing.layout import Entry, Layout, Row, number
from sweeps.summary.source import Source
from sweeps.summary.sql import connect
from sweeps.summary.tables.failures import failure_table


def status(source: Source) -> str:
    running = source.store.is_running()
    with connect(source) as connection:
        sql = "SELECT dataset, method, count(*), count(*) FILTER (status = 'failed') FROM cells GROUP BY ALL"
        found = {(dataset, method): counts for dataset, method, *counts in connection.sql(sql).fetchall()}
    counts = {}
    for (dataset, data), (method, grid) in product(
        source.manifest["datasets"].items(), source.manifest["methods"].items()
    ):
        stored, failed = found.get((dataset, method), (0, 0))
        counts[dataset, method] = stored, data["replications"] * grid["cells"], failed
    stored, planned, failed = map(sum, zip(*counts.values(), strict=True))
    state = "running" if running else "finished" if stored == planned else "stopped"
    rows = tuple(Row((*map(Entry, names), *(number(f"{n:,}") for n in own))) for names, own in counts.items())
    parts = [
        f"{source.store.folder.location}: {state}, with {stored:,} of {planned:,} cells "
        f"({100 * stored // planned}%), {failed:,} failed."
        + " Run it again to continue."
        * (state == "stopped"),
        formats.text(Layout("", ("Data set", "Method", "Stored", "Planned", "Failed"), rows)),
    ]
    if len((failures := failure_table(source)).frame):
        parts.append(failures.to_text())
    if failed:
        parts.append("`sweeps replay` shows a traceback, and `sweeps run --retry-failed` tries them again.")
    return "\n\n".join(parts)
