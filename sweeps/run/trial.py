"""A trial: computing a block's cells, selecting among them, and encoding their Parquet."""

import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ssrmodels.core.identity import plain
from sweeps.plan import witnesses
from sweeps.plan.blocks import Block, Part
from sweeps.plan.definition import Definition, Method
from sweeps.plan.layout import Layout, parameters
from sweeps.plan.survey import has_failed
from sweeps.run.scoring import Ran, Scorer, columns_of, failed
from sweeps.spec.samples import Source
from sweeps.store.folder import Folder
from sweeps.store.manifest import ColumnEntry
from sweeps.store.schema import PREDICTIONS, TIMINGS, column_of, conform, learned_columns, table_schema, typed
from sweeps.store.writer import Batch, Parcel


@dataclass(frozen=True)
class Computed:
    """What the driver needs to commit a block's cells without reading them.

    `parts` are (data set, method, replications, cells in each, seconds). The seconds are None if none was timed.
    `watched` holds the figures of any of the cells that are also being computed as witnesses.
    """

    parcel: Parcel
    contenders: pa.Table
    parts: list[tuple[int, int, np.ndarray, int, float | None]]
    watched: pd.DataFrame | None
    report: dict[str, float]


@dataclass(frozen=True)
class Witnessed:
    """A witness block's figures, the user's code that ran, and each drawn sample's digest or error."""

    figures: pd.DataFrame | None
    ran: Ran = field(default_factory=dict)
    digests: dict[tuple[int, int], np.ndarray | str] = field(default_factory=dict)

    @property
    def report(self) -> dict[str, float]:
        return {"witnesses": 0 if self.figures is None else len(self.figures), "samples": len(self.digests)}


@dataclass(frozen=True)
class Trials:
    """What all of a sweep's trials share. `files` and `script` are for executors that must ship them.

    `marker` is the output's location and a file there, by which a worker learns whether it reaches it.
    `watched` are the numbers of the cells that are also being computed as witnesses.
    """

    sources: tuple[Source, ...]
    methods: tuple[Method, ...]
    layout: Layout
    scorer: Scorer
    columns: Mapping[str, ColumnEntry]
    files: tuple[str, ...]
    script: str | None
    marker: tuple[str, str] | None = None
    watched: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))

    @classmethod
    def of(cls, definition: Definition, columns: Mapping[str, ColumnEntry], script: str | None) -> Trials:
        files = tuple(sorted({file for probe in definition.probes for file in probe.files}))
        scorer = Scorer(definition.sweep.all_metrics, definition.sweep.time_fits)
        return cls(
            definition.sources, definition.methods, definition.layout, scorer, dict(columns), files, script
        )

    def run(self, block: Block) -> Computed | Witnessed:
        return self._witness(block, None) if block.witness else self._compute(block, None)

    def fail(self, block: Block, error: str) -> Computed | Witnessed:
        return self._witness(block, error) if block.witness else self._compute(block, error)

    def _compute(self, block: Block, error: str | None) -> Computed:
        batches = [self._batch(part, self.scorer, error) for part in block.parts]
        parts = [
            (
                p.dataset,
                p.method,
                p.replications,
                len(p.cells),
                None if error else b.timings["seconds"].to_numpy().sum(),
            )
            for p, b in zip(block.parts, batches, strict=True)
        ]
        batch, columns = Batch.join(batches), {**self.columns, **learned_columns(block.learned)}
        places = self.layout.locate(batch.cells)
        watched = None
        if np.isin(places.number, self.watched).any():
            watched = witnesses.figures(self.layout, batch.cells, batch.predictions, self.watched)
        schema = table_schema("cells", columns | learned_columns(batch.cells.column_names))
        contenders, parcel = conform(self.layout.contenders(batch.cells), schema), batch.encoded(columns)
        if block.direct and not error and self.marker and (folder := _reached(*self.marker)):
            with suppress(OSError):  # A worker that may read the output, but not write there.
                parcel = parcel.staged(folder)
        report = {"cells": len(batch.cells), "failed": int(has_failed(batch.cells).sum())}
        least = {} if np.isnan(places.loss).all() else {"least_cv_error": float(np.nanmin(places.loss))}
        return Computed(parcel, contenders, parts, watched, report | least)

    def _witness(self, block: Block, error: str | None) -> Witnessed:
        ran: Ran = {}
        batches = [
            self._batch(part, replace(self.scorer, ran=ran), error) for part in block.parts if len(part.cells)
        ]
        digests: dict[tuple[int, int], np.ndarray | str] = {}
        for part in block.parts:
            for replication in () if len(part.cells) else part.replications.tolist():
                try:
                    found = error or self.sources[part.dataset].sample(replication).digest()
                except Exception as raised:
                    found = f"{type(raised).__name__}: {raised}"
                digests[part.dataset, replication] = found
        batch = Batch.join(batches) if batches else None
        return Witnessed(
            batch and witnesses.figures(self.layout, batch.cells, batch.predictions, None), ran, digests
        )

    def _batch(self, part: Part, scorer: Scorer, error: str | None) -> Batch:
        """With an `error`, the cells are marked as failed, and none of the user's code is run."""
        source, method, cells = self.sources[part.dataset], self.methods[part.method], np.asarray(part.cells)
        points = method.grid.points(cells)
        process = {"cells": len(points), "host": socket.gethostname(), "pid": os.getpid()}
        results, predictions, timings = [], [], []
        for replication in part.replications.tolist():
            if error:
                results.append(failed(len(cells), error))
                continue
            wall, cpu, digest = time.perf_counter(), time.process_time(), None
            try:
                digest = (sample := source.sample(replication)).digest()
                scored = scorer.score(sample, method, source.search_seed(replication), cells)
            except Exception as raised:
                scored = failed(len(cells), f"{type(raised).__name__}: {raised}")
            results.append(scored)
            cold = np.nansum(scored.figures.get("fit_seconds", 0)) if scorer.time_fits else 0
            times = {
                "seconds": time.perf_counter() - wall - cold,
                "cpu_seconds": max(time.process_time() - cpu - cold, 0),
            }
            unit = {"dataset": source.name, "method": method.name, "replication": replication}
            timings.append(unit | times | process | {"sample": digest})
            predictions += [unit | row | {"point": points[at]} for at, row in scored.finalists.items()]
        return Batch(
            pa.table(self._keys(part, points) | columns_of(results)),
            pa.Table.from_pylist(predictions, PREDICTIONS),
            pa.Table.from_pylist(timings, TIMINGS),
        )

    def _keys(self, part: Part, points: np.ndarray) -> dict[str, Any]:
        """The columns that say which cell each row is."""
        source, method = self.sources[part.dataset], self.methods[part.method]
        repeats = len(part.replications)
        rows = repeats * len(points)
        keys = {
            "dataset": pa.repeat(source.name, rows),
            "method": pa.repeat(method.name, rows),
            "replication": np.repeat(part.replications.astype(np.int64), len(points)),
            "point": np.tile(points, repeats),
            "active": pa.repeat(True, rows),
        }
        for factor, level in source.dataset.factors.items():
            column = column_of(self.columns, "factor", factor)
            keys[column] = pa.repeat(typed([plain(level)], self.columns[column]["type"])[0], rows)
        return keys | parameters(method.grid, np.tile(np.asarray(part.cells), repeats), self.columns)


@lru_cache(maxsize=1)
def _reached(location: str, marker: str) -> Folder | None:
    """The output, if this worker sees the driver's marker there with its own credentials."""
    with suppress(OSError):
        folder = Folder(location, impatient=True)
        return Folder(location) if folder.read(marker) is not None else None
    return None
