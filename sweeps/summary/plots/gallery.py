"""The plots that suit a sweep, for its report. A wide study gets a sample, and the captions say so."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from sweeps.summary.plots import curves, errors, fits, grids, ranks
from sweeps.summary.plots.canvas import MOST_PANELS, NothingToPlotError, Plot
from sweeps.summary.scores import Scores, factors
from sweeps.summary.source import Source
from sweeps.summary.tables.analysis import Analysis
from sweeps.summary.tables.ranking import telling_ranking

_PANELS = 24
_HEAT_MAPS = 4


def gallery(source: Source, analyses: Sequence[Analysis]) -> Iterator[Plot]:
    main = analyses[0]
    present = [sheet.dataset for sheet in main.scores.sheets if np.isfinite(sheet.values).any()]
    for start in range(0, len(present), _PANELS):
        part = main.on(present[start : start + _PANELS])
        if "pairs" in part.frame and part.frame["pairs"].any():
            yield errors.differences(part)
        yield errors.distributions(part.scores)
    if found := telling_ranking(main.scores):
        yield ranks.critical_difference(main.scores, found)
    if present:
        yield from _curves(source, [analysis.scores for analysis in analyses])
        if not source.rule:
            yield from _fits(source, present)
        yield from _grids(source, main.scores.metric)


def _curves(source: Source, several: Sequence[Scores]) -> Iterator[Plot]:
    """Over each numeric factor: the main metric, and the first two things that models learn."""
    learned = [scores for scores in several[1:] if source.role(scores.metric) == "fit"][:2]
    for factor in factors(source):
        if source.selected[factor].dtype.kind in "iuf":
            for group in (several[:1], learned):
                if group and 0 < len(curves.series(group[0], factor)) * len(group) <= MOST_PANELS:
                    yield curves.curves(group, factor, source.methods)


def _fits(source: Source, datasets: Sequence[str]) -> Iterator[Plot]:
    lines = [name for name in datasets if fits.has_one_feature(source, name)]
    found = fits.first_fits(source.subset(lines[:_PANELS] or datasets[:1], None))
    if found:
        yield fits.by_method(source, [fit for fit in found if fit.dataset == found[0].dataset][:MOST_PANELS])
    # A tube is worth its own plot when a family shows it under several kinds of noise.
    family = {name: entry["family"] for name, entry in source.manifest["datasets"].items()}
    tubes = [fit for fit in found if fit.lower.size and fit.dataset in lines and family[fit.dataset]]
    tubes = [
        fit
        for fit in tubes
        if (fit.method, family[fit.dataset]) == (tubes[0].method, family[tubes[0].dataset])
    ]
    if len(tubes) > 1:
        yield fits.tubes(source, tubes)


def _grids(source: Source, metric: str) -> Iterator[Plot]:
    good = source.selected[source.selected["status"] == "ok"]
    tuned = [method for method in source.methods if source.axes(method) and (good["method"] == method).any()]
    if 0 < sum(len(source.axes(method)) for method in tuned) <= MOST_PANELS:
        yield grids.choices(source)
    if not source.in_every_cell(metric):
        return
    mapped = [method for method in tuned if len(source.axes(method)) > 1]
    for method in mapped[:_HEAT_MAPS]:
        datasets = good.loc[(good["method"] == method) & good[metric].notna(), "dataset"].unique()
        with suppress(NothingToPlotError):
            plot = grids.heatmap(source.subset(list(datasets[:3]) or None, [method]), None, None, metric)
            if len(datasets) > 3 or len(mapped) > _HEAT_MAPS:
                plot.caption += " This is a sample: results.plot.heatmap draws any method on every data set."
            yield plot
