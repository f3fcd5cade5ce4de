"""The plots that suit a sweep, for its report. A wide study gets a sample, and the captions say so."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from sweeps.summary.plots import fits, grids, metrics
from sweeps.summary.plots.canvas import MOST_PANELS, NothingToPlotError, Plot
from sweeps.summary.scores import Scores
from sweeps.summary.tables.analysis import Analysis
from sweeps.summary.tables.ranking import telling_ranking
from sweeps.summary.view import ResultsView

_PANELS = 24
_HEAT_MAPS = 4


def gallery(view: ResultsView, analyses: Sequence[Analysis]) -> Iterator[Plot]:
    main = analyses[0]
    present = [sheet.dataset for sheet in main.scores.sheets if np.isfinite(sheet.values).any()]
    for start in range(0, len(present), _PANELS):
        part = main.on(present[start : start + _PANELS])
        if "pairs" in part.frame and part.frame["pairs"].any():
            yield metrics.differences(part)
        yield metrics.distributions(part.scores)
    if found := telling_ranking(main.scores):
        yield metrics.critical_difference(main.scores, found)
    if present:
        yield from _curves(view, [analysis.scores for analysis in analyses])
        if not view.rule:
            yield from _fits(view, present)
        yield from _grids(view, main.scores.metric)


def _curves(view: ResultsView, several: Sequence[Scores]) -> Iterator[Plot]:
    """Over each numeric factor: the main metric, and the first two things that models learn."""
    learned = [scores for scores in several[1:] if view.role(scores.metric) == "fit"][:2]
    for factor in view.factors:
        if view.selected[factor].dtype.kind in "iuf":
            for group in (several[:1], learned):
                if group and 0 < len(metrics.series(group[0], factor)) * len(group) <= MOST_PANELS:
                    yield metrics.curves(group, factor, view.methods)


def _fits(view: ResultsView, datasets: Sequence[str]) -> Iterator[Plot]:
    lines = [name for name in datasets if fits.has_one_feature(view, name)]
    found = fits.first_fits(view.subset(lines[:_PANELS] or datasets[:1], None))
    if found:
        yield fits.by_method(view, [fit for fit in found if fit.dataset == found[0].dataset][:MOST_PANELS])
    # A tube is worth its own plot when a family shows it under several kinds of noise.
    family = {name: entry["family"] for name, entry in view.manifest["datasets"].items()}
    tubes = [fit for fit in found if fit.lower.size and fit.dataset in lines and family[fit.dataset]]
    tubes = [
        fit
        for fit in tubes
        if (fit.method, family[fit.dataset]) == (tubes[0].method, family[tubes[0].dataset])
    ]
    if len(tubes) > 1:
        yield fits.tubes(view, tubes)


def _grids(view: ResultsView, metric: str) -> Iterator[Plot]:
    good = view.good
    tuned = [method for method in view.methods if view.axes(method) and (good["method"] == method).any()]
    if 0 < sum(len(view.axes(method)) for method in tuned) <= MOST_PANELS:
        yield grids.choices(view)
    if not view.in_every_cell(metric):
        return
    mapped = [method for method in tuned if sum(len(axis["values"]) > 1 for axis in view.axes(method)) > 1]
    for method in mapped[:_HEAT_MAPS]:
        datasets = good.loc[(good["method"] == method) & view.column(metric).notna(), "dataset"].unique()
        with suppress(NothingToPlotError):
            plot = grids.heatmap(view.subset(list(datasets[:3]) or None, [method]), None, None, metric)
            if len(datasets) > 3 or len(mapped) > _HEAT_MAPS:
                plot.caption += " This is a sample: results.plot.heatmap draws any method on every data set."
            yield plot
