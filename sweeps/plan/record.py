"""Writing a definition down, as the content of sweep.json."""

import platform
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib import metadata
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from ssrmodels.core.grid import Axis
from ssrmodels.core.identity import plain
from ssrmodels.core.parameters import Parameter, declared
from sweeps.errors import SweepError
from sweeps.ownership import is_library_file
from sweeps.plan.definition import Definition, Method
from sweeps.plan.layout import held
from sweeps.plan.survey import Stale, Survey
from sweeps.spec.metrics import Metric
from sweeps.spec.samples import Arrays, Source
from sweeps.spec.settings import check_known
from sweeps.store.manifest import (
    FORMAT_VERSION,
    KINDS,
    AxisEntry,
    CheckEntry,
    ColumnEntry,
    DataSetEntry,
    Kind,
    Manifest,
    MethodEntry,
    MetricEntry,
    Role,
)
from sweeps.store.schema import LOSSES, TAKEN, column_of, column_type, typed

_LIBRARIES = ("ssr-sweeps", "numpy", "scipy", "scikit-learn", "numba", "osqp", "pyarrow", "ray")


def record(definition: Definition, old: Manifest | None, stale: Stale, found: Survey) -> Manifest:
    """The folder's manifest, once the stale names' results have left it."""
    sweep, old = definition.sweep, deepcopy(old)
    columns = _columns(definition, old["columns"] if old else {})
    for name in sweep.labels:
        check_known(
            "name to label", name, [*sweep.methods, *sweep.data, *sweep.show, *columns, *TAKEN, "rmse", "r2"]
        )
    baseline = sweep.baseline or next(iter(sweep.methods))
    return {
        "format_version": FORMAT_VERSION,
        "title": sweep.title,
        "script": sweep.script or _script(),
        "seed": int(sweep.seed),
        "folds": _folds(sweep.folds),
        "replications": int(sweep.replications),
        "solver": sweep.solver,
        "baseline": baseline if isinstance(baseline, str) else dict(baseline),
        "show": list(sweep.show),
        "labels": dict(sweep.labels),
        "published": sweep.published,
        "datasets": {
            source.name: _dataset(source, probe.first, columns)
            for source, probe in zip(definition.sources, definition.probes, strict=True)
        },
        "methods": {method.name: _method(method, columns) for method in definition.methods},
        "metrics": {
            name: _metric(name, metric, old, stale, found) for name, metric in sweep.all_metrics.items()
        },
        "columns": columns,
        "versions": versions(),
        "runs": list(old["runs"]) if old else [],
        "checks": {kind: _checks(definition, old, kind, stale[kind]) for kind in KINDS},
        "files": old["files"] if old else {"batches": [], "selected": [], "inputs": {}, "moves": []},
    }


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}


def _script() -> str | None:
    main = getattr(sys.modules["__main__"], "__file__", "")
    return str(Path(main).resolve()) if main.endswith(".py") and not is_library_file(main) else None


def _folds(folds: Any) -> int:
    return int(
        folds.get_n_splits() if hasattr(folds, "split") else len(folds) if isinstance(folds, list) else folds
    )


def _metric(name: str, metric: Metric, old: Manifest | None, stale: Stale, found: Survey) -> MetricEntry:
    """Cells that are older than a metric get it only if their predictions are stored."""
    entry: MetricEntry = {"lower_is_better": metric.lower_is_better}
    # By its value on fixed rows, two folders can tell whether they mean the same by a name.
    with suppress(Exception), np.errstate(all="ignore"):
        value = metric.score(truth := np.linspace(1, 2, 8), truth[None, ::-1] ** 2)[0]
        entry["probe"] = sha256(f"{value:.6g}".encode()).hexdigest()[:8]
    if old and (found.state.any() or found.inactive):
        stored = old["metrics"].get(name)
        if stored is None or stored.get("added_later") or name in stale["metrics"]:
            entry["added_later"] = True
    return entry


def _checks(
    definition: Definition, old: Manifest | None, kind: Kind, stale: set[str]
) -> dict[str, CheckEntry]:
    """Names that have left the sweep keep theirs, because their cells are still stored."""
    checks = {name: entry for name, entry in old["checks"][kind].items() if name not in stale} if old else {}
    for name, parameters in definition.declared[kind].items():
        checks.setdefault(name, {"since": datetime.now(UTC).isoformat(), "declared": {}})["declared"] = (
            parameters
        )
    return checks


def _columns(definition: Definition, stored: Mapping[str, ColumnEntry]) -> dict[str, ColumnEntry]:
    columns = dict(stored)
    losses = dict.fromkeys(["mae", *(method.loss for method in definition.methods if method.loss != "mse")])
    roles: dict[str, Role] = {name: "cv" for loss in losses for name in LOSSES[loss]}
    for name, role in (*roles.items(), *dict.fromkeys(definition.sweep.all_metrics, "metric").items()):
        entry: ColumnEntry = {"role": role, "source": name, "type": "double"}  # type: ignore[typeddict-item]
        if any(other.casefold() == name.casefold() and column != entry for other, column in stored.items()):
            raise SweepError(
                f"The name {name!r} belongs to a stored column. Choose another, or another folder."
            )
        columns[name] = entry
    values: dict[tuple[Role, str], list[Any]] = {}
    for method in definition.methods:
        for axis in method.grid.axes:
            values.setdefault(("parameter", axis.name), []).extend(held(axis))
    for source in definition.sources:
        for factor, level in source.dataset.factors.items():
            values.setdefault(("factor", factor), []).append(level)
    for (role, origin), all_values in values.items():
        name = column_of(columns, role, origin)
        kind = column_type(map(plain, all_values), columns[name]["type"] if name in columns else None)
        columns[name] = {"role": role, "source": origin, "type": kind}
    return columns


def _stored(
    columns: Mapping[str, ColumnEntry], role: Role, source: str, values: Iterable[Any]
) -> tuple[str, list]:
    """A column's name, and these values as it holds them. JSON has no infinity, so that is written as text."""
    name = column_of(columns, role, source)
    held = typed(map(plain, values), columns[name]["type"]).to_pylist()
    return name, [str(value) if isinstance(value, float) and not isfinite(value) else value for value in held]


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
    }


def _method(method: Method, columns: Mapping[str, ColumnEntry]) -> MethodEntry:
    search = method.example
    return {
        "estimator": type(search.estimator).__name__,
        "description": re.sub(r" at 0x\w+", "", " ".join(repr(method.regressor).split())),
        "semi_supervised": bool(search.semi_supervised),
        "scale": search.scaling(),
        "scoring": search.criterion().name,
        "loss": LOSSES[method.loss][0],
        "loss_se": LOSSES[method.loss][1],
        "cells": method.grid.size,
        "listed": method.grid.listed is not None,
        "axes": [_axis(axis, declared(search.estimator), columns) for axis in method.grid.axes],
    }


def _axis(axis: Axis, known: Mapping[str, Parameter], columns: Mapping[str, ColumnEntry]) -> AxisEntry:
    column, values = _stored(columns, "parameter", axis.name, held(axis))
    entry: AxisEntry = {
        "name": axis.name,
        "column": column,
        "values": values,
        "direction": int(axis.direction),
    }
    if axis.name in known:
        entry["high"] = known[axis.name].high if isfinite(known[axis.name].high) else None
    return entry
