"""Means, comparisons, published figures and ranks, against pandas, SciPy and statsmodels on the raw files."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score, root_mean_squared_error
from statsmodels.stats.multitest import multipletests

from sweeps import Metric, SweepError
from tests.sweeps.summary.scripted import GRID, bowl


def stored(results, table="selected"):
    return pd.read_parquet(results.store.folder.path(table))


def by_replication(results, metric="mse"):
    return stored(results).pivot(index=["dataset", "replication"], columns="method", values=metric)


def flowing(table):
    return " ".join(str(table).split())


def shifted(amounts, noise=0.01):
    """Makes each method's MSE 1 + its amount, give or take a noise of its own."""
    draws = {method: np.random.default_rng(i).normal(0, noise, 100) for i, method in enumerate(amounts)}
    return lambda cell: 1 + amounts[cell.method] + draws[cell.method][cell.replication]


def test_means_and_spreads_are_those_of_the_stored_rows(wide):
    expected = stored(wide).groupby(["dataset", "method"])["mse"].agg(["mean", "std", "sem", "count"])
    frame = wide.table("mse").frame.set_index(["dataset", "method"]).loc[expected.index]
    np.testing.assert_allclose(frame[["mean", "sd", "se", "n"]], expected)


def test_the_spread_is_labelled_as_which_it_is(made):
    results = made(replications=60)
    row = results.means().frame.iloc[0]
    for spread, name in (("se", "(Monte Carlo standard error)"), ("sd", "(standard deviation)")):
        assert name in str(results.means(spread=spread))
        assert f"{row['mean']:.4f} ({row[spread]:.4f})" in str(results.means(spread=spread))
    assert "(" not in str(results.means(spread="none"))


def test_each_metric_is_ranked_in_its_own_direction(made):
    results = made(error=shifted({"A": -0.99, "B": -0.8}, 0.001))
    table = results.table(["mse", "r", "ssr_sst"])
    best = table.frame[table.frame["best"]]
    assert best[["metric", "method"]].values.tolist() == [["mse", "A"], ["r", "A"]]
    compared = table.frame.dropna(subset="verdict")
    assert compared[["metric", "verdict", "wins", "losses"]].values.tolist() == [
        ["mse", "worse", 0, 6],
        ["r", "worse", 0, 6],
    ]
    lines = [
        line for line in results.means(["mse", "r", "ssr_sst"]).to_markdown().splitlines() if "| " in line
    ]
    assert [line.count("**") for line in lines[2:]] == [4, 0]
    with pytest.raises(SweepError, match="never ranked"):
        results.ranks("ssr_sst")


def test_comparisons_are_scipys_with_holm_over_the_table(made):
    results = made({"d": {}, "e": {}}, {"A": {}, "B": {}, "C": {}}, replications=10)
    frame, values = results.comparisons("mse", baseline="B").frame, by_replication(results)
    tests = [
        stats.ttest_rel(values.loc[row.dataset, row.method], values.loc[row.dataset, "B"])
        for row in frame.itertuples()
    ]
    assert list(frame["method"]) == ["A", "C", "A", "C"]
    np.testing.assert_allclose(frame[["lower", "upper"]], [test.confidence_interval() for test in tests])
    np.testing.assert_allclose(
        frame["p_holm"], multipletests([test.pvalue for test in tests], method="holm")[1]
    )
    assert (frame["wins"] + frame["losses"] == frame["pairs"]).all()


def test_repeated_splits_get_the_corrected_test_and_the_table_names_it(made):
    results = made({"real": {"design": "resampling", "hidden": 8}, "fresh": {"hidden": 8}}, replications=12)
    table, plain = results.comparisons(), results.comparisons(test="paired")
    ratios = table.frame["difference_se"] / plain.frame["difference_se"]
    np.testing.assert_allclose(ratios, [np.sqrt(1 + 12 * 4 / 16), 1])
    assert "corrected resampled t-test on real; paired t-test on the others" in flowing(table)
    assert "intervals on real hold for these very rows only" in flowing(plain)


def test_an_unresolved_difference_says_how_many_replications_would_resolve_it(made):
    error = shifted({"A": 0, "B": 0.004})
    few = made(error=error, replications=10)
    row = few.comparisons().frame.iloc[0]
    assert row["verdict"] == "unresolved"
    effect = abs(row["difference"]) / (row["difference_se"] * np.sqrt(10))
    assert row["needed"] == pytest.approx((2.8 / effect) ** 2, abs=3)
    assert re.search(r"unresolved: .* takes about [\d,]+ replications", few.findings()[0])
    splits = made({"d": {"design": "resampling"}}, error=error, replications=10)
    assert splits.comparisons().frame["needed"][0] == np.inf
    assert "More replications are unlikely" in splits.findings()[0]


