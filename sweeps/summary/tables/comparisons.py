"""Paired comparisons of methods with their baselines."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from ssrmodels.core.names import listing
from sweeps.errors import choose
from sweeps.summary import statistics
from sweeps.summary.printing.digits import MISSING, count, fixed, p_value, shared_places
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number, plain_layout
from sweeps.summary.scores import Scores, ScoreSheet
from sweeps.summary.statistics import ALPHA, Paired
from sweeps.summary.tables.means import row_heads, sampling_notes

TESTS = {
    "paired": "paired t-test",
    "corrected": "corrected resampled t-test",
    "wilcoxon": "Wilcoxon's signed-rank test",
}
RESOLVED = ["better", "worse", "lower", "higher"]
_COLUMNS = ["metric", "dataset", "method", "baseline", "difference", "lower", "upper", "difference_se", "p"]
_COLUMNS += ["p_holm", "wins", "ties", "losses", "pairs", "test", "verdict", "needed"]
INCOMPLETE = "the pairs leave out failed, undefined or infinite results of the method that they favour"
_MOST_REPLICATIONS = 1e6


def named_test(sheet: ScoreSheet, test: str = "auto") -> tuple[str, float]:
    """The test that suits a data set's design unless another is asked for, and the overlap that it assumes."""
    if (test := choose(test, ["auto", *TESTS], "test")) == "auto":
        test = "corrected" if sheet.sampling.design == "resampling" else "paired"
    return TESTS[test], sheet.overlap if test == "corrected" else 0.0


def comparison_frame(scores: Scores, baselines: Mapping[str, str], test: str = "auto") -> pd.DataFrame:
    """A row for each data set and compared method. Holm's correction runs over all the rows."""
    cases, results, signed = [], [], []
    for sheet, (a, b) in product(scores.sheets, baselines.items()):
        pair = [scores.methods.index(method) for method in (a, b) if method in scores.methods]
        if len(pair) < 2 or not sheet.planned[0, pair].all():
            continue
        name, overlap = named_test(sheet, test)
        own, other = sheet.values[:, pair].T
        results.append(result := statistics.paired(own, other, overlap))
        signed.append((result.p, np.sign(result.difference)))
        if name == TESTS["wilcoxon"] and not math.isnan(result.p):
            signed[-1] = statistics.wilcoxon(statistics.differences(own, other))
        lacking = sheet.lacking[:, pair]
        cases.append((sheet.dataset, a, b, name, overlap, (lacking & ~lacking[:, ::-1]).sum(axis=0)))
    adjusted = statistics.holm([p for p, _ in signed])
    # Holm's procedure stopped at this level, so it is the one that an unresolved difference must reach.
    level = ALPHA / max(int((adjusted >= ALPHA).sum()), 1)
    records = []
    for (*keys, name, overlap, lost), result, (p, side), p_holm in zip(
        cases, results, signed, adjusted, strict=True
    ):
        verdict, needed = _verdict(result, p_holm, side, lost, scores.lower_is_better), math.nan
        if verdict == "unresolved" and name != TESTS["wilcoxon"]:
            enough = statistics.replications_needed(result.difference, result.sd, overlap, level)
            needed = max(enough, result.pairs + 1)
        counts = (result.below, result.ties, result.above)[:: -1 if scores.lower_is_better is False else 1]
        interval = result.difference, result.lower, result.upper, result.se
        records.append(
            (scores.metric, *keys, *interval, p, p_holm, *counts, result.pairs, name, verdict, needed)
        )
    return pd.DataFrame(records, columns=_COLUMNS)


def _verdict(
    result: Paired, p_holm: float, side: float, lost: np.ndarray, lower_is_better: bool | None
) -> str:
    """`lost` counts, for the method and for its baseline, the values lacking that the other may have."""
    ahead = int((result.difference < 0) != lower_is_better)
    if lost.any() and (lower_is_better is None or result.ties == result.pairs or lost[ahead]):
        return "incomplete"
    if math.isnan(p_holm):
        return "untested"
    if result.ties == result.pairs:
        return "identical"
    # Ranks can lie on one side while the mean lies on the other.
    if p_holm >= ALPHA or side != np.sign(result.difference):
        return "unresolved"
    if lower_is_better is None:
        return "lower" if result.difference < 0 else "higher"
    return ("better", "worse")[ahead]


def printed_rows(scores: Scores, frame: pd.DataFrame) -> list[dict]:
    """The rows that hold a comparison, each with its difference and interval as text, to its data set's decimals."""
    rows = []
    for _, part in frame.dropna(subset="pairs").groupby("dataset", sort=False):
        places = shared_places(part["difference_se"], part["difference"], scores.digits)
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


