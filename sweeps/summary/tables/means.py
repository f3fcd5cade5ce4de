"""Tables of means, with the best in bold and every missing replication accounted for."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.summary.names import label, listing
from sweeps.summary.printing.digits import MISSING, fixed, shared_places
from sweeps.summary.printing.layout import Entry, Layout, Row, number
from sweeps.summary.scores import Scores
from sweeps.summary.statistics import TIE, mean_and_error

SPREADS = {"se": "Monte Carlo standard error", "sd": "standard deviation", "none": ""}


def mean_frame(scores: Scores, failed_cells: pd.Series) -> pd.DataFrame:
    """A row for each data set and method. `failed_cells` is indexed by the two."""
    records = []
    for sheet in scores.sheets:
        means, errors = mean_and_error(sheet.values)
        best = np.zeros(len(means), bool)
        if scores.lower_is_better is not None and np.isfinite(means).sum() > 1:
            target = np.nanmin(means) if scores.lower_is_better else np.nanmax(means)
            best = np.isclose(means, target, rtol=TIE, atol=0)
        for i, method in enumerate(scores.methods):
            n = np.isfinite(sheet.values[:, i]).sum()
            finished, failed = sheet.finished[:, i].sum(), sheet.failed[:, i].sum()
            records.append(
                {
                    "metric": scores.metric,
                    "dataset": sheet.dataset,
                    "method": method,
                    "mean": means[i],
                    "sd": errors[i] * math.sqrt(n),
                    "se": errors[i],
                    "best": best[i],
                    "n": n,
                    "failed": failed,
                    "undefined": finished - failed - n,
                    "unfinished": len(sheet.values) - finished,
                    "failed_cells": sum(failed_cells.get((name, method), 0) for name in sheet.members),
                }
            )
    return pd.DataFrame(records)


def mean_entries(rows: Sequence[dict], spread: str = "se") -> list[Entry]:
    """Means that are read side by side. One that prints the same as the best is bold too."""
    places = shared_places((row["se"] for row in rows), (row["mean"] for row in rows))
    means = [fixed(row["mean"], decimals) for row, decimals in zip(rows, places, strict=True)]
    best = {mean for mean, row in zip(means, rows, strict=True) if row["best"]}
    entries = []
    for row, mean, decimals in zip(rows, means, places, strict=True):
        text = f"{mean} ({fixed(row[spread], decimals)})" if row["n"] > 1 and SPREADS[spread] else mean
        if row["n"] == 0:
            text = "failed" if row["failed"] else MISSING
        elif row["n"] < _planned(row):
            text += f" [{row['n']}]"
        entries.append(number(text, bold=mean in best))
    return entries


def by_method(scores: Scores, frame: pd.DataFrame, spread: str) -> Layout:
    """One metric: a row for each data set, and a column for each method."""
    records = frame.to_dict("records")
    counted = len({len(sheet.values) for sheet in scores.sheets}) > 1
    rows = []
    for sheet in scores.sheets:
        entries = mean_entries([row for row in records if row["dataset"] == sheet.dataset], spread)
        name = f"{sheet.dataset} (n = {len(sheet.values)})" if counted else sheet.dataset
        rows.append(Row((Entry(name), *entries)))
    title = _title(scores.label, scores, spread)
    return Layout(title, ("Data set", *scores.methods), tuple(rows), _notes([scores], frame), divisible=True)


def by_metric(several: Sequence[Scores], frame: pd.DataFrame, spread: str) -> list[Layout]:
    """A column for each metric: the shape for one data set, and for what only some models learn.

    Over several data sets, methods that have the same metrics share a table.
    """
    if len(several[0].sheets) == 1:
        return [_side_by_side(several, frame, spread)]
    having = frame.groupby("method", sort=False)["metric"].unique().map(tuple)
    layouts = []
    for metrics in having.unique():
        own = frame[[having[method] == metrics for method in frame["method"]]]
        layouts.append(_side_by_side([scores for scores in several if scores.metric in metrics], own, spread))
    return layouts


def _side_by_side(several: Sequence[Scores], frame: pd.DataFrame, spread: str) -> Layout:
    metrics, first = [scores.metric for scores in several], several[0]
    single = len(first.sheets) == 1
    entries = {}
    for (metric, _), part in frame.groupby(["metric", "dataset" if single else "method"], sort=False):
        records = part.to_dict("records")
        for row, entry in zip(records, mean_entries(records, spread), strict=True):
            entries[metric, row["dataset"], row["method"]] = entry
    rows = []
    for method in frame["method"].unique():
        for sheet in first.sheets:
            figures = (entries.get((metric, sheet.dataset, method), number(MISSING)) for metric in metrics)
            rows.append(Row((Entry(method if single else sheet.dataset), *figures), "" if single else method))
    subject = listing([label(metric) for metric in metrics], most=8)
    title = _title(f"{subject} on {first.sheets[0].dataset}" if single else subject, first, spread)
    header = ("Method" if single else "Data set", *map(label, metrics))
    return Layout(title, header, tuple(rows), _notes(several, frame), divisible=True)


def check_spread(spread: str) -> None:
    if spread not in SPREADS:
        raise SweepError(f"Unknown spread {spread!r}. Choose 'se' (standard error), 'sd' or 'none'.")


def _planned(row: dict) -> int:
    return row["n"] + row["failed"] + row["undefined"] + row["unfinished"]


def _title(subject: str, scores: Scores, spread: str) -> str:
    sizes = sorted({len(sheet.values) for sheet in scores.sheets})
    if sizes == [1]:
        return f"{subject}, from one replication{scores.marks}"
    n = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
    bracket = SPREADS[spread] and f" ({SPREADS[spread]})"
    return f"{subject}: mean{bracket} over {n} replications{scores.marks}"


def _notes(several: Sequence[Scores], frame: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    if frame["best"].any():
        ends = {
            end: [scores.label for scores in several if scores.lower_is_better is lower]
            for end, lower in (("lowest", True), ("highest", False))
        }
        best = " and the ".join(f"{end} {listing(names, 8)}" for end, names in ends.items() if names)
        notes.append(f"Bold marks the {best}.")
    sheets = several[0].sheets
    if any(len(sheet.members) > 1 for sheet in sheets):
        notes.append("Each replication is averaged over its family's other factors.")
    if any(sheet.design == "resampling" and len(sheet.values) > 1 for sheet in sheets):
        notes.append("Over splits of the same rows, the spread says nothing of a fresh sample of rows.")
    once = frame.drop_duplicates(["dataset", "method"])
    missing = [
        f"{what}: {_by_method(rows, column)}."
        for what, rows, column in (
            ("Unfinished replications, left out", once, "unfinished"),
            ("Failed replications, left out", once, "failed"),
            ("Undefined values, left out", frame, "undefined"),
        )
        if rows[column].any()
    ]
    if missing:
        notes += ["[n] counts the replications in a mean that lacks some.", *missing]
    if once["failed_cells"].any():
        notes.append(f"Failed cells, which tuning passed over: {_by_method(once, 'failed_cells')}.")
    elif not missing:
        notes.append("No fit failed.")
    return tuple(notes)


def _by_method(rows: pd.DataFrame, column: str) -> str:
    totals = rows.groupby("method", sort=False)[column].sum()
    parts = [f"{n:,} of {method}" for method, n in totals.items() if n]
    return listing(parts) if len(parts) <= 5 else f"{totals.sum():,}, over {len(parts)} methods"
