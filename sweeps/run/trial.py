"""A trial: computing a block's cells, and handing them back as Arrow tables."""

import os
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sweeps.plan.blocks import Block, Part
from sweeps.plan.definition import Method
from sweeps.plan.grid import typed
from sweeps.spec.metrics import Metric
from sweeps.spec.samples import Source
from sweeps.store.columns import column_of
from sweeps.store.manifest import ColumnEntry
from sweeps.store.schema import PREDICTIONS, TIMINGS
from sweeps.store.writer import Batch

_LONGEST_ERROR = 1000


@dataclass(frozen=True)
class Scored:
    """Some cells of one replication. `figures` holds columns over them, and `finalists` rows of predictions."""

    errors: np.ndarray
    ok: np.ndarray
    solvers: np.ndarray
    figures: dict[str, np.ndarray] = field(default_factory=dict)
    finalists: dict[int, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Trials:
    """What all of a sweep's trials share. `files` and `script` are for executors that must ship them."""

    sources: tuple[Source, ...]
    methods: tuple[Method, ...]
    metrics: Mapping[str, Metric]
    columns: Mapping[str, ColumnEntry]
    files: tuple[str, ...] = ()
    script: str | None = None

    def run(self, block: Block) -> Batch:
        def compute(part: Part, replication: int) -> Scored:
            source, method = self.sources[part.dataset], self.methods[part.method]
            try:
                return score(source, method, self.metrics, replication, np.asarray(part.cells))
            except Exception as error:
                return _failed(len(part.cells), f"{type(error).__name__}: {error}")

        return Batch.join([self._tables(part, compute) for part in block.parts])

    def fail(self, block: Block, error: str) -> Batch:
        failed = (self._tables(part, lambda p, _: _failed(len(p.cells), error)) for part in block.parts)
        batch = Batch.join(list(failed))
        return Batch(batch.cells, batch.predictions, TIMINGS.empty_table())

    def _tables(self, part: Part, compute: Callable[[Part, int], Scored]) -> Batch:
        source, method = self.sources[part.dataset], self.methods[part.method]
        points = method.grid.points(np.asarray(part.cells))
        process = {"cells": len(points), "host": socket.gethostname(), "pid": os.getpid()}
        results, predictions, timings = [], [], []
        for replication in part.replications.tolist():
            wall, cpu = time.perf_counter(), time.process_time()
            results.append(scored := compute(part, replication))
            times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
            unit = {"dataset": source.name, "method": method.name, "replication": replication}
            timings.append(unit | times | process)
            predictions += [unit | row | {"point": points[at]} for at, row in scored.finalists.items()]
        return Batch(
            pa.table(self._keys(part, points) | _results(results)),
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
            keys[column] = pa.repeat(typed([level], self.columns[column]["type"])[0], rows)
        for axis, positions in zip(
            method.grid.axes, method.grid.positions(np.asarray(part.cells)), strict=True
        ):
            column = column_of(self.columns, "parameter", axis.name)
            keys[column] = typed(axis.values, self.columns[column]["type"]).take(np.tile(positions, repeats))
        return keys


def score(
    source: Source,
    method: Method,
    metrics: Mapping[str, Metric],
    replication: int,
    cells: np.ndarray,
    strict: bool = False,
) -> Scored:
    """Cross-validate, fit and test some cells. The search is never shown the test targets."""
    sample = source.sample(replication)
    search = method.search(source.search_seed(replication))
    found = search.evaluate(
        sample.X, sample.y, sample.X_test, groups=sample.groups, cells=cells, strict=strict
    )
    errors = found.error.copy()
    ok = np.equal(errors, None)  # type: ignore[call-overload]
    errors[ok] = found.test_error[ok]
    figures = {"cv_mse": found.cv["mse"], "cv_se": found.cv["mse_se"]}
    predictions = found.predictions if ok.all() else found.predictions[ok]
    for name, metric in metrics.items():
        figures[name] = np.full(len(cells), np.nan)
        figures[name][ok], errors[ok] = _measured(
            name, metric, sample.y_test, predictions, errors[ok], strict
        )
    figures |= {"n_support": found.n_support, "kkt": found.kkt}
    figures |= {f"fit_{name}": values for name, values in found.learned.items()}
    finalists = {
        at: {
            "y_test": sample.y_test,
            # A copy, as a view would keep every other cell's predictions alive.
            "prediction": found.predictions[at].copy(),
            "lower": finalist.lower,
            "upper": finalist.upper,
            "y": sample.y,
            "held_out": finalist.held_out,
        }
        for at, finalist in found.finalists.items()
    }
    return Scored(errors, ok, found.solver, figures, finalists)


def _measured(
    name: str, metric: Metric, truth: np.ndarray, predictions: np.ndarray, notes: np.ndarray, strict: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A metric that raises must not fail its cell, or the test rows would have a say in selection."""
    try:
        with np.errstate(all="ignore"):
            return metric.score(truth, predictions), notes
    except Exception as error:
        if strict:
            raise
        if len(predictions) <= 1:
            note = f"The metric {name} raised {type(error).__name__}: {error}"
            return np.full(len(notes), np.nan), np.full(len(notes), note, dtype=object)
    apart = [_measured(name, metric, truth, predictions[[i]], notes[[i]], strict) for i in range(len(notes))]
    return np.concatenate([values for values, _ in apart]), np.concatenate([note for _, note in apart])


def _failed(count: int, error: str) -> Scored:
    figures = {"cv_mse": np.full(count, np.nan)}
    errors = np.array([error] * count, dtype=object)
    return Scored(errors, np.zeros(count, dtype=bool), np.full(count, None), figures)


def _results(results: Sequence[Scored]) -> dict[str, Any]:
    """The columns that say what each cell gave."""
    ok = np.concatenate([scored.ok for scored in results])
    size = len(results[0].ok)
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for scored in results for name in scored.figures):
        values = np.concatenate([scored.figures.get(name, np.full(size, np.nan)) for scored in results])
        columns[name] = pa.array(values, pa.float64(), mask=np.isnan(values) | ~ok)
    finalist = np.zeros(len(ok), dtype=bool)
    finalist[[n * size + at for n, scored in enumerate(results) for at in scored.finalists]] = True
    errors = np.concatenate([scored.errors for scored in results])
    errors[~ok] = [error[:_LONGEST_ERROR].encode(errors="replace").decode() for error in errors[~ok]]
    return columns | {
        "solver": pa.array(np.concatenate([scored.solvers for scored in results]), pa.string()),
        "status": pa.array(["failed", "ok"]).take(ok.astype(np.int8)),
        "error": pa.array(errors, pa.string()),
        "finalist": finalist,
    }
