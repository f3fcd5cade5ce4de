"""Bringing a folder into line with a definition, in one transaction, before any trial runs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from sweeps.errors import blame
from sweeps.plan.definition import Definition
from sweeps.resume.survey import Survey, is_stale, selection_is_stored
from sweeps.selection import Selector
from sweeps.spec.metrics import Metric
from sweeps.store.manifest import MANIFEST, Kind, encode
from sweeps.store.reader import DamagedFileError, Store, inputs_name
from sweeps.store.schema import KEYS, PREDICTIONS, conform, table_schema
from sweeps.store.transaction import Transaction
from sweeps.store.writer import BATCH_TABLES, PLACEHOLDER, Writer, file_name, read_batch, read_file


@dataclass
class Reconciler:
    """`store` is the folder as it was, or None if it is new. `stale` names what must go to the archive."""

    definition: Definition
    store: Store | None
    survey: Survey
    stale: Mapping[Kind, set[str]]
    retry_failed: bool
    writer: Writer

    def __post_init__(self) -> None:
        self.archive = f"archive/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
        self._schema = table_schema("cells", self.writer.manifest["columns"])
        known = self.store.manifest["metrics"].keys() - self.stale["metrics"] if self.store else set()
        self._new_metrics = {n: m for n, m in self.definition.sweep.metrics.items() if n not in known}

    def run(self) -> Selector:
        """Make the change, and return a selector that knows the stored cells."""
        store, found, writer = self.store, self.survey, self.writer
        selector = Selector(self.definition.layout, found.lacking)
        reshaped = store is not None and not store.schema("cells").equals(self._schema)
        untidy = (
            set(found.batches) if reshaped or self._new_metrics or self.stale["metrics"] else found.untidy
        )
        with writer.change() as change:
            self._write_inputs(change)
            if store is None or store.manifest != writer.manifest:
                writer.write_manifest(change)
            settled = not (untidy or found.damaged or found.lacking.any())
            if store and settled and selection_is_stored(store, self.definition.layout, found):
                return selector
            if store and (found.invalidated or self.stale["metrics"]):
                change.write(f"{self.archive}/{MANIFEST}", encode(store.manifest))
            rows = self._revise_batches(change, store, untidy) if store else []
            if not rows:
                self._write_placeholder(change)
            contenders = pa.concat_tables([self._schema.empty_table(), *rows])
            writer.replace_selected(change, store, selector.add(contenders, counted=True))
        return selector

    def _revise_batches(self, change: Transaction, store: Store, untidy: set[int]) -> list[pa.Table]:
        """Returns the contenders of each batch that remains."""
        found = self.survey
        for number in found.damaged.keys() - {PLACEHOLDER}:
            for name in (file_name(table, number) for table in BATCH_TABLES):
                if store.folder.exists(name):
                    change.remove(name, to=f"{self.archive}/damaged/{name}")
        rows = []
        for number in sorted(set(found.batches) - {PLACEHOLDER}):
            if number in untidy:
                cells, remains = self._tidy(change, store, number)
            else:
                cells, remains = read_file(store, file_name("cells", number)), True
            if remains:
                rows.append(cells.take(found.contenders["row"][found.contenders["batch"] == number]))
        return rows

    def _tidy(self, change: Transaction, store: Store, number: int) -> tuple[pa.Table, bool]:
        """Rewrite one batch. Returns all its old rows in their new form, and whether any of them stays."""
        batch = read_batch(store, number)
        leaving = {table: is_stale(getattr(batch, table), self.stale) for table in BATCH_TABLES}
        for table, rows in leaving.items():
            # A metric is a column of every row, so its old values are archived with them all.
            archived = rows | (table == "cells" and bool(self.stale["metrics"]))
            if archived.any():
                change.write_table(
                    f"{self.archive}/{file_name(table, number)}", getattr(batch, table).filter(archived)
                )

        active = self.definition.layout.locate(batch.cells).active
        cells = _with_column(conform(batch.cells, self._schema), "active", pa.array(active))
        for name in self.stale["metrics"] & set(cells.column_names):
            cells = _with_column(cells, name, pa.nulls(len(cells), pa.float64()))
        for name, metric in self._new_metrics.items():
            cells = _with_column(cells, name, _filled(cells, name, metric, batch.predictions))

        if self.retry_failed:
            leaving["cells"] |= active & cells["cv_mse"].is_null().to_numpy()
        unpredicted = self.survey.unpredicted
        leaving["cells"][unpredicted["row"][unpredicted["batch"] == number]] = True
        remains = not leaving["cells"].all()
        for table, rows in leaving.items():
            if not remains:
                change.remove(file_name(table, number))
            elif table == "cells" or rows.any():
                kept = (cells if table == "cells" else getattr(batch, table)).filter(~rows)
                self.writer.write(change, table, number, kept)
        return cells, remains

    def _write_placeholder(self, change: Transaction) -> None:
        for table in BATCH_TABLES:
            self.writer.write(change, table, PLACEHOLDER, pa.table({}))

    def _write_inputs(self, change: Transaction) -> None:
        whole = self._sift_inputs(change, self.store) if self.store else set()
        for source, first in zip(self.definition.sources, self.definition.first, strict=True):
            if source.name not in whole:
                row = {"dataset": [source.name], "replication": [0], "y": [first.y], "y_test": [first.y_test]}
                table = pa.table(row | {"X": _matrix(first.X), "X_test": _matrix(first.X_test)})
                change.write_table(inputs_name(source.name), conform(table, PREDICTIONS))

    def _sift_inputs(self, change: Transaction, store: Store) -> set[str]:
        """Archive the stale inputs, and return the data sets whose inputs are fit to keep."""
        whole = set()
        for dataset in store.manifest["fingerprints"]["datasets"]:
            name = inputs_name(dataset)
            with suppress(DamagedFileError, FileNotFoundError), store.open(name) as file:
                if dataset in self.stale["datasets"]:
                    change.write_table(f"{self.archive}/{name}", file.read())
                else:
                    file.scan_contents()
                    whole.add(dataset)
            if dataset not in whole and dataset not in self.definition.sweep.data:
                change.remove(name)
        return whole


def _matrix(X: np.ndarray) -> pa.Array:
    rows = pa.ListArray.from_arrays(np.arange(0, X.size + 1, X.shape[1], dtype=np.int32), X.reshape(-1))
    return pa.ListArray.from_arrays([0, len(X)], rows)


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)


def _filled(cells: pa.Table, name: str, metric: Metric, predictions: pa.Table) -> pa.Array:
    """A metric's column, with a value for every cell whose predictions are stored."""
    values = cells[name].to_numpy().copy()
    stored = {tuple(key.values()): row for row, key in enumerate(predictions.select(KEYS).to_pylist())}
    wanted = np.flatnonzero(cells["finalist"].to_numpy() & np.isnan(values))
    for row, key in zip(wanted, cells.select(KEYS).take(wanted).to_pylist(), strict=True):
        at = stored[tuple(key.values())]
        truth, predicted = (np.array(predictions[column][at].values) for column in ("y_test", "prediction"))
        with blame(f"The metric {name!r}"):
            values[row] = metric.score(truth, predicted[None])[0]
    return pa.array(values, mask=np.isnan(values))
