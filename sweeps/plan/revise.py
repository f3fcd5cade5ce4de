"""Bringing a folder into line with a definition, in one commit, before any trial runs."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweeps.errors import blame
from sweeps.plan.definition import Definition
from sweeps.plan.layout import Selector, codes, parameters
from sweeps.plan.survey import (
    Stale,
    Survey,
    has_failed,
    is_stale,
    lacks_loss,
    selection_is_stored,
    stored_cells,
)
from sweeps.spec.metrics import Metric
from sweeps.spec.samples import Arrays
from sweeps.store import format_1
from sweeps.store.manifest import BATCH_TABLES, FORMAT_VERSION, MANIFEST, BatchEntry, encode
from sweeps.store.reader import DamagedFileError, Store, keys_of
from sweeps.store.schema import PREDICTIONS, TIMINGS, conform, table_schema, with_column
from sweeps.store.writer import Batch, Writer, parquet


@dataclass
class Revision:
    """`store` is the folder as it was, or None if it is new. `stale` names what must go to the archive."""

    definition: Definition
    store: Store | None
    survey: Survey
    stale: Stale
    retry_failed: bool
    writer: Writer

    def __post_init__(self) -> None:
        self.archive = f"archive/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
        self._schema = table_schema("cells", self.writer.manifest["columns"])
        known = self.store.manifest["metrics"].keys() - self.stale["metrics"] if self.store else set()
        self._new_metrics = {n: m for n, m in self.definition.sweep.metrics.items() if n not in known}

    def make(self) -> Selector:
        """Make the change, and return a selector that knows the stored cells."""
        store, found, writer = self.store, self.survey, self.writer
        selector = Selector(self.definition.layout, found.lacking)
        outdated = store is not None and store.manifest["format_version"] < FORMAT_VERSION
        reshaped = outdated or (store is not None and not store.schema("cells").equals(self._schema))
        untidy = set(found.units) if reshaped or self._new_metrics or self.stale["metrics"] else found.untidy
        inputs = self._sound_inputs(store) if store else set()
        settled = not (
            untidy or found.damaged or found.lacking.any() or self.definition.sweep.data.keys() - inputs
        )
        if store and settled and selection_is_stored(store, self.definition.layout, found):
            if store.manifest != writer.manifest:
                with writer.commit():
                    self._revise_inputs(inputs, outdated)
            return selector

        with writer.commit():
            self._revise_inputs(inputs, outdated)
            for name, content in format_1.cleared_archives(writer.folder) if outdated else ():
                writer.write(name, content)
            if store and (found.invalidated or self.stale["metrics"]):
                writer.write(f"{self.archive}/{MANIFEST}", encode(store.manifest))
            rows = self._revise_batches(store, untidy) if store else []
            if not writer.files["batches"]:
                writer.add_batch(
                    Batch(*(each.empty_table() for each in (self._schema, PREDICTIONS, TIMINGS)))
                )
            writer.replace_selected(selector.add([self._schema.empty_table(), *rows]))
        return selector

    def _revise_batches(self, store: Store, untidy: set[int]) -> list[pa.Table]:
        """Returns the contenders of each batch."""
        found, rows = self.survey, []
        for number, entry in enumerate(store.manifest["files"]["batches"]):
            own = found.contenders["row"][found.contenders["batch"] == number]
            if number in found.damaged:
                self.writer.remove_batch(entry, to=f"{self.archive}/damaged")
            elif number in untidy:
                rows.append(self._tidy(store, number, entry).take(own))
            elif len(own):
                rows.append(store.read_file(entry["cells"]).take(own))
        return rows

    def _tidy(self, store: Store, number: int, entry: BatchEntry) -> pa.Table:
        """Rewrite one batch, and return all its old rows in their new form."""
        layout, batch = self.definition.layout, Batch.read(store, entry)
        leaving = {table: is_stale(getattr(batch, table), self.stale) for table in BATCH_TABLES}
        cells, timings = batch.cells, batch.timings
        if store.manifest["format_version"] == 1:
            cells, timings = stored_cells(store, entry, layout, []), _with_digests(store, entry, timings)
        places = layout.locate(cells)
        leaving["cells"] |= lacks_loss(cells, places)
        for table, rows in leaving.items():
            # A metric is a column of every row, so its old values are archived with them all.
            archived = rows | (table == "cells" and bool(self.stale["metrics"]))
            if archived.any():
                self.writer.write(
                    f"{self.archive}/{entry[table]}", parquet(getattr(batch, table).filter(archived))
                )

        finalist = cells["finalist"].to_numpy()
        row_of = dict(zip(keys_of(batch.cells.filter(finalist)), np.flatnonzero(finalist), strict=True))
        predicted = np.array([row_of[key] for key in keys_of(batch.predictions)], dtype=int)
        predictions = with_column(batch.predictions, "point", cells["point"].to_numpy()[predicted])
        cells = with_column(conform(cells, self._schema), "active", places.active)
        method = codes(cells["method"], layout.methods)
        for at in np.unique(method[places.active]):
            # A value is written anew, as a column that has widened may now tell it from another.
            own = places.active & (method == at)
            for name, values in parameters(
                layout.grids[at], places.cell[own], self.writer.manifest["columns"]
            ).items():
                cells = with_column(
                    cells, name, pc.replace_with_mask(cells[name].combine_chunks(), own, values)
                )
        for name in self.stale["metrics"] & set(cells.column_names):
            cells = with_column(cells, name, [None] * len(cells))
        for name, metric in self._new_metrics.items():
            # A metric that left the sweep and has come back keeps the values that it had.
            scores = cells[name].to_numpy().copy()
            scores[predicted] = _scores(name, metric, predictions)
            cells = with_column(cells, name, np.ma.masked_array(scores, np.isnan(scores)))

        leaving["cells"] |= places.active & has_failed(cells) & self.retry_failed
        unpredicted = self.survey.unpredicted
        leaving["cells"][unpredicted["row"][unpredicted["batch"] == number]] = True
        self.writer.remove_batch(entry)
        if not leaving["cells"].all():
            kept = ~leaving["cells"]
            self.writer.add_batch(
                Batch(
                    cells.filter(kept),
                    predictions.filter(kept[predicted]),
                    timings.filter(~leaving["timings"]),
                )
            )
        return cells

    def _sound_inputs(self, store: Store) -> set[str]:
        """The data sets whose stored inputs are whole, and belong to cells that stay."""
        sound = set()
        for dataset in self.survey.kept_datasets & self.writer.files["inputs"].keys():
            with suppress(DamagedFileError):
                store.read_file(self.writer.files["inputs"][dataset])
                sound.add(dataset)
        return sound

    def _revise_inputs(self, sound: set[str], outdated: bool) -> None:
        writer, inputs = self.writer, self.writer.files["inputs"]
        for dataset, name in list(inputs.items()):
            if dataset not in sound:
                writer.remove(
                    inputs.pop(dataset),
                    f"{self.archive}/{name}" if dataset in self.stale["datasets"] else None,
                )
            elif outdated and self.store:
                writer.remove(name)
                inputs[dataset] = writer.write_table("predictions", self.store.read_file(name), "inputs-")
        for source, probe in zip(self.definition.sources, self.definition.probes, strict=True):
            if source.name not in sound:
                inputs[source.name] = writer.write_table(
                    "predictions", _inputs(source.name, probe.first), "inputs-"
                )


def _inputs(dataset: str, sample: Arrays) -> pa.Table:
    def matrix(X: np.ndarray) -> pa.Array:
        rows = pa.ListArray.from_arrays(np.arange(0, X.size + 1, X.shape[1], dtype=np.int32), X.reshape(-1))
        return pa.ListArray.from_arrays([0, len(X)], rows)

    row = {"dataset": [dataset], "replication": [0], "y": [sample.y], "y_test": [sample.y_test]}
    numbers = sample.as_numbers()
    return pa.table(row | ({"X": matrix(numbers.X), "X_test": matrix(numbers.X_test)} if numbers else {}))


def _with_digests(store: Store, entry: BatchEntry, timings: pa.Table) -> pa.Table:
    rows, digests = store.digests(entry)
    units = (
        zip(each["dataset"].to_pylist(), each["replication"].to_pylist(), strict=True)
        for each in (rows, timings)
    )
    known = dict(zip(next(units), digests, strict=True))
    return with_column(conform(timings, TIMINGS), "sample", [known.get(unit) for unit in next(units)])


def _scores(name: str, metric: Metric, predictions: pa.Table) -> list[float]:
    pairs = zip(predictions["y_test"].to_numpy(), predictions["prediction"].to_numpy(), strict=True)
    with blame(f"The metric {name!r}"):
        return [metric.score(truth, predicted[None])[0] for truth, predicted in pairs]
