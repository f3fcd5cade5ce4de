"""The commands for a user's own file: compare and predict."""

from pathlib import Path
from typing import Annotated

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


def compare(
    file: File,
    target: Annotated[
        str, Option(metavar="COLUMN", help="What to predict. Blank cells are unlabelled rows.")
    ],
    out: Annotated[str | None, Option(metavar="DIR", help="[default: results/FILE-TARGET]")] = None,
    models: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Of PLS, KRR, SVR, SVR-average, nu-TWSVR, S3VR, LapRLS and LapSVR."),
    ] = None,
    features: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help=f"Use only these. {_COLUMNS}")
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="COLUMNS", help="Leave these out.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Use these, whatever they look like.")
    ] = None,
    text: Annotated[list[str] | None, Option(metavar="COLUMNS", help="Take these as categories.")] = None,
    id: Id = None,
    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Rows that share a value, such as repeat scans, share a fold."),
    ] = None,
    preprocess: Annotated[
        list[str] | None,
        Option(
            metavar="STEPS", help="For spectra: centre, snv, sg1 or sg2 (Savitzky-Golay), or a list: snv,sg1."
        ),
    ] = None,
    window: Annotated[int, Option(help="Channels in the Savitzky-Golay window.")] = 11,
    labelled: Annotated[int, Option(min=6, help="The most labelled rows to learn from.")] = 2000,
    unlabelled: Annotated[int, Option(min=0, help="The most unlabelled rows to learn from.")] = 1000,
    seed: Annotated[int, Option(min=0, help="Fixes the folds.")] = 0,
    executor: Annotated[Executor, Option(help="Where trials run.")] = Executor.auto,
    redo: Annotated[bool, Option("--redo", help="Archive a different comparison that DIR holds.")] = False,
    missing: Missing = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Find which model to trust for a file's column, and predict its blank cells."""
    preload("sweeps.compare", "sweeps.sweep", "sweeps.summary.report")
    import sweeps.compare
    from sweeps.compare.wording import WIDTH, wrapped

    found = sweeps.compare.compare(
        file,
        target,
        out,
        redo=redo,
        executor=executor.value,
        say=typer.echo,
        models=models or (),
        features=features or (),
        drop=drop or (),
        keep=keep or (),
        text=text or (),
        id=id,
        group=group,
        preprocess=preprocess or (),
        window=window,
        labelled=labelled,
        unlabelled=unlabelled,
        seed=seed,
        missing=missing or (),
        sheet=sheet,
        header=header,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
    )
    typer.echo(f"\n{found.table.to_text(WIDTH)}")
    for finding in found.findings:
        typer.echo(f"\n{wrapped(finding)}")
    typer.echo(f"\nPredictions: {found.folder}/predictions.csv\nReport:      {found.folder}/report.html")


def predict(
    folder: Annotated[str, Argument(metavar="DIR", help="The folder that `sweeps compare` wrote.")],
    file: File,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new CSV file to write. [default: standard output]")
    ] = None,
    id: Id = None,
    missing: Missing = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Predict a new file's rows with the winner of a comparison."""
    preload("sweeps.compare")
    import sweeps.compare
    from sweeps.compare.output import as_csv
    from sweeps.compare.wording import promise, wrapped

    if out is not None and out.exists():
        raise SweepError(f"{out} exists already. Give --out a new name.")
    predictions = sweeps.compare.predict(
        folder,
        file,
        id=id,
        missing=missing or (),
        sheet=sheet,
        header=header,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
    )
    if out is None:
        typer.echo(as_csv(predictions), nl=False)
    else:
        with out.open("xb") as written:
            written.write(as_csv(predictions))
    for sentence in promise(predictions):
        typer.echo(wrapped(sentence), err=True)
