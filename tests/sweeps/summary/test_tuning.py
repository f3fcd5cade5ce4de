"""Diagnostics and afterthoughts, against plain loops over the cells."""

import numpy as np
import pytest
from sklearn.metrics import max_error, mean_absolute_error

from sweeps import Metric, SweepError
from tests.sweeps.summary.scripted import GRID, luck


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