def test_each_method_may_have_its_own_baseline(made):
    error = shifted({"A": 0, "B": 1, "C": 5, "D": 3})
    results = made(methods={name: {} for name in "ABCD"}, error=error, baseline={"B": "A", "D": "C"})
    frame = results.comparisons().frame
    assert frame[["method", "baseline", "verdict"]].values.tolist() == [
        ["B", "A", "worse"],
        ["D", "C", "better"],
    ]
    assert "D − C" in str(results.table())
    assert list(results.subset(methods=["D", "B"]).comparisons().frame["baseline"]) == ["D"]


@pytest.mark.parametrize(
    ("theirs", "excluded", "words"),
    [
        (0.9, True, "not reproduced under our reading"),
        (1.5, True, "though it has the same sign"),
        (1.1, False, "includes it, and excludes zero"),
    ],
)
def test_published_differences_are_held_against_our_interval(made, theirs, excluded, words):
    published = {"mse": {"d": {"A": [1.0, 0.0250], "B": [theirs, 0.0123]}}}
    results = made(error=shifted({"A": 0, "B": 0.1}), published=published)
    assert results.table().frame["excludes_published"].tolist() == [pd.NA, excluded]
    overview = flowing(results.overview())
    assert words in overview
    assert "1.0000 (0.0250)" in overview
    assert "refuted" not in overview


def test_failures_are_counted_and_pairs_are_complete(made):
    def error(cell):
        if cell.method == "B" and (cell.replication < 2 or cell.C == 64):
            raise RuntimeError(f"kkt {bowl(cell):.2e}")
        return bowl(cell)

    results = made(None, {"A": {}, "B": GRID}, error=error)
    row = results.table().frame.iloc[1]
    assert (row["n"], row["failed"], row["failed_cells"], row["pairs"]) == (4, 2, 2 * 6 + 4 * 2, 4)
    assert "Failed replications, left out: 2 of B" in flowing(results.table())
    assert results.failures().frame[["method", "cells", "replications"]].values.tolist() == [["B", 20, 6]]


def test_an_unfinished_run_is_marked_and_half_a_grid_is_not_tuned(unfinished):
    results = unfinished
    assert results.cells.query("method == 'B'")["replication"].max() == 3
    assert not results.finished
    assert results.table().frame[["n", "unfinished"]].values.tolist() == [[6, 0], [3, 3]]
    assert results.gap().frame["pairs"].tolist() == [6, 3]
    assert results.one_standard_error().selected["replication"].tolist() == [*range(6), *range(3)]
    for table in (results.table(), results.tuning(), results.gap(), results.failures()):
        assert all("unfinished run" in layout.title for layout in table.layouts)
    assert results.overview().startswith("This run is unfinished: 9 of 12")


def test_one_replication_has_no_error_and_no_verdict(made):
    results = made(replications=1)
    assert "from one replication" in results.overview()
    assert results.comparisons().frame["verdict"].tolist() == ["untested"]


def test_by_a_factor_the_replication_stays_the_unit(made):
    levels = [(sd, noise) for sd in (0.1, 0.2) for noise in ("uniform", "gaussian")]
    results = made(
        {f"{sd} {noise}": {"family": "f", "factors": {"sd": sd, "noise": noise}} for sd, noise in levels}
    )
    each = stored(results).groupby(["sd", "method", "replication"])["mse"].mean()
    frame = results.table("mse", by="sd").frame
    assert list(frame["dataset"]) == ["f sd=0.1"] * 2 + ["f sd=0.2"] * 2
    np.testing.assert_allclose(
        frame[["mean", "se", "n"]], each.groupby(["sd", "method"]).agg(["mean", "sem", "count"])
    )


def test_ranks_count_a_family_once(wide):
    rows = stored(wide)
    within = rows.groupby(["dataset", "method"])["mse"].mean().unstack().rank(axis=1)
    blocks = within.groupby(within.index.str.split().str[0]).mean()
    frame = wide.ranks().frame.set_index("method").loc[blocks.columns]
    assert set(frame["data_sets"]) == {11}
    np.testing.assert_allclose(frame["mean_rank"], blocks.rank(axis=1).mean())
    assert frame["p"].iloc[0] == pytest.approx(stats.friedmanchisquare(*blocks.to_numpy().T).pvalue)