def against(scores: Scores, frame: pd.DataFrame) -> str:
    return (
        scores.labels(frame["baseline"].iloc[0])
        if frame["baseline"].nunique() == 1
        else "each method's baseline"
    )


def row_names(scores: Scores, frame: pd.DataFrame) -> dict[str, str]:
    """What to call each compared method: with its baseline, unless all have the same."""
    alike, name = frame["baseline"].nunique() == 1, scores.labels
    return {
        a: name(a) if alike else f"{name(a)} − {name(b)}" for a, b in frame[["method", "baseline"]].values
    }


def _outlook(needed: float) -> str:
    if math.isnan(needed):
        return ""
    return (
        f" ({'data' if math.isinf(needed) else '>1M' if needed > _MOST_REPLICATIONS else rounded_up(needed)})"
    )


def comparison_layout(scores: Scores, frame: pd.DataFrame) -> TableLayout:
    several = len(scores.sheets) > 1
    # With one comparison for each data set, the data sets make the rows.
    single = several and frame["method"].nunique() == 1
    names, rows = row_names(scores, frame), []
    stub, heads = row_heads(scores) if single else (("Method",), {})
    for row in printed_rows(scores, frame):
        head = heads.get(row["dataset"], [Entry(names[row["method"]])])
        counts = f"{row['wins']}/{row['ties']}/{row['losses']}"
        figures = row["shown"], row["interval"], p_value(row["p_holm"]), counts, str(row["pairs"])
        entries = *head, *map(number, figures), Entry(row["verdict"] + _outlook(row["needed"]))
        rows.append(Row(entries, scores.labels(row["dataset"]) if several and not single else ""))
    subject = f"of {names[frame['method'].iloc[0]]} " if single else ""
    where = "" if several else f" on {scores.labels(scores.sheets[0].dataset)}"
    title = f"{scores.label}{where}: paired difference {subject}from {against(scores, frame)}{scores.caveat}"
    header = *stub, "Difference", "95% interval", "Holm p", "W/T/L", "Pairs", "Verdict"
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
    return TableLayout(title, header, tuple(rows), tuple(notes), stub=len(stub))


def tally_layout(scores: Scores, frame: pd.DataFrame) -> TableLayout:
    """The verdicts counted over data sets, for a study too wide to read row by row."""
    order = "better", "lower", "unresolved", "worse", "higher", "identical", "incomplete", "untested"
    verdicts = [verdict for verdict in order if (frame["verdict"] == verdict).any()]
    counts = pd.crosstab(frame["method"], frame["verdict"])[verdicts]
    rows = [(name, *counts.loc[method].tolist()) for method, name in row_names(scores, frame).items()]
    title = f"{scores.label} against {against(scores, frame)}: data sets by verdict{scores.caveat}"
    return plain_layout(
        title, ("Method", *map(str.capitalize, verdicts)), rows, describe_tests(scores, frame)
    )


def name_tests(scores: Scores, frame: pd.DataFrame) -> list[str]:
    """Sentences that name each data set's test, and say what it holds for."""
    used = frame.groupby("test", sort=False)["dataset"].unique()
    if len(used) == 1:
        notes = [f"Test: {used.index[0]}."]
    else:
        fewer, more = sorted(used.index, key=lambda name: len(used[name]))
        notes = [
            f"Tests: {fewer} on {listing(list(map(scores.labels, used[fewer])), 8)}; {more} on the others."
        ]
    notes += sampling_notes(scores)
    uncorrected = set(frame.loc[frame["test"] != TESTS["corrected"], "dataset"])
    for design, limit in (("fixed", "for one fixed split"), ("resampling", "for these very rows")):
        names = [
            scores.labels(s.dataset)
            for s in scores.sheets
            if s.sampling.design == design and s.dataset in uncorrected
        ]
        if names and frame["p"].notna().any():
            where = "" if len(names) == len(scores.sheets) else f" on {listing(names)}"
            notes.append(f"Tests and intervals{where} hold {limit} only.")
    return notes


def describe_tests(scores: Scores, frame: pd.DataFrame) -> list[str]:
    notes = name_tests(scores, frame)
    if (frame["test"] == TESTS["wilcoxon"]).any():
        notes.append(
            "Intervals are the paired t-test's, and a verdict needs the mean to agree with the ranks."
        )
    if (tested := frame["p"].count()) > 1:
        notes.append(
            f"Verdicts and p, but not intervals, have Holm's correction for {count(tested, 'comparison')}."
        )
    if (frame["verdict"] == "incomplete").any():
        notes.append(f"“incomplete”: {INCOMPLETE}.")
    return notes
