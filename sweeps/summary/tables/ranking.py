"""Mean ranks across data sets. A family's members are not independent, so together they count once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.errors import SweepError
from sweeps.summary.names import listing
from sweeps.summary.printing.digits import fixed, p_value
from sweeps.summary.printing.layout import Entry, Layout, Row, number
from sweeps.summary.printing.table import Table
from sweeps.summary.scores import Scores
from sweeps.summary.statistics import ALPHA, Friedman, friedman, ranks

# With fewer independent data sets, a rank test can hardly reject anything.
ENOUGH_DATA_SETS = 4


class NoRanksError(SweepError):
    """The results are too few to rank."""


@dataclass(frozen=True)
class Ranking:
    methods: list[str]
    test: Friedman
    left_out: list[str]
    has_families: bool

    @property
    def order(self) -> np.ndarray:
        return np.argsort(self.test.mean_ranks, kind="stable")

    def describe_test(self) -> str:
        p = p_value(self.test.p)
        return f"χ²({len(self.methods) - 1}) = {self.test.statistic:.1f}, p {f'< {p[1:]}' if '<' in p else f'= {p}'}"

    def differs(self, better: int, worse: int) -> bool:
        gap = self.test.mean_ranks[worse] - self.test.mean_ranks[better]
        return self.test.p < ALPHA and gap > self.test.critical_difference


def ranking(scores: Scores) -> Ranking:
    """Within a data set, methods are ranked by their means over the replications that all of them have."""
    if scores.lower_is_better is None:
        raise NoRanksError(
            f"Neither end of {scores.metric} is better, so it is never ranked. Choose another metric."
        )
    present = np.any([np.isfinite(sheet.values).any(axis=0) for sheet in scores.sheets], axis=0)
    left_out = [method for method, has in zip(scores.methods, present, strict=True) if not has]
    families: dict[str, list[np.ndarray]] = {}
    for sheet in scores.sheets:
        values = sheet.values[:, present]
        values = values[np.isfinite(values).all(axis=1)]
        if values.size:
            losses = values.mean(axis=0) * (1 if scores.lower_is_better else -1)
            families.setdefault(sheet.family, []).append(ranks(losses))
        else:
            left_out.append(sheet.dataset)
    if len(families) < 2 or present.sum() < 2:
        raise NoRanksError(
            "Ranks need results of two methods on two independent data sets, a family counting once. "
            f"These results have {present.sum()} on {len(families)}. Use the paired comparisons."
        )
    test = friedman([np.mean(members, axis=0) for members in families.values()])
    methods = [method for method, has in zip(scores.methods, present, strict=True) if has]
    return Ranking(methods, test, left_out, any(len(members) > 1 for members in families.values()))


def telling_ranking(scores: Scores) -> Ranking | None:
    """The ranking, if it is worth showing unasked."""
    try:
        found = ranking(scores)
    except NoRanksError:
        return None
    return found if found.test.blocks >= ENOUGH_DATA_SETS else None


def rank_table(scores: Scores, found: Ranking) -> Table:
    test, order = found.test, found.order
    frame = pd.DataFrame(
        {
            "metric": scores.metric,
            "method": [found.methods[i] for i in order],
            "mean_rank": test.mean_ranks[order],
            "worse_than_best": [found.differs(order[0], i) for i in order],
            "data_sets": test.blocks,
            "friedman": test.statistic,
            "p": test.p,
            "critical_difference": test.critical_difference,
        }
    )
    least = test.mean_ranks.min()
    rows = tuple(
        Row(
            (Entry(method), number(fixed(rank, 2), rank == least), Entry(_against_best(rank == least, worse)))
        )
        for method, rank, worse in frame[["method", "mean_rank", "worse_than_best"]].itertuples(index=False)
    )
    notes = [
        "Bold marks the best.",
        f"Friedman's test: {found.describe_test()}.",
        f"Nemenyi's critical difference at 5%: {test.critical_difference:.2f}.",
    ]
    if found.has_families:
        notes.append("A family counts once, ranked by its members' mean ranks.")
    if test.blocks < 6:
        notes.append("With so few data sets, p is a rough approximation.")
    if found.left_out:
        notes.append(f"Left out for lack of results: {listing(found.left_out)}.")
    title = f"{scores.label}: mean rank over {test.blocks} independent data sets{scores.marks}"
    return Table(frame, (Layout(title, ("Method", "Mean rank", "Against the best"), rows, tuple(notes)),))


def _against_best(best: bool, worse: bool) -> str:
    return "" if best else "worse" if worse else "unresolved"