def test_wilcoxons_test_within_a_data_set_is_scipys(made):
    results = made(replications=12)
    values = by_replication(results)
    row = results.comparisons(test="wilcoxon").frame.iloc[0]
    assert row["p"] == pytest.approx(stats.wilcoxon(values["B"], values["A"]).pvalue)


def test_ranks_that_disagree_with_the_mean_give_no_verdict(made):
    def error(cell):
        return 1 if cell.method == "A" else 500 if cell.replication == 0 else 0.5 + 0.01 * cell.replication

    row = made(replications=16, error=error).comparisons(test="wilcoxon").frame.iloc[0]
    assert (row["p"] < 0.05, row["verdict"]) == (True, "unresolved")


def test_wilcoxons_test_across_data_sets_takes_relative_differences(wide):
    names = ["LapRLS mean 4", "LapRLS mean 5", "LapRLS mean 6"]
    frame = wide.subset(methods=names).ranks(test="wilcoxon").frame
    means = stored(wide).groupby(["dataset", "method"])["mse"].mean().unstack()
    shares = [(means[a] - means[b]) / (means[a] + means[b]) for a, b in combinations(frame["method"], 2)]
    p = [stats.wilcoxon(share.groupby(share.index.str.split().str[0]).mean()).pvalue for share in shares]
    np.testing.assert_allclose(frame["p_holm"][1:], multipletests(p, method="holm")[1][:2])


def test_rmse_and_r2_are_scikit_learns(fitted):
    scored = fitted.with_metric("a", root_mean_squared_error).with_metric("b", Metric(r2_score, False))
    ours, theirs = (scored.table(names).frame for names in (["rmse", "r2"], ["a", "b"]))
    pd.testing.assert_frame_equal(ours.drop(columns="metric"), theirs.drop(columns="metric"))
    assert "R²" in str(fitted.gap("r2"))


def test_marks_digits_and_nested_rows(made):
    levels = [(noise, sd) for noise in ("flat", "bell") for sd in (0.1, 0.2)]
    datasets = {f"{n}{sd}": {"family": "f", "factors": {"noise": n, "sd": sd}} for n, sd in levels}
    error = shifted({"A": 0, "B": -0.5, "C": 1}, 1e-4)
    results = made(datasets | {"real": {}}, {name: {} for name in "ABC"}, 3, error)
    assert results.means(spread="none", digits=1, marks=True).to_markdown().splitlines()[2:9] == [
        "| Data set | noise | sd | A | B | C |",
        "| :--- | :--- | :--- | ---: | ---: | ---: |",
        "| f | flat | 0.1 | 1.0 | **0.5†** | 2.0‡ |",
        "|  |  | 0.2 | 1.0 | **0.5†** | 2.0‡ |",
        "|  | bell | 0.1 | 1.0 | **0.5†** | 2.0‡ |",
        "|  |  | 0.2 | 1.0 | **0.5†** | 2.0‡ |",
        "| real |  |  | 1.0 | **0.5†** | 2.0‡ |",
    ]


def test_learned_values_and_times_are_tabulated_like_metrics(fitted):
    frame = fitted.means(["fit_epsilon1", "seconds"]).frame
    tube = frame[frame["metric"] == "fit_epsilon1"]
    assert list(tube["method"]) == ["twin", "twin"]
    assert tube["mean"].iloc[1] > 3 * tube["mean"].iloc[0] > 0
    seconds = frame[frame["metric"] == "seconds"]
    assert (seconds["mean"] * 5).sum() == pytest.approx(stored(fitted, "timings")["seconds"].sum())
    assert re.search(r"Data set +sd +ε1 +ε2", fitted.overview())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.table("msee"), "no metric 'msee'. Did you mean 'mse'"),
        (lambda r: r.table(baseline="Z"), "no method 'Z'. Choose from 'A' or 'B'"),
        (lambda r: r.table(by="noise"), "no factor 'noise'"),
        (lambda r: r.table(spread="var"), "no spread 'var'"),
        (lambda r: r.table(test="sign"), "no test 'sign'"),
        (lambda r: r.subset(datasets=[]), "at least one data set"),
        (lambda r: r.subset(methods="A").comparisons(), "Nothing to compare"),
        (lambda r: r.means(digits=-1), "whole number"),
        (lambda r: r.with_labels({"Z": "z"}), "no name 'Z'"),
        (lambda r: r.with_labels({"A": "B"}), "same display name"),
        (lambda r: r.means().to_latex(label="a}b"), "only letters"),
        (lambda r: r.ranks(), "two independent data sets"),
        (lambda r: r.gap("n_support"), "ranked metric"),
    ],
)
def test_mistakes_are_named(plain, call, message):
    with pytest.raises(SweepError, match=message):
        call(plain)
