"""`Results`: everything that can be said of a results folder."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sweeps.spec.metrics import Metric
from sweeps.store import Manifest, Store
from sweeps.store.folder import Location
from sweeps.summary import afterwards, answers, findings
from sweeps.summary.printing.layout import one_line
from sweeps.summary.printing.table import Table
from sweeps.summary.scores import scores
from sweeps.summary.source import Baseline, Source, in_order
from sweeps.summary.sql import stored_cells
from sweeps.summary.status import status
from sweeps.summary.tables import ranking, tuning
from sweeps.summary.tables.analysis import Analysis, analyse, comparison_table, full_table, mean_table
from sweeps.summary.tables.failures import failure_table
from sweeps.summary.tables.gap import gap_table

if TYPE_CHECKING:
    from sweeps.summary.plots import Plots

Metrics = str | Sequence[str] | None


def load(location: Location) -> "Results":
    """Open a results folder, local or at s3://, finished or not."""
    return Results(Source.open(location))


def _listed(texts: str | Sequence[str] | None) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


class Results:
    """A results folder's selections as they stood when it was opened. Only `report` writes to the folder.

    Wherever a metric is asked for, a `fit_` column, a parameter, `cv_mse`, `n_support`, `seconds` or
    `cpu_seconds` will do too. The default is what the sweep's `show` names.
    """

    def __init__(self, source: Source) -> None:
        self._source = source

    @property
    def store(self) -> Store:
        return self._source.store

    @property
    def manifest(self) -> Manifest:
        """The content of sweep.json."""
        return self._source.manifest

    @property
    def finished(self) -> bool:
        return self._source.finished

    @property
    def selected(self) -> pd.DataFrame:
        """The chosen cell of each data set, method and replication whose grid is complete."""
        return self._source.selected.copy(deep=False)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every cell that the sweep's definition includes, in memory. For millions of cells, use `query`."""
        return in_order(stored_cells(self._source).sort_by("point").to_pandas(), self.manifest)

    def subset(
        self, datasets: Iterable[str] | None = None, methods: Iterable[str] | None = None
    ) -> "Results":
        """The results of some data sets and methods, in the order given."""
        return Results(self._source.subset(datasets, methods))

    def one_standard_error(self) -> "Results":
        """The results of selecting the most regularised cell within one standard error of the best."""
        return Results(afterwards.one_standard_error(self._source))

    def with_metric(self, name: str, metric: Metric | Callable[[Any, Any], Any]) -> "Results":
        """These results with one more metric, scored on the stored predictions. A bare function is a loss."""
        scorer = metric if isinstance(metric, Metric) else Metric(metric)
        return Results(afterwards.with_metric(self._source, name, scorer))

    def table(
        self,
        metric: Metrics = None,
        *,
        baseline: Baseline = None,
        spread: str = "se",
        test: str = "auto",
        by: str | None = None,
    ) -> Table:
        """`means`, then `comparisons`, then any published figures beside ours."""
        return full_table(self._source, self._analyse(metric, baseline, test, by), spread)

    def means(self, metric: Metrics = None, *, spread: str = "se", by: str | None = None) -> Table:
        """Means with their Monte Carlo standard error ("se"), standard deviation ("sd"), or "none".

        `by` names a factor: the rows are then its levels within each family, averaged over other factors.
        """
        return mean_table(self._source, self._analyse(metric, {}, by=by), spread)

    def comparisons(
        self, metric: Metrics = None, *, baseline: Baseline = None, test: str = "auto", by: str | None = None
    ) -> Table:
        """Paired differences from a baseline: one method, or a mapping from each method to its own.

        `test="auto"` is "corrected" for repeated splits of the same rows, and "paired" otherwise.
        """
        named = self._source.baselines(baseline) if metric else baseline
        return comparison_table(self._analyse(metric, named, test, by))

    def ranks(self, metric: str | None = None) -> Table:
        """Mean ranks across data sets, with Friedman's test and Nemenyi's critical difference."""
        values = scores(self._source, metric)
        return ranking.rank_table(values, ranking.ranking(values))

    def choices(self) -> pd.DataFrame:
        """How often each value of each swept parameter was selected, for each data set and method."""
        return tuning.choices(self._source)

    def tuning(self) -> Table:
        """The values most chosen, how often the best cell is on the grid's edge, and which way to widen it."""
        return tuning.tuning_table(self._source)

    def gap(self, metric: str | None = None) -> Table:
        """The selected cell against the one cell that was best on the other replications."""
        return gap_table(self._source, metric)

    def failures(self) -> Table:
        """Failed cells, by method and cause."""
        return failure_table(self._source)

    def status(self) -> str:
        """How many cells are stored by now, and why any failed."""
        return status(self._source)

    def findings(self) -> list[str]:
        """What the tables show, in sentences."""
        return findings.findings(self._source, self._analyse(None))

    def overview(self, width: int = 110, styled: bool = False) -> str:
        """The text that `sweeps run` ends with."""
        analyses = self._analyse(None)
        parts = [full_table(self._source, analyses, "se", brief=True)]
        if found := ranking.telling_ranking(analyses[0].scores):
            parts.append(ranking.rank_table(analyses[0].scores, found))
        opening = [self.manifest["title"], *findings.progress(self._source)]
        closing = [sentence for analysis in analyses for sentence in findings.replication(analysis)]

        def paragraphs(texts: Iterable[str | None]) -> str:
            return "\n".join(textwrap.fill(one_line(t), width, break_on_hyphens=False) for t in texts if t)

        body = "\n\n\n".join(part.to_text(width, styled) for part in parts)
        return "\n\n".join(filter(None, [paragraphs(opening), body, paragraphs(closing)]))

    @property
    def plot(self) -> "Plots":
        # Matplotlib takes longer to import than a table takes to make.
        from sweeps.summary.plots import Plots

        return Plots(self._source)

    def report(
        self,
        path: Location | None = None,
        *,
        metric: Metrics = None,
        baseline: Baseline = None,
        findings: Sequence[str] | None = None,
    ) -> str:
        """Write one self-contained HTML page, by default report.html in the folder, and return its path.

        `findings` are paragraphs of your own, which replace the generated ones; one with line breaks keeps
        them. With the default path they are stored too, and later reports show them for as long as the
        results stay the same.
        """
        from sweeps.summary import report

        source, folder = self._source, self.store.folder
        own = report.kept_findings(source) if findings is None else _listed(findings)
        content = report.page(source, _listed(metric), baseline, own).encode()
        if path is not None:
            Path(path).write_bytes(content)
            return str(path)
        if findings is not None:
            report.keep_findings(source, own)
        folder.write("report.html", content)
        return folder.describe("report.html")

    def query(self, statement: str) -> pd.DataFrame:
        """Run DuckDB's SQL over the views `cells`, `selected`, `predictions` and `timings`."""
        return answers.frame(self._source, statement)

    def _analyse(
        self, metric: Metrics, baseline: Baseline = None, test: str = "auto", by: str | None = None
    ) -> list[Analysis]:
        return analyse(self._source, _listed(metric), baseline, test, by)

    def __repr__(self) -> str:
        done = f"{len(self._source.selected):,} of {self._source.planned:,} selections"
        return f"<Results at {self.store.folder.location}: {done}{self._source.marks}>"
