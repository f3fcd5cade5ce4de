"""What a run stores."""

import json
import os
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ssrmodels import S3VR, SVR, Dual, DualModel, GridCV, NuTWSVR, Parameter
from sweeps import DataSet, Metric, Sample, SweepError
from sweeps.plan.definition import make_source
from sweeps.spec.samples import Simulated
from sweeps.store import Store
from tests.sweeps.sweeping import Shifted, assert_equal_results, drive, raw, run, sine, small, sql, svr

THREE = {
    "SVR": svr(),
    "S3VR": GridCV(S3VR(pilot=svr()), {"C1": [1, 4], "C2": [0.125, 1], "sigma2": [0.1, 1.0]}),
    "nu-TWSVR": GridCV(NuTWSVR(), {"C1": [0.01, 1], "nu": [0.1, 0.5], "sigma2": [0.1, 1]}, scale="target"),
}


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    out = tmp_path_factory.mktemp("three")
    run(small(methods=THREE), out)
    return out


def test_each_selected_row_is_what_fitting_the_search_by_hand_gives(three):
    source, store = make_source(small(), "sine"), Store(three)
    stored = store.predictions().to_pandas().set_index(["method", "replication"])
    selected = raw(three, "selected")
    assert len(selected) == 9
    for row in selected.itertuples():
        sample, seed = source.sample(row.replication), source.search_seed(row.replication)
        search = clone(THREE[row.method]).set_params(cv=3, random_state=seed)
        if row.method == "S3VR":
            search.set_params(estimator__pilot__random_state=seed)
        predicted = search.fit(sample.X, sample.y).predict(sample.X_test)
        assert {name: getattr(row, name) for name in search.best_params_} == search.best_params_
        assert row.mse == pytest.approx(np.mean((predicted - sample.y_test) ** 2), rel=1e-4)
        own = stored.loc[row.method, row.replication]
        np.testing.assert_allclose(own.prediction, predicted, atol=1e-5)
        assert np.nanmean((own.held_out - own.y) ** 2) == pytest.approx(row.cv_mse)
        assert (own.lower is not None) == (row.method == "nu-TWSVR")
    np.testing.assert_array_equal(store.inputs("sine")["X"], source.sample(0).X)


def test_every_selected_fit_is_osqps_and_optimal(three):
    selected = raw(three, "selected")
    assert set(selected.solver) == {"osqp"}
    assert selected.kkt.max() <= 1e-6
    assert "active-set" in set(raw(three, "cells").solver)


def test_osqp_alone_selects_the_same_cells(three, tmp_path):
    run(small(methods=THREE, solver="osqp"), tmp_path)
    assert set(raw(tmp_path, "cells").solver) == {"osqp"}
    np.testing.assert_allclose(raw(tmp_path, "selected").cv_mse, raw(three, "selected").cv_mse, rtol=1e-4)


def test_block_size_and_order_change_nothing(three, tmp_path, monkeypatch):
    def cell_by_cell(work, blocks, commit):
        while blocks:
            pieces = (block := blocks.pop()).split()
            blocks.extend(pieces) if pieces else commit(work.run(block))

    drive(monkeypatch, cell_by_cell)
    run(small(methods=dict(reversed(THREE.items()))), tmp_path)
    assert_equal_results(tmp_path, three)


def test_a_published_figure_needs_no_bracket(tmp_path):
    table = run(small(published={"mse": {"sine": {"SVR": np.float32(0.25)}}}), tmp_path).table()
    assert table.frame["published"].tolist() == [0.25]


def test_the_manifest_records_the_definition(three):
    manifest = json.loads((three / "sweep.json").read_text())
    assert (manifest["format_version"], manifest["baseline"]) == (2, "SVR")
    counts = {"n_labelled": 12, "n_unlabelled": 12, "n_test": 24, "design": "simulation", "replications": 3}
    assert counts.items() <= manifest["datasets"]["sine"].items()
    assert manifest["methods"]["SVR"]["axes"][1] == {
        "name": "sigma2", "column": "sigma2", "values": [1.0, 0.1], "direction": 1, "high": None
    }  # fmt: skip
    assert manifest["versions"]["numpy"] == np.__version__
    assert {path.suffix for path in three.rglob("*.*") if path.name[0] != "."} == {".json", ".parquet"}
    assert raw(three, "timings").groupby("method").cells.sum().tolist() == [24, 18, 24]


class Quantile(DualModel):
    parameters: ClassVar = {"C": Parameter(-1, path=True), **DualModel.parameters}

    def __init__(self, C=1.0, tau=0.5, kernel="rbf", sigma2=None, degree=3, solver="auto"):
        self.C, self.tau = C, tau
        self.kernel, self.sigma2, self.degree, self.solver = kernel, sigma2, degree, solver

    def dual(self, K, y, weight):
        return Dual(K, y, 2 * (self.tau - 1) * self.C * weight, 2 * self.tau * self.C * weight)


def test_a_model_stated_by_its_dual_alone_takes_the_fast_path(tmp_path):
    # At the median, the pinball loss is SVR's with no tube.
    methods = {"median": GridCV(Quantile(), svr().param_grid), "SVR": svr(epsilon=0)}
    run(small(methods=methods), tmp_path)
    own, reference = (raw(tmp_path, "cells").query("method == @name") for name in methods)
    np.testing.assert_allclose(own[["cv_mse", "mse"]], reference[["cv_mse", "mse"]], rtol=1e-5)
    assert set(own.solver) == {"active-set", "osqp"}


