"""Diagnostics and afterthoughts, against plain loops over the cells."""

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.linear_model import SGDRegressor
from sklearn.metrics import max_error, mean_absolute_error
from sklearn.tree import DecisionTreeRegressor

from ssrmodels import SVR, GridCV, RandomCV
from sweeps import Metric, Sweep, SweepError, synthetic
from tests.sweeps.summary.scripted import GRID, luck, run


def test_choices_count_the_selected_values(fitted):
    choices = fitted.choices()
    own = choices.query("method == 'SVR' and dataset == 'noisy' and parameter == 'C'")
    chosen = fitted.selected.query("method == 'SVR' and dataset == 'noisy'")["C"]
    assert list(own["value"]) == [0.25, 1, 4, 16]
    assert list(own["count"]) == [(chosen == value).sum() for value in own["value"]]
    assert (choices.groupby(["dataset", "method", "parameter"])["count"].sum() == 5).all()


@pytest.mark.parametrize(
    ("error", "widen", "words"),
    [
        (lambda cell: 1 / cell.C, "up", "above 64"),
        (lambda cell: cell.C, "down", "below 0.25"),
        (lambda cell: cell.C ** (1 - 2 * (cell.replication % 2)), "both", "below 0.25, above 64"),
        (lambda cell: 1 + abs(cell.C - 4), "", "0%"),
    ],
)
def test_a_crowded_edge_says_which_way_to_widen(made, error, widen, words):
    table = made(None, {"A": {"C": [0.25, 1, 4, 16, 64], "sigma2": [1, 2, 4]}}, 2, error).tuning()
    frame = table.frame.set_index("parameter")
    assert frame.loc["C", "widen"] == widen
    assert words in str(table)
    # The width makes no difference here, so its ties all went to one edge, which is no reason to widen.
    assert frame.loc["sigma2", ["most_chosen", "at_highest", "widen"]].tolist() == [4, 0, ""]


@pytest.mark.parametrize(
    ("grid", "error", "widen"),
    [
        ({"nu": [0.25, 0.5, 1]}, lambda cell: 2 - cell.nu, ""),
        ({"C": [0.25, 0.5, 1]}, lambda cell: 2 - cell.C, "up"),
        ({"other": [0.25, 0.5, 1.0]}, lambda cell: 2 - cell.other, ""),
        ({"other": [1, 3, 5]}, lambda cell: cell.other, ""),
        ([{"C": [1], "other": ["x"]}, {"C": [2, 4, 8], "other": ["y"]}], lambda cell: cell.C, ""),
        ([{"C": [1], "other": ["x"]}, {"C": [2, 4, 8]}], lambda cell: 1 / cell.C, "up"),
        ([{"other": ["x"]}, {"C": [2, 4, 8]}], lambda cell: 1 if cell.other else 8 / cell.C, ""),
    ],
)
def test_advice_is_right_or_absent(made, grid, error, widen):
    assert made(None, {"A": grid}, 2, error).tuning().frame["widen"].tolist() == [widen]


def test_the_rule_moves_only_what_is_known_to_regularise(made):
    def error(cell):
        return 1 + 0.001 * (cell.other == 0) + 0.001 / cell.C

    methods = {"A": {"C": [1, 4], "other": [0, 1]}, "B": {"other": [0, 1]}}
    results = made(None, methods | {"list": [{"nu": [0.1]}, {"C": [2, 4]}]}, 2, error)
    ruled = results.one_standard_error()
    assert ruled.selected[["C", "other"]].fillna(-1).values.tolist()[::2] == [[1, 1], [-1, 1], [2, -1]]
    assert "but not for B" in " ".join(str(ruled.means()).split())
    with pytest.raises(SweepError, match="which way"):
        results.subset(methods="B").one_standard_error()


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Random draws, a list of grids, and each method's own loss, of which one is negative."""
    draws = {"C": loguniform(0.01, 100), "sigma2": loguniform(0.01, 10)}
    grids = [
        {"kernel": ["linear"], "C": [1, 4]},
        {"C": [0.1, 1, 10], "sigma2": [0.1, 1], "degree": [2, 3, 4]},
    ]
    methods = {
        "random": RandomCV(SVR(), draws, n_iter=30, scoring="mae"),
        "list": GridCV(SVR(), grids),
        "own": GridCV(SVR(), {"C": [0.1, 1, 10], "degree": [2, 3, 4]}, scoring=lambda y, p: abs(y - p) - 9),
    }
    sweep = Sweep({"sine": synthetic("sine", rows=30)}, methods, 4, 3)
    return run(sweep, tmp_path_factory.mktemp("drawn"))


@pytest.mark.parametrize(("method", "loss"), [("random", "cv_mae"), ("own", "cv_loss")])
def test_the_rule_follows_each_methods_loss(drawn, method, loss):
    axes = drawn.manifest["methods"][method]["axes"]
    for row in drawn.one_standard_error().selected.query("method == @method").itertuples():
        cells = drawn.cells.query("method == @method and replication == @row.replication")
        best = cells.loc[cells[loss].idxmin()]
        near = cells[cells[loss] <= best[loss] + best[f"{loss}_se"]].to_dict("records")
        assert (
            row.point == min(near, key=lambda c: [a["values"].index(c[a["column"]]) for a in axes])["point"]
        )


