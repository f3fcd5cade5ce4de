"""Users' models: a grid gives what their single fits give, however they are written."""

import functools
from typing import ClassVar

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from ssrmodels import SVR, Dual, GridCV, Model, Parameter, Side, TwinModel
from ssrmodels.core.model import is_fast
from ssrmodels.core.splits import Fits
from ssrmodels.models import dual_model
from tests.ssrmodels import references
from tests.ssrmodels.samples import plain_errors, probes, wave

GRID = {"C": [0.5, 4, 32], "sigma2": [0.5]}


def assert_grid_is_plain(model, grid=GRID):
    X, y = wave(31)
    search = GridCV(model, grid, cv=3).fit(X, y)
    assert_allclose(search.cv_results_["cv_mse"], plain_errors(search, X, y), rtol=1e-6)


def adds_to_the_diagonal(C, K, y, weight):
    K[np.diag_indices(len(K))] += 1 / C.item()
    return Dual(K, y, -100, 100)


def overwrites_its_inputs(C, K, y, weight):
    linalg.eigh(K.T, overwrite_a=True)
    y -= 1
    C /= 2
    weight *= C
    return Dual(np.eye(len(K)), y, -weight, weight)


def factors_in_place(C, K, y, weight):
    root = np.triu(linalg.cho_factor(K.T, overwrite_a=True)[0])
    return Dual(root.T @ root, y, -C, C)


def keeps_its_bounds(C, K, y, weight, cap=np.empty(1)):  # noqa: B008
    cap[:] = C.item()
    return Dual(K, y, -1, cap)


DUALS = {
    "factors in place": factors_in_place,
    "keeps its bounds": keeps_its_bounds,
    "writes now and then": lambda C, K, y, w: Dual(K.__imul__(2) if C == 4 else K, y, -C, C),
    "sums its weights": lambda C, K, y, w: Dual(K, y, -C * w / w.sum(), C * w / w.sum()),
    "counts its rows": lambda C, K, y, w: Dual(K, y, -C / len(K), C / len(K), budget=C / 2),
    "takes a median": lambda C, K, y, w: Dual(K, y, -C, C, epsilon=np.median(y) / 9),
    "takes a maximum": lambda C, K, y, w: Dual(K, y, -C, np.minimum(C, y.max())),
    "branches": lambda C, K, y, w: Dual(
        K, y.ravel(), -1.0, 1.0 if C > 1 else 0.1, total=0 if C > 9 else None
    ),
    "scales its matrix": lambda C, K, y, w: Dual(K / K.mean(), y, -C, C),
    "adds to the diagonal": adds_to_the_diagonal,
    "overwrites its inputs": overwrites_its_inputs,
}


def with_dual(function):
    return type("Own", (SVR,), {"dual": lambda self, K, y, weight: function(self.C, K, y, weight)})()


@pytest.mark.parametrize("name", DUALS)
def test_a_dual_written_for_one_fit_serves_a_grid(name):
    model = with_dual(DUALS[name])
    assert is_fast(model)
    assert_grid_is_plain(model)


def test_a_dual_without_an_intercept_gets_the_plain_linear_kernel():
    model = with_dual(lambda C, K, y, w: Dual(K, y, -C, C, total=None))
    assert_grid_is_plain(model.set_params(kernel="linear"))


def test_a_dual_gets_a_matrix_however_large(monkeypatch):
    monkeypatch.setattr(dual_model, "_HELD_FOR_A_PATH", 10)
    assert_grid_is_plain(with_dual(DUALS["scales its matrix"]))


def test_a_dual_with_a_ridge_is_least_squares_svr():
    X, y = wave()
    K = references.gram(X, X)
    system = np.block([[K + np.eye(30) / 4, np.ones((30, 1))], [np.ones(30), 0]])
    *a, b = np.linalg.solve(system, [*y, 0])
    model = with_dual(adds_to_the_diagonal).set_params(C=4, sigma2=1)
    assert_allclose(model.fit(X, y).predict(X), K @ a + b, atol=1e-6)


