"""One metric's values, as a sample × method array for each data set."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ssrmodels.core.arrays import Flags, Floats, Integers
from sweeps.errors import SweepError, choose
from sweeps.store.manifest import MetricEntry, Value
from sweeps.store.schema import KEYS, TIMES
from sweeps.summary.printing.labels import Labels
from sweeps.summary.samples import Sampling, samplings
from sweeps.summary.sql import connect
from sweeps.summary.statistics import ranks
from sweeps.summary.view import UNIT, ResultsView


@dataclass(frozen=True, eq=False)
class ScoreSheet:
    """A data set's values: NaN where a replication is unfinished, failed, or leaves the metric undefined."""

    dataset: str
    family: str
    factors: dict[str, Value]
    sampling: Sampling
    overlap: float
    values: Floats
    planned: Flags
    finished: Flags
    failed: Flags
    members: tuple[str, ...]

    @property
    def lacking(self) -> Flags:
        return self.finished & ~np.isfinite(self.values)

    @property
    def lost(self) -> Flags:
        """Where a method has no finite value, unless that goes for all. It counts as the worst of results."""
        return self.lacking & ~self.lacking[:, self.planned.any(axis=0)].all(axis=1, keepdims=True)

    def ranks(self, lower_is_better: bool) -> Floats:
        """By fewest lost replications, and then by the mean over those that the methods have in common.

        NaN for a method with nothing to go by.
        """
        result, ahead = np.full(self.values.shape[1], np.nan), 0
        lost = np.where(self.finished.any(axis=0), self.lost.sum(axis=0), -1)
        for count in np.unique(lost[lost >= 0]):
            values = self.values[:, lost == count]
            common = values[np.isfinite(values).all(axis=1)]
            if count or len(common):
                result[lost == count] = ahead + ranks(common.sum(axis=0) * (1 if lower_is_better else -1))
            ahead += values.shape[1]
        return result


@dataclass(frozen=True, eq=False)
class Scores:
    """`digits` is the number of decimals to print, if the standard errors are not to decide it."""

    metric: str
    lower_is_better: bool | None
    methods: list[str]
    sheets: list[ScoreSheet]
    caveat: str
    labels: Labels
    digits: int | None = None

    @property
    def label(self) -> str:
        return self.labels.column(self.metric)


def scores(view: ResultsView, metric: str | None, by: str | None = None, merged: bool = True) -> Scores:
    """With `by`, a family's members that share a level of that factor are averaged in each replication.

    If `merged`, so are the replications that drew the same sample.
    """
    metric, rows = view.metric(metric), view.selected
    failed = (rows["status"] != "ok").to_numpy()
    values = np.where(failed, np.nan, view.column(metric).to_numpy(dtype=float, na_value=np.nan))
    methods = view.methods
    # Only some models have support vectors, or learn a given quantity.
    if view.role(metric) != "metric":
        having = set(rows["method"][np.isfinite(values)])
        methods = [method for method in methods if method in having] or methods
    column = pd.Index(methods).get_indexer(rows["method"])
    replication, positions = rows["replication"].to_numpy(), rows.groupby("dataset").indices
    sheets = []
    for name, sampling in samplings(view).items():
        entry, own = view.manifest["datasets"][name], positions.get(name, np.empty(0, int))
        own = own[column[own] >= 0]
        at, shape = (replication[own], column[own]), (entry["replications"], len(methods))
        sheet = ScoreSheet(
            dataset=name,
            family=entry["family"] or name,
            factors=entry["factors"],
            sampling=sampling,
            overlap=overlap(entry["n_test"], entry["n_labelled"], entry["n_hidden"]),
            values=np.full(shape, np.nan),
            planned=np.arange(shape[0])[:, None] < [view.planned.get((name, m), 0) for m in methods],
            finished=np.zeros(shape, bool),
            failed=np.zeros(shape, bool),
            members=(name,),
        )
        sheet.values[at], sheet.finished[at], sheet.failed[at] = values[own], True, failed[own]
        sheets.append(sheet)
    if by is not None:
        sheets = _pooled(sheets, choose(by, view.factors, "factor"))
    caveat = view.caveat
    if metric in TIMES and (view.times["share"] < 1).any():
        caveat += " [shared out by cells, as more were timed than the grid now has]"
    sheets = [_merged(sheet) if merged and sheet.sampling.repeats else sheet for sheet in sheets]
    return Scores(metric, view.metrics[metric], methods, sheets, caveat, view.labels)


