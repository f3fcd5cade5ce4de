import numpy as np
import osqp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ssrmodels import Dual, solvers
from ssrmodels.core.kernels import Gram, Kernel
from ssrmodels.solvers import solve
from ssrmodels.solvers.optimality import check
from ssrmodels.solvers.table import Table
from tests.ssrmodels.references import gram
from tests.ssrmodels.samples import wave

KINDS = ("fixed tube", "budget", "one side", "one side with a budget")


def table(Q, z, caps, kind, width=0.1, nu=0.3):
    budget = nu * caps.sum(axis=-1, keepdims=True) if "budget" in kind else np.inf
    epsilon = 0.0 if "budget" in kind else width
    if "side" in kind:
        return Dual(Q, z - z.mean(), 0.0, caps, epsilon, budget, total=None)
    return Dual(Q, z, -caps, caps, epsilon, budget)


def duality_gaps(dual, Q, found):
    """Primal minus dual objective, as a share of their size. It is zero only at an optimum."""
    beta, width = found.beta, dual.epsilon + found.tube[..., None]
    r = dual.z - beta @ Q - found.intercept[..., None]
    loss = dual.upper * np.maximum(r - width, 0) - dual.lower * np.maximum(-r - width, 0)
    gap = (loss - r * beta + dual.epsilon * np.abs(beta)).sum(axis=-1)
    gap += 0 if np.isscalar(dual.budget) else found.tube * dual.budget[..., 0]
    return np.abs(gap) / (dual.upper.sum(axis=-1) * max(np.abs(dual.z).max(), 1e-300) + 1e-300)


