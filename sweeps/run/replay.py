"""Computing one cell in this process, where a debugger can reach it."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ssrmodels.core.identity import plain
from sweeps.errors import SweepError
from sweeps.plan.definition import Method, define, make_method, make_source
from sweeps.resume.changes import changes
from sweeps.run.trial import score
from sweeps.spec.metrics import Metric
from sweeps.spec.samples import Source
from sweeps.spec.scripts import load_sweep
from sweeps.spec.sweep import Sweep, check_known
from sweeps.store import Store
from sweeps.store.folder import Location
from sweeps.store.schema import KEYS


@dataclass(frozen=True)
class Cell:
    source: Source
    method: Method
    metrics: Mapping[str, Metric]
    replication: int
    index: int

    def __str__(self) -> str:
        grid = self.method.grid
        positions = grid.positions(np.array([self.index]))
        values = [f"{a.name}={plain(a.values[at[0]])}" for a, at in zip(grid.axes, positions, strict=True)]
        return " ".join(
            [f"{self.method.name} on replication {self.replication} of {self.source.name}", *values]
        )

    def run(self) -> dict[str, Any]:
        cells = np.array([self.index])
        scored = score(self.source, self.method, self.metrics, self.replication, cells, strict=True)
        figures = {name: float(values[0]) for name, values in scored.figures.items()}
        return figures | {"solver": scored.solvers[0]}


def cell_at(sweep: Sweep, dataset: str, method: str, replication: int, point: Mapping[str, Any]) -> Cell:
    """The cell at a grid point, which must be given in full."""
    check_known("dataset", dataset, sweep.data)
    check_known("method", method, sweep.methods)
    made = make_method(sweep, method)
    for name in point:
        check_known(f"The grid of {method}", name, [axis.name for axis in made.grid.axes])
    cells = _matching(made, point)
    if len(cells) != 1:
        axes = "; ".join(f"{a.name} in {', '.join(str(plain(v)) for v in a.values)}" for a in made.grid.axes)
        raise SweepError(f"That names {len(cells)} cells of {method}, not one. Its grid has {axes}.")
    return Cell(make_source(sweep, dataset), made, sweep.all_metrics, replication, int(cells[0]))


def find_cell(
    location: Location,
    dataset: str | None,
    method: str | None,
    replication: int | None,
    point: Sequence[str],
    script: str | None,
) -> Cell:
    """Of the stored cells that match: the first that failed, or else one selected, or else any."""
    store = Store(location)
    sweep = _stored_sweep(store, script)
    if any("=" not in setting for setting in point):
        raise SweepError(f"Give the grid point as PARAMETER=VALUE, such as C=4, not as {' '.join(point)}.")
    values = dict(setting.split("=", 1) for setting in point)
    datasets, methods = list(sweep.data), list(sweep.methods)
    for what, name, names in (("--dataset", dataset, datasets), ("--method", method, methods)):
        if name is not None:
            check_known(what, name, names)
            names[:] = [name]
    made = {name: make_method(sweep, name) for name in methods}
    wanted = pc.scalar(False)
    for name, one in made.items():
        wanted |= (pc.field("method") == name) & pc.field("point").isin(
            one.grid.points(_matching(one, values))
        )
    wanted &= pc.field("dataset").isin(datasets) & pc.field("active")
    if replication is not None:
        wanted &= pc.field("replication") == replication

    row = _first_stored(store, wanted)
    if row is None and len(datasets) == len(methods) == 1:
        return cell_at(sweep, datasets[0], methods[0], replication or 0, values)
    if row is None:
        raise SweepError(
            "No stored cell matches. Name one in full, with --dataset, --method and its grid point."
        )
    index = int(made[row["method"]].grid.cells(np.array([row["point"]]))[0])
    source = make_source(sweep, row["dataset"])
    return Cell(source, made[row["method"]], sweep.all_metrics, row["replication"], index)


def _stored_sweep(store: Store, script: str | None) -> Sweep:
    manifest = store.manifest
    script = script or manifest["script"]
    if script is None:
        raise SweepError("These results record no script. Give one with --script, or call Sweep.replay.")
    sweep = load_sweep(script).with_settings(
        seed=manifest["seed"], folds=manifest["folds"], solver=manifest["solver"]
    )
    # A script that is being debugged has usually been edited, and may not even pass the checks.
    with suppress(SweepError):
        for change in changes(define(sweep), manifest):
            print(f"Since the stored run, the script has changed {change}.", file=sys.stderr)
    return sweep


def _first_stored(store: Store, wanted: pc.Expression) -> dict[str, Any] | None:
    order = [(key, "ascending") for key in ("replication", "dataset", "method", "point")]
    searches: list[tuple[Any, pc.Expression]] = [
        ("cells", wanted & pc.field("error").is_valid()),
        ("selected", wanted),
        ("cells", wanted),
    ]
    for table, condition in searches:
        parts = (part.filter(condition) for part in store.scan(table, [*KEYS, "error", "active"]))
        rows = [row for part in parts for row in part.sort_by(order)[:1].to_pylist()]
        if rows:
            return min(rows, key=lambda row: [row[key] for key, _ in order])
    return None


def _matching(method: Method, point: Mapping[str, Any]) -> np.ndarray:
    """The cells that have these values, which may be given as text."""
    grid = method.grid
    cells = np.arange(grid.size)
    matches = np.full(grid.size, point.keys() <= {axis.name for axis in grid.axes})
    for axis, positions in zip(grid.axes, grid.positions(cells), strict=True):
        if axis.name in point:
            matches &= np.array([_equals(value, point[axis.name]) for value in axis.values])[positions]
    return cells[matches]


def _equals(value: Any, given: Any) -> bool:
    with suppress(TypeError, ValueError):
        return float(value) == float(given)
    return str(plain(value)) == str(plain(given))
