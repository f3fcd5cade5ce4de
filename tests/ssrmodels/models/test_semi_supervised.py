"""LapRLS, LapSVR, S3LSSVR, S3KRR, SSKR and COREG."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import check_estimator

from ssrmodels import COREG, S3KRR, S3LSSVR, S3VR, SSKR, SVR, GridAverageCV, GridCV, LapRLS, LapSVR
from ssrmodels.models import sskr
from tests.ssrmodels.models import semi_supervised_references as references

PILOT = KNeighborsRegressor(2)
MODELS = [LapRLS(), LapSVR(), S3LSSVR(pilot=PILOT), S3KRR(pilot=PILOT), SSKR(), COREG()]
GRIDS = [
    {"C": [0.5, 512], "graph_weight": [0, 4], "n_neighbors": [3, 5]},
    {"C": [0.5, 512], "graph_weight": [0, 4], "epsilon": [0, 0.2]},
    {"C1": [0.5, 512], "C2": [0, 0.1, 4]},
    {"C1": [0.5, 512], "C2": [0, 0.1, 4]},
    {"unlabeled_weight": [0, 0.1, 1], "sigma2": [0.01, 0.1, 2]},
    {"n_neighbors": [2, 3], "max_iter": [0, 2, 100], "pool_size": [5, 100]},
]
KERNELS = ["rbf", "linear", "poly"]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def rows(seed=0, n=45, labels=14):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    y = 3 + np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, n)
    y[rng.permutation(n)[labels:]] = np.nan
    return X, y, rng.normal(size=(12, 2))


def predictions(model, X, y, X_new):
    return clone(model).fit(X, y).predict(X_new)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("C", "graph_weight"), [(0.01, 0.5), (4, 0.01), (1024, 64)])
@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (LapRLS(), references.laprls),
        (LapSVR(), references.lapsvr),
        (LapSVR(solver="osqp"), references.lapsvr),
    ],
)
def test_graph_models_solve_their_primal(model, reference, C, graph_weight, kernel):
    options = {"C": C, "graph_weight": graph_weight, "n_neighbors": 4, "kernel": kernel, "sigma2": 1.5}
    found = predictions(clone(model).set_params(**options), *rows())
    np.testing.assert_allclose(found, reference(*rows(), **options), atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("C1", "C2"), [(0.01, 2), (4, 0), (1024, 0.25)])
@pytest.mark.parametrize(("model", "reference"), [(S3LSSVR, references.s3lssvr), (S3KRR, references.s3krr)])
def test_pilot_models_solve_their_primal(model, reference, C1, C2, kernel):
    options = {"pilot": clone(PILOT), "C1": C1, "C2": C2, "kernel": kernel, "sigma2": 1.5}
    np.testing.assert_allclose(
        predictions(model(**options), *rows()), reference(*rows(), **options), atol=1e-6
    )


@pytest.mark.parametrize(("sigma2", "weight"), [(0.5, 0.01), (0.5, 1), (4, 8)])
def test_sskr_is_the_fixed_point_of_its_formula(sigma2, weight):
    X, y, X_new = rows()
    model = SSKR(sigma2, weight).fit(X, y)
    np.testing.assert_allclose(model.predict(X_new), references.sskr(X, y, X_new, sigma2, weight), atol=1e-6)
    np.testing.assert_allclose(model.predict(X[np.isnan(y)]), model.pseudo_labels_, atol=1e-6)


@pytest.mark.parametrize(("k", "pool_size", "rounds"), [(3, 8, 100), (2, 100, 4), (5, 3, 6)])
def test_coreg_equals_refitting_for_every_candidate(k, pool_size, rounds):
    found = predictions(COREG(k, pool_size, rounds), *rows())
    np.testing.assert_allclose(found, references.naive_coreg(*rows(), k, pool_size, rounds))
    assert not np.allclose(found, predictions(COREG(k, pool_size, 0), *rows()))


def test_each_reduces_to_its_supervised_counterpart():
    X, y, X_new = rows()
    X_L, y_L = X[~np.isnan(y)], y[~np.isnan(y)]
    ridge = KernelRidge(1 / 8, kernel="rbf", gamma=0.5).fit(X_L, y_L - y_L.mean()).predict(X_new) + y_L.mean()
    W = rbf_kernel(X_new, X_L, gamma=0.5)
    neighbours = [KNeighborsRegressor(3, p=p).fit(X_L, y_L).predict(X_new) for p in (2, 5)]
    for model, expected in [
        (LapRLS(8, 0, sigma2=2), ridge),
        (S3KRR(8, 0, sigma2=2), ridge),
        (LapSVR(8, 0, sigma2=2), SVR(8, sigma2=2).fit(X_L, y_L).predict(X_new)),
        (S3LSSVR(8, 0, sigma2=2), S3LSSVR(8, 1, sigma2=2).fit(X_L, y_L).predict(X_new)),
        (SSKR(2, 0), W @ y_L / W.sum(axis=1)),
        (COREG(max_iter=0), np.mean(neighbours, axis=0)),
    ]:
        np.testing.assert_allclose(predictions(model, X, y, X_new), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "grid"), list(zip(MODELS, GRIDS, strict=True)), ids=lambda value: type(value).__name__
)
def test_the_shared_grid_equals_a_plain_loop(model, grid):
    X, y, X_new = rows(1)
    search = GridCV(
        model, {"sigma2": [1.5], **grid} if hasattr(model, "kernel") else grid, cv=4, scale="target"
    )
    cells = pd.DataFrame(search.fit(X, y).cv_results_)
    stored = search.evaluate(X, y, X_new, strict=True).predictions

    def fresh(model, X, y, X_new):
        return predictions(model, X, (y - np.nanmean(y)) / np.nanstd(y), X_new) * np.nanstd(y) + np.nanmean(y)

    for cell, values in enumerate(cells.params):
        one, errors = clone(model).set_params(**values), []
        for held in search.folds_ == np.arange(4)[:, None]:
            kept = ~held | isinstance(model, LapRLS | LapSVR)
            errors.extend(fresh(one, X[kept], np.where(held, np.nan, y)[kept], X[held]) - y[held])
        assert cells.cv_mse[cell] == pytest.approx(np.mean(np.square(errors)), rel=1e-5)
        np.testing.assert_allclose(stored[cell], fresh(one, X, y, X_new), atol=1e-5)
    for name in grid:
        assert np.ptp(cells.groupby(name).cv_mse.mean()) > 1e-6, f"{name} changes nothing"


def test_osqp_makes_the_final_fit_of_lapsvr():
    X, y, X_new = rows()
    result = GridCV(LapSVR()).evaluate(X, y, X_new, strict=True)
    assert {result.solver[place] for place in result.finalists} == {"osqp"}
    assert result.kkt.max() <= 1e-6
    assert not np.isnan(y[LapSVR().fit(X, y).support_]).any()


@pytest.mark.parametrize(
    "model", [LapRLS(), LapSVR(), S3LSSVR(pilot=SVR()), S3KRR(pilot=SVR()), SSKR(), COREG()], ids=repr
)
def test_scikit_learns_estimator_checks(model):
    reason = "A repeated row changes the graph, and a weight does not."
    repeats = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(
        model, on_skip=None, expected_failed_checks=repeats if hasattr(model, "graph_weight") else None
    )


def awkward(case):
    X, y, _ = rows(2)
    known = ~np.isnan(y)
    if case == "an island without labels":
        X[np.flatnonzero(~known)[:10]] += 1000
    elif case == "two islands":
        X[:20] += 1000
    elif case == "duplicates":
        X, y = np.tile(X, (9, 1)), np.concatenate([y, y + 0.1, *[y * np.nan] * 7])
    elif case == "equal rows":
        X[:] = 0.1
    elif case == "constant targets":
        y[known] = 7
    else:
        kept = known | (np.cumsum(~known) <= (case == "one unlabelled row"))
        X, y = X[kept], y[kept]
    return X, y


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "case",
    [
        "an island without labels",
        "two islands",
        "duplicates",
        "equal rows",
        "constant targets",
        "no unlabelled row",
        "one unlabelled row",
    ],
)
@every_model
def test_awkward_rows_give_sensible_fits_in_every_cell(model, case):
    X, y = awkward(case)
    X_new, allowed = np.vstack([X, X[0] + 1e4]), np.nanmax(y) - np.nanmin(y) + 1e-9
    assert np.abs(predictions(model, X, y, X_new) - np.nanmean(y)).max() <= 2 * allowed
    search = GridCV(model, cv=3).fit(X, y)
    assert np.isfinite(search.cv_results_["cv_mse"]).all()
    assert np.abs(search.predict(X) - np.nanmean(y)).max() <= 2 * allowed


@pytest.mark.parametrize(
    "model", [LapRLS(), LapSVR(), S3KRR(pilot=SVR()), S3LSSVR(pilot=SVR()), SSKR(), COREG()], ids=repr
)
def test_one_label_is_predicted_everywhere(model):
    X, y, X_new = rows(labels=1)
    np.testing.assert_allclose(predictions(model, X, y, X_new), np.nanmean(y))


@pytest.mark.parametrize("model", [LapRLS(), LapSVR(), SSKR(), COREG()], ids=repr)
@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(seed=st.integers(0, 999), unit=st.floats(1e-3, 1e3), origin=st.floats(-100, 100))
def test_units_and_origin_change_nothing_even_among_tied_distances(model, seed, unit, origin):
    X, y, X_new = rows(seed)
    X, X_new = X.round(), X_new.round()
    moved = predictions(model, (X + origin) * unit, y + origin, (X_new + origin) * unit)
    np.testing.assert_allclose(moved - origin, predictions(model, X, y, X_new), atol=1e-5)


@every_model
def test_any_of_them_can_be_averaged_and_be_a_pilot(model):
    X, y, _ = rows()
    pilot = GridAverageCV(model, cv=3)
    expected = predictions(pilot, X, y, X[np.isnan(y)])
    np.testing.assert_allclose(S3VR(pilot=pilot).fit(X, y).pseudo_labels_, expected)
    assert np.isfinite(
        GridCV(S3VR(pilot=pilot), {"C2": [0.1, 1]}, cv=2).fit(X, y).cv_results_["cv_mse"]
    ).all()


@every_model
def test_too_many_rows_are_refused_at_once(model):
    with pytest.raises(ValueError, match=r"at most 1\d,000 rows.*GB"):
        clone(model).fit(np.zeros((50_000, 1)), np.zeros(50_000))


def test_coreg_takes_many_unlabelled_rows():
    X, y, X_new = rows(n=200_000)
    assert np.isfinite(predictions(COREG(), X, y, X_new)).all()


@pytest.mark.parametrize("sigma2", [0.01, 0.1, 1, 1000])
@pytest.mark.parametrize("island", [0, 50])
def test_sskr_iterates_to_the_direct_solution_of_each_fold(sigma2, island, monkeypatch):
    X, y, X_new = rows(3, n=400)
    X[np.flatnonzero(np.isnan(y))[:60]] += island
    search = GridCV(SSKR(), {"sigma2": [sigma2], "unlabeled_weight": [0.01, 1]}, cv=7)
    iterated = search.evaluate(X, y, X_new, strict=True)
    monkeypatch.setattr(sskr, "_LEAST_ROWS", np.inf)
    monkeypatch.setattr(sskr, "_LEAST_KEPT", np.inf)
    direct = search.evaluate(X, y, X_new, strict=True)
    np.testing.assert_allclose(iterated.cv["mse"], direct.cv["mse"], rtol=1e-6)
    np.testing.assert_allclose(iterated.predictions, direct.predictions, atol=1e-6)


def test_sskr_factors_nothing_for_a_wide_kernel(monkeypatch):
    monkeypatch.delattr(sskr._Systems, "factored")
    X, y, X_new = rows(n=400)
    np.testing.assert_allclose(
        predictions(SSKR(2, 1), X, y, X_new), references.sskr(X, y, X_new, 2, 1), atol=1e-6
    )


@pytest.mark.parametrize(("n", "labels"), [(600, 20), (600, 500)])
@every_model
def test_a_search_stays_within_its_estimate_of_memory(model, n, labels):
    X, y, X_new = rows(n=n, labels=labels)
    search = GridCV(
        model, {"n_neighbors": [2, 3]} if isinstance(model, COREG) else {"sigma2": [0.1, 1, 2, 4, 8]}
    )
    search.evaluate(*rows())  # What the first call loads is no part of it.
    tracemalloc.start()
    try:
        search.evaluate(X, y, X_new, strict=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= search.workload(labels, n - labels, 2).memory


def test_large_linear_features_give_the_right_fit_or_a_refusal():
    X, y, X_new = rows()
    options = {"C": 4096, "graph_weight": 4, "n_neighbors": 4, "kernel": "linear", "sigma2": 1}
    expected = references.laprls(1e3 * X, y, 1e3 * X_new, **options)
    np.testing.assert_allclose(predictions(LapRLS(**options), 1e3 * X, y, 1e3 * X_new), expected, atol=1e-3)
    for model in LapRLS(**options), GridCV(S3KRR(kernel="linear", pilot=PILOT), {"C1": [1024, 4096]}, cv=3):
        with pytest.raises(ValueError, match="scale the features"):
            model.fit(1e5 * X, y)