def test_draws_and_lists_of_grids_have_their_tables_and_plots(drawn):
    frame = drawn.tuning().frame
    assert not frame.query("method == 'random' or parameter == 'degree'")["widen"].any()
    counts = drawn.choices().query("method == 'list'").groupby("parameter")["count"].sum()
    assert counts["C"] == counts["kernel"] + counts["sigma2"] == 4
    dots = drawn.plot.heatmap("random", "C", "sigma2").axes[0].collections[0]
    means = drawn.cells.query("method == 'random'").groupby(["C", "sigma2"])["mse"].mean().reset_index()
    np.testing.assert_allclose(sorted(np.c_[dots.get_offsets(), dots.get_array()].tolist()), means)
    image = drawn.plot.heatmap("list", "C", "sigma2").axes[0].collections[0].get_array()
    assert image.mask.all(axis=0).tolist() == [False, False, True, False]


def test_another_librarys_parameters_keep_their_names_and_types(tmp_path):
    methods = {
        "line": GridCV(SGDRegressor(), {"loss": ["huber", "squared_error"], "fit_intercept": [False, True]}),
        "tree": GridCV(DecisionTreeRegressor(), {"max_features": [1, 1.0], "max_depth": [1, None]}),
    }
    results = run(Sweep({"sine": synthetic("sine", rows=30)}, methods, 2, 2), tmp_path)
    assert "fit_intercept" in str(results.tuning())
    choices = results.choices()
    assert set(choices["parameter"]) == {"loss", "fit_intercept", "max_features", "max_depth"}
    assert {str(value) for value in choices.query("parameter == 'max_features'")["value"]} == {"1", "1.0"}
    assert len(results.gap().frame) == 2


def test_nothing_lies_below_zero(made):
    row = made(None, {"A": {"nu": [0.5, 0.1, 0.0]}}, 2, lambda cell: 1 + cell.nu).tuning().frame.iloc[0]
    assert (row["at_lowest"], row["widen"]) == (1, "")


@pytest.mark.parametrize(("metric", "sign"), [("mse", 1), ("r", -1)])
@pytest.mark.parametrize("replications", [2, 5])
def test_the_fixed_cell_is_chosen_without_the_replication_it_is_scored_on(made, metric, sign, replications):
    def error(cell):
        if (cell.replication, cell.C, cell.sigma2) == (0, 4, 4):
            raise RuntimeError("no")
        return np.exp(2 * luck(*vars(cell).values()))

    results = made({"d": {}, "e": {}}, {"A": GRID, "B": {"C": GRID["C"]}}, replications, error)
    frame = results.gap(metric).frame
    assert len(frame) == 4
    for row in frame.itertuples():
        cells = results.cells.query("dataset == @row.dataset and method == @row.method")
        values = cells.pivot(index="replication", columns="point", values=metric).dropna(axis=1)
        fixed = [values.loc[r, (sign * values.drop(r).mean()).idxmin()] for r in values.index]
        assert row.fixed == pytest.approx(np.mean(fixed))
        assert row.difference == pytest.approx(row.tuned - row.fixed)


def test_the_one_standard_error_rule_takes_the_most_regularised_cell_within_reach(fitted):
    ruled = fitted.one_standard_error()
    axes = fitted.manifest["methods"]["SVR"]["axes"]
    for row in ruled.selected.query("method == 'SVR'").itertuples():
        cells = fitted.cells.query(
            "method == 'SVR' and dataset == @row.dataset and replication == @row.replication"
        )
        best = cells.loc[cells["cv_mse"].idxmin()]
        near = cells[cells["cv_mse"] <= best["cv_mse"] + best["cv_se"]].to_dict("records")
        first = min(near, key=lambda cell: [axis["values"].index(cell[axis["column"]]) for axis in axes])
        assert (row.C, row.sigma2, row.mse) == (first["C"], first["sigma2"], first["mse"])
    assert (ruled.selected["point"] != fitted.selected["point"]).any()
    assert ruled.selected.dtypes.equals(fitted.selected.dtypes)
    assert "one-standard-error rule" in str(ruled.table())


def test_a_metric_added_afterwards_equals_one_scored_in_the_run(fitted):
    later = fitted.with_metric("again", mean_absolute_error)
    np.testing.assert_allclose(later.selected["again"], fitted.selected["mae"])
    np.testing.assert_allclose(later.table("again").frame["p"], fitted.table("mae").frame["p"])
    upside_down = fitted.with_metric("worst", Metric(max_error, lower_is_better=False)).means("worst").frame
    assert set(upside_down.loc[upside_down["best"], "method"]) == {"constant"}
    assert "again" not in fitted.selected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.with_metric("MSE", max_error), "taken"),
        (
            lambda r: r.with_metric("m", lambda y, p: 1 / 0),
            "'m' failed for .* replication .*: division by zero",
        ),
        (lambda r: r.one_standard_error().with_metric("m", max_error), "predictions are not stored"),
        (lambda r: r.with_metric("m", max_error).one_standard_error().means("m"), "only the selected"),
        (lambda r: r.gap("seconds"), "only the selected"),
    ],
)
def test_what_cannot_be_added_afterwards_is_refused(fitted, call, message):
    with pytest.raises(SweepError, match=message):
        call(fitted)
