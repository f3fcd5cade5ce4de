"""Running again computes only what is missing, and ends with a clean run's results."""

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.tree import DecisionTreeRegressor

from ssrmodels import S3VR, SVR, GridCV, NuTWSVR, RandomCV
from sweeps import Metric, SweepError
from sweeps.store import Store
from tests.sweeps.sweeping import (
    Shifted,
    assert_equal_results,
    computed,
    content,
    drive,
    raw,
    run,
    sine,
    small,
    sql,
    svr,
)

TWIN = GridCV(NuTWSVR(), {"nu": [0.1, 0.5]}, scale="target")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def is_clean(out, tmp_path_factory):
    def check(sweep):
        clean = tmp_path_factory.mktemp("clean")
        run(sweep, clean)
        assert_equal_results(out, clean)
        assert computed(sweep, out) == 0

    return check


@pytest.mark.parametrize(
    ("settings", "new"),
    [
        ({"replications": 5}, 12),
        ({"methods": {"SVR": svr([16, 4.0, 1.0, 0.25])}}, 6),
        ({"methods": {"twin": TWIN, "SVR": svr()}}, 6),
        ({"data": {"second": sine, "sine": sine}}, 18),
        ({"methods": {"SVR": svr([0.25, 1, 2, 4])}, "replications": 4}, 14),
    ],
)
def test_an_extension_computes_only_its_new_cells(settings, new, out, is_clean):
    assert computed(small(), out) == 18
    before, sweep = content(out), small(**settings)
    forecast = sweep.dry_run(out)
    assert (forecast.kept, forecast.new, forecast.invalidated, forecast.refusal) == (18, new, 0, None)
    assert content(out) == before
    assert computed(sweep, out) == new
    assert raw(out, "timings").cells.sum() == 18 + new
    is_clean(sweep)


def test_a_finished_sweep_is_left_untouched(out):
    run(small(), out)
    before = content(out)
    assert len(run(small(), out).selected) == 3
    assert content(out) == before


def test_a_later_methods_columns_reach_every_file(out):
    run(small(), out)
    run(small(methods={"SVR": svr(), "twin": TWIN}), out)
    for table in ("cells", "selected"):
        for frame in (raw(out, table), sql(f"FROM '{out}/{table}/*.parquet'")):
            assert (frame.nu.notna() == (frame.method == "twin")).all()
            assert (frame.fit_epsilon1.notna() == (frame.method == "twin")).all()
            assert frame.C.dtype == float


def test_a_column_widens_to_hold_new_values(out, is_clean):
    for values, kind in (([1, 2], "int64"), ([1, 2, 2.5], "double"), ([1, 2, 2.5, "auto"], "string")):
        sweep = small(methods={"mean": GridCV(Shifted(), {"idle": values})}, replications=1)
        run(sweep, out)
        assert Store(out).schema("cells").field("idle").type == kind
        assert len(raw(out, "cells")) == len(values)
    is_clean(sweep)


def test_one_and_one_point_zero_differ_for_another_librarys_model(out):
    def trees(*values):
        return small(methods={"tree": GridCV(DecisionTreeRegressor(), {"max_features": values})})

    assert (computed(trees(1), out), computed(trees(1.0), out)) == (3, 3)
    assert computed(trees(1, 1.0), out) == 0
    assert raw(out, "cells").max_features.value_counts().to_dict() == {"1": 3, "1.0": 3}


def test_a_smaller_grid_selects_within_itself_and_deletes_nothing(out, is_clean):
    wide, narrow = small(methods={"SVR": svr([2**-6, 1, 4])}), small(methods={"SVR": svr([2**-6])})
    assert 2**-6 not in set(run(wide, out).selected.C)
    assert narrow.dry_run(out).inactive == 12
    # Each new winner lost before, so it has yet to get its predictions and its final fit.
    assert computed(narrow, out) == 3
    assert raw(out, "selected")[["C", "solver"]].to_numpy().tolist() == [[2**-6, "osqp"]] * 3
    assert raw(out, "cells").active.value_counts().to_dict() == {False: 12, True: 6}
    is_clean(narrow)
    assert computed(wide, out) == 0
    is_clean(wide)


