"""Computing one cell in this process, where a debugger can reach it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ssrmodels.core.identity import plain
from sweeps.errors import SweepError
from sweeps.plan import code
from sweeps.plan.changes import Change, declared_changes
from sweeps.plan.definition import Method, declare, make_method, make_source
from sweeps.run import scoring
from sweeps.spec.metrics import Metric
from sweeps.spec.samples import Source
from sweeps.spec.settings import Settings, check_known
from sweeps.store import Manifest, Store
from sweeps.store.digest import same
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
        values = [f"{name}={plain(value)}" for name, value in self.method.grid.values_at(self.index).items()]
        return " ".join(
            [f"{self.method.name} on replication {self.replication} of {self.source.name}", *values]
        )

    def run(self, ran: scoring.Ran | None = None) -> dict[str, Any]:
        """The cell's figures. The user's code that runs is noted in `ran`."""
        sample, seed = self.source.sample(self.replication), self.source.search_seed(self.replication)
        scorer = scoring.Scorer(self.metrics, strict=True, ran=ran)
        scored = scorer.score(sample, self.method, seed, np.array([self.index]))
        figures = {name: float(values[0]) for name, values in scored.figures.items()}
        return figures | {"solver": scored.solvers[0]}

    def changes(self, sweep: Settings, stored: Manifest, ran: scoring.Ran) -> list[Change]:
        """How its parameters, and the code that `ran`, differ from those of the stored results."""
        found = declared_changes(declare(sweep, (self.source,), (self.method,)), stored)
        for (kind, name), functions in ran.items():
            entry = stored["checks"][kind].get(name)
            found += code.changes(kind, name, entry.get("code", {}) if entry else {}, code.hashes(functions))
        return found


def refit(sweep: Settings, location: Location, dataset: str, method: str, replication: int) -> Any:
    """The selected model, which must give the predictions that were stored for it."""
    check_known("data set", dataset, sweep.data)
    check_known("method", method, sweep.methods)
    store, source, made = Store(location), make_source(sweep, dataset), make_method(sweep, method)
    what = f"{method!r} on replication {replication} of {dataset!r}"
    rows = store.predictions(dataset, method).filter(pc.field("replication") == replication).to_pylist()
    if not rows:
        raise SweepError(f"{store.folder.location} has no selected model of {what}.")
    sample, search = source.sample(replication), made.search(source.search_seed(replication))
    cell, digests = made.grid.cells(np.array([rows[0]["point"]]))[0], store.samples()[dataset, replication]
    if cell >= 0 and same(digests, sample.digest()):
        sample = (
            scoring.Scorer({}).evaluate(search, sample, np.array([cell]))[0] if sample.has_names else sample
        )
        model = scoring.refit(search, cell, sample)
        predicted, spread = np.ravel(model.predict(sample.X_test.copy())), np.nanstd(sample.y)
        repeats = store.manifest["checks"]["methods"][method].get("repeatable", True)
        if not repeats or np.allclose(predicted, rows[0]["prediction"], 1e-6, 1e-3 * spread, equal_nan=True):
            return model
    raise SweepError(
        f"The sweep no longer gives the stored predictions of {what}. Run it, to learn what changed."
    )


def cell_at(sweep: Settings, dataset: str, method: str, replication: int, point: Mapping[str, Any]) -> Cell:
    """The cell at a grid point, which must be given in full."""
    check_known("data set", dataset, sweep.data)
    check_known("method", method, sweep.methods)
    made = make_method(sweep, method)
    for name in point:
        check_known(f"parameter, in the grid of {method},", name, [axis.name for axis in made.grid.axes])
    cells = _matching(made, point)
    if len(cells) > 1:  # In a list of grids, one cell's values may be among another's.
        cells = np.array(
            [cell for cell in cells if made.grid.values_at(cell).keys() == point.keys()] or cells
        )
    if len(cells) != 1:
        axes = "; ".join(f"{a.name} in {', '.join(str(plain(v)) for v in a.values)}" for a in made.grid.axes)
        raise SweepError(f"That names {len(cells)} cells of {method}, not one. Its grid has {axes}.")
    return Cell(make_source(sweep, dataset), made, sweep.all_metrics, replication, int(cells[0]))


def find_cell(
    store: Store,
    sweep: Settings,
    dataset: str | None,
    method: str | None,
    replication: int | None,
    point: Sequence[str],
) -> Cell:
    """Of the stored cells that match: the first that failed, or else one selected, or else any."""
    if any("=" not in setting for setting in point):
        raise SweepError(f"Give the grid point as PARAMETER=VALUE, such as C=4, not as {' '.join(point)}.")
    values = dict(setting.split("=", 1) for setting in point)
    datasets, methods = list(sweep.data), list(sweep.methods)
    for what, name, names in (("data set", dataset, datasets), ("method", method, methods)):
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
            matches &= np.array([*(_equals(value, point[axis.name]) for value in axis.values), False])[
                positions
            ]
    return cells[matches]


def _equals(value: Any, given: Any) -> bool:
    with suppress(TypeError, ValueError):
        return float(value) == float(given)
    return str(plain(value)) == str(plain(given))
