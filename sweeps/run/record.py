"""Writing a definition down, as the content of sweep.json."""

import platform
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata
from typing import Any

from ssrmodels.core.labels import is_semi_supervised
from sweeps.errors import SweepError
from sweeps.plan.definition import Definition, Method, sample_hash
from sweeps.plan.grid import column_type, for_json, typed
from sweeps.resume.situation import Situation
from sweeps.spec.metrics import Metric
from sweeps.spec.samples import Arrays, Source
from sweeps.spec.scripts import script_of
from sweeps.store.columns import column_of
from sweeps.store.manifest import (
    FORMAT_VERSION,
    KINDS,
    ColumnEntry,
    DataSetEntry,
    Kind,
    Manifest,
    MethodEntry,
    MetricEntry,
    Role,
)

_LIBRARIES = ("ssr-sweeps", "numpy", "scipy", "scikit-learn", "numba", "osqp", "pyarrow", "ray")


def record(definition: Definition, situation: Situation) -> Manifest:
    """The folder's manifest, once the stale names' results have left it."""
    sweep, old, stale = (
        definition.sweep,
        situation.store.manifest if situation.store else None,
        situation.stale,
    )
    columns = _columns(definition, old["columns"] if old else {})
    baseline = sweep.baseline or next(iter(sweep.methods))
    return {
        "format_version": FORMAT_VERSION,
        "title": sweep.title,
        "script": script_of(sweep),
        "seed": int(sweep.seed),
        "folds": int(sweep.folds),
        "replications": int(sweep.replications),
        "solver": sweep.solver,
        "baseline": baseline if isinstance(baseline, str) else dict(baseline),
        "show": list(sweep.show),
        "published": sweep.published,
        "datasets": {
            source.name: _dataset(source, first, columns)
            for source, first in zip(definition.sources, definition.first, strict=True)
        },
        "methods": {method.name: _method(method, columns) for method in definition.methods},
        "metrics": {name: _metric(name, metric, situation) for name, metric in sweep.all_metrics.items()},
        "columns": columns,
        "versions": versions(),
        "runs": list(old["runs"]) if old else [],
        "fingerprints": {kind: _fingerprints(definition, old, kind, stale[kind]) for kind in KINDS},
    }


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}


def _metric(name: str, metric: Metric, situation: Situation) -> MetricEntry:
    """Cells that are older than a metric get it only if their predictions are stored."""
    entry: MetricEntry = {"lower_is_better": metric.lower_is_better}
    if situation.store and (situation.survey.done.any() or situation.survey.inactive):
        old = situation.store.manifest["metrics"].get(name)
        if old is None or old.get("added_later") or name in situation.stale["metrics"]:
            entry["added_later"] = True
    return entry


def _fingerprints(
    definition: Definition, old: Manifest | None, kind: Kind, stale: set[str]
) -> dict[str, dict[str, str]]:
    """Names that have left the sweep keep theirs, because their cells are still stored."""
    kept = {name: e for name, e in old["fingerprints"][kind].items() if name not in stale} if old else {}
    return kept | {n: kept.get(n, {}) | found.entries for n, found in definition.fingerprints[kind].items()}


def _columns(definition: Definition, stored: Mapping[str, ColumnEntry]) -> dict[str, ColumnEntry]:
    columns = dict(stored)
    for name in definition.sweep.all_metrics:
        entry: ColumnEntry = {"role": "metric", "source": name, "type": "double"}
        if any(other.casefold() == name.casefold() and column != entry for other, column in stored.items()):
            raise SweepError(f"The metric's name {name!r} belongs to a stored column. Choose another.")
        columns[name] = entry
    values: dict[tuple[Role, str], list[Any]] = {}
    for method in definition.methods:
        for axis in method.grid.axes:
            values.setdefault(("parameter", axis.name), []).extend(axis.values)
    for source in definition.sources:
        for factor, level in source.dataset.factors.items():
            values.setdefault(("factor", factor), []).append(level)
    for (role, origin), all_values in values.items():
        name = column_of(columns, role, origin)
        kind = column_type(all_values, columns[name]["type"] if name in columns else None)
        columns[name] = {"role": role, "source": origin, "type": kind}
    return columns


def _stored(
    columns: Mapping[str, ColumnEntry], role: Role, source: str, values: Iterable[Any]
) -> tuple[str, list]:
    """A column's name, and these values as it holds them."""
    name = column_of(columns, role, source)
    return name, for_json(typed(values, columns[name]["type"]))


def _dataset(source: Source, first: Arrays, columns: Mapping[str, ColumnEntry]) -> DataSetEntry:
    factors = (_stored(columns, "factor", name, [level]) for name, level in source.dataset.factors.items())
    return {
        "design": source.dataset.design,
        "family": source.dataset.family,
        "factors": {name: levels[0] for name, levels in factors},
        "replications": source.replications,
        "n_labelled": first.n_labelled,
        "n_unlabelled": first.n_unlabelled,
        "n_hidden": first.n_hidden,
        "n_test": len(first.y_test),
        "n_features": first.X.shape[1],
        "hash": sample_hash(first),
    }


def _method(method: Method, columns: Mapping[str, ColumnEntry]) -> MethodEntry:
    search = method.search()
    stored = [_stored(columns, "parameter", axis.name, axis.values) for axis in method.grid.axes]
    return {
        "estimator": type(search.estimator).__name__,
        "description": " ".join(repr(method.regressor).split()),
        "semi_supervised": bool(is_semi_supervised(search.estimator)),
        "scale": search.scaling(),
        "cells": method.grid.size,
        "axes": [
            {"name": axis.name, "column": column, "values": values, "direction": int(axis.direction)}
            for axis, (column, values) in zip(method.grid.axes, stored, strict=True)
        ],
    }
