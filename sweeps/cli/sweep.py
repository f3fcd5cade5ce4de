"""The commands that run a sweep and look after it: run, list, status and replay."""

import shutil
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sweeps.cli.libraries import preload

Folder = Annotated[str, Argument(metavar="DIR", help="A results folder, or s3://bucket/path.")]


class Executor(StrEnum):
    ray = "ray"
    serial = "serial"
    auto = "auto"


class Solver(StrEnum):
    auto = "auto"
    osqp = "osqp"


def terminal() -> dict[str, Any]:
    """The width and style of text for standard output, if that is a terminal."""
    return (
        {"width": min(shutil.get_terminal_size().columns, 160), "styled": True} if sys.stdout.isatty() else {}
    )


def run(
    script: Annotated[str, Argument(metavar="STUDY|SCRIPT.py", help="A built-in study, or a script.")],
    out: Annotated[
        str | None, Option(metavar="DIR", help="A folder, or s3://bucket/path. [default: results/NAME]")
    ] = None,
    replications: Annotated[int | None, Option(min=1, help="In place of the script's number.")] = None,
    executor: Annotated[Executor, Option(help="Where trials run.")] = Executor.ray,
    address: Annotated[str | None, Option(help="Join the Ray cluster at this address.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Run at most this many trials at once.")] = None,
    timeout: Annotated[float | None, Option(help="The most seconds that one cell may take.")] = None,
    solver: Annotated[Solver | None, Option(help="In place of each model's own solver.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count the work, and change nothing.")] = False,
    redo: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Archive a method, data set or metric, and compute it again."),
    ] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Compute failed cells again.")] = False,
) -> None:
    """Run a sweep, or whatever its results folder still lacks."""
    out = out or str(Path("results", Path(script).stem))
    options: dict[str, Any] = {"executor": executor.value, "address": address, "workers": workers}
    options |= {"redo": redo or (), "retry_failed": retry_failed}
    preload("sweeps.sweep", "sweeps.summary")
    from sweeps.cli.scripts import load_sweep

    sweep = load_sweep(script).with_settings(replications=replications, solver=solver and solver.value)
    if dry_run:
        typer.echo(sweep.dry_run(out, **options))
    else:
        typer.echo(sweep.run(out, timeout=timeout, **options).overview(**terminal()))


def list_studies() -> None:
    """List the built-in studies."""
    from sweeps.studies import studies

    found = studies()
    width = max(map(len, found), default=0)
    for name, summary in found.items():
        typer.echo(f"{name:{width}}  {summary}")


def status(folder: Folder) -> None:
    """Show a sweep's progress, and its failures by cause."""
    preload("sweeps.summary")
    from sweeps.summary import load

    typer.echo(load(folder).status())


def replay(
    folder: Folder,
    point: Annotated[
        list[str] | None, Argument(metavar="[PARAMETER=VALUE]...", help="The grid point, such as C=4.")
    ] = None,
    dataset: Annotated[str | None, Option(help="The cell's data set.")] = None,
    method: Annotated[str | None, Option(help="The cell's method.")] = None,
    replication: Annotated[int | None, Option(min=0, help="The cell's replication.")] = None,
    script: Annotated[str | None, Option(help="The sweep's script, if it has moved.")] = None,
) -> None:
    """Run one cell in this process, with a real traceback.

    Of the stored cells that match, it takes the first that failed, or else the first selected one.
    """
    import traceback

    from sweeps.cli.scripts import stored_sweep
    from sweeps.run.replay import find_cell
    from sweeps.store import Store

    store, ran = Store(folder), dict[Any, Any]()
    sweep = stored_sweep(store.manifest, script)
    cell = find_cell(store, sweep, dataset, method, replication, point or ())
    typer.echo(f"Replaying {cell}", err=True)
    try:
        figures = cell.run(ran)
    except Exception:
        traceback.print_exc()
        raise typer.Exit(1) from None
    for change in cell.changes(sweep, store.manifest, ran):
        typer.echo(f"Since the stored run, the script has changed {change}.", err=True)
    for name, value in figures.items():
        typer.echo(f"{name}: {value}")
