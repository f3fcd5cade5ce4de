"""Reading a folder to learn which of a definition's cells it holds. Nothing is changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sweeps.plan.layout import Layout, codes
from sweeps.selection import contenders, errors, is_first
from sweeps.store.manifest import Kind
from sweeps.store.reader import DamagedFileError, Store
from sweeps.store.schema import KEYS
from sweeps.store.writer import BATCH_TABLES, batch_numbers, file_name

_CONTENDER = np.dtype(
    [(name, np.int64) for name in ("unit", "cell", "number", "batch", "row")]
    + [("error", float), ("finalist", bool)]
)


@dataclass
class Survey:
    """`done` flags each cell that can be kept, and `lacking` counts each unit's others.

    `contenders` says where the stored cells lie that could be selected. `unpredicted` are those that must be
    computed again: they lost within a larger grid, so they have neither predictions nor a final fit.
    `untidy` batches hold rows that must leave, or whose `active` is out of date. `stale_pairs` are the
    data sets and methods of the `invalidated` cells.
    """

    done: np.ndarray
    lacking: np.ndarray
    contenders: np.ndarray = field(default_factory=lambda: np.empty(0, _CONTENDER))
    unpredicted: np.ndarray = field(default_factory=lambda: np.empty(0, _CONTENDER))
    batches: list[int] = field(default_factory=list)
    untidy: set[int] = field(default_factory=set)
    damaged: dict[int, str] = field(default_factory=dict)
    invalidated: int = 0
    inactive: int = 0
    stale_pairs: set[tuple[tuple[Kind, str], ...]] = field(default_factory=set)


def survey(store: Store | None, layout: Layout, stale: Mapping[Kind, set[str]], retry_failed: bool) -> Survey:
    found = Survey(np.zeros(layout.n_cells, dtype=bool), layout.unit_sizes())
    if store is None:
        return found
    names = {name: at for table in BATCH_TABLES for name, at in store.names(table).items()}
    pieces = [found.contenders]
    for number in batch_numbers(store):
        try:
            keys = _read_keys(store, names, number)
        except _BrokenBatchError as error:
            found.damaged[number] = str(error)
        else:
            pieces.append(_tally(found, number, keys, layout, stale, retry_failed))
    _settle(found, np.concatenate(pieces))
    return found


def is_stale(table: pa.Table, stale: Mapping[Kind, set[str]]) -> np.ndarray:
    """Marks the rows of the data sets and methods whose results must leave."""
    datasets, methods = list(stale["datasets"]), list(stale["methods"])
    return (codes(table["dataset"], datasets) >= 0) | (codes(table["method"], methods) >= 0)


def selection_is_stored(store: Store, layout: Layout, found: Survey) -> bool:
    """Whether selected/ holds just what the survey would select."""
    try:
        places = layout.locate(store.read("selected"))
    except DamagedFileError:
        return False
    units = found.contenders["unit"]
    chosen = found.contenders["number"][is_first(units) & (found.lacking[units] == 0)]
    return bool(store.names("selected") and places.active.all()) and np.array_equal(
        np.sort(places.number), chosen
    )


class _BrokenBatchError(Exception):
    """Names the file of a batch that is missing or damaged."""


def _read_keys(store: Store, names: Mapping[str, str], number: int) -> pa.Table:
    for table in reversed(BATCH_TABLES):  # The cells come last.
        name = file_name(table, number)
        if name not in names:
            raise _BrokenBatchError(name)
        try:
            with store.open(names[name], dictionaries=["dataset", "method"]) as file:
                # Reading every column tests every checksum.
                rows = file.read()
        except DamagedFileError:
            raise _BrokenBatchError(name) from None
    return rows.select([*KEYS, "cv_mse", "finalist", "active"])


def _tally(
    found: Survey,
    number: int,
    keys: pa.Table,
    layout: Layout,
    stale: Mapping[Kind, set[str]],
    retry_failed: bool,
) -> np.ndarray:
    """Count one batch in, and return its contenders."""
    places, error, leaving = layout.locate(keys), errors(keys), is_stale(keys, stale)
    retried = places.active & np.isinf(error) & retry_failed
    rows = np.flatnonzero(places.active & ~leaving & ~retried)
    found.batches.append(number)
    found.done[places.number[rows]] = True
    np.subtract.at(found.lacking, places.unit[rows], 1)
    found.invalidated += int(leaving.sum())
    found.inactive += int((~places.active & ~leaving).sum())
    if leaving.any() or retried.any() or (keys["active"].to_numpy() != places.active).any():
        found.untidy.add(number)
    if leaving.any():
        pairs = keys.filter(leaving).unify_dictionaries().group_by(["dataset", "method"]).aggregate([])
        for pair in pairs.to_pylist():
            found.stale_pairs.add((("datasets", pair["dataset"]), ("methods", pair["method"])))

    rows = rows[contenders(places.unit[rows], places.cell[rows], error[rows])]
    piece = np.empty(len(rows), _CONTENDER)
    piece["unit"], piece["cell"], piece["number"] = places.unit[rows], places.cell[rows], places.number[rows]
    piece["batch"], piece["row"], piece["error"] = number, rows, error[rows]
    piece["finalist"] = keys["finalist"].to_numpy()[rows]
    return piece


def _settle(found: Survey, rows: np.ndarray) -> None:
    rows = rows[contenders(rows["unit"], rows["cell"], rows["error"])]
    ready = rows["finalist"] | np.isinf(rows["error"])
    decided = rows["unit"][is_first(rows["unit"]) & ready & (found.lacking[rows["unit"]] == 0)]
    again = ~ready & ~np.isin(rows["unit"], decided)
    found.contenders, found.unpredicted = rows[~again], rows[again]
    found.done[found.unpredicted["number"]] = False
    np.add.at(found.lacking, found.unpredicted["unit"], 1)
    found.untidy.update(found.unpredicted["batch"].tolist())
