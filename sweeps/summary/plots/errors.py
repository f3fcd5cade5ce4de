"""Paired differences, and the distribution of a metric over replications."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from sweeps.summary.plots import canvas
from sweeps.summary.plots.canvas import BLUE, GREY, INK, ORANGE, Plot
from sweeps.summary.scores import Scores
from sweeps.summary.tables.analysis import Analysis
from sweeps.summary.tables.comparisons import against, describe_tests, row_names

_VERDICTS: dict[str, dict[str, Any]] = {
    "better": {"marker": "o", "color": BLUE},
    "lower": {"marker": "o", "color": BLUE},
    "worse": {"marker": "s", "color": ORANGE},
    "higher": {"marker": "s", "color": ORANGE},
    "unresolved": {"marker": "o", "color": INK, "markerfacecolor": "white"},
    "identical": {"marker": "o", "color": GREY},
    "untested": {"marker": "d", "color": GREY, "markerfacecolor": "white"},
}
_PUBLISHED: dict[str, Any] = {"marker": "x", "color": "#009e73", "markersize": 5}


def _panels(datasets: list[str], rows: int) -> tuple[Plot, list[Axes]]:
    """Twenty data sets of fifteen methods still fit one page."""
    height = rows * (0.24 if rows <= 6 else 0.105)
    return canvas.panels(datasets, height, columns=4 if len(datasets) <= 16 else 5, margin=0.3)


@canvas.styled
def differences(analysis: Analysis) -> Plot:
    scores, frame = analysis.scores, analysis.frame
    frame = frame[frame["pairs"] > 0]
    names = row_names(frame)
    parts = dict(iter(frame.groupby("dataset", sort=False)))
    figure, grid = _panels(list(parts), len(names))
    shown = {}
    for axes, part in zip(grid, parts.values(), strict=True):
        axes.axvline(0, color=GREY, linewidth=0.6)
        part = part.assign(row=part["method"].map(list(names).index))
        for verdict, rows in part.groupby("verdict"):
            look = shown[verdict] = _VERDICTS[verdict]
            axes.hlines(rows["row"], rows["lower"], rows["upper"], color=look["color"])
            axes.plot(rows["difference"], rows["row"], linestyle="", **look)
        if "published_difference" in part and part["published_difference"].notna().any():
            shown["published"] = _PUBLISHED
            axes.plot(part["published_difference"], part["row"], linestyle="", **_PUBLISHED)
        canvas.name_rows(axes, list(names.values()))
        axes.margins(x=0.08)
        canvas.number_ticks(axes.xaxis, most=3 if len(grid) > 2 else 5)
    canvas.legend(figure, [(Line2D([], [], linestyle="", **shown[name]), name) for name in sorted(shown)])
    subject = f"{scores.label} minus that of {against(frame)}"
    caption = f"{subject}: mean paired difference and 95% interval. "
    caption += " ".join(describe_tests(scores, analysis.comparisons))
    return canvas.finish(figure, caption, scores.marks, x=f"{subject}, with 95% interval")


@canvas.styled
def distributions(scores: Scores) -> Plot:
    sheets = [sheet for sheet in scores.sheets if np.isfinite(sheet.values).any()]
    figure, grid = _panels([sheet.dataset for sheet in sheets], len(scores.methods))
    logarithmic = False
    for axes, sheet in zip(grid, sheets, strict=True):
        rows = np.flatnonzero(np.isfinite(sheet.values).any(axis=0))
        values = sheet.values[:, rows]
        least, q1, median, q3, most = np.nanquantile(values, [0, 0.25, 0.5, 0.75, 1], axis=0)
        if log := canvas.spans_decades(values):
            axes.set_xscale("log")
            logarithmic = True
        # One artist for each kind of mark, since a box plot of Matplotlib's makes seven for each box.
        corners = np.stack([[q1, q3, q3, q1], rows + np.array([[-0.3], [-0.3], [0.3], [0.3]])], axis=-1)
        axes.hlines(rows, least, most, color=GREY, linewidth=0.6, zorder=1)
        axes.add_collection(
            PolyCollection(list(corners.swapaxes(0, 1)), facecolor="#cfe3f1", edgecolor=BLUE, lw=0.6)
        )
        axes.vlines(median, rows - 0.3, rows + 0.3, color=BLUE, zorder=3)
        if len(rows) <= 6 and len(values) <= 200:
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, (len(values), 1))
            axes.plot(values.ravel(), (rows + jitter).ravel(), ".", color=INK, ms=2.5, alpha=0.4, mew=0)
        axes.plot(np.nanmean(values, axis=0), rows, "D", color=ORANGE, markersize=2.8, zorder=4)
        canvas.name_rows(axes, scores.methods)
        canvas.number_ticks(axes.xaxis, log, most=3 if len(grid) > 2 else 5)
    caption = (
        f"{scores.label} over replications. Boxes span the quartiles and lines the whole range; "
        f"bars mark medians and diamonds means.{' Wide ranges are on a log scale.' if logarithmic else ''}"
    )
    return canvas.finish(figure, caption, scores.marks, x=scores.label)
