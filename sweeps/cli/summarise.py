"""The commands that summarise a results folder: table, report and query."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from sweeps.cli.libraries import preload
from sweeps.cli.sweep import terminal

if TYPE_CHECKING:
    from sweeps.summary import Results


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
    wilcoxon = "wilcoxon"


Folders = Annotated[list[str], Argument(metavar="DIR...", help="Results folders, or s3://bucket/path.")]
Names = Annotated[
    list[str] | None, Option("--name", metavar="NAME=TEXT", help="A display name; repeat for more.")
]
Math = Annotated[bool, Option("--math", help="Typeset $...$ in display names and the caption.")]
Metrics = Annotated[
    list[str] | None,
    Option("--metric", metavar="M", help="A metric or fit_ column; repeat for more. [default: the sweep's]"),
]
Baseline = Annotated[str | None, Option(metavar="METHOD", help="Compare with this. [default: the sweep's]")]
Datasets = Annotated[list[str] | None, Option("--dataset", metavar="NAME", help="Keep only these.")]
Methods = Annotated[list[str] | None, Option("--method", metavar="NAME", help="Keep only these.")]
Formats = Annotated[Format, Option(case_sensitive=False, help="CSV holds the unrounded figures.")]


def _load(
    folders: list[str],
    datasets: list[str] | None,
    methods: list[str] | None,
    names: list[str] | None,
    math: bool,
) -> Results:
    from sweeps.errors import SweepError
    from sweeps.summary import load

    results, labels = load(folders), {}
    for pair in names or ():
        if "=" not in pair:
            raise SweepError(f"Give --name as NAME=TEXT, not {pair!r}.")
        # The names of a family's members hold equals signs themselves.
        known = [name for kind in ("datasets", "methods") for name in results.manifest[kind]]
        name = max((n for n in known if pair.startswith(f"{n}=")), key=len, default=pair.partition("=")[0])
        labels[name] = pair[len(name) + 1 :]
    return results.with_labels(labels, math=math).subset(datasets, methods)


def table(
    folders: Folders,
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
    digits: Annotated[int | None, Option(help="Decimals. [default: as the standard errors allow]")] = None,
    marks: Annotated[bool, Option("--marks", help="Mark the means that differ from the baseline's.")] = False,
    names: Names = None,
    math: Math = False,
    caption: Annotated[str | None, Option(metavar="TEXT", help="LaTeX: the caption.")] = None,
    label: Annotated[str | None, Option(metavar="KEY", help="LaTeX: the label.")] = None,
    wide: Annotated[bool | None, Option("--wide/--narrow", help="LaTeX: span both columns, or one.")] = None,
    bare: Annotated[bool, Option("--bare", help="LaTeX: the tabular alone.")] = False,
) -> None:
    """Print means with their errors, and paired comparisons with a baseline."""
    preload("sweeps.summary")
    from sweeps.errors import SweepError
    from sweeps.summary import Table

    given = {
        "--metric": (metrics, "all means comparisons ranks gap"),
        "--baseline": (baseline, "all comparisons" + " means" * marks),
        "--spread": (spread != Spread.se, "all means"),
        "--test": (
            test != Test.auto,
            "all comparisons" + " means" * marks + " ranks" * (test == Test.wilcoxon),
        ),
        "--by": (by, "all means comparisons"),
        "--digits": (digits is not None, "all means comparisons"),
        "--marks": (marks, "all means"),
        "--one-se": (one_se, "all means comparisons ranks gap"),
    }
    for option, (value, kinds) in given.items():
        if value and kind not in kinds.split():
            raise SweepError(f"{option} has no effect on --kind {kind}. Leave one of them out.")
    latex = {"caption": caption, "label": label, "wide": wide, "bare": bare or None}
    latex = {name: value for name, value in latex.items() if value is not None}
    if latex and format != Format.latex:
        raise SweepError(f"--{next(iter(latex))} needs --format latex.")
    results = _load(folders, datasets, methods, names, math)
    options: dict[str, Any] = {"baseline": baseline, "test": test, "by": by, "digits": digits}
    of_ranks = "wilcoxon" if test == Test.wilcoxon else "nemenyi"
    results = results.one_standard_error() if one_se else results
    each: list[str | None] = [*metrics] if metrics else [None]
    made = {
        Kind.all: lambda: results.table(metrics, spread=spread, marks=marks, **options),
        Kind.means: lambda: results.means(metrics, spread=spread, marks=marks, **options),
        Kind.comparisons: lambda: results.comparisons(metrics, **options),
        Kind.ranks: lambda: Table.joined([results.ranks(metric, test=of_ranks) for metric in each]),
        Kind.tuning: results.tuning,
        Kind.gap: lambda: Table.joined([results.gap(metric) for metric in each]),
        Kind.failures: results.failures,
    }[kind]()
    if format == Format.text:
        typer.echo(made.to_text(**terminal()))
    else:
        typer.echo(made.render(format, **latex), nl=False)


def report(
    folders: Folders,
    metrics: Metrics = None,
    baseline: Baseline = None,
    out: Annotated[str | None, Option(metavar="FILE", help="[default: DIR/report.html]")] = None,
    datasets: Datasets = None,
    methods: Methods = None,
    names: Names = None,
    math: Math = False,
) -> None:
    """Write findings, tables and plots as one HTML page, and print its path."""
    preload("sweeps.summary.report")
    typer.echo(_load(folders, datasets, methods, names, math).report(out, metric=metrics, baseline=baseline))


def query(
    folders: Folders,
    sql: Annotated[str, Argument(help="Such as: SELECT method, avg(mse) FROM selected GROUP BY method")],
    format: Formats = Format.text,
) -> None:
    """Run SQL over the views cells, selected, predictions and timings."""
    preload("sweeps.summary")
    from sweeps.summary.folders import open_view
    from sweeps.summary.sql import printed

    for part in printed(open_view(folders), sql, format):
        typer.echo(part, nl=False)
