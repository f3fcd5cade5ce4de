"""The commands that summarise a results folder: table, report and query."""

from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from sweeps.cli.libraries import preload
from sweeps.cli.sweep import Folder, terminal


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"
    csv = "csv"


class Kind(StrEnum):
    all = "all"
    means = "means"
    comparisons = "comparisons"
    ranks = "ranks"
    tuning = "tuning"
    gap = "gap"
    failures = "failures"


class Spread(StrEnum):
    se = "se"
    sd = "sd"
    none = "none"


class Test(StrEnum):
    auto = "auto"
    paired = "paired"
    corrected = "corrected"


Metrics = Annotated[
    list[str] | None,
    Option("--metric", metavar="M", help="A metric or fit_ column; repeat for more. [default: the sweep's]"),
]
Baseline = Annotated[str | None, Option(metavar="METHOD", help="Compare with this. [default: the sweep's]")]
Datasets = Annotated[list[str] | None, Option("--dataset", metavar="NAME", help="Keep only these.")]
Methods = Annotated[list[str] | None, Option("--method", metavar="NAME", help="Keep only these.")]
Formats = Annotated[Format, Option(case_sensitive=False, help="CSV holds the unrounded figures.")]


def table(
    folder: Folder,
    metrics: Metrics = None,
    baseline: Baseline = None,
    format: Formats = Format.text,
    kind: Annotated[Kind, Option(help="'all' is means, comparisons and published figures.")] = Kind.all,
    spread: Annotated[Spread, Option(help="Monte Carlo standard error, or standard deviation.")] = Spread.se,
    test: Annotated[Test, Option(help="'auto' corrects for repeated splits of the same rows.")] = Test.auto,
    by: Annotated[str | None, Option(metavar="FACTOR", help="A row for each level of a factor.")] = None,
    one_se: Annotated[bool, Option("--one-se", help="Select by the one-standard-error rule.")] = False,
    datasets: Datasets = None,
    methods: Methods = None,
) -> None:
    """Print means with their errors, and paired comparisons with a baseline."""
    preload("sweeps.summary")
    from sweeps.errors import SweepError
    from sweeps.summary import Table, load

    given = {
        "--metric": (metrics, "all means comparisons ranks gap"),
        "--baseline": (baseline, "all comparisons"),
        "--spread": (spread != Spread.se, "all means"),
        "--test": (test != Test.auto, "all comparisons"),
        "--by": (by, "all means comparisons"),
        "--one-se": (one_se, "all means comparisons ranks gap"),
    }
    for option, (value, kinds) in given.items():
        if value and kind not in kinds.split():
            raise SweepError(f"{option} has no effect on --kind {kind}. Leave one of them out.")
    results = load(folder).subset(datasets, methods)
    results = results.one_standard_error() if one_se else results
    each: list[str | None] = [*metrics] if metrics else [None]
    made = {
        Kind.all: lambda: results.table(metrics, baseline=baseline, spread=spread, test=test, by=by),
        Kind.means: lambda: results.means(metrics, spread=spread, by=by),
        Kind.comparisons: lambda: results.comparisons(metrics, baseline=baseline, test=test, by=by),
        Kind.ranks: lambda: Table.joined([results.ranks(metric) for metric in each]),
        Kind.tuning: results.tuning,
        Kind.gap: lambda: Table.joined([results.gap(metric) for metric in each]),
        Kind.failures: results.failures,
    }[kind]()
    if format == Format.text:
        typer.echo(made.to_text(**terminal()))
    else:
        typer.echo(made.render(format), nl=False)


def report(
    folder: Folder,
    metrics: Metrics = None,
    baseline: Baseline = None,
    out: Annotated[str | None, Option(metavar="FILE", help="[default: DIR/report.html]")] = None,
    datasets: Datasets = None,
    methods: Methods = None,
) -> None:
    """Write findings, tables and plots as one HTML page, and print its path."""
    preload("sweeps.summary.report")
    from sweeps.summary import load

    typer.echo(load(folder).subset(datasets, methods).report(out, metric=metrics, baseline=baseline))


def query(
    folder: Folder,
    sql: Annotated[str, Argument(help="Such as: SELECT method, avg(mse) FROM selected GROUP BY method")],
    format: Formats = Format.text,
) -> None:
    """Run SQL over the views cells, selected, predictions and timings."""
    preload("sweeps.summary")
    from sweeps.summary.answers import printed
    from sweeps.summary.source import Source

    for part in printed(Source.open(folder), sql, format):
        typer.echo(part, nl=False)