def test_scikit_learns_regressors_run_on_data_with_unlabelled_rows(tmp_path):
    methods = {
        "ridge": Ridge(alpha=0.5),
        "pipeline": GridCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.1, 10]}),
        "forest": RandomForestRegressor(n_estimators=2),
    }
    cells = run(small(methods=methods, replications=1), tmp_path / "a").cells
    sample = make_source(small(), "sine").sample(0)
    predicted = Ridge(alpha=0.5).fit(sample.X[:12], sample.y[:12]).predict(sample.X_test)
    assert cells.query("method == 'ridge'").mse.item() == pytest.approx(
        np.mean((predicted - sample.y_test) ** 2)
    )
    assert (cells.status == "ok").all()
    assert cells[["solver", "kkt", "n_support"]].isna().all(axis=None)
    run(small(methods=methods, replications=1), tmp_path / "b")
    assert_equal_results(tmp_path / "b", tmp_path / "a")


def test_a_failed_cell_is_stored_with_its_error_and_never_selected(tmp_path):
    results = run(small(methods={"shaky": GridCV(Shifted(limit=-0.5), {"shift": [-1, 0]})}), tmp_path)
    failed = raw(tmp_path, "cells").query("status == 'failed'")
    assert failed["shift"].tolist() == [0, 0, 0]
    assert all("a shift of 0 is too far" in error for error in failed.error)
    assert failed[["cv_mse", "mse"]].isna().all(axis=None)
    assert results.selected["shift"].tolist() == [-1, -1, -1]
    assert "3" in str(results.failures())


def test_a_method_whose_every_cell_fails_ends_the_run_with_the_cause(tmp_path):
    sweep = small(methods={"hopeless": Shifted(shift=200), "SVR": svr()})
    for _ in range(2):
        with pytest.raises(SweepError, match=r"Every cell of the method 'hopeless' failed.*200 is too far"):
            run(sweep, tmp_path)
    assert raw(tmp_path, "selected").status.tolist() == ["ok"] * 3 + ["failed"] * 3


def test_a_generator_that_fails_late_fails_only_that_replication(tmp_path):
    def draw(streams, replication):
        return sine(streams(replication)) if replication != 21 else 1 / 0

    cells = run(small(data={"late": DataSet(draw)}, methods={"SVR": SVR()}, replications=23), tmp_path).cells
    assert cells.query("status == 'failed'").replication.tolist() == [21]
    assert cells.error.dropna().tolist() == ["ZeroDivisionError: division by zero"]


def test_a_metric_of_ones_own_is_a_column_and_cannot_fail_a_cell(tmp_path):
    def bias(truth, predicted):
        if predicted[0] > 5:
            raise OverflowError("too high")
        return np.mean(predicted - truth)

    methods = {"mean": GridCV(Shifted(), {"shift": [0, 1, 9]})}
    cells = run(small(methods=methods, metrics={"bias": Metric(bias)}, replications=1), tmp_path).cells
    cells = cells.set_index("shift")
    assert cells.bias[1] - cells.bias[0] == pytest.approx(1)
    assert (cells.status[9], np.isnan(cells.bias[9])) == ("ok", True)
    assert cells.error.dropna().to_dict() == {9: "The metric bias raised OverflowError: too high"}


class Clashing(Shifted):
    def __init__(self, R=0, c=0, status=0):
        super().__init__()
        self.R, self.c, self.status = R, c, status


def test_names_that_are_taken_get_a_prefix_and_every_column_is_typed(tmp_path):
    data = {
        "a/../b 'x'": DataSet(Simulated(sine), factors={"noise": 0.5, "C": "wide"}, replications=1),
        "plain": sine,
    }
    odd = GridCV(Clashing(), {"R": [1, 2], "c": [True], "status": ["x", 0.5]})
    run(small(data=data, methods={"SVR": svr(), "odd": odd}, replications=2), tmp_path)
    for table in ("cells", "selected"):
        types = sql(f"DESCRIBE FROM '{tmp_path}/{table}/*.parquet'").set_index("column_name").column_type
        own = ["C", "param_R", "param_c", "param_status", "noise", "factor_C"]
        assert types[own].tolist() == ["DOUBLE", "BIGINT", "BOOLEAN", "VARCHAR", "DOUBLE", "VARCHAR"]
    cells = raw(tmp_path, "cells")
    assert set(cells.param_status.dropna()) == {"x", "0.5"}
    assert cells.groupby("noise", dropna=False).size().tolist() == [10, 20]


def test_a_fixed_split_differs_between_replications_in_its_folds_alone(tmp_path):
    sample = sine(np.random.default_rng(0))
    grouped = Sample(
        pd.DataFrame(sample.X), sample.y, sample.X, sample.y_test, groups=list("aabbccddeeff" * 2)
    )
    results = run(small(data={"one": grouped}, methods={"SVR": SVR()}, replications=4), tmp_path)
    assert results.manifest["datasets"]["one"]["design"] == "fixed"
    assert np.ptp(results.cells.mse) < 1e-9 < np.ptp(results.cells.cv_mse)


def test_a_relative_folder_stays_where_it_was_named(tmp_path, monkeypatch, capsys):
    (tmp_path / "elsewhere").mkdir()

    def wandering(rng):
        os.chdir(tmp_path / "elsewhere")
        return sine(rng)

    monkeypatch.chdir(tmp_path)
    assert len(run(small(data={"sine": wandering}), "out", progress=True).selected) == 3
    assert (tmp_path / "out" / "sweep.json").exists()
    printed = capsys.readouterr()
    assert (printed.out, "Computed 18 of 18 cells" in printed.err) == ("", True)
