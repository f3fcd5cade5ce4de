"""One metric's values, as a replication × method array for each data set."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sweeps.store.manifest import Value
from sweeps.summary.names import choose, label
from sweeps.summary.source import Source


@dataclass(frozen=True, eq=False)
class Sheet:
    """A data set's values: NaN where a replication is unfinished, failed, or leaves the metric undefined."""

    dataset: str
    family: str
    factors: dict[str, Value]
    design: str
    overlap: float
    values: NDArray[np.float64]
    finished: NDArray[np.bool_]
    failed: NDArray[np.bool_]
    members: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scores:
    metric: str
    lower_is_better: bool | None
    methods: list[str]
    sheets: list[Sheet]
    marks: str

    @property
    def label(self) -> str:
        return label(self.metric)


def scores(source: Source, metric: str | None, by: str | None = None) -> Scores:
    """With `by`, a family's members that share a level of that factor are averaged in each replication."""
    metric = source.metric(metric)
    rows = source.selected
    failed = (rows["status"] != "ok").to_numpy()
    values = source.column(metric).to_numpy(dtype=float, na_value=np.nan)
    values = np.where(np.isfinite(values) & ~failed, values, np.nan)
    methods = source.methods
    # Only some models have support vectors, or learn a given quantity.
    if source.role(metric) != "metric":
        having = set(rows["method"][np.isfinite(values)])
        methods = [method for method in methods if method in having] or methods
    column = rows["method"].map({method: i for i, method in enumerate(methods)}).to_numpy(float, na_value=-1)
    replication, positions = rows["replication"].to_numpy(), rows.groupby("dataset").indices
    sheets = []
    for name, entry in source.manifest["datasets"].items():
        own = positions.get(name, np.empty(0, int))
        own = own[column[own] >= 0]
        at, shape = (replication[own], column[own].astype(int)), (entry["replications"], len(methods))
        sheet = Sheet(
            dataset=name,
            family=entry["family"] or name,
            factors=entry["factors"],
            design=entry["design"],
            overlap=overlap(entry["n_test"], entry["n_labelled"], entry["n_hidden"]),
            values=np.full(shape, np.nan),
            finished=np.zeros(shape, bool),
            failed=np.zeros(shape, bool),
            members=(name,),
        )
        sheet.values[at], sheet.finished[at], sheet.failed[at] = values[own], True, failed[own]
        sheets.append(sheet)
    if by is not None:
        sheets = _pooled(sheets, choose(by, factors(source), "factor"))
    return Scores(metric, source.lower_is_better(metric), methods, sheets, source.marks)


def overlap(n_test: int, n_labelled: int, n_hidden: int) -> float:
    """n_test / n_train of the corrected test, where n_train is the rows that another split could test.

    Rows whose label was hidden are among those. Rows that never had a label are not.
    """
    return n_test / (n_labelled + n_hidden)


def factors(source: Source) -> list[str]:
    return list(
        dict.fromkeys(name for entry in source.manifest["datasets"].values() for name in entry["factors"])
    )


def _pooled(sheets: list[Sheet], factor: str) -> list[Sheet]:
    groups: dict[tuple[str, Value], list[Sheet]] = {}
    for sheet in sheets:
        if factor in sheet.factors:
            groups.setdefault((sheet.family, sheet.factors[factor]), []).append(sheet)
    pooled = []
    for (family, level), members in groups.items():
        # Members share their random numbers, so the replication stays the unit that is counted.
        n = min(len(member.values) for member in members)
        resampled = [member for member in members if member.design == "resampling"]
        pooled.append(
            replace(
                max(resampled or members, key=lambda member: member.overlap),
                dataset=f"{family} {factor}={level}",
                factors={factor: level},
                values=np.mean([member.values[:n] for member in members], axis=0),
                finished=np.all([member.finished[:n] for member in members], axis=0),
                failed=np.any([member.failed[:n] for member in members], axis=0),
                members=tuple(member.dataset for member in members),
            )
        )
    return pooled
