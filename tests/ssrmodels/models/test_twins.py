import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ssrmodels import TSVR, EpsilonTSVR, NuTWSVR
from tests.ssrmodels.references import twin_side
from tests.ssrmodels.samples import CASES, probes, wave

SOLVERS = ("auto", "osqp")
# The ridge and the penalty of the upper function, then of the lower.
SETTINGS = [(2.0**-8, 2.0**-10, 4.0, 2.0**12), (0.25, 1.0, 2.0**-6, 8.0), (4.0, 2.0**6, 1.0, 2.0**-3)]


def assert_twin(model, X, y, upper, lower, widths=(0, 0)):
    low, high = model.fit(X, y).predict_bounds(probes(X))
    assert_allclose(model.predict(probes(X)), (upper + lower) / 2, rtol=0, atol=1e-5, err_msg=repr(model))
    assert_allclose(high, upper + widths[0], rtol=0, atol=1e-5, err_msg=repr(model))
    assert_allclose(low, lower - widths[1], rtol=0, atol=1e-5, err_msg=repr(model))


@pytest.mark.parametrize("case", CASES)
def test_nu_twsvr_matches_its_primal(case):
    X, y, kernel = CASES[case]
    found = []
    for C1, C2, C3, C4 in SETTINGS:
        upper, first = twin_side(X, y, 1, C1, C2 / 30, probes(X), budget=C2 * 0.21, **kernel)
        lower, second = twin_side(X, y, -1, C3, C4 / 30, probes(X), budget=C4 * 0.37, **kernel)
        for solver in SOLVERS:
            model = NuTWSVR(C1, C2, 0.21, C3=C3, C4=C4, nu2=0.37, solver=solver, **kernel)
            assert_twin(model, X, y, upper, lower, (first, second))
            assert (model.epsilon1_, model.epsilon2_) == pytest.approx((first, second), abs=1e-5)
        found += [first, second]
    assert min(found) < 1e-8 < 0.01 < max(found)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("widths", [(0.1, 0.3), (0.0, 0.0)])
def test_epsilon_tsvr_and_tsvr_match_their_primals(case, widths):
    X, y, kernel = CASES[case]
    for C1, C2, C3, C4 in SETTINGS:
        sides = [(1, C1, C2, widths[0]), (-1, C3, C4, widths[1])]
        tubes = [twin_side(X, y, s, c, cap, probes(X), epsilon=e, **kernel)[0] for s, c, cap, e in sides]
        lifted = [twin_side(X, y + s * e, s, c, cap, probes(X), **kernel)[0] for s, c, cap, e in sides]
        for solver in SOLVERS:
            rest = {"C3": C3, "C4": C4, "epsilon2": widths[1], "solver": solver, **kernel}
            assert_twin(EpsilonTSVR(C1, C2, widths[0], **rest), X, y, *tubes, widths)
            assert_twin(TSVR(C1, C2, widths[0], **rest), X, y, *lifted)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("C2", "open_tube"), [(2.0, True), (4096.0, False)])
def test_epsilon_tsvr_reproduces_nu_twsvr_from_its_tube(solver, C2, open_tube):
    X, y = wave(43)
    nu = NuTWSVR(0.125, C2, 0.3, sigma2=0.5, solver=solver).fit(X, y)
    assert (min(nu.epsilon1_, nu.epsilon2_) > 0.01) == open_tube
    fixed = EpsilonTSVR(0.125, C2 / 43, nu.epsilon1_, epsilon2=nu.epsilon2_, sigma2=0.5, solver=solver).fit(
        X, y
    )
    assert_allclose(fixed.predict_bounds(X), nu.predict_bounds(X), atol=1e-6)


@settings(max_examples=60)
@given(st.integers(0, 999), st.floats(0.05, 0.45), st.integers(-4, 1), st.sampled_from(["rbf", "linear"]))
def test_nu_lies_between_the_shares_of_errors_and_of_support_vectors(seed, nu, power, kernel):
    """Proposition 1 of Rastogi, Anand and Chandra. Errors are counted from the bounds, not taken on trust."""
    X, y = wave(50, seed=seed)
    model = NuTWSVR(0.0625, 2.0**power, nu, kernel=kernel).fit(X, y)
    lower, upper = model.predict_bounds(X)
    sides = [
        (model.epsilon1_, y - upper, model.errors1_, model.support1_),
        (model.epsilon2_, lower - y, model.errors2_, model.support2_),
    ]
    assert max(model.epsilon1_, model.epsilon2_) > 0
    for width, excess, errors, support in sides:
        assert errors == np.mean(excess > 1e-7)
        assert errors <= nu + 1e-9
        assert width == 0 or nu <= support + 1e-9


def test_a_large_linear_twin_holds_no_square_matrix():
    X, y = wave(30_000, 4)
    model = NuTWSVR(kernel="linear").fit(X, y)
    assert model.kkt_ <= 1e-6
    assert model.errors1_ <= 0.25 <= model.support1_ < 0.251
