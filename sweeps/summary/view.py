"""What every summary starts from: the folders, and the part of them and the selection in view."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd

from sweeps.errors import SweepError, choose
from sweeps.store import Manifest, Store
from sweeps.store.manifest import AxisEntry
from sweeps.store.schema import FIGURES, TIMES
from sweeps.summary.printing.labels import Labels

UNIT = ["dataset", "method", "replication"]
# Metrics that follow from a stored one. Each formula is both pandas' and DuckDB's.
DERIVED = {"rmse": ("mse ** 0.5", True), "r2": ("1 - sse_sst", False)}
_ALL_TIMES = (*TIMES, "fit_seconds")

Baseline = str | Mapping[str, str] | None


@dataclass(frozen=True, eq=False)
class FolderPart:
    """One folder's share: the replications planned of each data set and method, and any renamed columns."""

    store: Store
    planned: dict[tuple[str, str], int]
    renamed: dict[str, str] = field(default_factory=dict)

    def own(self, rows: pd.DataFrame) -> pd.DataFrame:
        pairs = pd.MultiIndex.from_frame(rows[["dataset", "method"]])
        return rows[pairs.isin(self.planned)].rename(columns=self.renamed)

    @cached_property
    def samples(self) -> dict[tuple[str, int], np.ndarray]:
        return self.store.samples()


