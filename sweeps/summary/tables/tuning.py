"""Which values cross-validation chose, and whether the grid was wide enough."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ssrmodels.core.names import listing
from ssrmodels.core.selection import TIE
from sweeps.store.manifest import AxisEntry
from sweeps.summary.grid import alike, ascending, grid_of, is_numeric, own_column, positions
from sweeps.summary.printing.digits import count, setting
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number
from sweeps.summary.printing.table import Table
from sweeps.summary.sql import connect, identifier, own_loss
from sweeps.summary.view import UNIT, ResultsView

_KEYS = ["dataset", "method", "parameter"]
_EDGES = ["lowest", "highest", "most_chosen", "n", "at_lowest", "at_highest", "widen"]


def choices(view: ResultsView) -> pd.DataFrame:
    """How often each value of each swept parameter was selected. A list's grid may lack the parameter."""
    records = []
    for (dataset, method), rows in view.good.groupby(["dataset", "method"], sort=False):
        for axis in view.axes(method):
            values = ascending(axis)
            counts = np.bincount(positions(rows[axis["column"]], values) + 1, minlength=len(values) + 1)[1:]
            records += [
                (dataset, method, axis["name"], v, n, n / len(rows))
                for v, n in zip(values, counts, strict=True)
            ]
    frame = pd.DataFrame(records, columns=[*_KEYS, "value", "count", "share"])
    return frame.assign(value=pd.Series([record[3] for record in records], dtype=object))


def edge_frame(view: ResultsView) -> pd.DataFrame:
    """A row for each data set, method and numeric parameter, with the shares of choices held by each edge.

    Ties go to the most regularised cell, so a parameter that makes no difference is always chosen at one
    edge. An edge counts only if every cell tied for the best lies on it.
    """
    axes = {method: [axis for axis in view.axes(method) if is_numeric(axis)] for method in view.methods}
    columns = list(dict.fromkeys(axis["column"] for own in axes.values() for axis in own))
    best = _tied_ranges(view, columns)
    grids = {method: grid_of(view, method) for method in set(best["method"]) if not view.is_product(method)}
    records = []
    for (dataset, method), rows in best.groupby(["dataset", "method"], sort=False):
        for axis in axes[method]:
            values, i = ascending(axis), columns.index(axis["column"])
            chosen = pd.Series(positions(rows[f"chosen{i}"], values))
            usual = values[chosen[chosen >= 0].mode()[0]] if (chosen >= 0).any() else None
            low, high = rows[f"high{i}"] == values[0], rows[f"low{i}"] == values[-1]
            # A choice speaks of a parameter only if it beat cells that differ in nothing else.
            line = (
                _line_lengths(grids[method], axis)[rows["point"]].to_numpy()
                if method in grids
                else len(values)
            )
            advice = _advice(axis, *(_is_crowded(edge, line) for edge in (low, high)))
            figures = values[0], values[-1], usual, len(rows), low.mean(), high.mean(), advice
            records.append((dataset, method, axis["name"], *figures))
    return pd.DataFrame(records, columns=_KEYS + _EDGES)


def _tied_ranges(view: ResultsView, columns: list[str]) -> pd.DataFrame:
    """For each selection, its value of each column, and the least and greatest among the cells tied with it."""
    good = view.good
    best = good[[*UNIT, "point"]].assign(**{f"chosen{i}": good[name] for i, name in enumerate(columns)})
    if best.empty or not columns:
        return best
    # A tied cell that lacks the parameter lies on neither edge.
    ranges = ", ".join(
        f"min(coalesce(TRY_CAST(cells.{name} AS DOUBLE), '-inf')) AS low{i}, "
        f"max(coalesce(TRY_CAST(cells.{name} AS DOUBLE), 'inf')) AS high{i}"
        for i, name in enumerate(map(identifier, columns))
    )
    loss = own_column(view, good, "loss")
    with connect(view) as connection:
        connection.register("best", best[UNIT].assign(bound=loss + TIE * abs(loss)))
        found = connection.sql(
            f"""
            SELECT dataset, method, replication, {ranges} FROM cells JOIN best USING (dataset, method, replication)
            WHERE {own_loss(view)} <= best.bound GROUP BY ALL
            """
        ).df()
    return best.merge(found, on=UNIT)


