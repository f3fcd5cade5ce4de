"""What tuning costs: the selected cell against the one cell that was best on the other replications."""

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.summary.printing.digits import fixed, place
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number
from sweeps.summary.printing.table import Table
from sweeps.summary.scores import scores
from sweeps.summary.sql import complete_cells, connect, expression
from sweeps.summary.statistics import paired
from sweeps.summary.tables.comparisons import named_test, printed_rows
from sweeps.summary.view import ResultsView

_COLUMNS = ["metric", "dataset", "method", "tuned", "fixed", "difference", "lower", "upper", "difference_se"]


def can_measure_gap(view: ResultsView, metric: str) -> bool:
    return view.metrics[metric] is not None and view.in_every_cell(metric)


def fixed_cell_values(view: ResultsView, metric: str) -> pd.DataFrame:
    """For each replication, the `value` of the cell with the best mean over all the others.

    Leaving a replication out lowers a cell's total by between its least and its greatest loss. So one pass
    over the cells finds the few that could ever win, and the second pass reads only those.
    """
    sign = 1 if view.metrics[metric] else -1
    with connect(view, ("cells", "selected")) as connection:
        connection.execute(
            f"""
            CREATE VIEW losses AS FROM (
                SELECT dataset, method, replication, point, {sign} * {expression(view, metric)} AS loss
                FROM {complete_cells(view)}
            ) WHERE isfinite(loss);

            CREATE TABLE totals AS
            SELECT dataset, method, point, count(*) AS n, sum(loss) AS total, min(loss) AS low, max(loss) AS high
            FROM losses GROUP BY ALL HAVING n > 1;

            CREATE TABLE candidates AS SELECT dataset, method, point, total
            FROM totals JOIN (
                SELECT dataset, method, max(n) AS n, arg_min(total - low, (-n, total - low)) AS bar
                FROM totals GROUP BY ALL
            ) USING (dataset, method, n)
            WHERE total - high <= bar + 1e-6 * abs(bar)
            """
        )
        # Single precision keeps the order in which threads summed from deciding between equal cells.
        return connection.sql(
            f"""
            SELECT dataset, method, replication, {sign} * arg_min(loss, ((total - loss)::FLOAT, point)) AS value
            FROM losses JOIN candidates USING (dataset, method, point) GROUP BY ALL
            """
        ).df()


def gap_table(view: ResultsView, metric: str | None) -> Table:
    values = scores(view, metric, merged=False)
    view.require_every_cell(values.metric, "The gap")
    if values.lower_is_better is None:
        raise SweepError(f"The gap needs a ranked metric, such as mse, not {values.metric}.")
    groups = dict(iter(fixed_cell_values(view, values.metric).groupby(["dataset", "method"])))
    records = []
    for sheet in values.sheets:
        for i, method in enumerate(values.methods):
            if view.axes(method) and (found := groups.get((sheet.dataset, method))) is not None:
                at = found["replication"].to_numpy()
                both = pd.DataFrame({"tuned": sheet.values[at, i], "fixed": found["value"].to_numpy()})
                both = both.groupby(sheet.sampling.sample[at]).mean(skipna=False)
                name, overlap = named_test(sheet)
                # To leave out a replication in which tuning went astray would hide its cost.
                whole = both if np.isfinite(both["tuned"]).all() else both[:0]
                gap = paired(whole["tuned"], whole["fixed"], overlap)
                figures = *both.mean(skipna=False), gap.difference, gap.lower, gap.upper, gap.se
                records.append((values.metric, sheet.dataset, method, *figures, len(both), name))
    frame = pd.DataFrame(records, columns=[*_COLUMNS, "pairs", "test"])
    rows = []
    for row in printed_rows(values, frame):
        decimals = row["decimals"] if row["difference_se"] > 0 else place(0, row["tuned"])
        means = fixed(row["tuned"], decimals), fixed(row["fixed"], decimals)
        shown = *means, row["shown"], row["interval"], str(row["pairs"])
        rows.append(
            Row((Entry(view.labels(row["method"])), *map(number, shown)), view.labels(row["dataset"]))
        )
    notes = ["It takes a grid and two replications."]
    if rows:
        notes = [
            "The fixed cell has the best test mean over the other replications, which no user could know.",
            f"Test: {', or the '.join(frame['test'].unique())}, taking those cells as given.",
        ]
    if rows and any(
        sheet.sampling.repeats or sheet.sampling.design != "simulation" for sheet in values.sheets
    ):
        notes.append("Where replications share test rows, that flatters the fixed cell.")
    title = f"{values.label}: the tuned cell against the best fixed cell{view.caveat}"
    header = "Method", "Tuned", "Fixed", "Gap", "95% interval", "Pairs"
    return Table(frame, (TableLayout(title, header, tuple(rows), tuple(notes)),), view.labels)
