"""The commands for a user's own file: compare, predict and suggest."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sweeps.cli.libraries import preload
from sweeps.cli.sweep import Executor
from sweeps.errors import SweepError

_COLUMNS = "Names (a,b), a range (1100:2498) or a pattern (abs_*)."

File = Annotated[Path, Argument(metavar="FILE", help="CSV, whitespace, Excel, Parquet, ARFF or LIBSVM text.")]
Id = Annotated[str | None, Option("--id", metavar="COLUMN", help="Names each row in the predictions.")]
Missing = Annotated[list[str] | None, Option(metavar="MARK", help="Another mark for a gap, such as -200.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet, by name or number.")]
Header = Annotated[int | None, Option(min=0, metavar="LINE", help="The header's line, or 0 for none.")]
Separator = Annotated[str | None, Option(metavar="CHARACTER", help="One character, tab or space.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="If neither Unicode nor Windows-1252.")]
Transpose = Annotated[bool | None, Option(help="Whether the samples are in columns.", show_default=False)]
Labels = Annotated[
    Path | None, Option(metavar="FILE", help="A second file with the lab values, joined by id.")
]
Features = Annotated[list[str] | None, Option(metavar="COLUMNS", help=f"Use only these. {_COLUMNS}")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Leave these out.")]
Keep = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Use these, whatever they look like.")]
Text = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Take these as categories.")]
Group = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows that share a value are one sample or batch.")
]
Preprocess = Annotated[
    list[str] | None,
    Option(
        metavar="STEPS", help="For spectra: centre, snv, sg1 or sg2 (Savitzky-Golay), or a list: snv,sg1."
    ),
]
Window = Annotated[int, Option(help="Channels in the Savitzky-Golay window.")]
Seed = Annotated[int, Option(min=0, help="Fixes all that is drawn at random.")]
NewFile = Annotated[
    Path | None, Option(metavar="FILE", help="A new CSV file to write. [default: standard output]")
]

_to_stderr = partial(typer.echo, err=True)


def compare(
    file: File,
    target: Annotated[
        list[str],
        Option(metavar="COLUMN", help="What to predict; blank cells are unlabelled. Repeat it for more."),
    ],
    out: Annotated[str | None, Option(metavar="DIR", help="[default: results/FILE-TARGET]")] = None,
    models: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Of GP, PLS, KRR, SVR, SVR-average, nu-TWSVR, S3VR, LapRLS and LapSVR."),
    ] = None,
    labels: Labels = None,
    features: Features = None,
    drop: Drop = None,
    keep: Keep = None,
    text: Text = None,
    id: Id = None,
    group: Group = None,
    preprocess: Preprocess = None,
    window: Window = 11,
    seed: Seed = 0,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The rows' dates or times; or rows, for the file's order; or none."),
    ] = None,
    labelled: Annotated[int, Option(min=6, help="The most labelled rows to learn from.")] = 2000,
    unlabelled: Annotated[int, Option(min=0, help="The most unlabelled rows to learn from.")] = 1000,
    executor: Annotated[Executor, Option(help="Where trials run.")] = Executor.auto,
    redo: Annotated[bool, Option("--redo", help="Archive a different comparison that DIR holds.")] = False,
    missing: Missing = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    transpose: Transpose = None,
) -> None:
    """Find which model to trust for a file's column, and predict its blank cells."""
    options = _given(locals()) | {"executor": executor.value}
    del options["file"], options["target"]
    preload("sweeps.compare")
    import sweeps.compare
    from sweeps.compare.wording import WIDTH, wrapped

    for found in sweeps.compare.compare(file, target, **options, say=typer.echo).values():
        typer.echo(f"\n{found.table.to_text(WIDTH)}")
        for finding in found.findings:
            typer.echo(f"\n{wrapped(finding)}")
        typer.echo(f"\nPredictions: {found.folder}/predictions.csv\nReport:      {found.folder}/report.html")


def predict(
    folder: Annotated[str, Argument(metavar="DIR", help="The folder that `sweeps compare` wrote.")],
    file: File,
    out: NewFile = None,
    id: Id = None,
    missing: Missing = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    transpose: Transpose = None,
) -> None:
    """Predict a new file's rows with the model of a comparison."""
    options = _given(locals())
    _check_new(options.pop("out", None))
    preload("sweeps.compare")
    import sweeps.compare
    from sweeps.compare.output import as_csv
    from sweeps.compare.wording import promise, wrapped

    predictions = sweeps.compare.predict(**options, say=_to_stderr)
    _write(as_csv(predictions), out)
    for sentence in promise(predictions):
        _to_stderr(wrapped(sentence))


def suggest(
    file: File,
    target: Annotated[str, Option(metavar="COLUMN", help="What will be measured. The column may be empty.")],
    count: Annotated[int, Option(min=1, help="How many rows to list.")] = 10,
    out: NewFile = None,
    labels: Labels = None,
    features: Features = None,
    drop: Drop = None,
    keep: Keep = None,
    text: Text = None,
    id: Id = None,
    group: Group = None,
    preprocess: Preprocess = None,
    window: Window = 11,
    seed: Seed = 0,
    missing: Missing = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    transpose: Transpose = None,
) -> None:
    """List the unlabelled rows most worth measuring next, best first."""
    options = _given(locals())
    _check_new(options.pop("out", None))
    preload("sweeps.compare")
    import sweeps.compare
    from sweeps.compare.output import as_csv

    _write(as_csv(sweeps.compare.suggest(**options, say=_to_stderr)), out)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as the keywords of its function, which has the same names and its own defaults."""
    return {name: value for name, value in arguments.items() if value is not None}


def _check_new(out: Path | None) -> None:
    if out is not None and out.exists():
        raise SweepError(f"{out} exists already. Give --out a new name.")


def _write(content: bytes, out: Path | None) -> None:
    if out is None:
        typer.echo(content, nl=False)
    else:
        with out.open("xb") as written:
            written.write(content)
