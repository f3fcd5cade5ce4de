"""Heat maps over two parameters of a grid, and how often each value was chosen."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize

from sweeps.errors import SweepError
from sweeps.store.manifest import AxisEntry
from sweeps.summary.grid import ascending, is_numeric, positions
from sweeps.summary.names import choose, label, listing
from sweeps.summary.plots import canvas
from sweeps.summary.plots.canvas import BLUE, INK, ORANGE, Plot
from sweeps.summary.printing.digits import power_of_two, setting
from sweeps.summary.source import Source
from sweeps.summary.sql import complete_cells, connect, identifier
from sweeps.summary.tables import tuning


def surface(source: Source, metric: str, x: AxisEntry, y: AxisEntry) -> pd.DataFrame:
    """One method's `value` at each data set, `x` and `y`: the best mean over its other parameters.

    A metric with no better end is averaged over them. A cell that failed in any replication has no mean.
    """
    best = {True: "min", False: "max", None: "avg"}[source.lower_is_better(metric)]
    column = identifier(metric)
    with connect(source, ("cells", "selected")) as connection:
        frame = connection.sql(
            f"""
            SELECT dataset, x, y, {best}(mean) AS value FROM (
                SELECT dataset, any_value({identifier(x["column"])}) AS x, any_value({identifier(y["column"])}) AS y,
                       CASE WHEN count({column}) = count(*) THEN avg({column}) END AS mean
                FROM {complete_cells(source)} GROUP BY dataset, point
            ) GROUP BY ALL
            """
        ).df()
    return frame.assign(x=positions(frame["x"], ascending(x)), y=positions(frame["y"], ascending(y)))


def _two_axes(source: Source, method: str, x: str | None, y: str | None) -> tuple[AxisEntry, AxisEntry]:
    axes = {axis["name"]: axis for axis in source.axes(method)}
    if len(axes) < 2:
        raise SweepError(f"A heat map needs two swept parameters, and {method} has {len(axes)}.")
    named = [name and choose(name, axes, f"parameter of {method} named") for name in (x, y)]
    if named[0] and named[0] == named[1]:
        raise SweepError(f"A heat map needs two different parameters, not {named[0]} twice.")
    spare = iter(
        sorted((name for name in axes if name not in named), key=lambda name: -len(axes[name]["values"]))
    )
    first, second = (axes[name or next(spare)] for name in named)
    return first, second


def _value_ticks(axis: Axis, parameter: AxisEntry, most: int) -> None:
    values = ascending(parameter)
    doubling = len(values) > 3 and all(isinstance(v, int | float) and math.frexp(v)[0] == 0.5 for v in values)
    name: Callable = power_of_two if doubling else setting
    step = -(-len(values) // most)
    axis.set_ticks(range(0, len(values), step), [canvas.plain(name(value), 12) for value in values[::step]])


@canvas.styled
def heatmap(source: Source, x: str | None, y: str | None, metric: str) -> Plot:
    """`source` holds one method."""
    method = source.methods[0]
    source.require_every_cell(metric, "A heat map")
    across, up = _two_axes(source, method, x, y)
    values = surface(source, metric, across, up).dropna()
    datasets = [name for name in source.datasets if name in set(values["dataset"])]
    figure, grid = canvas.panels(
        datasets, 1.9 if len(datasets) <= 2 else 1.25, columns=3, sharex=True, sharey=True
    )
    lower = source.lower_is_better(metric) is not False
    chosen = source.selected[source.selected["status"] == "ok"]
    for axes, dataset in zip(grid, datasets, strict=True):
        own = values[values["dataset"] == dataset]
        image = np.full((len(up["values"]), len(across["values"])), np.nan)
        image[own["y"], own["x"]] = own["value"]
        log = canvas.spans_decades(image, 10)
        edges = [np.arange(n + 1) - 0.5 for n in image.shape[::-1]]
        colours = "viridis_r" if lower else "viridis"
        mesh = axes.pcolormesh(
            *edges, image, cmap=colours, norm=LogNorm() if log else Normalize(), ec="face", lw=0.2
        )
        bar = figure.colorbar(mesh, ax=axes, aspect=18, pad=0.03)
        bar.outline.set_visible(False)
        canvas.number_ticks(bar.ax.yaxis, log, most=5)
        rows = chosen[chosen["dataset"] == dataset]
        counts = np.zeros(image.shape)
        np.add.at(counts, tuple(positions(rows[a["column"]], ascending(a)) for a in (up, across)), 1)
        areas = min(60, (90 / max(image.shape)) ** 2) * counts[counts > 0] / counts.max()
        axes.scatter(*np.nonzero(counts)[::-1], s=areas, c="white", ec=INK, lw=0.4)  # type: ignore[misc]
        _value_ticks(axes.xaxis, across, 6)
        _value_ticks(axes.yaxis, up, 8)
    others = [label(axis["name"]) for axis in source.axes(method) if axis not in (across, up)]
    how = "averaged over" if source.lower_is_better(metric) is None else "at the best"
    subject = f"Mean {label(metric)} of {method}" + (f", {how} {listing(others)}" if others else "")
    figure.suptitle(canvas.plain(subject, int(14 * figure.get_figwidth())), size=8)
    caption = f"{subject}. A circle's area shows how often tuning chose that pair."
    if len(values) < len(datasets) * len(across["values"]) * len(up["values"]):
        caption += " A blank pair lacks a result in some replication."
    return canvas.finish(figure, caption, source.marks, x=label(across["name"]), y=label(up["name"]))


@canvas.styled
def choices(source: Source) -> Plot:
    counts = dict(iter(tuning.choices(source).groupby(["method", "parameter"])))
    rows = [[(m, axis) for axis in source.axes(m) if (m, axis["name"]) in counts] for m in source.methods]
    rows = [row for row in rows if row]
    # A row for each method, if that fits a page.
    longest = max(map(len, rows), default=0)
    columns = longest if len(rows) <= 7 and 2 <= longest <= 4 else 0
    cases = [case for row in rows for case in (*row, *[None] * (columns - len(row)))]
    titles = [f"{case[0]}: {label(case[1]['name'])}" if case else "" for case in cases]
    figure, grid = canvas.panels(titles, 0.65, columns or (4 if len(cases) <= 28 else 6), sharey=True)
    for axes, case in zip(grid, cases, strict=True):
        if case is None:
            axes.remove()
            continue
        method, axis = case
        k = len(axis["values"])
        totals = counts[method, axis["name"]]["count"].to_numpy().reshape(-1, k).sum(axis=0)
        edge = [is_numeric(axis) and i in (0, k - 1) for i in range(k)]
        axes.bar(range(k), 100 * totals / totals.sum(), color=[ORANGE if on else BLUE for on in edge])
        _value_ticks(axes.xaxis, axis, 4)
    caption = "How often each value was chosen, over all data sets. The edges of a grid are orange."
    return canvas.finish(figure, caption, source.marks, y="Chosen (%)")
