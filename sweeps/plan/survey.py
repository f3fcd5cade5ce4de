"""Reading a folder to learn which of a definition's cells it holds. Nothing is changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ssrmodels.core.identity import plain
from ssrmodels.core.selection import contenders, is_first
from sweeps.errors import SweepError
from sweeps.plan.blocks import Clock
from sweeps.plan.definition import Definition
from sweeps.plan.layout import Layout, Places, codes
from sweeps.store.digest import PARTS
from sweeps.store.manifest import BatchEntry, Kind
from sweeps.store.reader import DamagedFileError, Store
from sweeps.store.schema import column_of, floats, with_column

Stale = Mapping[Kind, set[str]]
MISSING, OK, FAILED = 0, 1, 2

_CONTENDER = np.dtype(
    [(name, np.int64) for name in ("unit", "cell", "number", "batch", "row")]
    + [("loss", float), ("ready", bool)]
)


@dataclass
class Survey:
    """`state` is each cell's, and `lacking` counts each unit's missing ones. Batches go by their place in the list.

    `units` are those of each readable batch. `digests` hold, for each data set, the least and greatest of each
    replication's stored digests. `contenders` says where the stored cells lie that could be selected.
    `unpredicted` are those that must be computed again: they lost when they were computed, so they have neither
    predictions nor a final fit. `untidy` batches hold rows that must leave, or whose `active` is out of date.
    `stale_pairs` are the data sets and methods of the `invalidated` cells, and `kept_datasets` of the others.
    """

    state: np.ndarray
    lacking: np.ndarray
    clock: Clock
    digests: list[np.ndarray]
    contenders: np.ndarray = field(default_factory=lambda: np.empty(0, _CONTENDER))
    unpredicted: np.ndarray = field(default_factory=lambda: np.empty(0, _CONTENDER))
    units: dict[int, np.ndarray] = field(default_factory=dict)
    untidy: set[int] = field(default_factory=set)
    damaged: dict[int, str] = field(default_factory=dict)
    invalidated: int = 0
    inactive: int = 0
    stale_pairs: set[tuple[str, str]] = field(default_factory=set)
    kept_datasets: set[str] = field(default_factory=set)


def survey(store: Store | None, definition: Definition, stale: Stale, retry_failed: bool) -> Survey:
    layout = definition.layout
    digests = [np.full((count, 2, len(PARTS)), np.nan) for count in layout.replications]
    found = Survey(np.zeros(layout.n_cells, dtype=np.int8), layout.unit_sizes(), Clock(definition), digests)
    if store is None:
        return found
    pieces = [found.contenders]
    for number, entry in enumerate(store.manifest["files"]["batches"]):
        try:
            # Reading every column tests every checksum.
            cells = stored_cells(store, entry, layout, ["dataset", "method", "status", "solver", "error"])
            store.read_file(entry["predictions"])
            _tally_runs(found, store, entry, layout, stale)
        except DamagedFileError as error:
            found.damaged[number] = error.path
            continue
        pieces.append(_tally(found, number, cells, definition, stale, retry_failed))
    _settle(found, np.concatenate(pieces))
    return found


def stored_cells(store: Store, entry: BatchEntry, layout: Layout, encoded: list[str]) -> pa.Table:
    """A batch's cells. Format 1 named an object in a grid by walking it, so such a cell is known by its columns."""
    with store.open(entry["cells"], dictionaries=encoded) as file:
        cells = file.read()
    if store.manifest["format_version"] > 1:
        return cells
    points, method = cells["point"].to_numpy().copy(), codes(cells["method"], layout.methods)
    for number, grid in enumerate(layout.grids):
        columns = [column_of(store.manifest["columns"], "parameter", axis.name) for axis in grid.axes]
        objects = any(plain(value) is not value for axis in grid.axes for value in axis.values)
        if objects and set(columns) <= set(cells.column_names):
            every, named = np.arange(grid.size), {}
            for cell, point in enumerate(grid.points(every)):
                texts = tuple(_text(plain(value)) for value in grid.values_at(cell).values())
                named[texts] = None if texts in named else point
            rows = np.flatnonzero((method == number) & (grid.cells(points) < 0))
            for row, values in zip(rows, cells.select(columns).take(rows).to_pylist(), strict=True):
                points[row] = named.get(tuple(map(_text, values.values()))) or points[row]
    return with_column(cells, "point", points)


def _text(value: object) -> str:
    return str(float(value) if isinstance(value, int) else value)


def is_stale(table: pa.Table, stale: Stale) -> np.ndarray:
    """Marks the rows of the data sets and methods whose results must leave."""
    datasets, methods = list(stale["datasets"]), list(stale["methods"])
    if not datasets + methods:
        return np.zeros(len(table), dtype=bool)
    return (codes(table["dataset"], datasets) >= 0) | (codes(table["method"], methods) >= 0)


