"""What the tables show, in sentences that claim no more than the tests do."""

import json
import math
from collections.abc import Sequence
from hashlib import sha256

import pandas as pd

from ssrmodels.core.names import listing
from sweeps.errors import SweepError
from sweeps.store import Store
from sweeps.summary.printing.digits import count, fixed
from sweeps.summary.scores import Scores
from sweeps.summary.statistics import ALPHA
from sweeps.summary.tables.analysis import Analysis
from sweeps.summary.tables.comparisons import INCOMPLETE, RESOLVED, printed_rows, rounded_up
from sweeps.summary.tables.means import sampling_notes
from sweeps.summary.tables.published import NOT_REPRODUCED, published_places
from sweeps.summary.tables.ranking import telling_ranking
from sweeps.summary.view import UNIT, ResultsView

_MOST_SENTENCES = 6
_KEPT = "findings.json"


def findings(view: ResultsView, analyses: Sequence[Analysis]) -> list[str]:
    """The first ranked metric speaks for the study. Published figures are checked on every metric."""
    sentences = [*progress(view), *_failures(analyses[0]), *sampling_notes(analyses[0].scores)]
    sentences += [sentence for analysis in analyses for sentence in replication(analysis)]
    if main := next((analysis for analysis in analyses if len(analysis.comparisons)), None):
        sentences += _ranks(main.scores) + _comparisons(main.scores, main.comparisons)
    return sentences


def keep(view: ResultsView, store: Store, paragraphs: Sequence[str]) -> None:
    """Store a caller's findings, with the results that they were drawn from."""
    if (old := store.folder.read(_KEPT)) and not (
        old.startswith(b'{\n "findings": [') and b'"results": ' in old
    ):
        raise SweepError(
            f"{store.folder.describe(_KEPT)} holds something else, and was left alone. Move it away."
        )
    content = {"findings": list(paragraphs), "results": _state(view)}
    store.folder.write(_KEPT, json.dumps(content, indent=1, ensure_ascii=False).encode())


def kept(view: ResultsView) -> list[str]:
    """The stored findings, unless the results in view are no longer the ones that they speak of."""
    try:
        content = json.loads(view.parts[0].store.folder.read(_KEPT) or "")
        return content["findings"] if content["results"] == _state(view) else []
    except ValueError, KeyError, TypeError:
        return []


def _state(view: ResultsView) -> str:
    rows = view.selected[[*UNIT, "point", "cv_mse"]]
    return sha256(rows.to_csv(index=False, lineterminator="\n", float_format="%.9g").encode()).hexdigest()


def progress(view: ResultsView) -> list[str]:
    if view.finished:
        return []
    cure = (
        "It is still running."
        if any(part.store.is_running() for part in view.parts)
        else "Run it again into the same folder to finish."
    )
    return [
        f"This run is unfinished: {view.done} replications, counted over data "
        f"sets and methods, have their whole grid. The others are left out. {cure}"
    ]


def replication(analysis: Analysis) -> list[str]:
    """Whether our intervals exclude the published differences."""
    frame = analysis.frame
    if "excludes_published" not in frame:
        return []
    sentences = []
    for row in _spoken(analysis.scores, frame):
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


def _spoken(scores: Scores, frame: pd.DataFrame) -> list[dict]:
    """The comparisons, under their display names."""
    names = "dataset", "method", "baseline"
    return [row | {key: scores.labels(row[key]) for key in names} for row in printed_rows(scores, frame)]


def _failures(analysis: Analysis) -> list[str]:
    means, scores = analysis.means, analysis.scores
    sentences = []
    for column, noun, words in (
        ("failed_cells", "cell", "{count} of {methods} failed, and tuning passed over them."),
        ("failed", "replication", "In {count} of {methods}, every cell failed."),
        ("undefined", "replication", "{metric} is undefined in {count} of {methods}."),
        ("infinite", "replication", "{metric} is infinite in {count} of {methods}."),
    ):
        if total := means[column].sum():
            methods = listing(list(map(scores.labels, means.loc[means[column] > 0, "method"].unique())))
            sentences.append(words.format(count=count(total, noun), methods=methods, metric=scores.label))
    return sentences


def _ranks(scores: Scores) -> list[str]:
    found = telling_ranking(scores)
    if found is None:
        return []
    across, test = f"Across {found.blocks} independent data sets", f"Friedman's {found.describe_test()}"
    if found.p >= ALPHA:
        return [f"{across}, ranks by {scores.label} do not tell the methods apart ({test})."]
    best, *others = map(scores.labels, found.methods)
    close = [name for name, differs in zip(others, found.differs[0, 1:], strict=True) if not differs]
    lead = (
        f"Its lead over {listing(close, 8)} is unresolved."
        if close
        else "It is resolved from every other method."
    )
    return [
        f"{across}, {best} has the best mean rank by {scores.label}, {found.mean_ranks[0]:.2f} ({test}). {lead}"
    ]


def _comparisons(scores: Scores, frame: pd.DataFrame) -> list[str]:
    if (frame["verdict"] == "untested").all():
        return ["No difference can be tested: that takes at least two replications whose results vary."]
    if len(frame) <= _MOST_SENTENCES:
        return [_one(scores, row) for row in _spoken(scores, frame)]
    frame = pd.DataFrame(_spoken(scores, frame))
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
            for i, verdict in enumerate(verdicts.index.intersection(RESOLVED))
        ]
        others = [f"{verdict} on {len(verdicts[verdict])}" for verdict in verdicts.index.difference(RESOLVED)]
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
    if verdict == "incomplete":
        return f"{where}, {method} has no verdict against {baseline}: {INCOMPLETE}."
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
