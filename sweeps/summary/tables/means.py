"""Tables of means, with the best in bold and every missing replication accounted for."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ssrmodels.core.names import listing
from sweeps.summary.printing.digits import MISSING, fixed, setting, shared_places
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number
from sweeps.summary.scores import Scores
from sweeps.summary.statistics import mean_and_error

SPREADS = {"se": "Monte Carlo standard error", "sd": "standard deviation", "none": ""}
MARKS = {"better": "†", "worse": "‡", "lower": "†", "higher": "‡"}
_MISSING = {
    "unfinished": "Unfinished replications, left out",
    "failed": "Failed replications, left out",
    "undefined": "Undefined values, left out",
    "infinite": "Infinite values",
}


def mean_frame(scores: Scores, failed_cells: pd.Series) -> pd.DataFrame:
    """A row for each data set and method. `failed_cells` is indexed by the two."""
    frames = []
    for sheet in scores.sheets:
        means, errors = mean_and_error(sheet.values)
        n, infinite = np.isfinite(sheet.values).sum(axis=0), np.isinf(sheet.values).sum(axis=0)
        best = np.zeros(len(means), bool)
        if scores.lower_is_better is not None and sheet.finished.any(axis=0).sum() > 1:
            ranks = sheet.ranks(scores.lower_is_better)
            best = (ranks == np.fmin.reduce(ranks)) & ~sheet.lost.any(axis=0) & np.isfinite(means)
        cells = [sum(failed_cells.get((name, m), 0) for name in sheet.members) for m in scores.methods]
        keys = {"metric": scores.metric, "dataset": sheet.dataset, "method": scores.methods}
        figures = {"mean": means, "sd": errors * np.sqrt(n), "se": errors, "best": best, "n": n}
        missing = {
            "failed": sheet.failed.sum(axis=0),
            "undefined": (sheet.finished & ~sheet.failed & np.isnan(sheet.values)).sum(axis=0),
            "infinite": infinite,
            "unfinished": (sheet.planned & ~sheet.finished).sum(axis=0),
        }
        frames.append(pd.DataFrame(keys | figures | missing | {"failed_cells": cells}))
    return pd.concat(frames, ignore_index=True)


def mean_entries(rows: Sequence[dict], spread: str, digits: int | None) -> list[Entry]:
    """Means that are read side by side. One that prints the same as the best, and lacks no more, is bold too."""
    places = shared_places((row["se"] for row in rows), (row["mean"] for row in rows), digits)
    means = [fixed(row["mean"], decimals) for row, decimals in zip(rows, places, strict=True)]
    best = {(mean, row["n"]) for mean, row in zip(means, rows, strict=True) if row["best"]}
    entries = []
    for row, mean, decimals in zip(rows, means, places, strict=True):
        text, lacks = mean + MARKS.get(row.get("mark", ""), ""), any(row[key] for key in _MISSING)
        if math.isnan(row["mean"]):
            text = "failed" if row["failed"] else MISSING
        elif math.isfinite(row["mean"]):
            text += f" ({fixed(row[spread], decimals)})" if row["n"] > 1 and SPREADS[spread] else ""
            text += f" [{row['n']}]" if lacks else ""
        entries.append(number(text, bold=row["best"] or ((mean, row["n"]) in best and not lacks)))
    return entries


def row_heads(scores: Scores, counted: bool = False) -> tuple[tuple[str, ...], dict[str, tuple[Entry, ...]]]:
    """Headings, and the entries that name each data set: its family, and within that its factors' levels."""
    labels, sheets = scores.labels, scores.sheets
    keys = [(sheet.family, *sorted(sheet.factors.items())) for sheet in sheets]
    nested = [s for s, key in zip(sheets, keys, strict=True) if s.factors and keys.count(key) == 1]
    nested = [s for s in nested if s.family != s.dataset and s.dataset not in labels.names]
    factors = list(dict.fromkeys(name for sheet in nested for name in sheet.factors))
    heads = {}
    for sheet in sheets:
        name, levels = (sheet.family, sheet.factors) if sheet in nested else (sheet.dataset, {})
        texts = [labels(name), *(setting(levels.get(factor, "")) for factor in factors)]
        heads[sheet.dataset] = tuple(map(Entry, texts + [f"{len(sheet.values):,}"] * counted))
    return ("Data set", *map(labels.parameter, factors), *["n"] * counted), heads