def _line_lengths(grid: pd.DataFrame, axis: AxisEntry) -> pd.Series:
    """By point, how many values of this axis the grid has at the point's other values."""
    line = alike(grid.assign(**{axis["name"]: grid[axis["name"]] < 0}))
    return pd.Series(np.bincount(line)[line], grid.index)


def _is_crowded(on_edge: pd.Series, line: Any) -> bool:
    """With two values every choice is on an edge. With more, an edge must hold well over its even share."""
    return bool((on_edge & (line >= 3)).mean() >= max(0.25, 1.5 / max(np.max(line), 1)))


def _advice(axis: AxisEntry, down: bool, up: bool) -> str:
    """None towards a value that may not exist. Of another library's parameter, 1 is often the limit."""
    values: list[Any] = ascending(axis)
    is_count = all(float(value).is_integer() for value in values) and not (
        "high" in axis or axis["direction"]
    )
    floor = values[0] <= 0 or (values[0] <= 2 and is_count) or (values[0] == 1 and isinstance(values[0], int))
    ceiling = values[-1] == axis.get("high", 1)
    ways = ["down"] * (down and not floor) + ["up"] * (up and not ceiling)
    return "both" if len(ways) == 2 else "".join(ways)


def _cures(part: pd.DataFrame) -> dict[str, list[str]]:
    """For one method and parameter: each way to widen the grid, and the data sets that call for it."""
    ways = {
        "down": f"below {setting(part['lowest'].iloc[0])}",
        "up": f"above {setting(part['highest'].iloc[0])}",
    }
    found = {cure: list(part.loc[part["widen"].isin([way, "both"]), "dataset"]) for way, cure in ways.items()}
    return {cure: datasets for cure, datasets in found.items() if datasets}


def tuning_table(view: ResultsView) -> Table:
    view = replace(view, selected=view.tuned, rule=None)
    frame, selections = edge_frame(view), view.good["method"].value_counts()
    edges = dict(iter(frame.groupby(["method", "parameter"])))
    several = len(view.datasets) > 1
    rows = []
    chosen = choices(view).sort_values(
        "method", key=lambda names: names.map(view.methods.index), kind="stable"
    )
    for (method, parameter), counts in chosen.groupby(["method", "parameter"], sort=False):
        totals = counts.groupby(counts["value"].map(setting), sort=False)["count"].sum()
        usual = (
            Entry(totals.idxmax() if totals.any() else ""),
            number(f"{totals.max() / selections[method]:.0%}"),
        )
        if (part := edges.get((method, parameter))) is None:
            figures = Entry(count(len(totals), "value")), *usual, *[Entry("")] * 3
        else:
            shares = (np.average(part[edge], weights=part["n"]) for edge in ("at_lowest", "at_highest"))
            cures = [f"{cure} ({len(names)})" if several else cure for cure, names in _cures(part).items()]
            grid = Entry(" to ".join(dict.fromkeys(totals.index[[0, -1]])))
            figures = grid, *usual, *(number(f"{share:.0%}") for share in shares), Entry(", ".join(cures))
        rows.append(Row((Entry(view.labels.parameter(parameter)), *figures), view.labels(method)))
    notes = [
        "Lowest, Highest: the share of replications whose best cells all lie on that edge of the grid.",
        "Widen: where that share is at least 25%, and 1.5 times an even share, unless the edge may be a limit.",
    ]
    if several:
        notes.append(f"Shares pool the {len(view.datasets)} data sets; in brackets, on how many to widen.")
    header = "Parameter", "Grid", "Most chosen", "Share", "Lowest", "Highest", "Widen"
    title = f"Values chosen by cross-validation{view.caveat}"
    layout = TableLayout(title, header, tuple(rows), tuple(notes if rows else ["Nothing was tuned."]))
    return Table(frame, (layout,), view.labels)


def edge_findings(view: ResultsView, frame: pd.DataFrame) -> list[str]:
    """The edges that are crowded on most of the data sets."""
    cures = [
        f"{view.labels(method)}'s {view.labels.parameter(parameter)} {cure}"
        for (method, parameter), part in frame.groupby(["method", "parameter"], sort=False)
        for cure, datasets in _cures(part).items()
        if 2 * len(datasets) > len(view.datasets)
    ]
    return (
        [f"Choices pile up at the edge of a grid. Consider extending {listing(cures, 6)}."] if cures else []
    )
