"""What every summary starts from: the folder, and the part of it and the selection in view."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from sweeps.errors import SweepError
from sweeps.store import Manifest, Store
from sweeps.store.folder import Location
from sweeps.store.manifest import AxisEntry
from sweeps.store.schema import FIGURES, TIMES
from sweeps.summary.names import choose

UNIT = ["dataset", "method", "replication"]

Baseline = str | Mapping[str, str] | None


@dataclass(frozen=True, eq=False)
class Source:
    """`manifest` names only what is in view. `tuned` is the stored selection; `selected` follows `rule`."""

    store: Store
    manifest: Manifest
    tuned: pd.DataFrame
    selected: pd.DataFrame
    rule: str | None = None

    @classmethod
    def open(cls, location: Location) -> "Source":
        store = Store(location)
        selected = in_order(store.read("selected").to_pandas(), store.manifest)
        return cls(store, store.manifest, selected, selected)

    @property
    def datasets(self) -> list[str]:
        return list(self.manifest["datasets"])

    @property
    def methods(self) -> list[str]:
        return list(self.manifest["methods"])

    @property
    def planned(self) -> int:
        """How many rows `selected` has once the run is finished."""
        return len(self.methods) * sum(entry["replications"] for entry in self.manifest["datasets"].values())

    @property
    def finished(self) -> bool:
        return len(self.selected) >= self.planned

    @property
    def marks(self) -> str:
        """What every title must add, so that no table or plot is taken for more than it is."""
        marks = ([] if self.finished else ["unfinished run"]) + ([self.rule] if self.rule else [])
        return f" [{'; '.join(marks)}]" if marks else ""

    def subset(self, datasets: Iterable[str] | None, methods: Iterable[str] | None) -> "Source":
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

    def as_tuned(self) -> "Source":
        return replace(self, selected=self.tuned, rule=None)

    def role(self, column: str) -> str | None:
        if column in self.manifest["metrics"]:
            return "metric"
        return self.manifest["columns"][column]["role"] if column in self.manifest["columns"] else None

    def metric(self, name: str | None) -> str:
        """The column that a user means. By default, the first that the sweep asks to show."""
        known = [*self.manifest["metrics"], *FIGURES, *TIMES]
        known += [
            column
            for column, entry in self.manifest["columns"].items()
            if entry["role"] in ("fit", "parameter") and self.selected[column].dtype.kind in "iuf"
        ]
        metric = choose(self.shown()[0] if name is None else name, dict.fromkeys(known), "metric")
        if self.rule and metric not in TIMES:
            self.require_every_cell(metric, f"The {self.rule}")
        return metric

    def in_every_cell(self, metric: str) -> bool:
        """A metric that was added later is known only for the cells that have predictions."""
        if metric in self.manifest["metrics"]:
            return not self.manifest["metrics"][metric].get("added_later")
        return metric not in TIMES

    def require_every_cell(self, metric: str, user: str) -> None:
        if not self.in_every_cell(metric):
            cure = ", or make it one of the sweep's metrics and run with --redo all" * (metric not in TIMES)
            raise SweepError(
                f"{user} needs {metric} of every cell, and only the selected cells have it. "
                f"Choose another metric{cure}."
            )

    def shown(self) -> list[str]:
        """The metrics that the sweep asks to show. A `fit_` column exists only once a cell has filled it."""
        return [name for name in self.manifest["show"] if name in self.selected or name in TIMES] or ["mse"]

    def lower_is_better(self, metric: str) -> bool | None:
        if metric in self.manifest["metrics"]:
            return self.manifest["metrics"][metric]["lower_is_better"]
        return True if metric in ("cv_mse", *TIMES) and self.role(metric) is None else None

    def column(self, metric: str) -> pd.Series:
        """A metric's value for each row of `selected`."""
        return self.selected[metric] if metric in self.selected else self._times[metric]

    @cached_property
    def _times(self) -> pd.DataFrame:
        pieces = self.store.read("timings", [*UNIT, *TIMES]).to_pandas()
        totals = pieces.groupby(UNIT, as_index=False).sum(min_count=1)
        return self.selected[UNIT].merge(totals, on=UNIT, how="left")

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
        """The parameters that take more than one value in a method's grid."""
        return [axis for axis in self.manifest["methods"][method]["axes"] if len(axis["values"]) > 1]


def in_order(rows: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """The rows of the manifest's data sets and methods, in its order and then by replication."""
    places = pd.DataFrame(
        {
            "dataset": pd.Index(list(manifest["datasets"])).get_indexer(rows["dataset"]),
            "method": pd.Index(list(manifest["methods"])).get_indexer(rows["method"]),
            "replication": rows["replication"].to_numpy(),
        }
    )
    order = places[(places >= 0).all(axis=1)].sort_values(UNIT, kind="stable").index
    return rows.take(order).reset_index(drop=True)