def overlap(n_test: int, n_labelled: int, n_hidden: int) -> float:
    """n_test / n_train of the corrected test, where n_train is the rows that another split could test.

    Rows whose label was hidden are among those. Rows that never had a label are not.
    """
    return n_test / (n_labelled + n_hidden)


def _merged(sheet: ScoreSheet) -> ScoreSheet:
    def by_sample(array: np.ndarray, total: np.ufunc) -> np.ndarray:
        result = np.zeros((sample.max() + 1, array.shape[1]), array.dtype)
        total.at(result, sample, array)
        return result

    sample: Integers = sheet.sampling.sample
    counts = by_sample(sheet.finished.astype(float), np.add)
    values = by_sample(np.where(sheet.finished, sheet.values, 0), np.add) / np.where(counts, counts, np.nan)
    planned, failed = by_sample(sheet.planned, np.logical_or), by_sample(sheet.failed, np.logical_or)
    return replace(sheet, values=values, planned=planned, finished=counts > 0, failed=failed)


def _pooled(sheets: list[ScoreSheet], factor: str) -> list[ScoreSheet]:
    groups: dict[tuple[str, Value], list[ScoreSheet]] = {}
    for sheet in sheets:
        if factor in sheet.factors:
            groups.setdefault((sheet.family, sheet.factors[factor]), []).append(sheet)
    pooled = []
    for (family, level), members in groups.items():
        # Members share their random numbers, so the replication stays the unit that is counted.
        n = min(len(member.values) for member in members)
        # The member whose replications say least decides the test.
        weakest = max(
            members, key=lambda m: (m.sampling.design != "simulation", m.sampling.repeats, m.overlap)
        )
        pooled.append(
            replace(
                weakest,
                dataset=f"{family} {factor}={level}",
                factors={factor: level},
                sampling=replace(weakest.sampling, sample=weakest.sampling.sample[:n]),
                values=np.mean([member.values[:n] for member in members], axis=0),
                planned=np.all([member.planned[:n] for member in members], axis=0),
                finished=np.all([member.finished[:n] for member in members], axis=0),
                failed=np.any([member.failed[:n] for member in members], axis=0),
                members=tuple(member.dataset for member in members),
            )
        )
    return pooled


def with_metric(view: ResultsView, name: str, metric: Any) -> ResultsView:
    """Score the selected cells' stored predictions, with a `Metric` or a bare loss."""
    if view.rule:
        raise SweepError(
            f"The {view.rule} picks cells whose predictions are not stored, so {name!r} cannot be added "
            "afterwards. Put it in the sweep's own metrics, which every cell stores."
        )
    if not name or name.casefold() in {column.casefold() for column in (*view.selected, *TIMES)}:
        raise SweepError(f"The name {name!r} is taken or empty. Give the new metric another.")
    score: Callable = (
        metric if callable(metric) else lambda y, prediction: metric.score(y, prediction[None])[0]
    )
    values = np.full(len(view.selected), np.nan)
    with connect(view, ("predictions",)) as connection:
        connection.register("keys", view.good[KEYS].reset_index(names="position"))
        sql = f"SELECT position, y_test, prediction FROM predictions JOIN keys USING ({', '.join(KEYS)})"
        for batch in connection.sql(sql).to_arrow_reader(256) if len(view.good) else ():
            for row, truth, prediction in zip(*(c.to_numpy(False) for c in batch.columns), strict=True):
                try:
                    # A prediction that is not finite leaves the metric undefined, which counts against the method.
                    values[row] = (
                        score(truth.copy(), prediction.copy()) if np.isfinite(prediction).all() else np.nan
                    )
                except Exception as error:
                    where = "{1} on {0}, replication {2}".format(*view.selected.loc[row, UNIT])
                    raise SweepError(f"The metric {name!r} failed for {where}: {error}") from error
    manifest = view.manifest.copy()
    entry: MetricEntry = {"lower_is_better": getattr(metric, "lower_is_better", True), "added_later": True}
    manifest["metrics"] = {**manifest["metrics"], name: entry}
    selected = view.selected.assign(**{name: values})
    return replace(view, manifest=manifest, tuned=selected, selected=selected)