def by_method(scores: Scores, frame: pd.DataFrame, spread: str) -> TableLayout:
    """One metric: a row for each data set, and a column for each method."""
    stub, heads = row_heads(scores, counted=len({len(sheet.values) for sheet in scores.sheets}) > 1)
    rows = tuple(
        Row((*heads[dataset], *mean_entries(part.to_dict("records"), spread, scores.digits)))
        for dataset, part in frame.groupby("dataset", sort=False)
    )
    title, header = _title(scores.label, scores, spread), (*stub, *map(scores.labels, scores.methods))
    return TableLayout(title, header, rows, _notes([scores], frame), divisible=True, stub=len(stub))


def by_metric(several: Sequence[Scores], frame: pd.DataFrame, spread: str) -> list[TableLayout]:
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


def _side_by_side(several: Sequence[Scores], frame: pd.DataFrame, spread: str) -> TableLayout:
    first, labels = several[0], several[0].labels
    single = len(first.sheets) == 1
    entries = {}
    for (metric, _), part in frame.groupby(["metric", "dataset" if single else "method"], sort=False):
        records = part.to_dict("records")
        for row, entry in zip(records, mean_entries(records, spread, first.digits), strict=True):
            entries[metric, row["dataset"], row["method"]] = entry
    stub, heads = (("Method",), {}) if single else row_heads(first)
    rows = []
    for method in frame["method"].unique():
        for sheet in first.sheets:
            figures = (entries.get((s.metric, sheet.dataset, method), number(MISSING)) for s in several)
            head = heads.get(sheet.dataset, [Entry(labels(method))])
            rows.append(Row((*head, *figures), "" if single else labels(method)))
    names = [scores.label for scores in several]
    subject = listing(names, most=8) + (f" on {labels(first.sheets[0].dataset)}" if single else "")
    title = _title(subject, max(several, key=lambda scores: len(scores.caveat)), spread)
    return TableLayout(
        title, (*stub, *names), tuple(rows), _notes(several, frame), divisible=True, stub=len(stub)
    )


def _title(subject: str, scores: Scores, spread: str) -> str:
    sizes = sorted({len(sheet.values) for sheet in scores.sheets})
    if sizes == [1]:
        return f"{subject}, from one replication{scores.caveat}"
    n = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
    bracket = SPREADS[spread] and f" ({SPREADS[spread]})"
    return f"{subject}: mean{bracket} over {n} replications{scores.caveat}"


def sampling_notes(scores: Scores) -> list[str]:
    """Where the samples are not what the data set's design says."""
    where: dict[str, list[str]] = {}
    for sheet in scores.sheets:
        where.setdefault(sheet.sampling.note, []).append(scores.labels(sheet.dataset))
    return [f"{note} ({listing(names)})." for note, names in where.items() if note]


def _notes(several: Sequence[Scores], frame: pd.DataFrame) -> tuple[str, ...]:
    first, notes = several[0], []
    if frame["best"].any():
        ends = {
            end: [scores.label for scores in several if scores.lower_is_better is lower]
            for end, lower in (("lowest", True), ("highest", False))
        }
        best = " and the ".join(f"{end} {listing(names, 8)}" for end, names in ends.items() if names)
        unequal = frame.groupby(["metric", "dataset"])["n"].nunique().max() > 1
        notes.append(f"Bold marks the {best}{', over the replications that methods share' * int(unequal)}.")
    if any(s.lower_is_better is not None and sheet.lost.any() for s in several for sheet in s.sheets):
        notes.append(
            "A failed, undefined or infinite result counts as the worst, so its method is never best."
        )
    if any(len(sheet.members) > 1 for sheet in first.sheets):
        notes.append("Each replication is averaged over its family's other factors.")
    notes += sampling_notes(first)
    if any(sheet.sampling.design != "simulation" and len(sheet.values) > 1 for sheet in first.sheets):
        notes.append(
            "Where replications reuse the same rows, the spread says nothing of a fresh sample of rows."
        )
    once = frame.drop_duplicates(["dataset", "method"])
    missing = [
        f"{what}: {_by_method(once if column in ('unfinished', 'failed') else frame, column, first)}."
        for column, what in _MISSING.items()
        if frame[column].any()
    ]
    if missing:
        notes += ["[n] counts the replications in a mean that lacks some.", *missing]
    if once["failed_cells"].any():
        notes.append(f"Failed cells, which tuning passed over: {_by_method(once, 'failed_cells', first)}.")
    elif not missing:
        notes.append("No fit failed.")
    return tuple(notes)


def _by_method(rows: pd.DataFrame, column: str, scores: Scores) -> str:
    totals = rows.groupby("method", sort=False)[column].sum()
    parts = [f"{n:,} of {scores.labels(method)}" for method, n in totals.items() if n]
    return listing(parts) if len(parts) <= 5 else f"{totals.sum():,}, over {len(parts)} methods"
