"""What the tables show, in sentences that claim no more than the tests do."""

import math
from collections.abc import Sequence

import pandas as pd

from sweeps.summary.names import listing
from sweeps.summary.printing.digits import count, fixed
from sweeps.summary.scores import Scores
from sweeps.summary.source import Source
from sweeps.summary.statistics import ALPHA
from sweeps.summary.tables.analysis import Analysis
from sweeps.summary.tables.comparisons import printed_rows, rounded_up
from sweeps.summary.tables.published import NOT_REPRODUCED, published_places
from sweeps.summary.tables.ranking import telling_ranking

_MOST_SENTENCES = 6


def findings(source: Source, analyses: Sequence[Analysis]) -> list[str]:
    """The first ranked metric speaks for the study. Published figures are checked on every metric."""
    sentences = [*progress(source), *_failures(analyses[0].means)]
    sentences += [sentence for analysis in analyses for sentence in replication(analysis)]
    if main := next((analysis for analysis in analyses if len(analysis.comparisons)), None):
        sentences += _ranks(main.scores) + _comparisons(main.scores, main.comparisons)
    return sentences


def progress(source: Source) -> list[str]:
    if source.finished:
        return []
    cure = (
        "It is still running."
        if source.store.is_running()
        else "Run it again into the same folder to finish."
    )
    return [
        f"This run is unfinished: {len(source.selected):,} of {source.planned:,} replications, counted over data "
        f"sets and methods, have their whole grid. The others are left out. {cure}"
    ]


def replication(analysis: Analysis) -> list[str]:
    """Whether our intervals exclude the published differences."""
    frame = analysis.frame
    if "excludes_published" not in frame:
        return []
    sentences = []
    for row in printed_rows(frame):
        if pd.isna(row["excludes_published"]):
            continue
        theirs = fixed(row["published_difference"], published_places(frame), signed=True)
        claim = (
            f"The published difference in {analysis.scores.label} of {row['method']} from {row['baseline']}"
        )
        claim += f" on {row['dataset']}, {theirs},"
        ours = f"our 95% interval, {row['interval']},"
        resolved = not row["lower"] <= 0 <= row["upper"]
        if row["excludes_published"]:
            same = resolved and row["difference"] * row["published_difference"] > 0
            aside = ", though it has the same sign" if same else ""
            sentences.append(f"{claim} is {NOT_REPRODUCED}: {ours} excludes it{aside}.")
        else:
            aside = "and excludes zero" if resolved else "but includes zero too"
            sentences.append(f"{claim} is compatible with ours: {ours} includes it, {aside}.")
    return sentences


def _failures(means: pd.DataFrame) -> list[str]:
    if not means["failed_cells"].any():
        return []
    methods = listing(list(means.loc[means["failed_cells"] > 0, "method"].unique()))
    sentence = (
        f"{count(means['failed_cells'].sum(), 'cell')} of {methods} failed, and tuning passed over them."
    )
    if lost := means["failed"].sum():
        sentence += (
            f" In {count(lost, 'replication')} every cell failed; leaving those out may flatter a method."
        )
    return [sentence]


def _ranks(scores: Scores) -> list[str]:
    found = telling_ranking(scores)
    if found is None:
        return []
    best, *others = found.order
    across = f"Across {found.test.blocks} independent data sets"
    if found.test.p >= ALPHA:
        return [
            f"{across}, ranks by {scores.label} do not tell the methods apart (Friedman's {found.describe_test()})."
        ]
    close = [found.methods[i] for i in others if not found.differs(best, i)]
    lead = (
        f"Its lead over {listing(close, 8)} is unresolved."
        if close
        else "It is resolved from every other method."
    )
    return [
        f"{across}, {found.methods[best]} has the best mean rank by {scores.label}, "
        f"{found.test.mean_ranks[best]:.2f} (Friedman's {found.describe_test()}). {lead}"
    ]


def _comparisons(scores: Scores, frame: pd.DataFrame) -> list[str]:
    if (frame["verdict"] == "untested").all():
        return ["No difference can be tested: that takes at least two replications whose results vary."]
    if len(frame) <= _MOST_SENTENCES:
        return [_one(scores, row) for row in printed_rows(frame)]
    if len(scores.sheets) == 1:
        return [
            f"By {scores.label} against {baseline}, {verdict}: {listing(list(part['method']), 20)}."
            for (baseline, verdict), part in frame.groupby(["baseline", "verdict"])
        ]
    sentences, silent = [], []
    for (method, baseline), part in frame.groupby(["method", "baseline"], sort=False):
        verdicts = part.groupby("verdict")["dataset"].agg(list)
        resolved = [
            f"{verdict}{'' if i else f' than {baseline}'} on {_some(verdicts[verdict])}"
            for i, verdict in enumerate(verdicts.index.intersection(["better", "worse", "lower", "higher"]))
        ]
        others = [
            f"{verdict} on {len(verdicts[verdict])}"
            for verdict in verdicts.index.intersection(["identical", "unresolved", "untested"])
        ]
        if resolved:
            rest = f"; {listing(others)}" if others else ""
            sentences.append(f"By {scores.label}, {method} is {listing(resolved)}{rest}.")
        else:
            silent.append(method)
    if silent:
        sentences.append(
            f"No difference in {scores.label} from the baseline is resolved for {listing(silent, 20)}."
        )
    return sentences


def _some(datasets: list[str]) -> str:
    return datasets[0] if len(datasets) == 1 else count(len(datasets), "data set")


def _one(scores: Scores, row: dict) -> str:
    method, baseline, verdict, where = row["method"], row["baseline"], row["verdict"], f"On {row['dataset']}"
    if verdict == "untested":
        return (
            f"{where}, {method} cannot be tested against {baseline} ({count(row['pairs'], 'complete pair')})."
        )
    if verdict == "identical":
        return f"{where}, {method} and {baseline} have the same {scores.label} in every replication."
    figures = f"{scores.label} {row['shown']}, 95% interval {row['interval']}"
    if verdict != "unresolved":
        return f"{where}, {method} is {verdict} than {baseline}: {figures}."
    if not row["lower"] <= 0 <= row["upper"]:
        figures += ", which does not survive Holm's correction"
    if math.isinf(row["needed"]):
        cure = "More replications are unlikely to resolve it."
    else:
        needed = rounded_up(row["needed"])
        about = "about " if needed[0].isdigit() else ""
        cure = f"A difference of that size takes {about}{needed} replications to resolve."
    return f"{where}, the difference of {method} from {baseline} is unresolved: {figures}. {cure}"