@dataclass(frozen=True, eq=False)
class ResultsView:
    """`manifest` names only what is in view. `tuned` is the stored selection; `selected` follows `rule`."""

    parts: tuple[FolderPart, ...]
    manifest: Manifest
    tuned: pd.DataFrame
    selected: pd.DataFrame
    labels: Labels
    rule: str | None = None

    @property
    def datasets(self) -> list[str]:
        return list(self.manifest["datasets"])

    @property
    def methods(self) -> list[str]:
        return list(self.manifest["methods"])

    @property
    def location(self) -> str:
        return " and ".join(part.store.folder.location for part in self.parts)

    @property
    def good(self) -> pd.DataFrame:
        """The selections that did not fail."""
        return self.selected[self.selected["status"] == "ok"]

    @cached_property
    def planned(self) -> dict[tuple[str, str], int]:
        """How many rows each data set and method has in `selected`, once the run is finished."""
        return {
            (dataset, method): count
            for part in self.parts
            for (dataset, method), count in part.planned.items()
            if dataset in self.manifest["datasets"] and method in self.manifest["methods"]
        }

    @property
    def finished(self) -> bool:
        return len(self.selected) >= sum(self.planned.values())

    @property
    def done(self) -> str:
        return f"{len(self.selected):,} of {sum(self.planned.values()):,}"

    @property
    def caveat(self) -> str:
        """What every title must add, so that no table or plot is taken for more than it is."""
        caveats = ([] if self.finished else ["unfinished run"]) + ([self.rule] if self.rule else [])
        return f" [{'; '.join(caveats)}]" if caveats else ""

    def subset(self, datasets: Iterable[str] | None, methods: Iterable[str] | None) -> ResultsView:
        def kept(names: Iterable[str] | None, entries: dict, kind: str) -> dict:
            wanted = [names] if isinstance(names, str) else list(entries if names is None else names)
            if not wanted:
                raise SweepError(f"Name at least one {kind}.")
            return {name: entries[name] for name in (choose(name, entries, kind) for name in wanted)}

        manifest = self.manifest.copy()
        manifest["datasets"] = kept(datasets, manifest["datasets"], "data set")
        manifest["methods"] = kept(methods, manifest["methods"], "method")
        tuned, selected = in_order(self.tuned, manifest), in_order(self.selected, manifest)
        return replace(self, manifest=manifest, tuned=tuned, selected=selected)

    def with_labels(self, names: Mapping[str, str], math: bool) -> ResultsView:
        parameters = (axis["name"] for method in self.methods for axis in self.axes(method))
        known = [*self.methods, *self.datasets, *self.families, *self.metrics, *parameters, *self.factors]
        given = {choose(name, dict.fromkeys(known), "name"): str(text) for name, text in names.items()}
        labels = Labels({**self.labels.names, **given}, math or self.labels.math)
        if len(set(map(labels, self.methods))) < len(self.methods):
            raise SweepError("Two methods would have the same display name. Give each its own.")
        return replace(self, labels=labels)

    @property
    def families(self) -> list[str]:
        return [entry["family"] for entry in self.manifest["datasets"].values() if entry["family"]]

    @property
    def factors(self) -> list[str]:
        return list({name: None for entry in self.manifest["datasets"].values() for name in entry["factors"]})

    @cached_property
    def metrics(self) -> dict[str, bool | None]:
        """Every column that can be tabulated, and whether lower is better."""
        ranked = {name: entry["lower_is_better"] for name, entry in self.manifest["metrics"].items()}
        taken = {name.casefold() for name in self.selected}
        ranked |= {name: lower for name, (_, lower) in DERIVED.items() if name not in taken}
        numeric = self.selected.select_dtypes("number")
        own = [name for name in self.manifest["columns"] if name in numeric and self.role(name) != "factor"]
        others = [name for name in (*FIGURES, *TIMES, *own) if name not in ranked]
        # Losses of the user's own may differ from method to method, so cv_loss is not ranked.
        return ranked | {name: name in ("cv_mse", "cv_mae", *_ALL_TIMES) or None for name in others}

    def role(self, column: str) -> str | None:
        if column in self.manifest["metrics"] or (column in DERIVED and column not in self.selected):
            return "metric"
        if column in _ALL_TIMES or column not in self.manifest["columns"]:
            return None
        return self.manifest["columns"][column]["role"]

    def metric(self, name: str | None) -> str:
        """The column that a user means. By default, the first that the sweep asks to show."""
        metric = choose(self.shown()[0] if name is None else name, self.metrics, "metric")
        if self.rule and metric not in TIMES:
            self.require_every_cell(metric, f"The {self.rule}")
        return metric

    def in_every_cell(self, metric: str) -> bool:
        """A metric that was added later is known only for the cells that have predictions."""
        if metric in self.manifest["metrics"]:
            return not self.manifest["metrics"][metric].get("added_later")
        return metric not in _ALL_TIMES

    def require_every_cell(self, metric: str, user: str) -> None:
        if not self.in_every_cell(metric):
            cure = ", or make it one of the sweep's metrics and run with --redo all"
            raise SweepError(
                f"{user} needs {metric} of every cell, and only the selected cells have it. "
                f"Choose another metric{cure * (metric not in _ALL_TIMES)}."
            )

    def shown(self) -> list[str]:
        """The metrics that the sweep asks to show. A `fit_` column exists only once a cell has filled it."""
        shown = [name for name in self.manifest["show"] if name in self.metrics]
        return [name for name in shown if not (self.rule and name == "fit_seconds")] or ["mse"]

    def column(self, metric: str) -> pd.Series:
        """A metric's value for each row of `selected`."""
        if metric in self.selected:
            return self.selected[metric]
        return (
            self.times[metric]
            if metric in TIMES
            else self.selected[["mse", "sse_sst"]].eval(DERIVED[metric][0])
        )

    @cached_property
    def times(self) -> pd.DataFrame:
        """Times are measured over many cells at once, so a grid that was narrowed gets its `share` of them."""
        pieces = [p.own(p.store.read("timings", [*UNIT, "cells", *TIMES]).to_pandas()) for p in self.parts]
        totals = pd.concat(pieces).groupby(UNIT, as_index=False).sum(min_count=1)
        totals = self.selected[UNIT].merge(totals, on=UNIT, how="left")
        sizes = totals["method"].map(
            {name: entry["cells"] for name, entry in self.manifest["methods"].items()}
        )
        share = (sizes / totals["cells"]).clip(upper=1)
        return totals[list(TIMES)].mul(share, axis=0).assign(share=share)

    def baselines(self, baseline: Baseline) -> dict[str, str]:
        """Each method that is compared, and the method that it is compared with."""
        if baseline is None:
            stored: Baseline = self.manifest["baseline"]
            if isinstance(stored, Mapping):
                baseline = {a: b for a, b in stored.items() if a in self.methods and b in self.methods}
            baseline = baseline or (stored if stored in self.methods else self.methods[0])
        pairs = baseline if isinstance(baseline, Mapping) else dict.fromkeys(self.methods, baseline)
        named = {
            choose(a, self.methods, "method"): choose(b, self.methods, "method") for a, b in pairs.items()
        }
        return {method: named[method] for method in self.methods if named.get(method, method) != method}

    def axes(self, method: str) -> list[AxisEntry]:
        """The parameters that vary in a grid. In a list of grids one value may do, as some cells lack it.

        One that takes both 1 and 1.0 is left out, since its column cannot tell them apart.
        """
        axes = [
            a for a in self.manifest["methods"][method]["axes"] if len(set(a["values"])) == len(a["values"])
        ]
        return [axis for axis in axes if len(axis["values"]) > 1 or not self.is_product(method)]

    def is_product(self, method: str) -> bool:
        """Whether the grid has every combination of its values, as a list of grids or random draws do not."""
        entry = self.manifest["methods"][method]
        return not entry.get("listed") and entry["cells"] == prod(len(a["values"]) for a in entry["axes"])


def in_order(rows: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """The rows of the manifest's data sets and methods, in its order and then by replication."""
    dataset = pd.Index(list(manifest["datasets"])).get_indexer(rows["dataset"])
    method = pd.Index(list(manifest["methods"])).get_indexer(rows["method"])
    order = np.lexsort((rows["replication"], method, dataset))
    return rows.take(order[(np.minimum(dataset, method) >= 0)[order]]).reset_index(drop=True)
