"""A metric's mean over the levels of a factor, such as the number of labels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D

from sweeps.summary.names import label, listing
from sweeps.summary.plots import canvas
from sweeps.summary.plots.canvas import Plot
from sweeps.summary.printing.digits import setting
from sweeps.summary.scores import Scores, Sheet
from sweeps.summary.statistics import mean_and_error


def series(scores: Scores, factor: str) -> dict[str, list[Sheet]]:
    """The data sets that differ in `factor` alone, under a title that names what they share."""
    groups: dict[str, list[Sheet]] = {}
    for sheet in scores.sheets:
        if factor in sheet.factors:
            others = (f"{name}={level}" for name, level in sheet.factors.items() if name != factor)
            groups.setdefault(" ".join([sheet.family, *others]), []).append(sheet)
    return {title: sheets for title, sheets in groups.items() if len(sheets) > 1}


@canvas.styled
def curves(several: Sequence[Scores], factor: str, all_methods: Sequence[str]) -> Plot:
    """A panel for each series and metric. `all_methods` keeps a method's look the same in every plot."""
    cases = [
        (scores, title, sheets) for scores in several for title, sheets in series(scores, factor).items()
    ]
    titles = [title if len(several) == 1 else f"{scores.label}: {title}" for scores, title, _ in cases]
    across = len(cases) // len(several)
    figure, grid = canvas.panels(titles, 1.5, columns=across if len(several) > 1 and 2 <= across <= 4 else 3)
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
            axes.plot(at, mean, **look, markersize=3)
            axes.vlines(at, mean - error, mean + error, color=look["color"], linewidth=0.7)
        if numeric and len(x) > 2 and canvas.spans_decades(x, 3.9):
            axes.set_xscale("log")
        if log := canvas.spans_decades(means, 12):
            axes.set_yscale("log")
        step = -(-len(x) // 8)
        axes.set_xticks(x[::step], [canvas.plain(setting(level), 10) for level in levels[::step]])
        axes.set_xticks([], minor=True)
        canvas.number_ticks(axes.yaxis, log, most=5)
    methods = dict.fromkeys(method for scores in several for method in scores.methods)
    canvas.legend(figure, [(Line2D([], [], **looks[method]), method) for method in methods])
    subject = listing([scores.label for scores in several])
    caption = f"{subject} against {label(factor)}: means, with bars of one Monte Carlo standard error."
    return canvas.finish(figure, caption, several[0].marks, x=label(factor), y=subject)
