"""Paired comparisons of methods with their baselines."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.summary.digits import MISSING, count, fixed, p_value, shared_places
from sweeps.summary.layout import Entry, Layout, Row, number
from sweeps.summary.names import listing
from sweeps.summary.scores import Scores, Sheet
from sweeps.summary.statistics import ALPHA, Paired, holm, paired, replications_needed

TESTS = {"paired": "paired t-test", "corrected": "corrected resampled t-test"}
_COLUMNS = ["metric", "dataset", "method", "baseline", "difference", "lower", "upper", "difference_se", "p"]
_COLUMNS += ["p_holm", "wins", "ties", "losses", "pairs", "test", "verdict", "needed"]
_MOST_REPLICATIONS = 1e6


def named_test(sheet: Sheet, test: str = "auto") -> tuple[str, float]:
    """The test that suits a data set's design unless another is asked for, and the overlap that it assumes."""
    if test not in ("auto", *TESTS):
        raise SweepError(f"Unknown test {test!r}. Choose 'auto', 'paired' or 'corrected'.")
    corrected = test == "corrected" or (test == "auto" and sheet.design == "resampling")
    return (TESTS["corrected"], sheet.overlap) if corrected else (TESTS["paired"], 0.0)


def comparison_frame(scores: Scores, baselines: Mapping[str, str], test: str = "auto") -> pd.DataFrame:
    """A row for each data set and compared method. Holm's correction runs over all the rows."""
    column = {method: i for i, method in enumerate(scores.methods)}
    pairs = [(a, b) for a, b in baselines.items() if a in column and b in column]
    cases = [(sheet, a, b, *named_test(sheet, test)) for sheet in scores.sheets for a, b in pairs]
    results = [
        paired(sheet.values[:, column[a]], sheet.values[:, column[b]], overlap)
        for sheet, a, b, _, overlap in cases
    ]
    p = np.array([result.p for result in results])
    adjusted = holm(p)
    # Holm's procedure stopped at this level, so it is the one that an unresolved difference must reach.
    level = ALPHA / max(int((adjusted >= ALPHA).sum()), 1)
    records = []
    for (sheet, a, b, name, overlap), result, p_holm in zip(cases, results, adjusted, strict=True):
        verdict = _verdict(result, p_holm, scores.lower_is_better)
        needed = math.nan
        if verdict == "unresolved":
            needed = max(replications_needed(result.difference, result.sd, overlap, level), result.pairs + 1)
        counts = (result.below, result.ties, result.above)[:: -1 if scores.lower_is_better is False else 1]
        interval = result.difference, result.lower, result.upper, result.se
        case = scores.metric, sheet.dataset, a, b
        records.append((*case, *interval, result.p, p_holm, *counts, result.pairs, name, verdict, needed))
    return pd.DataFrame(records, columns=_COLUMNS)


def _verdict(result: Paired, p_holm: float, lower_is_better: bool | None) -> str:
    if math.isnan(p_holm):
        return "untested"
    if result.ties == result.pairs:
        return "identical"
    if p_holm >= ALPHA:
        return "unresolved"
    if lower_is_better is None:
        return "lower" if result.difference < 0 else "higher"
    return "better" if (result.difference < 0) == lower_is_better else "worse"


def interval_texts(rows: list[dict]) -> list[tuple[str, str]]:
    """Each difference and its interval, to shared decimals."""
    places = shared_places((row["difference_se"] for row in rows), (row["difference"] for row in rows))
    return [
        (
            fixed(row["difference"], decimals, signed=True),
            MISSING
            if math.isnan(row["lower"])
            else f"[{fixed(row['lower'], decimals, True)}, {fixed(row['upper'], decimals, True)}]",
        )
        for row, decimals in zip(rows, places, strict=True)
    ]


def rounded_up(needed: float) -> str:
    """Two digits, because the estimate is rough."""
    if needed > _MOST_REPLICATIONS:
        return "over a million"
    step = 10 ** max(len(str(int(needed))) - 2, 0)
    return f"{math.ceil(needed / step) * step:,}"


def against(frame: pd.DataFrame) -> str:
    return frame["baseline"].iloc[0] if frame["baseline"].nunique() == 1 else "each method's baseline"


