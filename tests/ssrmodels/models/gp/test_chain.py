"""The sampler against the model's formulas, written out with SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_t

from ssrmodels.models.gp import chain, labels
from ssrmodels.models.gp.covariance import Sampled
from ssrmodels.models.gp.target import Warps
from ssrmodels.models.gp.views import views


def kernel(U, sizes, weights):
    a0, a1, a2, a3, a4, g0, g1 = sizes[:7]
    r = np.abs(U[:, None] - U[None])
    L, s = (U[:, None] * U[None]) @ weights[0], np.sqrt(5 * g0 * r**2 @ weights[2])
    additive = ((1 + 1.5 * r) * np.exp(-1.5 * r)) @ weights[1]
    smooth = (1 + s + s**2 / 3) * np.exp(-s)
    return 1 + a0 * L + a1 * additive + (a2 + a3 * L) * smooth + a4 * np.exp(-g1 * r @ weights[3])


def density(z, covariance):
    return multivariate_t(shape=covariance, df=labels.DEGREES).logpdf(z)


def started(X, y):
    view = views(X, np.ones(len(y), dtype=bool), np.arange(0))[0]
    return chain.Chain(view, X, *Warps.of(y).labels(y), np.random.default_rng(0))


def test_a_draws_kernel_is_the_formulas():
    X = np.random.default_rng(0).lognormal(size=(12, 3))
    (run := started(X, X[:, 0] * X[:, 1])).run(20, 4)
    for draw in run.draws:
        ours = Sampled(draw.sizes[None], draw.weights[None])(run.blocks, run.blocks)[0]
        assert_allclose(ours, kernel(np.hstack(run.blocks), draw.sizes, draw.weights), atol=1e-10)


def test_the_chain_agrees_with_importance_sampling_from_the_prior(monkeypatch):
    monkeypatch.setattr(labels, "FACTORS", np.ones(7))
    monkeypatch.setattr(labels, "EXTRAS", np.zeros(7))
    rng = np.random.default_rng(1)
    X = rng.normal(size=(9, 2))
    run = started(X, np.exp(X[:, 0] + rng.normal(0, 0.3, 9)))
    run.run(8000, 1000)

    def summary(sizes, weights, power):
        return np.log(sizes[0]) / 2, np.log(sizes[7]) / 2, weights[0, :2].sum(), weights[0, 0], power / 4

    (means, sds), U, found, logs = np.array(list(chain.PRIORS.values())).T, np.hstack(run.blocks), [], []
    for _ in range(8000):
        sizes, theta = np.exp(rng.normal(means, sds)), rng.normal(size=(4, 2))
        weights, ranked = np.zeros((4, 4)), rng.random(2) < 1 / (1 + np.exp(-run.view.odds[0, 1]))
        weights[:, ranked + np.array([0, 2])] = np.exp(sizes[9] * theta[0] + sizes[10] * theta[[1, 2, 3, 3]])
        weights /= weights.sum(axis=1, keepdims=True)
        power, noise = rng.choice(5, p=chain.target.CHANCES), sizes[7] * (1 + sizes[8] * U**2 @ weights[0])
        logs.append(
            density(run.z[power], kernel(U, sizes, weights) + np.diag(noise)) + run.slopes[power].sum()
        )
        found.append(summary(sizes, weights, power))
    ours = np.mean([summary(draw.sizes, draw.weights, draw.power) for draw in run.draws], axis=0)
    assert_allclose(ours, np.average(found, axis=0, weights=np.exp(logs)), atol=0.1)
    assert ours[2] > 0.65  # The prior has 0.5.


def test_levels_are_drawn_with_their_exact_chances():
    rng = np.random.default_rng(0)
    K, z, noise = 0.2 * np.eye(3) + 1, np.array([0.1, -0.2, 5.0]), np.full(3, 0.05)

    def covariance(levels):
        return K + np.diag(labels.FACTORS[levels] * noise + labels.EXTRAS[levels])

    every = np.array(list(np.ndindex(7, 7, 7)))
    chances = [labels.CHANCES[each].prod() * np.exp(density(z, covariance(each))) for each in every]
    levels, drawn = np.zeros(3, dtype=np.intp), []
    for _ in range(3000):
        labels.redraw(np.tril(np.linalg.inv(covariance(levels))), z, noise, levels, rng)
        drawn.append(levels >= labels.ORDINARY)
    exact = np.average(every >= labels.ORDINARY, axis=0, weights=chances)
    assert np.mean(drawn, axis=0) == pytest.approx(exact, abs=0.03)
    assert 0.3 < exact[2] < 0.97
