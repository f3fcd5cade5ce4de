"""`Results`: everything that can be said of a results folder."""

import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sweeps.errors import SweepError
from sweeps.store import Manifest, Store
from sweeps.store.folder import Location
from sweeps.summary import findings, grid, scores, sql
from sweeps.summary.folders import open_view
from sweeps.summary.printing.layout import one_line
from sweeps.summary.printing.table import Table, refuse_to_replace
from sweeps.summary.tables import ranking, status, tuning
from sweeps.summary.tables.analysis import analyse, comparison_table, full_table, mean_table
from sweeps.summary.tables.gap import gap_table
from sweeps.summary.view import Baseline, ResultsView, in_order

if TYPE_CHECKING:
    from sweeps.summary.plots import Plots

Metrics = str | Sequence[str] | None


def load(location: Location | Iterable[Location]) -> Results:
    """Open a results folder, local or at s3://, finished or not. A list of folders opens as one."""
    return Results(open_view([location] if isinstance(location, str | os.PathLike) else list(location)))


def _listed(texts: str | Sequence[str] | None) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


class Results:
    """A results folder's selections as they stood when it was opened. Nothing here changes them.

    Wherever a metric is asked for, `rmse`, `r2`, a `fit_` or `cv_` column, a parameter, `n_support`, `seconds`
    or `cpu_seconds` will do too. The default is what the sweep's `show` names.
    """

    def __init__(self, view: ResultsView) -> None:
        self._view = view

    @property
    def store(self) -> Store:
        if len(self._view.parts) > 1:
            raise SweepError(
                "These results come from several folders, so name a place: report(path), or --out."
            )
        return self._view.parts[0].store

    @property
    def manifest(self) -> Manifest:
        """The content of sweep.json."""
        return self._view.manifest

    @property
    def finished(self) -> bool:
        return self._view.finished

    @property
    def selected(self) -> pd.DataFrame:
        """The chosen cell of each data set, method and replication whose grid is complete."""
        return self._view.selected.copy(deep=False)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every cell that the sweep's definition includes, in memory. For millions of cells, use `query`."""
        with sql.connect(self._view, bounded=False) as connection:
            cells = connection.sql("FROM cells ORDER BY point").to_arrow_table().to_pandas()
        return in_order(cells, self.manifest)

    def subset(self, datasets: Iterable[str] | None = None, methods: Iterable[str] | None = None) -> Results:
        """The results of some data sets and methods, in the order given."""
        return Results(self._view.subset(datasets, methods))

    def one_standard_error(self) -> Results:
        """The results of selecting the most regularised cell within one standard error of the best."""
        return Results(grid.one_standard_error(self._view))

    def with_metric(self, name: str, metric: Any) -> Results:
        """These results with one more `Metric`, scored on the stored predictions. A bare function is a loss."""
        return Results(scores.with_metric(self._view, name, metric))

    def with_labels(self, labels: Mapping[str, str] | None = None, *, math: bool = False) -> Results:
        """These results with display names for methods, data sets, families, metrics, parameters or factors.

        With `math`, what these and the sweep's own have between dollar signs is typeset as mathematics.
        """
        return Results(self._view.with_labels(labels or {}, math))

    def table(
        self,
        metric: Metrics = None,
        *,
        baseline: Baseline = None,
        spread: str = "se",
        test: str = "auto",
        by: str | None = None,
        digits: int | None = None,
        marks: bool = False,
    ) -> Table:
        """`means`, then `comparisons`, then any published figures beside ours."""
        analyses = analyse(self._view, _listed(metric), baseline, test, by, digits)
        return full_table(self._view, analyses, spread, marks)

    def means(
        self,
        metric: Metrics = None,
        *,
        baseline: Baseline = None,
        spread: str = "se",
        test: str = "auto",
        by: str | None = None,
        digits: int | None = None,
        marks: bool = False,
    ) -> Table:
        """Means with their Monte Carlo standard error ("se"), standard deviation ("sd"), or "none".

        `by` names a factor: the rows are then its levels within each family, averaged over other factors.
        `digits` fixes the decimals. `marks` shows which means `test` resolves from the `baseline`'s.
        """
        analyses = analyse(self._view, _listed(metric), baseline if marks else {}, test, by, digits)
        return mean_table(self._view, analyses, spread, marks)

    def comparisons(
        self,
        metric: Metrics = None,
        *,
        baseline: Baseline = None,
        test: str = "auto",
        by: str | None = None,
        digits: int | None = None,
    ) -> Table:
        """Paired differences from a baseline: one method, or a mapping from each method to its own.

        `test` is "paired", "corrected" or "wilcoxon". "auto" corrects for repeated splits of the same rows.
        """
        named = self._view.baselines(baseline) if metric else baseline
        return comparison_table(analyse(self._view, _listed(metric), named, test, by, digits))

    def ranks(self, metric: str | None = None, *, test: str = "nemenyi") -> Table:
        """Mean ranks across data sets, with Friedman's test, and for pairs "nemenyi" or "wilcoxon"."""
        values = scores.scores(self._view, metric)
        return ranking.rank_table(values, ranking.ranking(values, test))

    def choices(self) -> pd.DataFrame:
        """How often each value of each swept parameter was selected, for each data set and method."""
        return tuning.choices(self._view)

    def tuning(self) -> Table:
        """The values most chosen, how often the best cell is on the grid's edge, and which way to widen it."""
        return tuning.tuning_table(self._view)

    def gap(self, metric: str | None = None) -> Table:
        """The selected cell against the one cell that was best on the other replications."""
        return gap_table(self._view, metric)

    def failures(self) -> Table:
        """Failed cells, by method and cause."""
        return status.failure_table(self._view)

    def status(self) -> str:
        """How many cells are stored by now, and why any failed."""
        return status.status(self._view)

    def findings(self) -> list[str]:
        """What the tables show, in sentences."""
        return findings.findings(self._view, analyse(self._view, []))

    def keep_findings(self, paragraphs: Sequence[str]) -> None:
        """Store findings of your own, which reports then show for as long as the results stay the same."""
        findings.keep(self._view, self.store, _listed(paragraphs))

    def overview(self, width: int = 110, styled: bool = False) -> str:
        """The text that `sweeps run` ends with."""
        analyses = analyse(self._view, [])
        parts = [full_table(self._view, analyses, "se", brief=True)]
        if found := ranking.telling_ranking(analyses[0].scores):
            parts.append(ranking.rank_table(analyses[0].scores, found))
        opening = [self.manifest["title"], *findings.progress(self._view), *status.strays(self._view)]
        closing = [sentence for analysis in analyses for sentence in findings.replication(analysis)]

        def paragraphs(texts: Iterable[str | None]) -> str:
            lines = (one_line(self._view.labels.spelled(text)) for text in texts if text)
            return "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in lines)

        body = "\n\n\n".join(part.to_text(width, styled) for part in parts)
        return "\n\n".join(filter(None, [paragraphs(opening), body, paragraphs(closing)]))

    @property
    def plot(self) -> Plots:
        # Matplotlib takes longer to import than a table takes to make.
        from sweeps.summary.plots import Plots

        return Plots(self._view)

    def report(
        self,
        path: Location | None = None,
        *,
        metric: Metrics = None,
        baseline: Baseline = None,
        findings: Sequence[str] | None = None,
    ) -> str:
        """Write one self-contained HTML page, by default report.html in the folder, and return its path.

        It replaces an older report and nothing else, so beside another report.html it is summary.html.
        `findings` are paragraphs of your own, in place of the generated ones; one with line breaks keeps
        them. With the default path they are kept too.
        """
        from sweeps.summary import report

        if path is not None:
            refuse_to_replace(path, report.OURS, "delete it")
        own = None if findings is None else _listed(findings)
        content = report.page(self._view, _listed(metric), baseline, own).encode()
        if path is not None:
            Path(path).write_bytes(content)
            return str(path)
        if own is not None:
            self.keep_findings(own)
        return report.write(self.store.folder, content)

    def query(self, statement: str) -> pd.DataFrame:
        """Run DuckDB's SQL over the views `cells`, `selected`, `predictions` and `timings`."""
        with sql.answer(self._view, statement) as relation:
            return pd.DataFrame() if relation is None else relation.df()

    def __repr__(self) -> str:
        return f"<Results at {self._view.location}: {self._view.done} selections{self._view.caveat}>"