def test_fewer_replications_methods_and_data_sets_keep_their_cells(out, is_clean):
    whole = small(data={"sine": sine, "second": sine}, methods={"SVR": svr(), "twin": TWIN})
    run(whole, out)
    assert computed(small(replications=2), out) == 0
    assert (len(raw(out, "selected")), len(raw(out, "cells"))) == (2, 48)
    is_clean(small(replications=2))
    with pytest.raises(SweepError, match="'twin'"):
        run(small(methods={"twin": GridCV(NuTWSVR(C1=7), TWIN.param_grid, scale="target")}), out)
    assert computed(whole, out) == 0
    is_clean(whole)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": {"SVR": svr(epsilon=0.2)}}, "epsilon was 0.1, and is now 0.2"),
        ({"methods": {"SVR": GridCV(SVR(), svr().param_grid, scale=True)}}, "scale was False"),
        ({"methods": {"SVR": GridCV(SVR(), {"C": [1]})}}, "the swept parameters"),
        ({"folds": 4}, "folds was 3, and is now 4"),
        ({"seed": 1}, "seed was 0, and is now 1.*\n.*--redo sine"),
        ({"solver": "osqp"}, "solver was 'auto'"),
    ],
)
def test_a_changed_definition_is_refused_and_nothing_is_touched(settings, message, out):
    run(small(), out)
    before = content(out)
    with pytest.raises(SweepError, match=message):
        run(small(**settings), out)
    assert content(out) == before


def test_one_more_c_in_an_svr_that_is_also_the_pilot(out, is_clean):
    def study(C):
        search = svr(C)
        semi = GridCV(S3VR(pilot=search), {"C2": [0.125, 1]})
        return small(methods={"SVR": search, "S3VR": semi, "twin": TWIN})

    run(study([1, 4]), out)
    old = raw(out, "cells")
    assert computed(study([4.0, 1.0]), out) == 0
    edited = study([1, 4, 16])
    forecast = edited.dry_run(out)
    assert (forecast.kept, forecast.new, forecast.invalidated) == (18, 12, 6)
    with pytest.raises(SweepError, match=r"'S3VR' \(pilot.*16.0.*\n.*add --redo S3VR \(") as caught:
        run(edited, out)
    assert forecast.refusal == str(caught.value)
    assert computed(edited, out, redo="S3VR") == 12
    (archive,) = (out / "archive").iterdir()
    assert raw(archive, "cells").equals(old.query("method == 'S3VR'").reset_index(drop=True))
    assert set(raw(archive, "predictions").method) == {"S3VR"}
    is_clean(edited)


def test_redoing_a_data_set_leaves_the_others(out, is_clean):
    run(small(data={"a": sine, "b": sine}), out)
    edited = small(data={"a": sine, "b": lambda rng: sine(rng.spawn(1)[0])})
    old = Store(out).inputs("b")["X"]
    with pytest.raises(SweepError, match="no name to --redo 'c'"):
        run(edited, out, redo="c")
    assert computed(edited, out, redo=["b"]) == 18
    assert Store(out).inputs("b")["X"] != old
    is_clean(edited)


@pytest.mark.parametrize("redo", ["all", "SVR"])
def test_a_new_seed_needs_every_cell_redone_by_either_name(redo, out, is_clean):
    run(small(), out)
    assert computed(small(seed=1), out, redo=redo) == 18
    is_clean(small(seed=1))


def test_a_metric_added_or_redone_is_computed_from_the_stored_predictions(out):
    def measured(function):
        return small(metrics={"mine": Metric(function)})

    run(small(), out)
    assert computed(measured(lambda y, p: np.abs(y - p).mean()), out) == 0
    np.testing.assert_allclose(raw(out, "selected").mine, raw(out, "selected").mae)
    squared = measured(lambda y, p: np.square(y - p).mean())
    with pytest.raises(SweepError, match="the metric 'mine'"):
        run(squared, out)
    assert computed(squared, out, redo="mine") == 0
    np.testing.assert_allclose(raw(out, "selected").mine, raw(out, "selected").mse)
    assert raw(next((out / "archive").iterdir()), "cells").eval("abs(mine - mae)").max() < 1e-12