@pytest.mark.parametrize(
    ("dual", "message"),
    [
        (lambda C, K, y, w: Dual(K, y, C, C), "lower <= 0 <= upper"),
        (lambda C, K, y, w: Dual(K, y, -C, np.inf), "finite bounds"),
        (lambda C, K, y, w: Dual(K, y, -C, C, epsilon=w), "one number for epsilon"),
        (lambda C, K, y, w: Dual(K, y, -C, C, epsilon=-1), "at least 0"),
        (lambda C, K, y, w: Dual(-K, y, -C, C), "Q of Own.dual is not positive semi-definite"),
    ],
)
def test_a_dual_outside_the_form_is_refused(dual, message):
    with pytest.raises(ValueError, match=message):
        with_dual(dual).fit(*wave())


@functools.wraps(SVR.predict)
def clipped(self, X):
    return np.minimum(SVR.predict(self, X), 2)


@pytest.mark.parametrize(
    "overrides",
    [
        {"predict": clipped},
        {"fit": lambda self, X, y: SVR.fit(self, X, y - 0.2)},
        {"_fit": lambda self, X, y, weight: SVR._fit(self, X, y - 0.2)},
        {
            "set_params": lambda self, **values: SVR.set_params(
                self, **values, epsilon=values.get("C", 0) / 64
            )
        },
        {"targets": lambda self, splits: np.minimum(splits.y, np.median(splits.y))},
    ],
    ids=lambda overrides: next(iter(overrides)),
)
def test_no_override_is_bypassed(overrides):
    assert_grid_is_plain(type("Own", (SVR,), overrides)())


def test_a_harmless_override_keeps_the_fast_path():
    assert is_fast(type("Own", (SVR,), {"__repr__": lambda self: "own", "describe": lambda self: 1})())


class Shrunk(Model):
    """The mean label, times C. It empties the arrays that it is given."""

    parameters: ClassVar = {"C": Parameter(path=True)}

    def __init__(self, C=1.0, axis=1):
        self.C, self.axis = C, axis

    def fit_path(self, splits, cells):
        means = self.C * np.resize(splits.y.sum(self.axis) / splits.weight.sum(self.axis), len(splits))
        held_out = means[:, splits.fold]
        splits.y[:] = splits.fold[:] = 0
        return Fits(held_out, lambda X: means[:, -1:].repeat(len(X), axis=1))


def test_a_users_path_has_its_own_inputs_and_may_not_mix_folds():
    assert_grid_is_plain(Shrunk(), {"C": [0.5, 1], "axis": [1, -1]})
    with pytest.raises(ValueError, match="fit_path gives a fold other predictions alone"):
        GridCV(Shrunk(axis=None), {"C": [0.5, 1]}, cv=3).fit(*wave())


class Robust(TwinModel):
    parameters: ClassVar = {"C": Parameter(-1, path=True), "delta": Parameter(path=True, closed=True)}

    def __init__(self, C=1.0, delta=0.1, sigma2=0.5, solver="auto"):
        self.C, self.delta, self.sigma2, self.solver = C, delta, sigma2, solver

    def sides(self, rows):
        cap = self.C.max() / rows
        return Side(0.25, cap, 0.05, floor=cap / 4, smoothing=self.delta), Side(0.25, cap)


@pytest.mark.parametrize("solver", ["auto", "osqp"])
def test_a_twin_with_its_own_loss_matches_its_primal(solver):
    X, y = wave()
    weight = np.linspace(0.2, 3, 30)
    G, G_new = (
        np.c_[references.gram(A, X, sigma2=0.5) * np.sqrt(weight), np.ones(len(A))] for A in (X, probes(X))
    )
    u, cap, delta = cp.Variable(31), 16 / weight.sum(), 0.4
    e = y - G @ u
    hinges = cp.huber(cp.pos(e - 0.05), cap * delta) + cp.huber(cp.pos(-e - 0.05), cap * delta / 4)
    loss = weight @ (cp.square(e) / 2 + hinges / (2 * delta))
    cp.Problem(cp.Minimize(cp.sum_squares(u) / 8 + loss)).solve(
        "CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12
    )
    _, upper = Robust(16, delta, solver=solver).fit(X, y, weight).predict_bounds(probes(X))
    assert_allclose(upper, G_new @ u.value + 0.05, atol=1e-5)


def test_a_twins_sides_serve_a_grid_and_are_checked():
    assert_grid_is_plain(Robust(), {"C": [1, 16], "delta": [0, 0.1, 2]})
    with pytest.raises(ValueError, match=r"The cap that Own\.sides gives must be"):
        type("Own", (Robust,), {"sides": lambda self, rows: [Side(1, -1)] * 2})().fit(*wave())
