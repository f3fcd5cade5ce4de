"""Heat maps over two parameters of a grid, and how often each value was chosen."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize

from ssrmodels.core.names import listing
from sweeps.errors import SweepError, choose
from sweeps.store.manifest import AxisEntry
from sweeps.summary.grid import ascending, is_numeric, positions
from sweeps.summary.plots import canvas
from sweeps.summary.plots.canvas import BLUE, INK, ORANGE, Plot
from sweeps.summary.printing.digits import power_of_two, setting
from sweeps.summary.sql import complete_cells, connect, expression, identifier
from sweeps.summary.tables import tuning
from sweeps.summary.view import ResultsView


def surface(view: ResultsView, metric: str, x: AxisEntry, y: AxisEntry) -> pd.DataFrame:
    """One method's `value` at each data set, `x` and `y`: the best mean over its other parameters.

    A metric with no better end is averaged over them. A cell that lacks a finite value in any replication has no mean.
    """
    best = {True: "min", False: "max", None: "avg"}[view.metrics[metric]]
    column = expression(view, metric)
    with connect(view, ("cells", "selected")) as connection:
        frame = connection.sql(
            f"""
            SELECT dataset, x, y, {best}(mean) AS value FROM (
                SELECT dataset, any_value({identifier(x["column"])}) AS x, any_value({identifier(y["column"])}) AS y,
                       CASE WHEN count_if(isfinite({column})) = count(*) THEN avg({column}) END AS mean
                FROM {complete_cells(view)} GROUP BY dataset, point
            ) GROUP BY ALL
            """
        ).df()
    frame = frame.assign(x=positions(frame["x"], ascending(x)), y=positions(frame["y"], ascending(y)))
    return frame.query("x >= 0 and y >= 0").dropna()


def _two_axes(view: ResultsView, method: str, x: str | None, y: str | None) -> tuple[AxisEntry, AxisEntry]:
    axes = {axis["name"]: axis for axis in view.axes(method) if len(axis["values"]) > 1}
    if len(axes) < 2:
        raise SweepError(f"A heat map needs two swept parameters, and {method} has {len(axes)}.")
    named = [name and choose(name, axes, "swept parameter") for name in (x, y)]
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
    if is_numeric(parameter) and len(values) > 2:
        # The values stand evenly, whatever they are.
        at = np.array(values, float)
        if at[0] > 0 and np.allclose(at[1:] / at[:-1], at[1] / at[0], rtol=0.1):
            canvas.say_scale(axis)
        elif not np.allclose(np.diff(at), at[1] - at[0], atol=0):
            canvas.say_scale(axis, "not to scale")


@canvas.styled
def heatmap(view: ResultsView, x: str | None, y: str | None, metric: str) -> Plot:
    """`view` holds one method."""
    method = view.methods[0]
    view.require_every_cell(metric, "A heat map")
    across, up = _two_axes(view, method, x, y)
    values = surface(view, metric, across, up)
    datasets = [name for name in view.datasets if name in set(values["dataset"])]
    labels, height = view.labels, 1.9 if len(datasets) <= 2 else 1.25
    figure, grid = canvas.panels(
        labels, list(map(labels, datasets)), height, columns=3, sharex=True, sharey=True
    )
    colours = "viridis" if view.metrics[metric] is False else "viridis_r"
    # Random draws leave nearly every pair of values empty, so they are drawn as dots.
    pairs = len(across["values"]) * len(up["values"])
    dotted = is_numeric(across) and is_numeric(up) and view.manifest["methods"][method]["cells"] < pairs / 4
    for axes, dataset in zip(grid, datasets, strict=True):
        own, rows = values[values["dataset"] == dataset], view.good[view.good["dataset"] == dataset]
        chosen = np.array([positions(rows[axis["column"]], ascending(axis)) for axis in (across, up)])
        picks, counts = np.unique(chosen[:, (chosen >= 0).all(axis=0)], axis=1, return_counts=True)
        areas = counts / counts.max(initial=1)
        log = canvas.spans_decades(own["value"].to_numpy(), 10)
        look: dict[str, Any] = {"cmap": colours, "norm": LogNorm() if log else Normalize()}
        if dotted:
            xs, ys = (np.array(ascending(axis), float) for axis in (across, up))
            drawn: Any = axes.scatter(xs[own["x"]], ys[own["y"]], c=own["value"], s=14, lw=0, **look)
            axes.scatter(xs[picks[0]], ys[picks[1]], s=25 + 90 * areas, fc="none", ec=ORANGE, lw=0.7)
            for at, axis, set_scale in ((xs, axes.xaxis, axes.set_xscale), (ys, axes.yaxis, axes.set_yscale)):
                set_scale("log" if canvas.spans_decades(at) else "linear")
                canvas.number_ticks(axis, canvas.spans_decades(at))
        else:
            image = np.full((len(up["values"]), len(across["values"])), np.nan)
            image[own["y"], own["x"]] = own["value"]
            edges = [np.arange(n + 1) - 0.5 for n in image.shape[::-1]]
            drawn = axes.pcolormesh(*edges, image, ec="face", lw=0.2, **look)
            largest = min(60, (90 / max(image.shape)) ** 2)
            axes.scatter(picks[0], picks[1], s=largest * areas, c="white", ec=INK, lw=0.4)
            _value_ticks(axes.xaxis, across, 6)
            _value_ticks(axes.yaxis, up, 8)
        bar = figure.colorbar(drawn, ax=axes, aspect=18, pad=0.03)
        bar.outline.set_visible(False)
        canvas.number_ticks(bar.ax.yaxis, log, most=5)
    others = [
        labels.parameter(axis["name"])
        for axis in view.axes(method)
        if axis not in (across, up) and len(axis["values"]) > 1
    ]
    how = "averaged over" if view.metrics[metric] is None else "at the best"
    subject = f"Mean {labels.column(metric)} of {labels(method)}" + (
        f", {how} {listing(others)}" if others else ""
    )
    figure.suptitle(figure.plain(subject, int(14 * figure.get_figwidth())), size=8)
    caption = f"{subject}. A circle's size shows how often tuning chose that pair."
    if not dotted and len(values) < len(datasets) * pairs:
        caption += " A blank pair is not in the grid, or lacks a result in some replication."
    if len(view.good) < len(view.selected):
        caption += " Replications in which every cell failed are left out."
    return canvas.finish(
        figure, caption, view.caveat, x=labels.parameter(across["name"]), y=labels.parameter(up["name"])
    )


@canvas.styled
def choices(view: ResultsView) -> Plot:
    counts = dict(iter(tuning.choices(view).groupby(["method", "parameter"])))
    rows = [[(m, axis) for axis in view.axes(m) if (m, axis["name"]) in counts] for m in view.methods]
    rows = [row for row in rows if row]
    # A row for each method, if that fits a page.
    longest = max(map(len, rows), default=0)
    columns = longest if len(rows) <= 7 and 2 <= longest <= 4 else 0
    cases = [case for row in rows for case in (*row, *[None] * (columns - len(row)))]
    titles = [
        f"{view.labels(case[0])}: {view.labels.parameter(case[1]['name'])}" if case else "" for case in cases
    ]
    figure, grid = canvas.panels(
        view.labels, titles, 0.65, columns or (4 if len(cases) <= 28 else 6), sharey=True
    )
    for axes, case in zip(grid, cases, strict=True):
        if case is None:
            axes.remove()
            continue
        method, axis = case
        k = len(axis["values"])
        totals = counts[method, axis["name"]]["count"].to_numpy().reshape(-1, k).sum(axis=0)
        edge = [is_numeric(axis) and i in (0, k - 1) for i in range(k)]
        axes.bar(
            range(k),
            100 * totals / (view.good["method"] == method).sum(),
            color=[ORANGE if on else BLUE for on in edge],
        )
        _value_ticks(axes.xaxis, axis, 4)
    caption = "How often each value was chosen, over all data sets. The edges of a grid are orange."
    return canvas.finish(figure, caption, view.caveat, y="Chosen (%)")