def test_a_metric_added_later_is_never_taken_for_one_that_every_cell_has(out):
    run(small(), out)
    later = small(metrics={"mine": Metric(lambda y, p: np.abs(y - p).mean())}, show="mine")
    run(later, out)
    results = run(later.with_settings(replications=4), out)
    for needs_every_cell in (
        results.gap,
        results.one_standard_error().table,
        lambda: results.plot.heatmap("SVR"),
    ):
        with pytest.raises(SweepError, match=r"needs mine of every cell.*--redo all"):
            needs_every_cell()
    redone = run(later, out, redo="all")
    assert redone.gap().frame["fixed"].item() == pytest.approx(redone.gap("mae").frame["fixed"].item())


def test_failed_cells_are_retried_only_when_asked(out, is_clean, monkeypatch):
    def unlucky(work, units, commit):
        for unit in units:
            for number, cell in enumerate(unit.split()):
                commit(work.fail(cell, "the worker died") if number % 2 else work.run(cell))

    with monkeypatch.context() as patch:
        drive(patch, unlucky)
        run(small(), out)
    assert computed(small(), out) == 0
    assert small().dry_run(out, retry_failed=True).new == 9
    assert computed(small(), out, retry_failed=True) == 9
    is_clean(small())


def test_an_incomplete_grid_is_not_selected_and_the_rest_follows(out, is_clean, monkeypatch):
    def interrupted(work, units, commit):
        first, second, _ = units
        for block in (first, *second.split()[:4]):
            commit(work.run(block))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        drive(patch, interrupted)
        with pytest.raises(KeyboardInterrupt):
            run(small(), out)
    assert (len(raw(out, "cells")), raw(out, "selected").replication.tolist()) == (10, [0])
    edited = small(methods={"twin": TWIN, "SVR": svr([0.25, 1, 4, 16])})
    assert computed(edited, out) == 30 - 10
    is_clean(edited)


def test_another_built_in_loss_refits_only_the_newly_selected_cells(out, is_clean):
    wide = small(methods={"SVR": svr([2**-4, 0.25, 1, 4, 64])}, replications=8)
    before = run(wide, out).selected.point
    by_mae = wide.with_settings(scoring="mae")
    moved = by_mae.dry_run(out).new
    results = run(by_mae, out)
    assert 0 < moved == (results.selected.point != before).sum() == results.manifest["runs"][-1]["cells"]
    least = results.cells.groupby("replication").cv_mae.min()
    np.testing.assert_allclose(results.selected.cv_mae, least, rtol=2e-6)
    is_clean(by_mae)
    assert computed(wide, out) == 0


def test_a_loss_of_ones_own_needs_every_cell_and_is_then_checked(out, is_clean):
    def study(power):
        return small(metrics={"far": Metric(lambda y, p: np.mean(np.abs(y - p) ** power))}, scoring="far")

    run(small(), out)
    assert computed(study(1), out) == 18
    np.testing.assert_allclose(raw(out, "cells").cv_loss, raw(out, "cells").cv_mae)
    is_clean(study(1))
    with pytest.raises(SweepError, match="--redo SVR"):
        run(study(3), out)


def test_more_draws_and_another_grid_in_a_list_extend_a_sweep(out, is_clean):
    def study(draws, grids):
        drawn = RandomCV(SVR(), {"C": loguniform(0.1, 10), "sigma2": [0.1, 1.0]}, n_iter=draws)
        return small(methods={"drawn": drawn, "listed": GridCV(SVR(), grids)})

    grids = [{"C": [1, 4], "sigma2": [0.1]}, {"C": [2], "epsilon": [0.3]}]
    assert computed(study(4, grids[:1]), out) == 18
    assert computed(study(6, grids), out) == 9
    assert raw(out, "cells").query("method == 'listed'").sigma2.isna().sum() == 3
    is_clean(study(6, grids))


def test_cold_fits_are_timed_on_request_for_the_selected_cells_alone(out):
    run(small(), out)
    timed = small(time_fits=True)
    assert computed(timed, out) == 3
    assert (raw(out, "selected").fit_seconds > 0).all()
    assert computed(timed, out) == 0


def test_a_metric_that_leaves_and_returns_keeps_its_values_unless_it_has_changed(out):
    measured = small(metrics={"mine": Metric(lambda y, p: np.abs(y - p).mean())})
    run(measured, out)
    run(small(), out)
    with pytest.raises(SweepError, match="--redo mine"):
        run(small(metrics={"mine": Metric(np.dot)}), out)
    assert computed(measured, out) == 0
    np.testing.assert_allclose(raw(out, "cells").mine, raw(out, "cells").mae)
