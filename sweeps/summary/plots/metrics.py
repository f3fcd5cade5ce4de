"""Plots of a metric: paired differences, distributions, curves over a factor, and ranks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from ssrmodels.core.names import listing
from sweeps.summary.plots import canvas
from sweeps.summary.plots.canvas import BLUE, GREY, INK, ORANGE, Plot
from sweeps.summary.printing.digits import setting
from sweeps.summary.scores import Scores, ScoreSheet
from sweeps.summary.statistics import mean_and_error
from sweeps.summary.tables.analysis import Analysis
from sweeps.summary.tables.comparisons import against, describe_tests, row_names
from sweeps.summary.tables.ranking import Ranking

_VERDICTS: dict[str, dict[str, Any]] = {
    "better": {"marker": "o", "color": BLUE},
    "lower": {"marker": "o", "color": BLUE},
    "worse": {"marker": "s", "color": ORANGE},
    "higher": {"marker": "s", "color": ORANGE},
    "unresolved": {"marker": "o", "color": INK, "markerfacecolor": "white"},
    "identical": {"marker": "o", "color": GREY},
    "incomplete": {"marker": "^", "color": GREY, "markerfacecolor": "white"},
    "untested": {"marker": "d", "color": GREY, "markerfacecolor": "white"},
}
_BACKING = {"facecolor": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0}
_PUBLISHED: dict[str, Any] = {"marker": "x", "color": "#009e73", "markersize": 5}


def _panels(scores: Scores, datasets: list[str], rows: int) -> tuple[Plot, list[Axes]]:
    """Twenty data sets of fifteen methods still fit one page."""
    height = rows * (0.24 if rows <= 6 else 0.105)
    titles = list(map(scores.labels, datasets))
    return canvas.panels(scores.labels, titles, height, columns=4 if len(datasets) <= 16 else 5, margin=0.3)


@canvas.styled
def differences(analysis: Analysis) -> Plot:
    scores, frame = analysis.scores, analysis.frame
    frame = frame[frame["pairs"] > 0]
    names = row_names(scores, frame)
    parts = dict(iter(frame.groupby("dataset", sort=False)))
    figure, grid = _panels(scores, list(parts), len(names))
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
        canvas.name_rows(figure, axes, list(names.values()))
        axes.margins(x=0.08)
        canvas.number_ticks(axes.xaxis, most=3 if len(grid) > 2 else 5)
    canvas.legend(figure, [(Line2D([], [], linestyle="", **shown[name]), name) for name in sorted(shown)])
    subject = f"{scores.label} minus that of {against(scores, frame)}"
    caption = f"{subject}: mean paired difference and 95% interval. "
    caption += " ".join(describe_tests(scores, analysis.comparisons))
    return canvas.finish(figure, caption, scores.caveat, x=f"{subject}, with 95% interval")


@canvas.styled
def distributions(scores: Scores) -> Plot:
    sheets = [sheet for sheet in scores.sheets if np.isfinite(sheet.values).any()]
    figure, grid = _panels(scores, [sheet.dataset for sheet in sheets], len(scores.methods))
    for axes, sheet in zip(grid, sheets, strict=True):
        rows = np.flatnonzero(np.isfinite(sheet.values).any(axis=0))
        values = np.where(np.isfinite(sheet.values), sheet.values, np.nan)[:, rows]
        least, q1, median, q3, most = np.nanquantile(values, [0, 0.25, 0.5, 0.75, 1], axis=0)
        if log := canvas.spans_decades(values):
            axes.set_xscale("log")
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
        lacking = sheet.lacking.sum(axis=0)
        means = np.where(lacking[rows], np.nan, np.nanmean(values, axis=0))
        axes.plot(means, rows, "D", color=ORANGE, markersize=2.8, zorder=4)
        for row in np.flatnonzero(lacking).tolist():
            place = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
            axes.text(
                1,
                row,
                f"+{lacking[row]} failed or not finite",
                place,
                color=ORANGE,
                size=6,
                zorder=5,
                bbox=_BACKING,
            )
        canvas.name_rows(figure, axes, list(map(scores.labels, scores.methods)))
        canvas.number_ticks(axes.xaxis, log, most=3 if len(grid) > 2 else 5)
    caption = (
        f"{scores.label} over replications. Boxes span the quartiles and lines the whole range; "
        "bars mark medians and diamonds means."
    )
    return canvas.finish(figure, caption, scores.caveat, x=scores.label)


def series(scores: Scores, factor: str) -> dict[str, list[ScoreSheet]]:
    """The data sets that differ in `factor` alone, under a title that names what they share."""
    groups: dict[str, list[ScoreSheet]] = {}
    for sheet in scores.sheets:
        if factor in sheet.factors:
            others = (
                f"{scores.labels.parameter(name)}={level}"
                for name, level in sheet.factors.items()
                if name != factor
            )
            groups.setdefault(" ".join([scores.labels(sheet.family), *others]), []).append(sheet)
    return {title: sheets for title, sheets in groups.items() if len(sheets) > 1}


@canvas.styled
def curves(several: Sequence[Scores], factor: str, all_methods: Sequence[str]) -> Plot:
    """A panel for each series and metric. `all_methods` keeps a method's look the same in every plot."""
    cases = [
        (scores, title, sheets) for scores in several for title, sheets in series(scores, factor).items()
    ]
    titles = [title if len(several) == 1 else f"{scores.label}: {title}" for scores, title, _ in cases]
    across = len(cases) // len(several)
    labels, partial = several[0].labels, False
    figure, grid = canvas.panels(
        labels, titles, 1.5, columns=across if len(several) > 1 and 2 <= across <= 4 else 3
    )
    looks = canvas.looks(all_methods)
    for axes, (scores, _, sheets) in zip(grid, cases, strict=True):
        numeric = all(type(sheet.factors[factor]) in (int, float) for sheet in sheets)
        sheets = sorted(sheets, key=lambda sheet: sheet.factors[factor]) if numeric else sheets  # type: ignore[arg-type, return-value]
        levels = [sheet.factors[factor] for sheet in sheets]
        x = np.array(levels if numeric else range(len(levels)), float)
        means, errors = np.array([mean_and_error(sheet.values) for sheet in sheets]).transpose(1, 2, 0)
        for i, (method, mean, error) in enumerate(zip(scores.methods, means, errors, strict=True)):
            # Levels that are names have no order, so no line joins them.
            look = looks[method] if numeric else {**looks[method], "linestyle": ""}
            at = x if numeric else x + 0.5 * ((i + 0.5) / len(means) - 0.5)
            lacks = np.array([sheet.lacking[:, i].any() for sheet in sheets])
            axes.plot(at, np.where(lacks, np.nan, mean), **look, markersize=3)
            if lacks.any():
                axes.plot(at[lacks], mean[lacks], "x", color=look["color"], markersize=4)
                partial = True
            axes.vlines(at, mean - error, mean + error, color=look["color"], linewidth=0.7)
        if numeric and len(x) > 2 and canvas.spans_decades(x, 3.9):
            axes.set_xscale("log")
            canvas.say_scale(axes.xaxis)
        if log := canvas.spans_decades(means, 12):
            axes.set_yscale("log")
        step = -(-len(x) // 8)
        axes.set_xticks(x[::step], [canvas.plain(setting(level), 10) for level in levels[::step]])
        axes.set_xticks([], minor=True)
        canvas.number_ticks(axes.yaxis, log, most=5)
    methods = dict.fromkeys(method for scores in several for method in scores.methods)
    entries = [(Line2D([], [], **looks[method]), labels(method)) for method in methods]
    cross = Line2D([], [], linestyle="", marker="x", color=GREY), "lacks results"
    canvas.legend(figure, entries + [cross] * partial)
    subject = listing([scores.label for scores in several])
    caption = (
        f"{subject} against {labels.parameter(factor)}: means, with bars of one Monte Carlo standard error."
    )
    return canvas.finish(figure, caption, several[0].caveat, x=labels.parameter(factor), y=subject)


def cliques(found: Ranking) -> list[tuple[int, int]]:
    """The longest runs of methods, as places in the order of rank, of which no two are resolved."""
    k, runs = len(found.methods), list[tuple[int, int]]()
    for first in range(k):
        last = max(i for i in range(first, k) if not found.differs[first : i + 1, first : i + 1].any())
        if last > first and (not runs or last > runs[-1][1]):
            runs.append((first, last))
    return runs


@canvas.styled
def critical_difference(scores: Scores, found: Ranking) -> Plot:
    ranks, k, bars = found.mean_ranks, len(found.methods), cliques(found)
    left = (k + 1) // 2
    first_row = 1 + 0.5 * len(bars)
    depth, distance = first_row + left - 0.5, found.critical_difference * (found.p_holm is None)
    figure = Plot(figsize=(canvas.PAGE_INCHES, 0.17 * (depth + 3) + 0.3), layout="constrained")
    figure.labels, axes = scores.labels, figure.subplots()
    axes.set_axis_off()
    end, pad = max(k, 1 + distance), 0.04 * (k - 1)
    axes.set(xlim=(1 - pad, end + pad), ylim=(depth, -3))
    axes.plot([1, k], [0, 0], color=INK, linewidth=0.8)
    for tick in range(1, k + 1, -(-k // 20)):
        axes.plot([tick, tick], [0, -0.25], color=INK, linewidth=0.8)
        axes.text(tick, -0.4, str(tick), ha="center", va="bottom", size=7)
    if distance:
        axes.add_line(Line2D([1, 1 + distance], [-1.8, -1.8], color=INK, marker="|", linewidth=0.8))
        axes.text(1, -2.1, f"critical difference {distance:.2f}", va="bottom", size=7)
    for place, (rank, method) in enumerate(zip(ranks, map(scores.labels, found.methods), strict=True)):
        row, x, side = (place, 1 - pad, "right") if place < left else (k - 1 - place, k + pad, "left")
        axes.plot([rank, rank, x], [0, first_row + row, first_row + row], color=INK, linewidth=0.6)
        axes.text(x, first_row + row, f" {figure.plain(method)} ({rank:.2f}) ", ha=side, va="center")
    for row, (first, last) in enumerate(bars):
        ends = [ranks[first] - pad / 5, ranks[last] + pad / 5]
        axes.plot(ends, [0.5 + 0.5 * row] * 2, color=BLUE, linewidth=2.5, solid_capstyle="butt")
    subject = f"Mean rank by {scores.label} over {found.blocks} independent data sets"
    test = f"Nemenyi's test, after Friedman's ({found.describe_test()})," if distance else "Wilcoxon's test"
    caption = f"{subject}; 1 is best. A bar joins methods that {test} does not tell apart at 5%."
    return canvas.finish(figure, " ".join([caption, *found.notes]), scores.caveat, x=subject)