def row_name(row: Mapping, frame: pd.DataFrame) -> str:
    return row["method"] if frame["baseline"].nunique() == 1 else f"{row['method']} − {row['baseline']}"


def comparison_layout(scores: Scores, frame: pd.DataFrame) -> Layout:
    several = len(scores.sheets) > 1
    # With one comparison for each data set, the data sets make the rows.
    single = several and frame["method"].nunique() == 1
    rows = []
    for dataset, part in frame.groupby("dataset", sort=False):
        records = part.to_dict("records")
        for row, texts in zip(records, interval_texts(records), strict=True):
            verdict = row["verdict"]
            if verdict == "unresolved":
                n = row["needed"]
                verdict += (
                    f" ({'data' if math.isinf(n) else '>1M' if n > _MOST_REPLICATIONS else rounded_up(n)})"
                )
            figures = *texts, p_value(row["p_holm"]), f"{row['wins']}/{row['ties']}/{row['losses']}"
            name = dataset if single else row_name(row, frame)
            entries = Entry(name), *map(number, (*figures, str(row["pairs"]))), Entry(verdict)
            rows.append(Row(entries, dataset if several and not single else ""))
    subject = f"of {frame['method'].iloc[0]} " if single else ""
    where = "" if several else f" on {scores.sheets[0].dataset}"
    title = f"{scores.label}{where}: paired difference {subject}from {against(frame)}{scores.marks}"
    header = (
        "Data set" if single else "Method",
        "Difference",
        "95% interval",
        "Holm p",
        "W/T/L",
        "Pairs",
        "Verdict",
    )
    counts = "lower, tied and higher" if scores.lower_is_better is None else "won, tied and lost"
    notes = [*describe_tests(scores, frame), f"W/T/L: replications {counts}."]
    if np.isfinite(frame["needed"]).any():
        notes.append(
            "After “unresolved”: the replications in all that would resolve the difference with 80% power, "
            "were it as large as observed."
        )
    if np.isinf(frame["needed"]).any():
        notes.append("“(data)”: more replications are unlikely to resolve it, though more data may.")
    if (frame["verdict"] == "untested").any():
        notes.append("“untested”: a test needs at least two pairs whose differences vary.")
    return Layout(title, header, tuple(rows), tuple(notes))


def tally_layout(scores: Scores, frame: pd.DataFrame) -> Layout:
    """The verdicts counted over data sets, for a study too wide to read row by row."""
    order = "better", "lower", "unresolved", "worse", "higher", "identical", "untested"
    verdicts = [verdict for verdict in order if (frame["verdict"] == verdict).any()]
    rows = tuple(
        Row(
            (
                Entry(row_name(part.iloc[0], frame)),
                *(number(str((part["verdict"] == v).sum())) for v in verdicts),
            )
        )
        for _, part in frame.groupby("method", sort=False)
    )
    title = f"{scores.label} against {against(frame)}: data sets by verdict{scores.marks}"
    return Layout(
        title, ("Method", *map(str.capitalize, verdicts)), rows, tuple(describe_tests(scores, frame))
    )


def describe_tests(scores: Scores, frame: pd.DataFrame) -> list[str]:
    """Sentences that name each data set's test, and say what its intervals hold for."""
    used = frame.groupby("test", sort=False)["dataset"].unique()
    if len(used) == 1:
        notes = [f"Test: {used.index[0]}."]
    else:
        fewer, more = sorted(used.index, key=lambda name: len(used[name]))
        notes = [f"Tests: {fewer} on {listing(list(used[fewer]), 8)}; {more} on the others."]
    uncorrected = set(used.get(TESTS["paired"], []))
    for design, limit in (("fixed", "for one fixed split"), ("resampling", "for these very rows")):
        names = [s.dataset for s in scores.sheets if s.design == design and s.dataset in uncorrected]
        if names and frame["p"].notna().any():
            where = "" if len(names) == len(scores.sheets) else f" on {listing(names)}"
            notes.append(f"Intervals{where} hold {limit} only.")
    if (tested := frame["p"].count()) > 1:
        notes.append(
            f"Verdicts and p, but not intervals, have Holm's correction for {count(tested, 'comparison')}."
        )
    return notes
