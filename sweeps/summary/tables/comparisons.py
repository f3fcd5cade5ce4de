"""Paired comparisons of methods with their baselines."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.summary.names import listing
from sweeps.summary.printing.digits import MISSING, count, fixed, p_value, shared_places
from sweeps.summary.printing.layout import Entry, Layout, Row, number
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


def printed_rows(frame: pd.DataFrame) -> list[dict]:
    """The rows that hold a comparison, each with its difference and interval as text, to its data set's decimals."""
    rows = []
    for _, part in frame.dropna(subset="pairs").groupby("dataset", sort=False):
        places = shared_places(part["difference_se"], part["difference"])
        for row, decimals in zip(part.to_dict("records"), places, strict=True):
            shown, lower, upper = (
                fixed(row[key], decimals, True) for key in ("difference", "lower", "upper")
            )
            interval = MISSING if math.isnan(row["lower"]) else f"[{lower}, {upper}]"
            rows.append(row | {"shown": shown, "interval": interval, "decimals": decimals})
    return rows


def rounded_up(needed: float) -> str:
    """Two digits, because the estimate is rough."""
    if needed > _MOST_REPLICATIONS:
        return "over a million"
    step = 10 ** max(len(str(int(needed))) - 2, 0)
    return f"{math.ceil(needed / step) * step:,}"


def against(frame: pd.DataFrame) -> str:
    return frame["baseline"].iloc[0] if frame["baseline"].nunique() == 1 else "each method's baseline"


def row_names(frame: pd.DataFrame) -> dict[str, str]:
    """What to call each compared method: with its baseline, unless all have the same."""
    baselines = dict(zip(frame["method"], frame["baseline"], strict=True))
    alike = len(set(baselines.values())) == 1
    return {method: method if alike else f"{method} − {baseline}" for method, baseline in baselines.items()}


def _outlook(needed: float) -> str:
    if math.isnan(needed):
        return ""
    return (
        f" ({'data' if math.isinf(needed) else '>1M' if needed > _MOST_REPLICATIONS else rounded_up(needed)})"
    )


def comparison_layout(scores: Scores, frame: pd.DataFrame) -> Layout:
    several = len(scores.sheets) > 1
    # With one comparison for each data set, the data sets make the rows.
    single = several and frame["method"].nunique() == 1
    names, rows = row_names(frame), []
    for row in printed_rows(frame):
        name = row["dataset"] if single else names[row["method"]]
        counts = f"{row['wins']}/{row['ties']}/{row['losses']}"
        figures = row["shown"], row["interval"], p_value(row["p_holm"]), counts, str(row["pairs"])
        entries = Entry(name), *map(number, figures), Entry(row["verdict"] + _outlook(row["needed"]))
        rows.append(Row(entries, row["dataset"] if several and not single else ""))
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
    counts = pd.crosstab(frame["method"], frame["verdict"])[verdicts]
    rows = tuple(
        Row((Entry(name), *(number(str(n)) for n in counts.loc[method])))
        for method, name in row_names(frame).items()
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
