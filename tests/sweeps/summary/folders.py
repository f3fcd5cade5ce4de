"""Results folders of made-up cells, written straight to the documented format.

They give the summary inputs whose right answers are known, and sizes that would take long to fit.
"""

import json
from itertools import product
from math import prod
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sweeps.spec.metrics import BUILT_IN
from sweeps.store.schema import conform, table_schema

# Values run from most regularised to least.
GRID = {"sigma2": [4.0, 2.0, 1.0, 0.5], "C": [0.25, 1.0, 4.0, 16.0, 64.0]}
AWKWARD = ["a_b & <i>50%</i> {x}", "=1+1", "[1] *x* | $y$ \\z #~^", "_ν-σ² -- 中 'é\""]
UNIT = ["dataset", "method", "replication"]


def write_folder(path, datasets, methods, replications=6, edit=None, complete=None, **settings):
    """`datasets` maps names to changes of the usual entry, and `methods` maps names to grids.

    `edit(cells)` may change each data set's and method's cells in place. `complete(dataset, method)` is
    how many of its replications have their whole grid; the next one has half of it.
    """
    manifest = _manifest(datasets, methods, replications) | settings
    path = Path(path)
    for table in ("cells", "selected", "predictions", "timings"):
        (path / table).mkdir(parents=True)
    (path / "sweep.json").write_text(json.dumps(manifest))
    rng = np.random.default_rng(0)
    chosen, predictions = [], []
    for d, (dataset, entry) in enumerate(manifest["datasets"].items()):
        luck = rng.lognormal(0, 0.3, entry["replications"]) * 0.05 * 3.0 ** (d % 5)
        parts = []
        for m, (method, grid) in enumerate(methods.items()):
            cells = _cells(grid, luck * (1 + 0.04 * m) * rng.lognormal(0, 0.05), rng)
            cells = cells.assign(dataset=dataset, method=method, **entry["factors"])
            if edit:
                edit(cells)
            failed = cells["status"] == "failed"
            cells.loc[failed, ["cv_mse", "cv_se", *BUILT_IN, "n_support"]] = np.nan
            least = cells.groupby("replication")["cv_mse"].transform("min")
            cells["finalist"] = cells["cv_mse"] <= least * (1 + 1e-6)
            done = complete(dataset, method) if complete else len(luck)
            cells = cells[: int((done + 0.5) * len(cells) / len(luck))]
            best = cells[(cells["finalist"] | least[cells.index].isna()) & (cells["replication"] < done)]
            chosen.append(best.drop_duplicates("replication"))
            parts.append(_table(cells, "cells", manifest))
            predictions += _predictions(chosen[-1], rng)
        pq.write_table(pa.concat_tables(parts), path / f"cells/{d:06}.parquet", 1 << 17, compression="zstd")
    selected = pd.concat(chosen)
    tables = {
        "selected": selected,
        "timings": selected[UNIT].assign(cells=1, seconds=0.5, cpu_seconds=0.25),
        "predictions": pd.DataFrame(predictions),
    }
    for name, frame in tables.items():
        if len(frame):
            pq.write_table(_table(frame, name, manifest), path / name / "000000.parquet")
    return path


def _cells(grid, luck, rng):
    """A bowl with its floor inside the grid, scaled by each replication's luck."""
    size, n = prod(map(len, grid.values())), len(luck)
    places = np.array(list(product(*(np.linspace(-1, 1, len(values)) for values in grid.values()))))
    bowl = np.outer(luck, 1 + ((places - 0.1) ** 2).sum(axis=1)).ravel()
    mse, cv_mse = bowl * rng.lognormal(0, 0.15, (2, n * size))
    cells = pd.DataFrame(list(product(*grid.values())) * n, columns=list(grid), index=range(n * size))
    return cells.assign(
        replication=np.repeat(np.arange(n), size),
        point=np.tile(np.random.default_rng(1).integers(2**62, size=size), n),
        cv_mse=cv_mse,
        cv_se=0.3 * cv_mse,
        mse=mse,
        mae=0.8 * np.sqrt(mse),
        r=1 / np.sqrt(1 + mse),
        sse_sst=mse / 2,
        ssr_sst=1 / (1 + mse),
        n_support=rng.integers(5, 20, n * size).astype(float),
        status="ok",
        error=None,
        active=True,
    )


def _predictions(selected, rng):
    """Two test rows, with the error that the cell records."""
    rows = selected.loc[selected["status"] == "ok", [*UNIT, "point", "mse"]].to_dict("records")
    truths = rng.normal(size=(len(rows), 2))
    return [
        row | {"y_test": truth, "prediction": truth + np.sqrt(row["mse"])}
        for row, truth in zip(rows, truths, strict=True)
    ]


def _table(frame, name, manifest):
    return conform(pa.Table.from_pandas(frame, preserve_index=False), table_schema(name, manifest["columns"]))


def _manifest(datasets, methods, replications):
    usual = {"design": "simulation", "family": None, "factors": {}, "replications": replications}
    usual |= {"n_labelled": 8, "n_unlabelled": 0, "n_hidden": 0, "n_test": 2, "n_features": 3, "hash": ""}
    entries = {name: usual | changes for name, changes in datasets.items()}

    def columns(role, values):
        kinds = {name: pa.array(levels).type for name, levels in values.items()}
        return {name: {"role": role, "source": name, "type": str(kind)} for name, kind in kinds.items()}

    own = columns("factor", {k: [v] for entry in entries.values() for k, v in entry["factors"].items()})
    own |= columns("parameter", {k: v for grid in methods.values() for k, v in grid.items()})
    own |= columns("metric", dict.fromkeys(BUILT_IN, (0.0,))) | columns("fit", {"fit_epsilon1": [0.0]})
    return {
        **dict.fromkeys(["title", "script", "solver", "published"]),
        "format_version": 1,
        "seed": 0,
        "folds": 10,
        "replications": replications,
        "baseline": next(iter(methods)),
        "show": ["mse"],
        "datasets": entries,
        "methods": {
            name: {
                "description": name,
                "cells": prod(map(len, grid.values())),
                "axes": [{"name": k, "column": k, "values": v, "direction": 0} for k, v in grid.items()],
            }
            for name, grid in methods.items()
        },
        "metrics": {name: {"lower_is_better": metric.lower_is_better} for name, metric in BUILT_IN.items()},
        "columns": own,
        "versions": {},
        "runs": [],
        "fingerprints": {"datasets": {}, "methods": {}, "metrics": {}},
    }
