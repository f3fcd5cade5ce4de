"""Which values cross-validation chose, and whether the grid was wide enough."""

import numpy as np
import pandas as pd

from sweeps.store.manifest import AxisEntry
from sweeps.summary.grid import ascending, is_numeric, positions
from sweeps.summary.names import label, listing
from sweeps.summary.printing.digits import setting
from sweeps.summary.printing.layout import Entry, Layout, Row, number
from sweeps.summary.printing.table import Table
from sweeps.summary.source import UNIT, Source
from sweeps.summary.sql import connect, identifier
from sweeps.summary.statistics import TIE

_CHOICES = ["dataset", "method", "parameter", "value", "count", "share"]
_EDGES = [
    "dataset",
    "method",
    "parameter",
    "lowest",
    "highest",
    "most_chosen",
    "n",
    "at_lowest",
    "at_highest",
]


def choices(source: Source) -> pd.DataFrame:
    """How often each value of each swept parameter was selected."""
    records = []
    good = source.selected[source.selected["status"] == "ok"]
    for (dataset, method), rows in good.groupby(["dataset", "method"], sort=False):
        for axis in source.axes(method):
            values = ascending(axis)
            counts = np.bincount(positions(rows[axis["column"]], values), minlength=len(values))
            records += [
                (dataset, method, axis["name"], v, n, n / len(rows))
                for v, n in zip(values, counts, strict=True)
            ]
    frame = pd.DataFrame(records, columns=_CHOICES)
    return frame.assign(value=pd.Series([record[3] for record in records], dtype=object))


def edge_frame(source: Source) -> pd.DataFrame:
    """A row for each data set, method and numeric parameter, with the shares of choices held by each edge.

    Ties go to the most regularised cell, so a parameter that makes no difference is always chosen at one
    edge. An edge counts only if every cell tied for the best lies on it.
    """
    axes = {method: [axis for axis in source.axes(method) if is_numeric(axis)] for method in source.methods}
    columns = list(dict.fromkeys(axis["column"] for own in axes.values() for axis in own))
    records = []
    for (dataset, method), rows in _tied_ranges(source, columns).groupby(["dataset", "method"], sort=False):
        for axis in axes[method]:
            values, i = ascending(axis), columns.index(axis["column"])
            usual = values[np.bincount(positions(rows[f"chosen{i}"], values)).argmax()]
            low, high = (rows[f"high{i}"] == values[0]).mean(), (rows[f"low{i}"] == values[-1]).mean()
            figures = values[0], values[-1], usual, len(rows), low, high
            records.append((dataset, method, axis["name"], *figures, _advice(axis, low, high)))
    return pd.DataFrame(records, columns=[*_EDGES, "widen"])


def _tied_ranges(source: Source, columns: list[str]) -> pd.DataFrame:
    """For each selection, its value of each column, and the least and greatest among the cells tied with it."""
    best = source.tuned[source.tuned["status"] == "ok"]
    best = best[[*UNIT, "cv_mse"]].assign(**{f"chosen{i}": best[name] for i, name in enumerate(columns)})
    if best.empty or not columns:
        return best
    ranges = ", ".join(
        f"min(TRY_CAST(cells.{name} AS DOUBLE)) AS low{i}, max(TRY_CAST(cells.{name} AS DOUBLE)) AS high{i}"
        for i, name in enumerate(map(identifier, columns))
    )
    with connect(source) as connection:
        connection.register("best", best[[*UNIT, "cv_mse"]])
        found = connection.sql(
            f"""
            SELECT dataset, method, replication, {ranges}
            FROM cells JOIN best USING (dataset, method, replication)
            WHERE cells.cv_mse <= best.cv_mse * {1 + TIE} GROUP BY ALL
            """
        ).df()
    return best.merge(found, on=UNIT)


def _advice(axis: AxisEntry, low: float, high: float) -> str:
    values = ascending(axis)
    # With two values every choice is on an edge. With more, an edge must hold over its even share.
    if len(values) < 3:
        return ""
    crowded = max(0.25, 1.5 / len(values))
    floor = values[0] == 0 or (isinstance(values[0], int) and values[0] == 1 and values[1] == 2)
    ways = [way for way, share in (("down", 0 if floor else low), ("up", high)) if share >= crowded]
    return "both" if len(ways) == 2 else "".join(ways)


def _cures(part: pd.DataFrame) -> dict[str, list[str]]:
    """For one method and parameter: each way to widen the grid, and the data sets that call for it."""
    ways = {
        "down": f"below {setting(part['lowest'].iloc[0])}",
        "up": f"above {setting(part['highest'].iloc[0])}",
    }
    found = {cure: list(part.loc[part["widen"].isin([way, "both"]), "dataset"]) for way, cure in ways.items()}
    return {cure: datasets for cure, datasets in found.items() if datasets}


def tuning_table(source: Source) -> Table:
    frame, chosen = edge_frame(source), choices(source.as_tuned())
    edges = dict(iter(frame.groupby(["method", "parameter"])))
    several = len(source.datasets) > 1
    rows = []
    for (method, parameter), counts in chosen.groupby(["method", "parameter"], sort=False):
        totals = counts.groupby(counts["value"].map(setting), sort=False)["count"].sum()
        usual = Entry(totals.idxmax()), number(f"{totals.max() / totals.sum():.0%}")
        if (part := edges.get((method, parameter))) is None:
            figures = Entry(f"{len(totals)} values"), *usual, *[Entry("")] * 3
        else:
            shares = (
                (part[edge] * part["n"]).sum() / part["n"].sum() for edge in ("at_lowest", "at_highest")
            )
            cures = [f"{cure} ({len(names)})" if several else cure for cure, names in _cures(part).items()]
            grid = Entry(f"{totals.index[0]} to {totals.index[-1]}")
            figures = grid, *usual, *(number(f"{share:.0%}") for share in shares), Entry(", ".join(cures))
        rows.append(Row((Entry(label(parameter)), *figures), method))
    rows.sort(key=lambda row: source.methods.index(row.group))
    notes = [
        "Lowest, Highest: the share of replications whose best cells all lie on that edge of the grid.",
        "Widen: where that share is at least 25%, and 1.5 times an even share.",
    ]
    if several:
        notes.append(f"Shares pool the {len(source.datasets)} data sets; in brackets, on how many to widen.")
    header = "Parameter", "Grid", "Most chosen", "Share", "Lowest", "Highest", "Widen"
    title = f"Values chosen by cross-validation{source.as_tuned().marks}"
    return Table(
        frame, (Layout(title, header, tuple(rows), tuple(notes if rows else ["Nothing was tuned."])),)
    )


def edge_findings(source: Source, frame: pd.DataFrame) -> list[str]:
    """The edges that are crowded on most of the data sets."""
    cures = [
        f"{method}'s {label(parameter)} {cure}"
        for (method, parameter), part in frame.groupby(["method", "parameter"], sort=False)
        for cure, datasets in _cures(part).items()
        if 2 * len(datasets) > len(source.datasets)
    ]
    return (
        [f"Choices pile up at the edge of a grid. Consider extending {listing(cures, 6)}."] if cures else []
    )
