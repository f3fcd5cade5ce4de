"""A paper's figures beside ours."""

import math

import numpy as np
import pandas as pd

from sweeps.summary.printing.digits import MISSING, fixed
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number
from sweeps.summary.scores import Scores
from sweeps.summary.tables.comparisons import describe_tests, printed_rows
from sweeps.summary.tables.means import SPREADS, mean_entries
from sweeps.summary.view import ResultsView

NOT_REPRODUCED = "not reproduced under our reading"


def with_published(view: ResultsView, scores: Scores, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame`, with the published figures for its rows if the sweep names any."""
    figures = (view.manifest["published"] or {}).get(scores.metric, {})

    def lookup(column: str) -> np.ndarray:
        keys = zip(frame["dataset"], frame[column], strict=True)
        return np.array([figures.get(name, {}).get(method, (None, None)) for name, method in keys], float)

    own = lookup("method")
    if np.isnan(own).all():
        return frame
    frame = frame.assign(published=own[:, 0], published_bracket=own[:, 1])
    if "baseline" in frame:
        difference = own[:, 0] - lookup("baseline")[:, 0]
        outside = (difference < frame["lower"]) | (difference > frame["upper"])
        excluded = outside.astype("boolean").mask(
            np.isnan(difference) | frame["lower"].isna() | (frame["verdict"] == "incomplete")
        )
        frame = frame.assign(published_difference=difference, excludes_published=excluded)
    return frame


def published_places(frame: pd.DataFrame) -> int:
    """The decimals that the paper printed. A float forgets trailing zeros, so the longest figure decides."""
    figures = frame[["published", "published_bracket"]].stack().dropna()
    return max(len(np.format_float_positional(x, 8, fractional=False).partition(".")[2]) for x in figures)


def published_layout(scores: Scores, frame: pd.DataFrame, spread: str) -> TableLayout:
    places = published_places(frame)
    compared = "published_difference" in frame and frame["published_difference"].notna().any()
    intervals = (
        {(row["dataset"], row["method"]): row["interval"] for row in printed_rows(scores, frame)}
        if compared
        else {}
    )
    rows = []
    for dataset, part in frame.groupby("dataset", sort=False):
        records = part.to_dict("records")
        for row, mean in zip(records, mean_entries(records, spread, scores.digits), strict=True):
            if math.isnan(row["published"]):
                continue
            bracket = (
                ""
                if math.isnan(row["published_bracket"])
                else f" ({fixed(row['published_bracket'], places)})"
            )
            entries = [
                Entry(scores.labels(row["method"])),
                number(mean.text),
                number(fixed(row["published"], places) + bracket),
            ]
            if compared and math.isnan(row["published_difference"]):
                entries += [Entry("")] * 3
            elif compared:
                excluded = row["excludes_published"]
                entries += [
                    number(intervals[dataset, row["method"]]),
                    number(fixed(row["published_difference"], places, signed=True)),
                    Entry(MISSING if pd.isna(excluded) else "yes" if excluded else "no"),
                ]
            rows.append(Row(tuple(entries), scores.labels(dataset)))
    header: tuple[str, ...] = ("Method", "Ours", "Published")
    ours = SPREADS[spread] and f"our {SPREADS[spread]}, and "
    notes = [f"In brackets: {ours}the paper's own measure of spread."]
    if compared:
        header += ("Our difference", "Published diff.", "Excluded")
        tested = frame.dropna(subset="published_difference")
        baselines = " or ".join(map(scores.labels, tested["baseline"].unique()))
        notes += [f"Our difference from {baselines} is a 95% interval.", describe_tests(scores, tested)[0]]
        if tested["excludes_published"].any():
            notes.append(
                f"Where it excludes the published difference, that is {NOT_REPRODUCED} of the paper."
            )
    return TableLayout(
        f"{scores.label} beside the published figures{scores.caveat}", header, tuple(rows), tuple(notes)
    )
