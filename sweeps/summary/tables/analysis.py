"""The main table: means, then paired differences, then published figures, for each metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from sweeps.errors import SweepError, choose
from sweeps.summary.printing.layout import TableLayout
from sweeps.summary.printing.table import Table
from sweeps.summary.scores import Scores, scores
from sweeps.summary.tables import means
from sweeps.summary.tables.comparisons import (
    against,
    comparison_frame,
    comparison_layout,
    name_tests,
    tally_layout,
)
from sweeps.summary.tables.published import published_layout, with_published
from sweeps.summary.tables.status import failed_cells
from sweeps.summary.view import Baseline, ResultsView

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

    def on(self, datasets: Sequence[str]) -> Analysis:
        """Some data sets' figures. The comparisons stay whole, since Holm's correction ran over them all."""
        sheets = [sheet for sheet in self.scores.sheets if sheet.dataset in datasets]
        frame = self.frame[self.frame["dataset"].isin(datasets)]
        return replace(self, scores=replace(self.scores, sheets=sheets), frame=frame)


def analyse(
    view: ResultsView,
    metrics: Sequence[str],
    baseline: Baseline = None,
    test: str = "auto",
    by: str | None = None,
    digits: int | None = None,
) -> list[Analysis]:
    """A metric with no better end is compared only if a baseline is named."""
    if digits is not None and (not isinstance(digits, int) or not 0 <= digits <= 15):
        raise SweepError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    failures, baselines = failed_cells(view), view.baselines(baseline)
    analyses = []
    for metric in dict.fromkeys(map(view.metric, metrics or view.shown())):
        values = replace(scores(view, metric, by), digits=digits)
        frame = averages = means.mean_frame(values, failures)
        wanted = baseline is not None or values.lower_is_better is not None
        compared = comparison_frame(values, baselines if wanted else {}, test)
        if len(compared):
            counts = dict.fromkeys(["wins", "ties", "losses", "pairs"], "Int64")
            frame = frame.merge(compared.astype(counts), on=["metric", "dataset", "method"], how="left")
        analyses.append(Analysis(values, averages, compared, with_published(view, values, frame)))
    return analyses


def mean_table(view: ResultsView, analyses: Sequence[Analysis], spread: str, marks: bool = False) -> Table:
    """With `marks`, a mean says whether it is resolved from its baseline's."""
    spread = choose(spread, means.SPREADS, "spread")
    together = [
        a for a in analyses if len(a.scores.sheets) == 1 or view.role(a.scores.metric) in ("fit", "parameter")
    ]
    layouts = []
    for group in filter(None, [*([a] for a in analyses if a not in together), together]):
        marked = [a for a in group if marks and len(a.comparisons)]
        frame = pd.concat(a.frame.assign(mark=a.frame["verdict"]) if a in marked else a.means for a in group)
        if group is together:
            made = means.by_metric([a.scores for a in group], frame, spread)
        else:
            made = [means.by_method(group[0].scores, frame, spread)]
        layouts += [
            replace(layout, notes=tuple(dict.fromkeys([*layout.notes, *_key_to_marks(marked)])))
            for layout in made
        ]
    frame = pd.concat((a.frame if marks else a.means for a in analyses), ignore_index=True)
    return Table(frame, tuple(layouts), view.labels)


def _key_to_marks(marked: Sequence[Analysis]) -> list[str]:
    if not marked:
        return []
    ways = ("lower", "higher") if marked[0].scores.lower_is_better is None else ("better", "worse")
    key = " and ".join(f"{means.MARKS[way]} {way}" for way in ways)
    tests = (note for a in marked for note in name_tests(a.scores, a.comparisons))
    baseline = against(marked[0].scores, marked[0].comparisons)
    return [f"Significantly {key} than {baseline}, at 5% after Holm's correction.", *tests]


def comparison_table(analyses: Sequence[Analysis]) -> Table:
    compared = [analysis for analysis in analyses if len(analysis.comparisons)]
    if not compared:
        raise SweepError(
            f"Nothing to compare on {analyses[0].scores.metric}. It takes a baseline and another method that both "
            "have the metric; name the baseline if neither end of the metric is better."
        )
    frame = pd.concat((analysis.comparisons for analysis in compared), ignore_index=True)
    return Table(
        frame, tuple(comparison_layout(a.scores, a.comparisons) for a in compared), compared[0].scores.labels
    )


def full_table(
    view: ResultsView, analyses: Sequence[Analysis], spread: str, marks: bool = False, brief: bool = False
) -> Table:
    """With `brief`, a wide study's comparisons are counted instead of listed."""
    layouts: list[TableLayout] = list(mean_table(view, analyses, spread, marks).layouts)
    for analysis in analyses:
        if len(analysis.comparisons):
            lay_out = tally_layout if brief and analysis.is_wide else comparison_layout
            layouts.append(lay_out(analysis.scores, analysis.comparisons))
        if "published" in analysis.frame:
            layouts.append(published_layout(analysis.scores, analysis.frame, spread.lower()))
    return Table(
        pd.concat((analysis.frame for analysis in analyses), ignore_index=True), tuple(layouts), view.labels
    )
