import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

from ssrmodels import SVR, FitError, NuSVR
from tests.ssrmodels import references
from tests.ssrmodels.samples import CASES, probes, wave

SOLVERS = ("auto", "osqp")
PENALTIES = [2.0**power for power in (-10, -6, -2, 0, 3, 6, 9, 12)]


@pytest.mark.parametrize("case", CASES)
def test_svr_matches_its_primal(case):
    X, y, kernel = CASES[case]
    for C in PENALTIES:
        expected = references.svr(X, y, np.full(len(y), C), 0.1, probes(X), **kernel)
        for solver in SOLVERS:
            model = SVR(C, solver=solver, **kernel).fit(X, y)
            assert_allclose(model.predict(probes(X)), expected, rtol=0, atol=1e-5, err_msg=f"{solver}, C={C}")
            assert model.kkt_ <= 1e-6
            assert len(model.support_) > 0


@pytest.mark.parametrize("case", CASES)
def test_nu_svr_matches_its_primal(case):
    X, y, kernel = CASES[case]
    for C in PENALTIES:
        expected, width = references.nu_svr(X, y, C, 0.31, probes(X), **kernel)
        for solver in SOLVERS:
            model = NuSVR(C, 0.31, solver=solver, **kernel).fit(X, y)
            assert_allclose(model.predict(probes(X)), expected, rtol=0, atol=1e-5, err_msg=f"{solver}, C={C}")
            assert model.epsilon_ == pytest.approx(width, abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_nu_svr_with_its_tube_above_zero_and_at_zero(solver):
    X, y, kernel = CASES["narrow"]
    widths = []
    for C, nu in [(1.0, 0.23), (64.0, 0.9)]:
        model = NuSVR(C, nu, solver=solver, **kernel).fit(X, y)
        expected, _ = references.nu_svr(X, y, C, nu, probes(X), **kernel)
        assert_allclose(model.predict(probes(X)), expected, rtol=0, atol=1e-5)
        widths.append(model.epsilon_)
    assert widths[0] > 0.05
    assert widths[1] == pytest.approx(0, abs=1e-6 if solver == "osqp" else 1e-8)


def test_both_equal_scikit_learn():
    X, y = wave(61)
    pairs = [
        (SVR(0.5, sigma2=0.25), svm.SVR(C=0.5, gamma=4, tol=1e-9)),
        (NuSVR(0.5, 0.4, sigma2=0.25), svm.NuSVR(C=0.5, nu=0.4, gamma=4, tol=1e-9)),
    ]
    for ours, theirs in pairs:
        assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X), atol=1e-5)
        assert_array_equal(ours.support_, theirs.support_)
        assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_with_no_free_multiplier_the_intercept_is_the_midpoint(solver):
    X, y = wave(20, 1)
    model = SVR(2.0**-10, sigma2=1.0, solver=solver).fit(X, y)
    assert_array_equal(np.abs(model.dual_coef_), 2.0**-10)
    expected = references.svr(X, y, np.full(20, 2.0**-10), 0.1, X, sigma2=1.0)
    assert_allclose(model.predict(X), expected, rtol=0, atol=1e-7)


def test_both_solvers_find_the_same_free_multipliers():
    X, y = wave(20, 1)
    fast, osqp = (SVR(1.0, sigma2=0.5, solver=solver).fit(X, y) for solver in SOLVERS)
    assert_array_equal(fast.support_, osqp.support_)
    assert_array_equal(np.abs(fast.dual_coef_) < 1, np.abs(osqp.dual_coef_) < 1)
    assert_allclose(fast.intercept_, osqp.intercept_, atol=1e-7)


@pytest.mark.parametrize("case", ["plain", "linear", "poly"])
def test_the_fitted_attributes_rebuild_the_predictions(case):
    X, y, kernel = CASES[case]
    model = SVR(4.0, **kernel).fit(X + 3, y)
    rebuilt = model.dual_coef_ @ references.gram(X[model.support_] + 3, X + 3, **kernel) + model.intercept_
    assert_allclose(rebuilt[0], model.predict(X + 3), atol=1e-8)


@pytest.mark.parametrize("Model", [SVR, NuSVR])
@pytest.mark.parametrize("how", ["zero weight", "no label"])
def test_a_row_that_does_not_count_is_as_if_dropped(Model, how):
    X, y = wave()
    first = np.arange(30) < 5
    dropped = Model().fit(X[5:], y[5:])
    kept = (
        Model().fit(X, y, ~first * 1.0)
        if how == "zero weight"
        else Model().fit(X, np.where(first, np.nan, y))
    )
    assert_allclose(kept.predict(X), dropped.predict(X), atol=1e-8)
    assert_array_equal(kept.support_, dropped.support_ + 5)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("features", [2, 40])
def test_features_far_from_the_origin_change_nothing(kernel, features):
    X, y = wave(features=features)
    near, far = (SVR(4.0, kernel=kernel).fit(X + shift, y).predict(X + shift) for shift in (0, 1e7))
    assert_allclose(far, near, atol=1e-6)


def test_huge_linear_features_finish_or_say_why():
    X, y = wave(200, 5)
    model = NuSVR(kernel="linear").fit(X * 100, y)
    assert model.kkt_ <= 1e-6
    with pytest.raises(FitError, match="scale the features"):
        NuSVR(kernel="linear").fit(X * 1e6, y)


@pytest.mark.parametrize("Model", [SVR, NuSVR])
@pytest.mark.parametrize("value", [0.0, -3.5, 1e9])
def test_constant_targets_are_predicted(Model, value):
    X, _ = wave()
    assert_allclose(Model().fit(X, np.full(30, value)).predict(X), value, atol=1e-9)
