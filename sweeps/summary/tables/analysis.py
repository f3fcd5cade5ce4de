"""The main table: means, then paired differences, then published figures, for each metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from sweeps.errors import SweepError
from sweeps.summary.printing.layout import Layout
from sweeps.summary.printing.table import Table
from sweeps.summary.scores import Scores, scores
from sweeps.summary.source import Baseline, Source
from sweeps.summary.tables import means
from sweeps.summary.tables.comparisons import comparison_frame, comparison_layout, tally_layout
from sweeps.summary.tables.failures import failed_cells
from sweeps.summary.tables.published import published_layout, with_published

_MOST_COMPARISONS = 24


@dataclass(frozen=True, eq=False)
class Analysis:
    """One metric's figures. `frame` joins `means`, `comparisons` and the published figures."""

    scores: Scores
    means: pd.DataFrame
    comparisons: pd.DataFrame
    frame: pd.DataFrame

    @property
    def is_wide(self) -> bool:
        """Whether the comparisons are too many to read row by row."""
        return len(self.comparisons) > _MOST_COMPARISONS and len(self.scores.sheets) > 1

    def on(self, datasets: Sequence[str]) -> "Analysis":
        """Some data sets' figures. The comparisons stay whole, since Holm's correction ran over them all."""
        sheets = [sheet for sheet in self.scores.sheets if sheet.dataset in datasets]
        frame = self.frame[self.frame["dataset"].isin(datasets)]
        return replace(self, scores=replace(self.scores, sheets=sheets), frame=frame)


def analyse(
    source: Source,
    metrics: Sequence[str],
    baseline: Baseline = None,
    test: str = "auto",
    by: str | None = None,
) -> list[Analysis]:
    """A metric with no better end is compared only if a baseline is named."""
    failures, baselines = failed_cells(source), source.baselines(baseline)
    analyses = []
    for metric in dict.fromkeys(map(source.metric, metrics or source.shown())):
        values = scores(source, metric, by)
        frame = averages = means.mean_frame(values, failures)
        wanted = baseline is not None or values.lower_is_better is not None
        compared = comparison_frame(values, baselines if wanted else {}, test)
        if len(compared):
            counts = dict.fromkeys(["wins", "ties", "losses", "pairs"], "Int64")
            frame = frame.merge(compared.astype(counts), on=["metric", "dataset", "method"], how="left")
        analyses.append(Analysis(values, averages, compared, with_published(source, values, frame)))
    return analyses


def mean_table(source: Source, analyses: Sequence[Analysis], spread: str) -> Table:
    means.check_spread(spread)
    together = [
        analysis
        for analysis in analyses
        if len(analysis.scores.sheets) == 1 or source.role(analysis.scores.metric) in ("fit", "parameter")
    ]
    layouts = [means.by_method(a.scores, a.means, spread) for a in analyses if a not in together]
    if together:
        frame = pd.concat(analysis.means for analysis in together)
        layouts += means.by_metric([analysis.scores for analysis in together], frame, spread)
    return Table(pd.concat((analysis.means for analysis in analyses), ignore_index=True), tuple(layouts))


def comparison_table(analyses: Sequence[Analysis]) -> Table:
    compared = [analysis for analysis in analyses if len(analysis.comparisons)]
    if not compared:
        raise SweepError(
            f"Nothing to compare on {analyses[0].scores.metric}. It takes a baseline and another method that both "
            "have the metric; name the baseline if neither end of the metric is better."
        )
    frame = pd.concat((analysis.comparisons for analysis in compared), ignore_index=True)
    return Table(frame, tuple(comparison_layout(a.scores, a.comparisons) for a in compared))


def full_table(source: Source, analyses: Sequence[Analysis], spread: str, brief: bool = False) -> Table:
    """With `brief`, a wide study's comparisons are counted instead of listed."""
    layouts: list[Layout] = list(mean_table(source, analyses, spread).layouts)
    for analysis in analyses:
        if len(analysis.comparisons):
            lay_out = tally_layout if brief and analysis.is_wide else comparison_layout
            layouts.append(lay_out(analysis.scores, analysis.comparisons))
        if "published" in analysis.frame:
            layouts.append(published_layout(analysis.scores, analysis.frame, spread))
    return Table(pd.concat((analysis.frame for analysis in analyses), ignore_index=True), tuple(layouts))