def degenerate(rng):
    """Ties, duplicates, constant targets, extreme scales and absent rows, along a path of caps on three lines."""
    rows, features = int(rng.choice([1, 2, 3, 5, 12, 30, 70, 150])), rng.integers(1, 6)
    X, z = rng.normal(size=(rows, features)), rng.normal(size=rows)
    X = [X, X.round(), X[rng.integers(0, rows // 3 + 1, rows)], 0 * X][
        rng.choice(4, p=[0.4, 0.3, 0.25, 0.05])
    ]
    z = [z, z.round(), np.sign(z), X[:, 0], 0 * z + 3][rng.integers(5)]
    unit = 10.0 ** rng.choice([-8, 0, 0, 8])
    Q = gram(
        X, X, rng.choice(["rbf", "rbf", "linear", "poly"]), 2.0 ** rng.integers(-4, 10) + features / 4, 2
    )
    weights = rng.choice([0, 1, 1, 1, rng.choice([1, 2.0**-6])], size=(3, 1, rows))
    caps = 2.0 ** np.arange(-10, 11, 2)[:, None] * weights * unit / max(Q.diagonal().max(), 1)
    return table(
        Q, z * unit, caps, rng.choice(KINDS), rng.choice([0, 0.1, 1]) * unit, rng.choice([0.01, 0.5, 1])
    )


@settings(max_examples=300)
@given(st.integers(0, 2**32))
def test_degenerate_problems_are_solved(seed):
    dual = degenerate(np.random.default_rng(seed))
    found = solve(dual)
    assert found.errors == {}
    assert found.kkt.max() <= 1e-6
    assert ((dual.lower <= found.beta) & (found.beta <= dual.upper)).all()
    assert duality_gaps(dual, dual.Q, found).max() < 1e-6


def test_osqp_alone_fails_rarely_and_only_at_large_penalties():
    penalties, failed = 2.0 ** np.arange(-10, 13, 2), []
    for seed in range(12):
        X, y = wave(20 + 2 * seed, 1 + seed % 3, seed=seed)
        dual = table(
            gram(X, X, sigma2=2.0 ** (seed % 6 - 3)), y, penalties[:, None] * np.ones(len(y)), KINDS[seed % 2]
        )
        found, fast = solve(dual, "osqp"), solve(dual)
        good = found.kkt[0] <= 1e-6
        assert [cell for _, cell in found.errors] == np.flatnonzero(~good).tolist()
        assert_allclose(found.product[0, good], fast.product[0, good], atol=1e-5)
        failed += penalties[~good].tolist()
    assert len(failed) <= 1
    assert all(C > 16 for C in failed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sigma2", [0.01, 1.0])
def test_a_kernel_computed_on_demand_gives_the_same_fits(kind, sigma2):
    X, y = wave(1500, 3)
    caps = np.array([[0.25], [4.0]]) * np.ones(1500)
    kernel = Kernel("rbf", sigma2)
    lazy, held = (solve(table(Q, y, caps, kind)) for Q in (Gram(kernel, X), kernel(X, X)))
    assert not lazy.by_osqp.any()
    assert not held.by_osqp.any()
    assert_allclose(
        lazy.product + lazy.intercept[..., None], held.product + held.intercept[..., None], atol=1e-6
    )


def test_osqp_takes_over_what_the_walk_leaves_unsolved(monkeypatch):
    X, y = wave()
    dual = table(gram(X, X), y, np.array([[0.5], [2.0], [8.0]]) * np.ones(30), "fixed tube")
    right, walk = solve(dual), solvers.walk

    def spoilt(*arguments):
        beta, guess = walk(*arguments)
        beta[0, 1] *= 0.9
        beta[0, 2] = np.nan
        return beta, guess

    monkeypatch.setattr(solvers, "walk", spoilt)
    found = solve(dual)
    assert found.by_osqp.tolist() == [[False, True, True]]
    assert_allclose(found.product, right.product, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_check_rejects_what_is_not_optimal(kind):
    X, y = wave()
    Q = gram(X, X, sigma2=0.1)
    dual = table(Q, y, np.ones((1, 30)), kind, nu=0.1)
    right = solve(dual).beta

    def kkt(beta):
        return check(Table.of(dual), Q[None], beta, np.zeros((1, 1, 2))).kkt.item()

    assert kkt(right) < 1e-8
    for row in range(30):
        for change in (1e-4, -1e-4, np.nan):
            wrong = right.copy()
            wrong[0, 0, row] += change
            assert not kkt(wrong) <= 1e-6
    assert kkt(0.999 * right) > 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_osqp_solves_a_nearly_linear_problem_in_a_tiny_box(seed):
    X, y = wave(30, seed=seed)
    dual = table(gram(X, X, sigma2=16.0), y, np.full((1, 30), 1e-5), "one side with a budget", nu=0.21)
    found = solve(dual, "osqp")
    assert found.errors == {}
    assert_allclose(found.beta, solve(dual).beta, atol=1e-8)


@pytest.mark.parametrize("dent", [0.0, 1e-4, 10.0, np.nan])
@pytest.mark.parametrize("kind", KINDS)
def test_a_matrix_that_is_not_semi_definite_ends_in_a_verdict(kind, dent):
    X, y = wave(60, 10)
    single = X.astype(np.float32)
    Q = (single @ single.T).astype(float) - dent * np.eye(60)
    found = solve(table(Q, y, np.ones((1, 60)), kind))
    assert bool(found.errors) == (not found.kkt.item() <= 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cell_does_not_depend_on_its_neighbours(kind):
    X, y = wave(70, 2)
    Q, present = gram(X, X, sigma2=0.5), np.arange(70) % 3 != np.arange(3)[:, None, None]
    caps = 2.0 ** np.array([[3], [-4], [6], [0], [-1]]) * present
    for solver in ("auto", "osqp"):
        together = solve(table(Q, y, caps, kind), solver)
        for line, cell in np.ndindex(3, 5):
            alone = solve(table(Q, y, caps[line, [cell]], kind))
            for name in ("product", "intercept", "tube"):
                assert_allclose(getattr(together, name)[line, cell], getattr(alone, name)[0, 0], atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_osqp_alone_needs_no_other_solver_and_skips_settled_cells(kind, monkeypatch):
    X, y = wave(200)
    dual = table(gram(X, X, sigma2=0.1), y, np.full((5, 200), 0.5), kind)
    right, calls, real = solve(dual), [], osqp.OSQP.solve
    monkeypatch.setattr(solvers, "walk", None)
    monkeypatch.setattr(osqp.OSQP, "solve", lambda self, **options: calls.append(1) or real(self, **options))
    found = solve(dual, "osqp")
    assert found.by_osqp.all()
    assert_allclose(found.product, right.product, atol=1e-6)
    # How many calls the first cells take depends on rounding. One more of the same takes none.
    for_five = len(calls)
    solve(table(dual.Q, y, dual.upper[:4], kind), "osqp")
    assert for_five == len(calls) - for_five


@pytest.mark.parametrize("factor", [np.nan, 0.0, 0.5, 1e40])
def test_osqp_is_credited_only_with_what_it_returns(factor, monkeypatch):
    X, y = wave()
    dual, real = table(gram(X, X, sigma2=0.1), y, np.full((1, 30), 4.0), "fixed tube"), osqp.OSQP.solve
    right = solve(dual)
    start = right.beta[0, 0], np.array([right.intercept.item(), 0.0])
    assert solve(dual, "osqp", start).by_osqp.all()

    def broken(self, **options):
        result = real(self, **options)
        result.x[:] *= factor
        return result

    monkeypatch.setattr(osqp.OSQP, "solve", broken)
    confirmed, alone = solve(dual, "osqp", start), solve(dual, "osqp")
    assert not confirmed.by_osqp.any()
    assert (confirmed.beta == right.beta).all()
    assert not confirmed.errors
    assert not alone.by_osqp.any()
    assert alone.errors
