"""Mean ranks across data sets. Those of a family, or with the same samples, are not independent and count once."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from ssrmodels.core.arrays import Flags, Floats
from ssrmodels.core.names import listing
from sweeps.errors import SweepError, choose
from sweeps.summary import statistics
from sweeps.summary.printing.digits import fixed, p_value
from sweeps.summary.printing.layout import Entry, Row, TableLayout, number
from sweeps.summary.printing.table import Table
from sweeps.summary.scores import Scores, ScoreSheet
from sweeps.summary.statistics import ALPHA

# With fewer independent data sets, a rank test can hardly reject anything.
ENOUGH_DATA_SETS = 4


class NoRanksError(SweepError):
    """The results are too few to rank."""


@dataclass(frozen=True)
class Ranking:
    """Methods run from the best mean rank to the worst. `differs[i, j]` is whether i is resolved as better.

    That is by Nemenyi's `critical_difference`, unless there are Wilcoxon's `p_holm` for each pair.
    """

    methods: list[str]
    mean_ranks: Floats
    blocks: int
    statistic: float
    p: float
    differs: Flags
    critical_difference: float
    p_holm: Floats | None
    notes: list[str]

    def describe_test(self) -> str:
        p = p_value(self.p)
        return (
            f"χ²({len(self.methods) - 1}) = {self.statistic:.1f}, p {f'< {p[1:]}' if '<' in p else f'= {p}'}"
        )


def ranking(scores: Scores, test: str = "nemenyi", least: int = 2) -> Ranking:
    test, lower = choose(test, ["nemenyi", "wilcoxon"], "test of ranks"), scores.lower_is_better
    if lower is None:
        raise NoRanksError(
            f"Neither end of {scores.metric} is better, so it is never ranked. Choose another metric."
        )
    ranks = np.array([sheet.ranks(lower) for sheet in scores.sheets])
    present = np.isfinite(ranks).any(axis=0)
    whole = np.isfinite(ranks[:, present]).all(axis=1)
    sheets = [sheet for sheet, kept in zip(scores.sheets, whole, strict=True) if kept]
    block = _blocks(sheets)
    if (blocks := len(set(block))) < least or present.sum() < 2:
        raise NoRanksError(
            "Ranks need results of two methods on two independent data sets, a family counting once. "
            f"These results have {present.sum()} on {blocks}. Use the paired comparisons."
        )
    within = pd.DataFrame(ranks[whole][:, present]).groupby(block).mean().to_numpy()
    ranked = np.array([statistics.ranks(row) for row in within])
    order = np.argsort(ranked.mean(axis=0), kind="stable")
    columns, means = np.flatnonzero(present)[order], ranked.mean(axis=0)[order]
    statistic, p = statistics.friedman(ranked)
    critical = statistics.critical_difference(*ranked.shape)
    differs, p_holm = (means - means[:, None] > critical) & (p < ALPHA), None
    if test == "wilcoxon":
        p_holm, side = _signed_ranks(sheets, block, columns, lower)
        differs = (p_holm < ALPHA) & (side < 0)
    left_out = [method for method, has in zip(scores.methods, present, strict=True) if not has]
    left_out += [sheet.dataset for sheet in scores.sheets if sheet not in sheets]
    notes = {
        "A family, or data sets with the same samples, count once.": blocks < len(sheets),
        "With so few data sets, p is a rough approximation.": blocks < 6,
        "A method ranks below those with fewer failed, undefined or infinite results.": any(
            sheet.lost.any() for sheet in sheets
        ),
        f"Left out for lack of results: {listing(list(map(scores.labels, left_out)))}.": left_out,
    }
    methods, said = [scores.methods[i] for i in columns], [note for note, holds in notes.items() if holds]
    return Ranking(methods, means, blocks, statistic, p, differs, critical, p_holm, said)


def _blocks(sheets: list[ScoreSheet]) -> np.ndarray:
    """A number for each data set, which it shares with those that it is not independent of."""
    block = np.arange(len(sheets))
    for (i, one), (j, other) in combinations(enumerate(sheets), 2):
        if one.family == other.family or one.sampling.mark == other.sampling.mark:
            block[block == block[j]] = block[i]
    return block


def _signed_ranks(
    sheets: list[ScoreSheet], block: np.ndarray, columns: np.ndarray, lower: bool
) -> tuple[Floats, Floats]:
    """For each pair of methods, Holm's p and the side: negative if the first is better."""

    def relative(sheet: ScoreSheet, pair: list[int]) -> float:
        """Data sets have their own units, so a difference is a share of the two means: between -1 and 1."""
        lost, values = sheet.lost[:, pair].sum(axis=0), sheet.values[:, pair]
        if lost[0] != lost[1]:
            return np.sign(lost[0] - lost[1])
        a, b = values[np.isfinite(values).all(axis=1)].sum(axis=0) * (1 if lower else -1)
        return statistics.differences([a], [b])[0] / (abs(a) + abs(b) or 1)

    p, side = np.ones((2, len(columns), len(columns)))
    upper = np.triu_indices(len(columns), 1)
    for i, j in zip(*upper, strict=True):
        shares = pd.Series([relative(sheet, [columns[i], columns[j]]) for sheet in sheets])
        p[i, j], side[i, j] = statistics.wilcoxon(shares.groupby(block).mean().to_numpy())
    p[upper] = statistics.holm(p[upper])
    return p, side


def telling_ranking(scores: Scores) -> Ranking | None:
    """The ranking, if it is worth showing unasked."""
    try:
        return ranking(scores, least=ENOUGH_DATA_SETS)
    except NoRanksError:
        return None


def rank_table(scores: Scores, found: Ranking) -> Table:
    figures = {"method": found.methods, "mean_rank": found.mean_ranks, "worse_than_best": found.differs[0]}
    test = {"data_sets": found.blocks, "friedman": found.statistic, "p": found.p}
    frame = pd.DataFrame({"metric": scores.metric} | figures | test)
    header: tuple[str, ...] = ("Method", "Mean rank", "Against the best")
    if found.p_holm is None:
        frame["critical_difference"] = found.critical_difference
        pairs = f"Nemenyi's critical difference at 5%: {found.critical_difference:.2f}."
    else:
        frame["p_holm"], header = [np.nan, *found.p_holm[0, 1:]], (*header, "Holm p")
        pairs = "Wilcoxon's signed-rank test of relative differences, with Holm's correction over all pairs."
    rows = []
    for row in frame.to_dict("records"):
        best = row["mean_rank"] == found.mean_ranks[0]
        verdict = "worse" if row["worse_than_best"] else "" if best else "unresolved"
        p = [number(p_value(row["p_holm"]))] if "p_holm" in row else []
        name, rank = Entry(scores.labels(row["method"])), number(fixed(row["mean_rank"], 2), best)
        rows.append(Row((name, rank, Entry(verdict), *p)))
    notes = "Bold marks the best.", f"Friedman's test: {found.describe_test()}.", pairs, *found.notes
    title = f"{scores.label}: mean rank over {found.blocks} independent data sets{scores.caveat}"
    return Table(frame, (TableLayout(title, header, tuple(rows), notes),), scores.labels)