def has_failed(cells: pa.Table) -> np.ndarray:
    return codes(cells["status"], ["failed"]) == 0


def lacks_loss(cells: pa.Table, places: Places) -> np.ndarray:
    """Marks the cells that are older than the loss that they are now selected on."""
    return places.active & np.isnan(places.loss) & ~np.isnan(floats(cells, "cv_mse"))


def selection_is_stored(store: Store, layout: Layout, found: Survey) -> bool:
    """Whether selected/ holds just what the survey would select."""
    try:
        places = layout.locate(store.read("selected"))
    except DamagedFileError:
        return False
    units = found.contenders["unit"]
    chosen = found.contenders["number"][is_first(units) & (found.lacking[units] == 0)]
    return bool(places.active.all()) and np.array_equal(np.sort(places.number), chosen)


def _tally_runs(found: Survey, store: Store, entry: BatchEntry, layout: Layout, stale: Stale) -> None:
    """Count in the times that a batch took, and the samples that it used."""
    timings, (rows, digests) = store.read_file(entry["timings"]), store.digests(entry)
    dataset, method = codes(timings["dataset"], layout.datasets), codes(timings["method"], layout.methods)
    own = (dataset >= 0) & (method >= 0) & ~is_stale(timings, stale)
    found.clock.add(
        dataset[own], method[own], *(timings[name].to_numpy()[own] for name in ("cells", "seconds"))
    )
    dataset, replication = codes(rows["dataset"], layout.datasets), rows["replication"].to_numpy()
    own = (dataset >= 0) & (replication < layout.replications[dataset]) & ~is_stale(rows, stale)
    for number in np.unique(dataset[own]):
        some = own & (dataset == number)
        np.fmin.at(found.digests[number][:, 0], replication[some], digests[some])
        np.fmax.at(found.digests[number][:, 1], replication[some], digests[some])


def _tally(
    found: Survey, number: int, cells: pa.Table, definition: Definition, stale: Stale, retry_failed: bool
) -> np.ndarray:
    """Count one batch's cells in, and return its contenders."""
    places, leaving = definition.layout.locate(cells), is_stale(cells, stale)
    failed = has_failed(cells)
    again = lacks_loss(cells, places) | (places.active & failed & retry_failed)
    rows = np.flatnonzero(places.active & ~leaving & ~again)
    if found.state[places.number[rows]].any():
        raise SweepError("The results hold a cell twice. Restore the folder, or run into another.")
    found.state[places.number[rows]] = np.where(failed[rows], FAILED, OK)
    found.units[number], counts = np.unique(places.unit[rows], return_counts=True)
    found.lacking[found.units[number]] -= counts
    found.invalidated += int(leaving.sum())
    found.inactive += int((~places.active & ~leaving).sum())
    names = cells.select(["dataset", "method"])
    if leaving.any() or again.any() or (cells["active"].to_numpy() != places.active).any():
        found.untidy.add(number)
        pairs = names.filter(leaving).unify_dictionaries().group_by(names.column_names).aggregate([])
        found.stale_pairs |= {(pair["dataset"], pair["method"]) for pair in pairs.to_pylist()}
        names = names.filter(~leaving & ~again)
    found.kept_datasets |= set(names["dataset"].unique().to_pylist())

    rows = rows[contenders(places.unit[rows], places.cell[rows], places.loss[rows])]
    piece = np.empty(len(rows), _CONTENDER)
    piece["unit"], piece["cell"], piece["number"] = places.unit[rows], places.cell[rows], places.number[rows]
    piece["batch"], piece["row"], piece["loss"] = number, rows, places.loss[rows]
    piece["ready"] = cells["finalist"].to_numpy()[rows]
    if definition.sweep.time_fits:
        piece["ready"] &= ~np.isnan(floats(cells, "fit_seconds")[rows])
    piece["ready"] |= failed[rows]
    return piece


def _settle(found: Survey, rows: np.ndarray) -> None:
    rows = rows[contenders(rows["unit"], rows["cell"], rows["loss"])]
    ready = rows["ready"]
    decided = rows["unit"][is_first(rows["unit"]) & ready & (found.lacking[rows["unit"]] == 0)]
    again = ~ready & ~np.isin(rows["unit"], decided)
    found.contenders, found.unpredicted = rows[~again], rows[again]
    found.state[found.unpredicted["number"]] = MISSING
    np.add.at(found.lacking, found.unpredicted["unit"], 1)
    found.untidy.update(found.unpredicted["batch"].tolist())
