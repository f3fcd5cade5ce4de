"""The `sweeps` command. Commands import their work when called, so that `--help` is quick."""

import io
import os
import sys

import typer

from sweeps.cli import spreadsheet, summarise, sweep

app = typer.Typer(
    help="Hyperparameter sweeps for semi-supervised and twin support vector regression.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(sweep.run)
app.command("list")(sweep.list_studies)
app.command()(sweep.status)
app.command()(sweep.replay)
app.command()(summarise.table)
app.command()(summarise.report)
app.command()(summarise.query)
app.command()(spreadsheet.compare)
app.command()(spreadsheet.predict)
app.command()(spreadsheet.suggest)


def main() -> None:
    """Run a command. A user's mistake ends in a short message, not a traceback."""
    # Redirected output may have an encoding that lacks ν, as it does on Windows.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="sweeps")
    except (ValueError, OSError) as error:
        if os.environ.get("SWEEPS_TRACEBACK"):
            raise
        sys.exit(f"Error: {error}")
